"""Finding the header in a grid of cells, as a text file or a workbook holds them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from borrow.io.roles import Wanted

HEADER_WITHIN_ROWS = 100
_TYPE_OR_UNIT = re.compile(
    r"(id|key|token|string|str|text|object|category|(var)?char|uuid|(u|big|small)?int|integer|long|number"
    r"|numeric|decimal|float|double|real|bool|boolean|date|time|datetime|timestamp)"
    r"(8|16|32|64| ?[(\[].+[)\]])?"
    r"|utc|epoch|unix|ms|s|sec|seconds|pcs|pieces|units?|count|stars|kg|eur|usd|gbp|[$€£%]"
    r"|[ymd]{2,4}[-/.][-/.: ymdhs]+|[(\[<][^\W\d].*[)\]>]|:?-{3,}:?",
    re.IGNORECASE,
)


class Origin(NamedTuple):
    """A file's rows before any was dropped or reshaped, in which to find a refused value."""

    frame: pl.LazyFrame
    unit: str = "row"
    first: int = 1
    """The number of the first row."""
    file: str = ""
    """Its name, where a table has several."""
    is_delimited: bool = False
    """If so, a cell that holds line ends takes up several lines."""


@dataclass(frozen=True)
class Sheet:
    """A table whose columns have names, but not yet roles."""

    frame: pl.LazyFrame
    textual: bool = False
    """Whether the format has no types, so that every cell is text."""
    headed: bool = True
    """If not, the columns are named by their position, from 1."""
    separator: str | None = None
    guessed_encoding: str | None = None
    title_rows: int = 0
    """How many rows above the header hold something."""
    unit_rows: int = 0
    """How many rows below a header gave its columns' types or units."""
    skipped_files: tuple[str, ...] = ()
    kept: pl.Series | None = None
    """The rows that count, if not all do."""
    origins: tuple[Origin, ...] = ()


def top_rows(cells: pl.DataFrame) -> list[list[str]]:
    return [[(cell or "").strip() for cell in row] for row in cells.head(HEADER_WITHIN_ROWS).iter_rows()]


def header_row(rows: Sequence[Sequence[str]], wanted: Wanted) -> int | None:
    """The first row that names the columns that are needed."""
    if wanted.bare_list and all(len(row) <= 1 for row in rows):
        # An id may spell a role, so a list's header counts only at the top, or after a title and a gap.
        starts = [n for n, row in enumerate(rows) if any(row) and (n == 0 or not any(rows[n - 1]))]
        return next((n for n in starts[:2] if wanted.heads_list(rows[n][0])), None)
    return next((n for n, row in enumerate(rows) if wanted.is_header(row)), None)


def sheet_of(cells: pl.DataFrame, wanted: Wanted, unit: str = "row", first: int = 1) -> Sheet:
    """The rows that hold data, under the names of their columns."""
    if wanted.reshape:
        frame = wanted.reshape(enumerate(cells.iter_rows(), start=first), None)
        return Sheet(frame.lazy(), textual=True, origins=(Origin(cells.lazy(), unit, first),))
    rows = top_rows(cells)
    at = header_row(rows, wanted)
    if at is None and not wanted.needs_no_header(cells.width):
        # The fullest row stands in, so that the error about a missing column can list the others.
        at = max(range(len(rows)), key=lambda n: sum(map(bool, rows[n])))
    header = [""] * cells.width if at is None else rows[at]
    body = cells.rename(dict(zip(cells.columns, distinct_names(header), strict=True)))
    origins = (Origin(body.lazy(), unit, first, is_delimited=unit == "line"),)
    has_units = at is not None and _gives_units(rows[at + 1 :])
    if at is not None:
        body = _without(body.slice(at + 1), cells.row(at))
        body = _without(body, cells.row(at + 1)) if has_units else body
    body = _without(body, [None] * cells.width)
    return Sheet(
        body.lazy(),
        textual=True,
        headed=at is not None,
        title_rows=sum(map(any, rows[: at or 0])),
        unit_rows=int(has_units),
        origins=origins,
    )


def _gives_units(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row holds only types or units, which are not values of their columns too."""
    filled = {n: cell for n, cell in enumerate(rows[0]) if cell.strip("-") or len(cell) > 1} if rows else {}
    if len(filled) < 2 or not all(map(_TYPE_OR_UNIT.fullmatch, filled.values())):
        return False
    first = min(filled)
    return not any(row[first] == filled[first] and row != rows[0] for row in rows)


def _without(body: pl.DataFrame, row: Sequence[str | None]) -> pl.DataFrame:
    """Drop every copy of a row: an empty one, or the header of files that were joined end to end."""
    cells = [(cell or "").strip() for cell in row]
    # Looking at every cell is slow, so the first column picks the suspects.
    first = body.to_series()
    starts_alike = first == row[0] if cells[0] else first < "!"
    suspects = starts_alike.fill_null(not cells[0]).arg_true()
    same = pl.all_horizontal(
        pl.nth(n).str.strip_chars().fill_null("") == cell for n, cell in enumerate(cells)
    )
    copies = suspects.filter(body[suspects].select(same).to_series())
    return (
        body.filter(~pl.int_range(pl.len()).is_in(copies.cast(pl.Int64).implode())) if len(copies) else body
    )


def distinct_names(header: Sequence[str]) -> list[str]:
    """A column without a name is called by its position. A repeated name still spells the same role."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, start=1):
        name = cell or str(position)
        while name in names:
            name += "_"
        names[name] = None
    return list(names)
