"""Co-visitation: items that were seen within a few steps and minutes of each other."""

from dataclasses import dataclass
from typing import Self

from borrow.arrays import Floats, SparseRows, drained
from borrow.kernels.matrices import column_sums
from borrow.kernels.patches import rows_holding
from borrow.kernels.sequences import windows_of
from borrow.models.auto.ranking.history import History
from borrow.models.auto.ranking.knn_patches import SomeRows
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
        train.totals[cls.name] = windows.column_sums
        inputs = (Input("count"), Input("pooled"), *by_order(train, "latest"))
        return [cls(inputs=inputs, matrix=train.builder.knn(windows, windows, zero_diagonal=True))]

    def update(self, update: Update) -> Self:
        near = drained([rows_holding(visit_windows(chunk), update.stale) for chunk in update.near])
        windows = SomeRows(near, update.total(self.name, _windows_by_item))
        return self.patched(
            update.patcher.knn(self.matrix, windows, windows, update.stale, update.stale, True)
        )


def visit_windows(history: History) -> SparseRows:
    """Overlapping windows of each visit, as rows: the closer two items were, the more rows they share."""
    line = history.timeline
    assert line.time is not None
    return drained([windows_of(line.item, line.time, line.step, line.restarts, *each) for each in _WINDOWS])


def _windows_by_item(history: History) -> Floats:
    return column_sums(visit_windows(history), history.rows[0].n_items)
