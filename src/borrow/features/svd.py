"""Randomised truncated SVD, by subspace iteration."""

from collections.abc import Callable

import numpy as np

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
    built. `gram` is called `iterations + 1` times, at least twice, and must not change `X`.
    """
    basis = rng.standard_normal((n_columns, min(count + oversampling, n_columns)), np.float32)
    for _ in range(max(iterations, 1)):
        basis = np.linalg.qr(gram(basis)).Q
    squares, rotation = np.linalg.eigh((basis.T @ gram(basis)).astype(np.float64))
    values = np.sqrt(np.maximum(squares[::-1][:count], 0))
    return values.astype(np.float32), basis @ rotation[:, ::-1][:, :count].astype(np.float32)
