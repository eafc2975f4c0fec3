"""CMF: Singh and Gordon, "Relational Learning via Collective Matrix Factorization", KDD 2008.

Every domain has its own item vectors, and all share the users'. That is one factorisation of the domains'
matrices set side by side, with a weight for each domain.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from borrow.arrays import Floats, Offsets, SparseRows, offsets, owners, require
from borrow.data.signals import Interactions, Signals
from borrow.models.base import Context
from borrow.models.live import Change
from borrow.models.queries import Queries, QueryPairs
from borrow.models.settings import Search
from borrow.papers.dml_a.baselines.least_squares import (
    FactorSettings,
    LeastSquares,
    estimates,
    folded_in,
    grown,
    width_of,
)
from borrow.papers.dml_a.domains import Domain, EveryDomainModel, catalogue_sizes, domains_of


class CmfSettings(FactorSettings):
    source_share: Annotated[float, Field(ge=0, lt=1), Search(0.05, 0.8)] = 0.5
    """The paper's alpha: a source's error counts this much, and the target's the rest of 1."""


@dataclass(frozen=True, eq=False)
class CmfState:
    domains: tuple[Domain, ...]
    items: Floats
    """Each domain's items in turn."""
    starts: Offsets
    """Where each domain's items start, and where the last one's end."""

    def check(self, data: Signals) -> None:
        sizes = catalogue_sizes(self.domains, data)
        require(np.array_equal(self.starts, offsets(np.array(sizes))), "the catalogues differ")
        width_of(self.items, sum(sizes))


class Cmf(EveryDomainModel[CmfSettings, CmfState]):
    """One vector for each user, which explains their ratings in every domain. Alone, it is biased MF."""

    name = "cmf"
    folds_in = True

    @classmethod
    def learn(cls, data: Signals, settings: CmfSettings, context: Context) -> CmfState:
        domains, starts, problem = _joint_problem(data, settings, context)
        return CmfState(domains, problem.factorise("Fitting cmf", context)[1], starts)

    def updated(self, data: Signals, change: Change, context: Context) -> Self:
        domains, starts, problem = _joint_problem(data, self.settings, context)
        signals = (domain.signal for domain in self.state.domains)
        former = dict(zip(signals, np.split(self.state.items, self.state.starts[1:-1]), strict=True))
        items = [
            grown(former.get(domain.signal, self.state.items[:0]), size)
            for domain, size in zip(domains, np.diff(starts), strict=True)
        ]
        return type(self)(self.settings, CmfState(domains, problem.refreshed(np.vstack(items)), starts), data)

    @classmethod
    def memory_needed(cls, data: Signals, settings: CmfSettings, context: Context) -> int:
        return settings.memory(data)

    def score_in(self, position: int, queries: Queries, pairs: QueryPairs) -> Floats:
        state = self.state
        labels, weights = _side_by_side(state.domains, state.starts, queries.history, self.settings)
        users = folded_in(labels, state.items, self.settings, weights)
        items = state.items[state.starts[position] : state.starts[position + 1]]
        return state.domains[position].ratings(estimates(users, pairs.query, items, pairs.item))


def _joint_problem(
    data: Signals, settings: CmfSettings, context: Context
) -> tuple[tuple[Domain, ...], Offsets, LeastSquares]:
    domains = domains_of(data)
    starts = offsets(np.array(catalogue_sizes(domains, data)))
    labels, weights = _side_by_side(domains, starts, data.interactions, settings)
    return domains, starts, LeastSquares(labels, starts[-1], settings, context.executor, weights)


def _side_by_side(
    domains: tuple[Domain, ...], starts: Offsets, signals: Mapping[str, Interactions], settings: CmfSettings
) -> tuple[SparseRows, Floats]:
    """The labels, and their weights. The target's weight is 1, so a penalty means what it does alone."""
    parts = [domain.labels(signals) for domain in domains]
    order = np.argsort(np.concatenate([owners(part.indptr) for part in parts]), kind="stable")
    items = np.concatenate([part.indices + start for part, start in zip(parts, starts[:-1], strict=True)])
    labels = SparseRows(
        np.sum([part.indptr for part in parts], axis=0),
        items[order].astype(np.int32),
        np.concatenate([part.values for part in parts])[order],
    )
    source_weight = settings.source_share / (1 - settings.source_share)
    return labels, np.where(labels.indices < starts[1], 1, source_weight).astype(np.float32)
