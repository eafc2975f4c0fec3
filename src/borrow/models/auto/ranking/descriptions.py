"""What the blend is told about each item and each user, apart from the retrievers' scores."""

import numpy as np

from borrow.arrays import Floats, found_in
from borrow.data.signals import Interactions
from borrow.models.auto.ranking.history import History

_TREND_DAYS = (1, 5, 25, 125)


def describe_items(history: History) -> Floats:
    """Popularity and trends in each source, and the rates of conversion and of reordering."""
    target = history.rows[0]
    n_items = target.n_items

    def count(items: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(items, weights, n_items)

    columns = []
    for _, rows in history.in_catalogue:
        takers = count(rows.pairs.item)
        columns.append(np.log(takers + 0.5))
        if rows is target:
            columns.append(_log_rate(count(rows.pairs.item, rows.pairs.count > 1), takers))
        else:
            columns.append(_log_rate(count(rows.pairs.item, _led_to_target(rows, target)), takers))
        if rows.time is not None and history.time is not None:
            age = history.days_since(rows.time)
            for days in _TREND_DAYS if rows is target else _TREND_DAYS[:2]:
                columns.append(np.log(count(rows.item, np.exp(-age / np.float32(days))) + 0.3))
    # Centred, so that a holdout's smaller counts read like the whole data's.
    described = np.stack(columns, axis=1)
    sold = count(target.item) + 1e-9
    return np.asarray(described - sold @ described / sold.sum(), np.float32)


def describe_users(history: History) -> Floats:
    """The size of each history, how much of it led to the target, and how long ago it ends."""
    target = history.rows[0]
    columns = []
    for source, rows in zip(history.sources, history.rows, strict=True):
        items = np.diff(rows.pairs.indptr)
        columns.append(np.log1p(items))
        if rows is target:
            columns += [items == 0, np.log((np.diff(rows.indptr) + 1) / (items + 1))]
        elif source.in_catalogue:
            both = np.bincount(rows.pairs.user, _led_to_target(rows, target), history.n_users)
            columns.append((both + 0.5) / (np.diff(target.pairs.indptr) + 1))
    if target.time is not None:
        line = history.timeline
        active = np.diff(line.indptr) > 0
        idle = np.zeros(history.n_users)
        idle[active] = 1 / (1 + history.days_since(line.time[line.indptr[1:][active] - 1]) / 7)
        columns.append(idle)
    return np.stack(columns, axis=1, dtype=np.float32)


def _led_to_target(rows: Interactions, target: Interactions) -> np.ndarray:
    return found_in(target.pair_key, rows.pair_key[rows.pairs.last_row])


def _log_rate(successes: np.ndarray, tries: np.ndarray) -> np.ndarray:
    overall = (successes.sum() + 0.5) / (tries.sum() + 1)
    return np.asarray(np.log((successes + 1) / (tries * overall + 1)))
