"""The Amazon review files of McAuley's lab, in their 2014, 2018 and 2023 editions. A file is one category."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from borrow._utils.files import PathLike
from borrow.errors import DataError
from borrow.papers.readers.originals import Schema, complete, reading, table

_BYTES_AT_ONCE = 16 << 20
_LONGEST_LINE = 4 << 20
_GZIP_MARK = b"\x1f\x8b"
_ROLES = ("user", "item", "rating", "timestamp")
_ASIN_LENGTH = 10
_SECONDS_BELOW = 10**11
"""Amazon opened long after this many milliseconds, and this many seconds are centuries away."""


@dataclass(frozen=True)
class _Fields:
    """What an edition's JSON calls them."""

    user: str
    item: str
    rating: str
    timestamp: str
    text: str


_JSON_LAYOUTS = (
    _Fields("reviewerID", "asin", "overall", "unixReviewTime", "reviewText"),
    # In 2023 `asin` is one colour or size, and `parent_asin` the product.
    _Fields("user_id", "parent_asin", "rating", "timestamp", "text"),
    _Fields("user_id", "parent_asin", "rating", "sort_timestamp", "text"),
)
_HEADER_OF_2023 = re.compile(rb"user_id,parent_asin,rating,timestamp(,history)?\s*")
_ROW_WITHOUT_HEADER = re.compile(rb"(\w+),(\w+),[\d.]+,\d+\s*")


def read_amazon(
    files: PathLike | Mapping[str, PathLike], where: pl.Expr | None = None, text: bool = True
) -> pl.DataFrame:
    """A log of user, item, rating, timestamp and any text, for `Dataset.from_log`.

    Args:
        files: One file of reviews or of ratings, gzipped or plain. Or several by name, as in
            `{"books": ..., "movies": ...}`: the names become the column `domain`.
        where: Keeps only some rows of each file as they are read, as in `pl.col("rating") > 3`.
        text: Whether to read the reviews, which are most of a file.
    """
    if not isinstance(files, Mapping):
        return pl.concat(rows if where is None else rows.filter(where) for rows in stream_amazon(files, text))
    if not files:
        raise DataError("no files were named; give one for each domain, as in {'books': 'Books_5.json.gz'}")
    for file in files.values():
        _existing(file)  # a typo in the last should not wait for the others to be read
    logs = (read_amazon(file, where, text).with_columns(domain=pl.lit(name)) for name, file in files.items())
    return pl.concat(logs, how="diagonal")


def stream_amazon(file: PathLike, text: bool = True) -> Iterator[pl.DataFrame]:
    """The rows of `read_amazon`, from 16 MiB of the unpacked file at a time."""
    return _batches(_existing(file), text)


def _existing(file: PathLike) -> Path:
    path = Path(os.path.expanduser(file))  # noqa: PTH111  (Path.expanduser raises on an unknown user)
    if not path.is_file():
        raise DataError(f"there is no file {file}; name one category's reviews, such as Books_5.json.gz")
    return path


def _batches(path: Path, text: bool) -> Iterator[pl.DataFrame]:
    with reading(path):
        blocks = _blocks(path)
        first = next(blocks, b"").removeprefix(codecs.BOM_UTF8).lstrip()
        parse, first = _layout(first, text)
        yield _tidy(parse(first))
        yield from map(_tidy, map(parse, blocks))


def _blocks(path: Path) -> Iterator[bytes]:
    """Whole lines. Browsers often unpack a download and leave its name, so the content decides."""
    with path.open("rb") as raw:
        stream = gzip.GzipFile(fileobj=raw) if raw.peek().startswith(_GZIP_MARK) else raw
        try:
            while block := stream.read(_BYTES_AT_ONCE) + stream.readline(_LONGEST_LINE):
                if not block.isspace():
                    yield block
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise DataError("its gzip stream is cut short or damaged") from error


def _layout(block: bytes, text: bool) -> tuple[Callable[[bytes], pl.DataFrame], bytes]:
    """How to parse a file that starts so, and that start without any header."""
    line, _, rest = block.partition(b"\n")
    if line.startswith(b"{"):
        keys = {key.decode() for key in re.findall(rb'"(\w+)"\s*:', line)}
        for fields in _JSON_LAYOUTS:
            if {fields.user, fields.item, fields.rating, fields.timestamp} <= keys:
                return partial(_reviews, fields, text), block
    elif header := _HEADER_OF_2023.fullmatch(line):
        return partial(_ratings, [*_ROLES, "history"] if header[1] else list(_ROLES)), rest
    elif row := _ROW_WITHOUT_HEADER.fullmatch(line):
        # No header says that 2018 has the item first and 2014 the user, but a user's id is longer.
        is_item = [len(cell) == _ASIN_LENGTH for cell in row.groups()]
        if is_item[0] != is_item[1]:
            return partial(_ratings, ["item", "user", *_ROLES[2:]] if is_item[0] else list(_ROLES)), block
    raise DataError("its first line fits no edition's reviews or ratings, and metadata is not read")


def _reviews(fields: _Fields, text: bool, block: bytes) -> pl.DataFrame:
    kinds = _schema([*_ROLES, *["text"] * text])
    schema = {getattr(fields, role): kind for role, kind in kinds.items()}
    return pl.read_ndjson(io.BytesIO(block), schema=schema).rename(dict(zip(schema, kinds, strict=True)))


def _ratings(columns: list[str], block: bytes) -> pl.DataFrame:
    return table(block, _schema(columns), ",").select(_ROLES)


def _schema(columns: list[str]) -> Schema:
    numbers: Schema = {"rating": pl.Float32, "timestamp": pl.Int64}
    return {name: numbers.get(name, pl.String) for name in columns}


def _tidy(rows: pl.DataFrame) -> pl.DataFrame:
    time = pl.col("timestamp")
    milliseconds = pl.when(time < _SECONDS_BELOW).then(1_000 * time).otherwise(time)
    rows = rows.with_columns(
        pl.col("user", "item").str.strip_chars(),
        pl.col("rating").fill_nan(None),
        timestamp=milliseconds.cast(pl.Datetime("ms")),
    )
    return complete(rows, _ROLES[:3])
