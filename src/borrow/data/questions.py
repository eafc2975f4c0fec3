"""The tables that a fitted model is asked about: lists of ids, and pairs of a user and an item."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from borrow.data.columns import Columns, EmptyError, blamed_on
from borrow.data.ids import tidy
from borrow.data.reading import Conventions
from borrow.data.roles import Wanted, named_roles
from borrow.data.signals import Side
from borrow.data.sources import from_pandas_column
from borrow.data.tables import Source


def read_ids(
    source: Source | Iterable[Any],
    role: Side,
    columns: Mapping[str, str] | None = None,
    conventions: Conventions | None = None,
    named: Mapping[str, str | int | None] | None = None,
) -> pl.Series:
    """The ids in a list as they stand, or the distinct ids in a table in the order that they first appear.

    The table has a column with that role, or just one column, whose first cell is a header only if it
    names the role. `columns` are hints: the roles that columns had when the model was fitted. `named`
    are the caller's choice, of which only this role's counts.
    """
    is_frame = isinstance(source, pl.LazyFrame) or hasattr(source, "columns")
    if isinstance(source, Iterable) and not (is_frame or isinstance(source, str | os.PathLike)):
        return _listed(source).rename(role)
    table: Any = source
    hints = {role: name for role, name in named_roles(columns).items() if not name.isdecimal()}
    chosen: dict[str, str] = {own: name for own, name in named_roles(named).items() if own == role}
    wanted = Wanted((role,), named=chosen, hints=hints, bare_list=True)
    with blamed_on(table):
        try:
            found = Columns.read(table, wanted, conventions or Conventions())
        except EmptyError:
            return pl.Series(role, [], pl.String)
        return found.ids(role).decoded().drop_nulls().unique(maintain_order=True).rename(role)


def read_pairs(
    source: Source,
    columns: Mapping[str, str] | None = None,
    conventions: Conventions | None = None,
    named: Mapping[str, str | int | None] | None = None,
) -> pl.DataFrame:
    """Every row's `user` and `item`, and its `time` in epoch seconds and `domain` if the table has them.

    A gap is a null. `columns` are hints: the roles that columns had when the model was fitted.
    `named` are the caller's choice.
    """
    wanted = Wanted(("user", "item"), ("timestamp", "domain"), named_roles(named), named_roles(columns))
    with blamed_on(source):
        table = Columns.read(source, wanted, conventions or Conventions())
        pairs = {role: table.ids(role).decoded() for role in wanted.required}
        if "timestamp" in table:
            pairs["time"] = table.times()
        if "domain" in table:
            pairs["domain"] = table.names("domain").decoded()
        return pl.DataFrame(pairs)


def _listed(ids: Iterable[Any]) -> pl.Series:
    if hasattr(ids, "notna"):
        return tidy(from_pandas_column(ids))
    if isinstance(ids, pl.Series) or (isinstance(ids, np.ndarray) and ids.dtype != object):
        return tidy(pl.Series(ids))
    values = [value.item() if isinstance(value, np.generic) else value for value in ids]
    if all(value is None or (isinstance(value, int) and abs(value) < 2**63) for value in values):
        return pl.Series(values, dtype=pl.Int64)
    if all(value is None or isinstance(value, float) for value in values):
        return tidy(pl.Series(values, dtype=pl.Float64))
    return tidy(pl.Series([None if value is None else str(value) for value in values], dtype=pl.String))
