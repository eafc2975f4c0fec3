"""The end of a log, which fits, updates, rules and splits take as "now". A few misdated rows cannot move it.

The days with rows fall into runs, between pauses in which the usual traffic would have left many rows. The
log ends with its last run that holds real traffic. Counts by day add up, so shards agree with one machine.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from borrow._utils.durations import DAY
from borrow._utils.execution import blocks
from borrow.arrays import Times

_MOST_STRAY = 0.05
"""The largest share of rows that may lie after the end."""
_PAUSE_ROWS = 50
"""Empty days are a pause if they would usually hold this many rows."""
_FEWEST_ROWS = 10
_SHARE_OF_MISSED = 0.02
"""Of the rows that a pause would usually hold, the share that must follow it, up to half a day's."""
_LONGEST_PAUSE_DAYS = 5 * 365
"""Beyond this lie placeholders such as 2099-12-31, which many rows may share."""
_ROWS_AT_ONCE = 1 << 22


def rows_by_day(columns: Iterable[Times]) -> Counter[int]:
    counts = Counter[int]()
    for times in columns:
        for block in blocks(len(times), _ROWS_AT_ONCE):
            if len(days := times[block] // DAY):
                rows = np.bincount(days - (first := days.min()))
                active = np.flatnonzero(rows)
                counts.update(dict(zip((first + active).tolist(), rows[active].tolist(), strict=True)))
    return counts


def last_regular_second(counts: Counter[int]) -> int:
    """The end of the last day that belongs to real traffic."""
    if not counts:
        return 0
    days, rows = np.array(sorted(counts.items())).T
    so_far = rows.cumsum()
    middle, late = np.searchsorted(so_far, np.array([0.5, 1 - _MOST_STRAY]) * so_far[-1])
    rows_a_day = rows[middle : late + 1].sum() / (days[late] - days[max(middle - 1, 0)] or 1)
    last = len(days) - 1
    for before in range(last - 1, late - 1, -1):
        pause = days[before + 1] - days[before] - 1
        if (missed := pause * rows_a_day) >= _PAUSE_ROWS:
            needed = max(_FEWEST_ROWS, min(_SHARE_OF_MISSED * missed, rows_a_day / 2))
            if so_far[last] - so_far[before] >= needed and pause <= _LONGEST_PAUSE_DAYS:
                break
            last = before
    return int(days[last] + 1) * DAY - 1


def latest(columns: Iterable[Times], limit: int) -> int | None:
    """The last time that is not after `limit`."""
    least = np.iinfo(np.int64).min
    found = max((int(times.max(where=times <= limit, initial=least)) for times in columns), default=least)
    return None if found == least else found


def end_of(columns: Sequence[Times]) -> int:
    return latest(columns, last_regular_second(rows_by_day(columns))) or 0
