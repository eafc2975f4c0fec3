"""Timestamps in every usual spelling, as seconds since 1970. A time without a zone is taken as UTC."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime

import polars as pl

from borrow._utils.durations import DAY
from borrow.data.parsing.codes import extremes, on_distinct
from borrow.data.parsing.values import UnreadableError, as_text, filled
from borrow.errors import DataError

_SPREADSHEET_1970 = 25_569
_SPREADSHEET_DAYS = (29_221, 73_051)
"""1980 to 2100, as spreadsheets count days."""
_SECONDS_BELOW = 10**11
"""As seconds this is the year 5138, and as milliseconds 1973."""
_COMPACT = {"%Y%m%d%H%M%S": 10**10, "%Y%m%d%H%M": 10**8, "%Y%m%d": 10**4}
"""Dates written as one number, and the place of their year."""
_JULIAN_1970 = 2_440_587.5
_JULIAN_DAYS = (2_415_020, 2_488_070)
"""1900 to 2100, as SQLite's julianday() counts."""
_RECENT = 3 * 10**8
"""1979 in seconds. Between dates such as 20240305 and this lie only counts that are not calendar times."""
_ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?)?$"

_CLOCK = (
    r"(?i)(?:T|\bat |\b)(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])(?::(?<second>[0-6][0-9])(?:[.,]\d+)?)?"
    r"\s*(?:(?<half>[ap])\.?m\.?)?\s*(?:Z|UTC|GMT)?"
    r"\s*(?:(?<sign>[+-])(?<zone_hour>[01]?[0-9]):?(?<zone_minute>[0-5][0-9])?)?(?:\s*UTC)?"
)
_FILLER = r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|\bof\b"
_TWO_WAYS = r"^\d{1,2} \d{1,2} \d{4}$"
_ONE_WAY = ("%Y %m %d", "%Y %B %d", "%d %B %Y", "%B %d %Y")


def seconds(column: pl.Series, dates: str | None, textual: bool = False) -> pl.Series:
    """A column of timestamps, be they datetimes, counts or text."""
    if column.dtype in (pl.Date, pl.Datetime):
        # Databases write `infinity` as the largest count that the type holds.
        counts, endless = column.to_physical(), 2 ** (31 if column.dtype == pl.Date else 63) - 1
        if counts.count() and max(map(abs, extremes(counts))) >= endless:
            column = column.set(counts.is_in([endless, -endless]).fill_null(False), None)
        return column.dt.epoch("s")
    if column.dtype.is_numeric():
        return _from_count(column, textual)
    text = as_text(column)
    if (whole := text.cast(pl.Int64, strict=False)).null_count() == text.null_count():
        return _from_count(whole, textual)
    if (iso := _from_iso(text)).null_count() == text.null_count():
        return iso
    return on_distinct(text, lambda distinct: _from_spellings(filled(distinct), dates, textual))


def seconds_of(cells: Sequence[object], dates: str | None) -> list[int | None]:
    """Python values, read as `seconds` reads a column of them. The usual forms need no call into Polars."""
    usual = list(map(_usual_seconds, cells))
    if usual.count(None) == sum(cell is None for cell in cells):
        return usual
    text = [None if cell is None else str(cell) for cell in cells]
    return seconds(pl.Series("timestamp", text, pl.String), dates).to_list()


def _usual_seconds(cell: object) -> int | None:
    """Only for values that mean the same whatever else their column holds."""
    if isinstance(cell, str) and re.match(_ISO, cell):
        with suppress(ValueError):
            cell = datetime.fromisoformat(cell)
    if isinstance(cell, date):
        instant = cell if isinstance(cell, datetime) else datetime(cell.year, cell.month, cell.day)
        with suppress(ValueError):  # pandas's NaT
            return math.floor(instant.replace(tzinfo=instant.tzinfo or UTC).timestamp())
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        if 0 <= cell < _JULIAN_DAYS[0] or _RECENT <= cell < _SECONDS_BELOW:
            return int(cell)
        if 1000 * _RECENT <= cell < 100 * _SECONDS_BELOW:
            return int(cell) // 1000
    return None


def written_dates(text: pl.Series, dates: str | None) -> pl.Series:
    """Text in which every value is a calendar date, with or without a time of day."""
    clock = text.str.extract_groups(_CLOCK).struct.unnest()
    days = on_distinct(text.str.replace(_CLOCK, " "), lambda day: _days(day, dates))
    parsed = days * DAY + clock.select(_time_of_day()).to_series()
    if len(unread := text.filter(text.is_not_null() & parsed.is_null())):
        raise UnreadableError.first_of(unread, "a date such as 2022-03-05 14:30")
    return parsed


