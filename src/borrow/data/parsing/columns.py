"""One table in memory, with its columns known by their roles."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Self

import polars as pl

from borrow.data.ids import GROUPED_DIGITS
from borrow.data.parsing import timestamps as times
from borrow.data.parsing import values
from borrow.data.parsing.codes import Coded
from borrow.data.reading import Conventions, Note, TableReading, counted, noted
from borrow.data.tables import Source
from borrow.errors import DataError
from borrow.io.headers import Sheet
from borrow.io.limits import check_width
from borrow.io.roles import Wanted
from borrow.io.sources import read_source, source_name

_UNUSED_LISTED = 20
_PATTERN = re.compile(r"\*|\^.*\$", re.DOTALL)


class EmptyError(DataError):
    """A table has no rows."""


def blamed_on(source: Source) -> AbstractContextManager[None]:
    """Turn whatever goes wrong in reading `source` into one line that names it."""
    return blamed_as(source_name(source))


@contextmanager
def blamed_as(name: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise type(error)(f"{name}: {error}") from error.__cause__
    except (OSError, pl.exceptions.PolarsError) as error:
        cause = str(getattr(error, "strerror", None) or error).strip().partition("\n")[0][:200]
        fix = "check that it is whole, and in the format that its name says"
        raise DataError(f"{name}: it cannot be read ({cause}); {fix}") from error


@dataclass
class Columns:
    """A table's columns by role, typed on request, and notes on what was found in them."""

    source: str
    sheet: Sheet
    roles: dict[str, str]
    conventions: Conventions
    notes: list[Note] = field(default_factory=list)

    @classmethod
    def read(cls, source: Source, wanted: Wanted, conventions: Conventions) -> Self:
        sheet = read_source(source, wanted, conventions.encoding)
        check_width(len(sheet.frame.collect_schema()))
        # Polars would take such a name for a pattern that picks columns.
        patterns = {name: f"({name})" for name in sheet.frame.collect_schema() if _PATTERN.fullmatch(name)}
        sheet = replace(sheet, frame=sheet.frame.rename(patterns))
        if not (names := sheet.frame.collect_schema().names()):
            raise EmptyError("it is empty; give a table with a header and at least one row")
        table = cls(source_name(source), sheet, wanted.match(names, sheet.headed), conventions)
        if sheet.guessed_encoding:
            table.note(
                "encoding", 1, f"read as {sheet.guessed_encoding}; if names look wrong, give --encoding"
            )
        table.note("title", sheet.title_rows, "left out {rows} above the header")
        skipped = sheet.skipped_files
        files = f"{counted(len(skipped), 'file')} of no known format"
        table.note("skipped-files", len(skipped), f"left out {files}: {', '.join(skipped[:3])}")
        return table

    @property
    def others(self) -> list[str]:
        return [name for name in self.sheet.frame.collect_schema() if name not in self.roles.values()]

    def reading(self, others_used: bool = False) -> TableReading:
        return TableReading(
            self.source, self.roles, () if others_used else tuple(self.others[:_UNUSED_LISTED])
        )

    def note(self, kind: str, count: int, text: str) -> None:
        self.notes += noted(self.source, kind, count, text)

    def __len__(self) -> int:
        if self.sheet.kept is not None:
            return int(self.sheet.kept.sum())
        return int(self.sheet.frame.select(pl.len()).collect().item())

    def __contains__(self, role: str) -> bool:
        return role in self.roles

    def __getitem__(self, role: str) -> pl.Series:
        return self.column(self.roles[role])

    def column(self, name: str) -> pl.Series:
        """Read one column. Taking them one at a time keeps the peak of memory low."""
        column = self.sheet.frame.select(name).collect().to_series()
        return column if self.sheet.kept is None else column.filter(self.sheet.kept)

    def ids(self, role: str) -> Coded:
        def cleaned(ids: pl.Series) -> pl.Series:
            if ids.dtype == pl.String and (count := int(ids.str.contains(GROUPED_DIGITS).sum())):
                found = f"thousands separators in {counted(count, f'{role} id')} are ignored"
                self.note("grouped-digits", count, f"{found}: 1,000 and 1000 are one id")
            return values.clean_ids(ids, self.sheet.textual)

        return Coded.of(self[role], cleaned)

    def names(self, role: str) -> Coded:
        return Coded.of(self[role], values.clean_names)

    def numbers(self, column: pl.Series, dtype: type[pl.Float32 | pl.Float64] = pl.Float64) -> pl.Series:
        # Spreadsheets separate with semicolons where the comma is the decimal mark.
        return values.numbers(column, self.conventions.decimal, self.sheet.separator != ";", dtype)

    def times(self) -> pl.Series:
        return times.seconds(self["timestamp"], self.conventions.dates, self.sheet.textual)
