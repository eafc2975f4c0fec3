"""Randomised truncated SVD, by subspace iteration."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from borrow.arrays import Floats


def randomised_svd(
    gram: Callable[[Floats], Floats],
    n_columns: int,
    count: int,
    rng: np.random.Generator,
    *,
    iterations: int = 4,
    oversampling: int = 8,
) -> tuple[Floats, Floats]:
    """The `count` largest singular values of a matrix A, descending, and its right vectors as columns.

    A is given as the operator `gram(X) = AᵀA X`, so it may be centred, weighted or sharded without being
    built. `gram` is called `iterations + 1` times, at least twice, and must not change `X`. Singular values
    under a thousandth of the largest are lost in rounding.
    """
    basis = rng.standard_normal((n_columns, min(count + oversampling, n_columns)), np.float32)
    for _ in range(max(iterations, 1)):
        basis = _orthonormal(gram(basis), rng)
    squares, rotation = np.linalg.eigh((basis.T @ gram(basis)).astype(np.float64))
    values = np.sqrt(np.maximum(squares[::-1][:count], 0))
    return values.astype(np.float32), basis @ rotation[:, ::-1][:, :count].astype(np.float32)


def whitening(gram: NDArray[np.float64]) -> NDArray[np.float64]:
    """From `XᵀX`, a `W` such that `XW` has orthonormal columns, and zero ones for any missing rank."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-12 * values.max(initial=0)
    return np.asarray(vectors * kept / np.sqrt(np.where(kept, values, 1)))


def _orthonormal(columns: Floats, rng: np.random.Generator) -> Floats:
    """An orthonormal basis that spans the columns. On a tall matrix, whitening is far quicker than QR."""
    basis = columns.astype(np.float64)
    for _ in range(2):  # the second pass removes the rounding error of the first
        transform = whitening(basis.T @ basis)
        basis = basis @ transform
        # Random directions make up any missing rank, and the next pass makes them orthogonal to the rest.
        missing = np.flatnonzero(~transform.any(axis=0))
        basis[:, missing] = rng.standard_normal((len(basis), len(missing)))
    return basis.astype(np.float32)
