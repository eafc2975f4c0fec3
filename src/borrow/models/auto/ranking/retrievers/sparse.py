"""Retrievers whose scores are a history's weights times a sparse matrix. All run in one compiled kernel."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from borrow.arrays import Floats, Indices, Mask, SparseRows, owners, require
from borrow.data.signals import Signals
from borrow.kernels.patches import Patch, applied
from borrow.kernels.rows import union
from borrow.models.auto.ranking.history import History
from borrow.models.auto.ranking.retrievers.base import Input, Retriever, check_range, n_columns, reads_domain
from borrow.models.auto.ranking.sources import Sources

_LEAST_WEIGHT = 0.1
"""An input that has no say in choosing candidates still gives the re-ranker features."""


@dataclass(eq=False, kw_only=True)
class SparseRetriever(Retriever):
    matrix: SparseRows
    """From what `query_weights` weighs to the catalogue. No value is negative."""

    def query_weights(self, history: History) -> list[SparseRows]:
        """For each input, queries by the rows of `matrix`."""
        return [history.weights(each.weighting, each.source) for each in self.inputs]

    def n_rows(self, each: Input, data: Signals, sources: Sources) -> int:
        return n_columns(each, data, sources)

    def patched(self, patch: Patch) -> Self:
        return replace(self, matrix=applied(patch))

    def with_rows(self, chosen: Mask, rows: SparseRows) -> Self:
        """With the `chosen` rows of a square matrix replaced."""
        return self.patched(
            Patch(self.matrix, chosen, rows, np.zeros_like(chosen), union([], len(chosen)), 0)
        )

    def attribution(self, history: History, domain: str | None, own: Indices, items: Indices) -> Floats:
        """Each own item's share of each input's score, summed by the inputs' weights."""
        found, by_index = super().attribution(history, domain, own, items), np.argsort(items)
        for each in self.inputs:
            if reads_domain(each, history, domain):
                _, item, weight = history.weights(each.weighting, each.source)
                rows = self.matrix.take(item)
                place = by_index.take(np.searchsorted(items, rows.indices, sorter=by_index), mode="clip")
                listed = items[place] == rows.indices
                origin, place = owners(rows.indptr)[listed], place[listed]
                added = weight[origin] * rows.values[listed]
                share = added / (np.bincount(place, added)[place] + 1e-30)
                at = np.searchsorted(own, item[origin]), place
                np.add.at(found, at, (each.weight + _LEAST_WEIGHT) * share)
        return found

    def check(self, data: Signals, sources: Sources) -> None:
        super().check(data, sources)
        require(bool(self.inputs), "a retriever reads nothing")
        for n_rows in {self.n_rows(each, data, sources) for each in self.inputs}:
            self.matrix.check(n_rows, data.n_items)
        check_range(self.matrix.values, 0)
