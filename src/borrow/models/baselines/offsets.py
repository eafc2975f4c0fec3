"""The mean rating, shrunken offsets, and a line from a user's ratings in other domains. ACN adds to these."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from borrow.arrays import NONE, Floats, Indices, check_shape, require
from borrow.data.signals import Interactions, Signals

Values = NDArray[np.floating]
History = Mapping[str, Interactions]
"""The rows of a data set, or of some queries, by signal. The target comes first."""
Expected = Callable[[History, Indices, Indices], Floats]

# Strongest first, which is what stands where the ratings cannot tell.
_SHRINKAGES = 2.0 ** np.arange(8, -2.5, -0.5)
_SOURCE_SHRINKAGE = 2
_LINE_PENALTY = 10


@dataclass(frozen=True, eq=False)
class SourceOffsets:
    """What ratings in other domains say of a user's in this one: a line fitted on the users who have both.

    Its terms are the user's shrunken mean there, a constant and the item's offset. The last two are there
    because people who rate in several domains need not rate as the others do.
    """

    means: dict[str, float]
    deviations: dict[str, float]
    slopes: Floats

    @classmethod
    def of(cls, sources: History, user: Indices, item_offset: Values, left: Values) -> Self:
        ratings = {name: _ratings(rows) for name, rows in sources.items()}
        means = {name: float(values.mean()) for name, values in ratings.items()}
        deviations = {name: float(values.std()) or 1.0 for name, values in ratings.items()}
        line = cls(means, deviations, np.zeros(3, np.float32))
        terms = line._terms(sources, user, item_offset)
        slopes = np.linalg.solve(terms.T @ terms + _LINE_PENALTY * np.eye(3), terms.T @ left)
        return replace(line, slopes=slopes.astype(np.float32))

    def __call__(self, history: History, user: Indices, item_offset: Values) -> Values:
        """Zero for a user without ratings in the sources. Offsets are in standard deviations."""
        return np.asarray((self._terms(history, user, item_offset) * self.slopes).sum(axis=1))

    def _terms(self, history: History, user: Indices, item_offset: Values) -> Values:
        n_users = next(iter(history.values())).n_users
        totals, counts = np.zeros(n_users), np.zeros(n_users)
        for name, mean in self.means.items():
            if (pairs := history[name].pairs).rating is not None:
                totals += np.bincount(pairs.user, (pairs.rating - mean) / self.deviations[name], n_users)
                counts += np.diff(pairs.indptr)
        generosity = totals / (counts + _SOURCE_SHRINKAGE)
        return np.column_stack([generosity[user], np.ones(len(user)), item_offset]) * (counts[user, None] > 0)


@dataclass(frozen=True, eq=False)
class RatingOffsets:
    mean: float
    deviation: float
    lowest: float
    highest: float
    item: Floats
    item_shrinkage: float
    user_shrinkage: float
    sources: SourceOffsets | None = None

    @classmethod
    def of(cls, rows: Interactions, others: History | None = None) -> Self:
        """Each shrinkage is the one that best predicts a rating from the others.

        Args:
            others: The same users in other domains, for `SourceOffsets`.
        """
        pairs, ratings = rows.pairs, _ratings(rows)
        mean, deviation = float(ratings.mean()), float(ratings.std()) or 1.0
        centred = ratings - mean
        item_shrinkage = _best_shrinkage(pairs.item, centred)
        item_offset, sources = mean_of_others(pairs.item, centred, item_shrinkage), None
        left = centred - item_offset
        if rated := {name: each for name, each in (others or {}).items() if len(_ratings(each))}:
            sources = SourceOffsets.of(rated, pairs.user, item_offset / deviation, left / deviation)
            left -= deviation * sources(rated, pairs.user, item_offset / deviation)
        return cls(
            mean,
            deviation,
            float(ratings.min()),
            float(ratings.max()),
            shrunken_means(pairs.item, centred, item_shrinkage, rows.n_items),
            item_shrinkage,
            _best_shrinkage(pairs.user, left),
            sources,
        )

    def check(self, data: Signals) -> None:
        check_shape(self.item, data.n_items)
        require(self.user_shrinkage > 0 and self.lowest <= self.highest, "the offsets make no sense")
        if (sources := self.sources) is not None:
            check_shape(sources.slopes, 3)
            named = sources.means.keys() == sources.deviations.keys() <= data.interactions.keys()
            require(named, "a source is missing")
            require(min([self.deviation, *sources.deviations.values()]) > 0, "a scale is empty")

    def expected(self, history: History, user: Indices, item: Indices) -> Floats:
        """The ratings of users who have none in this domain."""
        return self.given(history, user, np.where(item == NONE, 0, self.item[item]))

    def given(self, history: History, user: Indices, item_offset: Values) -> Floats:
        ratings = self.mean + item_offset
        if self.sources is not None:
            ratings = ratings + self.deviation * self.sources(history, user, item_offset / self.deviation)
        return np.asarray(ratings, np.float32)

    def predict(
        self, history: History, user: Indices, item: Indices, expected: Expected | None = None
    ) -> Floats:
        """What is `expected`, plus each user's offset from what that leaves of their target ratings."""
        expected, own = expected or self.expected, next(iter(history.values()))
        ratings, pairs = expected(history, user, item), own.pairs
        if pairs.rating is not None:
            left = pairs.rating - expected(history, pairs.user, pairs.item)
            ratings += self.of_users(pairs.user, left, own.n_users)[user]
        return self.on_scale(ratings)

    def of_users(self, user: Indices, left: Values, n_users: int) -> Floats:
        """Each user's offset, from what all else has left of their ratings."""
        return shrunken_means(user, left, self.user_shrinkage, n_users)

    def on_scale(self, ratings: Values) -> Floats:
        return np.asarray(np.clip(ratings, self.lowest, self.highest), np.float32)


def shrunken_means(owner: Indices, values: Values, shrinkage: float, n_owners: int) -> Floats:
    totals, counts = np.bincount(owner, values, n_owners), np.bincount(owner, minlength=n_owners)
    return np.asarray(totals / (counts + shrinkage), np.float32)


def mean_of_others(owner: Indices, values: Values, shrinkage: float) -> Values:
    """For each value, the shrunken mean of its owner's other values."""
    others = np.bincount(owner, values)[owner] - values
    return np.asarray(others / (np.bincount(owner)[owner] - 1 + shrinkage))


def _best_shrinkage(owner: Indices, values: Values) -> float:
    errors = [np.sum((values - mean_of_others(owner, values, each)) ** 2) for each in _SHRINKAGES]
    return float(_SHRINKAGES[np.argmin(errors)])


def _ratings(rows: Interactions) -> Values:
    return np.zeros(0) if rows.pairs.rating is None else rows.pairs.rating.astype(np.float64)
