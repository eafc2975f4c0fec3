"""Walks, regressions and spectral vectors."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from borrow.arrays import Floats, SparseRows
from borrow.execution import Executor
from borrow.kernels.columns import rescale, weighted_transpose
from borrow.kernels.walks import pruned_product, regress_on_neighbours
from borrow.models.auto.ranking.settings import Plan
from borrow.models.auto.ranking.spread import Spread, by_blocks

SHRINK = 3
_POWER_STEPS = 2
RIDGE_PENALTY = 50.0


def transposed(matrix: SparseRows, n_columns: int) -> SparseRows:
    return weighted_transpose(matrix, np.ones(matrix.n_rows, np.float32), n_columns)


def identity(size: int) -> SparseRows:
    return SparseRows(
        np.arange(size + 1, dtype=np.int64), np.arange(size, dtype=np.int32), np.ones(size, np.float32)
    )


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
        return by_blocks(rows, left.n_rows, self.n_items, self.executor)

    def strongest(self, matrix: SparseRows, keep: int, merit: Floats | None = None) -> SparseRows:
        return self.product(identity(matrix.n_rows), matrix, merit, keep=keep, hollow=False)

    def walk(self, start: Spread, end: Spread, *, hollow: bool) -> SparseRows:
        """From the columns of `start` to those of `end` through shared rows. Busy ones count for less."""
        damping = self._damping(end)
        walk = start.together(end, damping, self.plan.neighbours, hollow)
        rescale(walk, rarity(start), damping)
        return walk

    def walk_and_regression(self, rows: Spread) -> tuple[SparseRows, SparseRows]:
        """The walk from a matrix to itself, and a sparse stand-in for EASE from the same counts."""
        damping, (diagonal, mean_weight) = self._damping(rows), rows.self_counts()
        gram = rows.together(rows, damping, 2 * self.plan.neighbours, True)
        np.divide(gram.values, mean_weight, out=gram.values)
        regress = partial(
            regress_on_neighbours, gram, diagonal / mean_weight, RIDGE_PENALTY, self.plan.regressors
        )
        regression = transposed(by_blocks(regress, self.n_items, self.n_items, self.executor), self.n_items)
        walk = self.strongest(gram, self.plan.neighbours, damping)
        rescale(walk, rarity(rows), damping)
        return walk, regression

    def _damping(self, end: Spread) -> Floats:
        return (end.column_sums + SHRINK) ** -np.float32(self.plan.damping)


def rarity(matrix: Spread) -> Floats:
    return (matrix.column_sums + SHRINK) ** -0.5


def spectral_vectors(matrix: Spread, dimensions: int, rng: np.random.Generator, *, damped: bool) -> Floats:
    """A unit vector for each column, from the leading singular directions.

    If `damped`, busy rows and popular columns count for less.
    """
    scale = rarity(matrix)[:, None] if damped else np.float32(1)

    def step(vectors: Floats) -> Floats:
        vectors *= scale
        vectors = matrix.there_and_back(vectors, quietly=damped)
        vectors *= scale
        return vectors

    vectors = step(rng.standard_normal((matrix.n_columns, dimensions), np.float32))
    for _ in range(_POWER_STEPS):
        spread, axes = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))
        whitening = axes / np.sqrt(np.maximum(spread, 1e-6 * spread[-1] + 1e-30))
        vectors = step(vectors @ whitening.astype(np.float32))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-12)
    return vectors
