"""The sampler's step on a shard between factors and ratings: each rating's latent score, and user noise."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from borrow.arrays import Floats, Indices, Mask, Offsets
from borrow.kernels.drift import sum_at_knots
from borrow.kernels.factors import pair_products
from borrow.kernels.ordinal import draw_between
from borrow.kernels.ratings import count_by, sum_squares
from borrow.models.auto.rating.sampler.observations import Observations
from borrow.models.auto.rating.sampler.tasks import balanced, run
from borrow.models.auto.rating.state.posterior import USER_PRECISION_SHAPE

_ROWS_IN_A_TASK = 1 << 16


@dataclass
class Link:
    """A signal's latent score is `shift + slope·f` plus noise, where `f` is the factors' product."""

    precision: float = 2.0
    slope: float = 1.0
    shift: float = 0.0


class Counts(NamedTuple):
    """Of the present ratings."""

    by_signal: Offsets
    by_item: Offsets


class LatentScores:
    """Reduces each observation, for the factors, to the Gaussian log-likelihood `pull·f - weight·f²/2`."""

    def __init__(self, observed: Observations, rng: np.random.Generator) -> None:
        self.observed, self._rng = observed, rng
        self.user_precision = np.ones(observed.n_users, np.float32)
        """How much more precise than typical each user's ratings are."""
        self.user_noise = np.zeros(observed.n_users, np.float32)
        """The sum of its reciprocal over the sweeps."""
        self.weight, self.pull = np.zeros((2, len(observed)), np.float32)
        # Until `summarise`, these two hold `f` and each score's distance from its mean.
        self._fitted, self._residual = self.weight, self.pull
        self._time_effect = np.zeros(observed.rows(0).stop, np.float32)
        self._errors = np.zeros((len(observed.bounds), observed.n_users), np.float32)
        self._tasks = [balanced(bounds, _ROWS_IN_A_TASK) for bounds in observed.bounds]

    def observe(self, hidden: Mask | None) -> Counts:
        """From now on, learn from all observations but the `hidden` ones of the target."""
        observed = self.observed
        self._present = np.ones(len(observed), np.bool_)
        if hidden is not None:
            self._present[: len(hidden)] = ~hidden
        self.count = count_by(observed.user, self._present, observed.n_users)
        by_signal = [np.count_nonzero(self._present[observed.rows(n)]) for n in range(len(observed.bounds))]
        return Counts(np.array(by_signal), count_by(observed.item, self._present, observed.schema.n_items))

    def draw(self, signal: int, link: Link, users: Floats, design: Floats, offset: Floats) -> float:
        """Given the factors, for which `f = users[u]·design[i] + offset[i]`."""
        if self.observed.schema.signals[signal].scale.cuts is not None:
            self._rng.random(dtype=np.float32, out=self._residual[self.observed.rows(signal)])
        return self._change(signal, partial(self._draw_residuals, signal, link, users, design, offset))

    def _draw_residuals(
        self, signal: int, link: Link, vectors: Floats, design: Floats, offset: Floats, users: slice
    ) -> None:
        """Turn the uniform numbers in `_residual` into each score's distance from its mean."""
        observed, scale = self.observed, self.observed.schema.signals[signal].scale
        rows, start = observed.rows(signal, users), observed.rows(signal).start
        fitted, residual = self._fitted[rows], self._residual[rows]
        codes = observed.codes[signal][rows.start - start : rows.stop - start]
        pair_products(vectors, observed.user[rows], design, observed.item[rows], fitted)
        fitted += offset.take(observed.item[rows])
        mean = link.shift + link.slope * fitted
        if signal == 0:
            mean += self._time_effect[rows]
        if scale.cuts is None:
            residual[:] = codes
        else:
            draw_between(scale.edges, codes, mean, self._of_users(signal, users, link.precision), residual)
        residual -= mean

    def at_knots(self, knot: Indices, n_knots: int, precision: float) -> Floats:
        """The weights and the pulls of the target's residuals, summed at each rating's knot of a path."""
        sums = np.zeros((2, n_knots), np.float32)
        weight = precision * self.user_precision
        sum_at_knots(knot, self.observed.user, self._present, weight, self._residual, sums)
        return sums

    def move_paths(self, knot: Indices, change: Floats) -> float:
        def move(users: slice) -> None:
            rows = self.observed.rows(0, users)
            moved = change.take(knot[rows])
            self._time_effect[rows] += moved
            self._residual[rows] -= moved

        return self._change(0, move)

    def line_sums(self, signal: int, link: Link) -> NDArray[np.float64]:
        """`[XᵀWX, XᵀWr]`, to regress a signal's residuals on a constant and on `f`."""
        sums = np.zeros((2, 3))
        for users in self._tasks[signal]:
            rows = self.observed.rows(signal, users)
            columns = np.stack([np.ones(rows.stop - rows.start), self._fitted[rows], self._residual[rows]])
            sums += columns[:2] * self._of_users(signal, users, link.precision) @ columns.T
        return sums

    def move_line(self, signal: int, shift: float, slope: float) -> float:
        def move(users: slice) -> None:
            rows = self.observed.rows(signal, users)
            self._residual[rows] -= shift + slope * self._fitted[rows]

        return self._change(signal, move)

    def summarise(self, links: list[Link]) -> None:
        """Draw each user's precision, and fill `weight` and `pull`."""
        squares = sum(link.precision * errors for link, errors in zip(links, self._errors, strict=True))
        user_precision = self._rng.gamma(
            USER_PRECISION_SHAPE + self.count / 2, 1 / (USER_PRECISION_SHAPE + squares / 2)
        )
        self.user_precision = np.asarray(user_precision, np.float32)
        self.user_noise += 1 / self.user_precision
        for signal, link in enumerate(links):
            run(self.observed.executor, partial(self._summarise, signal, link), self._tasks[signal])

    def _summarise(self, signal: int, link: Link, users: slice) -> None:
        rows = self.observed.rows(signal, users)
        scaled = self._of_users(signal, users, link.precision * link.slope) * self._present[rows]
        self.pull[rows] = scaled * (self._residual[rows] + link.slope * self._fitted[rows])
        self.weight[rows] = scaled * link.slope

    def _of_users(self, signal: int, users: slice, factor: float) -> Floats:
        """For each observation, its user's precision times `factor`."""
        counts = np.diff(self.observed.bounds[signal][users.start : users.stop + 1])
        return np.repeat(factor * self.user_precision[users], counts)

    def _change(self, signal: int, change: Callable[[slice], None]) -> float:
        """Change each run of users' residuals. Return their sum of squares, weighted by user precision."""

        def work(users: slice) -> None:
            change(users)
            bounds = self.observed.bounds[signal][users.start : users.stop + 1]
            sum_squares(bounds, self._present, self._residual, self._errors[signal, users])

        run(self.observed.executor, work, self._tasks[signal])
        return float(self._errors[signal] @ self.user_precision)
