"""Reading a data set's original files, whose layout is known in advance."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tarfile import TarError

import polars as pl

from borrow._utils.files import PathLike
from borrow.errors import DataError

SEPARATOR = "\x1f"
"""Stands in for a separator that Polars cannot take. No title holds it."""

Schema = Mapping[str, type[pl.DataType]]


def existing_folder(folder: PathLike) -> Path:
    path = Path(os.path.expanduser(folder))  # noqa: PTH111  (Path.expanduser raises on an unknown user)
    if not path.is_dir():
        raise DataError(f"there is no folder {folder}; name the one that the data was unpacked into")
    return path


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong with one file into an error that names it."""
    try:
        yield
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror or error}") from error
    except (DataError, TarError, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0].partition("; ")[0]
        raise DataError(f"{path} is not as it was published ({cause}); get a whole copy") from error


def text_of(path: Path) -> bytes:
    """In UTF-8, whether the file still has the Latin-1 of the older sets or was converted since."""
    from borrow.io.delimited import utf8

    return utf8(path.read_bytes(), None)[0]


def table(text: bytes, schema: Schema, separator: str, quote: str | None = None) -> pl.DataFrame:
    """The rows of text without a header. Blank lines are skipped, and a short row ends in nulls."""
    header = separator.join(schema).encode() + b"\n"
    rows = pl.read_csv(header + text, schema=schema, separator=separator, quote_char=quote)
    return rows.filter(pl.any_horizontal(pl.all().is_not_null()))


def complete(rows: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    for name in columns:
        if rows[name].has_nulls():
            raise DataError(f"a row has no {name}")
    return rows
