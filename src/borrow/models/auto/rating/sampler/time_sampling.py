"""Sampling the time effects. Users' paths stay on their shard, and items' paths with the driver."""

from dataclasses import replace

import numpy as np

from borrow._utils.durations import DAY
from borrow._utils.execution import blocks
from borrow._utils.shards import Held, Shards, each, local
from borrow.arrays import Floats, Offsets
from borrow.kernels.drift import filter_paths, smooth_paths
from borrow.models.auto.rating.sampler.latent_scores import LatentScores
from borrow.models.auto.rating.sampler.tasks import balanced, total
from borrow.models.auto.rating.state.time_effects import TimeEffect, correlations

_TIMESCALES = [(True, 120), (True, DAY), (True, 180 * DAY), (False, 180 * DAY)]
"""Whether the effect is the users', and the seconds over which its correlation falls to 1/e."""

_FIRST_VARIANCE = 0.01
_RATINGS_IN_A_TASK = 1 << 16


class Knots:
    """On a shard: the knot (a user or an item, at one tick of time) of each of the target's ratings."""

    def __init__(self, scores: LatentScores, kind: TimeEffect) -> None:
        self.scores = scores
        observed, time = scores.observed, scores.observed.time
        assert time is not None
        indptr = observed.bounds[0] if kind.of_users else observed.by_item.indptr

        def knots_of(owners: slice) -> tuple[Offsets, Offsets, Offsets]:
            rows = np.arange(indptr[owners.start], indptr[owners.stop])
            if not kind.of_users:
                rows = observed.by_item.observation[rows]
                rows = rows[rows < len(time)]
            owner = observed.user if kind.of_users else observed.item
            return rows, *np.unique(kind.keys(owner[rows], time[rows]), return_inverse=True)

        self.knot, self.size = np.empty(len(time), np.int32), 0
        self._keys = [np.empty(0, np.int64)]
        for rows, keys, knot in observed.executor.map(knots_of, balanced(indptr, _RATINGS_IN_A_TASK)):
            self.knot[rows] = knot + self.size
            self.size += len(keys)
            self._keys.append(keys)

    def pop_keys(self) -> Offsets:
        keys, self._keys = np.concatenate(self._keys), []
        return keys

    def sums(self, precision: float) -> Floats:
        return self.scores.at_knots(self.knot, self.size, precision)

    def move(self, change: Floats) -> float:
        return self.scores.move_paths(self.knot, change)


class Paths:
    """The values at some knots in the current sweep, and their sum over the sweeps."""

    def __init__(self, kind: TimeEffect, keys: Offsets, n_owners: int, rng: np.random.Generator) -> None:
        self._centres = self._values = np.zeros(len(keys), np.float32)
        self._shape = kind.through(keys, n_owners, self._values)
        self._correlation, self._rng = correlations(keys), rng
        self.restart(0)

    def observe(self, sums: Floats) -> None:
        self._weights, self._pulls = sums
        self._pulls += self._weights * self._values
        self._filtered: dict[float, tuple[float, Floats]] = {}

    def gain(self, variance: float, proposal: float) -> float:
        """In log-evidence, with the paths integrated out."""
        self._filtered = {variance: self._filtered.get(variance) or self._filter(variance)}
        self._filtered[proposal] = self._filter(proposal)
        return self._filtered[proposal][0] - self._filtered[variance][0]

    def _filter(self, variance: float) -> tuple[float, Floats]:
        filtered = np.empty((2, len(self._correlation)), np.float32)
        return filter_paths(self._correlation, self._weights, self._pulls, variance, filtered), filtered

    def draw(self, variance: float, sweep: int) -> Floats:
        """Return each knot's change."""
        _, filtered = self._filtered[variance]
        del self._filtered, self._weights, self._pulls
        self._sum, self._since = self._sum_until(sweep), sweep
        self._centres = np.empty_like(self._values)
        values = self._rng.standard_normal(len(self._values), np.float32)
        smooth_paths(self._correlation, filtered, variance, self._centres, values)
        values += self._centres
        change, self._values = values - self._values, values
        return change

    def restart(self, sweep: int) -> None:
        self._sum, self._start, self._since = np.zeros_like(self._values), sweep, sweep

    def mean(self, variance: float, sweep: int) -> TimeEffect:
        values = self._sum_until(sweep) / (sweep - self._start)
        return replace(self._shape, variance=variance, values=values.astype(np.float16))

    def _sum_until(self, sweep: int) -> Floats:
        return self._sum + self._centres * np.float32(sweep - self._since)


