"""The prior of a population of vectors: a Bayesian linear regression on everything that describes them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from borrow.arrays import Floats, Mask
from borrow.execution import Executor
from borrow.kernels.factors import padded
from borrow.models.auto.rating.descriptions import Description
from borrow.models.auto.rating.ridge import Ridge

Doubles = NDArray[np.float64]

EVERYONE = "everyone"
"""The name of the intercept."""

_PENALTY_RATE = 0.01  # small, so that a penalty is free to grow large
_LEAST_FIRST_PENALTY = 5.0


class Prior:
    """`vector ~ N(x·weights, precision⁻¹)`; the weights of block `g` are `N(0, (penalty[g]·precision)⁻¹)`.

    Each penalty is sampled too, so a block that says nothing shrinks away.
    """

    def __init__(
        self, description: Description, n_rows: int, variances: Sequence[float], executor: Executor
    ) -> None:
        self.size = len(variances)
        # A feature of one row alone would only be more noise on that row.
        self.columns = {EVERYONE: np.zeros(1, np.int32)} | {
            name: np.flatnonzero(np.bincount(matrix.indices) > 1).astype(np.int32)
            for name, matrix in description.items()
        }
        self.block = np.repeat(np.arange(len(self.columns)), list(map(len, self.columns.values())))
        """The block of each row of `weights`."""
        # However many blocks there are, together they start with at most half of a row's own variance.
        self.penalty = np.r_[1.0, np.full(len(description), max(_LEAST_FIRST_PENALTY, 2 * len(description)))]
        self.weights = np.zeros((len(self.block), padded(self.size)), np.float32)
        self.precision = np.diag(1 / np.array(variances))
        self.mean = np.zeros((n_rows, padded(self.size)), np.float32)
        self._executor = executor

    def describe(self, description: Description, observed: Mask) -> None:
        """Set the features. Rows that are not `observed` only echo the prior, so they do not inform it."""
        everyone = csr_array(np.ones((len(observed), 1), np.float32))
        shared = (matrix[:, self.columns[name]] for name, matrix in description.items())
        features = hstack([everyone, *shared], format="csr", dtype=np.float32)
        self._ridge = Ridge(features, observed, self._executor)
        self._observed, self._informed = observed[:, None], self._ridge.informed
        self.mean = self._ridge.features @ self.weights

    def pull(self) -> Floats:
        """Each row's prior mean times the precision."""
        return self.mean @ self._in_lanes(self.precision)

    def draw(self, vectors: Floats, rng: np.random.Generator) -> None:
        self.draw_weights(vectors, rng)
        left = ((vectors - self.mean) * self._observed)[:, : self.size]
        weights = (self.weights * self._informed)[:, : self.size].astype(np.float64)
        scatter = np.eye(self.size) + left.T @ left + weights.T @ (self.penalty[self.block, None] * weights)
        self.precision = wishart(self.size + self._observed.sum() + self._informed.sum(), scatter, rng)
        energy = np.bincount(self.block, np.vecdot(weights @ self.precision, weights), len(self.penalty))
        count = self.size * np.bincount(self.block, self._informed[:, 0], len(self.penalty))
        self.penalty[1:] = rng.gamma((1 + count[1:]) / 2, 2 / (_PENALTY_RATE + energy[1:]))

    def draw_weights(self, vectors: Floats, rng: np.random.Generator) -> None:
        """Solve a ridge regression whose targets and prior carry fresh noise: its solution is a posterior draw.

        A few steps of conjugate gradients from the last draw come close enough.
        """
        penalty = self.penalty[self.block, None].astype(np.float32)
        root = self._in_lanes(np.linalg.inv(np.linalg.cholesky(self.precision)))
        targets = vectors + rng.standard_normal(vectors.shape, np.float32) @ root
        centre = (
            rng.standard_normal(self.weights.shape, np.float32) @ root * (self._informed / np.sqrt(penalty))
        )
        self._ridge.improve(self.weights, self.mean, targets, penalty, centre)

    def _in_lanes(self, square: Doubles) -> Floats:
        out = np.zeros((padded(self.size), padded(self.size)), np.float32)
        out[: self.size, : self.size] = square
        return out


def wishart(freedom: float, scatter: Doubles, rng: np.random.Generator) -> Doubles:
    """A draw with mean `freedom·scatter⁻¹`. Importing `scipy.stats` for it would outlast a small fit."""
    size = len(scatter)
    bartlett = np.tril(rng.standard_normal((size, size)), -1)
    np.fill_diagonal(bartlett, np.sqrt(rng.chisquare(freedom - np.arange(size))))
    root = np.linalg.solve(np.linalg.cholesky(scatter).T, bartlett)
    return np.asarray(root @ root.T, np.float64)
