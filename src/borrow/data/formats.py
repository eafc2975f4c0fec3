"""The file formats. A file's extension says which it is, and anything unknown is delimited text."""

import csv
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from itertools import islice
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO

import polars as pl

from borrow.data.roles import Wanted
from borrow.errors import DataError, choices

_PARQUET = (".parquet", ".pq")
_JSON_LINES = (".jsonl", ".ndjson")
_EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_COMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_TABLES = (*_PARQUET, *_JSON_LINES, *_EXCEL, ".json", ".csv", ".tsv", ".dat", ".zip")
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]

HEADER_WITHIN_ROWS = 100
MAX_COLUMNS = 10_000
MAX_FIRST_LINE = 1 << 20
MAX_EXPANSION = 200
"""How many times its own size an archive may expand to, once it is past `FREE_EXPANSION` bytes."""
FREE_EXPANSION = 256 << 20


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


def is_table(name: str) -> bool:
    """Whether a file found in a folder or an archive is data, and not a readme or a tool's marker."""
    path = PurePosixPath(name.lower())
    hidden = any(part.startswith((".", "_", "~$")) for part in path.parts)
    return not hidden and (path.with_suffix("") if path.suffix in _COMPRESSORS else path).suffix in _TABLES


def read_file(path: Path, wanted: Wanted, encoding: str | None, worksheet: str | None) -> Iterator[Sheet]:
    if path.suffix.lower() in _PARQUET:
        yield Sheet(pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False))
    elif path.suffix.lower() in _EXCEL:
        yield _excel(path.read_bytes(), wanted, worksheet)
    else:
        with path.open("rb") as stream:
            yield from read_stream(stream, path.name, wanted, encoding)


def read_stream(stream: IO[bytes], name: str, wanted: Wanted, encoding: str | None) -> Iterator[Sheet]:
    for inner, data in _unpacked(stream.read(), PurePosixPath(name.lower())):
        if inner.suffix in _PARQUET:
            yield Sheet(pl.scan_parquet(io.BytesIO(data)))
        elif inner.suffix in _EXCEL:
            yield _excel(data, wanted, None)
        elif inner.suffix in (*_JSON_LINES, ".json"):
            yield _json(_utf8(data, encoding)[0])
        else:
            yield _delimited(data, inner.suffix, wanted, encoding)


def _unpacked(data: bytes, name: PurePosixPath) -> Iterator[tuple[PurePosixPath, bytes]]:
    room = max(FREE_EXPANSION, MAX_EXPANSION * len(data))

    def expanded(stream: IO[bytes]) -> bytes:
        nonlocal room
        with stream, io.BytesIO() as whole:
            while block := stream.read(1 << 24):
                if (room := room - whole.write(block)) < 0:
                    raise DataError(f"it expands to over {MAX_EXPANSION} times its size; unpack it first")
            return whole.getvalue()

    try:
        if name.suffix in _COMPRESSORS:
            yield (
                name.with_suffix(""),
                expanded(import_module(_COMPRESSORS[name.suffix]).open(io.BytesIO(data))),
            )
        elif name.suffix == ".zip":
            archive = zipfile.ZipFile(io.BytesIO(data))
            members = sorted(member.filename for member in archive.infolist() if not member.is_dir())
            for member in members if len(members) == 1 else filter(is_table, members):
                yield PurePosixPath(member.lower()), expanded(archive.open(member))
        else:
            yield name, data
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        raise DataError(f"it cannot be unpacked ({error}); get a whole copy, or unpack it first") from error


def _utf8(data: bytes, encoding: str | None) -> tuple[bytes, str | None]:
    """The text in UTF-8 with Unix line ends, and its encoding if that was a guess."""
    guess = None
    if encoding is not None or not data.isascii() or b"\0" in data:
        from charset_normalizer import from_bytes

        match = from_bytes(data, cp_isolation=_ENCODINGS, threshold=1, preemptive_behaviour=False).best()
        name = encoding or (match.encoding if match else "utf_8")
        guess = None if encoding or name.startswith("utf") else name
        try:
            data = data.decode(name).removeprefix("\ufeff").encode()
        except UnicodeError:
            raise DataError("it is not text in a known encoding; name one with --encoding") from None
    return (data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data), guess


def _json(text: bytes) -> Sheet:
    if not text.strip():
        return Sheet(pl.LazyFrame())
    read = pl.read_json if text[:1024].lstrip().startswith(b"[") else pl.read_ndjson
    return Sheet(read(io.BytesIO(text), infer_schema_length=None).lazy())


