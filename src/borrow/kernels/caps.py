"""Filling lists in order, within caps."""

import numpy as np

from borrow.arrays import NONE, Floats, Indices, Mask, SparseRows
from borrow.kernels import kernel


@kernel
def take_within_caps(
    offered: Indices,
    offered_scores: Floats,
    repeats: Mask,
    groups: SparseRows,
    caps: Indices,
    rows: Indices,
    repeats_left: Indices,
    items: Indices,
    scores: Floats,
) -> None:
    """Append each row of `offered` to list `rows[row]`, passing over the items that would break a cap.

    `groups` has each item's groups and `caps` each group's cap. A score never exceeds the one before it.
    """
    used = np.zeros(len(caps), np.int32)
    for at in range(len(rows)):
        row, size = rows[at], 0
        while size < items.shape[1] and items[row, size] != NONE:
            for entry in range(groups.indptr[items[row, size]], groups.indptr[items[row, size] + 1]):
                used[groups.indices[entry]] += 1
            size += 1
        for place in range(offered.shape[1]):
            item = offered[at, place]
            if item == NONE or size == items.shape[1]:
                break
            fits = not repeats[at, place] or repeats_left[row] > 0
            for entry in range(groups.indptr[item], groups.indptr[item + 1]):
                fits &= used[groups.indices[entry]] < caps[groups.indices[entry]]
            if fits:
                for entry in range(groups.indptr[item], groups.indptr[item + 1]):
                    used[groups.indices[entry]] += 1
                repeats_left[row] -= repeats[at, place]
                score = offered_scores[at, place]
                items[row, size], scores[row, size] = (
                    item,
                    min(score, scores[row, size - 1]) if size else score,
                )
                size += 1
        for item in items[row, :size]:
            for entry in range(groups.indptr[item], groups.indptr[item + 1]):
                used[groups.indices[entry]] = 0