def _from_count(counts: pl.Series, textual: bool) -> pl.Series:
    counts = counts if counts.dtype.is_integer() else counts.cast(pl.Float64).fill_nan(None)
    if (whole := counts.cast(pl.Int64, strict=False)).null_count() > counts.null_count():
        raise UnreadableError.first_of(counts.filter(counts.is_not_null() & whole.is_null()), "a time")
    if whole.null_count() == len(whole):
        return whole
    low, high = extremes(whole)
    if textual and _SPREADSHEET_DAYS[0] <= low <= high <= _SPREADSHEET_DAYS[1]:
        return ((counts.cast(pl.Float64) - _SPREADSHEET_1970) * DAY).round().cast(pl.Int64)
    if counts.dtype.is_float() and _JULIAN_DAYS[0] <= low <= high <= _JULIAN_DAYS[1]:
        return ((counts - _JULIAN_1970) * DAY).round().cast(pl.Int64)
    given = whole
    for layout, year in _COMPACT.items():
        if 1900 * 10**4 <= low < 2100 * year and high >= 1900 * year:
            whole = _from_compact(given, layout, year).fill_null(whole)
    # Milli-, micro- and nanoseconds, value by value: one log may mix them.
    while (finer := (whole >= _SECONDS_BELOW) | (whole <= -_SECONDS_BELOW)).any():
        whole = whole // 1000 if finer.all() else (whole // 1000).zip_with(finer, whole)
    return whole


def _from_compact(counts: pl.Series, layout: str, year: int) -> pl.Series:
    """The counts that spell a date, if they are not part of a run of other counts. Null for the rest."""
    inside = counts.set(~counts.is_between(1900 * year, 2100 * year).fill_null(False), None)
    spelled = inside.cast(pl.String).str.to_datetime(layout, strict=False).dt.epoch("s")
    if spelled.count() <= inside.count() / 2 or counts.is_between(2100 * 10**4, _RECENT).any():
        return spelled.clear(len(spelled))
    if spelled.count() < inside.count():
        raise UnreadableError.first_of(inside.filter(spelled.is_null()).drop_nulls(), "a date")
    return spelled


def _from_iso(text: pl.Series) -> pl.Series:
    """The quick way for what machines write; null for anything else."""
    first = text.drop_nulls().head(1)
    if not first.str.contains(_ISO).all():
        return text.clear(len(text))
    time = f"{first[0][10]}%H:%M:%S%.f" if len(first[0]) > 10 else ""
    zone = "%#z" if first.str.contains(r"(Z|[+-]\d\d:\d\d)$").all() else ""
    parsed = text.str.to_datetime(f"%Y-%m-%d{time}{zone}", strict=False, cache=False).dt.epoch("s")
    # Polars would take the 05 of 05-03-22 for a year.
    return parsed.set((text.str.slice(4, 1) != "-").fill_null(False), None)


def _from_spellings(text: pl.Series, dates: str | None, textual: bool) -> pl.Series:
    counts = text.str.replace(r"^(\d+),(\d+)$", "$1.$2").cast(pl.Float64, strict=False)
    written = written_dates(text.set(counts.is_not_null(), None), dates)
    return written.fill_null(_from_count(counts, textual))


def _time_of_day() -> pl.Expr:
    def part(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)

    afternoon = pl.col("half").str.to_lowercase() == "p"
    hour = pl.when(afternoon.is_null()).then(part("hour")).otherwise(part("hour") % 12 + 12 * afternoon)
    zone = (part("zone_hour") * 60 + part("zone_minute")) * pl.when(sign="-").then(-1).otherwise(1)
    return pl.when(part("hour") <= 24).then((hour * 60 + part("minute") - zone) * 60 + part("second"))


def _days(text: pl.Series, dates: str | None) -> pl.Series:
    """Days since 1970, or null for what is no date."""
    words = (
        text.str.to_lowercase()
        .str.replace_all(_FILLER, "")
        .str.replace(r"(\d)(st|nd|rd|th)\b", "$1")
        .str.replace(r"\bsept\b", "sep")
        .str.replace_all(r"[\s,./-]+", " ")
        .str.strip_chars()
        .str.replace(r"^(\w{1,2}|[a-z]+) (\w+) ([0-6]\d)$", "$1 $2 20$3")
        .str.replace(r"^(\w{1,2}|[a-z]+) (\w+) ([7-9]\d)$", "$1 $2 19$3")
    )
    two_ways = words.str.contains(_TWO_WAYS)
    one_way = words.set(two_ways | ~words.str.contains(r"\d{4}"), None)
    days = [one_way.str.to_date(layout, strict=False) for layout in _ONE_WAY]
    days.append(_day_and_month(text, words.set(~two_ways, None), dates))
    return pl.select(pl.coalesce(days)).to_series().cast(pl.Int64)


def _day_and_month(text: pl.Series, words: pl.Series, dates: str | None) -> pl.Series:
    """Read dates such as 02/06/2022 in the one order that fits them all."""
    layouts = {"day-first": "%d %m %Y", "month-first": "%m %d %Y"}
    readings = [words.str.to_date(layouts[order], strict=False) for order in ([dates] if dates else layouts)]
    doubtful = text.filter(readings[0] != readings[-1])
    # No country writes the month first with dots.
    undotted = doubtful.filter(~doubtful.str.contains(r"\d\.\s*\d"))
    if len(undotted) and readings[0].null_count() == readings[-1].null_count():
        fix = "say which comes first with --dates day-first or --dates month-first"
        example = undotted[0].strip()
        raise DataError(
            f"day and month cannot be told apart in column {text.name!r}, as in {example!r}; {fix}"
        )
    return min(readings, key=pl.Series.null_count)
