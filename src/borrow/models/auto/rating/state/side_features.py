"""The saved encoders of the features that the priors are regressed on, for new users and items.

A block of features is called `signal/column`, `signal/links`, `signal/history`, or `reviews` for the topics
of every signal's reviews together.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from borrow.arrays import Floats, Indices, Mask, Offsets, SparseRows, offsets
from borrow.data.signals import Pairs
from borrow.features.encoders import LINKS, Block, Encoders
from borrow.features.topics import Topics

CATALOGUE = ""


@dataclass(frozen=True, eq=False)
class SideFeatures:
    users: Encoders
    items: Encoders
    user_topics: Topics | None
    item_topics: dict[str, Topics]
    """By domain, or `CATALOGUE`."""
    history_limit: int | None
    """The most items in a user's history block."""

    def check(self) -> None:
        for part in (self.users, self.items, self.user_topics, *self.item_topics.values()):
            if part is not None:
                part.check()


def name_of(block: Block) -> str:
    return f"{block.signal}/{block.name}"


def rows_of(blocks: Iterable[Block]) -> dict[str, SparseRows]:
    return {name_of(block): block.matrix for block in blocks}


def history_of(signal: str) -> str:
    return f"{signal}/history"


def links_of(signal: str) -> str:
    return f"{signal}/{LINKS}"


def history_rows(pairs: Pairs, most: int | None, hidden: Mask | None = None) -> SparseRows:
    """Each user's items in unit rows. Of more than `most`, that many at even steps."""
    indptr, chosen = pairs.indptr, None
    if most is not None:
        counts = np.diff(indptr)
        taken = np.minimum(counts, max(most, 1))
        indptr = offsets(taken)
        chosen = np.arange(indptr[-1]) - np.repeat(indptr[:-1], taken)
        chosen *= np.repeat(counts, taken)
        chosen //= np.repeat(taken, taken)
        chosen += np.repeat(pairs.indptr[:-1], taken)
    item = pairs.item if chosen is None else pairs.item[chosen]
    if hidden is not None:
        shown = ~(hidden if chosen is None else hidden[chosen])
        indptr, item = offsets(shown)[indptr], item[shown]
    return unit_rows(indptr, item)


def unit_rows(indptr: Offsets, columns: Indices) -> SparseRows:
    counts = indptr[1:] - indptr[:-1]
    return SparseRows(indptr, columns, np.repeat(np.maximum(counts, 1).astype(np.float32) ** -0.5, counts))


def dense_rows(matrix: Floats) -> SparseRows:
    n_rows, width = matrix.shape
    return SparseRows(
        width * np.arange(n_rows + 1), np.tile(np.arange(width, dtype=np.int32), n_rows), matrix.ravel()
    )
