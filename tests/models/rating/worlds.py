"""Planted ratings with every kind of signal, as the indexed data that the engine sees."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
from planted_ratings import KINDS, World, as_stars, as_thumbs

from borrow.arrays import SparseRows, offsets
from borrow.data.signals import Attributes, Interactions, Links, Signals
from borrow.features.encoders import attributes_of
from borrow.models.auto.rating.model import BayesianRatings
from borrow.models.auto.rating.settings import RatingSettings
from borrow.models.base import Context
from borrow.models.queries import Queries, QueryPairs

USERS, ITEMS = 400, 120
WORLD = World(USERS, ITEMS)
EVERYONE = np.arange(USERS, dtype=np.int32)
SHORT = RatingSettings(rating_sweeps=30, rating_scale="ordinal")


def indexed(rows, domain=None):
    return Interactions.from_rows(rows, USERS, ITEMS, domain)


def _with_moods(opinions):
    random = np.random.default_rng(0)
    visit, mood = random.integers(3, size=len(opinions)), random.normal(0, 0.3, (USERS, 3))
    time = 10**9 + 30 * 86_400 * visit + random.integers(600, size=len(opinions))
    return opinions.with_columns(pl.col("rating") + mood[opinions["user"], visit], time=time)


def _links(kind):
    """Each row links to four of its kind."""
    random = np.random.default_rng(0)
    alike = [random.choice(np.flatnonzero(kind == own), 4, replace=False) for own in kind]
    ends = np.sort(alike, axis=1).ravel().astype(np.int32)
    return SparseRows(offsets(np.full(len(kind), 4)), ends, np.ones(len(ends), np.float32))


OPINIONS = WORLD.opinions(24_000)
STARS = as_stars(_with_moods(OPINIONS[:16_000]))
TEST = indexed(STARS[8_000:])


@cache
def signal(name):
    """What to add to the stars: the field of `Signals`, and its entry."""
    shelf = World(USERS, ITEMS, seed=1)
    shelf.users = WORLD.users
    themes = np.array([f"word{kind} term{kind}" for kind in range(KINDS)])
    posts = OPINIONS[16_000:17_500].with_columns(rating=1.0)
    side = "item" if name in ("goods", "alike") else "user"
    kind = getattr(WORLD, f"{side}_kind")
    table = Attributes(side, np.arange(len(kind), dtype=np.int32), WORLD.table(side).drop(side))
    return {
        "thumbs": ("interactions", indexed(as_thumbs(OPINIONS[16_000:]))),
        "carts": ("interactions", indexed(OPINIONS[16_000:].filter(pl.col("rating") > 0.5).drop("rating"))),
        "books": ("interactions", indexed(shelf.stars(6_000), "books")),
        "blog": (
            "interactions",
            indexed(posts.with_columns(text=themes[WORLD.user_kind[posts["user"]]]), "blog"),
        ),
        "people": ("attributes", table),
        "goods": ("attributes", table),
        "friends": ("links", Links(side, _links(kind))),
        "alike": ("links", Links(side, _links(kind))),
    }[name]


def signals(*names, stars=8_000):
    data = Signals(USERS, 0, "stars", {"stars": indexed(STARS[:stars])})
    for name in names:
        field, entry = signal(name)
        data = replace(data, **{field: getattr(data, field) | {name: entry}})
    return data


def among(links, rows, columns):
    """The links from some users to others, who are numbered as in `columns`."""
    return SparseRows.from_scipy(links.neighbours.to_scipy(links.neighbours.n_rows)[rows][:, columns])


def of_users(data, users, n_guests=0):
    return Signals(
        len(users),
        n_guests,
        data.target_name,
        {name: rows.of_users(users) for name, rows in data.interactions.items()},
        data.attributes | attributes_of(data.attributes, users),
        {
            name: Links("user", among(links, users, users)) if links.side == "user" else links
            for name, links in data.links.items()
        },
    )


def fitted(data, settings=SHORT):
    return BayesianRatings.fit(data, settings, Context())


def pairs_of(rows):
    return QueryPairs(rows.user, rows.item, rows.time)


def rmse(model, rows, queries=None):
    queries = Queries.of(model.data, np.arange(rows.n_users, dtype=np.int32)) if queries is None else queries
    return float(np.sqrt(np.mean((model.score_pairs(queries, pairs_of(rows)) - rows.rating) ** 2)))
