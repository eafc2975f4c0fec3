"""A long column as small integers that point into its distinct values."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from borrow.arrays import NONE, Indices, Mask
from borrow.data.ids import positions, tidy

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
        codes, distinct = factorised(column if column.dtype == pl.String else tidy(column))
        cleaned = clean(distinct)
        if cleaned.equals(distinct):
            return cls(codes, cleaned)
        merged, values = factorised(cleaned)
        return cls(translated(codes, merged), values)

    def decoded(self) -> pl.Series:
        return self.values.gather(pl.Series(self.codes).replace(NONE, None))

    def used(self) -> pl.Series:
        """The values that some row has."""
        return self.values.filter(present([self.codes], len(self.values)))


def present(groups: Iterable[Indices], size: int) -> Mask:
    """Which of `size` indices occur in any of the arrays. `NONE` is ignored."""
    seen = np.zeros(size + 1, np.bool_)
    for indices in groups:
        seen[indices] = True
    return seen[:-1]


def translated(codes: Indices, table: Indices) -> Indices:
    """`table[codes]`, in which `NONE` stays `NONE`."""
    return np.append(table, np.int32(NONE))[codes]


def on_distinct(column: pl.Series, parse: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Parse each spelling once, in an order that does not depend on the rows'."""
    distinct = column.unique().drop_nulls().sort()
    return Coded(positions(column, distinct), parse(distinct)).decoded().rename(column.name)


def factorised(column: pl.Series) -> tuple[Indices, pl.Series]:
    """The distinct values of a column of text or integers, and each row's position among them."""
    is_text = column.dtype == pl.String
    if not is_text or not column.head(100).cast(pl.Int64, strict=False).drop_nulls().is_empty():
        numbers = column.cast(pl.Int64, strict=False)
        if numbers.null_count() == column.null_count() and (dense := _dense(numbers)):
            codes, distinct = dense[0], dense[1].cast(column.dtype)
            # Text is these very numbers only if it is no longer than they are: 007 is not 7.
            if not is_text or _bytes(distinct)[codes].sum() == _bytes(column).sum():
                return codes, distinct
    if is_text:
        # Categories of its own hash the text once, and are numbered densely.
        categorical = column.cast(pl.Categorical(pl.Categories.random()))
        if dense := _dense(categorical.to_physical().cast(pl.Int64)):
            codes, example = dense[0], np.zeros(len(dense[1]) + 1, np.int64)
            example[codes] = np.arange(len(codes))
            return codes, categorical.gather(example[:-1]).cast(pl.String)
    distinct = column.unique().drop_nulls()
    return positions(column, distinct), distinct


def _dense(numbers: pl.Series) -> tuple[Indices, pl.Series] | None:
    low, high = numbers.to_frame("n").select(low=pl.min("n"), high=pl.max("n")).row(0)
    if low is None or (span := high - low + 1) > min(_DENSE_SPAN * len(numbers), 2**31 - 1):
        return None
    offsets = (numbers - low).fill_null(NONE).to_numpy()
    seen = present([offsets], span)
    return translated(offsets, renumbering(seen)), pl.Series(numbers.name, np.flatnonzero(seen) + low)


def _bytes(text: pl.Series) -> NDArray[np.uint32]:
    """Each value's length, then a 0 for `NONE` to find."""
    return np.append(text.str.len_bytes().fill_null(0).to_numpy(), np.uint32(0))


def renumbering(kept: Mask) -> Indices:
    """The index that each kept entry has once the others are gone."""
    return np.cumsum(kept, dtype=np.int32) - np.int32(1)
