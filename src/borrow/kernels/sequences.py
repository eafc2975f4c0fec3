"""Looking ahead, or back, from the steps of users' timelines."""

import numpy as np

from borrow.arrays import Floats, Mask, Offsets, SparseRows
from borrow.kernels import kernel


@kernel
def nearby_steps(
    by_item: SparseRows,
    step_indptr: Offsets,
    restarts: Mask,
    lags: Floats,
    direction: int,
    start: int,
    stop: int,
) -> SparseRows:
    """From each of the items `start:stop` to the steps after its own or, if `direction` is -1, before.

    The nth step on weighs `lags[n]`. Looking ends at a restart, or once it has passed as many rows as there
    are lags, so that a basket reaches only the next one. The rows before `start` are empty.
    """
    room = (by_item.indptr[stop] - by_item.indptr[start]) * len(lags)
    indptr, indices, values = (
        np.zeros(stop + 1, np.int64),
        np.empty(room, np.int32),
        np.empty(room, np.float32),
    )
    size = 0
    for item in range(start, stop):
        for entry in range(by_item.indptr[item], by_item.indptr[item + 1]):
            step, passed = by_item.indices[entry], 0
            for weight in lags:
                boundary = step + int(direction > 0)
                if passed >= len(lags) or boundary == len(restarts) or restarts[boundary]:
                    break
                step += direction
                passed += step_indptr[step + 1] - step_indptr[step]
                indices[size], values[size] = step, weight * by_item.values[entry]
                size += 1
        indptr[item + 1] = size
    return SparseRows(indptr, indices[:size], values[:size])
