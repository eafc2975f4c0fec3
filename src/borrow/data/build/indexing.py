"""From tables of ids to signals of indices, independently of the order of rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from borrow._utils.execution import reported
from borrow.arrays import NONE, Indices, Mask, present
from borrow.data.build.orders import FIRST_HASH, next_number, order_numbers
from borrow.data.build.side_tables import AttributeRows, LinkRows
from borrow.data.ids import IdMap, Ids, in_one_type
from borrow.data.parsing.codes import renumbering, translated
from borrow.data.signals import Interactions, Signals


@dataclass(frozen=True)
class Rows:
    """One signal as read. The user, item, order and session of `frame` are positions in `ids`, or `NONE`."""

    frame: pl.DataFrame
    ids: dict[str, pl.Series]
    domain: str | None = None


class _Indexer:
    """The id map of one role, over some signals and more ids. The signals of one table share the work."""

    def __init__(self, role: str, logs: Iterable[Rows], more: Iterable[pl.Series] = ()) -> None:
        tables: dict[int, tuple[pl.Series, list[Indices]]] = {}
        for rows in logs:
            if role in rows.frame.columns and role in rows.ids:
                codes = tables.setdefault(id(rows.ids), (rows.ids[role], []))[1]
                codes += (chunk.to_numpy() for chunk in rows.frame[role].get_chunks())
        used = {table: present(codes, len(values)) for table, (values, codes) in tables.items()}
        ids = [*(values.filter(used[table]) for table, (values, _) in tables.items()), *more]
        self.role = role
        self.map, indices = IdMap.indexing(in_one_type(ids or [pl.Series(dtype=pl.String)]))
        self._tables = {table: np.full(len(kept), NONE, np.int32) for table, kept in used.items()}
        for table, kept in used.items():
            self._tables[table][kept], indices = np.split(indices, [kept.sum()])

    def indices(self, rows: Rows) -> pl.Series:
        table = self._tables.get(id(rows.ids), np.empty(0, np.int32))
        return pl.Series(self.role, translated(rows.frame[self.role].to_numpy(), table))


def index(
    logs: dict[str, Rows], described: dict[str, AttributeRows], linked: dict[str, LinkRows]
) -> tuple[Signals, Ids]:
    """Index every table, emptying `logs` on the way. The target comes first, and its domain is `None`."""

    def beside_logs(side: str) -> list[pl.Series]:
        return [table.ids for table in described.values() if table.side == side] + [
            end.used() for links in linked.values() if links.side == side for end in (links.start, links.end)
        ]

    domains = {name: rows.domain for name, rows in logs.items()}
    users = _Indexer("user", logs.values(), beside_logs("user"))
    groupings = [_Indexer(role, logs.values()) for role in ("session", "order")]
    items = {
        domain: _Indexer(
            "item",
            (rows for rows in logs.values() if rows.domain == domain),
            () if domain else beside_logs("item"),
        )
        for domain in (None, *sorted(set(filter(None, domains.values()))))
    }
    ids = Ids(users.map, items[None].map, {name: known.map for name, known in items.items() if name})
    frames = {
        name: _indexed(logs.pop(name), users, items[domain], *groupings) for name, domain in domains.items()
    }
    n_users = len(ids.users)
    for grouping in groupings:
        n_users = _group_rows(frames, grouping, n_users)
    n_users = _number_gaps(frames, "user", n_users)
    _number_gaps(frames, "order", 0)
    sides = {"user": (ids.users, n_users), "item": (ids.items, len(ids.items))}
    signals = Signals(
        n_users=n_users,
        n_guests=n_users - len(ids.users),
        target_name=next(iter(domains)),
        interactions={
            name: Interactions.from_rows(frames.pop(name), n_users, len(items[domain].map), domain)
            for name, domain in reported("Indexing", domains.items(), lambda own: len(frames[own[0]]))
        },
        attributes={name: table.indexed(sides[table.side][0]) for name, table in sorted(described.items())},
        links={name: links.indexed(*sides[links.side]) for name, links in sorted(linked.items())},
    )
    return signals, ids


def compacted(signals: Signals, ids: Ids) -> tuple[Signals, Ids]:
    """Drop the users, items and orders that no row names.

    This gives the indices that reading only these rows would, since leaving ids out never reorders the rest.
    """
    logs = signals.interactions.values()
    users = present(signals.in_side_tables("user"), signals.n_users)
    items: dict[str | None, Mask] = {None: present(signals.in_side_tables("item"), signals.n_items)}
    for rows in logs:
        users |= np.diff(rows.indptr) > 0
        items[rows.domain] = present([rows.item], rows.n_items) | items.get(rows.domain, False)
    codes = [rows.order[rows.order < FIRST_HASH] for rows in logs if rows.order is not None]
    orders = renumbering(present(codes, max(map(next_number, codes), default=0)))

    def renumbered(rows: Interactions) -> Interactions:
        if (order := rows.order) is not None:
            order, without_id = order.copy(), order < FIRST_HASH
            order[without_id] = orders[order[without_id]]
        return replace(
            rows,
            indptr=rows.indptr.compress(np.append(users, True)),
            item=renumbering(items[rows.domain])[rows.item],
            n_items=int(items[rows.domain].sum()),
            order=order,
        )

    n_known, n_users = signals.n_known_users, int(users.sum())
    interactions = {name: renumbered(rows) for name, rows in signals.interactions.items()}
    kept = replace(
        signals, n_users=n_users, n_guests=int(users[n_known:].sum()), interactions=interactions, whole=None
    )
    kept = kept.reindex_side("user", renumbering(users), n_users)
    kept = kept.reindex_side("item", renumbering(items[None]), kept.n_items)
    domains = {name: known.keep(items[name]) for name, known in ids.domains.items() if name in items}
    return kept, Ids(ids.users.keep(users[:n_known]), ids.items.keep(items[None]), domains)


def _indexed(rows: Rows, *indexers: _Indexer) -> pl.DataFrame:
    indexed = {each.role: each.indices(rows) for each in indexers if each.role in rows.frame.columns}
    return pl.DataFrame([indexed.get(column.name, column) for column in rows.frame])


def _group_rows(frames: dict[str, pl.DataFrame], groups: _Indexer, n_users: int) -> int:
    """Hash the sessions, or the orders, and make a user of each guest's. Returns the count of users."""
    role, numbers = groups.role, order_numbers(groups.map.ids)
    having = [name for name, frame in frames.items() if role in frame.columns]
    theirs = present((frames[name].filter(user=NONE)[role].to_numpy() for name in having), len(numbers))
    guest_of_group = renumbering(theirs) + np.int32(n_users)
    for name in having:
        user, group = frames[name]["user"].to_numpy(), frames[name][role].to_numpy()
        if theirs.any():
            user = np.where(user == NONE, translated(group, guest_of_group), user)
        frames[name] = frames[name].with_columns(pl.Series(role, translated(group, numbers)), user=user)
    return n_users + int(theirs.sum())


def _number_gaps(frames: dict[str, pl.DataFrame], role: str, start: int) -> int:
    """Give each row that lacks `role` a number of its own, by its contents. Returns the next free number."""
    for name, frame in frames.items():
        if role in frame.columns and (lacking := frame[role] == NONE).any():
            gaps = frame.filter(lacking).sort(frame.columns)
            gaps = gaps.with_columns(pl.int_range(start, start + len(gaps), dtype=pl.Int32).alias(role))
            frames[name] = pl.concat([frame.filter(~lacking), gaps])
            start += len(gaps)
    return start
