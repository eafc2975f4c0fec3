"""What reviews add to `auto` on validation rows: without their text, read by spelling, and by a text model.

    BORROW_DATA=FOLDER python benchmarks/reviews.py [imdb] [steam]

Ratings are those of cold users. Lists are judged on each user's last training review in the target's genre.
"""

from itertools import islice

import numpy as np
import polars as pl
from blends import cold_folds, predicted, rmse
from harness import chosen, print_table, read_data

import borrow

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
READINGS = [(["text"], None), ([], None), ([], MODEL)]
# The target, and how many folds give some thousands of ratings.
SETS = {"imdb": ("comedy", 3), "steam": ("rpg", 1)}
K, SEEDS = 50, range(3)


def ratings(name):
    target, n_folds = SETS[name]
    folds = list(islice(cold_folds(f"{name}-genres", target), n_folds))
    every = pl.concat(held for _, held in folds)

    def error(without, text_model):
        options = {"target": target, "text_model": text_model}
        parts = [predicted(train.drop(without), held, "auto", **options) for train, held in folds]
        return f"{rmse(every, np.concatenate(parts)):.4f}"

    return name, f"RMSE of {len(every):,} ratings", *(error(*reading) for reading in READINGS)


def lists(name):
    target, _ = SETS[name]
    rows = read_data(f"{name}-genres", "reviews").filter(split="train", domain=target)
    rows = rows.select("user", "item", "rating", "text", "timestamp").sort("timestamp", "item")
    is_last = pl.col("user").is_last_distinct() & ~pl.col("user").is_first_distinct()
    train = rows.filter(~is_last)
    held = rows.filter(is_last, pl.col("item").is_in(train["item"].implode()))

    def hit_rate(without, text_model):
        fits = (borrow.fit(train.drop(without), task="rank", text_model=text_model, seed=n) for n in SEEDS)
        hits = [len(held.join(each.recommend(held["user"], K), ["user", "item"], "semi")) for each in fits]
        return f"{np.mean(hits) / len(held):.4f}"

    return name, f"HR@{K} of {len(held):,} users", *(hit_rate(*reading) for reading in READINGS)


if __name__ == "__main__":
    print_table(
        ["Reviews", "Measure", "Without text", "By spelling", "With MiniLM"],
        (measure(name) for name in chosen(SETS) for measure in (ratings, lists)),
    )
