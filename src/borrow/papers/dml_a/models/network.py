"""A recommender of DML or DML-A, and what a fit keeps. The same code runs on NumPy arrays and on tensors.

The paper says of its attention only that it is a distribution which gives important features more weight.
Both forms here are reconstructions, and each starts as the identity.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from borrow._utils.execution import blocks
from borrow.arrays import Floats, Indices, Mask, check_shape, require
from borrow.data.signals import Signals
from borrow.models.base import Validation
from borrow.papers.dml_a.domains import Domain, catalogue_sizes
from borrow.papers.dml_a.models.map import Link

Attention = Literal["feature", "token", "none"]
Softmax = Callable[[Any, int], Any]

_PAIRS_AT_ONCE = 8_192


def weight_shapes(attention: Attention, size: int, hidden: int) -> dict[str, tuple[int, ...]]:
    """A matrix has a row for each input."""
    attending: dict[Attention, dict[str, tuple[int, ...]]] = {
        "feature": {"gate": (2 * size, 2 * size), "gate_bias": (2 * size,)},
        "token": dict.fromkeys(("query", "key", "value"), (size, size)),
        "none": {},
    }
    dense = {"inner": (2 * size, hidden), "inner_bias": (hidden,), "outer": (hidden,), "outer_bias": (1,)}
    return dense | attending[attention]


def attended(weights: Mapping[str, Any], tokens: Any, softmax: Softmax) -> Any:
    """`tokens` has a user's vector and an item's for each pair. They come back joined."""
    n_pairs, _, size = tokens.shape
    if "query" in weights:
        affinity = (tokens @ weights["query"]) @ (tokens @ weights["key"]).mT / size**0.5
        tokens = tokens + softmax(affinity, -1) @ (tokens @ weights["value"])
    joined = tokens.reshape(n_pairs, 2 * size)
    if "gate" in weights:
        return 2 * size * softmax(joined @ weights["gate"] + weights["gate_bias"], -1) * joined
    return joined


def recommend(weights: Mapping[str, Any], tokens: Any, softmax: Softmax, dropout_mask: Any = 1) -> Any:
    """The label of each pair."""
    hidden = (attended(weights, tokens, softmax) @ weights["inner"] + weights["inner_bias"]).clip(min=0)
    return (hidden * dropout_mask) @ weights["outer"] + weights["outer_bias"]


@dataclass(frozen=True, eq=False)
class Recommender:
    """One domain's part of a fitted model. Each table has a last row for `NONE`."""

    weights: dict[str, Floats]
    users: Floats
    """A user without ratings here has the vector that was mapped from elsewhere."""
    items: Floats
    served: Mask
    """The users who have a vector."""
    rated: Mask
    """The items that have one."""
    item_means: Floats
    """The label expected of a user who is not served."""

    def labels(self, user: Indices, item: Indices) -> Floats:
        from scipy.special import softmax

        labels = self.item_means[item]
        known = np.flatnonzero(self.served[user] & self.rated[item])
        for block in blocks(len(known), _PAIRS_AT_ONCE):
            pairs = known[block]
            # In double precision, so that how BLAS orders a batch's sums does not show in the answer.
            tokens = np.stack([self.users[user[pairs]], self.items[item[pairs]]], axis=1, dtype=np.float64)
            labels[pairs] = recommend(self.weights, tokens, softmax)
        return labels

    def check(self, attention: Attention, size: int, n_users: int, n_items: int) -> None:
        shapes = weight_shapes(attention, size, np.size(self.weights.get("outer", ())))
        require({name: each.shape for name, each in self.weights.items()} == shapes, "a layer is misshapen")
        check_shape(self.users, n_users + 1, size)
        check_shape(self.served, n_users + 1)
        check_shape(self.items, n_items + 1, size)
        check_shape(self.rated, n_items + 1)
        check_shape(self.item_means, n_items + 1)


@dataclass(frozen=True, eq=False)
class DualState:
    domains: tuple[Domain, ...]
    attention: Attention
    recommenders: tuple[Recommender, ...]
    links: dict[str, Link]
    """The map of each source that has common users, by its signal."""
    misfits: dict[str, float]
    """See `Link.misfit`."""
    epochs: int
    validation: tuple[Validation, ...] = ()

    def ratings(self, position: int, user: Indices, item: Indices) -> Floats:
        """In `domains[position]`."""
        return self.domains[position].ratings(self.recommenders[position].labels(user, item))

    def check(self, data: Signals) -> None:
        sizes = catalogue_sizes(self.domains, data)
        require(len(self.recommenders) == len(sizes), "a domain is missing")
        require(self.recommenders[0].users.ndim == 2, "the vectors are not a table")
        require(self.links.keys() | self.misfits.keys() <= data.interactions.keys(), "a map has no source")
        size = self.recommenders[0].users.shape[1]
        for recommender, n_items in zip(self.recommenders, sizes, strict=True):
            recommender.check(self.attention, size, data.n_users, n_items)
        for link in self.links.values():
            link.check(size)
