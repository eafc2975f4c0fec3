"""From a table of events or ratings to the rows of one or more signals."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from borrow.arrays import NONE, Indices
from borrow.data import values
from borrow.data.codes import Coded
from borrow.data.columns import Columns
from borrow.errors import DataError, choices

TARGET = "target"
"""The target's name when no behaviour or domain gives it one."""
MAX_SIGNALS = 100

_ID_ROLES = ("user", "item", "order")
_HELD_OUT = ["test", "true", "1", "yes", "holdout", "heldout", "held_out", "held-out"]


@dataclass(frozen=True)
class Rows:
    """One signal as read. The user, item and order of `frame` are positions in `ids`, or `NONE`."""

    frame: pl.DataFrame
    ids: dict[str, pl.Series]
    domain: str | None = None

    def coded(self, role: str) -> Coded:
        return Coded(self.frame[role].to_numpy(), self.ids[role])


def read_log(table: Columns, target: str | None) -> dict[str, Rows]:
    """A signal for each behaviour and domain, the target first."""
    rows = _typed_rows(table)
    kinds = {role: table.names(role) for role in ("domain", "behaviour") if role in table}
    if not kinds:
        if target is not None:
            fix = "name the column that holds it with --column behaviour=NAME, or leave --target out"
            raise DataError(f"there is no behaviour or domain column to find {target!r} in; {fix}")
        return _signals(TARGET, rows, table, is_target=True)
    groups = dict(_groups(rows.frame, kinds, table))
    if not groups:
        raise DataError(f"it has no row with a {' and a '.join(kinds)}; give a table with at least one")
    # A column that never varies adds nothing to the names.
    naming = [n for n, kind in enumerate(kinds.values()) if len(kind.values) > 1] or [len(kinds) - 1]
    names = {key: "/".join(key[n] for n in naming) for key in groups}
    chosen = _target_of(names, target, table)
    for key in sorted(groups):
        same_items = "domain" not in kinds or key[0] == chosen[0]
        if (
            key != chosen
            and same_items
            and "weight" in table
            and (groups[key]["weight"].fill_null(0) < 0).all()
        ):
            table.note("return-behaviour", len(groups[key]), f"{names[key]!r} holds the target's returns")
            groups[chosen] = pl.concat([groups[chosen], groups.pop(key)])
    signals: dict[str, Rows] = {}
    for key in sorted(groups, key=lambda key: (key != chosen, key)):
        part = Rows(groups[key], rows.ids, key[0] if "domain" in kinds else None)
        signals |= _signals(names[key], part, table, is_target=key == chosen)
    return signals


def read_signal(table: Columns, name: str, domain: str | None, is_target: bool) -> dict[str, Rows]:
    """A table that the caller says is one signal."""
    for role in ("behaviour", "domain"):
        if role in table and len(kinds := table.names(role).values.sort()) > 1:
            found = f"column {table.roles[role]!r} has several values ({', '.join(kinds.head(3))})"
            if is_target:
                fix = f"tell them apart with Dataset.from_log, or pool them with columns={{{role!r}: None}}"
                raise DataError(f"{found}; {fix}")
            table.note("pooled", len(kinds), f"{found}, and all of them count as {name!r}")
        table.roles.pop(role, None)
    rows = replace(_typed_rows(table), domain=domain and values.clean_name(domain))
    return _signals(name, rows, table, is_target)


def _typed_rows(table: Columns) -> Rows:
    ids = {role: table.ids(role) for role in _ID_ROLES if role in table}
    columns: dict[str, pl.Series | Indices] = {role: coded.codes for role, coded in ids.items()}
    if "timestamp" in table:
        columns["time"] = table.times()
    if "weight" in table:
        columns["weight"] = table.numbers(table["weight"]).cast(pl.Float32)
    if "rating" in table:
        columns["rating"] = _ratings(table).cast(pl.Float32)
    else:
        table.roles.pop("text", None)
    if "text" in table:
        text = values.as_text(table["text"])
        columns["text"] = (values.trimmed(text) if table.sheet.textual else text.str.strip_chars()).fill_null(
            ""
        )
    if "split" in table:
        columns["held_out"] = table.names("split").decoded().is_in(_HELD_OUT).fill_null(False)
    return Rows(pl.DataFrame(columns), {role: coded.values for role, coded in ids.items()})


def _ratings(table: Columns) -> pl.Series:
    column = table["rating"]
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        words = values.filled(column.unique()).drop_nulls()
        if len(words) and not values.booleans(words).has_nulls():
            return values.booleans(values.filled(column))
    return table.numbers(column)


def _groups(
    frame: pl.DataFrame, kinds: dict[str, Coded], table: Columns
) -> Iterator[tuple[tuple[str, ...], pl.DataFrame]]:
    for role, kind in kinds.items():
        if len(kind.values) > MAX_SIGNALS:
            found = f"column {table.roles[role]!r} has {len(kind.values):,} values, too many for a {role}"
            raise DataError(
                f"{found}; choose another with --column {role}=NAME, or none with --column {role}="
            )
    labelled = frame.with_columns(pl.Series(role, kind.codes) for role, kind in kinds.items())
    unnamed = 0
    for codes, part in labelled.partition_by(*kinds, as_dict=True, include_key=False).items():
        if NONE in codes:
            unnamed += len(part)
        else:
            yield tuple(kind.values[code] for kind, code in zip(kinds.values(), codes, strict=True)), part
    table.note("no-behaviour", unnamed, f"left out {{rows}} without a {' or '.join(kinds)}")


