"""A matrix of which only some entries are known, and the sums over those entries that fits are made of.

A zero is an observation like any other: only the pattern says what is missing.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np

from borrow._utils.execution import Executor, blocks
from borrow.arrays import Floats, Indices, Offsets, SparseRows, owners
from borrow.data.signals import Interactions
from borrow.features.svd import randomised_svd
from borrow.kernels.factors import multiply, padded, pair_products

_ROWS_IN_A_TASK = 2_048


@dataclass(frozen=True, eq=False)
class Observed:
    entries: SparseRows
    n_columns: int
    executor: Executor

    @classmethod
    def of(cls, rows: Interactions, executor: Executor) -> Self:
        return cls(rows.pairs.matrix(rows.pairs.rating), rows.n_items, executor)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def values(self) -> Floats:
        return self.entries.values

    @property
    def mean(self) -> float:
        return float(self.values.sum(dtype=np.float64) / max(len(self), 1))

    @cached_property
    def row(self) -> Indices:
        """The row of each entry."""
        return owners(self.entries.indptr)

    @cached_property
    def counts(self) -> Floats:
        """The number of entries in each row."""
        return np.diff(self.entries.indptr).astype(np.float32)

    @cached_property
    def transposed(self) -> "Observed":
        by_column = SparseRows.from_scipy(self.entries.to_scipy(self.n_columns).T)
        return Observed(by_column, self.entries.n_rows, self.executor)

    @cached_property
    def _pattern(self) -> "Observed":
        return self.holding(np.ones(len(self), np.float32))

    def holding(self, values: Floats) -> "Observed":
        """The same places, with other values."""
        return replace(self, entries=self.entries._replace(values=values.astype(np.float32, copy=False)))

    def __matmul__(self, dense: Floats) -> Floats:
        """The product in which missing entries count as zero."""
        wide = in_lanes(dense)
        out = np.empty((self.entries.n_rows, wide.shape[1]), np.float32)

        def fill(rows: slice) -> None:
            multiply(self.entries, wide, rows.start, rows.stop, out)

        tasks = blocks(len(out), _ROWS_IN_A_TASK)
        list((self.executor.map if len(tasks) > 1 else map)(fill, tasks))
        return out[:, : dense.shape[1]]

    def sample(self, left: Floats, right: Floats) -> Floats:
        """`left @ right.T` at the known places."""
        return products(in_lanes(left), self.row, in_lanes(right), self.entries.indices)

    def squared_error(self, right: Floats) -> "SquaredError":
        return SquaredError(self._pattern @ _packed_outer(right), self @ right)

    def singular_vectors(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The leading left and right vectors, or as many as the shape allows."""
        count = min(count, self.entries.n_rows)
        _, right = randomised_svd(lambda dense: self.transposed @ (self @ dense), self.n_columns, count, rng)
        # Unlike a division by the singular values, this stays orthonormal where some of them are zero.
        left, triangle = np.linalg.qr(self @ right)
        return left * np.copysign(np.float32(1), triangle.diagonal()), right


@dataclass(frozen=True, eq=False)
class SquaredError:
    """The error of `left @ right.T` on the known entries, as a quadratic in `left` while `right` is fixed.

    Row `x` of `left` costs `x·gram·x - 2 x·total` plus a constant. Once this is summed up, a step on `left`
    takes no time for each entry, so the slow descents of these methods can take many.
    """

    packed_grams: Floats
    """The upper triangle of each row's Gram matrix."""
    totals: Floats

    @cached_property
    def grams(self) -> Floats:
        return self.packed_grams.take(_packed_places(self.totals.shape[1]), axis=1)

    def fitted(self, left: Floats) -> Floats:
        """What `totals` would be if the known entries were those of `left @ right.T`."""
        return np.asarray(np.einsum("rij,rj->ri", self.grams, left))

    def best_core(self, left: Floats, penalty: float) -> Floats:
        """The ridge solution for the square matrix in `left @ core @ right.T`."""
        rank = left.shape[1]
        place = _packed_places(rank)
        # The normal equations are a sum of Kronecker products, one for each row.
        sums = (_packed_outer(left).T @ self.packed_grams).astype(np.float64)
        normal = sums[place[:, None, :, None], place[None, :, None, :]].reshape(rank**2, rank**2)
        core = np.linalg.solve(normal + penalty * np.eye(rank**2), (left.T @ self.totals).ravel())
        return core.reshape(rank, rank).astype(np.float32)


def in_lanes(dense: Floats) -> Floats:
    """The matrix with the columns of zeros that kernels need after it."""
    wide = np.zeros((len(dense), padded(dense.shape[1])), np.float32)
    wide[:, : dense.shape[1]] = dense
    return wide


def products(left: Floats, rows: Indices, right: Floats, partners: Indices) -> Floats:
    """`left[rows] · right[partners]`, for matrices that are `in_lanes`."""
    out = np.empty(len(rows), np.float32)
    pair_products(left, rows, right, partners, out)
    return out


def _packed_outer(factors: Floats) -> Floats:
    first, second = np.triu_indices(factors.shape[1])
    return factors.take(first, axis=1) * factors.take(second, axis=1)


@cache
def _packed_places(rank: int) -> Offsets:
    """Where each entry of a symmetric matrix lies in its upper triangle."""
    first, second = np.triu_indices(rank)
    places = np.empty((rank, rank), np.int64)
    places[first, second] = places[second, first] = np.arange(len(first))
    return places
