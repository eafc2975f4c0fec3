"""Matrices whose rows stay on their shards, and the sums over those rows that item-kNN and SVD need."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from borrow._utils.execution import Executor, blocks
from borrow._utils.shards import Held, Shards, local
from borrow.arrays import Floats, SparseRows, drained
from borrow.kernels.columns import there_and_back, weighted_sums, weighted_transpose
from borrow.kernels.lanes import LANES
from borrow.kernels.matrices import adder, column_sums, thinned
from borrow.kernels.retrieval import NO_LAGS, Lags, pruned_product

_ROWS_AT_ONCE = 512
_STEPS_A_MERGE = 1 << 23


@dataclass(frozen=True, eq=False)
class ShardedMatrix:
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

    def cooccurrence(
        self, end: "ShardedMatrix", column_weight: Floats, keep: int, zero_diagonal: bool
    ) -> SparseRows:
        """How often each column shares a row with each of `end`'s, pruned as by `pruned_product`."""
        products = self.parts.derive(
            PartialProduct.of, self.n_columns, local(end.parts), column_weight, keep, zero_diagonal
        )
        return summed(products, self.n_columns, self.executors)

    @cached_property
    def gram_sums(self) -> Floats:
        return total(self.parts.map(gram_sums, self.n_columns))

    def gram_times(self, vectors: Floats, weigh_users: bool) -> Floats:
        """`M.T @ M @ vectors`. If `weigh_users`, each row of M is first scaled by `user_weights`."""
        return total(self.parts.map(_gram_times, vectors, weigh_users, local(self.executors)))


@dataclass(frozen=True, eq=False)
class PartialProduct:
    """One shard's share of a product."""

    by_start: SparseRows
    end: SparseRows
    column_weight: Floats
    keep: int
    zero_diagonal: bool
    lags: Lags = NO_LAGS

    @classmethod
    def of(
        cls,
        start: SparseRows,
        n_starts: int,
        end: SparseRows,
        column_weight: Floats,
        keep: int,
        zero_diagonal: bool,
    ) -> Self:
        weights = user_weights(start, end) * (np.diff(end.indptr) > 0)
        return cls(
            weighted_transpose(start, weights, n_starts), thinned(end), column_weight, keep, zero_diagonal
        )

    def steps(self) -> int:
        return int(np.diff(self.end.indptr)[self.by_start.indices].sum()) * len(self.lags.weights)

    def rows(self, keep: int, start: int, stop: int) -> SparseRows:
        return pruned_product(
            self.by_start, self.end, self.column_weight, keep, self.zero_diagonal, start, stop, self.lags
        )

    def whole(self, executor: Executor) -> SparseRows:
        return by_blocks(
            partial(self.rows, self.keep), self.by_start.n_rows, len(self.column_weight), executor
        )

    def unpruned(self, block: slice) -> SparseRows:
        return self.rows(len(self.column_weight), block.start, block.stop)

    def pruned_sum(self, parts: list[SparseRows]) -> SparseRows:
        n_rows = parts[0].n_rows
        return pruned_product(
            adder(len(parts), n_rows),
            drained(parts),
            self.column_weight,
            self.keep,
            False,
            0,
            n_rows,
            NO_LAGS,
        )


def summed(products: Shards[PartialProduct], n_rows: int, executors: Shards[Executor]) -> SparseRows:
    """The shards' products, added up and then pruned."""
    if len(products) == 1:
        return products.map(PartialProduct.whole, local(executors))[0]
    merges = sum(products.map(PartialProduct.steps)) // _STEPS_A_MERGE + 1
    tasks = blocks(n_rows, -(-n_rows // merges))
    return drained(products.merge(PartialProduct.unpruned, PartialProduct.pruned_sum, tasks))


def by_blocks(rows: "partial[SparseRows]", n_rows: int, n_columns: int, executor: Executor) -> SparseRows:
    # Each call sets up scratch space for the columns, so many of them get larger blocks.
    tasks = blocks(n_rows, max(_ROWS_AT_ONCE, n_columns // 256))
    return drained(list(executor.map(lambda block: rows(block.start, block.stop), tasks)))


def total(parts: list[Floats]) -> Floats:
    return sum(parts[1:], parts[0])


def user_weights(start: SparseRows, end: SparseRows) -> Floats:
    """A busy row counts for less."""
    return np.asarray((np.diff(start.indptr) + np.diff(end.indptr) + 1) ** -0.5, np.float32)


def gram_sums(rows: SparseRows, n_columns: int) -> Floats:
    """What `diagonal_of` needs, in a form that adds up over rows."""
    weights = user_weights(rows, rows)
    diagonal = weighted_sums(rows._replace(values=rows.values**2), weights, n_columns)
    return np.append(
        np.array([np.dot(weights, np.diff(rows.indptr)), len(rows.values)], np.float32), diagonal
    )


def diagonal_of(sums: Floats) -> tuple[Floats, float]:
    """The diagonal that a matrix's `cooccurrence` with itself would have, and the mean weight of an entry."""
    return sums[2:], float(sums[0] / max(sums[1], 1)) + 1e-9


def _gram_times(rows: SparseRows, vectors: Floats, weigh_users: bool, executor: Executor) -> Floats:
    weights = user_weights(rows, rows) ** 2 if weigh_users else np.ones(rows.n_rows, np.float32)

    def some_dimensions(block: slice) -> Floats:
        width = block.stop - block.start
        some, sums = np.zeros((2, len(vectors), LANES), np.float32)
        some[:, :width] = vectors[:, block]
        there_and_back(rows, weights, some, sums)
        return np.asarray(sums[:, :width])

    return np.hstack(list(executor.map(some_dimensions, blocks(vectors.shape[1], LANES))))
