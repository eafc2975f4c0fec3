"""A model's score on held-out training rows, beside the baselines'."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from borrow.arrays import Indices
from borrow.data.signals import Signals
from borrow.metrics import Values, find_hits, recall
from borrow.models.base import Context, Model, Validation
from borrow.models.baselines.heuristics import Repeat, Touched, Trending, TrendSettings
from borrow.models.queries import Eligible, Exclude, Lists, Queries
from borrow.models.settings import Settings
from borrow.models.timeline import is_ordered
from borrow.models.training.holdout import Holdout, hold_out
from borrow.models.training.labelled import Labelled, at_end, untouched

K = 10
_MOST_USERS = 4_000


TopK = Callable[[Queries, Eligible, int], Lists]
BASELINES: dict[str, type[Trending]] = {kind.name: kind for kind in (Trending, Repeat, Touched)}


@dataclass(frozen=True, eq=False)
class BaselineComparison:
    """Each held-out user's recall from a model and from the baselines."""

    recalls: dict[str, Values]
    """The model's first."""
    untouched: float | None = None
    """As in `Validation`."""

    @classmethod
    def of(cls, name: str, top_k: TopK, holdout: Holdout, exclude: Exclude, users: Indices) -> Self:
        return cls.on(at_end(holdout, exclude, users), name, top_k, holdout.train)

    @classmethod
    def on(cls, asked: Labelled, name: str, top_k: TopK, train: Signals) -> Self:
        if not len(asked.queries):
            return cls({})
        recalls = {name: _recalls(top_k, asked)}
        for baseline in ranking_baselines(train, asked.eligible.exclude):
            if baseline != name:
                recalls[baseline] = _recalls(
                    BASELINES[baseline].fit(train, TrendSettings(), Context()).top_k, asked
                )
        undated = any(
            not is_ordered(rows) for rows in train.in_catalogue.values() if rows is not train.target
        )
        return cls(recalls, float(_recalls(top_k, untouched(asked)).mean()) if undated else None)

    def validation(self) -> tuple[Validation, ...]:
        scores = {name: float(values.mean()) for name, values in self.recalls.items()}
        return tuple(
            Validation("rank", f"recall@{K}", scores, len(own), _margin(own), self.untouched)
            for own in [*self.recalls.values()][:1]
        )

    def clear_winner(self) -> str | None:
        """The best baseline, if it beat the model by two standard errors."""
        if not self.recalls:
            return None
        winner = max(self.recalls, key=lambda name: self.recalls[name].mean())
        lead = self.recalls[winner] - next(iter(self.recalls.values()))
        return winner if lead.sum() > 2 * np.sqrt(np.sum(lead**2)) else None


def _recalls(top_k: TopK, asked: Labelled) -> Values:
    queries, eligible, truth = asked
    return recall(find_hits(top_k(queries, eligible, K).items, truth), np.diff(truth.indptr))


def _margin(recalls: Values) -> float:
    """As in Agresti and Coull's interval, two more hits and misses keep a few users from seeming sure."""
    padded = np.append(recalls, [0, 0, 1, 1])
    return float(1.96 * padded.std() / np.sqrt(len(padded)))


def ranking_baselines(data: Signals, exclude: Exclude) -> list[str]:
    """`trending`, and those that the rule and the data do not make the same as it."""
    applies = {
        "trending": True,
        "repeat": exclude == "none",
        "touched": exclude != "all" and len(data.in_catalogue) > 1,
    }
    return [name for name in BASELINES if applies[name]]


def validate_ranking(
    kind: type[Model[Any, Any]], data: Signals, settings: Settings, context: Context
) -> tuple[Validation, ...]:
    """Fit once more without some rows, for a model that holds none out by itself."""
    rng = context.random("validation")
    holdout = hold_out(data, context.exclude, _MOST_USERS, rng)
    users = rng.permutation(holdout.users[context.exclude])[:_MOST_USERS]
    if not len(users):
        return ()
    model = kind.fit(holdout.train, settings, context)
    return BaselineComparison.of(kind.name, model.top_k, holdout, context.exclude, users).validation()
