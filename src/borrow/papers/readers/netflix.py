"""The Netflix Prize ratings. A line such as `17:` names a film, and `user,stars,date` lines follow it."""

import re
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import polars as pl

from borrow._utils.files import PathLike
from borrow.errors import DataError
from borrow.papers.readers.films import RatedFilms
from borrow.papers.readers.originals import (
    SEPARATOR,
    Schema,
    complete,
    existing_folder,
    reading,
    table,
    text_of,
)

_BYTES_AT_ONCE = 16 << 20
_LONGEST_LINE = 256
_LAYOUTS = ("combined_data_*.txt", "training_set/mv_*.txt", "mv_*.txt", "training_set.tar")
_LINES: Schema = {"first": pl.String, "rating": pl.Float32, "timestamp": pl.Date}
_TITLES: Schema = {"item": pl.Int32, "year": pl.String, "title": pl.String}


def read_netflix(folder: PathLike, where: pl.Expr | None = None) -> RatedFilms:
    """Read the ratings, and the titles if they are there. All 100 million ratings take 1.6 GB.

    Args:
        folder: Holds `combined_data_*.txt`, or `training_set` as a folder or a tar file.
        where: Keeps only some ratings as they are read, as in `pl.col("user") % 100 == 0`.
    """
    titles = _titles(existing_folder(folder))
    batches = [rows if where is None else rows.filter(where) for rows in stream_netflix(folder)]
    return RatedFilms(pl.concat(batches), titles)


def stream_netflix(folder: PathLike) -> Iterator[pl.DataFrame]:
    """Frames of user, item, rating and timestamp, each of at most one file and about a million rows."""
    path = existing_folder(folder)
    files = next(filter(None, (sorted(path.glob(layout)) for layout in _LAYOUTS)), None)
    if files is None:
        raise DataError(
            f"{folder} holds no combined_data_1.txt or training_set; name the Netflix Prize's folder"
        )
    return (rows for file in files for rows in _ratings_in(file))


def _ratings_in(path: Path) -> Iterator[pl.DataFrame]:
    with reading(path):
        if path.suffix != ".tar":
            with path.open("rb") as stream:
                yield from _ratings(stream)
            return
        with tarfile.open(path, "r:") as archive:
            films = [member for member in archive if member.isfile() and Path(member.name).match("mv_*.txt")]
            if not films:
                raise DataError("it holds no films")
            for member in films:
                if (inner := archive.extractfile(member)) is not None:
                    yield from _ratings(inner)


def _ratings(stream: IO[bytes]) -> Iterator[pl.DataFrame]:
    if not (heading := re.fullmatch(rb"(\d{1,9}):\s*", stream.readline(_LONGEST_LINE))):
        raise DataError("its first line does not name a film")
    film = int(heading[1])
    first = pl.col("first")
    names_film = first.str.ends_with(":").fill_null(False)
    while True:
        text = stream.read(_BYTES_AT_ONCE) + stream.readline(_LONGEST_LINE)
        named = pl.when(names_film).then(first.str.strip_suffix(":")).cast(pl.Int32)
        lines = table(text, _LINES, ",").with_columns(item=named.forward_fill().fill_null(film))
        rows = lines.filter(~names_film).select(first.cast(pl.Int32).alias("user"), "item", *list(_LINES)[1:])
        yield complete(rows, rows.columns)
        if len(text) < _BYTES_AT_ONCE:
            return
        film = lines["item"][-1] if len(lines) else film


def _titles(folder: Path) -> pl.DataFrame | None:
    for path in (folder / "movie_titles.txt", folder / "movie_titles.csv"):
        if path.exists():
            with reading(path):
                # Titles hold commas without quotes, so only the first two separate anything.
                text = re.sub(rb"(?m)^(\d+),(\w*),", rf"\1{SEPARATOR}\2{SEPARATOR}".encode(), text_of(path))
                year = pl.col("year").replace("NULL", None).cast(pl.Int32)
                return table(text, _TITLES, SEPARATOR).select("item", "title", year)
    return None
