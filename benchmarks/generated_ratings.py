"""Generate ratings of the Netflix Prize's shape, from planted factors, offsets and drift.

    python benchmarks/generated_ratings.py FOLDER [--ratings N] [--users N] [--items N] [--shards N]

It writes FOLDER/train/part-N.parquet, with all of a user's ratings in one file, and FOLDER/test.parquet.
Columns: user, item, rating (whole stars) and timestamp (a date). Users and items keep the Prize's proportion
to the ratings unless they are given.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

PRIZE_RATINGS, PRIZE_USERS, PRIZE_ITEMS = 100_000_000, 480_189, 17_770
FIRST_DAY, DAYS = 10_906, 2243
STAR_SHARES = [0.046, 0.101, 0.287, 0.336, 0.230]
RANK = 40
MOST_TEST_RATINGS = 500_000
RATINGS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Shape:
    ratings: int
    users: int
    items: int
    heaviest: int = 0
    """If set, one user has so many ratings."""
    hit: bool = False
    """Whether everyone has rated one item."""

    @classmethod
    def of(cls, ratings, users=None, items=None, **oddities):
        share = ratings / PRIZE_RATINGS
        return cls(
            ratings, users or round(PRIZE_USERS * share), items or round(PRIZE_ITEMS * share), **oddities
        )


def long_tail(random, size, total, spread, most):
    """Log-normal counts from 1 to `most` that add up to about `total`."""
    counts = random.lognormal(0, spread, size)
    for _ in range(30):
        counts *= total / counts.clip(1, most).sum()
    return (counts.clip(1, most) + random.random(size)).astype(np.int64)


class Catalogue:
    def __init__(self, shape, random):
        self.size = shape.items
        popularity = long_tail(random, shape.items, shape.ratings, 2.15, shape.users / 2)
        # Drawing from this urn is quicker than searching the cumulative shares.
        self.urn = np.repeat(np.arange(shape.items), -(-popularity // max(1, shape.ratings // 10_000_000)))
        strengths = np.arange(1, RANK + 1) ** -0.5
        self.factors = random.normal(0, 0.5 * strengths / np.linalg.norm(strengths), (shape.items, RANK))
        self.factors = self.factors.astype(np.float32)
        self.offset, self.trend = random.normal(0, [[0.38], [0.15]], (2, shape.items))

    def pairs(self, counts, hit, random):
        """`counts[u]` distinct items for each user. Heavy raters run out of popular ones."""
        users = np.arange(len(counts))
        keys = users * self.size if hit else np.empty(0, np.int64)
        for attempt in range(100):
            missing = np.repeat(
                users, counts - np.diff(keys.searchsorted(np.r_[users, len(users)] * self.size))
            )
            if not len(missing):
                break
            drawn = random.choice(self.urn if attempt < 3 else self.size, len(missing))
            keys = np.sort(np.r_[keys, np.sort(missing * self.size + drawn)], kind="stable")
            keys = keys[np.r_[True, keys[1:] != keys[:-1]]]
        return np.divmod(keys, self.size)


def latent_scores(catalogue, counts, hit, random):
    """Of a block of users, who rate in visits: most on their first, and each in its own mood."""
    user, item = catalogue.pairs(counts, hit, random)
    visits = np.ceil(counts**0.7).astype(np.int64)
    visit = (np.cumsum(visits) - visits)[user] + (visits[user] * random.random(len(user)) ** 2).astype(
        np.int64
    )
    joined = np.repeat(DAYS * random.random(len(counts)) ** 0.4, visits)
    day = (joined + (DAYS - joined) * random.random(len(joined))).astype(np.int32)[visit]
    offset, trend = random.normal(0, [[0.38], [0.3]], (2, len(counts)))
    factors = random.standard_normal((len(counts), RANK), np.float32)
    noise = (
        0.72 * random.lognormal(0, 0.17, len(counts))[user] * random.standard_normal(len(user), np.float32)
    )
    mood = random.normal(0, 0.18, len(joined))[visit]
    drift = (trend[user] + catalogue.trend[item]) * np.sin(day / 400)
    affinity = np.einsum("ij,ij->i", factors.take(user, axis=0), catalogue.factors.take(item, axis=0))
    return user, item, day, offset[user] + catalogue.offset[item] + affinity + drift + mood + noise


def generate(folder, shape, shards=1, seed=0):
    """The training files hold about `shape.ratings` rows. The test file's are further ones."""
    random = np.random.default_rng(seed)
    catalogue, n_test = Catalogue(shape, random), min(MOST_TEST_RATINGS, shape.ratings // 20)
    counts = long_tail(random, shape.users, shape.ratings + n_test, 1.25, 0.8 * shape.items)
    counts[0] = shape.heaviest or counts[0]
    (folder / "train").mkdir(parents=True)
    tests, cuts = [], None
    for shard, users in enumerate(np.array_split(np.arange(shape.users), shards)):
        parts = []
        for block in np.array_split(users, counts[users].sum() // RATINGS_AT_ONCE + 1):
            user, item, day, latent = latent_scores(catalogue, counts[block], shape.hit, random)
            cuts = np.quantile(latent, np.cumsum(STAR_SHARES[:-1])) if cuts is None else cuts
            rows = pl.DataFrame(
                {
                    "user": pl.Series(block[user], dtype=pl.Int32),
                    "item": pl.Series(item, dtype=pl.Int32),
                    "rating": pl.Series(1 + cuts.searchsorted(latent), dtype=pl.Int8),
                    "timestamp": pl.Series(FIRST_DAY + day).cast(pl.Date),
                }
            )
            held = random.random(len(rows)) < n_test / (shape.ratings + n_test)
            parts.append(rows.filter(~held))
            tests.append(rows.filter(held))
        pl.concat(parts).write_parquet(folder / "train" / f"part-{shard}.parquet", compression="lz4")
    pl.concat(tests).write_parquet(folder / "test.parquet")


def add_shape_options(parser):
    parser.add_argument("--users", type=int)
    parser.add_argument("--items", type=int)
    parser.add_argument("--heaviest", type=int, default=0, help="give one user so many ratings")
    parser.add_argument("--hit", action="store_true", help="have everyone rate one item")


def shape_of(ratings, options):
    return Shape.of(int(ratings), options.users, options.items, heaviest=options.heaviest, hit=options.hit)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--ratings", type=float, default=PRIZE_RATINGS)
    parser.add_argument("--shards", type=int, default=1)
    add_shape_options(parser)
    options = parser.parse_args()
    generate(options.folder, shape_of(options.ratings, options), options.shards)
