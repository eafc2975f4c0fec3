"""The floor for ratings: the mean, plus how generous the user is, plus how good the item is."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from borrow.arrays import NONE, Floats, check_shape, require
from borrow.data.signals import Pairs, Signals
from borrow.models.base import Context
from borrow.models.live import SolvedAfresh
from borrow.models.queries import Queries, QueryPairs
from borrow.models.settings import Search, Settings

REACH_OF_80_PERCENT = NormalDist().inv_cdf(0.9)
"""Standard deviations from the middle of an 80% interval to its end."""

_ROUNDS = 10


class BiasSettings(Settings):
    user_shrinkage: Annotated[float, Field(gt=0), Search(0.5, 50, log=True)] = 5
    """How many ratings it takes for a user's offset to count half."""
    item_shrinkage: Annotated[float, Field(gt=0), Search(0.5, 50, log=True)] = 5
    """How many ratings it takes for an item's offset to count half."""


@dataclass(frozen=True, eq=False)
class BiasState:
    mean: float
    item_offset: Floats
    item_count: Floats
    noise: float
    """The variance of what the offsets leave."""
    lowest: float
    highest: float
    two_valued: bool

    def check(self, data: Signals) -> None:
        check_shape(self.item_offset, data.n_items)
        check_shape(self.item_count, data.n_items)
        require(data.target.rating is not None, "the target has no ratings")


class Biases(SolvedAfresh[BiasSettings, BiasState]):
    """The mean rating, plus a shrunken offset for the user and one for the item.

    Koren, "Factor in the neighbors" (2010), section 2.1. A user's offset comes from the history in the query.
    """

    name = "biases"
    tasks = frozenset({"rate"})
    folds_in = True

    @classmethod
    def learn(cls, data: Signals, settings: BiasSettings, context: Context) -> BiasState:
        pairs = data.target.pairs
        assert pairs.rating is not None
        mean = float(pairs.rating.mean(dtype=np.float64))
        centred = pairs.rating.astype(np.float64) - mean
        rated = pairs.matrix().to_scipy(data.n_items).astype(np.float64)
        user_count, item_count = rated.sum(axis=1), rated.sum(axis=0)
        user_total = np.bincount(pairs.user, centred, data.n_users)
        item_total = np.bincount(pairs.item, centred, data.n_items)
        user_weight, item_weight = user_count + settings.user_shrinkage, item_count + settings.item_shrinkage
        user_offset = np.zeros(data.n_users)
        for _ in range(_ROUNDS):
            item_offset = (item_total - user_offset @ rated) / item_weight
            user_offset = (user_total - rated @ item_offset) / user_weight
        errors = centred - user_offset.take(pairs.user) - item_offset.take(pairs.item)
        fitted = (user_count / user_weight).sum() + (item_count / item_weight).sum()
        lowest, highest = float(pairs.rating.min()), float(pairs.rating.max())
        return BiasState(
            mean,
            item_offset.astype(np.float32),
            item_count.astype(np.float32),
            noise=float(errors @ errors / max(len(pairs) - fitted, 1)),
            lowest=lowest,
            highest=highest,
            two_valued=bool(((pairs.rating == lowest) | (pairs.rating == highest)).all()),
        )

    def score_pairs(self, queries: Queries, pairs: QueryPairs) -> Floats:
        item_offset = np.where(pairs.item == NONE, 0, self.state.item_offset[pairs.item])
        return self._on_scale(
            self.state.mean + self._user_offset(queries.target.pairs)[pairs.query] + item_offset
        )

    def intervals(self, queries: Queries, pairs: QueryPairs) -> tuple[Floats, Floats]:
        """For like/dislike, an interval for the probability."""
        state = self.state
        user_count = np.diff(queries.target.pairs.indptr)[pairs.query]
        item_count = np.where(pairs.item == NONE, 0, state.item_count[pairs.item])
        doubt = 1 / (user_count + self.settings.user_shrinkage) + 1 / (
            item_count + self.settings.item_shrinkage
        )
        reach = REACH_OF_80_PERCENT * np.sqrt(state.noise * (doubt if state.two_valued else 1 + doubt))
        middle = self.score_pairs(queries, pairs)
        return self._on_scale(middle - reach), self._on_scale(middle + reach)

    def _user_offset(self, history: Pairs) -> Floats:
        n_queries = len(history.indptr) - 1
        if history.rating is None:
            return np.zeros(n_queries, np.float32)
        left = history.rating - self.state.mean - self.state.item_offset[history.item]
        total = np.bincount(history.user, left, n_queries)
        return np.asarray(total / (np.diff(history.indptr) + self.settings.user_shrinkage), np.float32)

    def _on_scale(self, ratings: NDArray[np.floating]) -> Floats:
        return np.asarray(np.clip(ratings, self.state.lowest, self.state.highest), np.float32)
