"""EMCDR: Man and others, "Cross-Domain Recommendation: An Embedding and Mapping Approach", IJCAI 2017.

Each domain is factorised alone, and a network learns to map the common users' source vectors to their target
vectors. Several sources' vectors are joined into one input. The paper serves only users without target
ratings; here the mapped vector is also what the penalty draws any other user's vector towards.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np

from borrow.arrays import Floats, Indices, Mask, SparseRows, check_shape, require
from borrow.data.signals import Signals
from borrow.models.base import Context, Model
from borrow.models.live import Change
from borrow.models.queries import Queries, QueryPairs
from borrow.models.training.extras import require_torch
from borrow.papers.dml_a.baselines.least_squares import (
    FactorSettings,
    LeastSquares,
    Pull,
    estimates,
    folded_in,
    grown,
    width_of,
)
from borrow.papers.dml_a.baselines.mapping import Mapper
from borrow.papers.dml_a.baselines.settings import EmcdrSettings
from borrow.papers.dml_a.domains import Domain, catalogue_sizes, domains_of


@dataclass(frozen=True, eq=False)
class Factorised:
    """One domain's items, which with a user's ratings there give that user's vector."""

    items: Floats
    codes: Floats | None = None
    """For R-DFM: what each stored user's vector is pulled towards, and last a stranger's."""
    pull: float = 0

    def users(
        self, labels: SparseRows, user: Indices, settings: FactorSettings, centres: Floats | None = None
    ) -> Floats:
        if self.codes is None:
            return folded_in(labels, self.items, settings, centres=centres)
        anchors = self.codes[user]
        if centres is not None:
            # Without ratings here there is no code to speak of, and the mapped vector stands alone.
            anchors = np.where(_present([labels])[:, None], anchors, centres)
        return folded_in(labels, self.items, settings, pull=Pull(anchors, self.pull), centres=centres)


@dataclass(frozen=True, eq=False)
class MappedState:
    domains: tuple[Domain, ...]
    factorised: tuple[Factorised, ...]
    mapper: Mapper | None
    """None without common users."""

    def check(self, data: Signals) -> None:
        sizes = catalogue_sizes(self.domains, data)
        require(len(self.factorised) == len(sizes), "a domain is missing")
        width = width_of(self.factorised[0].items, sizes[0])
        for factorised, size in zip(self.factorised, sizes, strict=True):
            check_shape(factorised.items, size, width)
            require(factorised.pull >= 0, "a weight is negative")
            if factorised.codes is not None:
                check_shape(factorised.codes, data.n_users + 1, width)
        if self.mapper is not None:
            require(len(sizes) > 1, "there is no source to map from")
            self.mapper.check(width * (len(sizes) - 1), width)


SettingsT = TypeVar("SettingsT", bound=EmcdrSettings)


class MappedModel(Model[SettingsT, MappedState]):
    """A model that factorises each domain in its own way, and then maps users from the sources."""

    tasks = frozenset({"rate"})
    uses = frozenset({"domains"})
    folds_in = True

    @classmethod
    def embed_and_map(
        cls,
        factorise: Callable[[Domain, LeastSquares], tuple[Floats, Factorised]],
        data: Signals,
        settings: SettingsT,
        context: Context,
    ) -> MappedState:
        """`factorise` gives a domain's users, and what is kept of it."""
        from borrow.papers.dml_a.baselines.mapping_training import learn_mapper

        domains = domains_of(data)
        problems = _problems(domains, data, settings, context)
        labels = [problem.labels for problem in problems]
        users, factorised = zip(*map(factorise, domains, problems), strict=True)
        common = _present(labels[:1]) & _present(labels[1:])
        if not common.any():
            return MappedState(domains, factorised, None)
        mapper = learn_mapper(_joined(users[1:], labels[1:])[common], users[0][common], settings, context)
        return MappedState(domains, factorised, mapper)

    @classmethod
    def memory_needed(cls, data: Signals, settings: SettingsT, context: Context) -> int:
        return settings.memory(data, user_tables=len(data.interactions))

    def score_pairs(self, queries: Queries, pairs: QueryPairs) -> Floats:
        domain, target = self.state.domains[0], self.state.factorised[0]
        users = target.users(
            domain.labels(queries.history), queries.user, self.settings, self._mapped(queries)
        )
        return domain.ratings(estimates(users, pairs.query, target.items, pairs.item))

    def _mapped(self, queries: Queries) -> Floats | None:
        if self.state.mapper is None:
            return None
        labels = [domain.labels(queries.history) for domain in self.state.domains[1:]]
        users = [
            source.users(rows, queries.user, self.settings)
            for source, rows in zip(self.state.factorised[1:], labels, strict=True)
        ]
        return self.state.mapper(_joined(users, labels)) * _present(labels)[:, None]


class Emcdr(MappedModel[EmcdrSettings]):
    """Factors for each domain, and a network that maps a user's from the sources to the target."""

    name = "emcdr"

    @classmethod
    def learn(cls, data: Signals, settings: EmcdrSettings, context: Context) -> MappedState:
        require_torch(cls.name)

        def factorise(domain: Domain, problem: LeastSquares) -> tuple[Floats, Factorised]:
            users, items = problem.factorise(f"Factorising {domain.signal}", context)
            return users, Factorised(items)

        return cls.embed_and_map(factorise, data, settings, context)

    def updated(self, data: Signals, change: Change, context: Context) -> Self:
        """One round barely turns a domain's space, so the map is kept."""
        problems = _problems(self.state.domains, data, self.settings, context)
        factorised = tuple(
            Factorised(problem.refreshed(grown(former.items, problem.n_items)))
            for problem, former in zip(problems, self.state.factorised, strict=True)
        )
        return type(self)(self.settings, replace(self.state, factorised=factorised), data)


def _problems(
    domains: tuple[Domain, ...], data: Signals, settings: FactorSettings, context: Context
) -> list[LeastSquares]:
    return [
        LeastSquares(domain.labels(data.interactions), size, settings, context.executor)
        for domain, size in zip(domains, catalogue_sizes(domains, data), strict=True)
    ]


def _present(labels: Sequence[SparseRows]) -> Mask:
    """The users who have a label in any of these domains."""
    return np.asarray(np.any([np.diff(rows.indptr) > 0 for rows in labels], axis=0))


def _joined(users: Sequence[Floats], labels: Sequence[SparseRows]) -> Floats:
    return np.hstack(
        [vectors * _present([rows])[:, None] for vectors, rows in zip(users, labels, strict=True)]
    )
