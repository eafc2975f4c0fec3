"""Fitted encoders of attributes and reviews, which give new rows the columns that the training rows got."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from borrow.arrays import Indices, SparseRows, offsets, require
from borrow.data.signals import Attributes, Interactions, Side, Signals
from borrow.features.columns import COLUMN_ENCODERS, ColumnEncoder, Text, encoder_for
from borrow.features.terms import Entries, Vocabulary

REVIEWS = "reviews"
_STOCK = re.compile(r"(^|[ _-])((in)?stock|inventory|qty|quantity|availab[a-z]+|updated)($|[ _-])")


@dataclass(frozen=True, eq=False)
class Block:
    """The features of every user or item from one source. Rows are non-negative, and unit-length or empty."""

    signal: str
    name: str
    """The attribute's column, `links` or `reviews`."""
    matrix: SparseRows
    n_columns: int

    @classmethod
    def of(cls, signal: str, name: str, matrix: Any) -> Self:
        """From a SciPy matrix."""
        cells = matrix.tocoo(copy=True)
        cells.sum_duplicates()
        entries = Entries(cells.row, cells.col, cells.data.astype(np.float64))
        return cls.of_entries(signal, name, entries, matrix.shape)

    @classmethod
    def of_entries(cls, signal: str, name: str, entries: Entries, shape: tuple[int, int]) -> Self:
        """Scale the rows to unit length."""
        order = np.argsort(entries.row.astype(np.int64) * shape[1] + entries.column, kind="stable")
        row, column, value = (values[order[entries.value[order] != 0]] for values in entries)
        value = value / np.sqrt(np.bincount(row, value**2))[row]
        indptr = offsets(np.bincount(row, minlength=shape[0]))
        matrix = SparseRows(indptr, column.astype(np.int32), value.astype(np.float32))
        return cls(signal, name, matrix, shape[1])

    def to_scipy(self) -> Any:
        return self.matrix.to_scipy(self.n_columns)


@dataclass(frozen=True, eq=False)
class Encoder:
    """How one attribute column, or the reviews of one signal, becomes a block."""

    signal: str
    name: str
    kind: str
    numbers: NDArray[np.float64] | None
    vocabulary: Vocabulary | None
    """These three are a `ColumnEncoder`, as it is saved."""

    @classmethod
    def fit(
        cls, signal: str, name: str, kind: type[ColumnEncoder], owner: Indices, values: pl.Series, n_rows: int
    ) -> tuple[Self, Block]:
        """An encoder for values without nulls, and their block."""
        fitted, entries = kind.fit(owner, values, n_rows)
        block = Block.of_entries(signal, name, entries, (n_rows, fitted.n_columns))
        return cls(signal, name, kind.kind, fitted.numbers, fitted.vocabulary), block

    @cached_property
    def fitted(self) -> ColumnEncoder:
        return COLUMN_ENCODERS[self.kind](numbers=self.numbers, vocabulary=self.vocabulary)

    @property
    def n_columns(self) -> int:
        return self.fitted.n_columns

    def encode(self, owner: Indices, values: pl.Series | None, n_rows: int) -> Block:
        """A value that was never seen, such as a new category, leaves its row empty."""
        entries = Entries.empty()
        if values is not None and self.n_columns and values.null_count() < len(values):
            entries = self.fitted.transform(*_present(owner, values))
        return Block.of_entries(self.signal, self.name, entries, (n_rows, self.n_columns))

    def check(self) -> None:
        require(self.kind in COLUMN_ENCODERS, f"an encoder is of the unknown kind {self.kind!r}")
        self.fitted.check()


@dataclass(frozen=True, eq=False)
class Encoders:
    """Of users or of items. There is one for each block of `attribute_blocks` and of `review_blocks`."""

    side: Side
    attributes: tuple[Encoder, ...]
    reviews: tuple[Encoder, ...]

    @classmethod
    def of(cls, data: Signals, side: Side, reviews: bool = True) -> Self:
        of_reviews = fitted_reviews(data, side) if reviews else ()
        return cls(
            side,
            tuple(encoder for encoder, _ in fitted_attributes(data, side)),
            tuple(encoder for encoder, _ in of_reviews),
        )

    def attribute_blocks(self, tables: Mapping[str, Attributes], n_rows: int) -> list[Block]:
        """A block for each encoder. A table or a column that is missing gives empty rows."""
        blocks = []
        for encoder in self.attributes:
            if (given := tables.get(encoder.signal)) is None:
                blocks.append(encoder.encode(np.empty(0, np.int32), None, n_rows))
            else:
                column = given.table.get_column(encoder.name, default=None)
                blocks.append(encoder.encode(given.index, column, n_rows))
        return blocks

    def review_blocks(self, signals: Mapping[str, Interactions], n_rows: int) -> list[Block]:
        """A block for each encoder, from the text in the rows of its signal."""
        blocks = []
        for encoder in self.reviews:
            if (rows := signals.get(encoder.signal)) is None:
                blocks.append(encoder.encode(np.empty(0, np.int32), None, n_rows))
            else:
                blocks.append(encoder.encode(getattr(rows, self.side), rows.text, n_rows))
        return blocks

    def check(self) -> None:
        for encoder in self.attributes + self.reviews:
            encoder.check()


def fitted_attributes(data: Signals, side: Side) -> Iterator[tuple[Encoder, Block]]:
    """For each column that tells some rows from others, and is not for rules only."""
    for signal, attributes in sorted(data.attributes.items()):
        for name in sorted(attributes.table.columns) if attributes.side == side else ():
            owner, values = _present(attributes.index, attributes.table[name])
            if len(values) and not _is_for_rules(attributes, values):
                encoder, block = Encoder.fit(
                    signal, name, encoder_for(values), owner, values, data.size(side)
                )
                if encoder.n_columns:
                    yield encoder, block


def fitted_reviews(data: Signals, side: Side) -> Iterator[tuple[Encoder, Block]]:
    """For the words that each user wrote in a signal, or that were written about each catalogue item."""
    for signal, rows in (data.interactions if side == "user" else data.in_catalogue).items():
        if rows.text is not None:
            owner, texts = _present(getattr(rows, side), rows.text)
            encoder, block = Encoder.fit(signal, REVIEWS, Text, owner, texts, data.size(side))
            if encoder.n_columns:
                yield encoder, block


def is_number(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype.is_temporal() or column.dtype == pl.Boolean


def _is_for_rules(attributes: Attributes, column: pl.Series) -> bool:
    """Today's stock says nothing of what an item is, and gives away what has lately sold."""
    is_stock = attributes.side == "item" and is_number(column) and bool(_STOCK.search(column.name))
    return is_stock or column.name in attributes.rules_only


def _present(owner: Indices, values: pl.Series) -> tuple[Indices, pl.Series]:
    if not values.null_count():
        return owner, values
    return owner[values.is_not_null().to_numpy()], values.drop_nulls()
