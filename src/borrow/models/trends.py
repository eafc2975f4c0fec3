"""Choosing how many days count as recent."""

from itertools import pairwise

import numpy as np

from borrow.data.signals import Signals
from borrow.durations import DAY

_DAYS = (365, 90, 30, 14, 7, 3, 1)
_LISTED = 20
_CUTS = np.linspace(0.9, 1, 6)
"""The ends of the stretches that are foretold, as shares of the rows."""


def validated_days(data: Signals) -> int | None:
    """The longest window whose best sellers foretold the log's last stretches within a standard error of the
    best. `None` stands for all time.
    """
    rows = data.target.liked(data.target.high_rating)
    if rows.time is None or not len(rows):
        return None
    in_order = np.argsort(rows.time)
    time, item = rows.time[in_order], rows.item[in_order]
    cuts = np.append(np.searchsorted(time, time[(_CUTS[:-1] * len(time)).astype(int)]), len(time))
    hits: dict[int | None, int] = dict.fromkeys((None, *_DAYS), 0)
    for cut, end in pairwise(cuts):
        ever, later = (np.bincount(part, minlength=rows.n_items) for part in (item[:cut], item[cut:end]))
        for days in hits:
            start = 0 if days is None else np.searchsorted(time, time[cut] - days * DAY)
            recent = np.bincount(item[start:cut], minlength=rows.n_items)
            hits[days] += later[np.argsort(-recent * (cut + 1) - ever, kind="stable")[:_LISTED]].sum()
    best = max(hits.values())
    return next(days for days, count in hits.items() if count >= best - np.sqrt(best))
