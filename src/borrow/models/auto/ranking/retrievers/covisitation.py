"""Co-visitation: items that were seen within a few steps and minutes of each other."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from borrow.arrays import SparseRows, drained
from borrow.kernels.rows import distinct_runs, union
from borrow.models.auto.ranking.history import History
from borrow.models.auto.ranking.retrievers.base import Input, by_order
from borrow.models.auto.ranking.retrievers.sparse import SparseRetriever
from borrow.models.auto.ranking.training_data import TrainingData
from borrow.models.auto.ranking.update import Update

_WINDOWS = ((120, 4, 0), (300, 4, 2), (1_800, 12, 0))
"""The pause in seconds that ends a visit, the steps in a window of it, and where the first is cut."""


@dataclass(eq=False, kw_only=True)
class Covisitation(SparseRetriever):
    name = "co-visitation"

    @classmethod
    def fit(cls, train: TrainingData) -> list[Self]:
        if train.time is None:
            return []
        windows = train.matrix(visit_windows)
        inputs = (Input("count"), Input("pooled"), *by_order(train, "latest"))
        return [cls(inputs=inputs, matrix=train.builder.knn(windows, windows, zero_diagonal=True))]

    def update(self, update: Update) -> Self:
        windows = visit_windows(update.history) if update.stale.any() else union([], 0)
        return self.patched(
            update.patcher.knn(self.matrix, windows, windows, update.stale, update.stale, True)
        )


def visit_windows(history: History) -> SparseRows:
    """Overlapping windows of each visit, as rows: the closer two items were, the more rows they share."""
    line, windows = history.timeline, []
    assert line.time is not None
    gaps = np.diff(line.time, prepend=0)
    for pause, length, shift in _WINDOWS:
        starts = (gaps > pause) | line.restarts
        step = line.step - np.maximum.accumulate(np.where(starts, line.step, 0))
        begins = starts | (np.diff((step + shift) // length, prepend=0) != 0)
        windows.append(distinct_runs(line.item, np.append(np.flatnonzero(begins), len(begins))))
    return drained(windows)
