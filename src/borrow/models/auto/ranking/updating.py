"""A ranker for updated data. The design and the blend stay, counts are taken afresh, and walks are patched.

An item's rows and columns are worked out again each time its count passes another step of a geometric
ladder. So a new item is current at once, a best seller now and then, and the work follows the size of the
change, without any record of when a row was last built.
"""

from dataclasses import replace
from functools import partial
from itertools import groupby, pairwise

import numpy as np

from borrow.arrays import NONE, Floats, Mask, SparseRows, offsets, owners
from borrow.data.codes import present
from borrow.data.signals import Signals
from borrow.execution import Executor, Serial
from borrow.kernels.patches import Patch, applied
from borrow.kernels.rows import union
from borrow.models.auto.ranking.building import FIRST_STEPS, best_sellers
from borrow.models.auto.ranking.descriptions import count_items, item_features, trend
from borrow.models.auto.ranking.graphs import Graphs, identity, transposed
from borrow.models.auto.ranking.history import History
from borrow.models.auto.ranking.index import Channel, Index, Space, Walk
from borrow.models.auto.ranking.patching import Patcher, part
from borrow.models.auto.ranking.ranker import Ranking
from borrow.models.auto.ranking.redescribing import described_items, updated_profiles
from borrow.models.auto.ranking.settings import Plan
from borrow.models.auto.ranking.shard_rows import visit_stretches
from borrow.models.live import Change

_STEP = 1.2

Matrix = tuple[Walk, int]
"""Its kind, and the source that it starts from."""

_FROM_OTHERS: tuple[Walk, ...] = ("regression", "two steps", "bridge", "trending")


def updated_ranking(
    ranking: Ranking, before: Signals, data: Signals, change: Change, plan: Plan, executor: Executor
) -> Ranking:
    updater = _Updater(ranking, before, data, change, Graphs(data.n_items, plan, Serial()))
    return replace(ranking, ranker=replace(ranking.ranker, index=updater.index(executor)))


