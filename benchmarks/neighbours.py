"""Fit and predict with ccf and nccf beside Surprise's Pearson kNN, then on 100,000 generated users.

    BORROW_DATA=FOLDER python benchmarks/neighbours.py [ml-100k] [ml-latest-small] [ml-1m] [generated]

Each library's time runs from its own ready data set, through fitting, to predictions for a fifth of the
ratings, asked for by raw id. Surprise has one thread only. Imports and compiling are left out; the peak
memory is the whole process's. ml-1m runs only when named, as Surprise takes minutes on it.
"""

import sys

import numpy as np
import polars as pl
from harness import best_time, in_own_process, print_table, read_data

import borrow
from borrow._utils.execution import thread_count

USUAL = ("ml-100k", "ml-latest-small", "generated")
NEIGHBOURS = 40


def generated(users=100_000, items=20_000, ratings_a_user=25, genres=20):
    """Half stars that follow taste in genres, on items whose popularity has a long tail."""
    random = np.random.default_rng(0)
    user = np.repeat(np.arange(users), ratings_a_user)
    popularity = 1 / (np.arange(items) + 100)
    item = random.choice(items, len(user), p=popularity / popularity.sum())
    genre = random.integers(genres, size=(items, 2))
    taste = random.normal(scale=0.7, size=(users, genres))[user[:, None], genre[item]].mean(axis=1)
    rating = np.round(2 * (3.3 + taste + random.normal(scale=0.6, size=len(user)))).clip(1, 10) / 2
    rows = pl.DataFrame({"user": user, "item": item, "rating": rating})
    return rows.unique(["user", "item"], maintain_order=True), pl.DataFrame(
        {"item": np.arange(items), "genres": genre.astype(str).tolist()}
    )


def with_borrow(model, train, pairs, items, threads):
    data = borrow.Dataset(borrow.Ratings(train), items=borrow.ItemAttributes(items))

    def work(pairs=pairs):
        fitted = borrow.fit(data, model, neighbours=NEIGHBOURS, threads=threads)
        return fitted.predict(pairs, threads)["prediction"]

    work(pairs.head())
    return work


def with_surprise(model, train, pairs, items, threads):
    from surprise import Dataset, KNNWithMeans, Reader

    reader = Reader(rating_scale=(train["rating"].min(), train["rating"].max()))
    ready = Dataset.load_from_df(train.to_pandas(), reader).build_full_trainset()
    asked = [(user, item, None) for user, item in pairs.rows()]

    def work():
        knn = KNNWithMeans(k=NEIGHBOURS, sim_options={"name": "pearson"}, verbose=False).fit(ready)
        return pl.Series([answer.est for answer in knn.test(asked)])

    return work


def measure(name, model, threads):
    rows, items = (
        generated() if name == "generated" else (read_data(name, part) for part in ("ratings", "items"))
    )
    rows = rows.select("user", "item", "rating")
    held = pl.Series(np.random.default_rng(0).random(len(rows)) < 0.2)
    train, test = rows.filter(~held), rows.filter(held)
    prepare = with_surprise if model == "Surprise" else with_borrow
    work = prepare(model, train, test.drop("rating"), items.select("item", "genres"), threads)
    timing = best_time(work, repeats=5 if len(rows) < 500_000 else 1)
    return timing.seconds, timing.cpu_seconds, ((timing.result - test["rating"]) ** 2).mean() ** 0.5


def rows_of(name):
    cores = thread_count(None)
    # Surprise would need 80 GB for each of its matrices of 100,000 users by 100,000.
    contenders = [] if name == "generated" else [("Surprise", 1), ("ccf", 1), ("nccf", 1)]
    peer = None
    for model, threads in dict.fromkeys([*contenders, ("ccf", cores), ("nccf", cores)]):
        (seconds, cpu_seconds, rmse), peak = in_own_process(measure, name, model, threads)
        peer = seconds if model == "Surprise" else peer
        ratio = f"{peer / seconds:.1f}x" if peer else ""
        yield (
            name,
            model,
            threads,
            f"{seconds:.2f}",
            f"{cpu_seconds:.2f}",
            ratio,
            f"{peak:.2f}",
            f"{rmse:.4f}",
        )


if __name__ == "__main__":
    print_table(
        ("data", "model", "threads", "seconds", "CPU seconds", "speed-up", "peak GiB", "RMSE"),
        (row for name in sys.argv[1:] or USUAL for row in rows_of(name)),
    )
