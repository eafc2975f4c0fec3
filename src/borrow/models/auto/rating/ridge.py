"""Ridge regression of many dense columns on one sparse matrix, by preconditioned conjugate gradients."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from borrow.arrays import Floats, Mask, SparseRows
from borrow.execution import Executor
from borrow.kernels.factors import multiply, padded
from borrow.models.auto.rating.tasks import balanced, run

_STEPS = 3
_LEADING = 48
_ENTRIES_IN_A_TASK = 250_000


class Operator:
    """A sparse matrix that multiplies dense ones, padded to whole lanes, through an executor."""

    def __init__(self, matrix: csr_array, executor: Executor) -> None:
        self._rows = SparseRows.from_scipy(matrix)
        self._tasks = balanced(self._rows.indptr, _ENTRIES_IN_A_TASK)
        self._executor = executor

    def __matmul__(self, dense: Floats) -> Floats:
        out = np.empty((self._rows.n_rows, dense.shape[1]), np.float32)
        run(self._executor, lambda rows: multiply(self._rows, dense, rows.start, rows.stop, out), self._tasks)
        return out


class Ridge:
    """Only the `observed` rows count, but every row gets a fitted value."""

    def __init__(self, features: csr_array, observed: Mask, executor: Executor) -> None:
        transposed = features.T.tocsr()
        transposed.data *= observed.take(transposed.indices)
        self.features, self._transposed = Operator(features, executor), Operator(transposed, executor)
        diagonal = transposed.power(2).sum(axis=1)[:, None]
        self.informed: Mask = diagonal > 0
        """Which features some observed row has."""
        # `XᵀX` is taken as its leading part plus a diagonal. With a diagonal alone, a few steps fall so
        # far short that the sampler takes useful features for noise.
        self._leading = self._leading_part(1 / (diagonal + 1), observed)
        self._rest = np.maximum(diagonal - (self._leading**2).sum(axis=1, keepdims=True), 1e-3 * diagonal)

    def _leading_part(self, scaling: Floats, observed: Mask) -> Floats:
        """`XᵀQ`, where `Q` spans the scaled features' leading left singular vectors."""
        leading = np.random.default_rng(0).standard_normal((len(scaling), padded(_LEADING)), np.float32)
        basis = np.zeros((len(observed), leading.shape[1]), np.float32)
        for _ in range(2):
            found, _ = np.linalg.qr(self.features @ (scaling * leading) * observed[:, None])
            basis[:, : found.shape[1]] = found
            leading = self._transposed @ basis
        return leading

    def improve(
        self, weights: Floats, fitted: Floats, targets: Floats, penalty: Floats, centre: Floats
    ) -> None:
        """Step `weights` towards the least `|targets - X·weights|² + Σ penalty·(weights - centre)²`.

        `fitted` is `X·weights`, and is kept so.
        """
        precondition = self._preconditioner(penalty)
        residual = self._transposed @ (targets - fitted) + penalty * (centre - weights)
        direction, progress = np.zeros_like(residual), np.zeros(residual.shape[1], np.float32)
        for _ in range(_STEPS):
            scaled = precondition(residual)
            previous, progress = progress, _column_products(residual, scaled)
            direction = scaled + _ratio(progress, previous) * direction
            moved = self.features @ direction
            response = self._transposed @ moved + penalty * direction
            step = _ratio(progress, _column_products(direction, response))
            weights += step * direction
            fitted += step * moved
            residual -= step * response

    def _preconditioner(self, penalty: Floats) -> Callable[[Floats], Floats]:
        """The inverse of `leading·leadingᵀ + diag(rest + penalty)`, by Woodbury's identity."""
        scaling = 1 / (self._rest + penalty)
        scaled = scaling * self._leading
        inner = np.linalg.inv(np.eye(scaled.shape[1]) + self._leading.T @ scaled).astype(np.float32)
        return lambda residual: scaling * residual - scaled @ (inner @ (scaled.T @ residual))


def _column_products(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", left, right))


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return np.asarray(np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 1e-20))
