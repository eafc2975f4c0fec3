"""A data set cut by user."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from borrow._utils.execution import Executor
from borrow._utils.shards import Shards
from borrow.data.end_time import last_regular_second, latest, rows_by_day
from borrow.data.signals import Signals


@dataclass(frozen=True, eq=False)
class Shard:
    """Some users with all their rows and attributes.

    Every shard has the same signals and columns, the same items in every domain, and all that describes the
    items. Users are numbered from 0 within each. A shard may have no rows in a signal, or no users at all.
    """

    data: Signals
    number: int
    executor: Executor
    """The threads where the shard lives."""
    places: NDArray[np.uint32] | None = None
    """Ascending numbers that order the known users of all shards as one machine would."""


def end_over(shards: Shards[Shard]) -> int | None:
    """`Signals.end` of all shards together."""
    if len(shards) == 1 or not shards.map(_has_times)[0]:
        return shards.map(_own_end)[0]
    limit = last_regular_second(sum(shards.map(_own_days), Counter[int]()))
    return max((time for time in shards.map(_own_latest, limit) if time is not None), default=0)


def _has_times(shard: Shard) -> bool:
    return shard.data.target.time is not None


def _own_end(shard: Shard) -> int | None:
    return shard.data.end


def _own_days(shard: Shard) -> Counter[int]:
    return rows_by_day(shard.data.times)


def _own_latest(shard: Shard, limit: int) -> int | None:
    return latest(shard.data.times, limit)
