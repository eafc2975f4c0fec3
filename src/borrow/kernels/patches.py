"""Changing some rows and columns of a matrix whose rows keep only their largest entries."""

from typing import NamedTuple

import numpy as np

from borrow.arrays import Floats, Indices, Mask, Offsets, SparseRows
from borrow.kernels import kernel
from borrow.kernels.matrices import transposed


class Patch(NamedTuple):
    """`rows` where `renewed`, and elsewhere `old` without the `dropped` columns and with `entries`.

    An entry takes the place of one in its column or, in a row that has `keep` already, of a smaller one.
    `old` may have fewer rows than the others.
    """

    old: SparseRows
    renewed: Mask
    rows: SparseRows
    dropped: Mask
    entries: SparseRows
    keep: int


def applied(patch: Patch) -> SparseRows:
    room = sum(len(matrix.indices) for matrix in (patch.old, patch.rows, patch.entries))
    indptr = np.zeros(len(patch.renewed) + 1, np.int64)
    indices, values = np.empty(room, np.int32), np.empty(room, np.float32)
    _apply(*patch, indptr, indices, values)
    return SparseRows(indptr, indices[: indptr[-1]], values[: indptr[-1]])


def chosen_columns(matrix: SparseRows, chosen: Mask) -> SparseRows:
    """The transpose, with the rows of the other columns empty."""
    entries, rows = _entries_in(matrix, chosen)
    each_alone = SparseRows(np.arange(len(entries) + 1), matrix.indices[entries], matrix.values[entries])
    by_column = transposed(each_alone, len(chosen))
    return by_column._replace(indices=rows[by_column.indices])


def rows_holding(matrix: SparseRows, chosen: Mask) -> SparseRows:
    """Only the rows that have an entry in a chosen column."""
    return matrix.take(np.flatnonzero(holding(matrix.indptr, matrix.indices, chosen)).astype(np.int32))


@kernel
def holding(indptr: Offsets, indices: Indices, chosen: Mask) -> Mask:
    """Whether each row has an entry in a chosen column."""
    holds, row = np.zeros(len(indptr) - 1, np.bool_), 0
    for entry in range(len(indices)):
        if chosen[np.uint32(indices[entry])]:
            while indptr[np.uint64(row + 1)] <= entry:
                row += 1
            holds[row] = True
    return holds


@kernel
def column_counts(indices: Indices, n_columns: int) -> Floats:
    """As `np.bincount`, which would first widen every index."""
    counts = np.zeros(n_columns, np.int64)
    for column in indices:
        counts[np.uint32(column)] += 1
    return counts.astype(np.float32)


@kernel
def _entries_in(matrix: SparseRows, chosen: Mask) -> tuple[Offsets, Indices]:
    """The entries in the chosen columns, and the row of each."""
    entries, count = np.empty(len(matrix.indices) + 1, np.int64), 0
    for entry in range(len(matrix.indices)):
        if chosen[np.uint32(matrix.indices[entry])]:
            entries[count] = entry
            count += 1
    rows, row = np.empty(count, np.int32), 0
    for place in range(count):
        while matrix.indptr[np.uint64(row + 1)] <= entries[place]:
            row += 1
        rows[place] = row
    return entries[:count], rows


@kernel
def _apply(
    old: SparseRows,
    renewed: Mask,
    rows: SparseRows,
    dropped: Mask,
    entries: SparseRows,
    keep: int,
    indptr: Offsets,
    indices: Indices,
    values: Floats,
) -> None:
    size, drops = indptr[0], dropped.any()
    for row in range(len(renewed)):
        first, matrix = size, rows if renewed[row] else old
        if row < len(matrix.indptr) - 1:
            start, length = np.uint64(matrix.indptr[row]), matrix.indptr[row + 1] - matrix.indptr[row]
            for step in range(np.uint64(length)):
                indices[np.uint64(first) + step] = matrix.indices[start + step]
                values[np.uint64(first) + step] = matrix.values[start + step]
            size += length
        if not renewed[row]:
            if drops:
                end, size = size, first
                for entry in range(first, end):
                    indices[size], values[size] = indices[entry], values[entry]
                    size += int(not dropped[indices[entry]])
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
