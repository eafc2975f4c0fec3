"""Directed counts of which item follows which."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from borrow._utils.shards import Shards
from borrow.arrays import Floats, Indices, Mask, SparseRows, drained
from borrow.kernels.columns import rescale
from borrow.kernels.matrices import column_sums, thinned, transposed
from borrow.kernels.patches import Patch, chosen_columns
from borrow.kernels.retrieval import Lags
from borrow.kernels.sequences import reach
from borrow.models.auto.ranking.history import History
from borrow.models.auto.ranking.knn import SHRINK
from borrow.models.auto.ranking.shard_rows import ShardRows
from borrow.models.auto.ranking.sharded_matrix import PartialProduct, summed, total
from borrow.models.auto.ranking.sources import Sources
from borrow.models.auto.ranking.training_data import TrainingData
from borrow.models.auto.ranking.update import Update

_LARGEST_BASKET = 100
_ROWS_A_USER = 2_000
"""The latest ones, so that no one user's habits become everyone's."""
_TOTALS = {False: "steps", True: "steps in the target"}


class Lookahead(NamedTuple):
    steps: int
    """How many steps on, each counting three quarters of the one before."""
    direction: int = 1
    to_target: bool = False
    """Whether only the target's rows count as what follows."""


@dataclass(frozen=True, eq=False)
class _Steps:
    """One shard's timelines."""

    items: SparseRows
    """Steps by items. A basket weighs as much as a few single events."""
    in_target: Mask
    """For each entry."""
    restarts: Mask
    """For each step."""
    n_items: int

    @classmethod
    def of(cls, chunks: list[tuple[SparseRows, Mask]], n_items: int) -> Self:
        restarts = np.concatenate([own for _, own in chunks])
        items = drained([matrix for matrix, _ in chunks])
        in_target = items.values > 0
        np.abs(items.values, out=items.values)
        return cls(items, in_target, restarts, n_items)

    @cached_property
    def by_item(self) -> SparseRows:
        return transposed(self.items, self.n_items)

    def ends(self, to_target: bool) -> SparseRows:
        if not to_target:
            return self.items
        # `keep` would hold a running count for every entry, at the peak of a fit's memory.
        (indptr, items, weights), kept = self.items, np.flatnonzero(self.in_target)
        return SparseRows(kept.searchsorted(indptr), items[kept], weights[kept])

    def counts(self, to_target: bool) -> Floats:
        return column_sums(self.ends(to_target), self.n_items)

    def lags(self, look: Lookahead, origins: Indices) -> Lags:
        reaches = reach(self.items.indptr, self.restarts, origins, look.steps, look.direction)
        return Lags(reaches, np.float32(0.75) ** np.arange(look.steps, dtype=np.float32), look.direction)

    def product(self, look: Lookahead, column_weight: Floats, keep: int) -> PartialProduct:
        lags = self.lags(look, np.arange(len(self.restarts), dtype=np.int32))
        return PartialProduct(self.by_item, self.ends(look.to_target), column_weight, keep, True, lags)


def transitions(train: TrainingData, looks: Collection[Lookahead]) -> dict[Lookahead, SparseRows]:
    """From each item to those that most often come after it, scaled as in item-kNN.

    A fit's memory peaks here, so the steps are not kept, and the look that copies them goes first.
    """
    train.free_pooled()
    steps = train.rows.derive(_shard_steps, train.sources, train.n_items)
    for only in {False, *(look.to_target for look in looks)}:
        train.totals[_TOTALS[only]] = total(steps.map(_Steps.counts, only))
    return {look: _matrix(train, steps, look) for look in sorted(looks, key=lambda look: not look.to_target)}


def _matrix(train: TrainingData, steps: Shards[_Steps], look: Lookahead) -> SparseRows:
    starts, ends = (train.totals[_TOTALS[only]] + SHRINK for only in (False, look.to_target))
    damping = ends ** -np.float32(train.budget.damping)
    products = steps.derive(_Steps.product, look, damping, train.budget.neighbours)
    matrix = summed(products, train.n_items, train.executors)
    rescale(matrix, starts**-0.5, damping)
    return matrix


class _Stale(NamedTuple):
    """The updated steps' items, or only those in the target, and where the stale ones are."""

    items: SparseRows
    counts: Floats
    by_item: SparseRows
    origins: Indices

    @classmethod
    def of(cls, update: Update, to_target: bool) -> Self:
        steps = update.once(_updated_steps)
        by_item = chosen_columns(items := steps.ends(to_target), update.stale)
        counts = update.total(_TOTALS[to_target], partial(_counts, to_target))
        return cls(items, counts + SHRINK, by_item, np.sort(by_item.indices))


def transitions_patch(update: Update, old: SparseRows, look: Lookahead) -> Patch:
    """The stale items' rows of `transitions`, and their columns, which are found by looking the other way."""
    steps, stale, keep = update.once(_updated_steps), update.stale, update.budget.neighbours
    starts, ends = (update.once(_Stale.of, only) for only in (False, look.to_target))
    rarity, damping = starts.counts**-0.5, ends.counts ** -np.float32(update.budget.damping)

    def of_stale(start: _Stale, end: _Stale, column_weight: Floats, direction: int) -> SparseRows:
        lags = steps.lags(look._replace(direction=direction), start.origins)
        product = PartialProduct(start.by_item, end.items, column_weight, keep, True, lags)
        return product.whole(update.builder.executor)

    rows = of_stale(starts, ends, damping, look.direction)
    columns = transposed(of_stale(ends, starts, rarity, -look.direction), len(stale))
    rescale(rows, rarity, damping)
    rescale(columns, rarity, damping)
    return Patch(old, stale, rows, np.zeros_like(stale), columns, keep)


def _shard_steps(rows: ShardRows, sources: Sources, n_items: int) -> _Steps:
    return _Steps.of(rows.chunks(_signed_steps, sources), n_items)


def _updated_steps(update: Update) -> _Steps:
    return _Steps.of(list(map(_signed_steps, update.near)), update.data.n_items)


def _counts(to_target: bool, history: History) -> Floats:
    return _Steps.of([_signed_steps(history)], history.rows[0].n_items).counts(to_target)


def _signed_steps(history: History) -> tuple[SparseRows, Mask]:
    """Steps by items, negative outside the target so that the mark survives thinning; and the restarts."""
    line = history.timeline
    sizes = np.diff(line.step_indptr)
    weights = np.minimum(sizes, _LARGEST_BASKET).astype(np.float32)[line.step] ** -0.5
    weights[line.row >= len(history.rows[0])] *= -1
    steps = SparseRows(line.step_indptr, line.item, weights)
    if np.diff(line.indptr).max(initial=0) > _ROWS_A_USER:
        steps = steps.keep(line.rows_back < _ROWS_A_USER)
    return thinned(steps, _LARGEST_BASKET), line.restarts[line.step_indptr[:-1]]
