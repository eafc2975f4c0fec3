"""Putting a long signal's rows in order, a band of users at a time.

A band fits the processor's cache, and no more than a few bands are ever copied at once.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from borrow._utils.execution import local_executor, thread_count
from borrow.arrays import Indices, Offsets, offsets

BAND_ROWS = 1 << 16
_MOST_BANDS = 256
"""So that a band's number is a byte, which NumPy sorts in one pass."""
_MOST_THREADS = 8

Arrays = dict[str, NDArray[Any]]


def sorted_rows(user: Indices, columns: Mapping[str, NDArray[Any]], n_users: int) -> tuple[Offsets, Arrays]:
    """Each user's offset, and copies of the columns, sorted by user and then by each column in turn."""
    counts = np.zeros(n_users, np.int64)
    np.add.at(counts, user, 1)
    indptr = offsets(counts)
    if len(user) <= BAND_ROWS:
        order = _order([user, *columns.values()])
        return indptr, {name: column[order] for name, column in columns.items()}

    band_of_user = (indptr[:-1] // max(BAND_ROWS, len(user) // _MOST_BANDS + 1)).astype(np.uint8)
    by_band = np.argsort(band_of_user[user], kind="stable").astype(np.min_scalar_type(len(user)))
    bounds = np.unique(indptr[np.searchsorted(band_of_user, np.arange(_MOST_BANDS + 1))])
    result = {name: np.empty_like(column) for name, column in columns.items()}

    def sort_band(band: slice) -> None:
        rows = by_band[band].astype(np.intp)
        unsorted = {name: column.take(rows) for name, column in columns.items()}
        order = _order([user.take(rows), *unsorted.values()])
        for name, column in unsorted.items():
            result[name][band] = column.take(order)

    with local_executor(min(thread_count(None), _MOST_THREADS)) as executor:
        list(executor.map(sort_band, (slice(*ends) for ends in pairwise(bounds))))
    return indptr, result


def _order(columns: list[NDArray[Any]]) -> NDArray[np.intp]:
    """Sort by one number made of as many leading columns as fit in it, and the few ties by the rest."""
    key, room, rest = np.zeros(len(columns[0]), np.int64), 2**63, list(columns)
    while len(key) and rest and rest[0].dtype.kind == "i":
        low = int(rest[0].min())
        if (span := int(rest[0].max()) - low + 1) >= room:
            break
        key *= span
        key += rest.pop(0) - np.int64(low)
        room //= span
    order = np.argsort(key)
    if rest:
        key = key.take(order)
        follows = np.concatenate([[False], key[1:] == key[:-1], [False]])
        if len(tied := np.flatnonzero(follows[1:] | follows[:-1])):
            rows = order[tied]
            ties = pl.DataFrame([key[tied], *(column[rows] for column in rest)], orient="col")
            order[tied] = rows[ties.select(pl.arg_sort_by(ties.columns)).to_series().to_numpy()]
    return order
