"""Summaries of users' histories, in one call however many signals there are."""

import numpy as np

from borrow.arrays import Floats, Indices, Mask, Offsets
from borrow.kernels import kernel


@kernel
def size_up(
    indptrs: Offsets, items: Indices, in_catalogue: Mask, target_rows: Offsets, described: Floats
) -> None:
    """Fill the first columns of each user's row of `described`.

    `indptrs` has a row for each source, the target first, whose distinct items follow one another in `items`.
    Each source gives the log of its size. The target adds whether it is empty and the log of the rows for an
    item, and any other source on the catalogue the share of the target's items that it holds too.
    """
    for user in range(len(described)):
        first, last = indptrs[0, user], indptrs[0, user + 1]
        described[user, 0], described[user, 1] = np.log1p(last - first), first == last
        described[user, 2] = np.log((target_rows[user + 1] - target_rows[user] + 1) / (last - first + 1))
        column, offset = 3, 0
        for source in range(1, len(indptrs)):
            offset += indptrs[source - 1, -1]
            entry, end = offset + indptrs[source, user], offset + indptrs[source, user + 1]
            described[user, column] = np.log1p(end - entry)
            column += 1
            if in_catalogue[source]:
                own, both = first, 0
                while own < last and entry < end:
                    left, right = items[own], items[entry]
                    own, entry, both = own + (left <= right), entry + (right <= left), both + (left == right)
                described[user, column] = (both + 0.5) / (last - first + 1)
                column += 1


@kernel
def reorder_features(
    indptr: Offsets,
    item: Indices,
    baskets_back: Floats,
    age: Floats,
    n_baskets: Floats,
    cycle: Floats,
    candidates: Indices,
    features: Floats,
) -> None:
    """Fill the features of `Reorders`. A user's rows ascend by item; `age` is in `cycle`'s unit."""
    for user in range(len(candidates)):
        own = item[indptr[user] : indptr[user + 1]]
        for place in range(candidates.shape[1]):
            candidate, described = candidates[user, place], features[user, place]
            described[5] = np.log1p(n_baskets[user])
            row, count, first, oldest, newest = np.searchsorted(own, candidate), 0, 0.0, 0.0, np.inf
            while row < len(own) and own[row] == candidate:
                at = indptr[user] + row
                first, oldest, newest = (
                    max(first, baskets_back[at]),
                    max(oldest, age[at]),
                    min(newest, age[at]),
                )
                row, count = row + 1, count + 1
            if count:
                lateness = np.log((newest + 0.5) / ((oldest - newest + cycle[candidate]) / count + 0.5))
                described[0], described[1] = count / (n_baskets[user] + 2), count / (first + 3)
                described[2] = np.log1p(newest)
                described[3], described[4] = np.exp(-lateness * lateness), max(lateness, 0)
