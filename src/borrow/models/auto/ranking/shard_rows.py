"""One shard's training rows, as the matrices and counts that retrievers are fitted on."""

from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from itertools import pairwise
from typing import TypeVar

import numpy as np

from borrow.arrays import SparseRows, drained
from borrow.data.signals import Interactions
from borrow.models.auto.ranking.history import History
from borrow.models.auto.ranking.item_counts import ItemCounts, added, count_items
from borrow.models.auto.ranking.sources import Source, Sources, pool
from borrow.models.sharding import Shard

Result = TypeVar("Result")

_ROWS_AT_ONCE = 1 << 21


class ShardRows:
    def __init__(self, shard: Shard, sources: Sources, time: int | None) -> None:
        self._shard, self._sources, self._time = shard, sources, time
        self._histories: dict[Sources, History] = {}
        """Of a small shard, the last one, so that its timeline is sorted once."""

    def taken(self, source: Source) -> SparseRows:
        """Users by items."""
        return self._by_source[source.name][0]

    def counts(self, source: Source) -> ItemCounts:
        return self._by_source[source.name][1]

    def pooled(self, sources: Sources) -> SparseRows:
        return pool([(source, self.taken(source)) for source in sources if source.in_catalogue])

    def matrix(self, rows_of: Callable[[History], SparseRows], sources: Sources) -> SparseRows:
        return drained(self.chunks(rows_of, sources))

    def chunks(self, work: Callable[[History], Result], sources: Sources) -> list[Result]:
        return list(self._by_chunks(work, sources))

    @cached_property
    def _by_source(self) -> dict[str, tuple[SparseRows, ItemCounts]]:
        matrices: list[list[SparseRows]] = [[] for _ in self._sources]
        counts: list[list[ItemCounts]] = [[] for _ in self._sources]
        for chunk in self._by_chunks(_pairs_and_counts, self._sources):
            for at, (matrix, own) in enumerate(chunk):
                matrices[at].append(matrix)
                counts[at] = [reduce(added, counts[at], own)]
        return {
            source.name: (drained(matrices[at]), counts[at][0]) for at, source in enumerate(self._sources)
        }

    def _by_chunks(self, work: Callable[[History], Result], sources: Sources) -> Iterator[Result]:
        """Some users at a time, so that temporaries stay small and every thread has work."""
        signals = self._shard.data.interactions
        if sum(map(len, signals.values())) <= _ROWS_AT_ONCE:
            if sources not in self._histories:
                self._histories = {sources: History.of_rows(sources, signals, self._time)}
            return iter([work(self._histories[sources])])
        chunks = in_chunks(sources, signals, self._time, _ROWS_AT_ONCE)
        return self._shard.executor.map(work, chunks)


def in_chunks(
    sources: Sources, signals: dict[str, Interactions], time: int | None, n_rows: int
) -> Iterator[History]:
    """Whole users, with about `n_rows` rows at a time."""
    ends = np.sum([rows.indptr for rows in signals.values()], axis=0)
    starts = np.unique(np.searchsorted(ends[:-1], np.arange(0, max(ends[-1], 1), n_rows)))
    for bounds in pairwise([*starts, len(ends) - 1]):
        yield History.of_rows(sources, {name: own.between(*bounds) for name, own in signals.items()}, time)


def _pairs_and_counts(history: History) -> list[tuple[SparseRows, ItemCounts]]:
    return [(rows.pairs.matrix(), count_items(history, at)) for at, rows in enumerate(history.rows)]
