"""A query's rows from PostgreSQL, copied out as CSV, which is far quicker than fetching them one by one."""

import io
import re
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from borrow.errors import DataError
from borrow.io.databases import refusal
from borrow.io.headers import distinct_names

if TYPE_CHECKING:
    from psycopg import Connection

_ADDRESS = re.compile(r"[^:]+://(?P<rest>([^@/?]*@)?[^@]*)")
_SESSION = "SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET extra_float_digits = 3"
_CONNECT_SECONDS = 10


class _Type(NamedTuple):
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


_LIST = _Type(
    "to_json(ARRAY(SELECT unnest({})::text))", lambda text: text.str.json_decode(pl.List(pl.String))
)
_FLOATS = _LIST._replace(read=lambda text: _LIST.read(text).cast(pl.List(pl.Float64)))
_TYPES = {
    **dict.fromkeys(("_float4", "_float8"), _FLOATS),
    **dict.fromkeys(("int2", "int4", "int8"), _Type("{}", lambda text: text.cast(pl.Int64))),
    **dict.fromkeys(("numeric", "money"), _Type("{}::numeric", _exact)),
    **dict.fromkeys(("date", "timestamp", "timestamptz"), _Type("{}::timestamp", _instants)),
    "float4": _Type("{}", lambda text: text.cast(pl.Float32)),
    "float8": _Type("{}", lambda text: text.cast(pl.Float64)),
    "bool": _Type("{}", lambda text: text == "t"),
    "interval": _Type("extract(epoch FROM {})", _exact),
    "bytea": _Type("encode({}, 'hex')"),
}


def unusable_address() -> DataError:
    """Says nothing of the address, in which no one can tell where the password ends."""
    form = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE#TABLE"
    return DataError(f"its address is not valid; percent-encode any of @ # / ? & % in the password of {form}")


def read_postgres(address: str, query: str) -> pl.DataFrame:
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
    raise refusal(cause.replace(options["password"], "***") if options.get("password") else cause)


def _options(address: str) -> dict[str, Any]:
    from psycopg import Error
    from psycopg.conninfo import conninfo_to_dict

    with suppress(Error, UnicodeError):
        if found := _ADDRESS.fullmatch(address):
            options = conninfo_to_dict(f"postgresql://{found['rest']}")
            # Without its @HOST, a password would be taken for a port, and quoted as a bad one.
            if re.fullmatch(r"[\d,]*", str(options.get("port", ""))):
                return options
    raise unusable_address()


def _copied(server: "Connection[Any]", query: str) -> pl.DataFrame:
    server.execute(_SESSION)
    # A prepared statement is a single one, so the query cannot end the read-only transaction.
    columns = (
        server.execute(f"SELECT * FROM ({query}\n) AS q LIMIT 0".encode(), prepare=True).description or []
    )
    known = server.execute(
        "SELECT oid, typname, typcategory = 'A' FROM pg_type WHERE oid = ANY(%s)",
        [[column.type_code for column in columns]],
    )
    by_code = {code: _TYPES.get(name, _LIST if is_array else _Type()) for code, name, is_array in known}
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
