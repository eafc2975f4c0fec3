"""The bounded sample of users on whom signals are weighed and the re-ranker is trained."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from borrow._utils.shards import Held, Shards, each
from borrow.arrays import Indices, Mask, Offsets, SparseRows, gather, stacked
from borrow.data.signals import Interactions, Signals
from borrow.features.encoders import attributes_of
from borrow.models.sharding import Shard, end_over
from borrow.models.training.holdout import Holdout, count_cold, rows_before


@dataclass(frozen=True, eq=False)
class Removal:
    """What a holdout takes from one shard."""

    cut: int | None
    users: Indices
    kept: dict[str, Mask]
    """Which rows of those users stay."""
    hidden_items: Mask | None

    def from_(self, data: Signals) -> Signals:
        if self.cut is not None:
            return data.keep(rows_before(data, self.cut))
        kept = {name: np.ones(len(data.interactions[name]), np.bool_) for name in self.kept}
        for name, rows in kept.items():
            rows[gather(data.interactions[name].indptr, self.users)[1]] = self.kept[name]
            if self.hidden_items is not None and name in data.in_catalogue:
                rows &= ~self.hidden_items[data.interactions[name].item]
        return data.keep(kept)


@dataclass(frozen=True, eq=False)
class Sample:
    """The first users with target rows and the first without. Their order is a hash, so that is a fair draw.

    It is the same however the data is cut into shards, and on a small log it is everyone but guests.
    """

    data: Signals
    users: list[Indices]
    """Those that each shard gave."""
    positions: list[Indices]
    """Where they are in `data`."""
    end: int | None
    """Of all the data, like `cold_share`."""
    cold_share: float
    is_everyone: bool
    """Whether `data` is the one shard itself, whose rows then need not be worked on twice."""

    @classmethod
    def of(cls, shards: Shards[Shard], most_users: int, most_rows: int) -> Self:
        firsts = shards.map(_FirstUsers.of, most_users)
        places, sizes, buys = (
            np.concatenate([getattr(first, name) for first in firsts]) for name in ("places", "sizes", "buys")
        )
        order = np.argsort(places, kind="stable")
        chosen = np.zeros(len(order), np.bool_)
        for alike in (order[buys[order]], order[~buys[order]]):
            rows_ahead = np.cumsum(sizes[alike]) - sizes[alike]
            chosen[alike[rows_ahead < most_rows][:most_users]] = True
        position = np.zeros(len(order), np.int32)
        position[order[chosen[order]]] = np.arange(chosen.sum())
        starts = np.cumsum([len(first.users) for first in firsts])[:-1]
        taken = np.split(chosen, starts)
        users = [first.users[own] for first, own in zip(firsts, taken, strict=True)]
        positions = [own[mask] for own, mask in zip(np.split(position, starts), taken, strict=True)]
        parts = shards.map(_of_users, each(users), len(shards) == 1)
        cold, known = np.sum([first.cold for first in firsts], axis=0)
        data = _joined(parts, positions)
        is_everyone = isinstance(shards, Held) and shards.values[0].data is data
        return cls(data, users, positions, end_over(shards), cold / max(known, 1), is_everyone)

    def rows_of(self, matrix: Shards[SparseRows]) -> SparseRows:
        """The sample's rows of a matrix that has one for each user."""
        parts = matrix.map(SparseRows.take, each(self.users))
        return stacked(parts).take(_in_order(self.positions))

    def removals(self, holdout: Holdout) -> list[Removal]:
        def kept(positions: Indices) -> dict[str, Mask]:
            return {
                name: rows[gather(self.data.interactions[name].indptr, positions)[1]]
                for name, rows in holdout.kept.items()
                if holdout.window is None
            }

        return [
            Removal(
                holdout.window[0] if holdout.window else None, users, kept(positions), holdout.hidden_items
            )
            for users, positions in zip(self.users, self.positions, strict=True)
        ]


@dataclass(frozen=True, eq=False)
class _FirstUsers:
    """A shard's first users of both kinds."""

    users: Indices
    places: Offsets
    sizes: Offsets
    buys: Mask
    cold: tuple[int, int]

    @classmethod
    def of(cls, shard: Shard, most: int) -> Self:
        data = shard.data
        buys = np.diff(data.target.indptr[: data.n_known_users + 1]) > 0
        users = np.sort(np.append(np.flatnonzero(buys)[:most], np.flatnonzero(~buys)[:most])).astype(np.int32)
        sizes = np.sum(
            [rows.indptr[users + 1] - rows.indptr[users] for rows in data.interactions.values()], 0
        )
        places = (users if shard.places is None else shard.places[users]).astype(np.int64)
        return cls(users, places, sizes, buys[users], count_cold(data))


def _of_users(shard: Shard, users: Indices, alone: bool) -> Signals:
    data = shard.data
    if alone and len(users) == data.n_users:
        return data
    attributes = (data.attributes if shard.number == 0 else {}) | attributes_of(data.attributes, users)
    links = {name: links for name, links in data.links.items() if links.side == "item" and shard.number == 0}
    interactions = {name: rows.of_users(users) for name, rows in data.interactions.items()}
    return Signals(len(users), 0, data.target_name, interactions, attributes, links)


def _in_order(positions: list[Indices]) -> Indices:
    return np.concatenate(positions).argsort().astype(np.int32)


def _joined(parts: list[Signals], positions: list[Indices]) -> Signals:
    first, order = parts[0], _in_order(positions)
    if len(parts) == 1:
        return first
    interactions = {
        name: Interactions.stacked([part.interactions[name] for part in parts]).of_users(order)
        for name in first.interactions
    }
    attributes = dict(first.attributes)
    for name in (name for name, table in attributes.items() if table.side == "user"):
        tables = [part.attributes[name] for part in parts]
        index = np.concatenate([own[table.index] for own, table in zip(positions, tables, strict=True)])
        rows = pl.concat(table.table for table in tables)
        attributes[name] = replace(tables[0], index=np.sort(index), table=rows[index.argsort()])
    return replace(first, n_users=len(order), interactions=interactions, attributes=attributes)
