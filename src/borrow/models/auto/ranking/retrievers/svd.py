"""SVD embeddings of the graph of users and the items of every domain."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from borrow._utils.shards import local
from borrow.arrays import SparseRows
from borrow.kernels.rows import union
from borrow.models.auto.ranking.knn import svd_embeddings
from borrow.models.auto.ranking.retrievers.base import by_order, each_source
from borrow.models.auto.ranking.retrievers.item_knn import ItemKnn, TargetKnn
from borrow.models.auto.ranking.retrievers.vector import VectorRetriever, among_neighbours
from borrow.models.auto.ranking.shard_rows import ShardRows
from borrow.models.auto.ranking.sources import Sources
from borrow.models.auto.ranking.training_data import TrainingData
from borrow.models.auto.ranking.update import Update


@dataclass(eq=False, kw_only=True)
class Svd(VectorRetriever):
    name = "svd"
    builds_on = (ItemKnn, TargetKnn)

    @classmethod
    def fit(cls, train: TrainingData) -> list[Self]:
        if not train.budget.dimensions:
            return []
        starts, width = dict[str, int](), train.n_items
        for signal in dict.fromkeys(source.signal for source in train.sources if not source.in_catalogue):
            starts[signal] = width
            width += train.data.interactions[signal].n_items
        joint = train.sharded(
            train.rows.derive(_joint, local(train.pooled.parts), train.sources, starts), width
        )
        vectors = svd_embeddings(joint, train.budget.dimensions, train.context.random(cls.name), damped=True)
        own, *others = np.split(vectors, list(starts.values()))
        inputs = (
            each_source(train)
            + by_order(train, "last", "latest", "recent")
            + each_source(train, in_catalogue=False)
        )
        return [
            cls(
                inputs=tuple(each._replace(weight=0.0) for each in inputs),
                vectors=own,
                other_domains=dict(zip(starts, others, strict=True)),
            )
        ]

    def update(self, update: Update) -> Self:
        """An item that is new, or far better known, is placed among its neighbours."""
        vectors = among_neighbours(self.vectors, update.young, update.matrices[ItemKnn.name], self.vectors)
        others = {}
        for signal, own in self.other_domains.items():
            source = next(source for source in update.sources if source.signal == signal)
            earlier, now, _ = update.counts[signal]
            across = update.matrices[f"{TargetKnn.name} {source.name}"]
            others[signal] = among_neighbours(own, (earlier == 0) & (now > 0), across, vectors)
        return replace(self, vectors=vectors, other_domains=others)


def _joint(rows: ShardRows, pooled: SparseRows, sources: Sources, starts: dict[str, int]) -> SparseRows:
    """`pooled`, then the items of other domains' signals from the columns that `starts` gives."""
    matrices = [(rows.taken(source), starts[source.signal]) for source in sources if not source.in_catalogue]
    shifted = [matrix._replace(indices=matrix.indices + np.int32(start)) for matrix, start in matrices]
    return union([pooled, *shifted], pooled.n_rows)
