"""Best sellers, and the choice of how many days count as recent."""

from itertools import pairwise

import numpy as np

from borrow._utils.durations import DAY
from borrow.arrays import Floats, Indices, Times
from borrow.data.end_time import latest
from borrow.data.signals import Interactions, Signals

_DAYS = (365, 90, 30, 14, 7, 3, 1)
_LISTED = 20
_CUTS = np.linspace(0.9, 1, 6)
"""The ends of the validation periods, as shares of the rows."""
_SAMPLED_ROWS = 500_000


def popularity(data: Signals) -> Floats:
    """Each item's target events or high ratings."""
    return data.whole.trend if data.whole is not None else count_sales(_liked(data), None, None)[0]


def sales(data: Signals, days: float | None = None) -> Floats:
    """As `popularity`, but rows before the last `days` only break ties. By default, `validated_days`."""
    if data.whole is not None or data.end is None or (days := days or validated_days(data)) is None:
        return popularity(data)
    assert data.target.time is not None
    return trend(*count_sales(_liked(data), latest([data.target.time], data.end), days))


def count_sales(rows: Interactions, end: int | None, days: float | None) -> tuple[Floats, Floats]:
    """Each item's rows, and those of the `days` up to `end`; all of them, without either."""
    ever = np.bincount(rows.item, minlength=rows.n_items).astype(np.float32)
    if days is None or rows.time is None or end is None:
        return ever, ever
    recent = (rows.time > end - days * DAY) & (rows.time <= end)
    return ever, np.bincount(rows.item[recent], minlength=rows.n_items).astype(np.float32)


def trend(ever: Floats, lately: Floats) -> Floats:
    return lately + below_one(ever)


def below_one(scores: Floats) -> Floats:
    return scores / np.float32(2 * max(scores.max(initial=0), 1))


def validated_days(data: Signals) -> int | None:
    """The window of the fallback and of `trending`. `None` stands for all time."""
    return None if data.end is None else best_window(*sampled_sales(_liked(data), data.end))


def sampled_sales(rows: Interactions, end: int) -> tuple[Times, Indices]:
    """An even sample of the rows up to `end`."""
    assert rows.time is not None
    step = len(rows) // _SAMPLED_ROWS + 1
    time, item = rows.time[::step], rows.item[::step]
    return time[time <= end], item[time <= end]


def best_window(time: Times, item: Indices) -> int | None:
    """The longest window whose best sellers predict the last rows within a standard error of the best."""
    if not len(time):
        return None
    in_order = np.argsort(time)
    items, codes = np.unique(item[in_order], return_inverse=True)
    time, item = time[in_order], codes.astype(np.int32)
    cuts = np.searchsorted(time, time[(_CUTS[:-1] * len(time)).astype(int)])
    hits: dict[int | None, int] = dict.fromkeys((None, *_DAYS), 0)
    for cut, end in pairwise(np.unique([*cuts[cuts > 0], len(time)])):
        ever, later = (np.bincount(part, minlength=len(items)) for part in (item[:cut], item[cut:end]))
        for days in hits:
            start = 0 if days is None else np.searchsorted(time, time[cut - 1] - days * DAY, side="right")
            recent = np.bincount(item[start:cut], minlength=len(items))
            hits[days] += later[np.argsort(-recent * (cut + 1) - ever, kind="stable")[:_LISTED]].sum()
    best = max(hits.values())
    return next(days for days, count in hits.items() if count >= best - np.sqrt(best))


def _liked(data: Signals) -> Interactions:
    return data.target.liked(data.target.high_rating)
