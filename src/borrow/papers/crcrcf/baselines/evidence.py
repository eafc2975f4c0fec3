"""The two matrices that a fit is given, and the factors that it gives back."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from borrow._utils.execution import Executor
from borrow.arrays import Floats, Indices, Mask, Offsets, check_shape, require
from borrow.data.signals import Signals
from borrow.papers.common.observed import Observed, in_lanes, products
from borrow.papers.crcrcf.thumbs import thumbs

_RATINGS_FOR_A_FACTOR = 7
_DEFAULT_RANKS = (2, 16)


@dataclass(frozen=True, eq=False)
class Factors:
    """A rating is `zero + unit · users[u]·items[i]`, clipped to the scale.

    Each table has one more row, the average of the others, which the index `NONE` picks.
    """

    users: Floats
    items: Floats
    zero: float
    unit: float
    lowest: float
    highest: float

    def predict(self, user: Indices, item: Indices) -> Floats:
        users, items = self._in_lanes
        product = products(users, user % np.int32(len(users)), items, item % np.int32(len(items)))
        return np.clip(self.zero + self.unit * product, self.lowest, self.highest).astype(np.float32)

    @cached_property
    def _in_lanes(self) -> tuple[Floats, Floats]:
        return in_lanes(self.users), in_lanes(self.items)

    def check(self, data: Signals) -> None:
        require(self.users.ndim == 2, "the factors are not a table")
        check_shape(self.users, data.n_users + 1, self.users.shape[1])
        check_shape(self.items, data.n_items + 1, self.users.shape[1])


@dataclass(frozen=True, eq=False)
class Evidence:
    """Stars and thumbs, users by items. A value of `stars` stands for the rating `zero + unit · value`."""

    stars: Observed
    thumbs: Observed
    zero: float
    unit: float
    lowest: float
    highest: float

    @classmethod
    def of(cls, data: Signals, executor: Executor, hidden: Offsets | None = None) -> Self:
        """Both from 0 to 1, less the thumbs on the `hidden` pairs."""
        stars = Observed.of(data.target, executor)
        lowest, highest = float(stars.values.min()), float(stars.values.max())
        unit = highest - lowest or 1
        scaled = stars.holding((stars.values - lowest) / unit)
        return cls(scaled, Observed.of(thumbs(data, hidden), executor), lowest, unit, lowest, highest)

    @property
    def both(self) -> tuple[Observed, Observed]:
        return self.stars, self.thumbs

    @property
    def denser(self) -> Observed:
        """The matrix to start from: the thumbs, as the methods assume, unless the stars outnumber them."""
        return max(self.thumbs, self.stars, key=len)

    @property
    def affordable_rank(self) -> int:
        """For a method that has little besides its rank to keep it from fitting noise."""
        rows = sum(map(np.count_nonzero, self._seen))
        ratings = len(self.stars) + len(self.thumbs)
        return int(np.clip(round(ratings / rows / _RATINGS_FOR_A_FACTOR), *_DEFAULT_RANKS))

    def centred(self) -> Self:
        """Each matrix less its mean."""
        stars, likes = (matrix.holding(matrix.values - matrix.mean) for matrix in self.both)
        return replace(self, stars=stars, thumbs=likes, zero=self.zero + self.unit * self.stars.mean)

    def stretched(self, span: float) -> Self:
        return replace(self, stars=self.stars.holding(span * self.stars.values), unit=self.unit / span)

    def factors(self, users: Floats, items: Floats) -> Factors:
        """The model in which `users @ items.T` estimates `stars`."""
        users, items = map(_with_average, (users, items), self._seen)
        return Factors(users, items, self.zero, self.unit, self.lowest, self.highest)

    @cached_property
    def _seen(self) -> tuple[Mask, Mask]:
        columns = np.concatenate([matrix.entries.indices for matrix in self.both])
        items = np.bincount(columns, minlength=self.stars.n_columns) > 0
        return self.stars.counts + self.thumbs.counts > 0, items


def _with_average(rows: Floats, seen: Mask) -> Floats:
    """One more row for strangers, which also stands in for the rows that had nothing to learn from."""
    average = rows[seen].mean(axis=0)
    return np.vstack([np.where(seen[:, None], rows, average), average], dtype=np.float32)
