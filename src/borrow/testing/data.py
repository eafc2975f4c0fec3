"""The contract's data set: ratings, views, another domain and item attributes, with users in six groups."""

from collections.abc import Callable

import numpy as np
import polars as pl

from borrow.api import Dataset, Events, ItemAttributes, Ratings

_GROUPS = 6
ITEMS = [f"i{number}" for number in range(120)]
N_ITEMS = len(ITEMS) + 2
"""With `rare`, and `new`, which nobody has."""


def events(each: int, users: int = 300, items: int = 120, loyalty: float = 1, seed: int = 0) -> pl.DataFrame:
    """Up to `each` rows for each user: in their own group with chance `loyalty`, and else anywhere."""
    rng = np.random.default_rng(seed)
    user = np.repeat(np.arange(users), each)
    group = np.where(rng.random(len(user)) < loyalty, user % _GROUPS, rng.integers(_GROUPS, size=len(user)))
    item = group + _GROUPS * rng.integers(items // _GROUPS, size=len(user))
    rows = pl.DataFrame({"user": user, "item": item}).unique(maintain_order=True)
    return rows.select(user=pl.format("u{}", "user"), item=pl.format("i{}", "item"))


def _rated(rows: pl.DataFrame) -> pl.DataFrame:
    """High within a user's group, and low outside it."""
    user, item = (column.str.slice(1).cast(pl.Int64).to_numpy() % _GROUPS for column in rows)
    noise = np.random.default_rng(0).integers(2, size=len(rows))
    return rows.with_columns(rating=np.where(user == item, 4, 1) + noise)


def _stamped(rows: pl.DataFrame, seed: int) -> pl.DataFrame:
    days = np.random.default_rng(seed).integers(100, size=len(rows))
    return rows.with_columns(timestamp=1_700_000_000 + 86_400 * days)


# One user has every item, and one has a single item that nobody else has.
_EXTREMES = pl.DataFrame(
    {"user": ["glutton"] * 121 + ["hermit"], "item": [*ITEMS, "rare", "rare"], "rating": [4] * 122}
)
TARGET = _stamped(pl.concat([_rated(events(12, loyalty=0.6)), _EXTREMES]), 1)
VIEWS = _stamped(events(8, users=320, seed=2), 3)
BOOKS = events(4, users=340, seed=4)
_CATALOGUE = pl.DataFrame({"item": [*ITEMS, "new"], "shelf": [f"s{number % 6}" for number in range(121)]})


def dataset(arrange: Callable[[pl.DataFrame], pl.DataFrame] = lambda rows: rows) -> Dataset:
    return Dataset(
        Ratings(arrange(TARGET)),
        views=Events(arrange(VIEWS)),
        books=Events(arrange(BOOKS), domain="books"),
        items=ItemAttributes(arrange(_CATALOGUE)),
    )


DATA = dataset()


def rows_of(user: str, called: str) -> dict[str | None, pl.DataFrame]:
    """All that the data holds of a user, under another id."""
    tables = {None: TARGET, "views": VIEWS, "books": BOOKS}
    return {name: rows.filter(user=user).with_columns(user=pl.lit(called)) for name, rows in tables.items()}
