"""Ridge regression of many dense columns on one sparse matrix, by preconditioned conjugate gradients.

The matrix's rows lie on shards. Only matrices of the weights' shape are sent.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from borrow._utils.execution import Executor, blocks
from borrow._utils.shards import Shards
from borrow.arrays import Floats, Indices, Mask, SparseRows
from borrow.features.svd import whitening
from borrow.kernels.factors import multiply, padded
from borrow.models.auto.rating.sampler.tasks import balanced, run, total

Doubles = NDArray[np.float64]

_STEPS = 3
_LEADING = 48
_ENTRIES_IN_A_TASK = 250_000
_ROWS_AT_ONCE = 1 << 14


class Operator:
    """A sparse matrix that multiplies dense ones, padded to whole lanes, through an executor."""

    def __init__(self, matrix: csr_array, executor: Executor) -> None:
        self.rows = SparseRows.from_scipy(matrix)
        self._tasks = balanced(self.rows.indptr, _ENTRIES_IN_A_TASK)
        self._executor = executor

    def __matmul__(self, dense: Floats) -> Floats:
        out = np.empty((self.rows.n_rows, dense.shape[1]), np.float32)
        run(self._executor, lambda rows: multiply(self.rows, dense, rows.start, rows.stop, out), self._tasks)
        return out


class Features:
    """One shard's rows of `X`. Only the `observed` ones count, but every row gets a fitted value."""

    def __init__(self, features: csr_array, observed: Mask, weights: Floats, executor: Executor) -> None:
        transposed = features.T.tocsr()
        transposed.data *= observed[transposed.indices]
        self._rows, self._transposed = Operator(features, executor), Operator(transposed, executor)
        self._diagonal: Floats = transposed.power(2).sum(axis=1)[:, None]
        self.observed = observed[:, None]
        self.fitted = self._rows @ weights
        """`X·weights`."""

    def of_rows(self, chosen: Indices) -> SparseRows:
        return self._rows.rows.take(chosen)

    def diagonal(self) -> Floats:
        return self._diagonal

    def gradient(self, targets: Floats) -> Floats:
        return self._transposed @ (targets - self.fitted)

    def respond(self, step: Floats | None, direction: Floats) -> Floats:
        """Take a `step` along the last direction, and return `XᵀX·direction`."""
        if step is not None:
            self.advance(step)
        self._moved = self._rows @ direction
        return self._transposed @ self._moved

    def advance(self, step: Floats) -> None:
        self._moved *= step
        self.fitted += self._moved
        del self._moved

    def project(self, directions: Floats) -> Doubles:
        """The Gram matrix of `X·directions`."""
        self._moved = self._rows @ directions
        self._moved *= self.observed
        return gram(self._moved)

    def pull_back(self, mixture: Doubles) -> Floats:
        """`XᵀX·directions·mixture`."""
        for rows in blocks(len(self._moved), _ROWS_AT_ONCE):
            self._moved[rows] = self._moved[rows] @ mixture
        return self._transposed @ self._moved


class Ridge:
    """The solver, on the driver."""

    def __init__(self, features: Shards[Features]) -> None:
        self.features = features
        diagonal = total(features.map(Features.diagonal))
        self.informed: Mask = diagonal > 0
        """Which features some observed row has."""
        # `XᵀX` is taken as its leading part plus a diagonal. With a diagonal alone, a few steps fall so
        # far short that the sampler takes useful features for noise.
        self._leading = self._leading_part(np.reciprocal(diagonal + 1))
        self._rest = np.maximum(diagonal - (self._leading**2).sum(axis=1, keepdims=True), 1e-3 * diagonal)

    def _leading_part(self, scaling: Floats) -> Floats:
        """`XᵀQ`, where `Q` spans the scaled features' leading left singular vectors."""
        leading = np.random.default_rng(0).standard_normal((len(scaling), padded(_LEADING)), np.float32)
        for _ in range(2):
            projected = total(self.features.map(Features.project, scaling * leading))
            leading = total(self.features.map(Features.pull_back, whitening(projected)))
        return leading

    def improve(self, weights: Floats, gradient: Floats, penalty: Floats, centre: Floats) -> Floats:
        """Step `weights` towards the least `|targets - X·weights|² + Σ penalty·(weights - centre)²`.

        `gradient` is the sum of `Features.gradient(targets)`. The last step is returned, for the caller to
        hand to `Features.advance` on its next trip.
        """
        precondition = self._preconditioner(penalty)
        residual = gradient + penalty * (centre - weights)
        direction, progress = np.zeros_like(residual), np.zeros(residual.shape[1], np.float32)
        step = progress
        for done in range(_STEPS):
            scaled = precondition(residual)
            previous, progress = progress, _column_products(residual, scaled)
            direction = scaled + _ratio(progress, previous) * direction
            response = total(self.features.map(Features.respond, step if done else None, direction))
            response = response + penalty * direction
            step = _ratio(progress, _column_products(direction, response))
            weights += step * direction
            residual -= step * response
        return step

    def _preconditioner(self, penalty: Floats) -> Callable[[Floats], Floats]:
        """The inverse of `leading·leadingᵀ + diag(rest + penalty)`, by Woodbury's identity."""
        scaling = 1 / (self._rest + penalty)
        scaled = scaling * self._leading
        inner = np.linalg.inv(np.eye(scaled.shape[1]) + self._leading.T @ scaled).astype(np.float32)
        return lambda residual: scaling * residual - scaled @ (inner @ (scaled.T @ residual))


def gram(matrix: Floats) -> Doubles:
    """`matrixᵀ·matrix`, without a copy of the whole in double precision."""
    parts = (matrix[rows].astype(np.float64) for rows in blocks(len(matrix), _ROWS_AT_ONCE))
    return sum((part.T @ part for part in parts), np.zeros((matrix.shape[1],) * 2))


def _column_products(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", left, right))


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return np.asarray(np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 1e-20))
