"""A bounded part of each shard's users, on which encoders for all of them are fitted."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from borrow.arrays import Indices, offsets
from borrow.data.signals import Attributes, Interactions, Side, Signals
from borrow.features.encoders import Encoders

MOST_USERS = 200_000
"""In the samples of all shards together."""


def attributes_of(tables: dict[str, Attributes], rows: Indices, side: Side = "user") -> dict[str, Attributes]:
    """The attributes of some users or items, which become numbers 0, 1, 2 and so on. `NONE` has none."""
    chosen = {}
    for name, given in tables.items():
        if given.side == side:
            place = given.index.searchsorted(rows)
            found = np.flatnonzero(given.index.searchsorted(rows, side="right") > place)
            chosen[name] = Attributes(side, found.astype(np.int32), given.table[place[found]])
    return chosen


def sample_users(data: Signals, most: int, reviews: bool = True) -> Signals:
    """Evenly spaced users, whose order is that of a hash, with their attributes and their reviews alone."""
    users = np.arange(0, data.n_users, max(1, -(-data.n_users // most)), dtype=np.int32)
    nothing = Interactions(np.zeros(len(users) + 1, np.int64), np.empty(0, np.int32), data.n_items)
    written = {
        name: Interactions(rows.indptr, rows.item, rows.n_items, rows.domain, text=rows.text).of_users(users)
        for name, rows in data.interactions.items()
        if reviews and rows.text is not None
    }
    interactions = {data.target_name: nothing} | written
    return Signals(len(users), 0, data.target_name, interactions, attributes_of(data.attributes, users))


def user_encoders(samples: Sequence[Signals]) -> Encoders:
    """From the `sample_users` of each shard."""
    first, starts = samples[0], offsets(np.array([sample.n_users for sample in samples]))
    attributes = {
        name: Attributes(
            "user",
            np.concatenate(
                [each.attributes[name].index + int(at) for each, at in zip(samples, starts, strict=False)]
            ),
            pl.concat([each.attributes[name].table for each in samples], how="diagonal_relaxed"),
        )
        for name in first.attributes
    }
    interactions = {
        name: Interactions.stacked([each.interactions[name] for each in samples])
        for name in first.interactions
    }
    return Encoders.of(Signals(int(starts[-1]), 0, first.target_name, interactions, attributes), "user")
