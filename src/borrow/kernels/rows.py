"""Set operations on sparse rows."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from borrow.arrays import Indices, Mask, Offsets, SparseRows
from borrow.kernels import kernel

_MOST_IN_TURN = 8


def union(matrices: Sequence[SparseRows], n_rows: int) -> SparseRows:
    """Every entry of any of the matrices, with the sum of its values. Indices ascend in each row."""
    if not matrices:
        return SparseRows(np.zeros(n_rows + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))
    if len(matrices) > _MOST_IN_TURN:  # in turn, the first one's entries are copied once for every other
        matrices = [union(matrices[half::2], n_rows) for half in (0, 1)]
    return reduce(_merge, matrices)


@kernel
def shared_entries(indptr: Offsets, indices: Indices, other_indptr: Offsets, other_indices: Indices) -> Mask:
    """Which entries are in the same row of another matrix. Indices ascend in each row of both."""
    shared = np.zeros(len(indices), np.bool_)
    for row in range(len(indptr) - 1):
        other, end = other_indptr[row], other_indptr[row + 1]
        for entry in range(indptr[row], indptr[row + 1] if other < end else 0):
            while other < end - 1 and other_indices[other] < indices[entry]:
                other += 1
            shared[entry] = other_indices[other] == indices[entry]
    return shared


@kernel
def _merge(left: SparseRows, right: SparseRows) -> SparseRows:
    indptr = np.empty_like(left.indptr)
    indices = np.empty(len(left.indices) + len(right.indices), np.int32)
    values = np.empty(len(indices), np.float32)
    indptr[0] = size = 0
    for row in range(len(indptr) - 1):
        a, a_end = left.indptr[row], left.indptr[row + 1]
        b, b_end = right.indptr[row], right.indptr[row + 1]
        while a < a_end or b < b_end:
            from_left = b == b_end or (a < a_end and left.indices[a] <= right.indices[b])
            from_right = a == a_end or (b < b_end and right.indices[b] <= left.indices[a])
            values[size] = 0
            if from_left:
                indices[size] = left.indices[a]
                values[size] += left.values[a]
                a += 1
            if from_right:
                indices[size] = right.indices[b]
                values[size] += right.values[b]
                b += 1
            size += 1
        indptr[row + 1] = size
    return SparseRows(indptr, indices[:size], values[:size])
