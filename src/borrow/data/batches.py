"""Reading new rows for a data set that is already indexed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
import polars as pl

from borrow.arrays import NONE, Indices, owners
from borrow.data.assembly import assemble
from borrow.data.dataset import Dataset
from borrow.data.ids import IdMap, Ids
from borrow.data.journal import items_of, tables_in
from borrow.data.merging import Lines, lines_of, lines_where
from borrow.data.reading import counted
from borrow.data.signals import Attributes, Interactions, Links, Side, Signals
from borrow.data.tables import (
    AttributeTable,
    Feedback,
    ItemAttributes,
    ItemLinks,
    LinkTable,
    Source,
    Table,
    UserAttributes,
    UserLinks,
)
from borrow.errors import DataError, choices

Tables: TypeAlias = Dataset | Source | Table | Sequence[Source | Table] | Mapping[str | None, Source | Table]
"""A log, a table, several of them, or tables by the name of their signal, where `None` names the log."""

_KINDS: dict[str, type[AttributeTable | LinkTable]] = {
    "items": ItemAttributes,
    "users": UserAttributes,
    "item-links": ItemLinks,
    "user-links": UserLinks,
}


@dataclass(frozen=True, eq=False)
class Batch:
    """New rows, returns included, under indices of their own and the names of the stored signals."""

    signals: Signals
    ids: Ids
    tables: list[list[str]]
    """The signals of events or ratings that each table held."""
    notes: tuple[str, ...]

    @classmethod
    def read(cls, tables: Tables | None, like: Dataset, target: str | None = None) -> Self:
        """Signals that `like` lacks are left out with a note, unless there is nothing else."""
        if tables is None:
            none = IdMap(pl.Series(dtype=pl.String))
            return cls(Signals(0, 0, like.signals.target_name, {}), Ids(none, none), [], ())
        if isinstance(tables, Dataset):
            (signals, ids), reading = tables.as_read, tables.reading
        else:
            log, named = _sorted_out(tables, like.signals)
            signals, ids, reading = assemble(log, named, is_log=True, target=target, like=like)
        stored, notes = like.signals, [note.text for note in reading.notes]
        names, strangers = dict[str, str](), list[str]()
        for name, signal in (signals.interactions | signals.attributes | signals.links).items():
            if isinstance(signal, Interactions) and not len(signal):
                continue
            is_target = isinstance(tables, Dataset) and name == signals.target_name
            if (known := _stored_name(name, signal, stored, is_target)) is None or known in names.values():
                strangers.append(name)
            else:
                names[name] = known
        if not names and any(name.endswith("unrated") for name in strangers):
            raise DataError("the rows have no rating, and the model has none without; give each of them one")
        if strangers and not names:
            fix = choices(strangers[0], [stored.target_name, *stored.kinds])
            raise DataError(f"the model has no signal {strangers[0]!r}; {fix}")
        notes += [f"{name!r} was left out: the model was fitted without it" for name in strangers]
        renamed = replace(
            signals,
            interactions={names[name]: rows for name, rows in signals.interactions.items() if name in names},
            attributes={names[name]: table for name, table in signals.attributes.items() if name in names},
            links={names[name]: links for name, links in signals.links.items() if name in names},
        )
        groups = [[names[name] for name in table if name in names] for table in tables_in(signals, reading)]
        return cls(renamed, ids, [group for group in groups if group], tuple(notes))

    def without(self, names: Iterable[str]) -> Self:
        return replace(self, signals=self.signals.without(names))

    def named(self, side: Side, domain: str | None, stored: Signals) -> list[IdMap]:
        """The users, or a stored domain's items, that anything but a return names."""
        found = []
        for name, rows in self.signals.interactions.items():
            if side == "user" or stored.interactions[name].domain == domain:
                kept = rows if rows.weight is None else rows.keep(rows.weight >= 0)
                ids = self.ids.users if side == "user" else items_of(self.ids, rows.domain)
                found.append(_some(ids, getattr(kept, side)))
        if domain is None:
            ids = self.ids.users if side == "user" else self.ids.items
            found += [
                _some(ids, each.index) for each in self.signals.attributes.values() if each.side == side
            ]
            for links in self.signals.links.values():
                if links.side == side:
                    found += [
                        _some(ids, owners(links.neighbours.indptr)),
                        _some(ids, links.neighbours.indices),
                    ]
        return found

    def lines(self, name: str, users: Indices, items: IdMap) -> tuple[Lines, int]:
        """A signal's rows under other indices, and how many name an item that has none.

        `users` has the other index of each user. Rows without both indices are left out.
        """
        rows = self.signals.interactions[name]
        lines = lines_of(rows)
        lines["user"] = users[rows.user]
        lines["item"] = items.index(items_of(self.ids, rows.domain).ids)[rows.item]
        named, known = lines["user"] != NONE, lines["item"] != NONE
        return lines_where(lines, named & known), int((named & ~known).sum())


def left_out(count: int, why: str) -> list[str]:
    return [f"left out {counted(count, 'row')} {why}"] if count else []


def _some(ids: IdMap, indices: Indices) -> IdMap:
    return ids.keep(np.bincount(indices, minlength=len(ids))[: len(ids)] > 0)


def _sorted_out(tables: Tables, stored: Signals) -> tuple[Feedback | None, dict[str, Table]]:
    """The log, and the other tables by name."""
    if isinstance(tables, Mapping):
        given: list[tuple[str | None, Any]] = list(tables.items())
    else:
        given = [(None, each) for each in (tables if isinstance(tables, list | tuple) else [tables])]
    named: dict[str | None, Table] = {}
    for name, source in given:
        table = source if isinstance(source, Table) else _kind_of(name, stored)(source)
        if name is None and not isinstance(table, Feedback):
            name = next(usual for usual, kind in _KINDS.items() if isinstance(table, kind))
        elif name is None and isinstance(table, Feedback) and table.domain is not None:
            name = table.domain
        if name is not None and (known := _stored_name(name, table, stored)) is not None:
            name = None if known == stored.target_name else known
        if name in named:
            raise DataError(
                f"two tables are given for {name or 'the log'!r}; join them, or give a dict by signal name"
            )
        named[name] = table
    log = named.pop(None, None)
    assert log is None or isinstance(log, Feedback)
    return log, {name: table for name, table in named.items() if name is not None}


def _kind_of(name: str | None, stored: Signals) -> type[Table]:
    if name in stored.attributes:
        return _KINDS[f"{stored.attributes[name].side}s"]
    if name in stored.links:
        return _KINDS[f"{stored.links[name].side}-links"]
    return Feedback if name is None or name in stored.interactions else _KINDS.get(name, Feedback)


def _stored_name(
    name: str, signal: Table | Interactions | Attributes | Links, stored: Signals, is_target: bool = False
) -> str | None:
    """The stored signal of that name and kind, or else the only one that it can be."""
    if isinstance(signal, AttributeTable | Attributes | LinkTable | Links):
        tables = stored.attributes if isinstance(signal, AttributeTable | Attributes) else stored.links
        peers = [known for known, table in tables.items() if table.side == signal.side]
    elif name in stored.interactions:
        return name
    elif is_target:
        return stored.target_name if "target" in (name, stored.target_name) else None
    else:
        peers = [known for known, rows in stored.interactions.items() if rows.domain == name]
    return name if name in peers else peers[0] if len(peers) == 1 else None
