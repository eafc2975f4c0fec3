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


def filtered(table: Columns, where: str) -> Columns:
    """The rows that meet a condition, in which a column goes by its name or its role."""
    try:
        # Unlike a database, Polars does not take a quoted date for a date.
        sql, n_dates = _DATE.subn(lambda date: f"TIMESTAMP '{datetime.fromisoformat(date[1])}'", where)
        condition = pl.sql_expr(sql)
        names = condition.meta.root_names()
        operands = pl.DataFrame({name: _operand(table, name, n_dates > 0) for name in names})
        met = operands.select(condition).to_series()
    except DataError:
        raise
    except (ValueError, pl.exceptions.PolarsError) as error:
        raise _unusable(where, str(error).strip().partition("\n")[0]) from error
    if not names or met.dtype != pl.Boolean or len(met) != len(operands):
        raise _unusable(where, "it is not true or false of each row")
    if not met.any():
        raise DataError(f"no row meets --where {where!r}; loosen the condition")
    table.note("where", len(met) - int(met.sum()), "left out {rows} by --where")
    return replace(table, sheet=replace(table.sheet, frame=table.sheet.frame.collect().filter(met).lazy()))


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


def _unusable(where: str, cause: str) -> DataError:
    fix = "write an SQL condition, with ids in quotes, such as \"item != 'POST' AND weight < 100\""
    return DataError(f"--where {where!r} cannot be applied ({cause}); {fix}")
