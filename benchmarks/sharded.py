"""`auto` on four worker processes of this machine, beside the same fit in one process.

    BORROW_DATA=FOLDER python benchmarks/sharded.py [WORD]...

The driver is the process that holds no shard.
WORDs choose rows.
"""

import resource
from functools import partial

import generated_ratings
import numpy as np
import polars as pl
from harness import best_time, chosen, hit_rate, in_own_process, print_table, read_data, scratch
from shapes import generated

import borrow
from borrow._utils.files import scratch_folder
from borrow.cluster import connect

WORKERS = 4


def real(name, table):
    rows, folder = read_data(name, table), scratch(f"{name}-by-user")
    folder.mkdir(exist_ok=True)
    for number in range(WORKERS):
        own = rows.filter(pl.col("user") % WORKERS == number, split="train")
        own.drop("split", "part", "role", strict=False).write_parquet(folder / f"{number}.parquet")
    return folder, rows.filter(split="test")


def events(size):
    folder = generated(size)
    return folder / "log", pl.read_parquet(folder / "future.parquet").filter(pl.col("user") < 50_000)


def ratings(size):
    if not (folder := scratch(f"ratings-{size}-by-user")).exists():
        generated_ratings.generate(folder, generated_ratings.Shape.of(size), WORKERS)
    return folder / "train", pl.read_parquet(folder / "test.parquet")


CASES = {
    "Taobao": partial(real, "taobao", "interactions"),
    "MovieLens-1M": partial(real, "ml-1m", "ratings"),
    "20M generated events": partial(events, 20_000_000),
    "20M generated ratings": partial(ratings, 20_000_000),
}


def alone(log, path, target, task):
    return best_time(
        lambda: borrow.fit(borrow.Dataset.from_log(log, target), task=task).save(path), 1
    ).seconds


def spread(log, path, target, task):
    with connect("local", WORKERS) as cluster:
        seconds = best_time(lambda: cluster.fit(log, path, target, task=task), 1).seconds
        uses = cluster.client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        return seconds, max(uses.values()) / 2**20


def accuracy(path, test):
    model = borrow.load(path)
    if "rating" in test.columns:
        errors = model.predict(test.drop("rating"))["prediction"] - test["rating"]
        return f"RMSE {np.sqrt((errors**2).mean()):.4f}"
    return f"HR@10 {hit_rate(model.recommend(test['user'], exclude='target'), test):.4f}"


def rows_of(name):
    log, test = in_own_process(CASES[name])[0]
    how = (None, "rate") if "rating" in test.columns else ("purchase", "rank")
    with scratch_folder() as folder:
        path = folder / "model.borrow"
        seconds, peak = in_own_process(alone, log, path, *how)
        yield (
            name,
            "One process",
            in_own_process(accuracy, path, test)[0],
            f"{seconds:.0f}",
            f"{peak:.2f}",
            "",
        )
        (seconds, workers), peak = in_own_process(spread, log, path, *how)
        figures = in_own_process(accuracy, path, test)[0], f"{seconds:.0f}", f"{peak:.2f}", f"{workers:.2f}"
        yield name, f"{WORKERS} workers", *figures


if __name__ == "__main__":
    print_table(
        ["Data", "Fitted by", "Accuracy", "Seconds", "Driver's peak GiB", "Largest worker's"],
        (row for name in chosen(CASES) for row in rows_of(name)),
    )
