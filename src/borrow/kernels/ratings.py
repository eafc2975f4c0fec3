"""Single passes over ratings, for which NumPy would make temporaries several times their size."""

import numpy as np
from numpy.typing import NDArray

from borrow.arrays import Floats, Indices, Mask, Offsets
from borrow.kernels import kernel


@kernel
def count_by(group: Indices, shown: Mask, n_groups: int) -> Offsets:
    counts = np.zeros(n_groups, np.int64)
    for n in range(len(group)):
        counts[np.uint32(group[n])] += shown[n]
    return counts


@kernel
def sum_squares(indptr: Offsets, shown: Mask, values: Floats, out: Floats) -> None:
    """Of each row's shown values."""
    for row in range(len(out)):
        total = np.float32(0)
        for n in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            total += np.float32(shown[n]) * values[n] * values[n]
        out[row] = total


@kernel
def sort_by(group: Indices, values: Indices, free: Offsets, sorted_values: Indices, order: Indices) -> None:
    """A counting sort. `free` arrives as the first place of each group."""
    for n in range(len(group)):
        place = np.uint64(free[np.uint32(group[n])])
        free[np.uint32(group[n])] += 1
        sorted_values[place], order[place] = values[n], n


@kernel
def first_few(group: Indices, shown: Mask, n_groups: int, most: int) -> Mask:
    """The first `most` of each group's shown entries."""
    taken, chosen = np.zeros(n_groups, np.int64), np.empty(len(group), np.bool_)
    for n in range(len(group)):
        chosen[n] = shown[n] and taken[np.uint32(group[n])] < most
        taken[np.uint32(group[n])] += shown[n]
    return chosen


@kernel
def offset_round(
    indptr: Offsets,
    item: Indices,
    rating: Floats,
    shown: Mask,
    expected: NDArray[np.float64],
    shrinkage: float,
    user_offset: NDArray[np.float64],
    left: NDArray[np.float64],
) -> tuple[float, float]:
    """Fit each user's offset from what is `expected` of the items, and add what is left to each item's sum.

    Return the sum of the squared errors, and the degrees of freedom that the users took.
    """
    squares = freedom = 0.0
    for user in range(len(indptr) - 1):
        total = count = 0.0
        for n in range(np.uint64(indptr[user]), np.uint64(indptr[user + 1])):
            total += shown[n] * (rating[n] - expected[np.uint32(item[n])])
            count += shown[n]
        offset = user_offset[user] = total / (count + shrinkage)
        freedom += count / (count + shrinkage)
        for n in range(np.uint64(indptr[user]), np.uint64(indptr[user + 1])):
            error = shown[n] * (rating[n] - expected[np.uint32(item[n])] - offset)
            left[np.uint32(item[n])] += error
            squares += error**2
    return squares, freedom
