"""MovieLens, from GroupLens Research at the University of Minnesota.

Harper and Konstan, "The MovieLens Datasets: History and Context", ACM TiiS 5(4), 2015.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import polars as pl

from borrow._utils.caches import cache_folder
from borrow._utils.execution import Progress, no_progress
from borrow._utils.files import PathLike
from borrow.errors import DataError, check_choice
from borrow.papers.readers.download import download_zip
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

Edition = Literal["100k", "1m", "10m", "latest-small"]

GROUPLENS = "https://files.grouplens.org/datasets/movielens"

_RATINGS: Schema = {"user": pl.Int32, "item": pl.Int32, "rating": pl.Float32, "timestamp": pl.Int64}
_FILMS: Schema = {"item": pl.Int32, "title": pl.String, "genres": pl.String}
_USERS: Schema = {
    "user": pl.Int32,
    "gender": pl.String,
    "age": pl.Int32,
    "occupation": pl.String,
    "zip_code": pl.String,
}
_NO_GENRE = ("unknown", "(no genres listed)")
_GENRE_FLAGS = (
    "unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary", "Drama",
    "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi", "Thriller", "War",
    "Western",
)  # fmt: skip
_OCCUPATIONS = (
    "other", "academic/educator", "artist", "clerical/admin", "college/grad student", "customer service",
    "doctor/health care", "executive/managerial", "farmer", "homemaker", "K-12 student", "lawyer",
    "programmer", "retired", "sales/marketing", "scientist", "self-employed", "technician/engineer",
    "tradesman/craftsman", "unemployed", "writer",
)  # fmt: skip


@dataclass(frozen=True)
class _Download:
    most_mib: int
    """Of the archive, with room to spare."""
    files: tuple[str, ...]


_DOWNLOADS = {
    "100k": _Download(20, ("u.data", "u.item", "u.user")),
    "1m": _Download(20, ("ratings.dat", "movies.dat", "users.dat")),
    "10m": _Download(100, ("ratings.dat", "movies.dat")),
    "latest-small": _Download(20, ("ratings.csv", "movies.csv")),
}
_TERMS = ("README", "README.txt", "README.html")


def download_movielens(
    edition: Edition,
    cache: PathLike | None = None,
    *,
    mirror: str = GROUPLENS,
    progress: Progress = no_progress,
) -> Path:
    """The folder of an edition for `read_movielens`, downloaded unless the cache already holds it.

    The data is for research, and commercial use needs GroupLens's permission: see the README in the folder.

    Args:
        edition: `100k`, `1m`, `10m` or `latest-small`.
        cache: By default `$BORROW_CACHE`, or else `borrow` in the user's cache folder.
        mirror: The address of a folder that holds `ml-100k.zip` and the others.
        progress: Called with a step's name, the bytes received and the total.
    """
    wanted = _DOWNLOADS[check_choice("edition", edition, _DOWNLOADS)]
    folder = cache_folder(cache) / f"ml-{edition}"
    if not all((folder / name).is_file() for name in wanted.files):
        address = f"{mirror.rstrip('/')}/ml-{edition}.zip"
        download_zip(address, folder, wanted.files, _TERMS, wanted.most_mib << 20, progress)
        logging.getLogger("borrow").warning(
            "MovieLens is for research, and commercial use needs permission; read the README in %s", folder
        )
    return folder


def read_movielens(folder: PathLike) -> RatedFilms:
    """Read an unpacked edition: 100K, 1M, 10M or latest-small. Its files tell which it is."""
    path = existing_folder(folder)

    def read(name: str, parse: Callable[[Path], pl.DataFrame]) -> pl.DataFrame | None:
        with reading(path / name):
            return parse(path / name) if (path / name).exists() else None

    if (ratings := read("u.data", _ratings)) is not None:
        return RatedFilms(ratings, read("u.item", _flagged_films), read("u.user", _users_of_100k))
    for suffix in (".dat", ".csv"):
        if (ratings := read(f"ratings{suffix}", _ratings)) is not None:
            return RatedFilms(ratings, read(f"movies{suffix}", _films), read("users.dat", _users_of_1m))
    raise DataError(
        f"{folder} holds no u.data, ratings.dat or ratings.csv; name the folder of one MovieLens edition"
    )


def _rows(path: Path, schema: Schema) -> pl.DataFrame:
    text = text_of(path)
    if path.suffix == ".dat":
        rows = table(text.replace(b"::", SEPARATOR.encode()), schema, SEPARATOR)
    elif path.suffix == ".csv":
        header, _, text = text.partition(b"\n")
        if not header.startswith(b"userId,movieId," if "user" in schema else b"movieId,"):
            raise DataError("its header is missing or different")
        rows = table(text, schema, ",", quote='"')
    else:
        rows = table(text, schema, "\t" if path.name == "u.data" else "|")
    if rows.is_empty():
        raise DataError("it has no rows")
    return complete(rows, rows.columns[:1])


def _ratings(path: Path) -> pl.DataFrame:
    return complete(_rows(path, _RATINGS), list(_RATINGS)).with_columns(pl.from_epoch("timestamp"))


def _films(path: Path) -> pl.DataFrame:
    return _described(_rows(path, _FILMS), pl.col("genres").str.split("|"))


def _flagged_films(path: Path) -> pl.DataFrame:
    texts = dict.fromkeys(("title", "released", "on_video", "address"), pl.String)
    rows = _rows(path, {"item": pl.Int32, **texts, **dict.fromkeys(_GENRE_FLAGS, pl.Int8)})
    genres = pl.concat_list(pl.when(pl.col(name) == 1).then(pl.lit(name)) for name in _GENRE_FLAGS)
    return _described(rows, genres.list.drop_nulls(), pl.col("released").str.to_date("%d-%b-%Y"))


def _described(rows: pl.DataFrame, genres: pl.Expr, *more: pl.Expr) -> pl.DataFrame:
    known = genres.list.eval(pl.element().filter(~pl.element().is_in(_NO_GENRE)))
    return rows.select(
        "item",
        pl.col("title").str.strip_chars(),
        pl.col("title").str.extract(r".*\((\d{4})\)").cast(pl.Int32).alias("year"),
        pl.when(known.list.len() > 0).then(known).alias("genres"),
        *more,
    )


def _users_of_100k(path: Path) -> pl.DataFrame:
    in_file = ("user", "age", "gender", "occupation", "zip_code")
    return _rows(path, {name: _USERS[name] for name in in_file}).select(*_USERS)


def _users_of_1m(path: Path) -> pl.DataFrame:
    names = {str(code): name for code, name in enumerate(_OCCUPATIONS)}
    return _rows(path, _USERS).with_columns(pl.col("occupation").replace(names))
