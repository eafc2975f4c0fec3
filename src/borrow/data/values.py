"""Cells as people write them: gaps, ids, names, numbers and yes or no."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from borrow.arrays import NONE, Indices, Mask
from borrow.data.ids import positions, tidy
from borrow.errors import DataError

_GAPS = ["", "NULL", "null", "None", "NaN", "nan", "NaT", "NA", "N/A", "n/a", "#N/A", "<NA>", r"\N"]
_DASHES = ["-", "--", "\N{EN DASH}", "\N{EM DASH}", "?"]
_FORMULA = r"'*[=+\-@\t\r]"
_DECORATION = r"[\s\p{Sc}%'\u2019]"
_YES = ("true", "yes", "y", "t", "like", "liked", "up", "wahr", "vrai")
_NO = ("false", "no", "n", "f", "dislike", "disliked", "down", "falsch", "faux")


class UnreadableError(DataError):
    """A value is not of the type that its column needs."""

    @classmethod
    def first_of(cls, values: pl.Series, needed: str) -> Self:
        fix = "correct it, leave its row out with --where, or choose another column with --column"
        return cls(f"{str(values[0])[:60]!r} in column {values.name!r} is not {needed}; {fix}")


@dataclass(frozen=True)
class Coded:
    """A column as the position of each row's value in `values`, or `NONE` for a gap.

    A long log has few distinct ids, so whatever is done to ids is done to `values` alone.
    """

    codes: Indices
    values: pl.Series

    @classmethod
    def of(cls, column: pl.Series, clean: Callable[[pl.Series], pl.Series]) -> Self:
        column = as_text(column) if column.dtype in (pl.Categorical, pl.Enum, pl.Null) else column
        column = column if column.dtype == pl.String else tidy(column)
        distinct = column.unique().drop_nulls()
        cleaned = clean(distinct)
        codes = positions(column, distinct)
        if cleaned.equals(distinct):
            return cls(codes, cleaned)
        values = cleaned.drop_nulls().unique()
        return cls(translated(codes, positions(cleaned, values)), values)

    def decoded(self) -> pl.Series:
        return self.values.gather(pl.Series(self.codes).replace(NONE, None))

    def used(self) -> pl.Series:
        """The values that some row has."""
        return self.values.filter(present([self.codes], len(self.values)))


def present(groups: Iterable[Indices], size: int) -> Mask:
    """Which of `size` indices occur in any of the arrays. `NONE` is ignored."""
    seen = np.zeros(size + 1, np.bool_)
    for indices in groups:
        seen[indices] = True
    return seen[:-1]


def translated(codes: Indices, table: Indices) -> Indices:
    """`table[codes]`, in which `NONE` stays `NONE`."""
    return np.append(table, np.int32(NONE))[codes]


def on_distinct(column: pl.Series, parse: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Parse each spelling once, in an order that does not depend on the rows'."""
    distinct = column.unique().drop_nulls().sort()
    return Coded(positions(column, distinct), parse(distinct)).decoded().rename(column.name)


def as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype == pl.Object:
        raise DataError(f"column {column.name!r} holds values of type {column.dtype}; give one value a cell")
    return column.cast(pl.String)


def shielded(text: pl.Expr) -> pl.Expr:
    """Text that a spreadsheet will not run as a formula. `trimmed` gives the original back."""
    return text.str.replace(f"^({_FORMULA})", "'$1")


def trimmed(text: pl.Series) -> pl.Series:
    """A text file's cells without spaces around them, marks for gaps, or guards against spreadsheets."""
    text = _without(text.str.strip_chars(), _GAPS)
    return text.str.replace(r'^="(.*)"$', "$1").str.replace(f"^'({_FORMULA})", "$1")


def filled(column: pl.Series) -> pl.Series:
    """Text that is about to be parsed, in which a lone dash is a gap too."""
    return _without(trimmed(as_text(column)), _DASHES)


def _without(text: pl.Series, gaps: list[str]) -> pl.Series:
    return text.set(text.is_in(gaps).fill_null(False), None)


def clean_ids(ids: pl.Series, textual: bool) -> pl.Series:
    if ids.dtype != pl.String:
        return tidy(ids)
    ids = trimmed(ids) if textual else _without(ids, [""])
    if textual and len(rounded := ids.filter(ids.str.contains(r"^[0-9]([.,][0-9]+)?[eE]\+[0-9]{2}$"))):
        fix = "export the file again with that column formatted as text"
        raise DataError(f"a spreadsheet has rounded an id in column {ids.name!r} to {rounded.min()!r}; {fix}")
    return tidy(ids)


def clean_name(name: str) -> str:
    """A behaviour's or domain's name, whatever its letter case and spacing."""
    return " ".join(name.lower().split())


def clean_names(names: pl.Series) -> pl.Series:
    text = _without(tidy(as_text(names).str.strip_chars()), ["", "NULL", r"\N"])
    return text.str.to_lowercase().str.replace_all(r"\s+", " ")


def booleans(text: pl.Series) -> pl.Series:
    """True or false where the text says so, and null elsewhere."""
    meanings = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)
    return text.str.to_lowercase().replace_strict(meanings, default=None, return_dtype=pl.Boolean)


def numbers(column: pl.Series, decimal: str | None, point_is_likely: bool) -> pl.Series:
    """A column as finite floats, with nulls for gaps."""
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        parsed = column.cast(pl.Float64).fill_nan(None)
    else:
        parsed = on_distinct(as_text(column), lambda text: _numbers(filled(text), decimal, point_is_likely))
    if len(endless := parsed.filter(parsed.abs() > np.finfo(np.float32).max)):
        raise UnreadableError.first_of(endless, "a finite number")
    return parsed


def _numbers(text: pl.Series, decimal: str | None, point_is_likely: bool) -> pl.Series:
    bare = (
        text.str.replace_all(_DECORATION, "")
        .str.replace("\N{MINUS SIGN}", "-")
        .str.replace(r"^\((.+)\)$|^(.+)-$", "-$1$2")
    )
    marks = {"point": (".", ","), "comma": (",", ".")}
    readings = [_with_marks(bare, *marks[name]) for name in ([decimal] if decimal else marks)]
    best = min(readings, key=pl.Series.null_count)
    if len(unread := text.filter(text.is_not_null() & best.is_null())):
        raise UnreadableError.first_of(unread, "a number")
    doubtful = text.filter(readings[0] != readings[-1])
    both_fit = readings[0].null_count() == readings[-1].null_count()
    if both_fit and len(doubtful) and (not point_is_likely or text.str.contains(",").any()):
        fix = "say which with --decimal point or --decimal comma"
        raise DataError(f"{doubtful[0]!r} in column {text.name!r} may be thousands or a fraction; {fix}")
    return best


def _with_marks(text: pl.Series, decimal: str, thousands: str) -> pl.Series:
    whole = f"[0-9]*|[1-9][0-9]{{0,2}}([{thousands}][0-9]{{2,3}})*[{thousands}][0-9]{{3}}"
    fits = text.str.contains(f"^[+-]?({whole})([{decimal}][0-9]*)?([eE][+-]?[0-9]+)?$")
    plain = text.str.replace_all(thousands, "", literal=True).str.replace(decimal, ".", literal=True)
    return plain.cast(pl.Float64, strict=False).set(~fits.fill_null(False), None)
