"""The contents of a file, unpacked if its name says so, and within the limits."""

import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import PurePosixPath
from typing import IO

from borrow.errors import DataError
from borrow.io.limits import blocks_of, check_expansion, in_short_lines

PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
DAMAGED = (OSError, EOFError, RuntimeError, UnicodeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
"""What the standard library raises for a damaged archive."""

_HIDDEN = re.compile(r"(^|/)([._]|~\$)")
"""Tools' markers and lock files."""
_COMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_WITHOUT_LINES = (*PARQUET, *WORKBOOKS, ".json", ".zip")
_TABLES = (*_WITHOUT_LINES, *JSON_LINES, ".csv", ".tsv", ".dat")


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
    except DAMAGED as error:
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
