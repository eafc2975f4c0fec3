"""An order is stored as a hash of its id, so that it has the same number in every export."""

import numpy as np
import polars as pl

from borrow.arrays import Indices
from borrow.data.ids import IdMap

FIRST_HASH = 1 << 30
"""Lower numbers only group rows: those that came without an order id, and all in formats 1 and 2."""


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
