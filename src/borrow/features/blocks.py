"""The one place where attributes, links and text become model input."""

import numpy as np

from borrow.arrays import NONE, Indices, SparseRows, owners
from borrow.data.signals import Links, Side, Signals
from borrow.features.encoders import Block, fitted_attributes, fitted_reviews
from borrow.features.terms import Entries

__all__ = ["Block", "attribute_blocks", "link_block", "link_blocks", "review_blocks"]

LINKS = "links"


def attribute_blocks(data: Signals, side: Side) -> list[Block]:
    return [block for _, block in fitted_attributes(data, side)]


def review_blocks(data: Signals, side: Side) -> list[Block]:
    """The words that each user wrote, or that were written about each item of the catalogue."""
    return [block for _, block in fitted_reviews(data, side)]


def link_blocks(data: Signals, side: Side) -> list[Block]:
    """Links need no encoder: a column is the index of a user or an item."""
    everyone = np.arange(data.size(side), dtype=np.int32)
    blocks = (
        link_block(signal, mutual(links), everyone, len(everyone))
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
