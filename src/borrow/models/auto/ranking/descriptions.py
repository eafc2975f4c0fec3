"""What the blend is told about each item, apart from the retrievers' scores."""

from functools import partial

import numpy as np

from borrow.arrays import Floats
from borrow.data.signals import Interactions
from borrow.kernels.rows import shared_entries
from borrow.models import trends
from borrow.models.auto.ranking.history import History

ItemCounts = Floats

_RECENT_DAYS = 7
_TREND_DAYS = (1, 5, 25, 125)


def count_items(history: History, source: int) -> ItemCounts:
    """What one source's rows say of each item, in rows that add up over users.

    They hold its takers, those of them who took it again or went on to the target, its rows, its rows of the
    last days, and then its rows with their weight decaying at several rates.
    """
    rows, target = history.rows[source], history.rows[0]
    if not history.sources[source].in_catalogue:
        return np.empty((0, target.n_items), np.float32)
    count = partial(np.bincount, minlength=target.n_items)
    succeeded = rows.pairs.count > 1 if source == 0 else _led_to_target(rows, target)
    sales = trends.count_sales(rows, history.time, _RECENT_DAYS)
    counts = [count(rows.pairs.item), count(rows.pairs.item[succeeded]), *sales]
    if rows.time is not None and history.time is not None:
        age = np.where(rows.time > history.time, np.float32(np.inf), history.days_since(rows.time))
        for days in _TREND_DAYS if source == 0 else _TREND_DAYS[:2]:
            counts.append(count(rows.item, np.exp(-age / np.float32(days))))
    return np.array(counts, np.float32)


def item_features(counts: list[ItemCounts]) -> Floats:
    """Popularity and trends in each source, and the rates of conversion and of reordering."""
    columns = []
    for takers, successes, _, _, *decayed in filter(len, counts):
        columns += [
            np.log(takers + 0.5),
            _log_rate(successes, takers),
            *(np.log(own + 0.3) for own in decayed),
        ]
    # Centred, so that a holdout's smaller counts read like the whole data's.
    described = np.stack(columns, axis=1)
    sold = counts[0][2].astype(np.float64) + 1e-9
    return np.asarray(described - sold @ described / sold.sum(), np.float32)


def trend(target: ItemCounts) -> Floats:
    """Each item's sales in the last days. Older ones only break ties."""
    _, _, ever, lately, *_ = target
    return trends.trend(ever, lately)


def _led_to_target(rows: Interactions, target: Interactions) -> np.ndarray:
    return shared_entries(rows.pairs.indptr, rows.pairs.item, target.indptr, target.item)


def _log_rate(successes: np.ndarray, tries: np.ndarray) -> np.ndarray:
    overall = (successes.sum() + 0.5) / (tries.sum() + 1)
    return np.asarray(np.log((successes + 1) / (tries * overall + 1)))
