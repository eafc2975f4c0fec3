"""Orders and returns: a return cancels a purchase, and an order names an item once.

An order is stored as a hash of its id, so that it has the same number in every export.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from borrow.arrays import Indices
from borrow.data.ids import IdMap
from borrow.data.interactions import pair_starts
from borrow.data.signals import Interactions

FIRST_HASH = 1 << 30
"""Lower numbers only group rows: those that came without an order id, and all in formats 1 and 2."""

_LINE_COLUMNS = ("time", "position", "order", "weight", "held_out")
_ROUNDING = 1e-6
_HEAVIEST = float(np.finfo(np.float32).max)


def order_numbers(ids: pl.Series) -> Indices:
    """A missing id is an order of its own."""
    numbers = np.arange(len(ids), dtype=np.int32)
    numbers[ids.is_not_null().to_numpy()] = FIRST_HASH + (IdMap(ids.drop_nulls()).hashes() >> 2)
    return numbers


def next_number(orders: Indices | None) -> int:
    """The first number for a row without an order id that `orders` leaves free."""
    return 0 if orders is None else int(orders.max(initial=-1, where=orders < FIRST_HASH)) + 1


def shifted(orders: Indices, by: int) -> Indices:
    """Move the numbers that are no hashes."""
    return orders + (orders < FIRST_HASH) * np.int32(by)


def returns_in(rows: Interactions) -> int:
    return 0 if rows.weight is None else int((rows.weight < 0).sum())


def net_of_returns(rows: Interactions) -> Interactions:
    """Take each return off the same user's latest purchases of the item up to its time, and drop it."""
    if rows.weight is None or not returns_in(rows):
        return rows
    lines = _repeated_pairs(rows).with_columns(is_return=pl.col("weight") < 0)
    lines = lines.filter(pl.col("is_return").any().over("pair"))
    # From the latest line back, `owed` is what has been returned and not yet matched to a purchase.
    when = [name for name in ("time", "position") if name in lines.columns][:1]
    lines = lines.sort("pair", *when, "is_return", "row").reverse()
    balance = -pl.col("weight").cum_sum()
    owed = (balance - balance.cum_min().clip(upper_bound=0)).shift(fill_value=0).over("pair")
    left = lines.select(pl.col("weight") - owed).to_series().to_numpy()
    weight = rows.weight.copy()
    weight[lines["row"].to_numpy()] = left
    return replace(rows, weight=weight).keep(weight > _ROUNDING * np.abs(rows.weight))


def once_per_order(rows: Interactions) -> Interactions:
    """Merge the rows of one user, item and order into the earliest, which gets the sum of their weights."""
    if rows.order is None:
        return rows
    lines = _repeated_pairs(rows).filter(pl.len().over("pair", "order") > 1)
    if lines.is_empty():
        return rows
    merged = lines.group_by("pair", "order").agg(
        pl.min("row"), pl.col("^weight$").sum().clip(upper_bound=_HEAVIEST), pl.col("^held_out$").any()
    )
    first = merged["row"].to_numpy()
    for name in {"weight", "held_out"} & set(merged.columns):
        column = getattr(rows, name).copy()
        column[first] = merged[name].to_numpy()
        rows = replace(rows, **{name: column})
    kept = np.ones(len(rows), np.bool_)
    kept[lines["row"].to_numpy()] = False
    kept[first] = True
    return rows.keep(kept)


def _repeated_pairs(rows: Interactions) -> pl.DataFrame:
    """The rows that share their user and item with another, which are the only ones that can change."""
    follows = ~pair_starts(rows.indptr, rows.item)
    chosen = np.flatnonzero(follows[1:] | follows[:-1])
    lines = {name: column[chosen] for name, column in rows.columns().items() if name in _LINE_COLUMNS}
    frame = pl.DataFrame({"row": chosen, "pair": np.cumsum(~follows[chosen]), **lines})
    return frame.with_columns(pl.col("^weight$").cast(pl.Float64))
