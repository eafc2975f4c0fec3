"""What retrievers are updated from: which items' neighbours are out of date, and the users who bear on them.

An item's neighbours are recomputed once its count has moved by a fifth since they last were. So a new item is
current at once, and a best seller now and then. Sums over all users are stored, and corrected by those of the
users who changed, so the work follows the size of the change.
"""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from borrow._utils.execution import Serial
from borrow._utils.shards import Held
from borrow.arrays import NONE, Floats, Indices, Mask, SparseRows, drained, present
from borrow.data.signals import Signals
from borrow.kernels.matrices import column_sums
from borrow.kernels.patches import column_counts, holding
from borrow.models.auto.ranking.history import History
from borrow.models.auto.ranking.item_counts import ItemCounts
from borrow.models.auto.ranking.knn import KnnBuilder
from borrow.models.auto.ranking.knn_patches import KnnPatcher, SomeRows
from borrow.models.auto.ranking.sample import Sample
from borrow.models.auto.ranking.settings import Budget
from borrow.models.auto.ranking.shard_rows import in_chunks
from borrow.models.auto.ranking.sharded_matrix import diagonal_of, gram_sums
from borrow.models.auto.ranking.sources import Sources
from borrow.models.auto.ranking.training_data import SharedWork, TrainingData
from borrow.models.base import Context
from borrow.models.live import Change
from borrow.models.sharding import Shard

_STEP = 1.2
_ROWS_AT_ONCE = 1 << 18


