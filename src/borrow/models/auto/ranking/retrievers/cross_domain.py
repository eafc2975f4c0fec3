"""From another domain to the catalogue in three hops, since few users may be in both."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from borrow.arrays import owners
from borrow.kernels.matrices import only_rows, transposed
from borrow.kernels.rows import union
from borrow.models.auto.ranking.retrievers.base import each_source
from borrow.models.auto.ranking.retrievers.item_knn import ItemKnn, TargetKnn, knn_and_ease
from borrow.models.auto.ranking.retrievers.sparse import SparseRetriever
from borrow.models.auto.ranking.training_data import TrainingData
from borrow.models.auto.ranking.update import Update


@dataclass(eq=False, kw_only=True)
class CrossDomain(SparseRetriever):
    """Item-kNN within the other domain, then across, then within the catalogue."""

    name = "cross-domain"
    builds_on = (ItemKnn, TargetKnn)

    @classmethod
    def fit(cls, train: TrainingData) -> list[Self]:
        fitted, builder = [], train.builder
        for each in each_source(train, in_catalogue=False):
            taken = train.taken(source := train.sources[each.source])
            within = replace(builder, n_items=taken.n_columns).knn(taken, taken)
            across = builder.product(within, train.knn_to_target(source))
            matrix = builder.product(across, train.once(knn_and_ease)[0])
            fitted.append(cls(part=source.name, inputs=(each,), matrix=matrix))
        return fitted

    def update(self, update: Update) -> Self:
        """The first hop is not stored, so a young item is reached as much as its neighbours are."""
        at, n_items, builder = self.inputs[0].source, update.data.n_items, update.builder
        taken, stale = update.taken(at), update.stale_in(at)
        knn, across = update.matrices[ItemKnn.name], update.matrices[f"{TargetKnn.name} {self.part}"]
        within = update.patcher.knn(union([], 0), taken, taken, stale, np.zeros_like(stale), False).rows
        near = only_rows(knn, update.young)
        item = owners(near.indptr)
        shares = near._replace(values=(near.values / np.bincount(item, near.values)[item]).astype(np.float32))
        by_neighbour = transposed(self.matrix, n_items), transposed(shares, n_items)
        patch = update.patcher.product(self.matrix, *by_neighbour, np.zeros_like(stale), update.young, False)
        rows = builder.product(builder.product(within, across), knn)
        return self.patched(patch._replace(renewed=stale, rows=rows))
