"""Fitting `biases` by alternating least squares, over shards of users."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from borrow.arrays import Floats, Indices, Mask
from borrow.data.signals import Signals
from borrow.kernels.ratings import count_by, offset_round
from borrow.models.classic.biases import BiasSettings, BiasState
from borrow.shards import Held, Shards

Doubles = NDArray[np.float64]

_ROUNDS = 10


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
