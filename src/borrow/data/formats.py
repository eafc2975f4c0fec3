"""The file formats. A file's extension says which it is, and anything unknown is delimited text."""

import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import IO

import polars as pl

from borrow.data.delimited import read_delimited, utf8
from borrow.data.roles import Wanted
from borrow.data.sheets import Sheet, header_row, sheet_of, top_rows
from borrow.errors import DataError, choices

_PARQUET = (".parquet", ".pq")
_JSON_LINES = (".jsonl", ".ndjson")
_EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_COMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_TABLES = (*_PARQUET, *_JSON_LINES, *_EXCEL, ".json", ".csv", ".tsv", ".dat", ".zip")

MAX_EXPANSION = 200
"""How many times its own size an archive may expand to, once it is past `FREE_EXPANSION` bytes."""
FREE_EXPANSION = 256 << 20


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
            yield _json(utf8(data, encoding)[0])
        else:
            yield read_delimited(data, inner.suffix, wanted, encoding)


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


def _json(text: bytes) -> Sheet:
    if not text.strip():
        return Sheet(pl.LazyFrame())
    read = pl.read_json if text[:1024].lstrip().startswith(b"[") else pl.read_ndjson
    return Sheet(read(io.BytesIO(text), infer_schema_length=None).lazy())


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
    fitting = [name for name in filled if header_row(top_rows(grids[name]), wanted) is not None] or filled
    if len(fitting) > 1:
        raise DataError(f"several worksheets could be meant; name one as FILE#SHEET: {choices('', fitting)}")
    if not fitting:
        return Sheet(pl.LazyFrame())
    return sheet_of(grids[fitting[0]], wanted)
