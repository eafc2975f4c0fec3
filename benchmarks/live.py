"""What serving from a history and updating cost in accuracy, and what an update saves in time.

    BORROW_DATA=FOLDER python benchmarks/live.py [WORD]...

One model is fitted on all the training rows, one without a tenth of the users, and one without 1% of the
rows: the latest if they have times, and else a random part. Times run from a frame of raw ids to a model in
memory. Imports and compiling are outside them. WORDs choose data sets.
"""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import polars as pl
from harness import best_time, chosen, print_table, read_data

import borrow

ABSENT = pl.col("user") % 10 == 3
NEW_SHARE = 0.01
ROUNDS = 3


class Case(NamedTuple):
    train: pl.DataFrame
    test: pl.DataFrame
    dataset: Callable[[pl.DataFrame], borrow.Dataset]
    tables: Callable[[pl.DataFrame], list]
    """Some rows, and the attributes of their users."""
    task: str | None = None


def taobao():
    rows = read_data("taobao", "interactions")
    train, test = (rows.filter(split=part).drop("split") for part in ("train", "test"))
    return Case(
        train.sample(fraction=1, shuffle=True, seed=0),
        test,
        lambda rows: borrow.Dataset.from_log(rows, target="purchase"),
        lambda rows: [rows],
    )


def movielens():
    rows = read_data("ml-1m", "ratings")
    train, test = (
        rows.filter(split=part).select("user", "item", "rating", "timestamp") for part in ("train", "test")
    )
    users = read_data("ml-1m", "users").select("user", pl.col("gender", "age", "occupation").cast(pl.String))
    items = borrow.ItemAttributes(read_data("ml-1m", "items").select("item", "genres"))

    def tables(rows):
        return [rows, borrow.UserAttributes(users.join(rows, on="user", how="semi"))]

    return Case(
        train.sort("timestamp", "user", "item"),
        test,
        lambda rows: borrow.Dataset.from_log(rows, users=tables(rows)[1], items=items),
        tables,
    )


def movielens_later():
    """Lists are for what comes next, so here each user's last tenth is held out."""
    case = movielens()
    rows = pl.concat([case.train, case.test]).sample(fraction=1, shuffle=True, seed=0)
    late = pl.col("timestamp").rank("ordinal").over("user") > 0.9 * pl.len().over("user")
    train, test = rows.filter(~late).sort("timestamp", "user", "item"), rows.filter(late)
    return case._replace(train=train, test=test.filter(pl.col("rating") >= 4).drop("rating"), task="rank")


CASES = {
    "Taobao": taobao,
    "MovieLens-1M, random ratings held out": movielens,
    "MovieLens-1M, each user's last ratings held out": movielens_later,
}


def scores(model, test, **options):
    """The share of users with a held-out purchase or liked film among their ten, and the RMSE."""
    liked = test.filter(pl.col("rating") >= 4) if "rating" in test else test
    lists = model.recommend(liked["user"].unique(), exclude="target", **options)
    hits = liked.join(lists, on=["user", "item"], how="semi")
    found = {"HR@10": hits["user"].n_unique() / liked["user"].n_unique()}
    if "rating" in test:
        errors = model.predict(test.drop("rating"), **options)["prediction"] - test["rating"]
        found["RMSE"] = (errors**2).mean() ** 0.5
    return found


def compared(name, ours, theirs):
    for metric, score in ours.items():
        yield name, metric, f"{score:.4f}", f"{theirs[metric]:.4f}", f"{score / theirs[metric]:.1%}"


def in_rounds(model, case, new):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.borrow")
        model.save(path)
        for rows in new.iter_slices(-(-len(new) // ROUNDS)):
            borrow.load(path).update(case.tables(rows)).save(path)
        return borrow.load(path)


def with_reranker_of(other, model):
    """Two fits learn two re-rankers, whose luck would otherwise hide what the update itself costs."""
    inner, ranking = model.model, model.model.state.ranking
    ranker = replace(ranking.ranker, reranker=other.model.state.ranking.ranker.reranker)
    state = replace(inner.state, ranking=replace(ranking, ranker=ranker))
    return borrow.Recommender(type(inner)(inner.settings, state, inner.data), model.data, model.fitting)


def results(case):
    def fit(rows):
        return borrow.fit(case.dataset(rows), task=case.task)

    train, test = case.train, case.test
    without_users = fit(train.filter(~ABSENT))  # first, so that it pays for any compiling
    refit = best_time(lambda: fit(train), repeats=1)
    served = scores(without_users, test.filter(ABSENT), history=case.tables(train.filter(ABSENT)))
    yield from compared("Users served from their history", served, scores(refit.result, test.filter(ABSENT)))

    n_new = round(NEW_SHARE * len(train))
    old, new, whole = fit(train[:-n_new]), train[-n_new:], scores(refit.result, test)
    update = best_time(lambda: old.update(case.tables(new)))
    yield from compared("Without the new rows", scores(old, test), whole)
    updated = scores(update.result, test)
    yield from compared("Updated with them", updated, whole)
    alike = scores(with_reranker_of(old, refit.result), test)
    yield from compared("The same, both under one re-ranker", {"HR@10": updated["HR@10"]}, alike)
    yield from compared(
        f"In {ROUNDS} rounds of load, update, save", scores(in_rounds(old, case, new), test), whole
    )
    yield from compared(
        "Updating",
        {"seconds": update.seconds, "CPU seconds": update.cpu_seconds},
        {"seconds": refit.seconds, "CPU seconds": refit.cpu_seconds},
    )


if __name__ == "__main__":
    for name in chosen(CASES):
        print(f"\n{name}\n")
        print_table(["", "Measure", "Live", "Fit on all rows", "Ratio"], results(CASES[name]()))
