"""From a path or a frame to a Polars frame with a header."""

import glob
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, TypeAlias
from urllib.parse import unquote

import numpy as np
import polars as pl

from borrow._utils.execution import reported
from borrow._utils.files import PRIVATE, Access
from borrow.errors import DataError
from borrow.io.databases import Database
from borrow.io.formats import read_file, read_stream, tables_among
from borrow.io.headers import Origin, Sheet
from borrow.io.nested import flattened
from borrow.io.passwords import without_passwords
from borrow.io.roles import Wanted, plain_name

STANDARD_INPUT = "-"
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class ArrowStream(Protocol):
    """Any frame that can hand over Arrow data, as pandas, PyArrow and DuckDB can."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Paths: TypeAlias = Sequence[str | os.PathLike[str]]
Source: TypeAlias = str | os.PathLike[str] | Paths | pl.DataFrame | pl.LazyFrame | ArrowStream
"""A file, folder or glob, or a list of them; `-` for standard input; a database's table or query, as in
`shop.sqlite#orders`; or a pandas, Polars or Arrow frame."""


@dataclass(frozen=True)
class _File:
    path: Path
    partitions: dict[str, str | None]
    """Columns that a warehouse wrote into folder names, as in `behaviour=view/`."""
    worksheet: str | None = None


def source_name(source: Source) -> str:
    """What to call a source in messages and saved models, which hold no paths."""
    if (paths := _paths(source)) is None:
        return "the frame"
    if paths == [STANDARD_INPUT]:
        return "standard input"
    if len(paths) == 1 and (database := Database.named_by(paths[0])):
        return database.name
    shared = os.path.commonpath([os.path.abspath(without_passwords(path)) for path in paths] or ["no file"])  # noqa: PTH100
    return Path(shared).name


def read_source(source: Source, wanted: Wanted, encoding: str | None) -> Sheet:
    if (paths := _paths(source)) is None:
        return _shaped(Sheet(_lazy_frame(source)), wanted)
    sheets: list[Sheet] = []
    skipped: list[str] = []
    for path in paths:
        if path == STANDARD_INPUT:
            sheets += read_stream(sys.stdin.buffer, "", wanted, encoding, skipped)
        elif (database := Database.named_by(path)) and not os.path.isdir(path):  # noqa: PTH112
            sheets.append(_shaped(Sheet(database.read().lazy()), wanted))
        else:
            files = _files(path, skipped, is_listed=isinstance(source, list | tuple))
            for file in reported("Reading", files, lambda file: file.path.stat().st_size):
                sheets += _read(file, wanted, encoding, skipped)
    return replace(_stacked(sheets), skipped_files=tuple(skipped))


def files_of(source: str | os.PathLike[str]) -> list[Path]:
    """The files of a folder or a glob, to be dealt into lists that are each a source."""
    return [file.path for file in _files(os.fspath(source), [])]


def access_of(source: Source) -> Iterator[Access]:
    """Who may read each file and folder. A database and standard input are private, and a frame is not."""
    for name in _paths(source) or ():
        if os.path.isdir(path := os.path.expanduser(name)):  # noqa: PTH111, PTH112  (a query may be long)
            yield Access.of(path)
        elif name == STANDARD_INPUT or Database.named_by(name):
            yield PRIVATE
            continue
        yield from map(Access.of, files_of(name))


def _paths(source: Source) -> list[str] | None:
    listed = source if isinstance(source, list | tuple) else [source]
    paths = [os.fspath(path) for path in listed if isinstance(path, str | os.PathLike)]
    return paths if len(paths) == len(listed) else None


def _files(name: str, skipped: list[str], is_listed: bool = False) -> list[_File]:
    """The local files that a name stands for. A name is never taken for a URL."""
    path = Path(os.path.expanduser(name))  # noqa: PTH111  (Path.expanduser raises on an unknown user)
    workbook, _, worksheet = str(path).rpartition("#")
    if path.is_dir():
        inside = (found.relative_to(path).as_posix() for found in path.rglob("*") if found.is_file())
        files = [_File(path / found, _partitions(Path(found))) for found in tables_among(inside, skipped)]
        if not files:
            raise DataError(f"the folder {name} holds no tables; name a CSV, Parquet or JSON Lines file")
        return files
    if path.exists():
        return [_File(path, _partitions(path) if is_listed else {})]
    if Path(workbook).is_file():
        return [_File(Path(workbook), {}, worksheet)]
    matches = map(Path, sorted(glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if files := [_File(match, _partitions(match)) for match in matches if match.is_file()]:
        return files
    fix = "give a local path, or a postgresql:// address as text" if ":/" in name else "check the path"
    raise DataError(f"there is no file {without_passwords(name)}; {fix}")


def _partitions(path: Path) -> dict[str, str | None]:
    pairs = (folder.partition("=") for folder in path.parent.parts if "=" in folder)
    return {column: None if value == _HIVE_NULL else unquote(value) for column, _, value in pairs}


def _read(file: _File, wanted: Wanted, encoding: str | None, skipped: list[str]) -> Iterator[Sheet]:
    for found in read_file(file.path, wanted, encoding, file.worksheet, skipped):
        sheet = _shaped(found, wanted, file.path.name)
        if not (present := sheet.frame.collect_schema()):
            continue
        added = {
            name: pl.lit(value, pl.String) for name, value in file.partitions.items() if name not in present
        }
        yield replace(sheet, frame=sheet.frame.with_columns(**added))


def _shaped(sheet: Sheet, wanted: Wanted, file: str = "") -> Sheet:
    """A typed table flattened, or reshaped from its layout. Text was reshaped as it was read."""
    frame, origins = sheet.frame, sheet.origins or (() if sheet.textual else (Origin(sheet.frame),))
    if not sheet.textual and wanted.reshape:
        table = frame.collect()
        frame = wanted.reshape(enumerate(table.iter_rows(), start=1), table.columns).lazy()
    elif not sheet.textual:
        frame = flattened(frame, wanted)
    return replace(sheet, frame=frame, origins=tuple(origin._replace(file=file) for origin in origins))


def _stacked(sheets: list[Sheet]) -> Sheet:
    """Several files as one table. Their columns may differ in order, letter case and type."""
    sheets = [sheet for sheet in sheets if sheet.frame.collect_schema()] or [Sheet(pl.LazyFrame())]
    if len(sheets) == 1:
        return sheets[0]
    spelled = {plain_name(name): name for name in sheets[0].frame.collect_schema()}
    frames = []
    for sheet in sheets:
        names = sheet.frame.collect_schema().names()
        # A nested field is in a file only if some record there has it.
        own = {plain_name(name): name for name in names}
        if odd := sorted(key for key in spelled.keys() ^ own.keys() if "." not in (spelled | own)[key]):
            raise DataError(f"only some of the files have the column {odd[0]!r}; name files of one kind")
        frames.append(sheet.frame.rename({name: spelled.get(plain_name(name), name) for name in names}))
    most_doubtful = max(sheets, key=lambda sheet: (sheet.textual, sheet.separator == ";"))
    return replace(
        most_doubtful,
        frame=pl.concat(frames, how="diagonal_relaxed"),
        origins=tuple(origin for sheet in sheets for origin in sheet.origins),
        title_rows=sum(sheet.title_rows for sheet in sheets),
        unit_rows=sum(sheet.unit_rows for sheet in sheets),
        guessed_encoding=next(filter(None, (sheet.guessed_encoding for sheet in sheets)), None),
    )


def _lazy_frame(frame: object) -> pl.LazyFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        # Columns are taken one at a time, and a query need not give its rows in the same order twice.
        return frame.lazy().collect().lazy()
    if (pandas := sys.modules.get("pandas")) and isinstance(frame, pandas.DataFrame):
        return _from_pandas(frame).lazy()
    if hasattr(frame, "__arrow_c_stream__"):
        return pl.DataFrame(frame).lazy()
    raise DataError(
        f"a {type(frame).__name__} is not a table; give a path or a pandas, Polars or Arrow frame"
    )


def _from_pandas(frame: Any) -> pl.DataFrame:
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    return pl.DataFrame([from_pandas_column(column).rename(str(name)) for name, column in frame.items()])


def from_pandas_column(column: Any) -> pl.Series:
    """Unlike `pl.from_pandas`, this needs no PyArrow and takes a mix of numbers and text."""
    if getattr(column.dtype, "storage", None) == "pyarrow":
        return pl.Series(column)
    if getattr(column.dtype, "tz", None) is not None:
        column = column.dt.tz_convert(None)
    if column.dtype.kind in "Mm" and hasattr(column.dtype, "str"):
        return pl.Series(column.to_numpy(f"{column.dtype.kind}8[us]"))
    if column.dtype.kind in "biuf" and hasattr(column.dtype, "str"):
        return pl.Series(column.to_numpy(), nan_to_null=True)
    cells = column.astype(object).where(column.notna(), None).tolist()
    return pl.Series([cell.tolist() if type(cell) is np.ndarray else cell for cell in cells], strict=False)
