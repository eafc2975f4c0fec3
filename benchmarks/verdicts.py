"""Check the audit's verdicts: on generated shops with a noise signal, and against separate fits on real data.

python benchmarks/verdicts.py shops|noise [SEEDS] [USERS]
BORROW_DATA=FOLDER python benchmarks/verdicts.py taobao|books
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable

import numpy as np
import polars as pl
from harness import print_table, read_data

import borrow
from borrow.datasets.shop import generate_shop
from borrow.evaluation import evaluate

Score = Callable[[pl.DataFrame, pl.DataFrame], float]


def shops(seeds: int = 20, users: int = 1_000) -> None:
    verdicts = defaultdict(Counter)
    for seed in range(seeds):
        data = generate_shop(users=users, items=users * 2 // 5, seed=seed).dataset()
        signals = evaluate(data, seed=seed).signals.sort("name")["name", "gain", "verdict"].rows()
        print(
            f"{seed:2}", *(f"{name} {gain:+.4f} {verdict:11}" for name, gain, verdict in signals), flush=True
        )
        for name, _, verdict in signals:
            verdicts[name][verdict] += 1
    for name, counts in verdicts.items():
        print(f"{name}: {dict(counts)}")


def verdict_on_coins(task: str, split: str, seed: int, users: int) -> str:
    """The only signal is coin tosses: about items if they are cold, and otherwise about users."""
    shop, random = generate_shop(users=users, items=users // 4, seed=seed), np.random.default_rng(seed)
    rows = shop.events.filter(behaviour="purchase").select("user", "item", "timestamp").drop_nulls()
    target = borrow.Events(rows) if task == "rank" else borrow.Ratings(shop.reviews.drop("text"))
    side, table = (
        ("item", borrow.ItemAttributes) if split == "cold-items" else ("user", borrow.UserAttributes)
    )
    ids = shop.events.select(side).drop_nulls().unique().sort(side)
    coins = ids.with_columns(**{name: random.choice(["heads", "tails"], len(ids)) for name in "abc"})
    options = {"split": split, "windows": 1 if split == "time" else None, "effort": "quick", "threads": 1}
    evaluation = evaluate(borrow.Dataset(target, coins=table(coins)), task=task, seed=seed, **options)
    return evaluation.signals["verdict"].item() if evaluation.result["enough"] else "too few users"


def noise(seeds: int = 20, users: int = 1_000) -> None:
    def row(task: str, split: str) -> tuple[object, ...]:
        return task, split, dict(Counter(verdict_on_coins(task, split, seed, users) for seed in range(seeds)))

    splits = ["cold-users", "cold-items", "time", "random", "leave-last-out", "leave-one-out"]
    print_table(
        ["Task", "Split", "Verdicts"], (row(task, one) for one in splits for task in ("rank", "rate"))
    )


def hit_rate(train: pl.DataFrame, test: pl.DataFrame) -> float:
    model = borrow.fit(borrow.Dataset.from_log(train, "purchase"), exclude="target")
    return len(test.join(model.recommend(test["user"]), on=["user", "item"], how="semi")) / len(test)


def rmse(train: pl.DataFrame, test: pl.DataFrame) -> float:
    model = borrow.fit(borrow.Dataset.from_log(train, "books"), task="rate")
    return ((model.predict(test)["prediction"] - test["rating"]) ** 2).mean() ** 0.5


def beside_separate_fits(log: pl.DataFrame, kind: str, target: str, task: str, score: Score) -> None:
    """Each figure of an audit, and the same from fits that were never given the test rows or the signal."""
    metric = score.__name__
    data = borrow.Dataset.from_log(log, target, columns={"split": "split"})
    evaluation = evaluate(data, task=task, metric=metric)
    train, test = (log.filter(split=part).drop("split") for part in ("train", "test"))
    whole = score(train, test)
    print(f"{metric}: report {evaluation.models[metric][0]:.4f}, separate {whole:.4f}")
    for signal in evaluation.signals.iter_rows(named=True):
        without = score(train.filter(pl.col(kind) != signal["name"]), test)
        gain = without - whole if task == "rate" else whole - without
        reported = "{gain:+.4f} ({low:+.4f} to {high:+.4f}, {verdict})".format(**signal)
        print(f"  {signal['name']}: report {reported}, separate {gain:+.4f}")


def taobao() -> None:
    log = read_data("taobao", "interactions")
    beside_separate_fits(log, "behaviour", "purchase", "rank", hit_rate)


def books() -> None:
    log = read_data("amazon-books-movies", "ratings")
    for name, held in {"warm": pl.col("split") == "test", "cold": pl.col("cold")}.items():
        split = pl.when(held, domain="books").then(pl.lit("test")).otherwise(pl.lit("train"))
        print(f"{name} users")
        beside_separate_fits(log.with_columns(split=split).drop("cold"), "domain", "books", "rate", rmse)


if __name__ == "__main__":
    checks = {check.__name__: check for check in (shops, noise, taobao, books)}
    if len(sys.argv) < 2 or sys.argv[1] not in checks:
        sys.exit(__doc__)
    checks[sys.argv[1]](*map(int, sys.argv[2:]))
