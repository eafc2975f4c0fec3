"""Item-kNN and its relatives, from the items that users have in common."""

from dataclasses import dataclass
from typing import Self

from borrow.arrays import SparseRows
from borrow.kernels.matrices import only_rows, transposed
from borrow.models.auto.ranking.retrievers.base import Input, by_order, each_source
from borrow.models.auto.ranking.retrievers.sparse import SparseRetriever
from borrow.models.auto.ranking.training_data import TrainingData
from borrow.models.auto.ranking.update import Update

_FIRST_HOPS = 24


def knn_and_ease(train: TrainingData) -> tuple[SparseRows, SparseRows | None]:
    """Both come from one count of co-occurrences."""
    train.totals["pooled"] = train.pooled.column_sums
    if train.budget.regressors:
        train.totals["gram"] = train.pooled.gram_sums
        return train.builder.knn_and_ease(train.pooled)
    return train.builder.knn(train.pooled, train.pooled, zero_diagonal=True), None


@dataclass(eq=False, kw_only=True)
class ItemKnn(SparseRetriever):
    """Among all that users touched, in any source."""

    name = "item-knn"

    @classmethod
    def fit(cls, train: TrainingData) -> list[Self]:
        return [
            cls(inputs=each_source(train) + by_order(train, "latest"), matrix=train.once(knn_and_ease)[0])
        ]

    def update(self, update: Update) -> Self:
        # Sparse EASE reads co-occurrences off this matrix, so with it they are kept in units of users.
        scale = 1 / update.gram_diagonal[1] if update.budget.regressors else 1
        return self.patched(
            update.patcher.knn(
                self.matrix, update.pooled, update.pooled, update.stale, update.stale, True, scale
            )
        )


@dataclass(eq=False, kw_only=True)
class SparseEase(SparseRetriever):
    """A ridge regression of each item on its nearest neighbours, in place of EASE's on all items."""

    name = "sparse-ease"
    builds_on = (ItemKnn,)

    @classmethod
    def fit(cls, train: TrainingData) -> list[Self]:
        _, ease = train.once(knn_and_ease)
        return [] if ease is None else [cls(inputs=each_source(train), matrix=ease)]

    def update(self, update: Update) -> Self:
        knn = update.matrices[ItemKnn.name]
        return self.patched(
            update.patcher.ease(self.matrix, knn, update.pooled, update.gram_diagonal, update.stale)
        )


@dataclass(eq=False, kw_only=True)
class TwoHopKnn(SparseRetriever):
    """The neighbours of an item's nearest neighbours."""

    name = "two-hop"
    builds_on = (ItemKnn,)

    @classmethod
    def fit(cls, train: TrainingData) -> list[Self]:
        if not train.budget.regressors:
            return []
        knn, _ = train.once(knn_and_ease)
        matrix = train.builder.product(train.builder.pruned(knn, _FIRST_HOPS), knn, zero_diagonal=True)
        return [
            cls(inputs=(Input("pooled", weight=0.5), *by_order(train, "last few", weight=0.5)), matrix=matrix)
        ]

    def update(self, update: Update) -> Self:
        """Only a young item is worth finding the paths to, which takes the first hop from every item."""
        knn, n_items = update.matrices[ItemKnn.name], update.data.n_items
        first = knn if update.young.any() else only_rows(knn, update.stale)
        by_hop = transposed(update.builder.pruned(first, _FIRST_HOPS), n_items)
        return self.patched(
            update.patcher.product(self.matrix, by_hop, knn, update.stale, update.young, True)
        )


@dataclass(eq=False, kw_only=True)
class TargetKnn(SparseRetriever):
    """From the items of one source to what their users took in the target."""

    name = "target-knn"

    @classmethod
    def fit(cls, train: TrainingData) -> list[Self]:
        # With no other source on the catalogue, the target's own matrix is that of `ItemKnn`.
        first = int(len(each_source(train)) == 1)
        return [
            cls(
                part=source.name,
                inputs=(Input("count", at, source.weight),),
                matrix=train.knn_to_target(source),
            )
            for at, source in enumerate(train.sources[first:], first)
        ]

    def update(self, update: Update) -> Self:
        at = self.inputs[0].source
        taken, stale = (update.taken(at), update.taken(0)), (update.stale_in(at), update.stale_in(0))
        return self.patched(update.patcher.knn(self.matrix, *taken, *stale, update.sources[at].in_catalogue))
