"""Detecting discontinued items, as distinct from rare or new ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from borrow._utils.durations import DAY
from borrow.arrays import Mask
from borrow.data.signals import Signals

_LEAST_SILENT_DAYS = 28
"""A shorter silence may be a gap in stock."""
_BY_CHANCE = 0.001
_NEVER = np.iinfo(np.int64).max


class Activity(NamedTuple):
    """When the items of one signal had rows, in days before the end of the data."""

    users: NDArray[np.int64]
    """Of each item. One user's many rows are no evidence of a steady rate."""
    first: NDArray[np.int64]
    last: NDArray[np.int64]
    days: NDArray[np.int64]
    """The days that had rows."""
    traffic: NDArray[np.int64]
    """The rows of each of those."""


def activities(data: Signals, end: int) -> list[Activity]:
    """One for each signal on the catalogue that has times."""
    found = []
    for rows in data.in_catalogue.values():
        if rows.time is not None:
            rows = rows if rows.time.max(initial=end) <= end else rows.keep(rows.time <= end)
            assert rows.time is not None
            age = (end - rows.time) // DAY
            first, last = np.zeros(data.n_items, np.int64), np.full(data.n_items, _NEVER)
            np.maximum.at(first, rows.item, age)
            np.minimum.at(last, rows.item, age)
            days = np.flatnonzero(traffic := np.bincount(age))
            users = np.bincount(rows.pairs.item, minlength=data.n_items)
            found.append(Activity(users, first, last, days, traffic[days]))
    return found


def discontinued_in(shards: Sequence[Sequence[Activity]]) -> Mask:
    """The items whose silence in all signals is too long to be chance, given the `activities` of each shard.

    Time is counted in a signal's rows, so a pause of the whole log is nobody's silence. Were an item as
    wanted as ever, each user after its first would have come at any point since; the chance that all came
    before its silence is the share of the traffic that did, to the power of their number.
    """
    silence = np.min([own.last for shard in shards for own in shard], axis=0)
    unlikely = np.zeros(len(silence), np.bool_)
    for parts in zip(*shards, strict=True):
        users, first, _, days, traffic = zip(*parts, strict=True)
        since = np.append(0, np.bincount(np.concatenate(days), np.concatenate(traffic)).cumsum())
        share_since = since.take(silence, mode="clip") / since.take(np.max(first, 0) + 1, mode="clip").clip(1)
        unlikely |= (1 - share_since).clip(0) ** np.maximum(np.sum(users, 0) - 1, 0) < _BY_CHANCE
    return np.asarray(unlikely & (silence >= _LEAST_SILENT_DAYS))


def discontinued(data: Signals) -> Mask | None:
    """`None` if there is none, as in a log without times."""
    if data.whole is not None:
        found = data.whole.discontinued
    else:
        found = None if data.end is None else discontinued_in([activities(data, data.end)])
    return found if found is not None and found.any() else None
