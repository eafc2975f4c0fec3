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
        from borrow.models.classic.offsets import learn_offsets  # it needs this module's types

        return learn_offsets(data, settings)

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
