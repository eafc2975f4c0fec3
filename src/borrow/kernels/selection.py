"""Picking the best eligible items. Equal scores go to the lower index, which says nothing about an item."""

import numpy as np

from borrow.arrays import NONE, Floats, Indices, Mask, SparseRows
from borrow.kernels import kernel

_STRIDE = 128


@kernel
def best_eligible(scores: Floats, allowed: Mask, barred: SparseRows, items: Indices, best: Floats) -> None:
    """Fill each row of `items` and `best`, which start empty, from that row of `scores`."""
    k = items.shape[1]
    open_to_row = allowed.copy()
    for row in range(len(scores)):
        for entry in range(barred.indptr[row], barred.indptr[row + 1]):
            open_to_row[barred.indices[entry]] = False
        size = 0
        bar = np.float32(-np.inf)
        for start in range(0, scores.shape[1], _STRIDE):
            stretch, above = scores[row, start : start + _STRIDE], False
            for offset in range(len(stretch)):  # vectorised, and soon enough rules out nearly every stretch
                above |= stretch[offset] > bar
            for item in range(start, start + len(stretch) * above):
                score = scores[row, item]
                if score > bar and open_to_row[item]:
                    size = min(size + 1, k)
                    place = size - 1
                    while place > 0 and best[row, place - 1] < score:
                        best[row, place], items[row, place] = best[row, place - 1], items[row, place - 1]
                        place -= 1
                    best[row, place], items[row, place] = score, item
                    bar = best[row, k - 1]
        for entry in range(barred.indptr[row], barred.indptr[row + 1]):
            open_to_row[barred.indices[entry]] = allowed[barred.indices[entry]]


@kernel
def fill_in_order(order: Indices, allowed: Mask, barred: SparseRows, items: Indices) -> None:
    """Fill the empty end of each row of `items` with the first eligible items of `order` that it lacks."""
    taken_by = np.full(len(allowed), NONE, np.int32)
    for row in range(len(items)):
        for entry in range(barred.indptr[row], barred.indptr[row + 1]):
            taken_by[barred.indices[entry]] = row
        size = 0
        while size < items.shape[1] and items[row, size] != NONE:
            taken_by[items[row, size]] = row
            size += 1
        for item in order:
            if size == items.shape[1]:
                break
            if allowed[item] and taken_by[item] != row:
                items[row, size] = item
                size += 1
