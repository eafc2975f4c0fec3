"""A table or a query of a database, spelled `WHERE#WHAT`. Every connection is read-only."""

import re
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

import polars as pl

from borrow.errors import DataError
from borrow.io.headers import distinct_names
from borrow.io.limits import check_width

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SOURCE = re.compile(
    r"(?:(?P<server>postgres(?:ql)?(?:\+\w+)?://[^#]*)|(?P<file>.*?\.(?:sqlite3?|db3?|duckdb|ddb)))"
    r"(?:#(?P<what>.*))?",
    re.IGNORECASE | re.DOTALL,
)
_QUERY = re.compile(r"[\s(]*(--|/\*|(select|with|from|values)[\s(*])", re.IGNORECASE)
_SQLITE_MARK = b"SQLite format 3\0"
_SQLITE_QUOTED = re.compile(r"""'[^']*'|`[^`]*`|\[[^]]*]|--[^\n]*|/\*.*?\*/|"((?:[^"]|"")*)\"""", re.DOTALL)
_NOT_IN_POLARS = re.compile(
    r"\b(UNION\(|(INTERVAL|VARIANT|BIT|BIGNUM|VARINT|GEOMETRY|TIME WITH TIME ZONE)\b)"
)
_BATCH_ROWS = 100_000


@dataclass(frozen=True)
class Database:
    where: str = field(repr=False)
    """A server's address, which may hold a password, or a file."""
    what: str = field(repr=False)
    is_server: bool

    @classmethod
    def named_by(cls, source: str) -> Self | None:
        if not (found := _SOURCE.fullmatch(source)) or "://" in (found["file"] or ""):
            return None
        return cls(found["server"] or found["file"], (found["what"] or "").strip(), bool(found["server"]))

    @property
    def name(self) -> str:
        """What to call it: no address, and no query, since either may hold a secret."""
        place = "PostgreSQL" if self.is_server else Path(self.where).name
        if _QUERY.match(self.what):
            return f"the query of {place}"
        return f"{place}#{self.what}" if self.what and not self._is_cut_short else place

    @property
    def _is_cut_short(self) -> bool:
        """Whether the # that was taken for the address's end looks like part of a password."""
        return self.is_server and not _QUERY.match(self.what) and bool(re.search("[@#&]", self.what))

    def read(self) -> pl.DataFrame:
        if not self.what:
            raise DataError("it is a database; add #TABLE or #SELECT ... to say what to read")
        table = ".".join('"' + part.strip('"').replace('"', '""') + '"' for part in self.what.split("."))
        query = self.what.rstrip("; \t\r\n") if _QUERY.match(self.what) else f"SELECT * FROM {table}"
        if self.is_server:
            from borrow.io.postgres import read_postgres, unusable_address

            if self._is_cut_short:
                raise unusable_address()
            return read_postgres(self.where, query)
        if not (path := Path(self.where).expanduser().absolute()).is_file():
            raise DataError(f"there is no file {self.where}; check the path")
        # Both engines' files are often called .db.
        with path.open("rb") as file:
            is_sqlite = file.read(len(_SQLITE_MARK)) == _SQLITE_MARK
        return _sqlite(path, query) if is_sqlite else _duckdb(path, query)


def refusal(error: object) -> DataError:
    cause = str(error).strip().partition("\n")[0][:300]
    return DataError(f"it cannot be read ({cause}); check the database, and the table or query after the #")


def offline_duckdb(path: Path | None = None) -> "DuckDBPyConnection":
    """A connection that fetches no extension and changes no file."""
    import duckdb

    never = ("autoinstall_known_extensions", "autoload_known_extensions", "python_enable_replacements")
    if path is None:
        return duckdb.connect(config={**dict.fromkeys(never, False), "threads": 1})
    return duckdb.connect(str(path), read_only=True, config=dict.fromkeys(never, False))


def _duckdb(path: Path, query: str) -> pl.DataFrame:
    import duckdb

    try:
        with offline_duckdb(path) as connection:
            if [each.type for each in connection.extract_statements(query)] != [duckdb.StatementType.SELECT]:
                raise refusal("it is not one query")
            connection.execute("SET TimeZone = 'UTC'")
            result = connection.sql(query)
            check_width(len(result.columns))
            columns = enumerate(zip(distinct_names(result.columns), result.types, strict=True), start=1)
            cells = (
                duckdb.SQLExpression(_readable(f"#{n}", str(kind))).alias(name) for n, (name, kind) in columns
            )
            return pl.DataFrame(result.select(*cells))
    except duckdb.Error as error:
        raise refusal(error) from None


def _readable(column: str, kind: str) -> str:
    """A DuckDB column in a type that Polars has. An interval is its seconds, as from PostgreSQL."""
    if kind == "INTERVAL":
        return f"epoch({column})"
    if kind == "TIMESTAMP_S":
        return f"{column}::TIMESTAMP"
    return f"{column}::VARCHAR" if _NOT_IN_POLARS.search(kind) else column


def _backticked(quoted: re.Match[str]) -> str:
    """SQLite takes an unknown name in double quotes for text, and one in backticks for a mistake."""
    return quoted[0] if quoted[1] is None else "`" + quoted[1].replace('""', '"').replace("`", "``") + "`"


def _sqlite(path: Path, query: str) -> pl.DataFrame:
    import sqlite3

    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
            cursor = connection.execute(f"SELECT * FROM ({_SQLITE_QUOTED.sub(_backticked, query)}\n)")
            names = distinct_names([column[0] for column in cursor.description])
            batches = [pl.DataFrame(schema=dict.fromkeys(names, pl.Null))]
            while rows := cursor.fetchmany(_BATCH_ROWS):
                batches.append(
                    pl.DataFrame(dict(zip(names, map(_column, zip(*rows, strict=True)), strict=True)))
                )
    except sqlite3.Error as error:
        raise refusal(error) from None
    return pl.concat(batches, how="vertical_relaxed")


def _column(cells: tuple[object, ...]) -> pl.Series:
    """In SQLite each cell has a type of its own. Text holds any mix of them without loss."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds in ({int}, {float}, {str}, set()):
        return pl.Series(cells)
    if kinds == {int, float} and all(abs(cell) < 2**53 for cell in cells if isinstance(cell, int)):
        return pl.Series(cells, dtype=pl.Float64, strict=False)
    spelled = (
        cell.hex() if isinstance(cell, bytes) else cell if cell is None else str(cell) for cell in cells
    )
    return pl.Series(spelled, dtype=pl.String)