class Update(SharedWork):
    def __init__(
        self,
        sources: Sources,
        stored: ItemCounts,
        before: Signals,
        data: Signals,
        change: Change,
        budget: Budget,
        context: Context,
    ) -> None:
        super().__init__()
        self.sources, self._stored, self.before, self.data = sources, stored, before, data
        self.change, self.budget, self.context = change, budget, context
        self.builder = KnnBuilder(data.n_items, budget, Serial())  # retrievers are updated side by side
        self.patcher = KnnPatcher(self.builder)
        self.matrices: dict[str, SparseRows] = {}
        """Of the sparse retrievers that are updated already, by label."""
        self.totals: ItemCounts = {}
        """What the next update finds `stored`."""
        self.chunks = self._chunks(data, np.ones(data.n_users, np.bool_))
        """All rows, some users at a time, so that a pass over them stays in the processor's cache."""

        self._forgotten = ~present([change.former_user], before.n_users)
        self.counts = {source.signal: np.sum([*map(self._counts, source.signals)], 0) for source in sources}
        pooled = np.sum([self.counts[name] for name in self.counts if name in data.in_catalogue], axis=0)
        self.young: Mask = pooled[1] > 2 * pooled[0]
        """The items that are new, or have more than twice the rows that they had."""
        self.stale = self._stale_items("all rows", pooled, before.n_items)
        self._stale_in = {
            name: self._stale_items(f"rows of {name}", counts, before.interactions[name].n_items)
            for name, counts in self.counts.items()
        }
        self.near = self._chunks(data, self._users_of_stale_items())
        """At least the users who have a stale item."""

    def stale_in(self, source: int) -> Mask:
        return self._stale_in[self.sources[source].signal]

    def outgrown(self, name: str, earlier: Floats, former: Indices, now: Floats, due: Mask | bool) -> Mask:
        """What is stale by its count, or `due` anyway. `former` gives each one's place in `earlier`."""
        key = f"{name} when last computed"
        stored = self._stored.get(key, earlier)
        built = np.append(stored if stored.shape == earlier.shape else earlier, 0)[former]
        stale = ((now != built) & ((now >= _STEP * built) | (_STEP * now <= built))) | due
        self.totals[key] = np.where(stale, now, built).astype(np.float32)
        return np.asarray(stale)

    def total(self, name: str, of: Callable[[History], Floats]) -> Floats:
        """The sum over all users of what is never negative. A fit may leave it in `TrainingData.totals`."""
        if name not in self.totals:
            self.totals[name] = self._total(name, of)
        return self.totals[name]

    def taken(self, source: int) -> SomeRows:
        """Users by the items of one source."""
        matrix = drained([chunk.rows[source].pairs.matrix() for chunk in self.near])
        return SomeRows(matrix, _summed(partial(_users, source), self.chunks).astype(np.float32))

    @cached_property
    def pooled(self) -> SomeRows:
        return SomeRows(
            drained([chunk.weights("pooled") for chunk in self.near]), self.total("pooled", _pooled)
        )

    @property
    def gram_diagonal(self) -> tuple[Floats, float]:
        return diagonal_of(self.total("gram", _gram))

    @cached_property
    def history(self) -> History:
        return History.of_rows(self.sources, self.data.interactions, self.data.end)

    @cached_property
    def redescribed(self) -> Mask:
        """The items that are new, or whose attributes or links changed."""
        items = self.change.redescribed_items
        return (self.change.changed_items if items is None else items) | (
            np.arange(self.data.n_items) >= self.before.n_items
        )

    @cached_property
    def train(self) -> TrainingData:
        """All rows, for a retriever that is fitted again."""
        shards = Held([Shard(self.data, 0, Serial())])
        sample = Sample.of(shards, self.data.n_users, np.iinfo(np.int64).max)
        context = Context(effort=self.context.effort, seed=self.context.seed)
        return TrainingData.of(shards, sample, self.sources, self.budget, context)

    def _total(self, name: str, of: Callable[[History], Floats]) -> Floats:
        if name in self._stored and (changed := self.once(Update._changed)) is not None:
            earlier, now = (_summed(of, chunks) for chunks in changed)
            if self._stored[name].shape == earlier.shape:
                now[: len(earlier)] += self._stored[name] - earlier
                return np.asarray(now.clip(0), np.float32)
        return _summed(of, self.chunks).astype(np.float32)

    def _changed(self) -> tuple[list[History], list[History]] | None:
        """The rows that the changed users had and have; `None` if reading all rows is less work."""
        users = self.change.changed_users
        if (now := self._chunks(self.data, users)) is self.chunks:
            return None
        earlier = present([self.change.former_user[users]], self.before.n_users) | self._forgotten
        return self._chunks(self.before, earlier), now

    def _chunks(self, data: Signals, users: Mask) -> list[History]:
        signals = data.interactions
        if not users.all():
            sizes = np.diff(np.sum([rows.indptr for rows in signals.values()], axis=0))
            if data is self.data and 2 * sizes[users].sum() > sizes.sum():
                return self.chunks
            chosen = np.flatnonzero(users).astype(np.int32)
            signals = {name: rows.of_users(chosen) for name, rows in signals.items()}
        return list(in_chunks(self.sources, signals, data.end, max(_ROWS_AT_ONCE, 4 * data.n_items)))

    def _counts(self, signal: str) -> np.ndarray:
        """Each item's rows before, its rows now, and those of its rows that are forgotten."""
        before, rows = self.before.interactions[signal], self.data.interactions[signal]
        forgotten = before.of_users(np.flatnonzero(self._forgotten).astype(np.int32))
        return np.array([column_counts(each.item, rows.n_items) for each in (before, rows, forgotten)])

    def _stale_items(self, name: str, counts: np.ndarray, n_before: int) -> Mask:
        items = np.arange(counts.shape[1], dtype=np.int32)
        former = np.where(items < n_before, items, NONE)
        return self.outgrown(name, counts[0, :n_before], former, counts[1], counts[2] > 0)

    def _users_of_stale_items(self) -> Mask:
        users = np.zeros(self.data.n_users, np.bool_)
        for source in self.sources:
            stale = self._stale_in[source.signal] | (self.stale if source.in_catalogue else False)
            for rows in (self.data.interactions[name] for name in source.signals):
                users |= holding(rows.indptr, rows.item, stale)
        return users


def _summed(of: Callable[[History], Floats], chunks: list[History]) -> np.ndarray:
    return sum((of(chunk) for chunk in chunks[1:]), of(chunks[0]).astype(np.float64))


def _users(source: int, history: History) -> Floats:
    return column_counts(history.rows[source].pairs.item, history.rows[source].n_items)


def _gram(history: History) -> Floats:
    return gram_sums(history.weights("pooled"), history.rows[0].n_items)


def _pooled(history: History) -> Floats:
    return column_sums(history.weights("pooled"), history.rows[0].n_items)
