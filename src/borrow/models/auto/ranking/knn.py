"""Item-kNN matrices, sparse EASE and SVD embeddings, from matrices of users by items."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from borrow._utils.execution import Executor
from borrow.arrays import Floats, SparseRows, stacked
from borrow.features.svd import randomised_svd
from borrow.kernels.columns import rescale
from borrow.kernels.matrices import adder, identity, transposed
from borrow.kernels.retrieval import regress_on_neighbours
from borrow.models.auto.ranking.settings import Budget
from borrow.models.auto.ranking.sharded_matrix import PartialProduct, ShardedMatrix, by_blocks, diagonal_of

SHRINK = 3
RIDGE_PENALTY = 50.0


@dataclass(frozen=True)
class KnnBuilder:
    """Sparse products whose columns are the catalogue, each row pruned to the budget's neighbours."""

    n_items: int
    budget: Budget
    executor: Executor

    def product(
        self,
        left: SparseRows,
        right: SparseRows,
        column_weight: Floats | None = None,
        *,
        keep: int = 0,
        zero_diagonal: bool = False,
    ) -> SparseRows:
        """`left @ right`. A row keeps the entries that are largest once multiplied by `column_weight`."""
        weight = np.ones(self.n_items, np.float32) if column_weight is None else column_weight
        product = PartialProduct(left, right, weight, keep or self.budget.neighbours, zero_diagonal)
        return product.whole(self.executor)

    def pruned(self, matrix: SparseRows, keep: int, column_weight: Floats | None = None) -> SparseRows:
        return self.product(identity(matrix.n_rows), matrix, column_weight, keep=keep)

    def summed(self, matrices: list[SparseRows]) -> SparseRows:
        return self.product(adder(len(matrices), matrices[0].n_rows), stacked(matrices))

    def knn(self, start: ShardedMatrix, end: ShardedMatrix, *, zero_diagonal: bool = False) -> SparseRows:
        """The similarity of each column of `start` to each of `end`. Busy users count for less."""
        damping = self._damping(end)
        similarity = start.cooccurrence(end, damping, self.budget.neighbours, zero_diagonal)
        rescale(similarity, rarity(start), damping)
        return similarity

    def knn_and_ease(self, rows: ShardedMatrix) -> tuple[SparseRows, SparseRows]:
        """`knn` from a matrix to itself, and each item's ridge regression on its neighbours."""
        damping, (diagonal, mean_weight) = self._damping(rows), diagonal_of(rows.gram_sums)
        gram = rows.cooccurrence(rows, damping, 2 * self.budget.neighbours, zero_diagonal=True)
        np.divide(gram.values, mean_weight, out=gram.values)
        regress = partial(
            regress_on_neighbours, gram, diagonal / mean_weight, RIDGE_PENALTY, self.budget.regressors
        )
        ease = transposed(by_blocks(regress, self.n_items, self.n_items, self.executor), self.n_items)
        similarity = self.pruned(gram, self.budget.neighbours, damping)
        rescale(similarity, rarity(rows), damping)
        return similarity, ease

    def _damping(self, end: ShardedMatrix) -> Floats:
        return (end.column_sums + SHRINK) ** -np.float32(self.budget.damping)


def rarity(matrix: ShardedMatrix) -> Floats:
    return (matrix.column_sums + SHRINK) ** -0.5


def svd_embeddings(
    matrix: ShardedMatrix, dimensions: int, rng: np.random.Generator, *, damped: bool
) -> Floats:
    """A unit vector for each column. If `damped`, busy rows and popular columns count for less."""
    scale = rarity(matrix)[:, None] if damped else np.float32(1)

    def gram(vectors: Floats) -> Floats:
        product = matrix.gram_times(vectors * scale, weigh_users=damped)
        product *= scale
        return product

    values, vectors = randomised_svd(gram, matrix.n_columns, dimensions, rng, iterations=2, oversampling=0)
    vectors *= values**2
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-12)
    return vectors
