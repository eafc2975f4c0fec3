"""A model's lists as user and item vectors, for a vector store."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from borrow._utils.execution import Progress, blas_threads
from borrow.arrays import NONE, Floats, Indices
from borrow.errors import SettingError
from borrow.models.distillation import distilled
from borrow.models.queries import Eligible, Queries, best_of
from borrow.recommender.engine import Engine, ListRequest
from borrow.recommender.histories import People
from borrow.recommender.lists.rules import Rules

COMPARED = 10

_LEARNED = 30
_MOST_DIMENSIONS = 2_000
_MOST_USERS_COMPARED = 2_000


@dataclass(frozen=True, eq=False)
class Vectors:
    """Rank items for a user by the dot product. Only vectors of one call go together."""

    items: pl.DataFrame
    """item, vector."""
    users: pl.DataFrame
    """user, vector."""
    agreement: float
    """The share of the model's first ten items that are among the vectors' first ten, under its `exclude`."""


def vectors_of(engine: Engine, dimensions: int, threads: int | None, progress: Progress) -> Vectors:
    if not 1 <= dimensions <= _MOST_DIMENSIONS:
        raise SettingError(f"dimensions is {dimensions}; give 1 to {_MOST_DIMENSIONS:,}")
    data, ids, fitting = engine.data.signals, engine.data.ids, engine.fitting
    if not (everyone := np.arange(data.n_known_users, dtype=np.int32)).size:
        raise SettingError("the model has no user with an id, so no lists to follow; fit it on some")

    def eligible(users: Indices) -> Eligible:
        return Eligible.under(fitting.exclude, Queries.of(data, users))

    request = ListRequest(people=People(everyone), rules=Rules.of(_LEARNED))
    lists = np.vstack([*engine.recommend(request, lambda found: found.listed.lists.items, threads, progress)])
    rng = np.random.default_rng(fitting.seed)
    with blas_threads(1):
        users, items = distilled(
            lists, lambda rows: eligible(rows).barred, data.n_items, dimensions, rng, progress
        )
        some = everyone[:: len(everyone) // _MOST_USERS_COMPARED + 1]
        found = best_of(lambda block: users[some[block]] @ items.T, eligible(some), COMPARED).items
    wanted = lists[some, :COMPARED]
    shared = (wanted[:, :, None] == found[:, None]).any(axis=2)[wanted != NONE]
    agreement = float(shared.mean()) if len(shared) else 1.0
    return Vectors(_frame("item", ids.items.ids, items), _frame("user", ids.users.ids, users), agreement)


def _frame(side: str, ids: pl.Series, vectors: Floats) -> pl.DataFrame:
    return pl.DataFrame({side: ids, "vector": vectors})
