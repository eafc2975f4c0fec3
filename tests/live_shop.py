"""A small shop with every kind of signal, and one model of it, for the tests of live use."""

from functools import cache

import numpy as np
import polars as pl
from planted import GROUPS, log_of, tastes

import borrow

START, DAY = 1_700_000_000, 86_400


def stamped(rows, seed=0):
    return rows.with_columns(
        timestamp=START + np.random.default_rng(seed).integers(100 * DAY, size=len(rows))
    )


LOG = stamped(log_of(purchase=tastes(6, loyalty=0.95), view=tastes(10, loyalty=0.95, seed=1)))
BOOKS = tastes(6, seed=2, prefix="b")
ITEMS = pl.DataFrame({"number": range(126)}).select(
    item=pl.format("i{}", "number"),
    title=pl.format("Thing{}", "number"),
    shelf=pl.format("s{}", pl.col("number") % GROUPS),
    stock=pl.col("number") % 5,
)
"""The last six have never been touched."""
USERS = pl.DataFrame({"number": range(300)}).select(
    user=pl.format("u{}", "number"), club=pl.format("c{}", pl.col("number") % GROUPS)
)
FRIENDS = pl.DataFrame(
    [(f"u{user}", f"u{(user + GROUPS * step) % 300}") for user in range(300) for step in (1, 2, 5)],
    ["user", "neighbour"],
    orient="row",
)


@cache
def shop():
    data = borrow.Dataset.from_log(
        LOG,
        target="purchase",
        books=borrow.Events(BOOKS, domain="books"),
        catalogue=borrow.ItemAttributes(ITEMS),
        people=borrow.UserAttributes(USERS),
        friends=borrow.UserLinks(FRIENDS),
    )
    return borrow.fit(data, threads=1, exclude="target")


def events(user, items, behaviour="purchase", day=101):
    rows = pl.DataFrame({"item": items}).with_columns(user=pl.lit(user), behaviour=pl.lit(behaviour))
    return rows.with_columns(timestamp=pl.lit(START + day * DAY, pl.Int64))


def share_on_shelf(lists, group):
    return (lists["item"].str.slice(1).cast(pl.Int64) % GROUPS == group).mean()
