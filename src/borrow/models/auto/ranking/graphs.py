"""Walks, regressions and spectral vectors. A matrix's rows are users, or whatever else groups items."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from borrow.arrays import Floats, SparseRows, owners, stacked
from borrow.execution import Executor, blocks
from borrow.kernels.walks import pruned_product, regress_on_neighbours
from borrow.models.auto.ranking.settings import Plan

_ROWS_AT_ONCE = 512
_LONGEST_ROW = 1_000
_SHRINK = 3
_POWER_STEPS = 2
_RIDGE_PENALTY = 50.0


def scaled(matrix: SparseRows, rows: Floats | None = None, columns: Floats | None = None) -> SparseRows:
    values = matrix.values
    if rows is not None:
        values = values * np.repeat(rows, np.diff(matrix.indptr))
    if columns is not None:
        values = values * columns[matrix.indices]
    return matrix._replace(values=values)


def transposed(matrix: SparseRows, n_columns: int) -> SparseRows:
    return SparseRows.from_scipy(matrix.to_scipy(n_columns).T)


def column_sums(matrix: SparseRows, n_columns: int) -> Floats:
    return np.bincount(matrix.indices, matrix.values, n_columns).astype(np.float32)


def identity(size: int) -> SparseRows:
    return SparseRows(
        np.arange(size + 1, dtype=np.int64), np.arange(size, dtype=np.int32), np.ones(size, np.float32)
    )


def thinned(matrix: SparseRows, longest: int = _LONGEST_ROW) -> SparseRows:
    """An even sample of each row that is too long. A product costs the square of a row's length."""
    lengths = np.diff(matrix.indptr)
    if lengths.max(initial=0) <= longest:
        return matrix
    row = owners(matrix.indptr)
    stride = (-(-lengths // longest))[row]
    return matrix.keep((np.arange(len(row)) - matrix.indptr[row] + row) % stride == 0)


@dataclass(frozen=True)
class Graphs:
    """The operations, at the sizes of one plan, onto one catalogue."""

    n_items: int
    plan: Plan
    executor: Executor

    def product(
        self, left: SparseRows, right: SparseRows, merit: Floats | None = None, *, keep: int = 0, hollow: bool
    ) -> SparseRows:
        merit = np.ones(self.n_items, np.float32) if merit is None else merit
        rows = partial(pruned_product, left, right, merit, keep or self.plan.neighbours, hollow)
        return self._by_blocks(rows, left.n_rows)

    def strongest(self, matrix: SparseRows, keep: int) -> SparseRows:
        return self.product(identity(matrix.n_rows), matrix, keep=keep, hollow=False)

    def together(
        self,
        start: SparseRows,
        n_starts: int,
        end: SparseRows,
        activity: Floats,
        *,
        keep: int = 0,
        hollow: bool,
    ) -> tuple[SparseRows, Floats]:
        """How often each column of `start` shares a row with each of `end`, and the damping of the latter."""
        damping = (column_sums(end, self.n_items) + _SHRINK) ** -np.float32(self.plan.damping)
        by_start = transposed(scaled(start, activity), n_starts)
        return self.product(by_start, thinned(end), damping, keep=keep, hollow=hollow), damping

    def walk(self, start: SparseRows, n_starts: int, end: SparseRows, *, hollow: bool) -> SparseRows:
        """From the columns of `start` to those of `end` through shared rows. Busy ones count for less."""
        counts, damping = self.together(start, n_starts, end, quietness(start, end), hollow=hollow)
        return scaled(counts, (column_sums(start, n_starts) + _SHRINK) ** -0.5, damping)

    def walk_and_regression(self, rows: SparseRows) -> tuple[SparseRows, SparseRows]:
        """The walk from a matrix to itself, and a sparse stand-in for EASE from the same counts."""
        activity = quietness(rows, rows)
        activity /= np.dot(activity, np.diff(rows.indptr)) / max(len(rows.values), 1) + np.float32(1e-9)
        gram, damping = self.together(
            rows, self.n_items, rows, activity, keep=2 * self.plan.neighbours, hollow=True
        )
        walk = scaled(gram, (column_sums(rows, self.n_items) + _SHRINK) ** -0.5, damping)
        walk = self.strongest(walk, self.plan.neighbours)
        diagonal = column_sums(scaled(rows._replace(values=rows.values**2), activity), self.n_items)
        regress = partial(regress_on_neighbours, gram, diagonal, _RIDGE_PENALTY, self.plan.regressors)
        return walk, transposed(self._by_blocks(regress, self.n_items), self.n_items)

    def spectral_vectors(self, matrix: Any, dimensions: int, rng: np.random.Generator) -> Floats:
        """A unit vector for each column of a SciPy matrix, from its leading singular directions."""
        by_row, by_column = _row_blocks(matrix.tocsr()), _row_blocks(matrix.T.tocsr())

        def times(parts: list[Any], dense: Floats) -> Floats:
            return np.concatenate(list(self.executor.map(lambda part: part @ dense, parts)))

        vectors = rng.standard_normal((matrix.shape[1], dimensions), np.float32)
        for _ in range(_POWER_STEPS):
            vectors = times(by_column, times(by_row, vectors))
            spread, axes = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))
            vectors = vectors @ (axes / np.sqrt(np.maximum(spread, 1e-6 * spread[-1] + 1e-30))).astype(
                np.float32
            )
        vectors = times(by_column, times(by_row, vectors))
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-12)
        return vectors

    def _by_blocks(self, rows: Any, n_rows: int) -> SparseRows:
        # Each call sets up scratch space for the catalogue, so a large one gets larger blocks.
        size = max(_ROWS_AT_ONCE, self.n_items // 256)
        return stacked(
            list(self.executor.map(lambda block: rows(block.start, block.stop), blocks(n_rows, size)))
        )


def quietness(start: SparseRows, end: SparseRows) -> Floats:
    return np.asarray((np.diff(start.indptr) + np.diff(end.indptr) + 1) ** -0.5, np.float32)


def _row_blocks(matrix: Any) -> list[Any]:
    return [matrix[block] for block in blocks(matrix.shape[0], max(2_048, matrix.shape[0] // 64))]
