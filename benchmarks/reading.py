"""Time the reading of a long CSV log, beside a bare Polars read that factorises its two id columns.

python benchmarks/reading.py [ROWS]
"""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from harness import best_time, print_table

from borrow.data.dataset import Dataset

REPEATS = 2


def write_log(path: Path, n_rows: int, text_ids: bool) -> None:
    """Views, carts and purchases in random order, which is the slowest to sort."""
    random = np.random.default_rng(0)
    log = pl.DataFrame(
        {
            "user": random.integers(n_rows // 20, size=n_rows),
            "item": random.zipf(1.1, n_rows) % (n_rows // 100),
            "event": pl.Series(["view", "cart", "purchase"])[random.choice(3, n_rows, p=[0.8, 0.12, 0.08])],
            "timestamp": random.integers(1_600_000_000, 1_700_000_000, n_rows),
        }
    )
    if text_ids:
        log = log.with_columns(user=pl.format("customer-{}", "user"), item=pl.format("sku-{}", "item"))
    log.write_csv(path)


def bare(path: Path) -> pl.DataFrame:
    log = pl.read_csv(path)
    return log.with_columns(
        ids.cast(pl.Categorical(pl.Categories.random())).to_physical()
        if ids.dtype == pl.String
        else ids.rank("dense")
        for ids in log.select("user", "item")
    )


def dataset(path: Path) -> Dataset:
    return Dataset.from_log(path, target="purchase")


def timed(read, path: Path) -> None:
    """Keep no result, so that the next run has the same memory to work in."""
    read(path)


def results(n_rows):
    with TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        for kind in ("integers", "text"):
            write_log(path, n_rows, text_ids=kind == "text")
            polars, ours = (best_time(partial(timed, read, path), REPEATS) for read in (bare, dataset))
            ratios = ours.seconds / polars.seconds, ours.cpu_seconds / polars.cpu_seconds
            yield kind, f"{polars.seconds:.2f}", f"{ours.seconds:.2f}", *(f"{ratio:.2f}" for ratio in ratios)


if __name__ == "__main__":
    rows = int(sys.argv[1]) if sys.argv[1:] else 20_000_000
    print(f"{rows:,} rows, {pl.thread_pool_size()} threads, the quickest of {REPEATS} runs\n")
    print_table(["Ids", "Polars, seconds", "borrow, seconds", "Ratio", "Ratio of CPU time"], results(rows))
