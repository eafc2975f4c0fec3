"""The fitted ranker."""

from dataclasses import dataclass

import numpy as np

from borrow.arrays import NONE, Floats, Indices, Mask, SparseRows, require
from borrow.data.signals import Side, Signals
from borrow.execution import blocks
from borrow.kernels.rows import union
from borrow.models.auto.ranking.blend import Blend
from borrow.models.auto.ranking.checks import check_index
from borrow.models.auto.ranking.index import Index
from borrow.models.base import Validation
from borrow.models.queries import Eligible, Exclude, Lists, Queries

_PROFILE_WEIGHT = np.float32(8)
"""Few logs hold users without rows for the blend to learn from, so for those the profile's walk leads."""


@dataclass(frozen=True, eq=False)
class Ranker:
    index: Index
    blend: Blend
    candidates: int

    def top_k(self, queries: Queries, eligible: Eligible, k: int) -> Lists:
        """Order the candidates. A longer list goes on with further rounds, so a shorter one is its start."""
        lists = self._round(queries, eligible, self.candidates, k)
        while (listed := lists.items.shape[1]) < k:
            barred = union([eligible.barred, SparseRows.of_lists(lists.items)], len(queries))
            more = self._round(
                queries, Eligible(eligible.exclude, eligible.allowed, barred), listed, k - listed
            )
            with np.errstate(invalid="ignore"):
                excess = np.fmax(more.scores[:, :1] - lists.scores[:, -1:], 0)
            lower = np.minimum(more.scores - excess, lists.scores[:, -1:])
            lists = Lists(np.hstack([lists.items, more.items]), np.hstack([lists.scores, lower]))
        return lists

    def _round(self, queries: Queries, eligible: Eligible, count: int, k: int) -> Lists:
        return self._scored(*self.index.candidates(queries, eligible, count), self._rowless(queries)).best(k)

    def score_among(
        self, queries: Queries, items: Indices, exclude: Exclude, undescribed: Side | None = None
    ) -> Floats:
        """The queries are versions of one history, so all are scored on the scale of the first."""
        eligible = Eligible.among(items, exclude, queries)
        found = self.index.candidates(queries, eligible, len(items), items, undescribed)
        rowless = self._rowless(queries)
        return self._scored(*found, None if rowless is None else rowless[:1]).scores_of(items)

    def _scored(self, items: Indices, features: Floats, rowless: Mask | None) -> Lists:
        scores = np.empty(items.shape, np.float32)
        for block in blocks(len(items), 32):
            scores[block] = self.blend.scores(features[block])
        if rowless is not None:
            scores += (
                _PROFILE_WEIGHT * rowless[:, None] * features[..., 1 + self.index.kinds.index("profile")]
            )
        scores[items == NONE] = -np.inf
        return Lists(items, scores)

    def _rowless(self, queries: Queries) -> Mask | None:
        """The users who may have a profile and have nothing else."""
        if "user" not in self.index.describers or "profile" not in self.index.kinds:
            return None
        ends = sum(queries.history[source.signal].indptr for source in self.index.sources)
        return np.asarray(np.diff(ends) == 0)

    def check(self, data: Signals) -> None:
        require(self.candidates > 0, "there are no candidates")
        check_index(self.index, data)
        self.blend.check(self.index.n_features(data))


@dataclass(frozen=True, eq=False)
class Ranking:
    ranker: Ranker
    floors: dict[str, str]
    """For a rule under which a floor clearly won on held-out rows, that floor, which serves instead."""
    weights: dict[str, float]
    """Of each signal."""
    validation: tuple[Validation, ...]
