"""From tables of ids to signals of indices, in an order that owes nothing to the order of rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from borrow.arrays import NONE, Floats, Indices, SparseRows, offsets
from borrow.data.codes import Coded, present, renumbering, translated
from borrow.data.ids import IdMap, Ids, in_one_type
from borrow.data.logs import Rows
from borrow.data.signals import Attributes, Interactions, Links, Side, Signals


@dataclass(frozen=True)
class Described:
    """Attributes as read: row `r` of `table` describes `ids[r]`."""

    side: Side
    ids: pl.Series
    table: pl.DataFrame


@dataclass(frozen=True)
class Linked:
    """Links as read."""

    side: Side
    start: Coded
    end: Coded
    weight: Floats


def index(
    logs: dict[str, Rows], described: dict[str, Described], linked: dict[str, Linked]
) -> tuple[Signals, Ids]:
    """Index every table. The target comes first in `logs`, and its domain is `None`."""

    def id_map(role: str, of: Iterable[Rows], with_side_tables: bool = False) -> IdMap:
        ids = [rows.coded(role).used() for rows in of if role in rows.frame.columns]
        if with_side_tables:
            ids += [table.ids for table in described.values() if table.side == role]
            ids += [
                end.used()
                for links in linked.values()
                if links.side == role
                for end in (links.start, links.end)
            ]
        return IdMap.of(in_one_type(ids or [pl.Series(dtype=pl.String)]))

    def items_of(domain: str | None) -> IdMap:
        return id_map("item", (rows for rows in logs.values() if rows.domain == domain), domain is None)

    domains = sorted({rows.domain for rows in logs.values() if rows.domain is not None})
    ids = Ids(id_map("user", logs.values(), True), items_of(None), {name: items_of(name) for name in domains})
    orders = id_map("order", logs.values())
    items = {
        name: ids.items if rows.domain is None else ids.domains[rows.domain] for name, rows in logs.items()
    }
    frames = {
        name: _indexed(rows, {"user": ids.users, "item": items[name], "order": orders})
        for name, rows in logs.items()
    }
    n_users = _number_guests(frames, len(ids.users), len(orders))
    _number_gaps(frames, "order", len(orders))
    sides = {"user": (ids.users, n_users), "item": (ids.items, len(ids.items))}
    signals = Signals(
        n_users,
        n_users - len(ids.users),
        next(iter(logs)),
        {
            name: Interactions.from_rows(frames.pop(name), n_users, len(items[name]), rows.domain)
            for name, rows in logs.items()
        },
        {name: _attributes(table, sides[table.side][0]) for name, table in sorted(described.items())},
        {name: _links(links, *sides[links.side]) for name, links in sorted(linked.items())},
    )
    return signals, ids


def _indices(column: Coded, ids: IdMap) -> Indices:
    return translated(column.codes, ids.index(column.values))


def _indexed(rows: Rows, maps: dict[str, IdMap]) -> pl.DataFrame:
    roles = [role for role in maps if role in rows.frame.columns]
    return rows.frame.with_columns(pl.Series(role, _indices(rows.coded(role), maps[role])) for role in roles)


def _number_guests(frames: dict[str, pl.DataFrame], n_known: int, n_orders: int) -> int:
    """Make a user of each guest's order, then of each guest's row without one. Returns the count of users."""
    with_orders = [name for name, frame in frames.items() if "order" in frame.columns]
    theirs = present((frames[name].filter(user=NONE)["order"].to_numpy() for name in with_orders), n_orders)
    guest_of_order = renumbering(theirs) + np.int32(n_known)
    for name in with_orders if theirs.any() else ():
        user, order = frames[name]["user"].to_numpy(), frames[name]["order"].to_numpy()
        filled = np.where(user == NONE, translated(order, guest_of_order), user)
        frames[name] = frames[name].with_columns(user=filled)
    return _number_gaps(frames, "user", n_known + int(theirs.sum()))


def _number_gaps(frames: dict[str, pl.DataFrame], role: str, start: int) -> int:
    """Give each row that lacks `role` a number of its own, by its contents. Returns the next free number."""
    for name, frame in frames.items():
        if role in frame.columns and (lacking := frame[role] == NONE).any():
            gaps = frame.filter(lacking).sort(frame.columns)
            gaps = gaps.with_columns(pl.int_range(start, start + len(gaps), dtype=pl.Int32).alias(role))
            frames[name] = pl.concat([frame.filter(~lacking), gaps])
            start += len(gaps)
    return start


def _attributes(described: Described, ids: IdMap) -> Attributes:
    indices = ids.index(described.ids)
    order = np.argsort(indices)
    return Attributes(
        described.side, indices[order], described.table[order] if described.table.width else described.table
    )


def _links(linked: Linked, ids: IdMap, size: int) -> Links:
    """Of a link that is given twice, the larger weight stands."""
    rows = pl.DataFrame(
        {"start": _indices(linked.start, ids), "end": _indices(linked.end, ids), "weight": linked.weight}
    )
    rows = rows.group_by("start", "end").max().sort("start", "end")
    indptr = offsets(np.bincount(rows["start"].to_numpy(), minlength=size))
    return Links(linked.side, SparseRows(indptr, np.array(rows["end"]), np.array(rows["weight"])))
