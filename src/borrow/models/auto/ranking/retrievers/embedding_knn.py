"""From an item to those whose embeddings are near it, or near what its users also take.

A new item is thus ranked as its nearest neighbours would be by item-kNN. That keeps the fine distinctions
that a map of low rank loses.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from borrow.arrays import Floats, Indices, Mask, SparseRows, present
from borrow.data.signals import Signals
from borrow.features.embeddings import Embeddings
from borrow.kernels.matrices import identity, only_rows, transposed
from borrow.kernels.patches import Patch
from borrow.kernels.rows import union
from borrow.models.auto.ranking.knn import KnnBuilder
from borrow.models.auto.ranking.retrievers.base import Input, by_order
from borrow.models.auto.ranking.retrievers.content_map import (
    embedding_columns,
    embeddings,
    require_embeddings,
)
from borrow.models.auto.ranking.retrievers.item_knn import ItemKnn, knn_and_ease
from borrow.models.auto.ranking.retrievers.sparse import SparseRetriever
from borrow.models.auto.ranking.sources import Sources
from borrow.models.auto.ranking.training_data import TrainingData
from borrow.models.auto.ranking.update import Update
from borrow.models.queries import Eligible, Lists, best_of

_DIMENSIONS = 128
_SPLIT_DIMENSIONS = 32
_NEAREST = 64
_RANK_OFFSET = 3
"""A neighbour's weight is 1 over this plus its rank, so the scale of an encoder's cosines does not matter."""
_DAMPING = 0.25
_FIRST_HOPS = 24
_HOP_WEIGHT = 2.0
"""Of an item's item-kNN neighbours together, where the item itself has 1."""
_MOST_COSINES = 1 << 28
_SMALLEST_CELL = 1_024


@dataclass(eq=False, kw_only=True)
class EmbeddingKnn(SparseRetriever):
    name = "embedding-knn"
    describes = "item"
    builds_on = (ItemKnn,)

    signal: str
    column: str

    @classmethod
    def fit(cls, train: TrainingData) -> list[Self]:
        return [cls._of(train, *each) for each in embedding_columns(train)]

    @classmethod
    def _of(cls, train: TrainingData, signal: str, column: str) -> Self:
        users = train.pooled.column_sums
        near, taken = _shares(train.once_a_fit(_nearest_in_sample, signal, column), users), users > 0
        direct = union([transposed(near, train.n_items), only_rows(near, ~taken)], train.n_items)
        return cls(
            inputs=(Input("pooled", weight=1.0), *by_order(train, "latest", weight=0.5)),
            part=f"{signal}/{column}",
            matrix=_after_hop(train.once(knn_and_ease)[0], direct, train.builder),
            signal=signal,
            column=column,
        )

    def update(self, update: Update) -> Self:
        if not (changed := update.redescribed).any():
            return self
        given = Embeddings.of(update.data.attributes[self.signal], self.column, len(changed))
        near = _shares(_nearest(given, update.data, changed, update.builder), update.pooled.column_sums)
        entries = _after_hop(update.matrices[ItemKnn.name], transposed(near, len(changed)), update.builder)
        return self.patched(Patch(self.matrix, changed, near, changed, entries, update.budget.neighbours))

    def check(self, data: Signals, sources: Sources) -> None:
        super().check(data, sources)
        require_embeddings(data, self.signal, self.column)


def _after_hop(knn: SparseRows, direct: SparseRows, builder: KnnBuilder) -> SparseRows:
    if not builder.budget.regressors:  # as for item-kNN's second hop
        return builder.product(identity(knn.n_rows), direct, zero_diagonal=True)
    hop = _summing_to(builder.pruned(knn, _FIRST_HOPS), _HOP_WEIGHT)
    return builder.product(union([identity(knn.n_rows), hop], knn.n_rows), direct, zero_diagonal=True)


def _shares(near: SparseRows, users: np.ndarray) -> SparseRows:
    """Each item's weights on the neighbours that have `users`. A popular one says less about its users."""
    near = near.keep(users[near.indices] > 0)
    damping = (np.maximum(users, 1) ** -_DAMPING).astype(np.float32)
    return _summing_to(near._replace(values=near.values * damping[near.indices]), 1)


def _summing_to(rows: SparseRows, total: float) -> SparseRows:
    sums = rows.to_scipy(rows.n_rows) @ np.ones(rows.n_rows, np.float32)
    return rows._replace(
        values=rows.values * (total / (sums + np.float32(1e-30))).repeat(np.diff(rows.indptr))
    )


def _nearest_in_sample(train: TrainingData, signal: str, column: str) -> SparseRows:
    given, everything = train.once_a_fit(embeddings, signal, column), np.ones(train.n_items, np.bool_)
    return _nearest(given, train.sample.data, everything, train.builder)


def _nearest(given: Embeddings, data: Signals, wanted: Mask, builder: KnnBuilder) -> SparseRows:
    """For each `wanted` item, weights on the nearest items that have rows."""
    vectors, described = given.leading(_DIMENSIONS), present([given.owner], data.n_items)
    items, among = (np.flatnonzero(described & own).astype(np.int32) for own in (wanted, data.item_has_rows))
    count = 1 + min(_NEAREST, builder.budget.neighbours)
    found = Lists.empty(data.n_items, count)

    def search(cell: tuple[Indices, Indices]) -> None:
        own, others = cell
        everyone = Eligible("none", np.ones(len(others), np.bool_), union([], len(own)))
        theirs = vectors[others]
        best = best_of(lambda block: vectors[own[block]] @ theirs.T, everyone, count)
        found.items[own], found.scores[own] = others[best.items], best.scores

    if len(items) and len(among):
        largest = max(_SMALLEST_CELL, _MOST_COSINES // len(items))
        leading = np.ascontiguousarray(vectors[:, -_SPLIT_DIMENSIONS:])
        list(builder.executor.map(search, _cells(leading, items, among, largest)))
    listed = (found.scores > 0) & (found.items != np.arange(data.n_items)[:, None])
    return Lists(found.items, listed / (listed.cumsum(axis=1, dtype=np.float32) + _RANK_OFFSET)).positive()


def _cells(vectors: Floats, items: Indices, among: Indices, largest: int) -> list[tuple[Indices, Indices]]:
    """Some of `items` with those of `among` that lie near them, by halving along the principal axis."""
    if len(among) <= largest or not len(items):
        return [(items, among)]
    sample = vectors[among[:: len(among) // _SMALLEST_CELL]]
    axis = np.linalg.eigh(np.cov(sample.T, dtype=np.float32).reshape(sample.shape[1], -1))[1][:, -1]
    along = vectors[among] @ axis
    low, high = np.array_split(np.argsort(along, kind="stable"), 2)
    is_low = vectors[items] @ axis < along[high[0]]
    return [
        *_cells(vectors, items[is_low], among[low], largest),
        *_cells(vectors, items[~is_low], among[high], largest),
    ]
