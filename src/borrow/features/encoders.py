"""Attributes, links and reviews as blocks of sparse features, and the fitted encoders for new rows."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from borrow.arrays import NONE, Indices, SparseRows, offsets, owners, require
from borrow.data.signals import Attributes, Interactions, Links, Side, Signals
from borrow.features.columns import COLUMN_ENCODERS, ColumnEncoder, Text, encoder_for
from borrow.features.terms import Entries, Vocabulary

REVIEWS = "reviews"
LINKS = "links"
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
    """The encoders of every attribute column and every signal's reviews, of users or of items."""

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

    def stored_blocks(self, data: Signals, rows: Indices | None = None) -> list[Block]:
        """The attribute and link blocks of every user or item in `data`, or of `rows`."""
        tables = data.attributes if rows is None else attributes_of(data.attributes, rows, self.side)
        n_rows = data.size(self.side) if rows is None else len(rows)
        return self.attribute_blocks(tables, n_rows) + link_blocks(data, self.side, rows)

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
                kind = encoder_for(values)
                encoder, block = Encoder.fit(signal, name, kind, owner, values, data.size(side))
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


def link_blocks(data: Signals, side: Side, rows: Indices | None = None) -> list[Block]:
    """Of every user or item, or of `rows`. Links need no encoder: a column is a user or an item."""
    rows = np.arange(data.size(side), dtype=np.int32) if rows is None else rows
    blocks = (
        link_block(signal, mutual(links).take(rows), rows, data.size(side))
        for signal, links in sorted(data.links.items())
        if links.side == side
    )
    return [block for block in blocks if len(block.matrix.values)]


def mutual(links: Links) -> SparseRows:
    """Links count both ways."""
    given = links.neighbours.to_scipy(links.neighbours.n_rows)
    return SparseRows.from_scipy(given.maximum(given.T))


def link_block(signal: str, neighbours: SparseRows, own: Indices, n_columns: int) -> Block:
    """Rows that name their neighbours, and whose own indices are `own`, or `NONE` for a newcomer.

    One's own column makes two neighbours alike even with no third in common. A newcomer has none, but it
    counts towards the length of their row all the same.
    """
    row, weight = owners(neighbours.indptr), np.maximum(neighbours.values, 0).astype(np.float64)
    strongest = np.zeros(len(own))
    np.maximum.at(strongest, row, weight)
    others = neighbours.indices != own[row]
    entries = Entries(
        np.concatenate([row[others], np.arange(len(own))]),
        np.concatenate([neighbours.indices[others], np.where(own == NONE, n_columns, own)]),
        np.concatenate([weight[others], strongest]),
    )
    matrix = Block.of_entries(signal, LINKS, entries, (len(own), n_columns + 1)).matrix
    return Block(signal, LINKS, matrix.keep(matrix.indices < n_columns), n_columns)


def attributes_of(tables: dict[str, Attributes], rows: Indices, side: Side = "user") -> dict[str, Attributes]:
    """The attributes of some users or items, which become numbers 0, 1, 2 and so on. `NONE` has none."""
    chosen = {}
    for name, given in tables.items():
        if given.side == side:
            place = given.index.searchsorted(rows)
            found = np.flatnonzero(given.index.searchsorted(rows, side="right") > place)
            chosen[name] = Attributes(side, found.astype(np.int32), given.table[place[found]])
    return chosen
