"""Items that go together or are alike: cosines over the orders, users and attributes that they share."""

import re
from dataclasses import dataclass

import numpy as np

from borrow.arrays import NONE, Indices, SparseRows, offsets, owners, stacked
from borrow.data.signals import Interactions, Signals
from borrow.features.encoders import (
    Block,
    Encoders,
    fitted_attributes,
    fitted_reviews,
    is_number,
    link_blocks,
)
from borrow.features.feature_encoder import FeatureEncoder, Part
from borrow.kernels.columns import rescale, weighted_sums, weighted_transpose
from borrow.kernels.matrices import thinned, transposed
from borrow.kernels.retrieval import retrieve
from borrow.kernels.selection import fill_in_order
from borrow.models.queries import Eligible, Lists, Relation
from borrow.models.trends import sales

_SHRINK = 2
_TRENDING_DAYS = 7
_MOST_GROUPS = 500
"""Of an item's orders or users, how many are sampled."""
_LARGEST_GROUP = 10_000
_POPULARITY = 1e-3
"""Enough to order items that are otherwise equal."""
_PRICE = re.compile(r"(^|[ _-])((unit)?price|cost|discount|sale|promo(tion)?)s?($|[ _-])")
_TRIAL_PAIRS = 10_000
_WEAK, _STRONG = 0.1, 0.3
_STANDARD_ERRORS = 3
_WEIGHT_OF_A_NUMBER = 0.1
"""Every item is near many others in any number, so it does little more than break ties."""


@dataclass(frozen=True, eq=False)
class _Groups:
    """Groups of items: orders, users' histories, or the items that have a feature."""

    by_item: SparseRows
    by_group: SparseRows
    weights: dict[Relation, float]


class Similarity:
    """It needs nothing but the data, so every model has it. `weights` says what each signal is worth."""

    def __init__(self, data: Signals, weights: dict[str, float]) -> None:
        groupings = _groupings(data, weights)
        self._by_item = [each.by_item for each in groupings]
        self._by_group = stacked([each.by_group for each in groupings])
        self._first_row = offsets(np.array([each.by_group.n_rows for each in groupings]))[:-1]
        self._weights = {
            kind: np.array([each.weights[kind] for each in groupings], np.float32)
            for kind in groupings[0].weights
        }
        trending = sales(data, _TRENDING_DAYS)
        self._order = np.argsort(-trending, kind="stable").astype(np.int32)
        self._lift = 1 + np.float32(_POPULARITY) * trending / (trending.max() + 1)

    def top_k(self, kind: Relation, carts: SparseRows, eligible: Eligible, k: int) -> Lists:
        """Items that share nothing with the cart come last, with a score of 0, the trending ones first."""
        weights, seeds = self._weights[kind], []
        for by_item in self._by_item:
            groups = by_item.take(carts.indices)
            seeds.append(groups._replace(indptr=groups.indptr[carts.indptr]))
        items = np.full((carts.n_rows, k), NONE, np.int32)
        features = np.zeros((*items.shape, 1 + 2 * len(weights)), np.float32)
        allowed, barred = eligible.allowed, eligible.barred
        retrieve(stacked(seeds), self._by_group, self._first_row, weights, allowed, barred, items, features)
        if NONE in items[:, -1]:
            fill_in_order(self._order, allowed, barred, items)
        scores = (features[..., 1 + len(weights) :] ** 4 * weights).sum(axis=2) * self._lift[items]
        scores[items == NONE] = -np.inf
        return Lists(items, scores).best(k)


def item_vectors(data: Signals) -> SparseRows:
    """Rows of unit length, whose cosines say how alike items are: by content, or else by shared users."""
    if (content := _described(data)) is not None:
        vectors = content[0]
    else:
        taken = data.target.liked(data.target.high_rating).pairs.matrix()
        vectors = _shared(taken, data.n_items, 0, 0).by_item
    item = owners(vectors.indptr)
    length = np.sqrt(np.bincount(item, vectors.values**2)).clip(1e-9)
    return vectors._replace(values=(vectors.values / length[item]).astype(np.float32))


def _described(data: Signals) -> tuple[SparseRows, int] | None:
    """Items by the features of their content, and the number of those."""
    if not (weighted := _content(data)):
        return None
    blocks, total = list(weighted), sum(weighted.values())
    parts = (Part(each.signal, each.name, (weighted[each] / total) ** 0.5, each.n_columns) for each in blocks)
    content = FeatureEncoder(Encoders("item", (), ()), tuple(parts))
    return content.joined(blocks, data.n_items), content.n_columns


