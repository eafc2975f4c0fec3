"""The prior of a population of vectors: a Bayesian linear regression on everything that describes them."""

import numpy as np
from scipy.sparse import csr_array, hstack

from borrow.arrays import Floats, Mask, Offsets, SparseRows, offsets
from borrow.execution import Executor
from borrow.kernels.factors import multiply, padded
from borrow.models.auto.rating.descriptions import Description

EVERYONE = "everyone"
"""The name of the intercept."""

_STEPS = 3
_FIRST_PENALTY = 5.0
_FIRST_VARIANCE = 0.05
_ENTRIES_IN_A_TASK = 200_000
_SCATTER = 1.0
_RATE = 0.5


def balanced(indptr: Offsets, entries: int) -> list[slice]:
    """Runs of rows with about so many entries each."""
    bounds = np.searchsorted(indptr, np.arange(entries, indptr[-1], entries))
    edges = np.unique(np.r_[0, bounds, len(indptr) - 1]).tolist()
    return list(map(slice, edges[:-1], edges[1:]))


class Operator:
    """A sparse matrix that multiplies dense ones through an executor."""

    def __init__(self, matrix: csr_array, executor: Executor) -> None:
        self._rows = SparseRows.from_scipy(matrix)
        self._tasks = balanced(self._rows.indptr, _ENTRIES_IN_A_TASK)
        self._executor = executor

    def __matmul__(self, dense: Floats) -> Floats:
        out = np.empty((self._rows.n_rows, dense.shape[1]), np.float32)
        run(self._executor, lambda rows: multiply(self._rows, dense, rows.start, rows.stop, out), self._tasks)
        return out


def run(executor, work, tasks) -> None:
    if len(tasks) == 1:
        work(tasks[0])
    else:
        list(executor.map(work, tasks))


class Prior:
    """`vector ~ N(x·weights, precision⁻¹)`; the weights of block `g` are `N(0, (penalty[g]·precision)⁻¹)`.

    Each penalty is sampled too, so a block that says nothing shrinks away.
    """

    def __init__(self, description: Description, n_rows: int, size: int, executor: Executor) -> None:
        self.size = size
        self._executor = executor
        self.names = [EVERYONE, *description]
        self._n_columns = np.array([1, *(matrix.shape[1] for matrix in description.values())])
        self._block = np.repeat(np.arange(len(self.names)), self._n_columns)
        self.penalty = np.r_[1.0, np.full(len(description), _FIRST_PENALTY)]
        self.weights = np.zeros((len(self._block), padded(size)), np.float32)
        self.precision = np.eye(size) / _FIRST_VARIANCE
        self.mean = np.zeros((n_rows, padded(size)), np.float32)

    def describe(self, description: Description, observed: Mask) -> None:
        """Set the features. Rows that are not `observed` only echo the prior, so they do not inform it."""
        everyone = csr_array(np.ones((len(observed), 1), np.float32))
        features = hstack([everyone, *description.values()], format="csr", dtype=np.float32)
        self._observed = observed.astype(np.float32)[:, None]
        informing = (features if observed.all() else features.multiply(self._observed)).T.tocsr()
        self._features, self._transposed = (
            Operator(features, self._executor),
            Operator(informing, self._executor),
        )
        self._diagonal = informing.power(2).sum(axis=1).astype(np.float32)[:, None]
        self._informed = self._diagonal > 0
        self.mean = self._features @ self.weights

    def pull(self) -> Floats:
        """Each row's prior mean times the precision."""
        return self.mean @ self._padded(self.precision)

    def by_block(self, weights: Floats) -> dict[str, Floats]:
        return dict(zip(self.names, np.split(weights, offsets(self._n_columns)[1:-1]), strict=True))

    def draw(self, vectors: Floats, rng: np.random.Generator) -> None:
        penalty = self.penalty[self._block].astype(np.float32)[:, None]
        self._draw_weights(vectors, penalty, rng)
        left = ((vectors - self.mean) * self._observed)[:, : self.size]
        weights = self.weights[:, : self.size]
        scatter = (
            (left.T @ left).astype(np.float64)
            + weights.T @ (penalty * weights)
            + _SCATTER * np.eye(self.size)
        )
        self.precision = _wishart(self.size + self._observed.sum() + self._informed.sum(), scatter, rng)
        energy = np.bincount(
            self._block, np.einsum("ij,ij->i", weights @ self.precision.astype(np.float32), weights)
        )
        count = self.size * np.bincount(self._block, self._informed[:, 0])
        self.penalty[1:] = rng.gamma(0.5 + count / 2, 1 / (_RATE + energy / 2))[1:]

    def _draw_weights(self, vectors: Floats, penalty: Floats, rng: np.random.Generator) -> None:
        """Solve a ridge regression whose targets and prior carry fresh noise: its solution is a posterior draw.

        A few steps of conjugate gradients from the last draw come close enough.
        """
        root = self._padded(np.linalg.inv(np.linalg.cholesky(self.precision)))
        targets = vectors + rng.standard_normal(vectors.shape, np.float32) @ root
        centre = (rng.standard_normal(self.weights.shape, np.float32) @ root) * (
            self._informed / np.sqrt(penalty)
        )
        residual = self._transposed @ (targets - self.mean) + penalty * (centre - self.weights)
        scaling = 1 / (self._diagonal + penalty)
        direction, progress = np.zeros_like(residual), np.ones(residual.shape[1], np.float32)
        for _ in range(_STEPS):
            scaled = scaling * residual
            previous, progress = progress, _column_products(residual, scaled)
            direction = scaled + _ratio(progress, previous) * direction
            moved = self._features @ direction
            response = self._transposed @ moved + penalty * direction
            step = _ratio(progress, _column_products(direction, response))
            self.weights += step * direction
            self.mean += step * moved
            residual -= step * response

    def _padded(self, square) -> Floats:
        out = np.zeros((padded(self.size),) * 2, np.float32)
        out[: self.size, : self.size] = square
        return out


def _wishart(freedom: float, scatter, rng: np.random.Generator):
    """Bartlett's construction; `scipy.stats` takes longer to import than a small fit takes."""
    size = len(scatter)
    factor = np.tril(rng.standard_normal((size, size)), -1) + np.diag(
        np.sqrt(rng.chisquare(freedom - np.arange(size)))
    )
    root = np.linalg.solve(np.linalg.cholesky(scatter).T, factor)
    return root @ root.T


def _column_products(left: Floats, right: Floats) -> Floats:
    return np.einsum("ij,ij->j", left, right)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 1e-20)
