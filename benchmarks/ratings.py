"""Fit MovieLens-1M and predict its test ratings, beside myFM, cmfrec and Surprise.

    BORROW_DATA=FOLDER python benchmarks/ratings.py [WORD]...

Everyone gets the ratings without their dates. borrow and myFM also get attributes and who rated what.
borrow's time runs from frames of raw ids and includes its validation; the peers' runs from ready arrays.
Imports and compiling are outside both. WORDs choose rows of the table; myFM's takes five minutes.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from harness import best_time, chosen, in_own_process, print_table, read_data
from scipy import sparse
from threadpoolctl import threadpool_limits

import borrow
from borrow._utils.execution import thread_count

THREADS = thread_count(None)
RANK = 32


def attributes():
    users = read_data("ml-1m", "users").select("user", pl.col("gender", "age", "occupation").cast(pl.String))
    decade = pl.col("title").str.extract(r"\((\d{3})\d\)") + "0s"
    return users, read_data("ml-1m", "items").select("item", "genres", decade=decade)


def with_borrow(train, test, dates=False, **options):
    users, items = attributes()
    pairs = ["user", "item", "timestamp"] if dates else ["user", "item"]

    def work(rows=train):
        data = borrow.Dataset(
            borrow.Ratings(rows.select(*pairs, "rating")),
            users=borrow.UserAttributes(users),
            items=borrow.ItemAttributes(items),
        )
        model = borrow.fit(data, task="rate", **options)
        return model.predict(test.select(pairs))["prediction"].to_numpy(), model

    work(train[:2_000])
    return work


def unit_rows(rows, columns, n_rows):
    matrix = sparse.csr_matrix((np.ones(len(rows)), (rows, columns)), (n_rows, columns.max() + 1))
    return sparse.diags(np.maximum(matrix.getnnz(axis=1), 1) ** -0.5) @ matrix


def myfm_features(side, other, train, table):
    """An id, who or what was rated, and each attribute."""
    n_rows = table[side].max() + 1
    blocks = [sparse.eye(n_rows), unit_rows(train[side].to_numpy(), train[other].to_numpy(), n_rows)]
    for name in table.drop(side).columns:
        listed = table.select(side, pl.col(name).str.split("|")).explode(name).drop_nulls()
        blocks.append(unit_rows(listed[side].to_numpy(), listed[name].rank("dense").to_numpy() - 1, n_rows))
    return blocks


def with_myfm(train, test):
    from myfm import MyFMRegressor, RelationBlock

    users, items = attributes()
    sides = {
        "user": myfm_features("user", "item", train, users),
        "item": myfm_features("item", "user", train, items),
    }
    groups = [block.shape[1] for blocks in sides.values() for block in blocks]

    def relations(rows):
        return [RelationBlock(rows[side].to_numpy(), sparse.hstack(sides[side], "csr")) for side in sides]

    known, asked, ratings = relations(train), relations(test), train["rating"].cast(pl.Float64).to_numpy()

    def work():
        model = MyFMRegressor(rank=RANK, random_seed=0)
        model.fit(
            None,
            ratings,
            known,
            group_shapes=groups,
            n_iter=200,
            n_kept_samples=190,
            callback=lambda *_: (False, None),
        )
        return model.predict(None, asked, n_workers=THREADS), None

    return work


def with_cmfrec(train, test):
    from cmfrec import CMF

    shape = [max(train[side].max(), test[side].max()) + 1 for side in ("user", "item")]
    ratings = sparse.coo_matrix((train["rating"], (train["user"], train["item"])), shape)

    def work():
        settings = {"scale_lam": True, "add_implicit_features": True, "w_implicit": 0.5, "niter": 15}
        # Built from source, it was several times slower on two threads than on one.
        model = CMF(RANK, 0.05, nthreads=1, verbose=False, **settings)
        with threadpool_limits(1, "blas"):
            predicted = model.fit(ratings).predict(test["user"].to_numpy(), test["item"].to_numpy())
        return np.nan_to_num(predicted, nan=train["rating"].mean()), None

    return work


def with_surprise(train, test):
    import surprise

    frame = train.select("user", "item", "rating").to_pandas()
    ratings = surprise.Dataset.load_from_df(frame, surprise.Reader(rating_scale=(1, 5))).build_full_trainset()
    pairs = test.select("user", "item").rows()

    def work():
        model = surprise.SVD(random_state=0).fit(ratings)
        return np.array([model.predict(*pair).est for pair in pairs]), None

    return work


CONTENDERS = {
    "borrow, `--effort quick`": partial(with_borrow, effort="quick"),
    "borrow, `--set rating_sweeps=30`": partial(with_borrow, rating_sweeps=30),
    "borrow": with_borrow,
    "borrow, with dates": partial(with_borrow, dates=True),
    "Surprise SVD": with_surprise,
    f"cmfrec, rank {RANK}": with_cmfrec,
    f"myFM, rank {RANK}, 200 sweeps": with_myfm,
}


def saved_megabytes(model):
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.borrow"))
        return f"{path.stat().st_size / 1e6:.1f}"


def measure(contender):
    rows = read_data("ml-1m", "ratings")
    test = rows.filter(split="test")
    work = CONTENDERS[contender](rows.filter(split="train"), test)
    seconds, _, (predicted, model) = best_time(work, repeats=1 if contender.startswith("myFM") else 2)
    rmse = np.sqrt(np.mean((predicted.clip(1, 5) - test["rating"].to_numpy()) ** 2))
    return f"{rmse:.4f}", f"{seconds:.1f}", "" if model is None else saved_megabytes(model)


def results():
    for contender in chosen(CONTENDERS):
        figures, peak = in_own_process(measure, contender)
        yield contender, *figures, f"{peak:.2f}"


if __name__ == "__main__":
    print(f"\nMovieLens-1M, {THREADS} threads (the peers fit on one)\n")
    print_table(
        ["Model", "RMSE", "Seconds", "Saved MB", "Peak GiB"],
        results(),
    )
