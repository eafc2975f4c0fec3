"""Turning held-out queries into examples for the re-ranker."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import get_args

import numpy as np

from borrow._utils.execution import blocks
from borrow.arrays import NONE, Indices, Mask, owners
from borrow.data.parsing.codes import present
from borrow.data.signals import Signals
from borrow.models.auto.ranking.candidates import CandidateGenerator
from borrow.models.auto.ranking.reranker import TrainingSet
from borrow.models.auto.ranking.settings import Budget
from borrow.models.base import Context
from borrow.models.queries import Exclude
from borrow.models.training import labelled
from borrow.models.training.holdout import Holdout
from borrow.models.training.labelled import Labelled

_QUERIES_AT_ONCE = 512
_PLACES = 40
_MOST_POSITIVES = 12
_AFTER_EVENT = 0.5
"""The most queries just after an event, for each example that is wanted."""
_COLD_START = 0.1
"""The most queries about new users, and about new items, for each about a stored user."""

Asking = tuple[Exclude, Callable[[np.ndarray], Labelled], np.ndarray]
"""A rule, a way to make queries under it, and what to make them of: a row for each."""


def rule_shares(usual: Exclude) -> dict[Exclude, float]:
    return {rule: 0.8 if rule == usual else 0.1 for rule in get_args(Exclude)}


class Examples:
    """Collects them from one holdout after another."""

    def __init__(self, data: Signals, budget: Budget, context: Context) -> None:
        self.data, self.budget, self.context = data, budget, context
        self.rng = context.random("examples")
        self.parts: list[TrainingSet] = []
        self.asked = 0
        self.discoveries = 0
        """The examples under the rule `all`."""

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def add(self, holdout: Holdout, generator: CandidateGenerator, chosen: Mask) -> None:
        """Those of the `chosen` users."""
        work = [
            (rule, make, rows[block], self.rng.integers(1 << 32))
            for rule, make, rows in self._askings(holdout, generator, chosen)
            for block in blocks(len(rows), _QUERIES_AT_ONCE)
        ]

        def found(
            task: tuple[Exclude, Callable[[np.ndarray], Labelled], np.ndarray, np.int64],
        ) -> TrainingSet:
            _, make, rows, seed = task
            return _training_set(make(rows), generator, self.budget.candidates, np.random.default_rng(seed))

        for (rule, *_), part in zip(work, self.context.executor.map(found, work), strict=True):
            self.parts.append(part)
            self.discoveries += len(part) * (rule == "all")

    def _askings(self, holdout: Holdout, generator: CandidateGenerator, chosen: Mask) -> Iterator[Asking]:
        share, usual = (
            self.budget.examples / max(sum(map(len, holdout.users.values())), 1),
            self.context.exclude,
        )
        asked = 0
        for rule, users in holdout.users.items():
            users = self.rng.permutation(users)[: int(share * len(users))]
            yield rule, partial(labelled.at_end, holdout, rule), users[chosen[users]]
            asked += int(chosen[users].sum())
        self.asked += asked
        users = self._shuffled(holdout.users.get(usual, np.empty(0, np.int32)), chosen)
        described, most = {each.describes for each in generator.retrievers}, int(_COLD_START * asked)
        if "user" in described:
            yield usual, partial(labelled.without_rows, holdout, usual), users[:most]
        if "item" in described:
            train, truth = holdout.train, holdout.truth
            known = present([rows.item for rows in train.in_catalogue.values()], train.n_items)
            took_new = present([owners(truth.indptr)[~known[truth.indices]]], train.n_users)
            yield usual, partial(labelled.among_new_items, holdout, usual), users[took_new[users]][:most]
        if holdout.window is not None:
            moments = labelled.moments_in(holdout, self.data, self.rng)
            moments = moments[: int(_AFTER_EVENT * self.budget.examples)]
            moments = moments[chosen[moments[:, 0]]]
            ends = np.cumsum(list(rule_shares(usual).values()))[:-1] * len(moments)
            for rule, own in zip(get_args(Exclude), np.split(moments, ends.astype(int)), strict=True):
                yield rule, partial(labelled.after_event, holdout, self.data, rule), own

    def _shuffled(self, users: Indices, chosen: Mask) -> Indices:
        return self.rng.permutation(users[chosen[users]])


def _training_set(
    asked: Labelled, generator: CandidateGenerator, count: int, rng: np.random.Generator
) -> TrainingSet:
    """An example for each query whose user went on to take one of its `count` candidates."""
    items, features, _ = generator.candidates(asked.queries, asked.eligible, count)
    taken = asked.truth.holds(np.arange(len(items), dtype=np.int32)[:, None], items)
    rows = np.flatnonzero(taken.any(axis=1))
    taken, filled = taken[rows], items[rows] != NONE

    # A softmax over an even sample of the candidates learns the same scores, for a fraction of the work.
    draw = rng.random(taken.shape)
    positive = taken & (np.where(taken, draw, 2).argsort(axis=1).argsort(axis=1) < _MOST_POSITIVES)
    negative = filled & ~taken
    places = np.where(positive, -1, draw + ~negative).argsort(axis=1)[:, :_PLACES]
    labels = np.take_along_axis(positive, places, 1).astype(np.float32)
    labels /= np.sqrt(labels.sum(axis=1, keepdims=True))
    return TrainingSet(
        features[rows[:, None], places], labels, np.take_along_axis(positive | negative, places, 1)
    )
