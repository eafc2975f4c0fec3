"""Fitting: weigh the signals and learn the blend on held-out rows, then build the retrievers on all rows."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from operator import getitem
from typing import get_args

import numpy as np

from borrow.arrays import Indices, SparseRows
from borrow.data.signals import Signals
from borrow.models.auto.ranking.blend import Blend, Examples, learn_blend
from borrow.models.auto.ranking.building import build_index
from borrow.models.auto.ranking.evidence import weigh_signals
from borrow.models.auto.ranking.examples import find_examples
from borrow.models.auto.ranking.graphs import Graphs
from borrow.models.auto.ranking.history import sources_in
from borrow.models.auto.ranking.index import Index
from borrow.models.auto.ranking.material import Material
from borrow.models.auto.ranking.ranker import Ranker, Ranking
from borrow.models.auto.ranking.sample import Sample
from borrow.models.auto.ranking.settings import Plan
from borrow.models.base import Context
from borrow.models.holdout import (
    Holdout,
    cut_instants,
    hold_out_after,
    hold_out_at_random,
    hold_out_own_latest,
)
from borrow.models.queries import Exclude
from borrow.models.sharding import Shard
from borrow.models.validation import Contest
from borrow.shards import Held, Shards

_RULES: tuple[Exclude, ...] = get_args(Exclude)
_FEWEST_EXAMPLES = 30
_FEWEST_DISCOVERIES = 300
_USERS_PER_SITTING = 7
_JUDGES_SHARE = 0.15
_MOST_JUDGES = 2_000
_SAMPLED_USERS = 10
"""For each example that is wanted: a cut in time holds out only those who came back after it."""
_STEPS = ("Weighing the signals", "Finding examples", "Learning the blend", "Indexing every row")


Profiles = tuple[SparseRows, ...]
"""The part of a ranking that belongs to some users."""


def learn_ranking(data: Signals, plan: Plan, context: Context) -> Ranking:
    ranking, profiles = learn_over(Held([Shard(data, 0, context.executor)]), plan, context)
    return with_profiles(ranking, profiles.map(tuple)[0])


def learn_over(shards: Shards[Shard], plan: Plan, context: Context) -> tuple[Ranking, Shards[Profiles]]:
    """A ranking that knows no users, and what each shard adds to it."""
    return _Lessons(shards, plan, context).ranking()


def with_profiles(ranking: Ranking, profiles: Profiles) -> Ranking:
    index = replace(ranking.ranker.index, profiles=profiles)
    return replace(ranking, ranker=replace(ranking.ranker, index=index))


def _without(shard: Shard, signals: list[str]) -> Shard:
    return replace(shard, data=shard.data.without(signals))


def _row_count(shard: Shard) -> int:
    return sum(map(len, shard.data.interactions.values()))


def _signal_names(shard: Shard) -> list[str]:
    return list(shard.data.kinds)


class _Lessons:
    """The first holdout weighs the signals and judges the result. Any others only add examples."""

    def __init__(self, shards: Shards[Shard], plan: Plan, context: Context) -> None:
        self.shards, self.context = shards, context
        self.sample = Sample.of(shards, int(_SAMPLED_USERS * plan.examples), plan.sampled_rows)
        self.data = self.sample.data
        self.plan = plan.for_size(sum(shards.map(_row_count)), self.data.n_items)
        self.rng = context.random("examples")
        self.examples: dict[Exclude, list[Examples]] = {rule: [] for rule in _RULES}
        self.asked = 0

    def ranking(self) -> tuple[Ranking, Shards[Profiles]]:
        holdouts = self._holdouts()
        self._begin(0)
        first = next(holdouts)
        graphs = Graphs(self.data.n_items, self.plan, self.context.executor)
        whole = Material.of(self.shards, self.sample, sources_in(self.data), graphs)
        material = whole.without(first)
        design = weigh_signals(material, first, self.context.random("evidence"))

        def index_of(material: Material) -> Index:
            index, profiles = build_index(material, design, self.context.random("vectors"))
            if design.blocks["user"]:
                return replace(index, profiles=(self.sample.rows_of(profiles.derive(getitem, 0)),))
            return index

        weights = {name: design.weight_of(name) for name in self.shards.map(_signal_names)[0]}
        if left_out := [name for name, weight in weights.items() if not weight]:
            # Afresh, so that the result is exactly that of never having been given them.
            del first, material
            rest, profiles = learn_over(self.shards.derive(_without, left_out), self.plan, self.context)
            return replace(rest, weights=weights | rest.weights), profiles

        self._begin(1)
        index, judges = index_of(material), self._judges(first)
        del material
        self._learn_from(first, index, judges)
        for holdout in holdouts:
            self._learn_from(holdout, index_of(whole.without(holdout)), judges)

        self._begin(2)
        blend = self._blend(index.n_features(self.data))
        top_k = Ranker(index, blend, self.plan.candidates).top_k
        contests = {
            rule: Contest.of("auto", top_k, first, rule, np.intersect1d(judges, users))
            for rule, users in first.users.items()
        }
        del first, index, top_k

        self._begin(3)
        index, profiles = build_index(whole, design, self.context.random("vectors"))
        ranker = Ranker(index, blend, self.plan.candidates)
        floors = {str(rule): floor for rule, contest in contests.items() if (floor := contest.clear_winner())}
        return Ranking(ranker, floors, weights, contests[self.context.exclude].validation()), profiles

    def _begin(self, step: int) -> None:
        self.context.progress(_STEPS[step], step, len(_STEPS))

    def _holdouts(self) -> Iterator[Holdout]:
        """One after another, until the examples that they gave are enough."""
        data, plan, rng = self.data, self.plan, self.context.random("holdouts")
        windows = list(pairwise(cut_instants(data, plan.holdouts)))
        shares = {rule: 8.0 if rule == self.context.exclude else 1.0 for rule in _RULES}
        for number in range(len(windows) or plan.holdouts):
            if self.asked >= plan.examples // 2:
                break
            if windows:
                yield hold_out_after(data, windows[number][1], windows[number][0])
            else:
                yield hold_out_at_random(data, shares, plan.examples, self.sample.cold_share, rng)
        if windows and data.target.rating is not None:
            # People rate in sittings, from a backlog, and take up where they left off whenever they return.
            yield hold_out_own_latest(data, self.asked // len(_RULES) // _USERS_PER_SITTING + 1, rng)
        # Few people buy what they never touched, so a small log's cuts teach little about discovery.
        for _ in range(plan.holdouts // 2 if windows else 0):
            if sum(map(len, self.examples["all"])) < _FEWEST_DISCOVERIES:
                yield hold_out_at_random(data, {"all": 1.0}, plan.examples, self.sample.cold_share, rng)

    def _judges(self, holdout: Holdout) -> Indices:
        """Users whom the blend never learns from."""
        users = np.unique(np.concatenate(list(holdout.users.values())))
        return self.rng.permutation(users)[: min(int(_JUDGES_SHARE * len(users)), _MOST_JUDGES)]

    def _learn_from(self, holdout: Holdout, index: Index, judges: Indices) -> None:
        total = sum(map(len, holdout.users.values()))
        for rule, users in holdout.users.items():
            most = len(users) * self.plan.examples // max(total, 1)
            users = self.rng.permutation(np.setdiff1d(users, judges))[:most]
            self.asked += len(users)
            seed = int(self.rng.integers(1 << 32))
            found = find_examples(
                holdout, index, rule, users, self.plan.candidates, seed, self.context.executor
            )
            self.examples[rule] += found

    def _blend(self, n_features: int) -> Blend:
        parts = [part for rule in _RULES for part in self.examples.pop(rule)]
        if sum(map(len, parts)) < _FEWEST_EXAMPLES:
            return Blend.untrained(n_features)
        return learn_blend(Examples.joined(parts), self.plan, self.context.random("blend"))
