"""Fit `auto` to generated ratings of the Netflix Prize's shape, at several sizes and lengths of run.

    python benchmarks/scale_ratings.py [RATINGS]... [--longer TIMES]...
    python benchmarks/scale_ratings.py 1e7 1e8 --longer 1 --longer 3

The time runs from the Parquet file to the fitted model, and the peak includes the data. Generating and
compiling are outside both.
"""

import argparse
from dataclasses import astuple

import numpy as np
import polars as pl
from generated_ratings import add_shape_options, generate, shape_of
from harness import best_time, in_own_process, print_table, scratch

import borrow
from borrow.models.auto.rating.settings import BUDGETS


def fit(ratings, threads, **settings):
    return borrow.fit(borrow.Dataset(borrow.Ratings(ratings)), task="rate", threads=threads, **settings)


def measure(folder, shape, longer, threads):
    test = pl.read_parquet(folder / "test.parquet")
    fit(test[:2_000], threads, effort="quick")
    budget, settings = BUDGETS["normal"].for_size(shape.ratings, shape.users + shape.items), {}
    if longer != 1:
        # A run of a set length has the whole warm-up.
        usual, budget = budget.before_rejoining + budget.most_windows * budget.window, BUDGETS["normal"]
        settings = {"rating_sweeps": max(1, round(longer * usual) - budget.before_rejoining)}
    seconds, cpu, model = best_time(lambda: fit(folder / "train" / "part-0.parquet", threads, **settings), 1)
    errors = model.predict(test.drop("rating"))["prediction"].to_numpy() - test["rating"].to_numpy()
    sweeps = sum(budget.before_rejoining + each.sweeps for each in model.model.state.rating.posteriors)
    return sweeps, f"{seconds:.1f}", f"{cpu:.1f}", f"{np.sqrt(np.mean(errors.astype(float) ** 2)):.4f}"


def results(options):
    for ratings in options.ratings:
        shape = shape_of(ratings, options)
        if not (folder := scratch("ratings-" + "-".join(map(str, astuple(shape))))).exists():
            in_own_process(generate, folder, shape)
        for longer in options.longer or [1]:
            figures, peak = in_own_process(measure, folder, shape, longer, options.threads)
            yield f"{shape.ratings:,}", f"{shape.users:,}", f"{shape.items:,}", *figures, f"{peak:.2f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ratings", type=float, nargs="*", default=[1e6, 1e7])
    parser.add_argument("--longer", type=float, action="append", help="times the default number of sweeps")
    parser.add_argument("--threads", type=int)
    add_shape_options(parser)
    options = parser.parse_args()
    header = ["Ratings", "Users", "Items", "Sweeps", "Seconds", "CPU seconds", "RMSE", "Peak GiB"]
    print_table(header, results(options))
