"""How much each signal says about the held-out items, measured before anything is pooled.

A signal is tested by whether it scores a user's own held-out item above another user's. The two are drawn
alike, so popularity cancels, and a signal that says nothing about its users wins as often as it loses.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from borrow.arrays import Floats, Indices, SparseRows, owners
from borrow.data.signals import Side
from borrow.features.blocks import Block
from borrow.models.auto.ranking.describer import BlockName
from borrow.models.auto.ranking.graphs import identity, transposed
from borrow.models.auto.ranking.history import History, Source
from borrow.models.auto.ranking.material import Material
from borrow.models.auto.ranking.spread import thinned
from borrow.models.holdout import Holdout

_MOST_PAIRS = 3_000
_SURE = 2.5
"""Standard errors."""
_TYPICAL_EDGE = 0.1
_SIGNAL_SHARE = 0.5
"""The weight of the best signal, where the target's is 1."""


@dataclass(frozen=True)
class Edge:
    """Wins less losses, as a share of the users who have the signal."""

    mean: float
    error: float

    @property
    def is_sure(self) -> bool:
        return self.mean > _SURE * self.error

    def weight(self, best: float) -> float:
        """From 0 to 1. A signal is dropped only when there were enough users to show that it is weak."""
        if self.is_sure:
            return min(1.0, max(self.mean / best, 0.1))
        return 0.0 if self.mean + _SURE * self.error < 0.5 * best else 0.5


@dataclass(frozen=True, eq=False)
class Trial:
    users: Indices
    own: Indices
    other: Indices

    @classmethod
    def of(cls, truth: SparseRows, users: Indices, rng: np.random.Generator) -> Self:
        """One held-out item of each of some users."""
        lengths = np.diff(truth.indptr)
        users = rng.permutation(users[lengths[users] > 0])[:_MOST_PAIRS]
        own = truth.indices[truth.indptr[users] + rng.integers(lengths[users])]
        return cls(users, own, np.roll(own, 1))

    @classmethod
    def of_new_items(
        cls, truth: SparseRows, users: Indices, touched: SparseRows, rng: np.random.Generator
    ) -> Self:
        """Any signal, even noise, leads back to a user's own items, so only others are a test of it."""
        trial = cls.of(truth.keep(~touched.holds(owners(truth.indptr), truth.indices)), users, rng)
        fair = ~touched.holds(trial.users, trial.other)
        return cls(trial.users[fair], trial.own[fair], trial.other[fair])

    def edge(self, seeds: SparseRows, by_item: SparseRows, n_columns: int) -> Edge:
        """Of the score `seeds @ by_item.T`, where `seeds` has a row for each of the trial's users."""
        able = np.diff(seeds.indptr) > 0
        tastes = seeds.to_scipy(n_columns)

        def scores(items: Indices) -> Floats:
            return np.asarray(tastes.multiply(by_item.take(items).to_scipy(n_columns)).sum(axis=1))

        wins = np.sign(scores(self.own) - scores(self.other))[able]
        count = max(len(wins), 1)
        return Edge(float(wins.sum() / count), float(np.sqrt(np.abs(wins).sum() + 1) / count))


@dataclass(frozen=True)
class Design:
    """Which signals are used, and how far each is trusted. Indexes of one design give the same features."""

    sources: tuple[Source, ...]
    retaken: tuple[bool, ...]
    """For each source, whether an item in it may be the user's next."""
    blocks: dict[Side, dict[BlockName, float]]
    """The weights of attributes, links and reviews."""

    def weight_of(self, signal: str) -> float:
        """From 0 to 1: that of the signal's most telling part."""
        weights = [source.weight / _SIGNAL_SHARE for source in self.sources if source.signal == signal]
        weights += [
            weight for side in self.blocks.values() for name, weight in side.items() if name[0] == signal
        ]
        return max(weights, default=0.0)


def weigh_signals(material: Material, holdout: Holdout, rng: np.random.Generator) -> Design:
    data, sources, n_items = material.data, material.sources, material.data.n_items
    everyone = History(sources, data.interactions, material.time)
    users = np.unique(np.concatenate(list(holdout.users.values())))
    any_items = Trial.of(holdout.truth, users, rng)
    new_items = Trial.of_new_items(holdout.truth, users, everyone.pooled, rng)

    touches, edges = [], []
    for source, rows in zip(sources, everyone.rows, strict=True):
        taken = rows.pairs.matrix()
        by_item = transposed(material.walk_to_target(source), n_items)
        walk = new_items.edge(taken.take(new_items.users), by_item, rows.n_items)
        touch = (
            any_items.edge(taken.take(any_items.users), identity(n_items), n_items)
            if source.in_catalogue
            else walk
        )
        touches.append(touch)
        edges.append(max(walk, touch, key=lambda edge: edge.mean - _SURE * edge.error))
    best = max([edge.mean for edge in edges if edge.is_sure], default=_TYPICAL_EDGE)
    weights = [1.0] + [_SIGNAL_SHARE * edge.weight(best) for edge in edges[1:]]
    used = [position for position, weight in enumerate(weights) if weight]
    weighed = tuple(replace(sources[at], weight=weights[at]) for at in used)

    tried = History(weighed, holdout.queries(new_items.users).history, material.time)
    touched = thinned(tried.pooled, 50).to_scipy(n_items)

    def item_edge(name: BlockName, width: int) -> Edge:
        block = material.item_blocks[name]
        return new_items.edge(SparseRows.from_scipy(touched @ block.to_scipy()), block.matrix, width)

    def user_edge(name: BlockName, width: int) -> Edge:
        rows = material.user_blocks.derive(_matrix_named, name)
        walk = material.graphs.walk(material.spread(rows, width), material.target, hollow=False)
        seeds = material.sample.rows_of(rows).take(new_items.users)
        return new_items.edge(seeds, transposed(walk, n_items), width)

    def telling(side: Side, edge: Callable[[BlockName, int], Edge]) -> dict[BlockName, float]:
        found = {name: edge(name, width).weight(best) for name, width in material.widths(side).items()}
        return {name: weight for name, weight in found.items() if weight}

    retaken = tuple(touches[at].weight(best) > 0 for at in used)
    return Design(weighed, retaken, {"user": telling("user", user_edge), "item": telling("item", item_edge)})


def _matrix_named(blocks: dict[BlockName, Block], name: BlockName) -> SparseRows:
    return blocks[name].matrix
