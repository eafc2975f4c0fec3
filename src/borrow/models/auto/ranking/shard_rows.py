"""One shard's training rows, as the matrices and counts that an index is made from."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import TypeVar

import numpy as np

from borrow.arrays import SparseRows, drained
from borrow.kernels.rows import distinct_runs, union
from borrow.models.auto.ranking.descriptions import ItemCounts, count_items
from borrow.models.auto.ranking.history import History, Source, pool
from borrow.models.sharding import Shard

Result = TypeVar("Result")
SourceName = tuple[str, bool]

_ROWS_AT_ONCE = 1 << 21
_STRETCHES = ((120, 4, 0), (300, 4, 2), (1_800, 12, 0))
"""The pause in seconds that ends a visit, the steps in a stretch of it, and where the first is cut."""


def name_of(source: Source) -> SourceName:
    return source.signal, source.liked


class ShardRows:
    def __init__(self, shard: Shard, sources: tuple[Source, ...], time: int | None) -> None:
        self._shard, self._time = shard, time
        self._counts: dict[SourceName, ItemCounts] = {}
        matrices: dict[SourceName, list[SparseRows]] = {name_of(source): [] for source in sources}
        for read in self._by_chunks(_read, sources):
            for name, (matrix, counts) in zip(matrices, read, strict=True):
                matrices[name].append(matrix)
                self._counts[name] = self._counts[name] + counts if name in self._counts else counts
        self._taken = {name: drained(parts) for name, parts in matrices.items()}

    def taken(self, source: Source) -> SparseRows:
        return self._taken[name_of(source)]

    def counts(self, source: Source) -> ItemCounts:
        return self._counts[name_of(source)]

    def pooled(self, sources: tuple[Source, ...]) -> SparseRows:
        return pool([(source, self.taken(source)) for source in sources if source.in_catalogue])

    def beside(self, pooled: SparseRows, starts: dict[str, int]) -> SparseRows:
        """`pooled`, then the items of other domains' signals from the columns that `starts` gives."""
        abroad = [
            matrix._replace(indices=matrix.indices + np.int32(starts[signal]))
            for (signal, _), matrix in self._taken.items()
            if signal in starts
        ]
        return union([pooled, *abroad], pooled.n_rows)

    def visits(self, sources: tuple[Source, ...]) -> SparseRows:
        return drained(list(self._by_chunks(visit_stretches, sources)))

    def _by_chunks(self, work: Callable[[History], Result], sources: tuple[Source, ...]) -> Iterator[Result]:
        """Some users at a time, so that temporaries stay small and every thread has work."""
        signals = self._shard.data.interactions
        ends = np.sum([rows.indptr for rows in signals.values()], axis=0)
        if ends[-1] <= _ROWS_AT_ONCE:
            return iter([work(History(sources, signals, self._time))])
        starts = np.unique(np.searchsorted(ends[:-1], np.arange(0, ends[-1], _ROWS_AT_ONCE)))

        def chunk(bounds: tuple[int, int]) -> Result:
            rows = {name: own.between(*bounds) for name, own in signals.items()}
            return work(History(sources, rows, self._time))

        return self._shard.executor.map(chunk, pairwise([*starts, len(ends) - 1]))


def _read(history: History) -> list[tuple[SparseRows, ItemCounts]]:
    return [(rows.pairs.matrix(), count_items(history, at)) for at, rows in enumerate(history.rows)]


def visit_stretches(history: History) -> SparseRows:
    """Overlapping stretches of each visit, as rows: the closer two items were, the more rows they share."""
    line, stretches = history.timeline, []
    gaps, new_user = np.diff(line.time, prepend=0), np.diff(line.user, prepend=-1) != 0
    for pause, length, shift in _STRETCHES:
        starts = (gaps > pause) | new_user
        step = line.moment - np.maximum.accumulate(np.where(starts, line.moment, 0))
        begins = starts | (np.diff((step + shift) // length, prepend=0) != 0)
        stretches.append(distinct_runs(line.item, np.append(np.flatnonzero(begins), len(begins))))
    return drained(stretches)
