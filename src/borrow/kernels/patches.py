"""Changing some rows and columns of a matrix whose rows keep only their largest entries."""

import numpy as np

from borrow.arrays import Mask, SparseRows
from borrow.kernels import kernel


@kernel
def patched(
    old: SparseRows, renewed: Mask, rows: SparseRows, dropped: Mask, entries: SparseRows, keep: int
) -> SparseRows:
    """`rows` where `renewed`, and elsewhere `old` without the `dropped` columns and with `entries`.

    An entry takes the place of one in its column, or in a row that has `keep` already, of a smaller one.
    `old` may have fewer rows than the others.
    """
    room = len(old.indices) + len(rows.indices) + len(entries.indices)
    indptr = np.zeros(len(renewed) + 1, np.int64)
    indices, values = np.empty(room, np.int32), np.empty(room, np.float32)
    size = 0
    for row in range(len(renewed)):
        first = size
        if renewed[row]:
            for entry in range(rows.indptr[row], rows.indptr[row + 1]):
                indices[size], values[size] = rows.indices[entry], rows.values[entry]
                size += 1
        else:
            if row < len(old.indptr) - 1:
                for entry in range(old.indptr[row], old.indptr[row + 1]):
                    indices[size], values[size] = old.indices[entry], old.values[entry]
                    size += int(not dropped[old.indices[entry]])
            for entry in range(entries.indptr[row], entries.indptr[row + 1]):
                column, value = entries.indices[entry], entries.values[entry]
                place = weakest = size if dropped[column] and size - first < keep else first
                while place < size and indices[place] != column:
                    weakest = place if values[place] < values[weakest] else weakest
                    place += 1
                if place < size or size - first < keep:
                    indices[place], values[place] = column, value
                    size = max(size, place + 1)
                elif value > values[weakest]:
                    indices[weakest], values[weakest] = column, value
        indptr[row + 1] = size
    return SparseRows(indptr, indices[:size], values[:size])
