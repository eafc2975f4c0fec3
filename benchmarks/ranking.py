"""Fit and make lists for every user of two shop logs, beside irspack's EASE and implicit's ALS.

    BORROW_DATA=FOLDER python benchmarks/ranking.py [WORD]...

borrow's time runs from a frame of raw ids to a frame of lists. The peers' runs from ready sparse matrices, in
which other behaviours count half, to arrays of indices. Imports and compiling are outside both.
WORDs choose rows of the tables.
"""

from functools import partial

import numpy as np
import polars as pl
from harness import best_time, chosen, hit_rate, in_own_process, print_table, read_data
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

import borrow
from borrow.execution import blocks, thread_count

LIST_LENGTHS = {"taobao": 10, "rec15": 5}
THREADS = thread_count(None)
POOLED = pl.when(behaviour="purchase").then(1.0).otherwise(0.5)


def with_borrow(effort, train, k):
    def work():
        data = borrow.Dataset.from_log(train, target="purchase")
        return borrow.fit(data, effort=effort).recommend(k=k, exclude="target")

    return work


def matrices(train, weights=POOLED):
    shape = train["user"].max() + 1, train["item"].max() + 1
    rows = train.with_columns(weight=weights.cast(pl.Float32))
    return [
        csr_matrix((part["weight"], (part["user"], part["item"])), shape)
        for part in (rows.filter(pl.col("weight") > 0), rows.filter(behaviour="purchase"))
    ]


def as_frame(items):
    return pl.DataFrame({"user": np.arange(items.size) // items.shape[1], "item": items.ravel()})


def with_ease(contiguous, train, k):
    from irspack import DenseSLIMRecommender

    pooled, bought = matrices(train)

    def work():
        model = DenseSLIMRecommender(pooled, reg=100).learn()
        if contiguous:
            model._W = np.ascontiguousarray(model.W)
        lists = []
        for users in blocks(pooled.shape[0], 2_000):
            scores = model.get_score(np.arange(users.start, users.stop))
            scores[bought[users].nonzero()] = -np.inf
            lists.append(np.argpartition(scores, -k, axis=1)[:, -k:].copy())
        return as_frame(np.concatenate(lists))

    return work


def fit_als(pooled, alpha=20):
    from implicit.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(128, 30, alpha, iterations=15, num_threads=THREADS, random_state=0)
        model.fit(pooled, show_progress=False)
    return model


def with_als(train, k, weights=POOLED, alpha=20):
    pooled, bought = matrices(train, weights)

    def work():
        model = fit_als(pooled, alpha)
        return as_frame(model.recommend(np.arange(pooled.shape[0]), bought, N=k)[0])

    return work


CONTENDERS = {
    "borrow, `--effort quick`": partial(with_borrow, "quick"),
    "borrow": partial(with_borrow, "normal"),
    "borrow, `--effort best`": partial(with_borrow, "best"),
    "implicit ALS, 128 factors": with_als,
    "irspack EASE": partial(with_ease, False),
    "irspack EASE, contiguous weights": partial(with_ease, True),
}


def measure(name, contender):
    rows = read_data(name, "interactions")
    work = CONTENDERS[contender](rows.filter(split="train").drop("split"), LIST_LENGTHS[name])
    seconds, _, lists = best_time(work, repeats=2)
    return hit_rate(lists, rows.filter(split="test")), seconds


def results(name):
    for contender in chosen(CONTENDERS):
        (hits, seconds), peak = in_own_process(measure, name, contender)
        yield contender, f"{hits:.3f}", f"{seconds:.1f}", f"{peak:.2f}"


if __name__ == "__main__":
    for name in LIST_LENGTHS:
        print(f"\n{name}, {THREADS} threads\n")
        print_table(["Model", f"HR@{LIST_LENGTHS[name]}", "Seconds", "Peak GiB"], results(name))
