"""A model's score on held-out training rows, beside the floors'."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from borrow.arrays import Indices, SparseRows, owners
from borrow.data.signals import Signals
from borrow.metrics import Values, find_hits, recall
from borrow.models.base import Context, Model, Validation
from borrow.models.classic.floors import Repeat, Touched, Trending, TrendSettings
from borrow.models.holdout import Holdout, hold_out
from borrow.models.queries import Eligible, Exclude, Lists, Queries
from borrow.models.settings import Settings

K = 10
_MOST_USERS = 4_000


TopK = Callable[[Queries, Eligible, int], Lists]
FLOORS: dict[str, type[Trending]] = {kind.name: kind for kind in (Trending, Repeat, Touched)}


@dataclass(frozen=True, eq=False)
class Contest:
    """Each held-out user's recall from a model and from the floors."""

    recalls: dict[str, Values]
    """The model's first."""

    @classmethod
    def of(cls, name: str, top_k: TopK, holdout: Holdout, exclude: Exclude, users: Indices) -> Self:
        queries, eligible, truth = judged(holdout, exclude, users)
        rivals = {name: top_k}
        for floor in ranking_floors(holdout.train, exclude):
            rivals.setdefault(floor, FLOORS[floor].fit(holdout.train, TrendSettings(), Context()).top_k)
        relevant = np.diff(truth.indptr)
        lists = {name: rival(queries, eligible, K).items for name, rival in rivals.items() if len(queries)}
        return cls({name: recall(find_hits(items, truth), relevant) for name, items in lists.items()})

    def validation(self) -> tuple[Validation, ...]:
        scores = {name: float(values.mean()) for name, values in self.recalls.items()}
        return tuple(
            Validation("rank", f"recall@{K}", scores, len(own)) for own in [*self.recalls.values()][:1]
        )

    def clear_winner(self) -> str | None:
        """The best floor, if it beat the model by two standard errors."""
        if not self.recalls:
            return None
        winner = max(self.recalls, key=lambda name: self.recalls[name].mean())
        lead = self.recalls[winner] - next(iter(self.recalls.values()))
        return winner if lead.sum() > 2 * np.sqrt(np.sum(lead**2)) else None


def judged(holdout: Holdout, exclude: Exclude, users: Indices) -> tuple[Queries, Eligible, SparseRows]:
    """Those of `users` who have a held-out item that the rule allows, and those items."""
    queries = holdout.queries(users)
    eligible = Eligible.under(exclude, queries)
    truth = holdout.truth.take(users)
    truth = truth.keep(eligible.admits(owners(truth.indptr), truth.indices))
    able = np.flatnonzero(np.diff(truth.indptr)).astype(np.int32)
    return queries[able], eligible[able], truth.take(able)


def ranking_floors(data: Signals, exclude: Exclude) -> list[str]:
    """`trending`, and those that the rule and the data do not make the same as it."""
    applies = {
        "trending": True,
        "repeat": exclude == "none",
        "touched": exclude != "all" and len(data.in_catalogue) > 1,
    }
    return [name for name in FLOORS if applies[name]]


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
    return Contest.of(kind.name, model.top_k, holdout, context.exclude, users).validation()
