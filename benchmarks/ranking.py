"""Fit and make lists for every user of two shop logs, beside irspack's EASE and implicit's ALS.

    BORROW_DATA=FOLDER python benchmarks/ranking.py [WORD]...

Each peer gets the settings and the exclusion rule that are best on validation rows. That search is not timed,
and its result is kept in the scratch folder. borrow has its defaults.

borrow's time runs from a frame of raw ids to a frame of lists. The peers' runs from ready sparse matrices to
arrays of indices. Imports and compiling are outside both. WORDs choose rows of the tables.
"""

import json
import sys
from functools import cache, partial

import numpy as np
import polars as pl
from harness import best_time, chosen, hit_rate, in_own_process, print_table, read_data, scratch
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

import borrow
from borrow._utils.execution import blocks, thread_count
from borrow.arrays import SparseRows
from borrow.models.base import Context
from borrow.models.baselines.ease import ease_weights

LIST_LENGTHS = {"taobao": 10, "rec15": 5}
THREADS = thread_count(None)
EXCLUDED = ("purchased", "touched")


def pooled_weights(signal_weight=0.5):
    return pl.when(behaviour="purchase").then(1.0).otherwise(signal_weight)


POOLED = pooled_weights()


def matrices(train, weights=POOLED):
    shape = train["user"].max() + 1, train["item"].max() + 1
    rows = train.with_columns(weight=weights.cast(pl.Float32))
    return [
        csr_matrix((part["weight"], (part["user"], part["item"])), shape)
        for part in (rows.filter(pl.col("weight") > 0), rows.filter(behaviour="purchase"))
    ]


