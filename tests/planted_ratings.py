"""Ratings drawn from known tastes, with every signal that could tell about them."""

import numpy as np
import polars as pl

import borrow

KINDS = 6


class World:
    """Users and items each have a kind, which sets most of their offset and taste."""

    def __init__(self, users=300, items=120, seed=0):
        self.random = np.random.default_rng(seed)
        self.user_kind, self.item_kind = (
            self.random.integers(KINDS, size=users),
            self.random.integers(KINDS, size=items),
        )
        centres = 0.6 * np.random.default_rng(99).normal(size=(2, KINDS, 3))
        self.users = centres[0, self.user_kind] + 0.3 * self.random.normal(size=(users, 3))
        self.items = centres[1, self.item_kind] + 0.3 * self.random.normal(size=(items, 3))

    def opinions(self, count):
        """Distinct pairs in random order; `rating` is continuous."""
        user, item = np.divmod(
            self.random.choice(len(self.users) * len(self.items), count, replace=False), len(self.items)
        )
        left, right = self.users[user], self.items[item]
        truth = left[:, 0] + right[:, 0] + 1.5 * (left[:, 1:] * right[:, 1:]).sum(axis=1)
        return pl.DataFrame(
            {"user": user, "item": item, "rating": truth + 0.4 * self.random.normal(size=count)}
        )

    def stars(self, count):
        return as_stars(self.opinions(count))

    def table(self, side):
        kind = getattr(self, f"{side}_kind")
        return pl.DataFrame({side: np.arange(len(kind)), "group": [f"k{number}" for number in kind]})


def as_stars(rows):
    return rows.with_columns((pl.col("rating") + 3).round().clip(1, 5))


def as_thumbs(rows):
    return rows.with_columns((pl.col("rating") > 0).cast(pl.Int8))


def fit(train, model="auto", options=(), **signals):
    short = {"rating_sweeps": 30, "rating_scale": "ordinal"} if model == "auto" else {}
    data = borrow.Dataset(borrow.Ratings(train), **signals)
    return borrow.fit(data, model, **{"task": "rate", "threads": 1, **short, **dict(options)})


def predict(model, rows):
    return model.predict(rows.drop("rating", "text", strict=False))


def rmse(model, test):
    return float(np.sqrt(((predict(model, test)["prediction"] - test["rating"]) ** 2).mean()))
