"""The prior of a population of vectors: a Bayesian linear regression on everything that describes them."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from borrow.arrays import Floats
from borrow.execution import Executor
from borrow.kernels.factors import padded
from borrow.models.auto.rating.descriptions import Description
from borrow.models.auto.rating.ridge import Ridge

Doubles = NDArray[np.float64]

EVERYONE = "everyone"
"""The name of the intercept."""

_FACTOR_VARIANCE = 0.05
_FIRST_OFFSET_VARIANCE = 0.2
_VAGUE_RATE = 0.005  # of Gamma priors: small, so that a value is free to grow large
_LEAST_FIRST_PENALTY = 5.0
# The Wishart prior is worth this many rows of `_FACTOR_VARIANCE`. Without them, factors grow to fit outliers.
_MOST_IMAGINED = 200
_ROWS_FOR_MOST_IMAGINED = 900
_IMAGINED_FOR_A_LONE_ROW = 0.1


class Prior:
    """`vector ~ N(x·weights, precision⁻¹)`; the weights of block `g` are `N(0, (penalty[g]·precision)⁻¹)`.

    Each penalty is sampled too, so a block that says nothing shrinks away.
    """

    def __init__(
        self, description: Description, n_rows: int, size: int, offset: int, executor: Executor
    ) -> None:
        """A vector has `size` numbers, of which the one at `offset` is the row's main offset."""
        self.size, self._offset = size, offset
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
        self.precision = np.eye(size) / _FACTOR_VARIANCE
        self.precision[offset, offset] = 1 / _FIRST_OFFSET_VARIANCE
        self.mean = np.zeros((n_rows, padded(self.size)), np.float32)
        self._executor = executor

    def describe(self, description: Description, ratings: NDArray[np.integer]) -> None:
        """Set the features, and count each row's ratings. A row with none only echoes the prior."""
        observed, self._lone_rows = ratings > 0, np.count_nonzero(ratings == 1)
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
        self._draw_precision(left.T @ left + weights.T @ (self.penalty[self.block, None] * weights), rng)
        energy = np.bincount(self.block, np.vecdot(weights @ self.precision, weights), len(self.penalty))
        count = self.size * np.bincount(self.block, self._informed[:, 0], len(self.penalty))
        self.penalty[1:] = rng.gamma((1 + count[1:]) / 2, 1 / (_VAGUE_RATE + energy[1:] / 2))

    def _draw_precision(self, scatter: Doubles, rng: np.random.Generator) -> None:
        n_rows = np.count_nonzero(self._observed)
        # A small population must not be outweighed: useless features would make up the missing variance.
        imagined = _MOST_IMAGINED * min(1, n_rows / _ROWS_FOR_MOST_IMAGINED) ** 2
        # One rating cannot tell taste from noise, and many such rows would slowly be fitted exactly.
        imagined += _IMAGINED_FOR_A_LONE_ROW * self._lone_rows
        expected = np.full(self.size, 1 + imagined * _FACTOR_VARIANCE)
        # Offsets are as large as the data says, so their entry has a vague prior of its own and is sampled.
        rate = self.precision[self._offset, self._offset] / 2 + _VAGUE_RATE
        expected[self._offset] = rng.gamma(1 + (self.size + imagined) / 2, 1 / rate)
        freedom = self.size + imagined + n_rows + np.count_nonzero(self._informed)
        self.precision = wishart(freedom, scatter + np.diag(expected), rng)

    def draw_weights(self, vectors: Floats, rng: np.random.Generator) -> None:
        """A ridge regression whose targets and prior carry fresh noise has a posterior draw as its solution.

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