def as_frame(items):
    return pl.DataFrame({"user": np.arange(items.size) // items.shape[1], "item": items.ravel()})


def fit_als(pooled, alpha=20, factors=128, penalty=30):
    from implicit.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(
            factors, penalty, alpha, iterations=15, num_threads=THREADS, random_state=0
        )
        model.fit(pooled, show_progress=False)
    return model


def als(pooled, **settings):
    """Fits, and returns a function from users, their excluded items and k to lists."""
    model = fit_als(pooled, **settings)
    return lambda users, excluded, k: model.recommend(users, excluded, N=k)[0]


def irspack_weights(pooled, penalty):
    from irspack import DenseSLIMRecommender

    # Its own scoring would copy these column-major weights for each batch.
    return np.ascontiguousarray(DenseSLIMRecommender(pooled, reg=penalty).learn().W)


def own_weights(pooled, penalty):
    """The same closed form in half the arithmetic, for the search."""
    return ease_weights(SparseRows.from_scipy(pooled), pooled.shape[1], penalty, Context())


def ease(pooled, penalty, touched_first=False, solve=irspack_weights):
    weights = solve(pooled, penalty)

    def lists(users, excluded, k):
        scores = pooled[users] @ weights
        if touched_first:
            scores[pooled[users].nonzero()] += np.ptp(scores)
        scores[excluded.nonzero()] = -np.inf
        return np.argpartition(scores, -k, axis=1)[:, -k:].copy()

    return lists


PEERS = {"als": als, "ease": ease}
GRIDS = {
    "als": {
        "factors": [128, 256, 512],
        "alpha": [20, 60, 200, 600, 6, 2],
        "penalty": [30, 100, 300, 1_000, 10, 3],
        "signal_weight": [0.5],
    },
    "ease": {"penalty": [30, 100, 300, 1_000, 3_000, 10, 3, 1], "signal_weight": [0.5, 1, 2, 4, 0.25, 0.1]},
}
"""The search starts from each setting's first value."""


def peer_lists(model, users, excluded, k):
    items = np.concatenate([model(users[b], excluded[users[b]], k) for b in blocks(len(users), 2_000)])
    return pl.DataFrame({"user": users.repeat(k), "item": items.ravel()})


def validation_split(name):
    """The data set's own validation rows, or else one purchase of each user who has several."""
    rows = read_data(name, "interactions").filter(pl.col("split") != "test")
    train, valid = rows.filter(split="train"), rows.filter(pl.col("split") != "train")
    if valid.is_empty():
        bought = train.filter(behaviour="purchase").sample(fraction=1, shuffle=True, seed=0)
        valid = bought.filter(pl.len().over("user") > 1, pl.col("user").is_first_distinct())
        train = train.join(valid, on=["user", "item", "behaviour"], how="anti")
    return train, valid


def search(name, peer):
    """Move one setting at a time to a neighbouring value, for as long as the validation hit rate rises."""
    (train, valid), grid = validation_split(name), GRIDS[peer]
    users = np.unique(valid["user"])

    @cache
    def score(*values):
        settings = dict(zip(grid, values, strict=True))
        pooled, bought = matrices(train, pooled_weights(settings.pop("signal_weight")))
        model = (partial(ease, solve=own_weights) if peer == "ease" else als)(pooled, **settings)
        found = max(
            (hit_rate(peer_lists(model, users, excluded, LIST_LENGTHS[name]), valid), rule)
            for rule, excluded in zip(EXCLUDED, (bought, pooled), strict=True)
        )
        print(name, peer, values, found, file=sys.stderr, flush=True)
        return found

    best = {key: values[0] for key, values in grid.items()}
    for key, values in grid.items():
        for steps in (
            sorted(v for v in values if v > values[0]),
            sorted(v for v in values if v < values[0])[::-1],
        ):
            for value in steps if best[key] == values[0] else ():
                if score(*(best | {key: value}).values()) <= score(*best.values()):
                    break
                best[key] = value
    return best | {"exclude": score(*best.values())[1]}


def tuned(name, peer):
    path = scratch(f"{name}-{peer}.json")
    if not path.exists():
        path.write_text(json.dumps(in_own_process(search, name, peer)[0]))
    return json.loads(path.read_text())


def with_peer(peer, train, k, exclude, signal_weight, **settings):
    pooled, bought = matrices(train, pooled_weights(signal_weight))
    users, excluded = np.arange(pooled.shape[0]), bought if exclude == "purchased" else pooled
    return lambda: peer_lists(PEERS[peer](pooled, **settings), users, excluded, k)


def with_borrow(model, train, k, effort="normal"):
    def work():
        data = borrow.Dataset.from_log(train, target="purchase")
        return borrow.fit(data, model, effort=effort).recommend(k=k, exclude="target")

    return work


CONTENDERS = {
    "borrow, `--effort quick`": ("auto", {"effort": "quick"}),
    "borrow": ("auto", {}),
    "borrow, `--effort best`": ("auto", {"effort": "best"}),
    "Baseline `touched`": ("touched", {}),
    "Baseline `popular`": ("popular", {}),
    "implicit ALS": ("als", {}),
    "irspack EASE": ("ease", {}),
    "irspack EASE, touched items first": ("ease", {"touched_first": True}),
}


def measure(name, model, settings):
    rows, prepare = read_data(name, "interactions"), with_peer if model in PEERS else with_borrow
    work = prepare(model, rows.filter(split="train").drop("split"), LIST_LENGTHS[name], **settings)
    seconds, _, lists = best_time(work, repeats=2)
    return hit_rate(lists, rows.filter(split="test")), seconds


def results(name):
    for contender in chosen(CONTENDERS):
        model, fixed = CONTENDERS[contender]
        found = tuned(name, model) if model in PEERS else {}
        if "touched_first" in fixed and found["exclude"] == "touched":
            continue
        (hits, seconds), peak = in_own_process(measure, name, model, found | fixed)
        written = ", ".join(f"{key.replace('_', ' ')} {value}" for key, value in found.items())
        yield contender, f"{hits:.3f}", f"{seconds:.1f}", f"{peak:.2f}", written


if __name__ == "__main__":
    for name in LIST_LENGTHS:
        print(f"\n{name}, {THREADS} threads\n")
        heads = ["Model", f"HR@{LIST_LENGTHS[name]}", "Seconds", "Peak GiB", "Chosen on validation rows"]
        print_table(heads, results(name))
