"""The file formats. A file's extension says which it is, and anything unknown is delimited text."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import polars as pl

from borrow.errors import DataError
from borrow.io.archives import JSON_LINES, PARQUET, WORKBOOKS, unpacked
from borrow.io.delimited import read_delimited, utf8
from borrow.io.excel import read_workbook
from borrow.io.headers import Sheet
from borrow.io.limits import check_cells
from borrow.io.roles import Wanted

_JSON_KEY = re.compile(rb'[{,]\s*"([^"\\]{0,200})"\s*:')
_JSON_SAMPLE_BYTES = 1 << 20


def read_file(
    path: Path, wanted: Wanted, encoding: str | None, worksheet: str | None, skipped: list[str]
) -> Iterator[Sheet]:
    if path.suffix.lower() in PARQUET:
        yield Sheet(pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False))
    elif path.suffix.lower() in WORKBOOKS:
        yield read_workbook(path.read_bytes(), wanted, worksheet)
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
            yield read_workbook(data, wanted, None)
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
