"""A table or a query of a database, spelled `WHERE#WHAT`. Every connection is read-only."""

import io
import re
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import polars as pl

from borrow.errors import DataError
from borrow.io.headers import distinct_names
from borrow.io.limits import check_width

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection
    from psycopg import Connection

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

_ADDRESS = re.compile(r"[^:]+://(?P<rest>([^@/?]*@)?[^@]*)")
_SESSION = "SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET extra_float_digits = 3"
_CONNECT_SECONDS = 10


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
            if self._is_cut_short:
                raise _unusable_address()
            return _postgres(self.where, query)
        if not (path := Path(self.where).expanduser().absolute()).is_file():
            raise DataError(f"there is no file {self.where}; check the path")
        # Both engines' files are often called .db.
        with path.open("rb") as file:
            is_sqlite = file.read(len(_SQLITE_MARK)) == _SQLITE_MARK
        return _sqlite(path, query) if is_sqlite else _duckdb(path, query)


def _read_error(error: object) -> DataError:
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
                raise _read_error("it is not one query")
            connection.execute("SET TimeZone = 'UTC'")
            result = connection.sql(query)
            check_width(len(result.columns))
            columns = enumerate(zip(distinct_names(result.columns), result.types, strict=True), start=1)
            cells = (
                duckdb.SQLExpression(_readable(f"#{n}", str(kind))).alias(name) for n, (name, kind) in columns
            )
            return pl.DataFrame(result.select(*cells))
    except duckdb.Error as error:
        raise _read_error(error) from None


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
        raise _read_error(error) from None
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


def _unusable_address() -> DataError:
    """Says nothing of the address, in which no one can tell where the password ends."""
    form = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE#TABLE"
    return DataError(f"its address is not valid; percent-encode any of @ # / ? & % in the password of {form}")


def _postgres(address: str, query: str) -> pl.DataFrame:
    try:
        import psycopg
    except ImportError:
        raise DataError('reading PostgreSQL needs psycopg; in the clone, run: pip install ".[db]"') from None
    options = _options(address)
    try:
        with psycopg.connect(
            **{"connect_timeout": _CONNECT_SECONDS, **options, "client_encoding": "UTF8"}
        ) as server:
            server.read_only = True
            return _copied(server, query)
    except (psycopg.Error, UnicodeError) as error:
        cause = str(error)
    # Raised out here, the error keeps no hold on the driver's, which knows the password.
    raise _read_error(cause.replace(options["password"], "***") if options.get("password") else cause)


def _options(address: str) -> dict[str, Any]:
    from psycopg import Error
    from psycopg.conninfo import conninfo_to_dict

    with suppress(Error, UnicodeError):
        if found := _ADDRESS.fullmatch(address):
            options = conninfo_to_dict(f"postgresql://{found['rest']}")
            # Without its @HOST, a password would be taken for a port, and quoted as a bad one.
            if re.fullmatch(r"[\d,]*", str(options.get("port", ""))):
                return options
    raise _unusable_address()


class _PostgresType(NamedTuple):
    """How the server is to write a value, and how that text is read."""

    written: str = "{}::text"
    read: Callable[[pl.Series], pl.Series] = pl.Series.clone


def _exact(text: pl.Series) -> pl.Series:
    """Whole numbers keep every digit, since they may be ids."""
    digits = text.replace("NaN", None).str.replace(r"\.0+$", "")
    if not digits.str.contains(r"^-?\d+$").all():
        return text.cast(pl.Float64)
    whole = digits.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == digits.null_count() else digits


def _instants(text: pl.Series) -> pl.Series:
    return text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)


_LIST = _PostgresType(
    "to_json(ARRAY(SELECT unnest({})::text))", lambda text: text.str.json_decode(pl.List(pl.String))
)
_FLOATS = _LIST._replace(read=lambda text: _LIST.read(text).cast(pl.List(pl.Float64)))
_POSTGRES_TYPES = {
    **dict.fromkeys(("_float4", "_float8"), _FLOATS),
    **dict.fromkeys(("int2", "int4", "int8"), _PostgresType("{}", lambda text: text.cast(pl.Int64))),
    **dict.fromkeys(("numeric", "money"), _PostgresType("{}::numeric", _exact)),
    **dict.fromkeys(("date", "timestamp", "timestamptz"), _PostgresType("{}::timestamp", _instants)),
    "float4": _PostgresType("{}", lambda text: text.cast(pl.Float32)),
    "float8": _PostgresType("{}", lambda text: text.cast(pl.Float64)),
    "bool": _PostgresType("{}", lambda text: text == "t"),
    "interval": _PostgresType("extract(epoch FROM {})", _exact),
    "bytea": _PostgresType("encode({}, 'hex')"),
}


def _copied(server: "Connection[Any]", query: str) -> pl.DataFrame:
    """Copy the rows out as CSV, which is far quicker than fetching them one by one."""
    server.execute(_SESSION)
    # A prepared statement is a single one, so the query cannot end the read-only transaction.
    columns = (
        server.execute(f"SELECT * FROM ({query}\n) AS q LIMIT 0".encode(), prepare=True).description or []
    )
    known = server.execute(
        "SELECT oid, typname, typcategory = 'A' FROM pg_type WHERE oid = ANY(%s)",
        [[column.type_code for column in columns]],
    )
    by_code = {
        code: _POSTGRES_TYPES.get(name, _LIST if is_array else _PostgresType())
        for code, name, is_array in known
    }
    types = {f"c{n}": by_code[column.type_code] for n, column in enumerate(columns)}
    written = ", ".join(f"{kind.written.format(name)} AS {name}" for name, kind in types.items())
    copying = (
        f"COPY (SELECT {written} FROM ({query}\n) AS q({', '.join(types)})) TO STDOUT (FORMAT CSV, HEADER)"
    )
    with server.cursor().copy(copying.encode()) as rows, io.BytesIO() as text:
        text.writelines(rows)
        cells = pl.read_csv(text.getvalue(), infer_schema=False)
    names = distinct_names([column.name for column in columns])
    return pl.DataFrame({name: types[cell.name].read(cell) for name, cell in zip(names, cells, strict=True)})
