"""Several catalogues with users in common: their ratings on one scale, and predicting any of them."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from borrow.arrays import Floats, SparseRows, require
from borrow.data.signals import Interactions, Signals
from borrow.models.base import Model, SettingsT, State
from borrow.models.queries import Queries, QueryPairs

_SCATTER = 2_654_435_761


@dataclass(frozen=True)
class Domain:
    """The target or a signal of another domain. Models see its ratings with mean 0 and deviation 1."""

    signal: str
    rated: bool
    """If not, an event is the label +1, and for each there is an untouched item with the label -1."""
    mean: float = 0
    spread: float = 1
    lowest: float = -1
    highest: float = 1

    @classmethod
    def of(cls, signal: str, rows: Interactions) -> Self:
        if rows.pairs.rating is None:
            return cls(signal, rated=False)
        ratings = rows.pairs.rating.astype(np.float64)
        mean, spread, lowest, highest = (float(of(ratings)) for of in (np.mean, np.std, np.min, np.max))
        return cls(signal, True, mean, spread or 1, lowest, highest)

    def labels(self, signals: Mapping[str, Interactions]) -> SparseRows:
        """Standardised ratings, or ±1 for events, from a data set's signals or some queries' history."""
        rows = signals[self.signal]
        if not self.rated:
            return _with_untouched(rows)
        if rows.pairs.rating is None:
            return rows.pairs.matrix().keep(np.zeros(len(rows.pairs), np.bool_))
        return rows.pairs.matrix(self.standard(rows.pairs.rating))

    def standard(self, ratings: Floats) -> Floats:
        return ((ratings.astype(np.float64) - self.mean) / self.spread).astype(np.float32)

    def ratings(self, labels: NDArray[np.floating]) -> Floats:
        return np.clip(self.mean + self.spread * labels, self.lowest, self.highest).astype(np.float32)


def domains_of(data: Signals) -> tuple[Domain, ...]:
    """The target, then every signal of another domain that has rows."""
    sources = [name for name, rows in data.interactions.items() if rows.domain is not None and len(rows)]
    return tuple(Domain.of(name, data.interactions[name]) for name in (data.target_name, *sources))


def catalogue_sizes(domains: tuple[Domain, ...], data: Signals) -> list[int]:
    """The number of items in each domain. Raises `ModelFileError` unless the domains are those of `data`."""
    require(bool(domains) and domains[0].signal == data.target_name, "the target is missing")
    require(all(domain.signal in data.interactions for domain in domains), "a domain is missing")
    require(
        all(domain.spread > 0 and domain.lowest <= domain.highest for domain in domains), "a scale is empty"
    )
    return [data.interactions[domain.signal].n_items for domain in domains]


def _with_untouched(rows: Interactions) -> SparseRows:
    """The untouched items follow from the user's own, so a history reads the same in any batch."""
    pairs = rows.pairs
    total = np.bincount(pairs.user, pairs.item, rows.n_users).astype(np.int64) % rows.n_items
    shift = 1 + total * _SCATTER % max(rows.n_items - 1, 1)
    other = ((pairs.item + shift[pairs.user]) % rows.n_items).astype(np.int32)
    touched = pairs.matrix()
    untouched = touched._replace(indices=other).keep(~touched.holds(pairs.user, other))
    both = touched.to_scipy(rows.n_items) - untouched.to_scipy(rows.n_items)
    return SparseRows.from_scipy(both.sorted_indices())


class HoldsDomains(State, Protocol):
    @property
    def domains(self) -> tuple[Domain, ...]: ...


StateT = TypeVar("StateT", bound=HoldsDomains)


class EveryDomainModel(Model[SettingsT, StateT]):
    """A model that learns the other domains' ratings along with the target's, and predicts them too."""

    tasks = frozenset({"rate"})
    uses = frozenset({"domains"})

    @abstractmethod
    def score_in(self, position: int, queries: Queries, pairs: QueryPairs) -> Floats:
        """The ratings in `state.domains[position]`."""

    def score_pairs(self, queries: Queries, pairs: QueryPairs) -> Floats:
        return self.score_in(0, queries, pairs)

    @cached_property
    def predicted_domains(self) -> dict[str, str]:
        """Of several signals with ratings in one domain, the largest is the one predicted."""
        rated = [
            (self.data.interactions[each.signal], each.signal) for each in self.state.domains if each.rated
        ]
        by_size = sorted(rated, key=lambda signal: len(signal[0]))
        return {rows.domain: name for rows, name in by_size if rows.domain is not None}

    def score_domain_pairs(self, domain: str, queries: Queries, pairs: QueryPairs) -> Floats:
        signals = [each.signal for each in self.state.domains]
        return self.score_in(signals.index(self.predicted_domains[domain]), queries, pairs)
