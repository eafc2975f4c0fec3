"""On a shard, everything between the factors and the ratings: the opinion behind each one, and its noise."""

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
from borrow.models.auto.rating.observations import Observations
from borrow.models.auto.rating.posterior import CARE_SHAPE
from borrow.models.auto.rating.tasks import balanced, run

_ROWS_IN_A_TASK = 1 << 16


@dataclass
class Link:
    """A signal's opinion is `shift + slope·f` plus noise, where `f` is what the factors say."""

    precision: float = 2.0
    slope: float = 1.0
    shift: float = 0.0


class Counts(NamedTuple):
    """Of the present ratings."""

    by_reading: Offsets
    by_item: Offsets


class Opinions:
    """Sums each observation up, for the factors, as the Gaussian log-likelihood `pull·f - weight·f²/2`.

    The methods that change a reading's residuals return their sum of squares, weighted by each user's care.
    """

    def __init__(self, seen: Observations, rng: np.random.Generator) -> None:
        self.seen, self._rng = seen, rng
        self.care = np.ones(seen.n_users, np.float32)
        """How much more precise than usual each user's ratings are."""
        self.carelessness = np.zeros(seen.n_users, np.float32)
        """The sum of its reciprocal over the sweeps."""
        self.weight, self.pull = np.zeros((2, len(seen)), np.float32)
        # Until `sum_up`, these two hold what the factors say and each opinion's distance from its mean.
        self._fitted, self._residual = self.weight, self.pull
        self._drift = np.zeros(seen.rows(0).stop, np.float32)
        self._errors = np.zeros((len(seen.bounds), seen.n_users), np.float32)
        self._tasks = [balanced(bounds, _ROWS_IN_A_TASK) for bounds in seen.bounds]

    def observe(self, hidden: Mask | None) -> Counts:
        """From now on, learn from all observations but the `hidden` ones of the target."""
        seen = self.seen
        self._present = np.ones(len(seen), np.bool_)
        if hidden is not None:
            self._present[: len(hidden)] = ~hidden
        self.count = count_by(seen.user, self._present, seen.n_users)
        by_reading = [np.count_nonzero(self._present[seen.rows(n)]) for n in range(len(seen.bounds))]
        return Counts(np.array(by_reading), count_by(seen.item, self._present, seen.outline.n_items))

    def draw(self, reading: int, link: Link, users: Floats, design: Floats, offset: Floats) -> float:
        """Given the factors, for which `f = users[u]·design[i] + offset[i]`."""
        if self.seen.outline.readings[reading].scale.cuts is not None:
            self._rng.random(dtype=np.float32, out=self._residual[self.seen.rows(reading)])
        work = partial(self._draw_residuals, reading, link, users, design, offset)
        run(self.seen.executor, work, self._tasks[reading])
        return float(self._errors[reading] @ self.care)

    def _draw_residuals(
        self, reading: int, link: Link, vectors: Floats, design: Floats, offset: Floats, users: slice
    ) -> None:
        """Turn the uniform numbers in `_residual` into each opinion's distance from its mean."""
        seen, rows, start = self.seen, self.seen.rows(reading, users), self.seen.rows(reading).start
        fitted, residual, scale = (
            self._fitted[rows],
            self._residual[rows],
            seen.outline.readings[reading].scale,
        )
        marks = seen.marks[reading][rows.start - start : rows.stop - start]
        pair_products(vectors, seen.user[rows], design, seen.item[rows], fitted)
        fitted += offset.take(seen.item[rows])
        mean = link.shift + link.slope * fitted
        if reading == 0:
            mean += self._drift[rows]
        if scale.cuts is None:
            residual[:] = marks
        else:
            draw_between(scale.edges, marks, mean, self._of_users(reading, users, link.precision), residual)
        residual -= mean
        self._sum_errors(reading, users)

    def at_knots(self, knot: Indices, n_knots: int, precision: float) -> Floats:
        """The weights and the pulls of the target's residuals, summed at each rating's knot of a path."""
        sums = np.zeros((2, n_knots), np.float32)
        sum_at_knots(knot, self.seen.user, self._present, precision * self.care, self._residual, sums)
        return sums

    def move_paths(self, knot: Indices, change: Floats) -> float:
        def move(users: slice) -> None:
            rows = self.seen.rows(0, users)
            moved = change.take(knot[rows])
            self._drift[rows] += moved
            self._residual[rows] -= moved
            self._sum_errors(0, users)

        run(self.seen.executor, move, self._tasks[0])
        return float(self._errors[0] @ self.care)

    def line_sums(self, reading: int, link: Link) -> NDArray[np.float64]:
        """`[XᵀWX, XᵀWr]`, to regress a reading's residuals on a constant and on what the factors say."""
        sums = np.zeros((2, 3))
        for users in self._tasks[reading]:
            rows = self.seen.rows(reading, users)
            columns = np.stack([np.ones(rows.stop - rows.start), self._fitted[rows], self._residual[rows]])
            sums += columns[:2] * self._of_users(reading, users, link.precision) @ columns.T
        return sums

    def move_line(self, reading: int, shift: float, slope: float) -> float:
        def move(users: slice) -> None:
            rows = self.seen.rows(reading, users)
            self._residual[rows] -= shift + slope * self._fitted[rows]
            self._sum_errors(reading, users)

        run(self.seen.executor, move, self._tasks[reading])
        return float(self._errors[reading] @ self.care)

    def sum_up(self, links: list[Link]) -> None:
        """Draw each user's care, and fill `weight` and `pull`."""
        squares = sum(link.precision * errors for link, errors in zip(links, self._errors, strict=True))
        care = self._rng.gamma(CARE_SHAPE + self.count / 2, 1 / (CARE_SHAPE + squares / 2))
        self.care = np.asarray(care, np.float32)
        self.carelessness += 1 / self.care
        for reading, link in enumerate(links):
            run(self.seen.executor, partial(self._sum_up, reading, link), self._tasks[reading])

    def _sum_up(self, reading: int, link: Link, users: slice) -> None:
        rows = self.seen.rows(reading, users)
        scaled = self._of_users(reading, users, link.precision * link.slope) * self._present[rows]
        self.pull[rows] = scaled * (self._residual[rows] + link.slope * self._fitted[rows])
        self.weight[rows] = scaled * link.slope

    def _of_users(self, reading: int, users: slice, factor: float) -> Floats:
        """For each observation, its user's care times `factor`."""
        counts = np.diff(self.seen.bounds[reading][users.start : users.stop + 1])
        return np.repeat(factor * self.care[users], counts)

    def _sum_errors(self, reading: int, users: slice) -> None:
        bounds = self.seen.bounds[reading][users.start : users.stop + 1]
        sum_squares(bounds, self._present, self._residual, self._errors[reading, users])
