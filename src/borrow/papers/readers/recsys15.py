"""The RecSys Challenge 2015: six months of clicks and purchases in one shop, published by YOOCHOOSE."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from borrow._utils.files import PathLike
from borrow.errors import DataError, SettingError
from borrow.papers.readers.originals import Schema, complete, existing_folder, reading, table

if TYPE_CHECKING:
    from borrow.data.dataset import Dataset

_BYTES_AT_ONCE = 16 << 20
_EVENT: Schema = {"user": pl.Int32, "timestamp": pl.String, "item": pl.Int32}
_CLICKS: Schema = {**_EVENT, "category": pl.String}
_BUYS: Schema = {**_EVENT, "price": pl.Int32, "quantity": pl.Int32}


@dataclass(frozen=True, eq=False)
class Visits:
    """A user is one visit. Where the files have 0 for a missing value, these have null."""

    clicks: pl.DataFrame
    """user, item, timestamp, category."""
    buys: pl.DataFrame
    """user, item, timestamp, price, quantity."""

    def log(self) -> pl.DataFrame:
        """user, item, timestamp and behaviour, which is `purchase` or `view`. Most quantities are missing."""
        return pl.concat(
            rows.select("user", "item", "timestamp", behaviour=pl.lit(name))
            for name, rows in (("purchase", self.buys), ("view", self.clicks))
        )

    def dataset(self) -> "Dataset":
        from borrow.data.dataset import Dataset

        return Dataset.from_log(self.log(), target="purchase")


def read_recsys15(folder: PathLike, least_purchases: int = 0) -> Visits:
    """Read `yoochoose-buys.dat` and `yoochoose-clicks.dat`, which has 33 million rows.

    Args:
        folder: Holds the two files.
        least_purchases: Keeps only the visits that bought this many different items, as the clicks are read.
    """
    if least_purchases < 0:
        raise SettingError(f"least_purchases is {least_purchases}; give 0 or more")
    path = existing_folder(folder)
    buys_file, clicks_file = path / "yoochoose-buys.dat", path / "yoochoose-clicks.dat"
    for file in (buys_file, clicks_file):
        if not file.exists():
            raise DataError(
                f"{folder} holds no {file.name}; name the folder of the unpacked yoochoose-data.7z"
            )
    buys = _events(buys_file, _BUYS, pl.lit(True))
    buyers = buys.filter(pl.col("item").n_unique().over("user") >= least_purchases)
    wanted = pl.col("user").is_in(buyers["user"].unique().implode()) if least_purchases else pl.lit(True)
    return Visits(
        _events(clicks_file, _CLICKS, wanted).with_columns(pl.col("category").replace("0", None)),
        buyers.with_columns(pl.col("price", "quantity").replace(0, None)),
    )


def _events(path: Path, schema: Schema, wanted: pl.Expr) -> pl.DataFrame:
    time = pl.col("timestamp").str.to_datetime("%Y-%m-%dT%H:%M:%S%.fZ", time_unit="ms")
    batches, n_rows = [], 0
    with reading(path), path.open("rb") as stream:
        while text := stream.read(_BYTES_AT_ONCE) + stream.readline(_BYTES_AT_ONCE):
            rows = complete(table(text, schema, ","), list(schema))
            batches.append(rows.filter(wanted).select("user", "item", time, *list(schema)[len(_EVENT) :]))
            n_rows += len(rows)
        if not n_rows:
            raise DataError("it has no rows")
    return pl.concat(batches)
