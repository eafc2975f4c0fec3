"""Leaving out the rows of a log that do not meet an SQL condition."""

import re
from dataclasses import replace
from datetime import datetime

import polars as pl

from borrow.data.attributes import datetimes, typed
from borrow.data.columns import Columns
from borrow.data.roles import plain_name
from borrow.errors import DataError, choices

_DATE = re.compile(r"(?:\b(?:DATE|TIMESTAMP) +)?'(\d{4}-\d\d-\d\d(?:[ T][\d:]+)?)'", re.IGNORECASE)
_FAILURES = (ValueError, pl.exceptions.PolarsError, pl.exceptions.PanicException)


def parsed(where: str) -> tuple[pl.Expr, bool]:
    """A condition as an expression, and whether it names dates."""
    try:
        # Unlike a database, Polars does not take a quoted date for a date.
        sql, n_dates = _DATE.subn(lambda date: f"TIMESTAMP '{datetime.fromisoformat(date[1])}'", where)
        return pl.sql_expr(sql), n_dates > 0
    except _FAILURES as error:
        raise _unusable(where, error) from error


def filtered(table: Columns, where: str) -> Columns:
    """The rows that meet a condition, in which a column goes by its name or its role."""
    condition, names_dates = parsed(where)
    names = condition.meta.root_names()
    operands = pl.DataFrame({name: _operand(table, name, names_dates) for name in names})
    try:
        met = operands.select(condition).to_series()
    except _FAILURES as error:
        raise _unusable(where, error) from error
    if not names or met.dtype != pl.Boolean or len(met) != len(operands):
        raise _unusable(where, "it is not true or false of each row")
    table.note("where", len(met) - int(met.sum()), "left out {rows} by --where")
    return replace(table, sheet=replace(table.sheet, kept=met))


def _operand(table: Columns, asked: str, beside_dates: bool) -> pl.Series:
    names = table.sheet.frame.collect_schema().names()
    known = table.roles | {plain_name(name): name for name in names}
    if (name := known.get(plain_name(asked))) is None:
        raise DataError(f"--where names no column of the table in {asked!r}; {choices(asked, names)}")
    role = next((role for role, column in table.roles.items() if column == name), None)
    if role in ("user", "item", "order"):
        return table.ids(role).decoded()
    if role in ("behaviour", "domain"):
        return table.names(role).decoded()
    if role == "timestamp" and beside_dates:
        return datetimes(table.times())
    return typed(table.column(name), table)


def _unusable(where: str, failure: object) -> DataError:
    cause = str(failure).strip().partition("\n")[0][:200]
    fix = "write an SQL condition, with ids in quotes, such as \"item != 'POST' AND weight < 100\""
    return DataError(f"--where {where!r} cannot be applied ({cause}); {fix}")
