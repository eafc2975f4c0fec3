"""Leaving out the rows of a log that do not meet an SQL condition."""

from dataclasses import replace
from functools import partial

from borrow.data.parsing.attributes import datetimes, typed
from borrow.data.parsing.columns import Columns
from borrow.data.parsing.sql import ConditionError, Operand, rows_meeting
from borrow.errors import DataError, choices
from borrow.io.roles import plain_name


def filtered(table: Columns, where: str) -> Columns:
    """The rows that meet a condition, in which a column goes by its name or its role."""
    try:
        # Notes on a column are made when the rows that are kept are read.
        met = rows_meeting(where, partial(_operand, replace(table, notes=[])))
    except ConditionError as cause:
        fix = "write an SQL condition such as \"item != 'POST' AND weight < 100\""
        raise DataError(f"--where {where!r} cannot be applied ({cause}); {fix}") from cause
    table.note("where", len(met) - int(met.sum()), "left out {rows} by --where")
    return replace(table, sheet=replace(table.sheet, kept=met))


def _operand(table: Columns, asked: str, beside_dates: bool) -> Operand:
    names = table.sheet.frame.collect_schema().names()
    known = table.roles | {plain_name(name): name for name in names}
    if (name := known.get(plain_name(asked))) is None:
        raise DataError(f"--where names no column of the table in {asked!r}; {choices(asked, names)}")
    role = next((role for role, column in table.roles.items() if column == name), None)
    if role in ("user", "item", "order"):
        return Operand(table.ids(role).decoded())
    if role in ("behaviour", "domain"):
        return Operand(table.names(role).decoded(), is_name=True)
    if role == "timestamp" and beside_dates:
        return Operand(datetimes(table.times()))
    return Operand(typed(table.column(name), table))