def _target_of(names: dict[tuple[str, ...], str], target: str | None, table: Columns) -> tuple[str, ...]:
    known = sorted(names.values())
    if target is None:
        if len(names) == 1:
            return next(iter(names))
        columns = " and ".join(repr(table.roles[role]) for role in ("domain", "behaviour") if role in table)
        raise DataError(
            f"there are several values in {columns}, so name the target with --target; {choices('', known)}"
        )
    asked = values.clean_name(str(target))
    matches = [key for key in names if asked in ("/".join(key), *key)]
    if len(matches) > 1:
        raise DataError(
            f"--target {target!r} fits several signals; {choices('', sorted(names[key] for key in matches))}"
        )
    if not matches:
        raise DataError(f"no row has the target {target!r}; {choices(asked, known)}")
    return matches[0]


def _signals(name: str, rows: Rows, table: Columns, is_target: bool) -> dict[str, Rows]:
    """The usable rows under `name`. Beside ratings, those without one are events of their own."""
    of = "" if name == TARGET else f" of {name!r}"
    frame = _leaving_out(rows.frame, pl.col("item") == NONE, table, "no-item", f"{of} without an item")
    frames = {name: frame}
    if "rating" in frame.columns:
        frame = _zeros_settled(frame, table)
        rated, unrated = (
            frame.filter(pl.col("rating").is_not_null()),
            frame.filter(pl.col("rating").is_null()),
        )
        events = name if rated.is_empty() else "unrated" if name == TARGET else f"{name}-unrated"
        if rated.is_empty() and len(unrated) and name == TARGET:
            table.note("unrated", len(unrated), "no row has a rating, so the target is events")
        elif len(rated):
            table.note("unrated", len(unrated), f"{{rows}}{of} without a rating became the events {events!r}")
        frames = {name: rated.drop("order", "weight", strict=False)}
        if len(unrated) or rated.is_empty():
            frames[events] = unrated.drop("rating", "text", strict=False)
    signals = {name: replace(rows, frame=_without_gaps(frame, name, table)) for name, frame in frames.items()}
    if is_target and signals[name].frame.is_empty():
        raise DataError("it has no usable rows; give a table with at least one user and item")
    return signals


def _leaving_out(frame: pl.DataFrame, unusable: pl.Expr, table: Columns, kind: str, why: str) -> pl.DataFrame:
    count = frame.select(unusable.sum()).item()
    table.note(kind, count, f"left out {{rows}}{why}")
    return frame.filter(~unusable) if count else frame


def _without_gaps(frame: pl.DataFrame, name: str, table: Columns) -> pl.DataFrame:
    """Drop the columns that say nothing about this signal, and fill the gaps in the others."""
    of = "" if name == TARGET else f" of {name!r}"
    if "weight" in frame.columns and frame["weight"].fill_null(0).ne(0).any():
        frame = _leaving_out(
            frame, pl.col("weight").eq_missing(0), table, "zero-weight", f"{of} with a weight of 0"
        )
        table.note(
            "no-weight", frame["weight"].null_count(), f"{{rows}}{of} without a weight got a weight of 1"
        )
        frame = frame.with_columns(pl.col("weight").fill_null(1))
    else:
        frame = frame.drop("weight", strict=False)
    nothing = {
        "time": pl.col("time").is_null(),
        "order": pl.col("order") == NONE,
        "text": pl.col("text") == "",
    }
    frame = frame.drop(
        column
        for column, gap in nothing.items()
        if column in frame.columns and frame.select(gap.all()).item()
    )
    if "time" in frame.columns and (undated := frame["time"].null_count()):
        table.note("no-time", undated, f"{{rows}}{of} without a timestamp got the earliest one")
        frame = frame.with_columns(pl.col("time").fill_null(strategy="min"))
    return frame


def _zeros_settled(frame: pl.DataFrame, table: Columns) -> pl.DataFrame:
    if table.conventions.zero == "unrated":
        return frame.with_columns(pl.col("rating").replace(0, None))
    if table.conventions.zero is None and _zero_stands_apart(frame["rating"]):
        found = (
            'a rating of 0 is by far the commonest and lies apart from the rest, so it may mean "not rated"'
        )
        raise DataError(f"{found}; say which with --zero unrated or --zero rating")
    return frame


def _zero_stands_apart(ratings: pl.Series) -> bool:
    if ratings.min() != 0:
        return False
    scale, counts = np.unique(ratings.drop_nulls().to_numpy(), return_counts=True)
    if len(scale) < 4 or counts[0] < max(10, 2 * counts[1:].max()):
        return False
    gap_above_zero = scale[1] > 1.5 * np.diff(scale[1:]).min()
    return bool(gap_above_zero or 2 * counts[1] < counts[1:].max())
