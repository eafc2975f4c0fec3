"""The file formats. A file's extension says which it is, and anything unknown is delimited text."""

import io
import re
import zipfile
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import IO

import polars as pl

from borrow.errors import DataError, choices
from borrow.io.archives import DAMAGED, JSON_LINES, PARQUET, WORKBOOKS, unpacked
from borrow.io.delimited import read_delimited, utf8
from borrow.io.headers import Sheet, header_row, sheet_of, top_rows
from borrow.io.limits import check_cells, check_expansion, check_width
from borrow.io.roles import Wanted

_JSON_KEY = re.compile(rb'[{,]\s*"([^"\\]{0,200})"\s*:')
_JSON_SAMPLE_BYTES = 1 << 20

_EXTENT = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')


def read_file(
    path: Path, wanted: Wanted, encoding: str | None, worksheet: str | None, skipped: list[str]
) -> Iterator[Sheet]:
    if path.suffix.lower() in PARQUET:
        yield Sheet(pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False))
    elif path.suffix.lower() in WORKBOOKS:
        yield _workbook(path.read_bytes(), wanted, worksheet)
    else:
        with path.open("rb") as stream:
            yield from read_stream(stream, path.name, wanted, encoding, skipped)


def read_stream(
    stream: IO[bytes], name: str, wanted: Wanted, encoding: str | None, skipped: list[str]
) -> Iterator[Sheet]:
    for suffix, data in unpacked(stream, name, skipped):
        if suffix in PARQUET:
            yield Sheet(pl.scan_parquet(io.BytesIO(data)))
        elif suffix in WORKBOOKS:
            yield _workbook(data, wanted, None)
        elif suffix in (*JSON_LINES, ".json"):
            yield _json(utf8(data, encoding)[0])
        else:
            yield read_delimited(data, suffix, wanted, encoding)


def _json(text: bytes) -> Sheet:
    if not text or text.isspace():
        return Sheet(pl.LazyFrame())
    # Every key becomes a column of every row, so the keys at the start are counted first.
    keys = set(_JSON_KEY.findall(text, endpos=_JSON_SAMPLE_BYTES))
    check_cells(text.count(b"{"), len(keys), 10 * len(text))
    read = pl.read_json if text[:1024].lstrip().startswith(b"[") else pl.read_ndjson
    try:
        return Sheet(read(io.BytesIO(text), infer_schema_length=None).lazy())
    except pl.exceptions.ComputeError as error:
        cause = str(error).partition("\n")[0][:200]
        fix = "give whole objects, with null for NaN and no comments or trailing commas"
        raise DataError(f"it cannot be read as JSON ({cause}); {fix}") from error


def _workbook(data: bytes, wanted: Wanted, worksheet: str | None) -> Sheet:
    import fastexcel

    try:
        _check_workbook_size(data)
        book = fastexcel.read_excel(data)
        if worksheet is not None and worksheet not in book.sheet_names:
            raise DataError(f"there is no such worksheet; {choices(worksheet, book.sheet_names)}")
        grids = {}
        for name in book.sheet_names if worksheet is None else [worksheet]:
            sheet = book.load_sheet(name, header_row=None, dtypes="string")
            check_width(sheet.width)
            grids[name] = pl.DataFrame(sheet)
    except (fastexcel.FastExcelError, *DAMAGED) as error:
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
