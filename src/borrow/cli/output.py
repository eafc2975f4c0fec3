"""Writing results to a file, a pipe or a terminal, where users' text must stay text."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING

from borrow._utils.files import check_writable, replacing
from borrow.cli.interrupts import discard
from borrow.errors import BorrowError

if TYPE_CHECKING:
    import polars as pl

_FORMATS = (".csv", ".parquet", ".jsonl")
_ROWS_ON_SCREEN = 200
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    """Text with its control characters spelled out. Print it with Rich's markup off, or as a `Text`."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def check_output(path: Path | None) -> None:
    """Refuse a destination that cannot work, before the work that would fill it."""
    if path is None:
        return
    check_writable(path)
    if path.suffix.lower() not in _FORMATS:
        raise BorrowError(
            f"cannot tell which format {path} should have; end its name in {', '.join(_FORMATS)}"
        )


def check_destination(path: Path | None, endings: Sequence[str]) -> None:
    """A mistyped name must not overwrite a log."""
    if path is not None:
        check_writable(path)
        if path.exists() and path.suffix.lower() not in endings:
            raise BorrowError(f"{path} exists and would be replaced; name a file that ends in {endings[0]}")


def write_frames(frames: Iterable["pl.DataFrame"], path: Path | None) -> None:
    """Stream at least one batch of one schema to `path`, whole or not at all, or else to standard output."""
    check_output(path)
    if path is not None:
        with replacing(path) as draft:
            _write_file(frames, draft, path.suffix.lower())
    elif sys.stdout.isatty():
        _show(iter(frames))
    else:
        try:
            sys.stdout.flush()
            _write_csv(frames, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        except BrokenPipeError:
            # The reader has had enough. Python flushes once more on exit, which must not fail again.
            discard(sys.stdout.fileno())


def write_answers(frames: Iterable["pl.DataFrame"], path: Path | None, model_id: str | None) -> None:
    """As `write_frames`, with a last column for `model_id` if there is one."""
    import polars as pl

    write_frames((own.with_columns(model_id=pl.lit(model_id)) if model_id else own for own in frames), path)


def _write_file(frames: Iterable["pl.DataFrame"], path: Path, suffix: str) -> None:
    if suffix == ".parquet":
        _write_parquet(frames, path)
        return
    with path.open("wb") as file:
        if suffix == ".csv":
            _write_csv(frames, file)
        else:
            file.writelines(frame.write_ndjson().encode() for frame in frames)


def _write_csv(frames: Iterable["pl.DataFrame"], file: IO[bytes]) -> None:
    import polars as pl

    from borrow.data.parsing.values import shielded

    for number, frame in enumerate(frames):
        flat = frame.with_columns(pl.col(pl.List(pl.String)).list.join("|"))
        safe = flat.with_columns(shielded(pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)))
        if number == 0:
            heads = pl.select(shielded(pl.lit(pl.Series(safe.columns)))).to_series()
            safe = safe.rename(dict(zip(safe.columns, heads, strict=True)))
        file.write(safe.write_csv(include_header=number == 0).encode())


def _write_parquet(frames: Iterable["pl.DataFrame"], path: Path) -> None:
    """Polars cannot append to a Parquet file, so batches wait beside the draft, and are streamed into it."""
    import polars as pl

    batches = []
    try:
        for number, frame in enumerate(frames):
            batches.append(path.with_stem(str(number)))
            frame.write_parquet(batches[-1], compression="lz4", statistics=False)
        pl.scan_parquet(batches, glob=False, hive_partitioning=False).sink_parquet(path)
    except pl.exceptions.ComputeError as error:
        if "os error" not in str(error):  # how Polars passes on a full disk
            raise
        raise OSError(str(error).partition("\n")[0]) from error


def _show(frames: Iterator["pl.DataFrame"]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    first = next(frames)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, dtype in first.schema.items():
        table.add_column(
            Text(plain(name)), justify="right" if dtype.is_numeric() else "left", overflow="fold"
        )
    for row in chain.from_iterable(frame.iter_rows() for frame in chain([first], frames)):
        if table.row_count == _ROWS_ON_SCREEN:
            Console().print(
                table, f"The first {_ROWS_ON_SCREEN} rows. For all, add -o FILE or a pipe.", highlight=False
            )
            return
        table.add_row(*(Text(_cell(value)) for value in row))
    Console().print(table)


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.5g}" if isinstance(value, float) else plain(value)
