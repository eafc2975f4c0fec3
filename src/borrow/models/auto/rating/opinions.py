"""Everything between the factors and the ratings: the opinion behind each one, time effects and noise."""

from dataclasses import dataclass
from functools import partial
from itertools import cycle

import numpy as np

from borrow.arrays import Floats, Mask
from borrow.execution import Executor, blocks
from borrow.kernels.drift import sum_by
from borrow.kernels.factors import pair_products
from borrow.kernels.ordinal import draw_between
from borrow.models.auto.rating.drift import Paths
from borrow.models.auto.rating.observations import Observations, Reading
from borrow.models.auto.rating.tasks import run

_ROWS_IN_A_TASK = 1 << 17
_CARE_SHAPE = 8.0


@dataclass
class Link:
    """A signal's opinion is `shift + slope·f` plus noise, where `f` is what the factors say."""

    precision: float = 2.0
    slope: float = 1.0
    shift: float = 0.0


class Opinions:
    """Sums each observation up, for the factors, as the Gaussian log-likelihood `pull·f - weight·f²/2`."""

    def __init__(self, seen: Observations, paths: list[Paths], executor: Executor) -> None:
        self.links = [Link() for _ in seen.readings]
        self.paths = paths
        self.care = np.ones(seen.n_users, np.float32)
        """How much more precise than usual each user's ratings are."""
        self.weight, self.pull = np.zeros((2, len(seen)), np.float32)
        self._fitted, self._residual, self._drift = np.zeros((3, len(seen)), np.float32)
        self._next_paths = cycle(paths)
        self._seen = seen
        self._executor = executor

    def observe(self, present: Mask) -> None:
        self._present = present
        self._count = np.bincount(self._seen.user[present], minlength=self._seen.n_users)

    def draw(self, users: Floats, design: Floats, offset: Floats, rng: np.random.Generator) -> None:
        """Given the factors, for which `f = users[u]·design[i] + offset[i]`."""
        seen = self._seen
        squares = np.zeros(seen.n_users, np.float32)
        for reading, link in zip(seen.readings, self.links, strict=True):
            rows = reading.rows
            if reading.scale.cuts is not None:
                rng.random(dtype=np.float32, out=self._residual[rows])
            run(
                self._executor,
                partial(self._draw_residuals, reading, link, users, design, offset),
                _tasks(rows),
            )
            weight, residual = self.weight[rows], self._residual[rows]
            if reading is seen.target and self.paths:
                # The paths take turns: drawing all in each sweep costs more than it gains.
                change = next(self._next_paths).draw(residual, weight, rng)
                self._drift[rows] += change
                residual -= change
            if reading.second_opinion:
                _draw_line(link, self._fitted[rows], residual, weight, rng)
            errors = sum_by(seen.user[rows], self._present[rows] * residual**2, seen.n_users)
            if not reading.scale.two_valued:  # two levels cannot tell noise from scale
                count = np.count_nonzero(self._present[rows])
                link.precision = float(rng.gamma(1 + count / 2, 1 / (1 + errors @ self.care / 2)))
            squares += link.precision * errors
        self.care = rng.gamma(_CARE_SHAPE + self._count / 2, 1 / (_CARE_SHAPE + squares / 2)).astype(
            np.float32
        )
        for reading, link in zip(seen.readings, self.links, strict=True):
            run(self._executor, partial(self._sum_up, link), _tasks(reading.rows))

    def _draw_residuals(
        self, reading: Reading, link: Link, users: Floats, design: Floats, offset: Floats, rows: slice
    ) -> None:
        """Turn the uniform numbers in `_residual` into each opinion's distance from its mean."""
        seen, fitted, residual = self._seen, self._fitted[rows], self._residual[rows]
        pair_products(users, seen.user[rows], design, seen.item[rows], fitted)
        fitted += offset.take(seen.item[rows])
        mean = link.shift + link.slope * fitted + self._drift[rows]
        precision = link.precision * self.care.take(seen.user[rows])
        if reading.scale.cuts is None:
            residual[:] = seen.low[rows]
        else:
            draw_between(seen.low[rows], seen.high[rows], mean, precision, residual)
        residual -= mean
        self.weight[rows] = precision * self._present[rows]

    def _sum_up(self, link: Link, rows: slice) -> None:
        scaled = link.precision * link.slope * self.care.take(self._seen.user[rows]) * self._present[rows]
        self.weight[rows] = scaled * link.slope
        self.pull[rows] = scaled * (self._residual[rows] + link.slope * self._fitted[rows])


def _tasks(rows: slice) -> list[slice]:
    return [
        slice(rows.start + part.start, rows.start + part.stop)
        for part in blocks(rows.stop - rows.start, _ROWS_IN_A_TASK)
    ]


def _draw_line(
    link: Link, fitted: Floats, residual: Floats, weight: Floats, rng: np.random.Generator
) -> None:
    """Redraw a link's shift and slope under standard normal priors, and bring `residual` up to date."""
    design = np.stack([np.ones(len(fitted)), fitted])
    weighted = design * weight
    covariance = np.linalg.inv(weighted @ design.T + np.eye(2))
    gradient = weighted @ residual - [link.shift, link.slope]
    shift, slope = rng.multivariate_normal(covariance @ gradient, covariance, method="cholesky").tolist()
    link.shift += shift
    link.slope += slope
    residual -= shift + slope * fitted
