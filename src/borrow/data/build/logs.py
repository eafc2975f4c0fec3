"""A table of events or ratings, typed and grouped by domain and behaviour.

Nothing here depends on rows that another part of the same log may hold. `naming` decides the rest.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from borrow._utils.execution import reported
from borrow.arrays import NONE
from borrow.data.parsing import values
from borrow.data.parsing.codes import Coded
from borrow.data.parsing.columns import Columns
from borrow.data.reading import Conventions
from borrow.errors import DataError

MAX_SIGNALS = 100
NO_TIME = -(2**62)
"""Stands for a gap in a history's times, which the model fills in."""
NO_POSITION = -(2**62)
"""Stands for a gap in the positions of new rows, which then follow the user's others.
`NO_POSITION + n` comes n steps later still."""

_ID_ROLES = ("user", "item", "order", "session")
_HELD_OUT = ["test", "true", "1", "yes", "holdout", "heldout", "held_out", "held-out"]


class Label(NamedTuple):
    """What a row's domain and behaviour columns say; "" where the table has no such column."""

    domain: str = ""
    behaviour: str = ""

    def is_called(self, name: str) -> bool:
        return bool(name) and name in ("/".join(self), *self)


class Group(NamedTuple):
    label: Label
    rated: bool


@dataclass(frozen=True, eq=False)
class GroupStats:
    """The statistics that planning needs of a group's rows. Those of several parts add up."""

    rows: int = 0
    filled: frozenset[str] = frozenset()
    """The optional columns that have a value in some row."""
    earliest: int | None = None
    only_returns: bool = True
    ratings: tuple[pl.DataFrame, ...] = ()
    """Each `rating` and its `count`, for each part."""

    @classmethod
    def of(cls, rows: pl.DataFrame) -> Self:
        if rows["item"].min() == NONE:
            rows = rows.filter(pl.col("item") != NONE)
        says = {
            "time": pl.col("time").is_not_null(),
            "order": pl.col("order") != NONE,
            "position": pl.col("position").is_not_null(),
            "session": pl.col("session") != NONE,
            "weight": pl.col("weight") != 0,
            "text": pl.col("text") != "",
        }
        optional = set(rows.columns) - {"user", "item"}
        return cls(
            len(rows),
            frozenset(name for name in optional if name not in says or rows.select(says[name].any()).item()),
            rows.select(pl.min("time")).item() if "time" in optional else None,
            "weight" in optional and bool(rows["weight"].lt(0).fill_null(False).all()),
            (_counts(rows["rating"]),) if "rating" in optional else (),
        )

    def __add__(self, other: "GroupStats") -> "GroupStats":
        return GroupStats(
            self.rows + other.rows,
            self.filled | other.filled,
            min((at for at in (self.earliest, other.earliest) if at is not None), default=None),
            self.only_returns and other.only_returns,
            self.ratings + other.ratings,
        )


def _counts(ratings: pl.Series) -> pl.DataFrame:
    scale, counts = np.unique(ratings.to_numpy(), return_counts=True)
    return pl.DataFrame({"rating": scale, "count": counts})