class _Updater:
    def __init__(
        self, ranking: Ranking, before: Signals, data: Signals, change: Change, graphs: Graphs
    ) -> None:
        self.old, self.weights = ranking.ranker.index, ranking.weights
        self.before, self.data, self.change = before, data, change
        self.graphs, self.patcher = graphs, Patcher(graphs)
        self.history = History(self.old.sources, data.interactions, data.end)
        self.taken = [rows.pairs.matrix() for rows in self.history.rows]
        self.describers, self.profiles = dict(self.old.describers), self.old.profiles
        self.readers = _readers(self.old)
        self.counts = {source.signal: self._counts(source.signal) for source in self.old.sources}
        at_home = {source.signal for source in self.old.sources if source.in_catalogue}
        pooled = np.sum([self.counts[signal] for signal in at_home], axis=0)
        self.stale, self.young = _is_stale(pooled), pooled[1] > 2 * pooled[0]
        self.redescribed = (
            change.changed_items if change.redescribed_items is None else change.redescribed_items
        )
        self.patches: dict[Matrix, Patch] = {}

    def index(self, executor: Executor) -> Index:
        first = [matrix for matrix in self.readers if matrix[0] not in _FROM_OTHERS]
        self.patches.update(zip(first, list(executor.map(self._patch, first)), strict=True))
        counts = list(executor.map(partial(count_items, self.history), range(len(self.old.sources))))
        trending = trend(counts[0])
        order = np.argsort(-trending, kind="stable").astype(np.int32)
        self.patches["trending", 0] = self.patcher.unchanged(best_sellers(trending, order))
        patches = {matrix: self.patches.get(matrix) or self._patch(matrix) for matrix in self.readers}

        walks, starts = (
            applied(list(patches.values())),
            offsets(np.array([len(each.renewed) for each in patches.values()])),
        )
        bounds = dict(zip(patches, pairwise(starts.tolist()), strict=True))
        channels = (
            replace(channel, first_row=bounds[matrix][0], kind=matrix[0])
            for matrix, readers in self.readers.items()
            for channel in readers
        )
        matrices = {matrix: part(walks, *rows) for matrix, rows in bounds.items()}
        return replace(
            self.old,
            profiles=self.profiles,
            walks=walks,
            channels=tuple(channels),
            spaces=tuple(self._space(space, matrices) for space in self.old.spaces),
            item_features=item_features(counts),
            order=order,
            describers=self.describers,
        )

    def _counts(self, signal: str) -> np.ndarray:
        """Each item's rows before, its rows now, and those of its rows that are forgotten."""
        before, rows = self.before.interactions[signal], self.data.interactions[signal]
        forgotten = np.flatnonzero(~present([self.change.former_user], before.n_users)).astype(np.int32)
        items = (before.item, rows.item, before.of_users(forgotten).item)
        return np.array([np.bincount(each, minlength=rows.n_items) for each in items])

    def _stored(self, matrix: Matrix) -> SparseRows:
        first = self.readers[matrix][0].first_row
        later = (each.first_row for each in self.old.channels if each.first_row > first)
        return part(self.old.walks, first, min(later, default=self.old.walks.n_rows))

    def _patch(self, matrix: Matrix) -> Patch:
        (kind, at), old, patcher, stale = matrix, self._stored(matrix), self.patcher, self.stale
        source = self.old.sources[at]
        rows, sold = (_is_stale(self.counts[signal]) for signal in (source.signal, self.data.target_name))
        match kind:
            case "within":
                return self._within(old)
            case "two steps":
                return self._two_steps(old)
            case "across":
                return patcher.walk(old, self.taken[at], self.taken[0], rows, sold, source.in_catalogue)
            case "bridge":
                return self._bridge(old, at, rows)
            case "visits":
                visits = visit_stretches(self.history) if stale.any() else union([], 0)
                return patcher.walk(old, visits, visits, stale, stale, True)
            case "alike":
                return self._alike(old)
            case "profile":
                return self._from_profiles(old, sold)
        return patcher.unchanged(identity(self.data.n_items))

    def _within(self, old: SparseRows) -> Patch:
        """With a regression, which the two steps come with, the walk is patched at once: they need it."""
        pooled = self.history.pooled
        if ("regression", 0) not in self.readers:
            return self.patcher.walk(old, pooled, pooled, self.stale, self.stale, True)
        within, self.patches["regression", 0] = self.patcher.walk_and_regression(
            old, self._stored(("regression", 0)), pooled, self.stale
        )
        return self.patcher.unchanged(within)

    def _two_steps(self, old: SparseRows) -> Patch:
        """Only a young item is worth finding the ways to, which takes the first step from every item."""
        within, n_items = self.patches["within", 0].old, self.data.n_items
        starts = np.arange(n_items, dtype=np.int32)
        first = within if self.young.any() else within.take(np.where(self.stale, starts, NONE))
        by_step = transposed(self.graphs.strongest(first, FIRST_STEPS), n_items)
        return self.patcher.product(old, by_step, within, self.stale, self.young, True)

    def _bridge(self, old: SparseRows, at: int, rows: Mask) -> Patch:
        """Its first step is not stored, so a young item is reached as much as its neighbours are."""
        taken, n_items = self.taken[at], self.data.n_items
        steps = self.patcher.walk(union([], 0), taken, taken, rows, np.zeros_like(rows), False).rows
        across, within = (applied([self.patches[onward]]) for onward in (("across", at), ("within", 0)))
        steps = self.graphs.product(self.graphs.product(steps, across, hollow=False), within, hollow=False)
        near = within.take(np.where(self.young, np.arange(n_items, dtype=np.int32), NONE))
        item = owners(near.indptr)
        shares = near._replace(values=(near.values / np.bincount(item, near.values)[item]).astype(np.float32))
        by_neighbour = transposed(old, n_items), transposed(shares, n_items)
        patch = self.patcher.product(old, *by_neighbour, np.zeros_like(rows), self.young, False)
        return patch._replace(renewed=rows, rows=steps)

    def _alike(self, old: SparseRows) -> Patch:
        fresh = self.redescribed.copy()
        fresh[self.before.n_items :] = True
        if not fresh.any():
            return self.patcher.unchanged(old)
        describer, described = described_items(self.describers.get("item"), self.data, self.weights)
        self.describers["item"] = describer
        by_feature = transposed(described, describer.n_columns)
        # What resembled an item's former description must not go on resembling it.
        return self.patcher.product(old, by_feature, by_feature, fresh, fresh, True)._replace(dropped=fresh)

    def _from_profiles(self, old: SparseRows, sold: Mask) -> Patch:
        (stored,) = self.profiles
        if "user" in self.describers:
            describer, profiles, former = updated_profiles(
                self.describers["user"], stored, self.data, self.change
            )
            self.describers["user"] = describer
        else:
            profiles, former = stored.take(self.change.former_user), np.arange(old.n_rows, dtype=np.int32)
        self.profiles = (profiles,)
        earlier = np.append(np.bincount(stored.indices, minlength=old.n_rows), 0)[former]
        now = np.bincount(profiles.indices, minlength=len(former))
        rows = _is_stale(np.array([earlier, now, np.zeros_like(now)]))
        return self.patcher.walk(old.take(former), profiles, self.taken[0], rows, sold, False)

    def _space(self, space: Space, walks: dict[Matrix, SparseRows]) -> Space:
        """An item that is new, or far better known, is placed among its neighbours."""
        if space is self.old.spaces[-1] and ("alike", 0) in walks:
            return replace(
                space, items=_placed(space.items, self.redescribed, walks["alike", 0], space.items)
            )
        items, others = _placed(space.items, self.young, walks["within", 0], space.items), {}
        for signal, vectors in space.others.items():
            at = [source.signal for source in self.old.sources].index(signal)
            earlier, now, _ = self.counts[signal]
            others[signal] = _placed(vectors, (earlier == 0) & (now > 0), walks["across", at], items)
        return Space(items, others, space.seedings)


def _readers(index: Index) -> dict[Matrix, list[Channel]]:
    readers = {}
    for _, group in groupby(zip(index.channels, index.kinds, strict=True), lambda each: each[0].first_row):
        channels, kinds = zip(*group, strict=True)
        readers[kinds[0], channels[0].seeding.source] = list(channels)
    return readers


def _is_stale(counts: np.ndarray) -> Mask:
    earlier, now = np.floor(np.log1p(counts[:2]) / np.log(_STEP))
    return np.asarray((earlier != now) | (counts[2] > 0))


def _placed(vectors: Floats, moved: Mask, walk: SparseRows, landmarks: Floats) -> Floats:
    """A vector for each row of `walk`. Those that are `moved` point to the landmarks that they lead to."""
    if len(vectors) == len(moved) and not moved.any():
        return vectors
    rows = np.flatnonzero(moved).astype(np.int32)
    steps = walk.take(rows)
    sums = steps.keep(steps.indices < len(landmarks)).to_scipy(len(landmarks)) @ landmarks
    placed = np.pad(vectors, ((0, len(moved) - len(vectors)), (0, 0)))
    placed[rows] = sums / (np.linalg.norm(sums, axis=1, keepdims=True) + np.float32(1e-12))
    return placed
