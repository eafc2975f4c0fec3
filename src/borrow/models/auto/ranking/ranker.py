"""The fitted ranker."""

from dataclasses import dataclass

import numpy as np

from borrow.arrays import NONE, Floats, Indices, SparseRows, require
from borrow.data.signals import Side, Signals
from borrow.execution import blocks
from borrow.kernels.rows import union
from borrow.models.auto.ranking.blend import Blend
from borrow.models.auto.ranking.index import Index
from borrow.models.base import Validation
from borrow.models.queries import Eligible, Exclude, Lists, Queries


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
        return self._scored(*self.index.candidates(queries, eligible, count)).best(k)

    def score_among(
        self, queries: Queries, items: Indices, exclude: Exclude, undescribed: Side | None = None
    ) -> Floats:
        eligible = Eligible.among(items, exclude, queries)
        found = self.index.candidates(queries, eligible, len(items), items, undescribed)
        return self._scored(*found).scores_of(items)

    def _scored(self, items: Indices, features: Floats) -> Lists:
        scores = np.concatenate([self.blend.scores(features[block]) for block in blocks(len(items), 32)])
        scores[items == NONE] = -np.inf
        return Lists(items, scores)

    def check(self, data: Signals) -> None:
        require(self.candidates > 0, "there are no candidates")
        self.index.check(data)
        self.blend.check(self.index.n_features(data))


@dataclass(frozen=True, eq=False)
class Ranking:
    ranker: Ranker
    floors: dict[str, str]
    """For a rule under which a floor clearly won on held-out rows, that floor, which serves instead."""
    weights: dict[str, float]
    """Of each signal."""
    validation: tuple[Validation, ...]
