"""Weighted feature blocks joined into one sparse matrix, for ranking and for `similar`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from borrow.arrays import SparseRows, require
from borrow.data.signals import Side, Signals
from borrow.features.columns import Vector
from borrow.features.encoders import Block, Encoders
from borrow.kernels.rows import union

BlockName = tuple[str, str]
"""A signal, and one of its columns."""


class Part(NamedTuple):
    signal: str
    name: str
    weight: float
    n_columns: int


@dataclass(frozen=True, eq=False)
class FeatureEncoder:
    """Gives new users or items the columns that the fitted ones have."""

    encoders: Encoders
    parts: tuple[Part, ...]

    @classmethod
    def of(
        cls, encoders: Encoders, widths: Mapping[BlockName, int], weights: Mapping[BlockName, float]
    ) -> Self:
        attributes, reviews = (
            tuple(each for each in group if (each.signal, each.name) in weights)
            for group in (encoders.attributes, encoders.reviews)
        )
        parts = tuple(Part(*name, weight, widths[name]) for name, weight in weights.items() if name in widths)
        return cls(Encoders(encoders.side, attributes, reviews), parts)

    def without_embeddings(self) -> Self:
        """Every two items share an embedding's features, so a sparse product over them is a dense one."""
        dense = {(each.signal, each.name) for each in self.encoders.attributes if each.kind == Vector.kind}
        return self._keeping({(part.signal, part.name) for part in self.parts} - dense)

    def of_attributes(self) -> Self:
        """Without embeddings, links and reviews."""
        sparse = self.without_embeddings()
        return sparse._keeping({(each.signal, each.name) for each in sparse.encoders.attributes})

    def _keeping(self, names: set[BlockName]) -> Self:
        parts = {(part.signal, part.name): part for part in self.parts if (part.signal, part.name) in names}
        widths = {name: part.n_columns for name, part in parts.items()}
        return self.of(self.encoders, widths, {name: part.weight for name, part in parts.items()})

    @property
    def n_columns(self) -> int:
        return 1 + sum(part.n_columns for part in self.parts)  # the first is spare, so there always is one

    def joined(self, blocks: Iterable[Block], n_rows: int) -> SparseRows:
        """A block that is missing gives nothing, and nor do columns that a block has gained since the fit."""
        named = {(block.signal, block.name): block.matrix for block in blocks}
        matrices, start = [], 1
        for signal, name, weight, n_columns in self.parts:
            if (matrix := named.get((signal, name))) is not None:
                indptr, indices, values = matrix.keep(matrix.indices < n_columns)
                matrices.append(SparseRows(indptr, indices + np.int32(start), values * np.float32(weight)))
            start += n_columns
        return union(matrices, n_rows)

    def check(self, side: Side, data: Signals) -> None:
        encoders = self.encoders
        encoders.check()
        require(encoders.side == side, "features are of the other side")
        require(all(each.signal in data.interactions for each in encoders.reviews), "reviews are missing")
        widths = {(each.signal, each.name): each.n_columns for each in encoders.attributes + encoders.reviews}
        for signal, name, weight, n_columns in self.parts:
            is_link = signal in data.links and data.links[signal].side == side
            fits = 0 <= n_columns <= data.size(side) if is_link else n_columns == widths[signal, name]
            require(fits and 0 <= weight <= 1, "a block of features has the wrong width or weight")
