"""Working out a few rows and columns of a walk again, by the arithmetic that built it."""

from dataclasses import dataclass, replace

import numpy as np

from borrow.arrays import Floats, Mask, SparseRows
from borrow.kernels.columns import rescale, weighted_transpose
from borrow.kernels.patches import Patch, applied
from borrow.kernels.rows import union
from borrow.kernels.walks import regress_on_neighbours
from borrow.models.auto.ranking.graphs import RIDGE_PENALTY, SHRINK, Graphs, transposed
from borrow.models.auto.ranking.spread import Spread, column_sums, quietness, thinned


@dataclass(frozen=True, eq=False)
class Patcher:
    """In each method, `rows` and `columns` say which of the result's are stale."""

    graphs: Graphs

    def product(
        self, old: SparseRows, left: SparseRows, right: SparseRows, rows: Mask, columns: Mask, hollow: bool
    ) -> Patch:
        """Of `left.T @ right`."""
        weights, row_scale, column_scale = (
            np.ones(size, np.float32) for size in (left.n_rows, len(rows), len(columns))
        )
        return self._patch(old, left, right, weights, row_scale, column_scale, rows, columns, hollow)

    def walk(
        self,
        old: SparseRows,
        start: SparseRows,
        end: SparseRows,
        rows: Mask,
        columns: Mask,
        hollow: bool,
        scale: float = 1,
    ) -> Patch:
        """Of `Graphs.walk`, times `scale`."""
        rarity, damping = self._margins(start, len(rows), end, len(columns))
        weights = quietness(start, end) * np.float32(scale)
        return self._patch(old, start, end, weights, rarity, damping, rows, columns, hollow)

    def walk_and_regression(
        self, walk: SparseRows, regression: SparseRows, taken: SparseRows, stale: Mask
    ) -> tuple[SparseRows, Patch]:
        """Of `Graphs.walk_and_regression`. The counts among an item's neighbours are read off the walk."""
        graphs, n_items, items = self.graphs, len(stale), np.flatnonzero(stale).astype(np.int32)
        diagonal, mean_weight = Spread.of(taken, n_items, graphs.executor).self_counts()
        patch = self.walk(walk, taken, taken, stale, stale, True, 1 / mean_weight)
        # The kernel works on a range of items, so the stale ones are repeated below the rest.
        both = applied([patch, self.unchanged(patch.rows.take(items))])
        listed = np.concatenate([np.arange(n_items, dtype=np.int32), items])
        rarity, damping = self._margins(taken, n_items, taken, n_items)
        gram = both._replace(values=both.values.copy())
        rescale(gram, np.reciprocal(rarity[listed]), np.reciprocal(damping))
        weights = regress_on_neighbours(
            gram, diagonal[listed] / mean_weight, RIDGE_PENALTY, graphs.plan.regressors, n_items, len(listed)
        )
        entries = transposed(weights, n_items)
        entries = entries._replace(indices=items[entries.indices])
        nothing = union([], n_items)
        return part(both, 0, n_items), Patch(
            regression, np.zeros_like(stale), nothing, stale, entries, n_items
        )

    def unchanged(self, matrix: SparseRows) -> Patch:
        no_rows, no_columns = (np.zeros(size, np.bool_) for size in (matrix.n_rows, self.graphs.n_items))
        return Patch(matrix, no_rows, union([], 0), no_columns, union([], matrix.n_rows), 0)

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
        hollow: bool,
    ) -> Patch:
        forward = self._sums(left, right, weights, rows, column_scale, hollow)
        symmetric = left is right and rows is columns
        backward = forward if symmetric else self._sums(right, left, weights, columns, row_scale, hollow)
        backward = transposed(backward, len(rows))
        rescale(forward, row_scale, column_scale)
        rescale(backward, row_scale, column_scale)
        return Patch(old, rows, forward, np.zeros_like(columns), backward, self.graphs.plan.neighbours)

    def _sums(
        self, left: SparseRows, right: SparseRows, weights: Floats, chosen: Mask, merit: Floats, hollow: bool
    ) -> SparseRows:
        if not chosen.any():
            return union([], len(chosen))
        entries = np.flatnonzero(chosen[left.indices])
        some = SparseRows(np.searchsorted(entries, left.indptr), left.indices[entries], left.values[entries])
        by_column = weighted_transpose(some, weights, len(chosen))
        return replace(self.graphs, n_items=len(merit)).product(
            by_column, thinned(right), merit, hollow=hollow
        )

    def _margins(
        self, start: SparseRows, n_starts: int, end: SparseRows, n_ends: int
    ) -> tuple[Floats, Floats]:
        starts = column_sums(start, n_starts) + SHRINK
        ends = starts if start is end else column_sums(end, n_ends) + SHRINK
        return starts**-0.5, ends ** -np.float32(self.graphs.plan.damping)


def part(matrix: SparseRows, start: int, stop: int) -> SparseRows:
    """A range of rows, without a copy."""
    indptr = matrix.indptr[start : stop + 1]
    entries = slice(indptr[0], indptr[-1])
    return SparseRows(indptr - indptr[0], matrix.indices[entries], matrix.values[entries])