class PathSampler:
    """Samples one time effect: its paths and their variance."""

    def __init__(self, kind: TimeEffect, knots: Shards[Knots], paths: Shards[Paths]) -> None:
        self.kind, self._knots, self.paths = kind, knots, paths

    def draw(self, precision: float, sweep: int, proposals: int, rng: np.random.Generator) -> float:
        """Draw the variance by Metropolis steps, then the paths. Return the target's new squared errors."""
        for done in range(proposals):
            proposal = float(np.clip(self.kind.variance * np.exp(0.3 * rng.standard_normal()), 1e-5, 1))
            if self._gain(None if done else precision, proposal) > -rng.exponential():
                self.kind = replace(self.kind, variance=proposal)
        if self.kind.of_users:
            return sum(self._knots.map(_move_users, local(self.paths), self.kind.variance, sweep))
        return sum(self._knots.map(Knots.move, self.paths.map(Paths.draw, self.kind.variance, sweep)[0]))

    def _gain(self, precision: float | None, proposal: float) -> float:
        """The proposal's log-likelihood ratio. With a `precision`, read the residuals again."""
        variance = self.kind.variance
        if self.kind.of_users:
            return sum(self._knots.map(_users_gain, local(self.paths), precision, variance, proposal))
        if precision is not None:
            self.paths.map(Paths.observe, total(self._knots.map(Knots.sums, precision)))
        return self.paths.map(Paths.gain, variance, proposal)[0]

    def shared_mean(self, sweep: int) -> TimeEffect:
        """Without the users' knots, which stay on their shards."""
        return self.kind if self.kind.of_users else self.paths.map(Paths.mean, self.kind.variance, sweep)[0]


def _users_paths(knots: Knots, kind: TimeEffect, rng: np.random.Generator) -> Paths:
    return Paths(kind, knots.pop_keys(), knots.scores.observed.n_users, rng)


def _users_gain(
    knots: Knots, paths: Paths, precision: float | None, variance: float, proposal: float
) -> float:
    if precision is not None:
        paths.observe(knots.sums(precision))
    return paths.gain(variance, proposal)


def _move_users(knots: Knots, paths: Paths, variance: float, sweep: int) -> float:
    return knots.move(paths.draw(variance, sweep))


def _shared_keys(knots: Shards[Knots]) -> Offsets:
    """Number the items' knots alike on all shards, and return their keys."""
    found = knots.map(Knots.pop_keys)
    keys = np.sort(np.concatenate(found))  # np.unique would hash, which is many times slower
    keys = keys[np.diff(keys, prepend=-1) > 0]
    knots.map(_renumber, each([keys.searchsorted(own) for own in found]), len(keys))
    return keys


def _renumber(knots: Knots, places: Offsets, size: int) -> None:
    if size > knots.size:
        knots.knot, knots.size = places.astype(np.int32)[knots.knot], size


def path_samplers(
    scores: Shards[LatentScores],
    n_items: int,
    short: bool,
    rng: np.random.Generator,
    streams: Shards[np.random.Generator],
) -> list[PathSampler]:
    """If `short`, ratings that have only a date go without the effects that are shorter than a day."""
    found = [clock for clock in scores.map(_clock) if clock is not None]
    if not found:
        return []
    origin, dates_only = min(first for first, _ in found), all(dated for _, dated in found)
    samplers = []
    for of_users, timescale in _TIMESCALES:
        if short and dates_only and timescale < DAY:
            continue
        kind = TimeEffect.empty(of_users, origin, timescale, _FIRST_VARIANCE)
        knots = scores.derive(Knots, kind)
        if of_users:
            paths = knots.derive(_users_paths, kind, local(streams))
        else:
            paths = Held([Paths(kind, _shared_keys(knots), n_items, rng)])
        samplers.append(PathSampler(kind, knots, paths))
    return samplers


def _clock(scores: LatentScores) -> tuple[int, bool] | None:
    """The first time, and whether all are whole days from it."""
    time = scores.observed.time
    if time is None or not len(time):
        return None
    first = int(time.min())
    parts = blocks(len(time), _RATINGS_IN_A_TASK)
    return first, not any(((time[part] - first) % DAY).any() for part in parts)
