"""Sparse matrices by column, with no temporary as long as the matrix."""

import numpy as np

from borrow.arrays import Floats, SparseRows
from borrow.kernels import kernel
from borrow.kernels.lanes import LANES, load, plus, spread, store, times
from borrow.kernels.prefetch import prefetch

_AHEAD = 16


@kernel
def weighted_sums(matrix: SparseRows, row_weights: Floats, n_columns: int) -> Floats:
    """`row_weights @ matrix`."""
    sums = np.zeros(n_columns, np.float64)
    for row in range(len(row_weights)):
        for entry in range(matrix.indptr[row], matrix.indptr[row + 1]):
            sums[np.uint32(matrix.indices[entry])] += row_weights[row] * matrix.values[entry]
    return sums.astype(np.float32)


@kernel
def weighted_transpose(matrix: SparseRows, row_weights: Floats, n_columns: int) -> SparseRows:
    """The transpose of the matrix with its rows scaled. Rows of weight 0 are left out."""
    free = np.zeros(n_columns + 2, np.int64)
    for row in np.flatnonzero(row_weights):
        for entry in range(matrix.indptr[row], matrix.indptr[row + 1]):
            free[np.uint32(matrix.indices[entry] + 2)] += 1
    free = np.cumsum(free)
    indices, values = np.empty(free[-1], np.int32), np.empty(free[-1], np.float32)
    for row in np.flatnonzero(row_weights):
        for entry in range(matrix.indptr[row], matrix.indptr[row + 1]):
            column = np.uint32(matrix.indices[entry] + 1)
            place = np.uint64(free[column])
            indices[place], values[place] = row, row_weights[row] * matrix.values[entry]
            free[column] += 1
    return SparseRows(free[:-1], indices, values)


@kernel
def rescale(matrix: SparseRows, rows: Floats, columns: Floats) -> None:
    """Multiply each entry by its row's and its column's number, in place."""
    for row in range(len(rows)):
        for entry in range(matrix.indptr[row], matrix.indptr[row + 1]):
            matrix.values[entry] *= rows[row] * columns[np.uint32(matrix.indices[entry])]


@kernel
def there_and_back(matrix: SparseRows, row_weights: Floats, vectors: Floats, sums: Floats) -> None:
    """Add `matrix.T @ diag(row_weights) @ matrix @ vectors` to `sums`. Both have `LANES` columns."""
    flat_vectors, flat_sums, last = vectors.ravel(), sums.ravel(), len(matrix.indices) - 1
    for row in range(len(row_weights)):
        there = spread(np.float32(0))
        for entry in range(matrix.indptr[row], matrix.indptr[row + 1]):
            soon = LANES * int(matrix.indices[min(entry + _AHEAD, last)])
            for end in (soon, soon + LANES - 1):  # a vector may straddle two cache lines
                prefetch(flat_vectors, end)
                prefetch(flat_sums, end)
            there = plus(there, times(spread(matrix.values[entry]), load(vectors, matrix.indices[entry], 0)))
        there = times(there, spread(row_weights[row]))
        for entry in range(matrix.indptr[row], matrix.indptr[row + 1]):
            column = matrix.indices[entry]
            store(sums, column, 0, plus(load(sums, column, 0), times(spread(matrix.values[entry]), there)))