@dataclass(frozen=True, eq=False)
class Log:
    """The user, item, order and session of each group's rows are positions in `ids`, or `NONE`."""

    groups: dict[Group, pl.DataFrame] = field(default_factory=dict)
    ids: dict[str, pl.Series] = field(default_factory=dict)
    conventions: Conventions = field(default_factory=Conventions)

    @classmethod
    def read(cls, table: Columns) -> Self:
        # Text takes the most room while it is coded, so it is read before the rest is there.
        steps = [role for role in (*Label._fields, *_ID_ROLES) if role in table]
        kinds, ids, columns = {}, {}, {}
        for role in reported("Reading columns", [*steps, ""]):
            if role in Label._fields:
                kinds[role] = _kind(table, role)
            elif role:
                coded = table.ids(role)
                ids[role], columns[role] = coded.values, pl.Series(coded.codes)
            else:
                columns |= _other_columns(table)
        masks = dict(_masks(kinds, columns.get("rating"), table))
        del kinds, coded
        groups: dict[Group, list[pl.Series]] = {group: [] for group in masks}
        for name in list(columns):
            column = columns.pop(name).rename(name)
            for group, mask in masks.items():
                if name not in (("order", "weight") if group.rated else ("rating", "text")):
                    groups[group].append(column if mask.all() else column.filter(mask))
        return cls({group: pl.DataFrame(parts) for group, parts in groups.items()}, ids, table.conventions)

    def as_history(self) -> "Log":
        """Of ratings that time does not tell apart, the last row stands. Indexing loses the rows' order."""
        groups = {}
        for group, rows in self.groups.items():
            key = [name for name in ("user", "item", "time", "position") if name in rows.columns]
            if group.rated:
                rows = rows.filter(pl.struct(key).is_last_distinct() | (pl.min_horizontal(key[:2]) == NONE))
            groups[group] = rows.with_columns(pl.col("time").fill_null(NO_TIME)) if "time" in key else rows
        return replace(self, groups=groups)


def _kind(table: Columns, role: str) -> pl.Series:
    kind = table.names(role)
    if len(kind.values) > MAX_SIGNALS:
        found = f"column {table.roles[role]!r} has {len(kind.values):,} values, too many for a {role}"
        raise DataError(f"{found}; choose another with --column {role}=NAME, or none with --column {role}=")
    return Coded(kind.codes, kind.values.cast(pl.Enum(kind.values))).decoded()


def _other_columns(table: Columns) -> dict[str, pl.Series]:
    columns = {}
    if "weight" in table:
        columns["weight"] = table.numbers(table["weight"], pl.Float32)
    if "rating" in table:
        columns["rating"] = _ratings(table)
    else:
        table.roles.pop("text", None)
    if "timestamp" in table:
        columns["time"] = table.times().rechunk()
    if "position" in table:
        columns["position"] = position = values.whole_numbers(table["position"])
        if len(huge := position.filter(~position.is_between(NO_POSITION // 2, -NO_POSITION // 2, "none"))):
            raise values.UnreadableError.first_of(huge, "a whole number of up to 18 digits")
    if "text" in table:
        text = values.as_text(table["text"])
        text = values.trimmed(text) if table.sheet.textual else text.str.strip_chars()
        columns["text"] = text.fill_null("")
    if "split" in table:
        split = table.names("split")
        columns["held_out"] = Coded(split.codes, split.values.is_in(_HELD_OUT)).decoded().fill_null(False)
    return columns


def _ratings(table: Columns) -> pl.Series:
    column = table["rating"]
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        words = values.filled(column.unique()).drop_nulls()
        if len(words) and not values.booleans(words).has_nulls():
            column = values.booleans(values.filled(column))
    ratings = table.numbers(column, pl.Float32).rechunk()
    for mark in table.conventions.marks:
        ratings = ratings.replace(mark, None)
    return ratings


def _masks(
    kinds: dict[str, pl.Series], ratings: pl.Series | None, table: Columns
) -> Iterator[tuple[Group, pl.Series]]:
    """The rows of each group that has any."""
    everything = pl.repeat(True, len(table), eager=True)
    masks = {Label(): everything}
    for role, kind in kinds.items():
        named = {name: kind.eq_missing(name) for name in kind.unique().drop_nulls()}
        masks = {
            label._replace(**{role: name}): both
            for label, mask in masks.items()
            for name, has_name in named.items()
            if (both := mask & has_name).any()
        }
    unnamed = len(everything) - sum(int(mask.sum()) for mask in masks.values())
    table.note("no-behaviour", unnamed, f"left out {{rows}} without a {' or '.join(kinds)}")
    rated = ~everything if ratings is None else ratings.is_not_null()
    for label, mask in masks.items():
        for is_rated, rows in ((True, mask & rated), (False, mask & ~rated)):
            if rows.any():
                yield Group(label, is_rated), rows
