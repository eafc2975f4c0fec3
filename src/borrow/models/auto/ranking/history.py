"""Users' rows as the weighted seeds from which retrievers start."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from borrow.arrays import Floats, Indices, Offsets, SparseRows, Times, offsets
from borrow.data.signals import Interactions, Signals
from borrow.durations import DAY
from borrow.kernels.histories import size_up
from borrow.kernels.rows import union

Reading = Literal["items", "fresh", "recent", "amount", "rating", "pooled", "latest", "profile", "everyone"]
"""A way to turn a history into seeds. See `History.seeds`."""

_LATEST_ROWS = 20


@dataclass(frozen=True)
class Source:
    """The rows of one signal that say one thing: all its events, its high ratings, or its low ones."""

    signal: str
    high_rating: float | None
    liked: bool
    in_catalogue: bool
    weight: float = 1.0
    """How much it says about the target, from 0 to 1."""

    def rows(self, history: dict[str, Interactions]) -> Interactions:
        rows = history[self.signal]
        if self.liked and rows.rating is None:
            return rows
        return rows.liked(self.high_rating) if self.liked else rows.disliked(self.high_rating)


def sources_in(data: Signals) -> tuple[Source, ...]:
    """The target's likes come first."""
    sources: list[Source] = []
    for name, rows in data.interactions.items():
        for liked in (True, False):
            source = Source(name, rows.high_rating, liked, rows.domain is None)
            if not sources or ((liked or rows.rating is not None) and len(source.rows(data.interactions))):
                sources.append(source)
    return tuple(sources)


def pool(taken: list[tuple[Source, SparseRows]]) -> SparseRows:
    """Each item of the catalogue that a user touched, weighed by its sources, and at most 1."""
    weighed = [SparseRows(*matrix[:2], matrix.values * np.float32(source.weight)) for source, matrix in taken]
    pooled = union(weighed, weighed[0].n_rows)
    np.minimum(pooled.values, 1, out=pooled.values)
    return pooled


def up_to(history: dict[str, Interactions], time: int | None) -> dict[str, Interactions]:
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


class History:
    """The rows of a batch of users, source by source, seen from one instant."""

    def __init__(
        self, sources: tuple[Source, ...], history: dict[str, Interactions], time: int | None
    ) -> None:
        self.sources = sources
        self.rows = [source.rows(history) for source in sources]
        self.in_catalogue = [entry for entry in zip(sources, self.rows, strict=True) if entry[0].in_catalogue]
        self.time = time
        self.n_users = self.rows[0].n_users

    def seeds(self, reading: Reading, source: int) -> SparseRows:
        """`items` weighs an item by how often it was taken, `fresh` and `recent` by how lately, and `amount`
        and `rating` by those columns. `pooled` and `latest` join the sources. `everyone` is one shared seed.
        """
        if reading == "pooled":
            return self.pooled
        if reading == "latest":
            return self.latest
        if reading == "everyone":
            count = self.n_users
            return SparseRows(np.arange(count + 1), np.zeros(count, np.int32), np.full(count, 1, np.float32))
        rows = self.rows[source]
        pairs = rows.pairs
        if reading == "fresh" and pairs.time is not None:
            return pairs.matrix(1 / (0.01 + self.days_since(pairs.time)))
        if reading == "recent" and rows.time is not None:
            return pairs.matrix(pairs.total(np.reciprocal(1 + self.days_since(rows.time) / np.float32(30))))
        if reading == "amount" and rows.weight is not None:
            return pairs.matrix(np.log1p(pairs.total(np.clip(rows.weight, 0, 1e9))))
        if reading == "rating" and pairs.rating is not None:
            return pairs.matrix(np.abs(pairs.rating - np.float32(self.sources[source].high_rating or 0)))
        return pairs.matrix(None if len(pairs) == len(rows) else np.sqrt(pairs.count))

    def described(self) -> Floats:
        """The size of each history, how much of it led to the target, and how long ago it ends."""
        target, in_catalogue = self.rows[0], [source.in_catalogue for source in self.sources]
        width = 1 + len(in_catalogue) + sum(in_catalogue) + (target.time is not None)
        described, pairs = np.zeros((self.n_users, width), np.float32), [rows.pairs for rows in self.rows]
        indptrs, items = (
            np.array([each.indptr for each in pairs]),
            np.concatenate([each.item for each in pairs]),
        )
        size_up(indptrs, items, np.array(in_catalogue), target.indptr, described)
        if target.time is not None:
            ends = self.timeline.indptr
            active = ends[1:] > ends[:-1]
            described[active, -1] = 1 / (1 + self.days_since(self.timeline.time[ends[1:][active] - 1]) / 7)
        return described

    def days_since(self, time: Times) -> Floats:
        return (np.maximum((self.time or 0) - time, 0) / DAY).astype(np.float32)

    @cached_property
    def pooled(self) -> SparseRows:
        return pool([(source, rows.pairs.matrix()) for source, rows in self.in_catalogue])

    @cached_property
    def timeline(self) -> "Timeline":
        timed = [(rows.user, rows.item, rows.time) for _, rows in self.in_catalogue if rows.time is not None]
        user, item, time = (np.concatenate(column) for column in zip(*timed, strict=True))
        since = time - time.min(initial=2**62)
        order = np.argsort(user * (since.max(initial=0) + 1) + since, kind="stable")
        user, item, time = user[order], item[order], time[order]
        moved_on = np.ones(len(time), np.bool_)
        moved_on[1:] = (time[1:] != time[:-1]) | (user[1:] != user[:-1])
        return Timeline(
            offsets(np.bincount(user, minlength=self.n_users)), user, item, time, moved_on.cumsum()
        )

    @cached_property
    def latest(self) -> SparseRows:
        """The items of each user's last moments of activity, the last weighing most."""
        line = self.timeline
        last_row = line.indptr[line.user + 1] - 1
        moments_back = line.moment[last_row] - line.moment
        # Rows of one moment have no order, so all of them stay and each counts those after it.
        rows_back = last_row + 1 - np.searchsorted(line.moment, line.moment, side="right")
        weights = (0.75**moments_back).astype(np.float32)
        return SparseRows(line.indptr, line.item, weights).keep(rows_back < _LATEST_ROWS)


@dataclass(frozen=True, eq=False)
class Timeline:
    """Every timed row on the catalogue, by user and then time."""

    indptr: Offsets
    user: Indices
    item: Indices
    time: Times
    moment: Offsets
    """Counts the distinct (user, time) so far."""
