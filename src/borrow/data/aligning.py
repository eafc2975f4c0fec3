"""Reading a data set in parts that agree. All of a user's rows must be in one part.

Aligned parts have the signals, columns and items that one read of everything gives, and users of their own.
"""

import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain

import numpy as np
import polars as pl

from borrow._utils.shards import Shards, each
from borrow.arrays import Mask, offsets
from borrow.data.build.assembly import Part
from borrow.data.build.naming import PartStats, Plan
from borrow.data.build.orders import next_number, shifted
from borrow.data.dataset import Dataset
from borrow.data.ids import IdMap, Ids, in_one_type
from borrow.data.reading import Note, Reading, counted
from borrow.data.signals import Attributes, Interactions, Signals
from borrow.data.tables import Feedback, Table, UserLinks
from borrow.errors import DataError

_COUNTED_ROWS = re.compile(r"(?<= )(\d[\d,]*) (row|earlier row|return)s?\b")


def read_part(log: Feedback, tables: Mapping[str, Table]) -> Part:
    """Read some users' rows, which may be none. Every part gets the whole of each table of attributes."""
    for name, table in tables.items():
        if isinstance(table, UserLinks):
            raise DataError(f"{name!r} links users, who cannot then be kept apart; fit on one machine")
    return Part.read(log, tables, is_log=True, may_be_empty=True)


def aligned(parts: Shards[Part], target: str | None) -> Shards[Dataset]:
    """Use up the parts. Only their statistics and their items' ids travel."""
    stats, described = zip(*parts.map(_stats), strict=True)
    plan = reduce(operator.add, stats).plan(target)
    # A user who has attributes and no rows goes to the first part.
    rowless = {name: ~np.any([own[name] for own in described], axis=0) for name in described[0]}
    first = {name: own | rowless[name] for name, own in described[0].items()}
    datasets = parts.derive(_dataset, plan, each([first, *described[1:]]), each(range(len(parts))))
    ids, target_rows, readings = zip(*datasets.map(_contents), strict=True)
    if not any(target_rows):
        raise DataError("nothing is left of the target once returns are taken off; check the weights")
    items = {domain: IdMap.of(in_one_type([own[domain] for own in ids])) for domain in ids[0]}
    notes = (*chain(*plan.notes.values()), *_added(note for own in readings for note in own.notes))
    # A part without a file has seen no columns.
    tables = {
        name: max((own.tables[name] for own in readings), key=lambda table: len(table.roles))
        for name in readings[0].tables
    }
    return datasets.derive(_moved, items, replace(readings[0], tables=tables, notes=notes))


def joined(parts: Sequence[Dataset]) -> Dataset:
    """Aligned parts as one data set: the known users of each in turn, then the guests of each."""
    users = in_one_type([part.ids.users.ids for part in parts])
    if len(shared := users.filter(users.is_duplicated())):
        raise DataError(f"the user {shared[0]!r} is in several parts; put all of a user's rows in one")
    signals = [part.signals for part in parts]
    first_user = offsets(np.array([own.n_known_users for own in signals])).tolist()
    first_order = offsets(np.array([_n_orders(own) for own in signals])).tolist()

    def rows_of(name: str) -> Interactions:
        known, guests = [], []
        for own, start in zip(signals, first_order, strict=False):
            rows = own.interactions[name]
            rows = rows if rows.order is None else replace(rows, order=shifted(rows.order, start))
            known.append(rows.between(0, own.n_known_users))
            guests.append(rows.between(own.n_known_users, own.n_users))
        return Interactions.stacked(known + guests)

    def attributes_of(name: str) -> Attributes:
        tables = [own.attributes[name] for own in signals]
        if tables[0].side == "item":
            return tables[0]
        index = np.concatenate([own.index + start for own, start in zip(tables, first_user, strict=False)])
        return Attributes("user", index, pl.concat([own.table for own in tables]))

    whole = replace(
        signals[0],
        n_users=sum(own.n_users for own in signals),
        n_guests=sum(own.n_guests for own in signals),
        interactions={name: rows_of(name) for name in signals[0].interactions},
        attributes={name: attributes_of(name) for name in signals[0].attributes},
    )
    return Dataset.from_parts(whole, replace(parts[0].ids, users=IdMap(users)), parts[0].reading)


def _n_orders(signals: Signals) -> int:
    return max(next_number(rows.order) for rows in signals.interactions.values())


def _stats(part: Part) -> tuple[PartStats, dict[str, Mask]]:
    """The part's statistics, and which users of each table of attributes have rows in it."""
    described = {name: table for name, table in part.described.items() if table.side == "user"}
    own = [log.ids["user"] for log in part.logs.values() if log.ids] or [pl.Series(dtype=pl.String)]
    users = IdMap.of(in_one_type(own)) if described else IdMap(own[0])
    return part.stats(), {name: users.index(table.ids.sort()) >= 0 for name, table in described.items()}


def _dataset(part: Part, plan: Plan, described: dict[str, Mask], number: int) -> Dataset:
    if number:
        # The first part has the same to say of the tables that all parts read.
        part.notes |= {name: [] for name in (*part.described, *part.linked)}
    for name, kept in described.items():
        table = part.described[name]
        rows = table.ids.arg_sort().filter(kept)
        frame = table.table[rows] if table.table.width else table.table
        part.described[name] = replace(table, ids=table.ids[rows], table=frame)
    return Dataset.settled(*part.indexed(replace(plan, notes={})))


def _contents(data: Dataset) -> tuple[dict[str | None, pl.Series], int, Reading]:
    items = {domain: known.ids for domain, known in data.ids.catalogues.items()}
    return items, len(data.signals.target), data.reading


def _added(notes: Iterable[Note]) -> list[Note]:
    """One note for all that differ only in their counts of rows."""
    sums: dict[str, Note] = {}
    for note in notes:
        key = _COUNTED_ROWS.sub("", note.text)
        sums[key] = _sum(sums[key], note) if key in sums and key != note.text else note
    return list(sums.values())


def _sum(first: Note, second: Note) -> Note:
    more = (int(count.replace(",", "")) for count, _ in _COUNTED_ROWS.findall(second.text))
    text = _COUNTED_ROWS.sub(
        lambda own: counted(int(own[1].replace(",", "")) + next(more), own[2]), first.text
    )
    return Note(first.kind, first.count + second.count, text)


def _moved(data: Dataset, items: dict[str | None, IdMap], reading: Reading) -> Dataset:
    """Onto the items of all parts. More ids never reorder the rest, so rows stay sorted."""
    places = {domain: known.index(data.ids.catalogues[domain].ids) for domain, known in items.items()}
    interactions = {
        name: replace(rows, item=places[rows.domain][rows.item], n_items=len(items[rows.domain]))
        for name, rows in data.signals.interactions.items()
    }
    moved = replace(data.signals, interactions=interactions).reindex_side(
        "item", places[None], len(items[None])
    )
    ids = Ids(data.ids.users, items[None], {name: known for name, known in items.items() if name is not None})
    return Dataset.from_parts(moved, ids, reading)
