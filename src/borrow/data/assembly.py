"""Reading every table of a data set."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from borrow.arrays import NONE
from borrow.data.attributes import attribute_frame, one_row_each
from borrow.data.codes import Coded
from borrow.data.columns import Columns, blamed_on
from borrow.data.ids import Ids
from borrow.data.indexing import Described, Linked, index
from borrow.data.logs import TARGET, Rows, read_log, read_signal
from borrow.data.reading import Conventions, Note, Reading, TableReading
from borrow.data.roles import Wanted, named_roles
from borrow.data.signals import Side, Signals
from borrow.data.tables import AttributeTable, Feedback, LinkTable, Table
from borrow.data.where import filtered
from borrow.errors import DataError

_TOTALS = ("total", "totals", "grand total")


def assemble(
    main: Feedback, others: Mapping[str, Table], *, is_log: bool, target: str | None = None
) -> tuple[Signals, Ids, Reading]:
    """Read and index the tables, with returns and repeated order lines still in them.

    If `main` is a log, its behaviours and domains are signals, and `target` names one of them.
    """
    if not isinstance(main, Feedback):
        fix = "wrap it as borrow.Events(...) or borrow.Ratings(...), or use Dataset.from_log"
        raise DataError(f"the target cannot be a {type(main).__name__}; {fix}")
    with blamed_on(main.source):
        table = _open(main, "", main)
        logs = read_log(table, target) if is_log else read_signal(table, TARGET, main.domain, is_target=True)
    target_name, home = next(iter(logs)), next(iter(logs.values())).domain
    readings: dict[str, TableReading] = {target_name: table.reading()}
    notes: list[Note] = table.notes
    described: dict[str, Described] = {}
    linked: dict[str, Linked] = {}
    for name, other in sorted(others.items()):
        if not isinstance(other, Feedback | AttributeTable | LinkTable):
            fix = "wrap it as a table, such as borrow.Events(...) or borrow.ItemAttributes(...)"
            raise DataError(f"{name!r} is a {type(other).__name__}, which does not say what it holds; {fix}")
        taken = {*logs, *described, *linked}
        with blamed_on(other.source):
            table = _open(other, f"{name}.", main)
            added = (
                read_signal(table, name, other.domain, is_target=False) if isinstance(other, Feedback) else {}
            )
            if clashes := taken & {name, *added}:
                raise DataError(
                    f"there is already a signal called {min(clashes)!r}; give this one another name"
                )
            logs |= added
            if isinstance(other, AttributeTable):
                described[name] = _described(table, other.side)
            elif isinstance(other, LinkTable):
                linked[name] = _linked(table, other.side)
        readings[name] = table.reading(others_used=name in described)
        notes += table.notes
    del table
    ordered = sorted(logs, key=lambda name: (name != target_name, name))
    logs = {name: _relative_to(home, logs[name]) for name in ordered}
    signals, ids = index(logs, described, linked)
    return signals, ids, Reading(readings, tuple(notes), home, main.conventions or Conventions())


def _open(table: Table, prefix: str, main: Feedback) -> Columns:
    """Find a table's columns. Those named for the target count here too, where they fit."""
    hints = named_roles(main.columns)
    if not isinstance(table, Feedback):
        hints = {role: name for role, name in hints.items() if not name.isdecimal()}
    wanted = Wanted(table.required, table.optional, named_roles(table.columns), hints, prefix)
    columns = Columns.read(table.source, wanted, table.conventions or main.conventions or Conventions())
    if not len(columns):
        raise DataError("it has a header but no rows; give a table with at least one")
    if not columns.sheet.headed:
        columns.note("no-header", 1, "read without a header, so its first row is data")
    return filtered(columns, table.where) if isinstance(table, Feedback) and table.where else columns


def _relative_to(home: str | None, rows: Rows) -> Rows:
    return replace(rows, domain=None) if rows.domain == home else rows


def _described(table: Columns, side: Side) -> Described:
    ids = table.ids(side).decoded()
    table.note("no-id", ids.null_count(), f"left out {{rows}} without the {side}")
    kept = ids.is_not_null()
    if table.sheet.textual and str(ids[-1]).lower() in _TOTALS:
        table.note("total", 1, f"left out the last row, {ids[-1]!r}")
        kept[-1] = False
    return Described(side, *one_row_each(ids.filter(kept), attribute_frame(table, kept), table))


def _linked(table: Columns, side: Side) -> Linked:
    start, end = table.ids(side), table.ids("neighbour")
    whole = (start.codes != NONE) & (end.codes != NONE)
    table.note("no-id", int((~whole).sum()), f"left out {{rows}} without the {side} or the neighbour")
    weight = table.numbers(table["weight"]) if "weight" in table else pl.Series(np.ones(len(whole)))
    return Linked(
        side,
        Coded(start.codes[whole], start.values),
        Coded(end.codes[whole], end.values),
        weight.fill_null(1).cast(pl.Float32).to_numpy()[whole],
    )
