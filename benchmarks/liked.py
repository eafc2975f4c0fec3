"""Lists for a ratings target: how many of each MovieLens-1M user's later 4 and 5 star films are found.

    BORROW_DATA=FOLDER python benchmarks/liked.py

Each user's last fifth of ratings is held out. ALS is given all ratings, and then only the high ones.
"""

import numpy as np
import polars as pl
from harness import best_time, print_table, read_data
from ranking import als, matrices, peer_lists

import borrow

K = 10


def als_lists(train, counted):
    """Ratings outside `counted` weigh nothing, but their films are still left out of the lists."""
    pooled, rated = matrices(train.with_columns(behaviour=pl.lit("purchase")), counted)
    return lambda: peer_lists(als(pooled, alpha=2), np.arange(pooled.shape[0]), rated, K)


def results():
    rows = read_data("ml-1m", "ratings").select("user", "item", "rating", "timestamp")
    rows = rows.sample(fraction=1, shuffle=True, seed=0)  # so that file order breaks no tie in time
    early = pl.col("timestamp").rank("ordinal").over("user") <= 0.8 * pl.len().over("user")
    train, liked = rows.filter(early), rows.filter(~early, pl.col("rating") >= 4)

    def with_borrow(model, table):
        return lambda: borrow.fit(borrow.Dataset.from_log(table), model, task="rank").recommend(k=K)

    with_borrow("auto", train.head(20_000))()  # compiles
    contenders = {
        "borrow": with_borrow("auto", train),
        "`ease`": with_borrow("ease", train),
        "`ease`, ignoring the stars": with_borrow("ease", train.drop("rating")),
        "implicit ALS, all ratings": als_lists(train, pl.col("rating") > 0),
        "implicit ALS, high ratings": als_lists(train, pl.col("rating") >= 4),
    }
    for name, work in contenders.items():
        seconds, _, lists = best_time(work, repeats=1)
        hits = len(liked.join(lists.cast({"user": rows["user"].dtype}), on=["user", "item"], how="semi"))
        yield name, f"{hits / K / liked['user'].n_unique():.3f}", f"{seconds:.1f}"


if __name__ == "__main__":
    print_table(["Model", f"Precision@{K}", "Seconds"], results())
