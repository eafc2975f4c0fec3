"""Recomputing a few rows and columns of an item-kNN matrix, by the arithmetic that built it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from borrow.arrays import Floats, Mask, SparseRows, stacked
from borrow.kernels.columns import rescale
from borrow.kernels.matrices import thinned, transposed
from borrow.kernels.patches import Patch, chosen_columns
from borrow.kernels.retrieval import regress_on_neighbours
from borrow.kernels.rows import union
from borrow.models.auto.ranking.knn import RIDGE_PENALTY, SHRINK, KnnBuilder
from borrow.models.auto.ranking.sharded_matrix import user_weights


class SomeRows(NamedTuple):
    """Of a matrix of users by items, at least the rows that hold a stale item."""

    matrix: SparseRows
    column_sums: Floats
    """Over all rows."""


@dataclass(frozen=True, eq=False)
class KnnPatcher:
    """In each method, `rows` and `columns` say which of the result's are stale."""

    builder: KnnBuilder

    def product(
        self,
        old: SparseRows,
        left: SparseRows,
        right: SparseRows,
        rows: Mask,
        columns: Mask,
        zero_diagonal: bool,
    ) -> Patch:
        """Of `left.T @ right`."""
        weights, row_scale, column_scale = (
            np.ones(size, np.float32) for size in (left.n_rows, len(rows), len(columns))
        )
        return self._patch(old, left, right, weights, row_scale, column_scale, rows, columns, zero_diagonal)

    def knn(
        self,
        old: SparseRows,
        start: SomeRows,
        end: SomeRows,
        rows: Mask,
        columns: Mask,
        zero_diagonal: bool,
        scale: float = 1,
    ) -> Patch:
        """Of `KnnBuilder.knn`, times `scale`."""
        weights, scales = user_weights(start.matrix, end.matrix) * np.float32(scale), self.scales(start, end)
        return self._patch(old, start.matrix, end.matrix, weights, *scales, rows, columns, zero_diagonal)

    def scales(self, start: SomeRows, end: SomeRows) -> tuple[Floats, Floats]:
        """Of the result's rows, and of its columns."""
        damping = np.float32(self.builder.budget.damping)
        return (start.column_sums + SHRINK) ** -0.5, (end.column_sums + SHRINK) ** -damping

    def ease(
        self,
        old: SparseRows,
        knn: SparseRows,
        taken: SomeRows,
        gram_diagonal: tuple[Floats, float],
        stale: Mask,
    ) -> Patch:
        """Of `KnnBuilder.knn_and_ease`. The co-occurrences among an item's neighbours are read off `knn`."""
        n_items, items = len(stale), np.flatnonzero(stale).astype(np.int32)
        diagonal, mean_weight = gram_diagonal
        # The kernel works on a range of items, so the stale ones are repeated below the rest.
        gram, listed = stacked([knn, knn.take(items)]), np.append(np.arange(n_items, dtype=np.int32), items)
        rarity, damping = self.scales(taken, taken)
        rescale(gram, np.reciprocal(rarity[listed]), np.reciprocal(damping))
        regressors = self.builder.budget.regressors
        weights = regress_on_neighbours(
            gram, diagonal[listed] / mean_weight, RIDGE_PENALTY, regressors, n_items, len(listed)
        )
        entries = transposed(weights, n_items)
        entries = entries._replace(indices=items[entries.indices])
        return Patch(old, np.zeros_like(stale), union([], n_items), stale, entries, n_items)

    def _patch(
        self,
        old: SparseRows,
        left: SparseRows,
        right: SparseRows,
        weights: Floats,
        row_scale: Floats,
        column_scale: Floats,
        rows: Mask,
        columns: Mask,
        zero_diagonal: bool,
    ) -> Patch:
        forward = self._sums(left, right, weights, rows, column_scale, zero_diagonal)
        symmetric = left is right and rows is columns
        backward = (
            forward if symmetric else self._sums(right, left, weights, columns, row_scale, zero_diagonal)
        )
        backward = transposed(backward, len(rows))
        rescale(forward, row_scale, column_scale)
        rescale(backward, row_scale, column_scale)
        return Patch(old, rows, forward, np.zeros_like(columns), backward, self.builder.budget.neighbours)

    def _sums(
        self,
        left: SparseRows,
        right: SparseRows,
        weights: Floats,
        chosen: Mask,
        column_weight: Floats,
        zero_diagonal: bool,
    ) -> SparseRows:
        if not chosen.any():
            return union([], len(chosen))
        by_column = chosen_columns(left, chosen)
        np.multiply(by_column.values, weights[by_column.indices], out=by_column.values)
        return replace(self.builder, n_items=len(column_weight)).product(
            by_column, thinned(right), column_weight, zero_diagonal=zero_diagonal
        )