def _delimited(data: bytes, suffix: str, wanted: Wanted, encoding: str | None) -> Sheet:
    text, guess = _utf8(data, encoding)
    if len(text) > MAX_FIRST_LINE and b"\n" not in text[:MAX_FIRST_LINE]:
        raise DataError(
            f"its first line is over {MAX_FIRST_LINE >> 20} MiB long; give a table with a row a line"
        )
    lines = text[:MAX_FIRST_LINE].decode(errors="ignore").split("\n")
    sample = "\n".join(lines[:-1] if len(text) > MAX_FIRST_LINE else lines)
    if not sample.strip():
        return Sheet(pl.LazyFrame())
    if suffix == ".dat" and "::" in lines[0]:
        separator, quote = "\x1f", None
        text, sample = text.replace(b"::", b"\x1f"), sample.replace("::", separator)
    else:
        separator, quote = _dialect(sample)
    quoting = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
    top = csv.reader(io.StringIO(sample[: csv.field_size_limit()]), delimiter=separator, quoting=quoting)
    width = max(map(len, islice(top, HEADER_WITHIN_ROWS)))
    if width > MAX_COLUMNS:
        raise DataError(f"it has over {MAX_COLUMNS:,} columns; give a table with one event or item a row")
    # A first line as wide as the table lets a title above the header be narrower.
    ruler = separator.join(map(str, range(width))).encode() + b"\n"
    cells = pl.read_csv(ruler + text, separator=separator, quote_char=quote, infer_schema=False)
    frame, headed = _under_header(cells, wanted)
    return Sheet(frame.lazy(), textual=True, headed=headed, separator=separator, guessed_encoding=guess)


def _dialect(sample: str) -> tuple[str, str | None]:
    """The separator and the quote, as DuckDB finds them."""
    import duckdb

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}
    sniff = "SELECT Delimiter, Quote FROM sniff_csv(?, all_varchar = true, null_padding = true)"
    with TemporaryDirectory() as folder, duckdb.connect(config=dict(offline)) as engine:
        path = Path(folder, "sample.csv")
        path.write_bytes(sample.encode())
        try:
            separator, quote = engine.execute(sniff, [str(path)]).fetchall()[0]
        except duckdb.Error as error:
            raise DataError("its separators or quotes are not consistent; save it again as CSV") from error
    return separator, '"' if quote == '"' or '"' not in sample else None


def _excel(data: bytes, wanted: Wanted, worksheet: str | None) -> Sheet:
    import fastexcel

    try:
        book = fastexcel.read_excel(data)
        if worksheet is not None and worksheet not in book.sheet_names:
            raise DataError(f"there is no such worksheet; {choices(worksheet, book.sheet_names)}")
        names = book.sheet_names if worksheet is None else [worksheet]
        grids = {
            name: pl.DataFrame(book.load_sheet(name, header_row=None, dtypes="string")) for name in names
        }
    except fastexcel.FastExcelError as error:
        raise DataError("it is not a whole workbook; save it again, or export it as CSV") from error
    filled = [name for name in names if not grids[name].is_empty()]
    fitting = [name for name in filled if _header_row(grids[name], wanted) is not None] or filled
    if len(fitting) > 1:
        raise DataError(f"several worksheets could be meant; name one as FILE#SHEET: {choices('', fitting)}")
    if not fitting:
        return Sheet(pl.LazyFrame())
    frame, headed = _under_header(grids[fitting[0]], wanted)
    return Sheet(frame.lazy(), textual=True, headed=headed)


def _top_rows(cells: pl.DataFrame) -> list[list[str]]:
    return [[(cell or "").strip() for cell in row] for row in cells.head(HEADER_WITHIN_ROWS).iter_rows()]


def _header_row(cells: pl.DataFrame, wanted: Wanted) -> int | None:
    """The first row that names the columns that are needed."""
    rows = _top_rows(cells)
    # In a bare list, the rows above an id that happens to read like a header are ids too.
    last = next((n for n, row in enumerate(rows) if any(row)), 0) if cells.width == 1 else len(rows)
    return next((n for n, row in enumerate(rows[: last + 1]) if wanted.is_header(row)), None)


def _under_header(cells: pl.DataFrame, wanted: Wanted) -> tuple[pl.DataFrame, bool]:
    """The data rows under their columns' names, and whether the file gave those names."""
    rows, at = _top_rows(cells), _header_row(cells, wanted)
    headed = at is not None or not wanted.needs_no_header(cells.width)
    if headed and at is None:
        # The fullest row stands in, so that the error about a missing column can list the others.
        at = max(range(len(rows)), key=lambda n: sum(map(bool, rows[n])))
    header = [""] * cells.width if at is None else rows[at]
    body = cells.rename(dict(zip(cells.columns, _distinct_names(header), strict=True)))
    body = body if at is None else body.slice(at + 1)
    empty = pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")
    # Looking at every cell is slow, and only a row that starts with a blank can be empty.
    first = body.to_series().fill_null("")
    suspects = ((first == "") | first.str.starts_with(" ") | first.str.starts_with("\t")).arg_true()
    blank = suspects.filter(body[suspects].select(empty).to_series())
    if at is not None:
        # Files that were joined end to end repeat their header.
        again = (first == (cells[at, 0] or "")).arg_true()
        same = pl.all_horizontal(pl.nth(n).eq_missing(cell) for n, cell in enumerate(cells.row(at)))
        blank = pl.concat([blank, again.filter(body[again].select(same).to_series())])
    return (body.filter(~pl.int_range(pl.len()).is_in(blank.implode())) if len(blank) else body), headed


def _distinct_names(header: Sequence[str]) -> list[str]:
    """A column without a name is called by its position. A repeated name still spells the same role."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, start=1):
        name = cell or str(position)
        while name in names:
            name += "_"
        names[name] = None
    return list(names)
