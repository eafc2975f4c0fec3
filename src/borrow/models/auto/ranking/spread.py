"""Matrices whose rows stay on their shards, and the sums over those rows that walks and vectors need."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from borrow.arrays import Floats, SparseRows, drained, owners
from borrow.execution import Executor, blocks
from borrow.kernels.columns import there_and_back, weighted_sums, weighted_transpose
from borrow.kernels.lanes import LANES
from borrow.kernels.walks import pruned_product
from borrow.shards import Held, Shards, local

_ROWS_AT_ONCE = 512
_LONGEST_ROW = 1_000
_STEPS_A_MERGE = 1 << 23


@dataclass(frozen=True, eq=False)
class Spread:
    """A row is a user, or whatever else groups items."""

    parts: Shards[SparseRows]
    n_columns: int
    executors: Shards[Executor]

    @classmethod
    def of(cls, matrix: SparseRows, n_columns: int, executor: Executor) -> Self:
        """A matrix that is all here."""
        return cls(Held([matrix]), n_columns, Held([executor]))

    @cached_property
    def column_sums(self) -> Floats:
        return total(self.parts.map(column_sums, self.n_columns))

    def together(self, end: "Spread", merit: Floats, keep: int, hollow: bool) -> SparseRows:
        """How often each column shares a row with each of `end`'s, cut as `pruned_product` cuts."""
        crossings = self.parts.derive(_Crossing.of, self.n_columns, local(end.parts), merit, keep, hollow)
        if len(crossings) == 1:
            return crossings.map(_Crossing.whole, local(self.executors))[0]
        merges = sum(crossings.map(_Crossing.steps)) // _STEPS_A_MERGE + 1
        tasks = blocks(self.n_columns, -(-self.n_columns // merges))
        return drained(crossings.merge(_Crossing.uncut, _Crossing.cut_sum, tasks))

    def self_counts(self) -> tuple[Floats, float]:
        """The diagonal that `together` with itself would have, and the mean weight of an entry in it."""
        parts = self.parts.map(_self_counts, self.n_columns)
        weight, entries = np.sum([part[1:] for part in parts], axis=0)
        return total([part[0] for part in parts]), float(weight / max(entries, 1)) + 1e-9

    def there_and_back(self, vectors: Floats, quietly: bool) -> Floats:
        """`M.T @ M @ vectors`. If `quietly`, each row of M is first scaled by its quietness."""
        return total(self.parts.map(_there_and_back, vectors, quietly, local(self.executors)))


@dataclass(frozen=True, eq=False)
class _Crossing:
    """One shard's share of a product."""

    by_start: SparseRows
    end: SparseRows
    merit: Floats
    keep: int
    hollow: bool

    @classmethod
    def of(
        cls, start: SparseRows, n_starts: int, end: SparseRows, merit: Floats, keep: int, hollow: bool
    ) -> Self:
        weights = quietness(start, end) * (np.diff(end.indptr) > 0)
        return cls(weighted_transpose(start, weights, n_starts), thinned(end), merit, keep, hollow)

    def steps(self) -> int:
        return int(np.diff(self.end.indptr)[self.by_start.indices].sum())

    def whole(self, executor: Executor) -> SparseRows:
        rows = partial(pruned_product, self.by_start, self.end, self.merit, self.keep, self.hollow)
        return by_blocks(rows, self.by_start.n_rows, len(self.merit), executor)

    def uncut(self, block: slice) -> SparseRows:
        every = len(self.merit)
        return pruned_product(
            self.by_start, self.end, self.merit, every, self.hollow, block.start, block.stop
        )

    def cut_sum(self, parts: list[SparseRows]) -> SparseRows:
        n_rows = parts[0].n_rows
        same_rows = np.arange(len(parts) * n_rows, dtype=np.int32).reshape(len(parts), n_rows).T.ravel()
        adder = SparseRows(np.arange(n_rows + 1) * len(parts), same_rows, np.ones(len(same_rows), np.float32))
        return pruned_product(adder, drained(parts), self.merit, self.keep, False, 0, n_rows)


def by_blocks(rows: "partial[SparseRows]", n_rows: int, n_columns: int, executor: Executor) -> SparseRows:
    # Each call sets up scratch space for the columns, so many of them get larger blocks.
    tasks = blocks(n_rows, max(_ROWS_AT_ONCE, n_columns // 256))
    return drained(list(executor.map(lambda block: rows(block.start, block.stop), tasks)))


def total(parts: list[Floats]) -> Floats:
    return sum(parts[1:], parts[0])


def column_sums(matrix: SparseRows, n_columns: int) -> Floats:
    return weighted_sums(matrix, np.ones(matrix.n_rows, np.float32), n_columns)


def thinned(matrix: SparseRows, longest: int = _LONGEST_ROW) -> SparseRows:
    """An even sample of each row that is too long. A product costs the square of a row's length."""
    lengths = np.diff(matrix.indptr)
    if not len(long := np.flatnonzero(lengths > longest).astype(np.int32)):
        return matrix
    rows = matrix.take(long)
    row = owners(rows.indptr)
    place = np.arange(len(row)) - rows.indptr[row]
    # Where a sample starts depends on the row alone, and not on its number, which differs between shards.
    start = np.add.reduceat(rows.indices, rows.indptr[:-1], dtype=np.int64)
    chosen = (place + start[row]) % (-(-lengths[long] // longest))[row] == 0
    kept = np.ones(len(matrix.indices), np.bool_)
    kept[matrix.indptr[long][row] + place] = chosen
    lengths[long] = np.bincount(row[chosen], minlength=len(long))
    return SparseRows(np.append(0, lengths.cumsum()), matrix.indices[kept], matrix.values[kept])


def quietness(start: SparseRows, end: SparseRows) -> Floats:
    """A busy row counts for less."""
    return np.asarray((np.diff(start.indptr) + np.diff(end.indptr) + 1) ** -0.5, np.float32)


def _self_counts(rows: SparseRows, n_columns: int) -> tuple[Floats, float, int]:
    weights = quietness(rows, rows)
    diagonal = weighted_sums(rows._replace(values=rows.values**2), weights, n_columns)
    return diagonal, float(np.dot(weights, np.diff(rows.indptr))), len(rows.values)


def _there_and_back(rows: SparseRows, vectors: Floats, quietly: bool, executor: Executor) -> Floats:
    weights = quietness(rows, rows) ** 2 if quietly else np.ones(rows.n_rows, np.float32)

    def some_dimensions(block: slice) -> Floats:
        width = block.stop - block.start
        some, sums = np.zeros((2, len(vectors), LANES), np.float32)
        some[:, :width] = vectors[:, block]
        there_and_back(rows, weights, some, sums)
        return np.asarray(sums[:, :width])

    return np.hstack(list(executor.map(some_dimensions, blocks(vectors.shape[1], LANES))))