def _groupings(data: Signals, weights: dict[str, float]) -> list[_Groups]:
    groupings = []
    has_orders = data.target.order is not None
    if has_orders:
        groupings.append(_shared(_baskets(data.target), data.n_items, together=1, alike=0.001))
    for name, rows in data.in_catalogue.items():
        taken = rows.liked(rows.high_rating).pairs.matrix()
        if name == data.target_name:
            groupings.append(_shared(taken, data.n_items, together=0.2 if has_orders else 1, alike=0.1))
        elif weight := weights.get(name, 0.5):
            # People look at alternatives and buy complements.
            share = 0.1 if has_orders else 0.5
            groupings.append(_shared(taken, data.n_items, together=share * weight, alike=0.2 * weight))
    if (content := _described(data)) is not None:
        by_feature = thinned(transposed(*content), _LARGEST_GROUP)
        groupings.append(_Groups(content[0], by_feature, {"together": 0.01, "alike": 1}))
    return groupings


def _content(data: Signals) -> dict[Block, float]:
    """The blocks that say what an item is like, and their weights.

    A number counts if it is shown to go with being taken by the same users; a category, a list or a vector
    also if there are too few users to tell; text and links always; a price never, since it changes.
    """
    weights, pairs = {}, _taken_by_one_user(data.target)
    for encoder, block in fitted_attributes(data, "item"):
        least, most = _association(block, *pairs)
        if is_number(data.attributes[encoder.signal].table[encoder.name]):
            if least > _WEAK and not _PRICE.search(encoder.name):
                weights[block] = _WEIGHT_OF_A_NUMBER if encoder.kind == "quantity" else 1.0
        elif encoder.kind == "text" or least > _WEAK or most > _STRONG:
            weights[block] = 1.0
    reviews = [block for _, block in fitted_reviews(data, "item")]
    return weights | dict.fromkeys(link_blocks(data, "item") + reviews, 1.0)


def _taken_by_one_user(rows: Interactions) -> tuple[Indices, Indices]:
    """Distinct pairs of items, in random order."""
    rng, indptr = np.random.default_rng(0), rows.pairs.indptr
    users = np.flatnonzero(np.diff(indptr) > 1)
    users = rng.choice(users, _TRIAL_PAIRS) if len(users) else users
    items = rows.pairs.item[rng.integers(indptr[users], indptr[users + 1], (2, len(users)))]
    first, second = rng.permuted(rng.permutation(np.unique(np.sort(items, axis=0).T, axis=0)), axis=1).T
    return first[first != second], second[first != second]


def _association(block: Block, first: Indices, second: Indices) -> tuple[float, float]:
    """Confidence bounds, from 0 to 1, on how far the block tells a true pair from a mismatched one.

    Both kinds of pair are made of the same items, so popularity cancels.
    """
    features, other = block.to_scipy(), np.roll(second, 1)
    gap = features[first].multiply(features[second] - features[other]).sum(axis=1)
    wins = np.sign(gap[(np.abs(gap) > 1e-6) & (first != other)])
    count = max(len(wins), 1)
    share, margin = abs(wins.sum()) / count, _STANDARD_ERRORS / count**0.5
    return share - margin, share + margin


def _shared(groups: SparseRows, n_items: int, together: float, alike: float) -> _Groups:
    """A large group says less about each two of its items."""
    group_weight = np.maximum(np.diff(groups.indptr), 1).astype(np.float32) ** -0.5
    rarity = (weighted_sums(groups, group_weight, n_items) + _SHRINK) ** -0.5
    by_group = groups._replace(values=rarity[groups.indices])
    by_item = weighted_transpose(by_group, group_weight, n_items)
    sample = thinned(by_item, _MOST_GROUPS)
    missed = (np.diff(by_item.indptr) / np.maximum(np.diff(sample.indptr), 1)).astype(np.float32)
    rescale(sample, missed, np.ones_like(group_weight))
    return _Groups(sample, thinned(by_group), {"together": together, "alike": alike})


def _baskets(rows: Interactions) -> SparseRows:
    assert rows.order is not None
    basket = (rows.user.astype(np.int64) << 32) + rows.order
    together = np.argsort(basket, kind="stable")
    starts = np.flatnonzero(np.diff(basket[together], prepend=-1))
    return SparseRows(np.append(starts, len(rows)), rows.item[together], np.ones(len(rows), np.float32))
