"""Predicting held-out ratings, and telling whether one method's errors are really below another's."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from borrow import metrics
from borrow.arrays import Floats, Indices
from borrow.data.signals import Pairs, Signals
from borrow.evaluation.bootstrap import Draws, by_bucket, paired_test, ratio, resample
from borrow.metrics import Numbers, Values
from borrow.models.base import Context, Model
from borrow.models.queries import Queries, QueryPairs
from borrow.models.registry import model_type

Metric = Literal["mae", "rmse"]
METRICS: tuple[Metric, ...] = ("mae", "rmse")


def fitted(model: str, settings: Mapping[str, object], train: Signals, context: Context) -> Model[Any, Any]:
    kind = model_type(model)
    return kind.fit(train, kind.settings_type().parse(model, settings), context)


def asked(train: Signals, test: Pairs) -> tuple[Queries, QueryPairs]:
    """The questions whose answers are `test`, which has the indices of `train`."""
    users, query = np.unique(test.user, return_inverse=True)
    return Queries.of(train, users), QueryPairs(query.astype(np.int32), test.item, test.time)


def predicted(model: Model[Any, Any], test: Pairs) -> Floats:
    return model.score_pairs(*asked(model.data, test))


@dataclass(frozen=True, eq=False)
class Errors:
    """The errors of some predictions, summed in a way that still lets users be resampled."""

    sums: Values
    """For each bootstrap group of users: the pairs, their absolute errors and their squared errors."""

    @classmethod
    def of(cls, user: Indices, actual: Numbers, prediction: Numbers) -> Self:
        absolute = metrics.absolute_error(actual, prediction)
        return cls(np.column_stack([by_bucket(user, values) for values in (None, absolute, absolute**2)]))

    @classmethod
    def pooled(cls, parts: Iterable["Errors"]) -> Self:
        """Folds or repeats together. A user stays whole across them."""
        return cls(np.sum([part.sums for part in parts], axis=0))

    @property
    def pairs(self) -> int:
        return int(self.sums[:, 0].sum())

    def __getitem__(self, metric: Metric) -> float:
        """NaN if there are no pairs."""
        return float(_figures(self.sums.sum(axis=0, keepdims=True), metric)[0])

    def against(self, other: "Errors", metric: Metric) -> dict[str, Any]:
        """By how much these are lower on the same pairs: gain, low, high, relative, p and verdict."""
        ours, theirs = (_figures(resample(errors.sums), metric) for errors in (self, other))
        return paired_test(theirs - ours, float(theirs[0]), ("better", "worse"))


def errors_of(pairs: Pairs, prediction: Floats) -> Errors:
    assert pairs.rating is not None
    return Errors.of(pairs.user, pairs.rating, prediction)


def _figures(totals: Values, metric: Metric) -> Draws:
    count, absolute, squared = totals.T
    return ratio(absolute, count) if metric == "mae" else np.sqrt(ratio(squared, count))


def t_test(ours: Sequence[float], theirs: Sequence[float]) -> float | None:
    """The two-sided p-value of paired figures, as papers give it; none unless their differences vary."""
    from scipy.stats import ttest_rel

    differences = np.subtract(ours, theirs)
    if len(differences) < 2 or not np.ptp(differences) > 1e-12:
        return None
    return float(ttest_rel(ours, theirs).pvalue)
