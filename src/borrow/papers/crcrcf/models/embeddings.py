"""What a trained GC-MC comes down to: a vector for each user and item, and the decoder that pairs them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from borrow.arrays import Floats, Indices, check_shape, require
from borrow.data.signals import Side, Signals
from borrow.kernels.factors import padded, pair_products
from borrow.models.base import Validation

SIDES: tuple[Side, Side] = ("user", "item")


@dataclass(frozen=True, eq=False)
class Embeddings:
    """The logit of level `r` is `p · Z_r q`, where `Z_r = Σ_s mixture[r, s] bases[s]`."""

    users: Floats
    items: Floats
    """Each has one more row at the end, for a stranger."""
    bases: Floats
    mixture: Floats
    levels: Floats
    """The rating that each level stands for, ascending."""

    def of(self, side: Side) -> Floats:
        return (self.users if side == "user" else self.items)[:-1]

    def with_vectors(self, users: Floats, items: Floats) -> "Embeddings":
        """The same decoder and strangers."""
        return replace(
            self, users=np.vstack([users, self.users[-1]]), items=np.vstack([items, self.items[-1]])
        )

    def ratings(self, user: Indices, item: Indices) -> Floats:
        """Each pair's expected rating."""
        user, item = user % np.int32(len(self.users)), item % np.int32(len(self.items))
        by_basis, items = self._in_lanes
        logits, score = np.zeros((len(self.levels), len(user))), np.empty(len(user), np.float32)
        for users, weights in zip(by_basis, self.mixture.T, strict=True):
            pair_products(users, user, items, item, score)
            logits += np.outer(weights, score)
        odds = np.exp(logits - logits.max(axis=0))
        expected = (self.levels[:, None] * odds).sum(axis=0) / odds.sum(axis=0)
        return np.asarray(expected, np.float32)

    @cached_property
    def _in_lanes(self) -> tuple[Floats, Floats]:
        spare = (0, padded(self.items.shape[1]) - self.items.shape[1])
        by_basis = np.pad(self.users @ self.bases, ((0, 0), (0, 0), spare))
        return by_basis, np.pad(self.items, ((0, 0), spare))

    def check(self, n_users: int, n_items: int) -> None:
        require(
            self.bases.ndim == 3 and self.levels.ndim == 1 and len(self.levels) > 0, "there is no decoder"
        )
        n_bases, width, _ = self.bases.shape
        check_shape(self.bases, n_bases, width, width)
        check_shape(self.mixture, len(self.levels), n_bases)
        check_shape(self.users, n_users + 1, width)
        check_shape(self.items, n_items + 1, width)


@dataclass(frozen=True, eq=False)
class GraphState:
    embeddings: Embeddings
    epochs: int
    """How long the last network was trained."""
    validation: tuple[Validation, ...]

    def check(self, data: Signals) -> None:
        self.embeddings.check(data.n_users, data.n_items)
