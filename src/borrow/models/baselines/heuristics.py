"""The baselines for ranking: popular, trending, repeat and touched items."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from borrow.arrays import NONE, Floats, Indices, SparseRows, check_shape, owners
from borrow.data.signals import Signals
from borrow.kernels.rows import union
from borrow.kernels.selection import fill_in_order
from borrow.models.base import Context, SettingsT
from borrow.models.live import SolvedAfresh
from borrow.models.queries import Eligible, Lists, Queries
from borrow.models.settings import Search, Settings
from borrow.models.trends import below_one, popularity, sales


class TrendSettings(Settings):
    days: Annotated[float | None, Field(gt=0), Search(1, 120, log=True)] = None
    """How many of the target's last days count as recent. By default, chosen on the log's last rows."""


@dataclass(frozen=True, eq=False)
class ItemScores:
    scores: Floats

    def check(self, data: Signals) -> None:
        check_shape(self.scores, data.n_items)


class Heuristic(SolvedAfresh[SettingsT, ItemScores]):
    """One order of items for everyone, behind whichever of a user's own items `own` puts first."""

    tasks = frozenset({"rank"})
    personal: ClassVar[bool] = False
    folds_in = True

    def __init__(self, settings: SettingsT, state: ItemScores, data: Signals) -> None:
        super().__init__(settings, state, data)
        self._shared = below_one(state.scores) if self.personal else state.scores
        self._order: Indices = np.argsort(-self._shared, kind="stable").astype(np.int32)

    def own(self, queries: Queries) -> SparseRows:
        """Each query's own items, with whole numbers that outweigh any shared score."""
        return union([], len(queries))

    def score_items(self, queries: Queries) -> Floats:
        scores = np.tile(self._shared, (len(queries), 1))
        own = self.own(queries)
        scores[owners(own.indptr), own.indices] += own.values
        return scores

    def top_k(self, queries: Queries, eligible: Eligible, k: int) -> Lists:
        # Costs time in proportion to the histories, whatever the size of the catalogue.
        own = self.own(queries)
        query, item = owners(own.indptr), own.indices
        wanted = eligible.admits(query, item)
        query, item, score = query[wanted], item[wanted], (own.values + self._shared[item])[wanted]
        best_first = np.lexsort((-score, query))
        place = np.arange(len(query)) - np.searchsorted(query, query)
        listed = place < k
        at = query[listed], place[listed]

        lists = Lists.empty(len(queries), k)
        lists.items[at] = item[best_first][listed]
        fill_in_order(self._order, eligible.allowed, eligible.barred, lists.items)
        np.copyto(lists.scores, self._shared[lists.items], where=lists.items != NONE)
        lists.scores[at] = score[best_first][listed]
        return lists


class Popular(Heuristic[Settings]):
    """The best sellers of all time."""

    name = "popular"

    @classmethod
    def learn(cls, data: Signals, settings: Settings, context: Context) -> ItemScores:
        return ItemScores(popularity(data))


class Trending(Heuristic[TrendSettings]):
    """The best sellers of the last days; of all time, if there are no timestamps."""

    name = "trending"

    @classmethod
    def learn(cls, data: Signals, settings: TrendSettings, context: Context) -> ItemScores:
        return ItemScores(sales(data, settings.days))


class Repeat(Trending):
    """What the user takes most often, then what is trending."""

    name = "repeat"
    personal = True

    def own(self, queries: Queries) -> SparseRows:
        pairs = queries.target.liked(self.data.high_rating(self.data.target_name)).pairs
        return pairs.matrix(pairs.count)


class Touched(Trending):
    """What the user touched in another signal, the rarest signal first, then what is trending."""

    name = "touched"
    uses = frozenset({"events", "ratings"})
    personal = True

    def own(self, queries: Queries) -> SparseRows:
        others = [name for name in self.data.in_catalogue if name != self.data.target_name]
        touches = []
        for rarity, name in enumerate(sorted(others, key=lambda name: -self.data.n_rows(name)), start=1):
            pairs = queries.history[name].liked(self.data.high_rating(name)).pairs
            touches.append(pairs.matrix(np.full(len(pairs), rarity, np.float32)))
        return union(touches, len(queries))
