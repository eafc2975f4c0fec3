"""The default model: a ranking half and a rating half, each fitted if its task is asked for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self, get_args

import numpy as np

from borrow.arrays import Floats, Indices, require
from borrow.data.signals import Side, Signals
from borrow.models.auto.memory import memory_needed
from borrow.models.auto.ranking.leads import leads
from borrow.models.auto.ranking.ranker import Ranker, Ranking
from borrow.models.auto.ranking.settings import RankingSettings, plan_for
from borrow.models.auto.rating.model import BayesianRatings, RatingState
from borrow.models.auto.rating.settings import RatingSettings
from borrow.models.base import Context, Model, Validation
from borrow.models.classic.floors import TrendSettings
from borrow.models.live import Change
from borrow.models.queries import Eligible, Exclude, Lists, Queries, QueryPairs
from borrow.models.validation import FLOORS, TopK


class AutoSettings(RatingSettings, RankingSettings):
    pass


@dataclass(frozen=True, eq=False)
class AutoState:
    ranking: Ranking | None
    rating: RatingState | None

    def check(self, data: Signals) -> None:
        if self.ranking is not None:
            self.ranking.ranker.check(data)
            require(set(self.ranking.floors.values()) <= FLOORS.keys(), "a floor is unknown")
        if self.rating is not None:
            self.rating.check(data)


class Auto(Model[AutoSettings, AutoState]):
    """The default: learns how much each signal is worth, for lists and for ratings, with no tuning."""

    name = "auto"
    tasks = frozenset({"rank", "rate"})
    uses = frozenset({"events", "ratings", "domains", "attributes", "links"})
    folds_in = True
    validates = True

    @classmethod
    def learn(cls, data: Signals, settings: AutoSettings, context: Context) -> AutoState:
        from borrow.models.auto.ranking.learning import learn_ranking  # SciPy, which serving does without

        return AutoState(
            learn_ranking(data, plan_for(context.effort, settings), context)
            if "rank" in context.tasks
            else None,
            BayesianRatings.learn(data, settings, context) if "rate" in context.tasks else None,
        )

    @classmethod
    def memory_needed(cls, data: Signals, settings: AutoSettings, context: Context) -> int:
        return memory_needed(data, context)

    @property
    def validation(self) -> tuple[Validation, ...]:
        ranking = self.state.ranking.validation if self.state.ranking else ()
        return ranking + (self._ratings.validation if self.state.rating else ())

    @property
    def signal_weights(self) -> dict[str, float]:
        return self.state.ranking.weights if self.state.ranking else {}

    def top_k(self, queries: Queries, eligible: Eligible, k: int) -> Lists:
        return self._floors.get(eligible.exclude, self._ranker.top_k)(queries, eligible, k)

    def score_pairs(self, queries: Queries, pairs: QueryPairs) -> Floats:
        if self.state.rating is None:
            return super().score_pairs(queries, pairs)
        return self._ratings.score_pairs(queries, pairs)

    def score_items(self, queries: Queries) -> Floats:
        if self.state.ranking is None:
            return super().score_items(queries)
        lists = self.top_k(queries, Eligible.under("none", queries), self.data.n_items)
        return np.take_along_axis(lists.scores, lists.items.argsort(axis=1), 1)

    def score_among(self, queries: Queries, items: Indices, exclude: Exclude) -> Floats:
        if exclude in self._floors:
            return super().score_among(queries, items, exclude)
        return self._ranker.score_among(queries, items, exclude)

    def score_undescribed(self, queries: Queries, items: Indices, exclude: Exclude, side: Side) -> Floats:
        if exclude in self._floors:
            return super().score_among(queries, items, exclude)
        return self._ranker.score_among(queries, items, exclude, side)

    @cached_property
    def describing(self) -> dict[Side, str]:
        kinds, tables = self._ranker.index.kinds, self.data.attributes | self.data.links
        used = [name for name in tables if self.signal_weights.get(name)]
        return {
            side: "+".join(name for name in used if tables[name].side == side) or f"{side}-reviews"
            for side in get_args(Side)
            if {"item": "alike", "user": "profile"}[side] in kinds
        }

    def leads(self, query: Queries, domain: str | None, own: Indices, items: Indices) -> Floats:
        return leads(self._ranker.index, query, domain, own, items)

    def updated(self, data: Signals, change: Change, context: Context) -> Self:
        from borrow.models.auto.ranking.updating import updated_ranking

        ranking = rating = None
        if self.state.ranking is not None:
            n_rows = sum(map(len, data.interactions.values()))
            plan = plan_for(context.effort, self.settings).for_size(n_rows, data.n_items)
            ranking = updated_ranking(self.state.ranking, self.data, data, change, plan, context.executor)
        if self.state.rating is not None:
            rating = self._ratings.updated(data, change, context).state
        return type(self)(self.settings, AutoState(ranking, rating), data)

    def intervals(self, queries: Queries, pairs: QueryPairs) -> tuple[Floats, Floats]:
        return self._ratings.intervals(queries, pairs)

    @property
    def _ranker(self) -> Ranker:
        assert self.state.ranking is not None
        return self.state.ranking.ranker

    @cached_property
    def _ratings(self) -> BayesianRatings:
        assert self.state.rating is not None
        return BayesianRatings(self.settings, self.state.rating, self.data)

    @cached_property
    def _floors(self) -> dict[str, TopK]:
        chosen = self.state.ranking.floors if self.state.ranking else {}
        return {
            rule: FLOORS[name].fit(self.data, TrendSettings(), Context()).top_k
            for rule, name in chosen.items()
        }
