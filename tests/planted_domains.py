"""The same users' ratings in several catalogues. Users from `WARM` on have none in the target."""

import numpy as np
import polars as pl
from planted_ratings import World

import borrow

USERS, WARM = 300, 220
FILMS = World(USERS, 60)


def ratings_in(seed, count=5_000, items=60):
    world = World(USERS, items, seed)
    world.users = FILMS.users
    return world.stars(count)


_films = FILMS.stars(6_000)
TRAIN = _films[:4_500].filter(pl.col("user") < WARM)
WARM_TEST = _films[4_500:].filter(pl.col("user") < WARM)
COLD_TEST = _films.filter(pl.col("user") >= WARM)
BOOKS = ratings_in(1)


def scrambled(rows):
    return rows.with_columns(user=np.random.default_rng(0).permutation(USERS)[rows["user"]])


def domains(**sources):
    return {name: borrow.Ratings(rows, domain=name) for name, rows in sources.items()}
