"""A signal with one row for each user and item."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from borrow.arrays import Floats, Indices, Offsets, SparseRows, Times, gather, owners

Column = TypeVar("Column", bound=NDArray[Any])


@dataclass(frozen=True, eq=False)
class Pairs:
    """One row for each (user, item) of a signal, sorted by user, then item.

    Where no pair is repeated, the arrays are the signal's own. The others are made on first use.
    """

    indptr: Offsets
    item: Indices
    _bounds: Offsets | None
    """Pair `p` has rows `_bounds[p]:_bounds[p + 1]`, if any has several."""
    _times: Times | None
    _ratings: Floats | None

    @classmethod
    def of(cls, indptr: Offsets, item: Indices, time: Times | None, rating: Floats | None) -> Self:
        starts_pair = np.empty(len(item) + 1, np.bool_)
        np.not_equal(item[1:], item[:-1], out=starts_pair[1:-1])
        starts_pair[indptr] = True
        if starts_pair.all():
            return cls(indptr, item, None, time, rating)
        bounds = np.flatnonzero(starts_pair)
        return cls(np.searchsorted(bounds, indptr).astype(np.int64), item[bounds[:-1]], bounds, time, rating)

    def __len__(self) -> int:
        return len(self.item)

    @cached_property
    def user(self) -> Indices:
        return owners(self.indptr)

    @cached_property
    def count(self) -> Floats:
        count = np.ones(len(self), np.float32)
        if self._bounds is not None:
            np.subtract(self._bounds[1:], self._bounds[:-1], out=count, casting="unsafe")
        return count

    @property
    def last_row(self) -> Offsets:
        """The pair's latest row in the signal. `latest` spares making this."""
        return np.arange(len(self)) if self._bounds is None else self._bounds[1:] - 1

    @cached_property
    def time(self) -> Times | None:
        """The latest time."""
        return None if self._times is None else self.latest(self._times)

    @cached_property
    def rating(self) -> Floats | None:
        """The latest rating; the mean of those that times do not tell apart."""
        if self._ratings is None or self._bounds is None:
            return self._ratings
        repeated = np.flatnonzero(np.diff(self._bounds) > 1).astype(np.int32)
        indptr, rows = gather(self._bounds, repeated)
        pair, stands = owners(indptr), np.ones(len(rows), np.bool_)
        if self._times is not None:
            stands = self._times[rows] == self._times[rows[indptr[1:] - 1]][pair]
        rating = self.latest(self._ratings)
        rating[repeated] = np.bincount(pair, self._ratings[rows] * stands) / np.bincount(pair, stands)
        return rating

    def key(self, n_items: int) -> Offsets:
        """Each pair as `Interactions.pair_key` has it."""
        return pair_keys(self.indptr, self.item, n_items)

    def latest(self, values: Column) -> Column:
        """The value of each pair's latest row, given one for each row of the signal."""
        return values if self._bounds is None else cast(Column, values[self.last_row])

    def total(self, values: Floats) -> Floats:
        """The sum of each pair's values, given one for each row of the signal."""
        return values.copy() if self._bounds is None else np.add.reduceat(values, self._bounds[:-1])

    def matrix(self, values: Floats | None = None) -> SparseRows:
        """Users by items, holding `values`, or ones."""
        return SparseRows(
            self.indptr, self.item, np.ones(len(self), np.float32) if values is None else values
        )


def pair_keys(indptr: Offsets, item: Indices, n_items: int) -> Offsets:
    keys = np.repeat(np.arange(len(indptr) - 1, dtype=np.int64) * n_items, np.diff(indptr))
    keys += item
    return keys
