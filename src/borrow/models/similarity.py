"""Items that go together or are alike: cosines over the orders, users and attributes that they share."""

from dataclasses import dataclass

import numpy as np

from borrow.arrays import NONE, SparseRows, offsets, stacked
from borrow.data.signals import Interactions, Signals
from borrow.features.blocks import given_blocks, review_blocks
from borrow.features.encoders import Encoders
from borrow.kernels.columns import rescale, weighted_sums, weighted_transpose
from borrow.kernels.selection import fill_in_order
from borrow.kernels.walks import retrieve
from borrow.models.auto.ranking.describer import Describer, Part
from borrow.models.auto.ranking.graphs import transposed
from borrow.models.auto.ranking.spread import thinned
from borrow.models.classic.floors import TrendSettings, sales
from borrow.models.queries import Eligible, Lists, Relation

_SHRINK = 2
_MOST_GROUPS = 500
"""Of an item's orders or users, how many are sampled."""
_LARGEST_GROUP = 10_000
_POPULARITY = 1e-3
"""Enough to order items that are otherwise equal."""


@dataclass(frozen=True, eq=False)
class _Bond:
    """Groups of items: orders, users' histories, or the bearers of an attribute."""

    by_item: SparseRows
    by_group: SparseRows
    trust: dict[Relation, float]


class Similarity:
    """It needs nothing but the data, so every model has it. `weights` says what each signal is worth."""

    def __init__(self, data: Signals, weights: dict[str, float]) -> None:
        bonds = _bonds(data, weights)
        self._by_item = [bond.by_item for bond in bonds]
        self._by_group = stacked([bond.by_group for bond in bonds])
        self._first_row = offsets(np.array([bond.by_group.n_rows for bond in bonds]))[:-1]
        self._trust = {
            kind: np.array([bond.trust[kind] for bond in bonds], np.float32) for kind in bonds[0].trust
        }
        trending = sales(data, TrendSettings().days)
        self._order = np.argsort(-trending, kind="stable").astype(np.int32)
        self._lift = 1 + np.float32(_POPULARITY) * trending / (trending.max() + 1)

    def top_k(self, kind: Relation, carts: SparseRows, eligible: Eligible, k: int) -> Lists:
        """Items that share nothing with the cart come last, with a score of 0, the trending ones first."""
        trust, seeds = self._trust[kind], []
        for by_item in self._by_item:
            groups = by_item.take(carts.indices)
            seeds.append(groups._replace(indptr=groups.indptr[carts.indptr]))
        items = np.full((carts.n_rows, k), NONE, np.int32)
        features = np.zeros((*items.shape, 1 + 2 * len(trust)), np.float32)
        allowed, barred = eligible.allowed, eligible.barred
        retrieve(stacked(seeds), self._by_group, self._first_row, trust, allowed, barred, items, features)
        if NONE in items[:, -1]:
            fill_in_order(self._order, allowed, barred, items)
        scores = (features[..., 1 + len(trust) :] ** 4 * trust).sum(axis=2) * self._lift[items]
        scores[items == NONE] = -np.inf
        return Lists(items, scores).best(k)


def _bonds(data: Signals, weights: dict[str, float]) -> list[_Bond]:
    bonds = []
    has_orders = data.target.order is not None
    if has_orders:
        bonds.append(_shared(_baskets(data.target), data.n_items, together=1, alike=0.001))
    for name, rows in data.in_catalogue.items():
        taken = rows.liked(rows.high_rating).pairs.matrix()
        if name == data.target_name:
            bonds.append(_shared(taken, data.n_items, together=0.2 if has_orders else 1, alike=0.1))
        elif weight := weights.get(name, 0.5):
            # People look at alternatives and buy complements.
            share = 0.1 if has_orders else 0.5
            bonds.append(_shared(taken, data.n_items, together=share * weight, alike=0.2 * weight))
    if described := given_blocks(data, "item") + review_blocks(data, "item"):
        parts = tuple(
            Part(each.signal, each.name, len(described) ** -0.5, each.n_columns) for each in described
        )
        evenly = Describer(Encoders("item", (), ()), parts)
        by_item = evenly.joined(described, data.n_items)
        by_feature = thinned(transposed(by_item, evenly.n_columns), _LARGEST_GROUP)
        bonds.append(_Bond(by_item, by_feature, {"together": 0.01, "alike": 1}))
    return bonds


def _shared(groups: SparseRows, n_items: int, together: float, alike: float) -> _Bond:
    """A large group says less about each two of its items."""
    quietness = np.maximum(np.diff(groups.indptr), 1).astype(np.float32) ** -0.5
    rarity = (weighted_sums(groups, quietness, n_items) + _SHRINK) ** -0.5
    by_group = groups._replace(values=rarity[groups.indices])
    by_item = weighted_transpose(by_group, quietness, n_items)
    sample = thinned(by_item, _MOST_GROUPS)
    missed = (np.diff(by_item.indptr) / np.maximum(np.diff(sample.indptr), 1)).astype(np.float32)
    rescale(sample, missed, np.ones_like(quietness))
    return _Bond(sample, thinned(by_group), {"together": together, "alike": alike})


def _baskets(rows: Interactions) -> SparseRows:
    assert rows.order is not None
    basket = (rows.user.astype(np.int64) << 32) + rows.order
    together = np.argsort(basket, kind="stable")
    starts = np.flatnonzero(np.diff(basket[together], prepend=-1))
    return SparseRows(np.append(starts, len(rows)), rows.item[together], np.ones(len(rows), np.float32))
