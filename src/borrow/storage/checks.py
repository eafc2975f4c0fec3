"""What the data in a model file must be, beyond what `Signals.check` asks, before anything is asked of it."""

import numpy as np
import polars as pl

from borrow.arrays import check_shape, require
from borrow.data.ids import IdMap, Ids
from borrow.data.signals import Attributes, Interactions, Signals

_LONGEST_TIME = 1 << 48
"""Seconds either side of 1970: far beyond any calendar, yet sums of them cannot overflow."""


def check_data(signals: Signals, ids: Ids) -> None:
    signals.check()
    require(next(iter(signals.interactions)) == signals.target_name, "the target is not the first signal")
    require(signals.target.domain is None and signals.n_items > 0, "the target has no catalogue")
    _check_ids(ids.users, signals.n_known_users)
    _check_ids(ids.items, signals.n_items)
    for rows in signals.interactions.values():
        _check_rows(rows)
        if rows.domain is not None:
            _check_ids(ids.domains[rows.domain], rows.n_items)
    for attributes in signals.attributes.values():
        _check_attributes(attributes)
    for links in signals.links.values():
        require(links.neighbours.indices.ndim == 1, "links are not a list")


def _check_ids(known: IdMap, count: int) -> None:
    ids = known.ids
    require(len(ids) == count, "ids are missing")
    require(ids.dtype.is_integer() or ids.dtype == pl.String or not count, f"ids have the type {ids.dtype}")
    require(not ids.null_count() and ids.n_unique() == count, "ids are not distinct")


def _check_rows(rows: Interactions) -> None:
    falls = np.flatnonzero(rows.item[1:] < rows.item[:-1]) + 1
    require(
        (rows.indptr[np.searchsorted(rows.indptr, falls)] == falls).all(), "a user's rows are out of order"
    )
    require(rows.text is None or rows.text.dtype == pl.String, "reviews are not text")
    if not len(rows):
        return
    for values in (rows.rating, rows.weight):
        require(values is None or np.isfinite([values.min(), values.max()]).all(), "a value is not finite")
    if rows.time is not None:
        require(
            rows.time.min() > -_LONGEST_TIME and rows.time.max() < _LONGEST_TIME, "a time is out of range"
        )


def _check_attributes(attributes: Attributes) -> None:
    check_shape(attributes.index, len(attributes.table) if attributes.table.width else attributes.index.size)
    require((np.diff(attributes.index) > 0).all(), "attributes are out of order")
