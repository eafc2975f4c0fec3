"""The two validators for early stopping: RMSE on held-out ratings, and NDCG on held-out events."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from borrow._utils.execution import blocks
from borrow.arrays import Floats, Indices, SparseRows
from borrow.data.signals import Signals
from borrow.metrics import Values, find_hits, ndcg
from borrow.models.base import Context, Model, Validation
from borrow.models.baselines.biases import Biases, BiasSettings
from borrow.models.queries import Eligible, Queries, QueryPairs
from borrow.models.training.held_out_ratings import HeldOut
from borrow.models.training.holdout import Holdout, hold_out
from borrow.models.training.labelled import at_end
from borrow.models.training.validation import BaselineComparison, K, TopK

Predict = Callable[[Indices, Indices], Floats]
"""From users and items to their ratings."""

_MOST_USERS = 4_000
_USERS_A_BLOCK = 512


@dataclass(frozen=True, eq=False)
class RmseValidator:
    train: Signals
    held: HeldOut
    context: Context

    @classmethod
    def of(cls, data: Signals, context: Context) -> Self:
        held = HeldOut.of(data, context.random("held-out ratings"))
        return cls(held.hidden_from(data), held, context)

    def __len__(self) -> int:
        return len(self.held)

    def error(self, predict: Predict) -> float:
        return self.held.rmse(predict(self.held.user, self.held.item))

    def compare(self, name: str, predict: Predict) -> tuple[Validation, ...]:
        baseline = partial(predict_pairs, Biases.fit(self.train, BiasSettings(), self.context))
        scores = {name: self.error(predict), Biases.name: self.error(baseline)}
        return (Validation("rate", "RMSE", scores, len(np.unique(self.held.user))),)


@dataclass(frozen=True, eq=False)
class NdcgValidator:
    holdout: Holdout
    users: Indices
    context: Context
    k: int = K

    @classmethod
    def of(cls, data: Signals, context: Context) -> Self:
        rng = context.random("validation")
        holdout = hold_out(data, context.exclude, _MOST_USERS, rng)
        return cls(holdout, rng.permutation(holdout.users[context.exclude])[:_MOST_USERS], context)

    @property
    def train(self) -> Signals:
        return self.holdout.train

    def __len__(self) -> int:
        return sum(len(queries) for queries, _, _ in self._blocks)

    def error(self, top_k: TopK) -> float:
        """Minus the mean NDCG."""

        def score(block: tuple[Queries, Eligible, SparseRows]) -> Values:
            queries, eligible, truth = block
            return ndcg(find_hits(top_k(queries, eligible, self.k).items, truth), np.diff(truth.indptr))

        return -float(np.concatenate(list(self.context.executor.map(score, self._blocks))).mean())

    def compare(self, name: str, top_k: TopK) -> tuple[Validation, ...]:
        return BaselineComparison.of(name, top_k, self.holdout, self.context.exclude, self.users).validation()

    @cached_property
    def _blocks(self) -> list[tuple[Queries, Eligible, SparseRows]]:
        parts = blocks(len(self.users), _USERS_A_BLOCK)
        return [at_end(self.holdout, self.context.exclude, self.users[part]) for part in parts]


def predict_pairs(model: Model[Any, Any], user: Indices, item: Indices) -> Floats:
    """Ratings by users of the model's own data."""
    users, query = np.unique(user, return_inverse=True)
    return model.score_pairs(Queries.of(model.data, users), QueryPairs(query.astype(np.int32), item))
