"""What the rows of one source say of each item. The counts of different users add up."""

from functools import partial

import numpy as np

from borrow.arrays import Floats
from borrow.kernels.rows import shared_entries
from borrow.models.auto.ranking.history import History
from borrow.models.trends import count_sales

ItemCounts = dict[str, Floats]

_RECENT_DAYS = 7
_DECAY_DAYS = (1, 5, 25, 125)


def count_items(history: History, source: int) -> ItemCounts:
    """`converted` counts the users who took an item again, or went on to take it in the target."""
    rows, target = history.rows[source], history.rows[0]
    if not history.sources[source].in_catalogue:
        return {}
    count, pairs = partial(np.bincount, minlength=target.n_items), rows.pairs
    converted = (
        shared_entries(pairs.indptr, pairs.item, target.indptr, target.item) if source else pairs.count > 1
    )
    ever, lately = count_sales(rows, history.time, _RECENT_DAYS)
    counts = {
        "users": count(pairs.item),
        "converted": count(pairs.item[converted]),
        "rows": ever,
        "week": lately,
    }
    if rows.time is not None and history.time is not None:
        age = np.where(rows.time > history.time, np.float32(np.inf), history.days_since(rows.time))
        for days in _DECAY_DAYS if source == 0 else _DECAY_DAYS[:2]:
            counts[f"decayed {days}d"] = count(rows.item, np.exp(-age / np.float32(days)))
    elif source == 0 and rows.position is not None:
        # Without times, each user's own last baskets are all that is known of what sells lately.
        line = history.target_timeline
        counts["week"] = counts["decayed to the last basket"] = count(line.item[line.steps_back == 0])
        counts["decayed by basket"] = count(line.item, 0.7**line.steps_back)
    return {name: np.asarray(values, np.float32) for name, values in counts.items()}


def added(left: ItemCounts, right: ItemCounts) -> ItemCounts:
    return {name: left[name] + right[name] for name in left}
