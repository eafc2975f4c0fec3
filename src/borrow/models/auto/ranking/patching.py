"""Working out a few rows and columns of a walk again, by the arithmetic that built it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from borrow.arrays import Floats, Mask, SparseRows, stacked
from borrow.kernels.columns import rescale, weighted_transpose
from borrow.kernels.patches import patched
from borrow.kernels.rows import union
from borrow.kernels.walks import regress_on_neighbours
from borrow.models.auto.ranking.graphs import RIDGE_PENALTY, SHRINK, Graphs, transposed
from borrow.models.auto.ranking.spread import Spread, by_blocks, column_sums, quietness, thinned


@dataclass(frozen=True, eq=False)
class Patcher:
    """In each method, `rows` and `columns` say which of the result's are stale."""

    graphs: Graphs

    def product(
        self, old: SparseRows, left: SparseRows, right: SparseRows, rows: Mask, columns: Mask, hollow: bool
    ) -> SparseRows:
        """Of `left.T @ right`."""
        ones = [np.ones(size, np.float32) for size in (left.n_rows, len(rows), len(columns))]
        return self._patch(old, left, right, *ones, rows, columns, hollow)

    def walk(
        self,
        old: SparseRows,
        start: SparseRows,
        end: SparseRows,
        rows: Mask,
        columns: Mask,
        hollow: bool,
        scale: float = 1,
    ) -> SparseRows:
        """Of `Graphs.walk`, times `scale`."""
        rarity, damping = self._margins(start, len(rows), end, len(columns))
        weights = quietness(start, end) * np.float32(scale)
        return self._patch(old, start, end, weights, rarity, damping, rows, columns, hollow)

    def walk_and_regression(
        self, walk: SparseRows, regression: SparseRows, taken: SparseRows, stale: Mask
    ) -> tuple[SparseRows, SparseRows]:
        """Of `Graphs.walk_and_regression`. The counts among an item's neighbours are read off the walk."""
        n_items, plan, items = len(stale), self.graphs.plan, np.flatnonzero(stale).astype(np.int32)
        diagonal, mean_weight = Spread.of(taken, n_items, self.graphs.executor).self_counts()
        walk = self.walk(walk, taken, taken, stale, stale, True, 1 / mean_weight)
        counts = walk._replace(values=walk.values.copy())
        rescale(counts, *(1 / margin for margin in self._margins(taken, n_items, taken, n_items)))
        # The kernel works on a range of items, so the stale ones are repeated below the rest.
        gram, diagonal = (
            stacked([counts, counts.take(items)]),
            np.append(diagonal, diagonal[items]) / mean_weight,
        )

        def regress(start: int, stop: int) -> SparseRows:
            return regress_on_neighbours(
                gram, diagonal, RIDGE_PENALTY, plan.regressors, n_items + start, n_items + stop
            )

        entries = union([], n_items)
        if len(items):
            entries = transposed(
                by_blocks(partial(regress), len(items), n_items, self.graphs.executor), n_items
            )
            entries = entries._replace(indices=items[entries.indices])
        return walk, patched(regression, np.zeros_like(stale), union([], n_items), stale, entries, n_items)

    def with_rows(self, old: SparseRows, new: SparseRows, rows: Mask) -> SparseRows:
        kept = np.zeros(self.graphs.n_items, np.bool_)
        return patched(old, rows, new, kept, union([], len(rows)), self.graphs.plan.neighbours)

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
    ) -> SparseRows:
        forward = self._sums(left, right, weights, rows, column_scale, hollow)
        symmetric = left is right and rows is columns
        backward = forward if symmetric else self._sums(right, left, weights, columns, row_scale, hollow)
        backward = transposed(backward, len(rows))
        rescale(forward, row_scale, column_scale)
        rescale(backward, row_scale, column_scale)
        return patched(old, rows, forward, np.zeros_like(columns), backward, self.graphs.plan.neighbours)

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
