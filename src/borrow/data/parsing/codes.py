"""A long column as small integers that point into its distinct values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, cast

import numpy as np
import polars as pl

from borrow._utils.execution import blocks
from borrow.arrays import NONE, Indices, Mask, present
from borrow.data.ids import positions, tidy

_FEW_ROWS = 1000
_BLOCK_ROWS = 1 << 16
_DENSE_SPAN = 4
"""Integers that span at most this many times their count are coded by a table, without hashing."""


@dataclass(frozen=True)
class Coded:
    """A column as the position of each row's value in `values`, or `NONE` for a gap.

    A long log has few distinct ids, so whatever is done to ids is done to `values` alone.
    """

    codes: Indices
    values: pl.Series

    @classmethod
    def of(cls, column: pl.Series, clean: Callable[[pl.Series], pl.Series]) -> Self:
        """Code a column, then `clean` its distinct values, which may merge some and make gaps of others."""
        if column.dtype in (pl.Categorical, pl.Enum):
            named, (codes, numbers) = column.unique().drop_nulls(), factorised(column.to_physical())
            distinct = named.gather(positions(numbers, named.to_physical())).cast(pl.String)
            cleaned = clean(tidy(distinct))
        else:
            codes, distinct = factorised(column if column.dtype == pl.String else tidy(column))
            cleaned = clean(distinct)
        if cleaned.equals(distinct):
            return cls(codes, cleaned)
        merged, values = factorised(cleaned)
        return cls(translated(codes, merged), values)

    def decoded(self) -> pl.Series:
        codes = pl.Series(self.codes)
        return self.values.gather(codes.replace(NONE, None) if codes.min() == NONE else codes)

    def used(self) -> pl.Series:
        """The values that some row has."""
        return self.values.filter(present([self.codes], len(self.values)))


def translated(codes: Indices, table: Indices) -> Indices:
    """`table[codes]`, in which `NONE` stays `NONE`."""
    table, result = np.append(table, np.int32(NONE)), np.empty_like(codes)
    for rows in blocks(len(codes), _BLOCK_ROWS):
        result[rows] = table.take(codes[rows])
    return result


def on_distinct(column: pl.Series, parse: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Parse each spelling once, in an order that does not depend on the rows'."""
    codes, distinct = factorised(column)
    order = distinct.arg_sort()
    parsed = parse(distinct.gather(order)).gather(order.arg_sort())
    return Coded(codes, parsed).decoded().rename(column.name)


def factorised(column: pl.Series) -> tuple[Indices, pl.Series]:
    """The distinct values of a column of text or integers, and each row's position among them."""
    if len(column) > _FEW_ROWS:
        by_value = _spelled_numbers(column) if column.dtype == pl.String else _dense(column)
        if found := by_value or _hashed(column):
            return found
    distinct = column.unique().drop_nulls()
    return positions(column, distinct), distinct


def _hashed(column: pl.Series) -> tuple[Indices, pl.Series] | None:
    """Code by a table of hashes, in half the time of a cast to categories. `None` if two values share one."""
    bits = (2 * cast(int, column.approx_n_unique()) + 1024).bit_length()
    keys, example = np.zeros(1 << bits, np.uint64), np.zeros(1 << bits, np.uint32)
    codes, parts = np.empty(len(column), np.int32), blocks(len(column), _BLOCK_ROWS)
    for rows in parts:
        hashes = column[rows].hash().to_numpy() | np.uint64(1)
        slot = (hashes >> np.uint64(64 - bits)).view(np.int64)
        waiting = np.flatnonzero(keys.take(slot) != hashes)
        while len(waiting):
            new = waiting[keys.take(slot[waiting]) == 0]
            keys[slot[new]], example[slot[new]] = hashes[new], new + rows.start
            waiting = waiting[keys.take(slot[waiting]) != hashes[waiting]]
            slot[waiting] = (slot[waiting] + 1) % len(keys)
        codes[rows] = slot
    in_use = keys != 0
    distinct, numbers = column.gather(example[in_use]), renumbering(in_use)
    if distinct.dtype == pl.String:
        # A copy, which is quicker to read than views of the column and does not keep it in memory.
        distinct += ""
    for rows in parts:
        codes[rows] = numbers.take(codes[rows])
        if not distinct.gather(codes[rows]).equals(column[rows]):
            return None
    if distinct.has_nulls():
        named = distinct.is_not_null().to_numpy()
        return translated(codes, np.where(named, renumbering(named), NONE)), distinct.drop_nulls()
    return codes, distinct


def _spelled_numbers(text: pl.Series) -> tuple[Indices, pl.Series] | None:
    if text.head(100).cast(pl.Int64, strict=False).drop_nulls().is_empty():
        return None
    numbers = text.cast(pl.Int64, strict=False)
    if numbers.null_count() > text.null_count() or not (dense := _dense(numbers)):
        return None
    codes, distinct = dense[0], dense[1].cast(pl.String)
    # Text is these very numbers only if it is no longer than they are: 007 is not 7.
    lengths = np.append(distinct.str.len_bytes().to_numpy(), 0).astype(np.uint8)
    same = lengths[codes].sum(dtype=np.int64) == text.str.len_bytes().cast(pl.Int64).sum()
    return (codes, distinct) if same else None


def _dense(numbers: pl.Series) -> tuple[Indices, pl.Series] | None:
    if numbers.null_count() == len(numbers):
        return None
    low, high = extremes(numbers)
    if (span := high - low + 1) > min(_DENSE_SPAN * len(numbers), 2**31 - 1) or max(-low, high) >= 2**63:
        return None
    codes, seen = np.empty(len(numbers), np.int32), np.zeros(span + 1, np.bool_)
    parts = blocks(len(numbers), _BLOCK_ROWS)
    for rows in parts:
        above_low = (numbers[rows].cast(pl.Int64) - low).fill_null(NONE).to_numpy()
        seen[above_low], codes[rows] = True, above_low
    if not seen[:-1].all():
        table = np.append(renumbering(seen[:-1]), np.int32(NONE))
        for rows in parts:
            codes[rows] = table.take(codes[rows])
    return codes, pl.Series(numbers.name, np.flatnonzero(seen[:-1]) + low).cast(numbers.dtype)


def extremes(integers: pl.Series) -> tuple[int, int]:
    """The least and the greatest value of a column that has some."""
    return cast(int, integers.min()), cast(int, integers.max())


def renumbering(kept: Mask) -> Indices:
    """The index that each kept entry has once the others are gone."""
    return np.cumsum(kept, dtype=np.int32) - np.int32(1)
