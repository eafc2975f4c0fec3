"""The baseline for ratings: the mean and user and item offsets, by alternating least squares over shards."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Annotated, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from borrow._utils.shards import Held, Shards
from borrow.arrays import NONE, Floats, Indices, Mask, check_shape, require
from borrow.data.signals import Pairs, Signals
from borrow.kernels.ratings import count_by, offset_round
from borrow.models.base import Context
from borrow.models.live import SolvedAfresh
from borrow.models.queries import Queries, QueryPairs
from borrow.models.settings import Search, Settings

Doubles = NDArray[np.float64]

_ROUNDS = 10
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
        return learn_offsets(data, settings)

    def score_pairs(self, queries: Queries, pairs: QueryPairs) -> Floats:
        item_offset = np.where(pairs.item == NONE, 0, self.state.item_offset[pairs.item])
        return self._on_scale(
            self.state.mean + self._user_offset(queries.target.pairs)[pairs.query] + item_offset
        )

    def intervals(self, queries: Queries, pairs: QueryPairs) -> tuple[Floats, Floats, Floats]:
        """For like/dislike, an interval for the probability."""
        state, settings = self.state, self.settings
        user_count = np.diff(queries.target.pairs.indptr)[pairs.query]
        item_count = np.where(pairs.item == NONE, 0, state.item_count[pairs.item])
        share = 1 / (user_count + settings.user_shrinkage) + 1 / (item_count + settings.item_shrinkage)
        margin = REACH_OF_80_PERCENT * np.sqrt(state.noise * (share if state.two_valued else 1 + share))
        middle = self.score_pairs(queries, pairs)
        return middle, self._on_scale(middle - margin), self._on_scale(middle + margin)

    def _user_offset(self, history: Pairs) -> Floats:
        n_queries = len(history.indptr) - 1
        if history.rating is None:
            return np.zeros(n_queries, np.float32)
        left = history.rating - self.state.mean - self.state.item_offset[history.item]
        total = np.bincount(history.user, left, n_queries)
        return np.asarray(total / (np.diff(history.indptr) + self.settings.user_shrinkage), np.float32)

    def _on_scale(self, ratings: NDArray[np.floating]) -> Floats:
        return np.asarray(np.clip(ratings, self.state.lowest, self.state.highest), np.float32)


class _Summary(NamedTuple):
    item_count: NDArray[np.int64]
    total: float
    ends: list[float]
    """The lowest and the highest rating, and one between them if there is any."""


class Rated:
    """One shard's target ratings, of which those that are `shown` count, and its users' offsets."""

    def __init__(self, data: Signals, shown: Mask) -> None:
        self._pairs, self._shown, self._n_items = data.target.pairs, shown, data.n_items
        assert self._pairs.rating is not None
        self._rating = self._pairs.rating
        self._user_offset = np.zeros(data.n_users)

    @classmethod
    def wholly(cls, data: Signals) -> Self:
        return cls(data, np.ones(len(data.target.pairs), np.bool_))

    def summary(self) -> _Summary:
        rating = self._rating if self._shown.all() else self._rating[self._shown]
        ends = [float(rating.min()), float(rating.max())] if len(rating) else []
        if ends:
            ends.append(float(rating[np.argmax((rating > ends[0]) & (rating < ends[1]))]))
        counts = count_by(self._pairs.item, self._shown, self._n_items)
        return _Summary(counts, float(rating.sum(dtype=np.float64)), ends)

    def refit(self, expected: Doubles, shrinkage: float) -> tuple[Doubles, float, float]:
        pairs, left = self._pairs, np.zeros(self._n_items)
        given = (pairs.indptr, pairs.item, self._rating, self._shown, expected)
        return left, *offset_round(*given, float(shrinkage), self._user_offset, left)

    def predict(self, state: BiasState, user: Indices, item: Indices) -> Floats:
        ratings = state.mean + self._user_offset[user] + state.item_offset[item]
        return np.asarray(np.clip(ratings, state.lowest, state.highest), np.float32)


def learn_offsets(data: Signals, settings: BiasSettings) -> BiasState:
    return offsets_over(Held([Rated.wholly(data)]), settings)


def offsets_over(shards: Shards[Rated], settings: BiasSettings) -> BiasState:
    summaries = shards.map(Rated.summary)
    item_count = np.sum([each.item_count for each in summaries], axis=0)
    count, ends = int(item_count.sum()), {end for each in summaries for end in each.ends} or {0.0}
    mean = sum(each.total for each in summaries) / max(count, 1)
    item_weight, item_offset = item_count + settings.item_shrinkage, np.zeros(len(item_count))
    # An infinite shrinkage holds the users' offsets at zero, so the items go first.
    answers = shards.map(Rated.refit, mean + item_offset, np.inf)
    for _ in range(_ROUNDS):
        item_offset = (sum(left for left, _, _ in answers) + item_count * item_offset) / item_weight
        answers = shards.map(Rated.refit, mean + item_offset, settings.user_shrinkage)
    fitted = sum(freedom for _, _, freedom in answers) + (item_count / item_weight).sum()
    return BiasState(
        mean,
        item_offset.astype(np.float32),
        item_count.astype(np.float32),
        noise=float(sum(squares for _, squares, _ in answers) / max(count - fitted, 1)),
        lowest=min(ends),
        highest=max(ends),
        two_valued=len(ends) <= 2,
    )
