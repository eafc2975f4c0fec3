"""Time effects: each user's mood and each item's reputation wander, and return to where they were."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from borrow.arrays import (
    Floats,
    Indices,
    Offsets,
    Times,
    check_offsets,
    check_shape,
    offsets,
    owners,
    require,
)
from borrow.data.signals import Side
from borrow.durations import DAY
from borrow.kernels.drift import filter_paths, smooth_paths, sum_by

TIMESCALES: list[tuple[Side, int]] = [("user", 120), ("user", DAY), ("user", 180 * DAY), ("item", 180 * DAY)]
"""Whose offset wanders, and the seconds in which it forgets all but 1/e of itself."""

_TICKS_IN_A_TIMESCALE = 4
_FIRST_VARIANCE = 0.01
_LAST_TICK = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Drift:
    """The mean of one Ornstein-Uhlenbeck path for each user or item, at the ticks that have ratings."""

    of_users: bool
    origin: int
    timescale: int
    variance: float
    indptr: Offsets
    ticks: Indices
    values: NDArray[np.float16]

    @cached_property
    def _keys(self) -> Offsets:
        return _keys(owners(self.indptr), self.ticks)

    def at(self, owner: Indices, time: Times) -> tuple[Floats, Floats]:
        """The path's mean between the knots on either side, and the variance that they leave."""
        tick = _ticks(time, self.origin, self.timescale)
        after = np.searchsorted(self._keys, _keys(owner, np.clip(tick, -1, _LAST_TICK)), side="right")

        def knot(place: Offsets) -> tuple[NDArray[np.float64], NDArray[np.float16]]:
            own = (owner >= 0) & (place >= self.indptr[owner]) & (place < self.indptr[owner + 1])
            distance = np.abs(tick - self.ticks.take(place, mode="clip"))
            return own * _memory(distance), self.values.take(place, mode="clip")

        (a, before), (b, behind) = knot(after - 1), knot(after)
        both = 1 - (a * b) ** 2
        mean = (a * (1 - b**2) * before + b * (1 - a**2) * behind) / both
        return mean.astype(np.float32), (self.variance * (1 - a**2) * (1 - b**2) / both).astype(np.float32)

    def check(self, n_users: int, n_items: int) -> None:
        require(self.timescale >= _TICKS_IN_A_TIMESCALE and len(self.ticks) > 0, "a time effect is empty")
        check_offsets(self.indptr, n_users if self.of_users else n_items, len(self.ticks))
        check_shape(self.values, len(self.ticks))
        check_shape(self.ticks, len(self.values))


class Paths:
    """The sampler's side of a `Drift`."""

    def __init__(self, side: Side, timescale: int, owner: Indices, n_owners: int, time: Times) -> None:
        self._side, self._timescale, self._origin = side, timescale, int(time.min())
        tick = np.minimum(_ticks(time, self._origin, timescale), _LAST_TICK)
        keys, knot = np.unique(_keys(owner, tick), return_inverse=True)
        self._knot = knot.astype(np.int32)
        self._indptr = offsets(np.bincount(keys >> 32, minlength=n_owners))
        self._ticks = (keys & _LAST_TICK).astype(np.int32)
        # Keys of different owners lie so far apart that no memory is left.
        self._memory = np.r_[0, _memory(np.diff(keys))].astype(np.float32)
        self.variance = _FIRST_VARIANCE
        self.centres = np.zeros(len(keys), np.float32)
        self._values = self.centres

    def draw(self, residual: Floats, weight: Floats, rng: np.random.Generator) -> Floats:
        """Draw the variance with the paths integrated out, then the paths. Return each rating's change."""
        n_knots = len(self._ticks)
        weights = sum_by(self._knot, weight, n_knots)
        pulls = sum_by(self._knot, weight * residual, n_knots) + weights * self._values
        proposal = float(np.clip(self.variance * np.exp(0.3 * rng.standard_normal()), 1e-5, 1))
        filtered, proposed = np.empty((2, 2, n_knots), np.float32)
        gain = filter_paths(self._memory, weights, pulls, proposal, proposed)
        gain -= filter_paths(self._memory, weights, pulls, self.variance, filtered)
        if gain > -rng.exponential():
            self.variance, filtered = proposal, proposed
        self.centres, noise = np.empty(n_knots, np.float32), rng.standard_normal(n_knots, np.float32)
        smooth_paths(self._memory, filtered, self.variance, self.centres, noise)
        previous, self._values = self._values, self.centres + noise
        return (self._values - previous).take(self._knot)

    def drift(self, mean: Floats) -> Drift:
        return Drift(
            self._side == "user",
            self._origin,
            self._timescale,
            self.variance,
            self._indptr,
            self._ticks,
            mean.astype(np.float16),
        )


def _ticks(time: Times, origin: int, timescale: int) -> Times:
    return (time - origin) // (timescale // _TICKS_IN_A_TIMESCALE)


def _keys(owner: Indices, tick: NDArray[np.integer]) -> Offsets:
    return (owner.astype(np.int64) << 32) + tick


def _memory(ticks: Times) -> NDArray[np.float64]:
    # Tiny correlations become zero: subnormal numbers are slow.
    return np.where(
        ticks < 20 * _TICKS_IN_A_TIMESCALE, np.exp(-np.minimum(ticks, 1000) / _TICKS_IN_A_TIMESCALE), 0
    )
