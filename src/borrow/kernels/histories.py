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
