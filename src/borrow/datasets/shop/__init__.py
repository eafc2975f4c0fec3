"""A generated shop of any size, for the demo, tests and benchmarks. Nobody and nothing in it is real."""

from dataclasses import dataclass, fields
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from borrow._utils.execution import blocks
from borrow._utils.files import PathLike, replacing
from borrow.datasets.shop import words
from borrow.datasets.shop.catalogue import DAY, N_DEPARTMENTS, Catalogue, Whole, one_of
from borrow.datasets.shop.visits import BEHAVIOURS, Shoppers, Visits
from borrow.errors import BorrowError, check_at_least

if TYPE_CHECKING:
    from borrow.data.dataset import Dataset

_OPENING = (date(2025, 1, 6) - date(1970, 1, 1)).days * DAY
_USERS_AT_ONCE = 50_000
_BOOK_SHELVES = N_DEPARTMENTS * len(words.STYLES)


@dataclass(frozen=True, eq=False)
class Shop:
    """The tables that a shop would export."""

    events: pl.DataFrame
    """user (null for a guest), item, behaviour, timestamp, order. `banner` events are pure noise."""
    items: pl.DataFrame
    """item, title, department, category, brand, style, colour, price, description, launched."""
    reviews: pl.DataFrame
    """user, item, rating, timestamp, text."""
    books: pl.DataFrame
    """user, item, timestamp: what the same people bought from a bookshop."""

    def dataset(self) -> "Dataset":
        """Every table, with purchases as the target."""
        from borrow.data.dataset import Dataset
        from borrow.data.tables import Events, ItemAttributes, Ratings

        return Dataset.from_log(
            self.events,
            target="purchase",
            reviews=Ratings(self.reviews),
            books=Events(self.books, domain="books"),
            items=ItemAttributes(self.items),
        )

    def write(self, folder: PathLike) -> None:
        """Write events.csv, items.csv, reviews.csv and books.csv."""
        try:
            Path(folder).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BorrowError(f"cannot make the folder {folder}: {error.strerror}; name another") from error
        for table in fields(self):
            with replacing(Path(folder, f"{table.name}.csv")) as draft:
                getattr(self, table.name).write_csv(draft, datetime_format="%Y-%m-%d %H:%M:%S")


def generate_shop(users: int = 3_000, items: int = 1_200, days: int = 180, seed: int = 0) -> Shop:
    """Simulate a shop. In 180 days each user accounts for about 50 events, guests' included."""
    check_at_least(1, users=users, items=items, days=days)
    check_at_least(0, seed=seed)
    random = np.random.default_rng(seed)
    catalogue = Catalogue.draw(items, days, random)
    n_books = _BOOK_SHELVES * max(1, items // (4 * _BOOK_SHELVES))
    events, reviews, books = [], [], []
    for block in blocks(users, _USERS_AT_ONCE):
        shoppers = Shoppers.draw(block.stop - block.start, days, random)
        funnel = Visits(shoppers, catalogue, days, random).events()
        banners = _banners(shoppers.n_customers, items, days, random)
        user = pl.when(pl.col("who") < shoppers.n_customers).then(pl.col("who") + block.start)
        indices = [user.cast(pl.UInt32).alias("user"), pl.col("item").cast(pl.UInt32)]
        order = pl.when(pl.col("behaviour") == "purchase").then(pl.col("visit") + (block.start << 32))
        events.append(
            pl.concat([funnel, banners], how="diagonal").select(*indices, "behaviour", "time", order=order)
        )
        written = _reviews(funnel.filter(pl.col("who") < shoppers.n_customers), days, random)
        reviews.append(written.select(*indices, "rating", "time", "text"))
        books.append(_books(shoppers, n_books, days, random).select(*indices, "time"))

    user_ids, item_ids = _ids("C", users, random), _ids("P", items, random)
    launched = pl.from_epoch(pl.Series(catalogue.launched + _OPENING), "s").dt.date()
    described = catalogue.describe(random).select(pl.lit(item_ids).alias("item"), pl.all(), launched=launched)
    return Shop(
        events=_with_order_ids(_exported(events, user_ids, item_ids), random),
        items=described.sort("item"),
        reviews=_exported(reviews, user_ids, item_ids),
        books=_exported(books, user_ids, _ids("B", n_books, random)),
    )


def _banners(n_users: int, n_items: int, days: int, random: np.random.Generator) -> pl.DataFrame:
    """Adverts shown to anyone, for anything, at any time: a signal that says nothing."""
    count = max(1, n_users * days // 45)
    sizes = {"who": n_users, "item": n_items, "time": days * DAY}
    shown = pl.DataFrame({name: random.integers(size, size=count) for name, size in sizes.items()})
    return shown.with_columns(behaviour=pl.lit("banner", BEHAVIOURS))


def _reviews(funnel: pl.DataFrame, days: int, random: np.random.Generator) -> pl.DataFrame:
    bought = funnel.filter(behaviour="purchase").sort("time", maintain_order=True)
    bought = bought.unique(["who", "item"], keep="first", maintain_order=True)
    joy = bought["joy"].to_numpy()
    stars = np.clip(np.round(random.normal(3.2 + 1.1 * joy, 0.4)), 1, 5).astype(np.int64)
    reviews = bought.with_columns(
        pl.col("time") + random.integers(2 * DAY, 12 * DAY, len(bought)),
        rating=stars,
        text=one_of(words.VERDICTS, stars - 1, random)
        + " It "
        + one_of(words.REMARKS, stars - 1, random)
        + ".",
    )
    # The delighted and the angry write more often than the rest.
    writes = random.random(len(bought)) < np.array([0.5, 0.3, 0.2, 0.3, 0.45])[stars - 1]
    return reviews.filter(pl.Series(writes) & (pl.col("time") < days * DAY))


def _books(shoppers: Shoppers, n_books: int, days: int, random: np.random.Generator) -> pl.DataFrame:
    """People read about their hobbies, in their own style, and did so before they found the shop."""
    n = shoppers.n_customers
    who = np.repeat(np.arange(n), random.poisson(random.gamma(3, 2, n)) * (random.random(n) < 0.7))
    shelf = shoppers.hobby(who, random) * len(words.STYLES) + shoppers.leaning(who, len(words.STYLES), random)
    per_shelf = n_books // _BOOK_SHELVES
    place: Whole = (per_shelf * random.random(len(who)) ** 2).astype(np.int64)
    time = random.integers(-365 * DAY, days * DAY, len(who))
    books = pl.DataFrame({"who": who, "item": shelf * per_shelf + place, "time": time})
    return books.unique(["who", "item"], keep="first", maintain_order=True)


def _ids(prefix: str, count: int, random: np.random.Generator) -> pl.Series:
    """Shuffled, so that an id says nothing about its owner."""
    return prefix + pl.Series(10 ** len(str(count)) + random.permutation(count)).cast(pl.String)


def _exported(parts: list[pl.DataFrame], user_ids: pl.Series, item_ids: pl.Series) -> pl.DataFrame:
    """One table in time order, with ids and dates. Empties `parts`, so that the rows are not held twice."""
    table = pl.concat(parts)
    parts.clear()
    table = table.sort("time", maintain_order=True)
    return table.with_columns(
        user=user_ids.gather(table["user"]),
        item=item_ids.gather(table["item"]),
        time=pl.from_epoch(pl.col("time") + _OPENING, "s"),
    ).rename({"time": "timestamp"})


def _with_order_ids(events: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    rank = events["order"].rank("dense") - 1
    numbers = pl.Series(100_000 + random.permutation(rank.n_unique()), dtype=pl.Int32)
    return events.with_columns(order=numbers.gather(rank))
