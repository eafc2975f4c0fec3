"""The one place where attributes, links and text become model input."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array, diags_array

from borrow.arrays import SparseRows, owners
from borrow.data.signals import Links, Side, Signals
from borrow.features.attributes import encode
from borrow.features.terms import count_words, tf_idf


@dataclass(frozen=True, eq=False)
class Block:
    """One way of describing every user or every item. Rows are non-negative, and unit-length or empty."""

    signal: str
    name: str
    """The attribute's column, `links` or `reviews`."""
    matrix: SparseRows
    n_columns: int

    @classmethod
    def of(cls, signal: str, name: str, matrix: csr_array) -> Self:
        """Scale the rows of `matrix` to unit length."""
        matrix = csr_array(matrix, dtype=np.float64, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        row = owners(matrix.indptr)
        matrix.data /= np.sqrt(np.bincount(row, matrix.data**2))[row]
        return cls(signal, name, SparseRows.from_scipy(matrix), matrix.shape[1])

    def to_scipy(self) -> csr_array:
        return self.matrix.to_scipy(self.n_columns)


def given_blocks(data: Signals, side: Side) -> list[Block]:
    """A block for each attribute column and links table that is not empty. No holdout changes these."""
    return attribute_blocks(data, side) + link_blocks(data, side)


def attribute_blocks(data: Signals, side: Side) -> list[Block]:
    return _filled(
        Block.of(signal, column.name, encode(attributes.index, column, data.size(side)))
        for signal, attributes in sorted(data.attributes.items())
        if attributes.side == side
        for column in attributes.table.select(sorted(attributes.table.columns))
    )


def link_blocks(data: Signals, side: Side) -> list[Block]:
    return _filled(
        Block.of(signal, "links", _neighbourhoods(links))
        for signal, links in sorted(data.links.items())
        if links.side == side
    )


def review_blocks(data: Signals, side: Side) -> list[Block]:
    """The words that each user wrote, or that were written about each item of the catalogue."""
    signals = data.interactions if side == "user" else data.in_catalogue
    return _filled(
        Block.of(signal, "reviews", tf_idf(count_words(getattr(rows, side), rows.text), data.size(side)))
        for signal, rows in signals.items()
        if rows.text is not None
    )


def _neighbourhoods(links: Links) -> csr_array:
    """Links count both ways, and one's own column makes two neighbours alike even with no third in common."""
    given = links.neighbours.to_scipy(links.neighbours.n_rows)
    mutual = given.maximum(given.T).maximum(0)
    return mutual.maximum(diags_array(mutual.max(axis=1).toarray().ravel()))


def _filled(blocks: Iterator[Block]) -> list[Block]:
    return [block for block in blocks if len(block.matrix.values)]
