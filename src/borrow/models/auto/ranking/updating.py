"""A ranker for updated data. The design and the blend stay, counts are taken afresh, and walks are patched.

An item's rows and columns are worked out again each time its count passes another step of a geometric
ladder. So a new item is current at once, a best seller now and then, and the work follows the size of the
change, without any record of when a row was last built.
"""

from dataclasses import replace
from functools import cached_property
from itertools import groupby

import numpy as np

from borrow.arrays import Floats, Mask, SparseRows, stacked
from borrow.data.codes import present
from borrow.data.signals import Signals
from borrow.execution import Executor
from borrow.kernels.rows import union
from borrow.models.auto.ranking.building import FIRST_STEPS, best_sellers
from borrow.models.auto.ranking.descriptions import count_items, item_features, trend
from borrow.models.auto.ranking.graphs import Graphs, identity, transposed
from borrow.models.auto.ranking.history import History
from borrow.models.auto.ranking.index import Channel, Index, Space, Walk
from borrow.models.auto.ranking.patching import Patcher
from borrow.models.auto.ranking.ranker import Ranking
from borrow.models.auto.ranking.redescribing import described_items, updated_profiles
from borrow.models.auto.ranking.settings import Plan
from borrow.models.auto.ranking.shard_rows import visit_stretches
from borrow.models.live import Change

_STEP = 1.2


def updated_ranking(
    ranking: Ranking, before: Signals, data: Signals, change: Change, plan: Plan, executor: Executor
) -> Ranking:
    updater = _Updater(ranking, before, data, change, Graphs(data.n_items, plan, executor))
    return replace(ranking, ranker=replace(ranking.ranker, index=updater.index()))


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
        self.counts = {source.signal: self._counts(source.signal) for source in self.old.sources}
        at_home = {source.signal for source in self.old.sources if source.in_catalogue}
        self.pooled_counts = np.sum([self.counts[signal] for signal in at_home], axis=0)
        self.stale = _is_stale(self.pooled_counts)
        self.redescribed = (
            change.changed_items if change.redescribed_items is None else change.redescribed_items
        )
        self.walks: dict[tuple[Walk, int], SparseRows] = {}

    def index(self) -> Index:
        counts = [count_items(self.history, source) for source in range(len(self.old.sources))]
        trending = trend(counts[0])
        order = np.argsort(-trending, kind="stable").astype(np.int32)
        self.walks["trending", 0], self.walks["own", 0] = best_sellers(trending, order), identity(len(order))
        self._walk_within()
        walks, channels = list[SparseRows](), list[Channel]()
        for key, readers in self._readers.items():
            first_row = sum(walk.n_rows for walk in walks)
            channels += [replace(channel, first_row=first_row, kind=key[0]) for channel in readers]
            if key not in self.walks:
                self.walks[key] = self._walk(*key)
            walks.append(self.walks[key])
        return replace(
            self.old,
            profiles=self.profiles,
            walks=stacked(walks),
            channels=tuple(channels),
            spaces=tuple(map(self._space, self.old.spaces)),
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

    @cached_property
    def _readers(self) -> dict[tuple[Walk, int], list[Channel]]:
        """The channels of each matrix, by its kind and the source that it starts from."""
        readers = {}
        for _, group in groupby(
            zip(self.old.channels, self.old.kinds, strict=True), lambda each: each[0].first_row
        ):
            channels, kinds = zip(*group, strict=True)
            readers[kinds[0], channels[0].seeding.source] = list(channels)
        return readers

    def _stored(self, kind: Walk, source: int = 0) -> SparseRows:
        walks, first = self.old.walks, self._readers[kind, source][0].first_row
        last = min(
            (each.first_row for each in self.old.channels if each.first_row > first), default=walks.n_rows
        )
        indptr = walks.indptr[first : last + 1]
        entries = slice(indptr[0], indptr[-1])
        return SparseRows(indptr - indptr[0], walks.indices[entries], walks.values[entries])

    def _walk_within(self) -> None:
        within, pooled = self._stored("within"), self.history.pooled
        if ("regression", 0) in self._readers:
            both = self.patcher.walk_and_regression(within, self._stored("regression"), pooled, self.stale)
            self.walks["within", 0], self.walks["regression", 0] = both
        else:
            self.walks["within", 0] = self.patcher.walk(within, pooled, pooled, self.stale, self.stale, True)

    def _walk(self, kind: Walk, at: int) -> SparseRows:
        old, patcher, graphs, stale = self._stored(kind, at), self.patcher, self.graphs, self.stale
        source, within = self.old.sources[at], self.walks["within", 0]
        rows, sold = (_is_stale(self.counts[signal]) for signal in (source.signal, self.data.target_name))
        if kind == "across":
            return patcher.walk(old, self.taken[at], self.taken[0], rows, sold, source.in_catalogue)
        if kind == "two steps":
            first = transposed(graphs.strongest(within, FIRST_STEPS), len(stale))
            return patcher.product(old, first, within, stale, stale, True)
        if kind == "bridge":
            taken, nothing = self.taken[at], union([], 0)
            abroad = patcher.walk(nothing, taken, taken, rows, np.zeros_like(rows), False)
            across = graphs.product(abroad, self.walks["across", at], hollow=False)
            return patcher.with_rows(old, graphs.product(across, within, hollow=False), rows)
        if kind == "visits":
            visits = visit_stretches(self.history) if stale.any() else union([], 0)
            return patcher.walk(old, visits, visits, stale, stale, True)
        return self._walk_alike(old) if kind == "alike" else self._walk_from_profiles(old, sold)

    def _walk_alike(self, old: SparseRows) -> SparseRows:
        fresh = self.redescribed.copy()
        fresh[self.before.n_items :] = True
        if not fresh.any():
            return old
        describer, described = described_items(self.describers.get("item"), self.data, self.weights)
        self.describers["item"] = describer
        by_feature = transposed(described, describer.n_columns)
        # What resembled an item's former description must not go on resembling it.
        return self.patcher.product(old.keep(~fresh[old.indices]), by_feature, by_feature, fresh, fresh, True)

    def _walk_from_profiles(self, old: SparseRows, sold: Mask) -> SparseRows:
        if "user" in self.describers:
            self.describers["user"], profiles, former = updated_profiles(
                self.describers["user"], self.profiles[0], self.data, self.change
            )
        else:
            profiles, former = (
                self.profiles[0].take(self.change.former_user),
                np.arange(old.n_rows, dtype=np.int32),
            )
        earlier = np.append(np.bincount(self.profiles[0].indices, minlength=old.n_rows), 0)[former]
        now = np.bincount(profiles.indices, minlength=len(former))
        self.profiles = (profiles,)
        rows = _is_stale(np.array([earlier, now, np.zeros_like(now)]))
        return self.patcher.walk(old.take(former), profiles, self.taken[0], rows, sold, False)

    def _space(self, space: Space) -> Space:
        """An item that is new, or far better known, is placed among its neighbours."""
        if space is self.old.spaces[-1] and "alike" in self.old.kinds:
            return replace(
                space, items=_placed(space.items, self.redescribed, self.walks["alike", 0], space.items)
            )
        earlier, now, _ = self.pooled_counts
        items = _placed(space.items, now > 2 * earlier, self.walks["within", 0], space.items)
        others = {}
        for at, source in reversed(list(enumerate(self.old.sources))):
            if source.signal in space.others:
                earlier, now, _ = self.counts[source.signal]
                others[source.signal] = _placed(
                    space.others[source.signal], (earlier == 0) & (now > 0), self.walks["across", at], items
                )
        return Space(items, {signal: others[signal] for signal in space.others}, space.seedings)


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
