"""A batch of users' rows, and the ways in which retrievers weigh them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from borrow._utils.durations import DAY
from borrow.arrays import Floats, Indices, Offsets, SparseRows, Times, offsets
from borrow.data.signals import Interactions
from borrow.models.auto.ranking.sources import Sources, pool
from borrow.models.queries import Queries

_LATEST_ROWS = 20


@dataclass(frozen=True, eq=False)
class Timeline:
    """Every timed row on the catalogue, by user and then time."""

    indptr: Offsets
    user: Indices
    item: Indices
    time: Times
    moment: Offsets
    """Counts the distinct (user, time) so far."""


class History:
    """The rows of a batch of queries, source by source."""

    def __init__(self, sources: Sources, queries: Queries) -> None:
        signals = queries.history if queries.fresh is None else _up_to(queries.history, queries.time)
        self.sources, self.queries, self.time = sources, queries, queries.time
        self.rows = [source.rows(signals) for source in sources]
        self.in_catalogue = [entry for entry in zip(sources, self.rows, strict=True) if entry[0].in_catalogue]
        self._weights: dict[tuple[str, int], SparseRows] = {}

    @classmethod
    def of_rows(cls, sources: Sources, signals: dict[str, Interactions], time: int | None) -> "History":
        users = np.arange(signals[sources[0].signal].n_users, dtype=np.int32)
        return cls(sources, Queries(users, signals, time))

    def __len__(self) -> int:
        return len(self.queries)

    def weights(self, weighting: str, source: int = 0) -> SparseRows:
        """Queries by items, under one of `WEIGHTINGS`."""
        if (found := self._weights.get((weighting, source))) is None:
            found = self._weights[weighting, source] = WEIGHTINGS[weighting](self, source)
        return found

    def days_since(self, time: Times) -> Floats:
        return (np.maximum((self.time or 0) - time, 0) / DAY).astype(np.float32)

    @cached_property
    def timeline(self) -> Timeline:
        timed = [(rows.user, rows.item, rows.time) for _, rows in self.in_catalogue if rows.time is not None]
        user, item, time = (np.concatenate(column) for column in zip(*timed, strict=True))
        since = time - time.min(initial=2**62)
        order = np.argsort(user * (since.max(initial=0) + 1) + since, kind="stable")
        user, item, time = user[order], item[order], time[order]
        moved_on = np.ones(len(time), np.bool_)
        moved_on[1:] = (time[1:] != time[:-1]) | (user[1:] != user[:-1])
        return Timeline(offsets(np.bincount(user, minlength=len(self))), user, item, time, moved_on.cumsum())


def _up_to(history: dict[str, Interactions], time: int | None) -> dict[str, Interactions]:
    """A user whose rows go on beyond `time` is seen from their own last row: their clock is set back."""
    timed = {
        name: rows.time for name, rows in history.items() if rows.time is not None and rows.domain is None
    }
    if time is None or all(times.max(initial=time) == time for times in timed.values()):
        return history
    ahead = np.zeros(next(iter(history.values())).n_users, np.int64)
    for name, times in timed.items():
        np.maximum.at(ahead, history[name].user, times - time)
    return history | {
        name: replace(history[name], time=times - ahead[history[name].user]) for name, times in timed.items()
    }


def _by_count(history: History, source: int) -> SparseRows:
    rows = history.rows[source]
    return rows.pairs.matrix(None if len(rows.pairs) == len(rows) else np.sqrt(rows.pairs.count))


def _by_last_time(history: History, source: int) -> SparseRows:
    pairs = history.rows[source].pairs
    return pairs.matrix(None if pairs.time is None else 1 / (0.01 + history.days_since(pairs.time)))


def _by_decayed_count(history: History, source: int) -> SparseRows:
    rows = history.rows[source]
    if rows.time is None:
        return _by_count(history, source)
    return rows.pairs.matrix(
        rows.pairs.total(np.reciprocal(1 + history.days_since(rows.time) / np.float32(30)))
    )


def _by_amount(history: History, source: int) -> SparseRows:
    rows = history.rows[source]
    if rows.weight is None:
        return _by_count(history, source)
    return rows.pairs.matrix(np.log1p(rows.pairs.total(np.clip(rows.weight, 0, 1e9))))


def _by_rating(history: History, source: int) -> SparseRows:
    pairs, high = history.rows[source].pairs, np.float32(history.sources[source].high_rating or 0)
    return pairs.matrix(None if pairs.rating is None else np.abs(pairs.rating - high))


def _pooled(history: History, _: int) -> SparseRows:
    return pool([(source, rows.pairs.matrix()) for source, rows in history.in_catalogue])


def _latest(history: History, _: int) -> SparseRows:
    """The items of each user's last moments of activity, the last weighing most."""
    line = history.timeline
    last_row = line.indptr[line.user + 1] - 1
    moments_back = line.moment[last_row] - line.moment
    # Rows of one moment have no order, so all of them stay and each counts those after it.
    rows_back = last_row + 1 - np.searchsorted(line.moment, line.moment, side="right")
    weights = (0.75**moments_back).astype(np.float32)
    return SparseRows(line.indptr, line.item, weights).keep(rows_back < _LATEST_ROWS)


WEIGHTINGS: dict[str, Callable[[History, int], SparseRows]] = {
    "count": _by_count,
    "last time": _by_last_time,
    "decayed count": _by_decayed_count,
    "amount": _by_amount,
    "rating": _by_rating,
    "pooled": _pooled,
    "latest": _latest,
}
"""The ways to weigh the items of a history. `pooled` and `latest` join all sources on the catalogue."""
