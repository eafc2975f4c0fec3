"""Histories as the networks read them: one step after another, each the mean of its items."""

from typing import NamedTuple, Self

import numpy as np

from borrow.arrays import Offsets, SparseRows, offsets
from borrow.data.signals import Signals
from borrow.errors import DataError
from borrow.models.timeline import Timeline, is_ordered


class Histories(NamedTuple):
    steps: SparseRows
    """Steps by items. Each row adds up to 1."""
    start: Offsets
    stop: Offsets
    """With `start`, each history's range of steps."""

    @classmethod
    def of(cls, line: Timeline) -> Self:
        indptr = line.step_indptr
        shares = (1 / np.diff(indptr)).astype(np.float32)[line.step]
        bounds = np.searchsorted(indptr, line.indptr)
        return cls(SparseRows(indptr, line.item, shares), bounds[:-1], bounds[1:])

    def of_users(self, users: slice | Offsets) -> "Histories":
        return Histories(self.steps, self.start[users], self.stop[users])

    def latest(self, most: int) -> tuple[Offsets, SparseRows]:
        """The last steps of one history after another, and where each history starts among them."""
        indptr, chosen = ranges(np.maximum(self.start, self.stop - most), self.stop)
        return indptr, self.steps.take(chosen.astype(np.int32))

    def items(self) -> SparseRows:
        indptr, rows = ranges(self.steps.indptr[self.start], self.steps.indptr[self.stop])
        return SparseRows(indptr, self.steps.indices[rows], self.steps.values[rows])


def require_order(name: str, data: Signals) -> None:
    if not is_ordered(data.target):
        raise DataError(
            f"{name} needs the order of events, and {data.target_name!r} has no timestamps or positions; "
            "name their column, or do without it"
        )
    if not Timeline.of(list(data.in_catalogue.values())).steps_back.any():
        raise DataError(
            f"{name} needs the order of events, and no user has rows at two timestamps or positions; "
            "check their column, or do without it"
        )


def ranges(start: Offsets, stop: Offsets) -> tuple[Offsets, Offsets]:
    """The offsets and the members of several ranges."""
    indptr = offsets(stop - start)
    return indptr, np.arange(indptr[-1]) + np.repeat(start - indptr[:-1], stop - start)
