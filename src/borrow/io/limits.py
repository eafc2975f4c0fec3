"""Limits, well above real use, that stop a wrong or damaged file before it fills the memory."""

import re
from collections.abc import Iterable, Iterator
from typing import IO

from borrow.errors import DataError

MAX_LINE_BYTES = 16 << 20
MAX_COLUMNS = 10_000
MAX_DEPTH = 32
"""Of records and lists within each other."""
MAX_EXPANSION = 200
"""How many times its own size an archive may expand to, once it is past `FREE_EXPANSION` bytes."""
FREE_EXPANSION = 256 << 20
FREE_CELLS = 20_000_000
"""Beyond this many cells, a table must take up a byte for each, as one that is not nearly all gaps does."""

_BLOCK_BYTES = 1 << 20
_LINE_END = re.compile(rb"[\r\n]")


class ShapeError(DataError):
    """A table is refused for a reason that another layout would explain."""


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise DataError(f"it is nested over {MAX_DEPTH} levels deep; export the fields that are needed")


def check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise ShapeError(f"it has over {MAX_COLUMNS:,} columns; give a table with one event or item a row")


def check_cells(n_rows: int, n_columns: int, n_bytes: int) -> None:
    check_width(n_columns)
    if n_rows * n_columns > max(FREE_CELLS, n_bytes):
        found = f"it spans {n_rows:,} rows and {n_columns:,} columns, nearly all empty"
        raise ShapeError(f"{found}; remove the cells that lie outside the table")


def check_expansion(n_packed: int, n_unpacked: int) -> None:
    if n_unpacked > max(FREE_EXPANSION, MAX_EXPANSION * n_packed):
        raise DataError(f"it expands to over {MAX_EXPANSION} times its size; unpack it, or save it as CSV")


def blocks_of(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: stream.read(_BLOCK_BYTES), b"")


def in_short_lines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Pass blocks on until a line is too long."""
    length = 0
    for block in blocks:
        end = _LINE_END.search(block)
        if (length := length + (end.start() if end else len(block))) > MAX_LINE_BYTES:
            raise DataError(f"a line is over {MAX_LINE_BYTES >> 20} MiB long; give a table with a row a line")
        if end:
            length = len(block) - 1 - max(block.rfind(b"\n"), block.rfind(b"\r"))
        yield block
