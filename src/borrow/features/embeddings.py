"""A column of embeddings as a dense matrix that is centred and whitened without being copied."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from borrow.arrays import Floats, Indices
from borrow.data.signals import Attributes

MOST_TO_FIT = 20_000
_RIDGE = 0.1
"""As a share of the mean variance."""


@dataclass(frozen=True, eq=False)
class Embeddings:
    """Of some of `n_rows` users or items."""

    owner: Indices
    values: Floats
    n_rows: int

    @classmethod
    def of(cls, given: Attributes, name: str, n_rows: int) -> Self:
        column = given.table[name]
        owner = given.index[column.is_not_null().to_numpy()]
        flat = (
            column.drop_nulls().explode().cast(pl.Float32).to_numpy()
            if len(owner)
            else np.empty(0, np.float32)
        )
        return cls(owner, flat.reshape(len(owner), len(flat) // max(len(owner), 1)), n_rows)

    @cached_property
    def _scale(self) -> Floats:
        """Only directions count, as in a cosine."""
        lengths = np.sqrt(np.einsum("ij,ij->i", self.values, self.values, dtype=np.float64))
        return np.asarray(1 / np.maximum(lengths, 1e-30), np.float32)[:, None]

    def whitening(self) -> tuple[Floats, Floats]:
        """The mean, and a matrix after which every direction varies about as much."""
        step = len(self.values) // MOST_TO_FIT + 1
        sample = self.values[::step] * self._scale[::step]
        mean = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
        return mean, ridge_whitening(sample - mean)

    def times(self, mean: Floats, right: Floats) -> Floats:
        """The centred rows times a matrix. A row without an embedding gives zeros."""
        product = np.zeros((self.n_rows, right.shape[1]), np.float32)
        if len(self.owner):
            product[self.owner] = self.values @ right * self._scale - mean @ right
        return product

    def transposed_times(self, mean: Floats, right: Floats) -> Floats:
        own = right[self.owner]
        return np.asarray(self.values.T @ (own * self._scale) - np.outer(mean, own.sum(axis=0)))


def ridge_whitening(rows: Floats) -> Floats:
    """The symmetric root of `(XᵀX + λ)⁻¹`, so that dot products after it are a ridge regression's."""
    variances, axes = np.linalg.eigh((rows.T @ rows).astype(np.float64))
    # With fewer rows than columns, whitening would leave every row as far from one as from another.
    ridge = (_RIDGE + (rows.shape[1] / max(len(rows), 1)) ** 2) * variances.mean()
    return np.asarray(axes / np.sqrt(variances + ridge + 1e-6) @ axes.T, np.float32)
