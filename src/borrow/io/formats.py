"""Formats and archives. The extension says which it is, and anything unknown is delimited text."""

import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from functools import reduce
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import IO

import polars as pl

from borrow.errors import DataError, choices
from borrow.io.delimited import read_delimited, utf8
from borrow.io.headers import Sheet, header_row, sheet_of, top_rows
from borrow.io.json_text import read_json
from borrow.io.limits import blocks_of, check_cells, check_expansion, check_width, in_short_lines
from borrow.io.roles import Wanted

_EXTENT = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')

_PARQUET = (".parquet", ".pq")
_JSON_LINES = (".jsonl", ".ndjson")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_DAMAGED = (OSError, EOFError, RuntimeError, UnicodeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
"""What the standard library raises for a damaged archive."""

_HIDDEN = re.compile(r"(^|/)([._]|~\$)")
"""Tools' markers and lock files."""
_COMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_WITHOUT_LINES = (*_PARQUET, *_WORKBOOKS, ".json", ".zip")
_TABLES = (*_WITHOUT_LINES, *_JSON_LINES, ".csv", ".tsv", ".dat")


def read_file(
    path: Path, wanted: Wanted, encoding: str | None, worksheet: str | None, skipped: list[str]
) -> Iterator[Sheet]:
    if path.suffix.lower() in _PARQUET:
        yield Sheet(pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False))
    elif path.suffix.lower() in _WORKBOOKS:
        yield _workbook(path.read_bytes(), wanted, worksheet)
    else:
        with path.open("rb") as stream:
            yield from read_stream(stream, path.name, wanted, encoding, skipped)


def read_stream(
    stream: IO[bytes], name: str, wanted: Wanted, encoding: str | None, skipped: list[str]
) -> Iterator[Sheet]:
    for suffix, data in unpacked(stream, name, skipped):
        if suffix in _PARQUET:
            yield Sheet(pl.scan_parquet(io.BytesIO(data)))
        elif suffix in _WORKBOOKS:
            yield _workbook(data, wanted, None)
        elif suffix in (*_JSON_LINES, ".json"):
            yield read_json(utf8(data, encoding)[0], suffix)
        else:
            yield read_delimited(data, suffix, wanted, encoding)


def _workbook(data: bytes, wanted: Wanted, worksheet: str | None) -> Sheet:
    import fastexcel

    try:
        _check_workbook_size(data)
        book = fastexcel.read_excel(data)
        if worksheet is not None and worksheet not in book.sheet_names:
            raise DataError(f"there is no such worksheet; {choices(worksheet, book.sheet_names)}")
        grids = {}
        for name in book.sheet_names if worksheet is None else [worksheet]:
            sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            check_width(0 if wanted.reshape else sheet.width)
            grids[name] = pl.DataFrame(sheet)
    except (fastexcel.FastExcelError, *_DAMAGED) as error:
        raise DataError("it is not a whole workbook; save it again, or export it as CSV") from error
    filled = [name for name, grid in grids.items() if not grid.is_empty()]
    fitting = [name for name in filled if header_row(top_rows(grids[name]), wanted) is not None] or filled
    if len(fitting) > 1:
        raise DataError(f"several worksheets could be meant; name one as FILE#SHEET: {choices('', fitting)}")
    return sheet_of(grids[fitting[0]], wanted) if fitting else Sheet(pl.LazyFrame())


def _check_workbook_size(data: bytes) -> None:
    """All but the oldest workbooks are zip files, and a worksheet is read as one full grid."""
    if not data.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_expansion(len(data), sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            with archive.open(member) as xml:
                if extent := _EXTENT.search(xml.read(4096)):
                    width = reduce(lambda number, letter: 26 * number + letter - ord("@"), extent[1], 0)
                    check_cells(int(extent[2]), width, member.file_size)


def tables_among(names: Iterable[str], skipped: list[str]) -> list[str]:
    """Of the files in a folder or an archive, those that are data. The others join `skipped`."""
    visible = sorted(name for name in names if not _HIDDEN.search(name))
    tables = [name for name in visible if _uncompressed(name).suffix in _TABLES]
    tables = visible if len(visible) == 1 else tables
    skipped += sorted(set(visible) - set(tables))
    return tables


def unpacked(stream: IO[bytes], name: str, skipped: list[str]) -> Iterator[tuple[str, bytes]]:
    """The extension and the bytes of each table in a file."""
    if not name.lower().endswith((".zip", *_COMPRESSORS)):
        yield _whole(stream, name)
        return
    try:
        if not name.lower().endswith(".zip"):
            yield _whole(stream, name)
            return
        with zipfile.ZipFile(stream) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            # No member is read past the size that it declares.
            check_expansion(stream.seek(0, io.SEEK_END), sum(member.file_size for member in members))
            for member in tables_among((member.filename for member in members), skipped):
                with archive.open(member) as inner:
                    yield _whole(inner, member)
    except _DAMAGED as error:
        raise DataError(f"it cannot be unpacked ({error}); get a whole copy, or unpack it first") from error


def _uncompressed(name: str) -> PurePosixPath:
    path = PurePosixPath(name.lower())
    return path.with_suffix("") if path.suffix in _COMPRESSORS else path


def _whole(stream: IO[bytes], name: str) -> tuple[str, bytes]:
    if (suffix := _uncompressed(name).suffix) == ".zip":
        raise DataError("it holds an archive within an archive; unpack it first")
    compressor = _COMPRESSORS.get(PurePosixPath(name.lower()).suffix)
    blocks = blocks_of(stream) if compressor is None else _expanded(stream, compressor)
    with io.BytesIO() as whole:
        whole.writelines(blocks if suffix in _WITHOUT_LINES else in_short_lines(blocks))
        return suffix, whole.getvalue()


def _expanded(stream: IO[bytes], compressor: str) -> Iterator[bytes]:
    with import_module(compressor).open(stream) as plain:
        for block in blocks_of(plain):
            # Against what has been read so far, so that a large file is refused as soon as a small one.
            check_expansion(stream.tell(), plain.tell())
            yield block
