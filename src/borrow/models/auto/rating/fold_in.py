"""Fold-in: the posterior of a few users or items given all the others, found without sampling.

Each round takes the ratings' likelihood as a Gaussian about the current scores, then solves for the
vectors and for each kind of path in turn. A partner's variance counts as noise.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from borrow._utils.execution import Executor
from borrow.arrays import NONE, Floats, Indices, Mask, SparseRows, Times, offsets, owners, stacked
from borrow.data.signals import Interactions, Signals
from borrow.features.encoders import REVIEWS, attributes_of, link_block, mutual
from borrow.features.topics import ReviewCounts
from borrow.kernels.drift import refit_paths, sum_by
from borrow.kernels.factors import Incidence, Regressions, draw_rows, multiply, padded, pair_products
from borrow.kernels.lanes import in_lanes
from borrow.models.auto.rating.sampler.observations import Ratings, ratings_in
from borrow.models.auto.rating.sampler.tasks import balanced
from borrow.models.auto.rating.state.likelihood import Likelihood
from borrow.models.auto.rating.state.posterior import (
    INTERCEPT,
    USER_PRECISION_SHAPE,
    Factors,
    Halves,
    Posterior,
    Rows,
    Users,
    root,
)
from borrow.models.auto.rating.state.side_features import (
    SideFeatures,
    dense_rows,
    history_of,
    history_rows,
    rows_of,
)
from borrow.models.auto.rating.state.time_effects import TimeEffect, correlations
from borrow.models.queries import Queries

_ROUNDS = 2
_UNDAMPED_UP_TO = 4.0
"""A coordinate's prior variance, as a multiple of the variance of the sampler's rows."""
_TYPICAL_PAIRS = 2000
_RATINGS_IN_A_TASK = 200_000
_WORK_OF_A_USER = 20  # in ratings


class Evidence(NamedTuple):
    """One signal's ratings of the rows to be folded in. A user's partners are items, and the reverse."""

    likelihood: Likelihood
    owner: Indices
    partners: Factors
    partner: Indices
    codes: NDArray[Any]
    user_noise: Floats | None
    """Of each rating's user. If it is not given, the owners are users, and theirs is found too."""
    time: Times | None
    """Given only for the target, which then comes first."""
    effect: Floats | float
    """What the partners' paths add to each score."""
    path_variance: Floats | float
    """The variance of the paths that are neither known nor to be found."""


class RowSolver:
    """Folds in users, or one domain's items, as `prior mean + z·axes` with a standard normal prior on `z`."""

    def __init__(self, factors: Factors, typical_rows: Indices, typical_partners: Halves) -> None:
        """The typical rows and partners are those of a sample of the ratings."""
        self._weights, self._imputed, self._rank = factors.weights, factors.imputed, factors.vectors.shape[1]
        self._most_uncertainty = factors.uncertainty[-1]
        axes = root(factors.covariance)
        lengths = np.sum(axes**2, axis=1)
        axes = axes[lengths >= 1e-6 * lengths[-1]]
        typical = typical_partners.astype(np.float64) @ axes.T
        # The eigenvalues of a typical partner's Gram matrix give a row's uncertainty without an inverse.
        gram = typical.T @ typical / max(len(typical), 1)
        self._spread = np.linalg.eigvalsh(gram).clip(0).astype(np.float32)
        self._identity = np.eye(len(axes), dtype=np.float32)
        self._axes = np.zeros((padded(len(axes)), padded(self._rank)), np.float32)
        self._axes[: len(axes), : self._rank] = axes * _damping(factors, typical_rows)

    def _prior(self, features: Mapping[str, SparseRows], unrated: Mask) -> tuple[Floats, Floats]:
        """Each row's prior mean, padded to whole lanes, and the variance that imputed blocks add."""
        n_rows = len(unrated)
        mean, part = np.zeros((2, n_rows, padded(self._rank)), np.float32)
        mean[:, : self._rank] = self._weights[INTERCEPT].values
        present, variance = {}, np.zeros(n_rows, np.float32)
        for name, (indptr, columns, values) in features.items():
            if (weights := self._weights.get(name)) is not None and len(weights.columns) and len(columns):
                place = np.minimum(weights.columns.searchsorted(columns), len(weights.columns) - 1)
                table, row = _gathered(weights.values, place.astype(np.int32))
                known = SparseRows(indptr, row, values * (weights.columns[place] == columns))
                multiply(known, table, 0, n_rows, part)
                mean += part
                present[name] = part.any(axis=1)
        for name, imputed in self._imputed.items() if unrated.any() else ():
            missing = unrated & ~present.get(name, np.False_)
            mean[missing, : self._rank] += imputed.mean
            variance[missing] += imputed.variance
        return mean, variance

    def solve(
        self,
        features: Mapping[str, SparseRows],
        n_rows: int,
        evidence: Sequence[Evidence],
        kinds: Sequence[TimeEffect],
    ) -> Users:
        """The rows with these features and ratings, and their paths of these `kinds`."""
        unrated = np.ones(n_rows, np.bool_)
        for each in evidence:
            unrated[each.owner] = False
        mean, imputed_variance = self._prior(features, unrated)
        ratings = _Ratings(evidence, mean, self._axes)
        paths = [_Path(kind, evidence) for kind in kinds]
        z = np.zeros((n_rows, len(self._axes)), np.float32)
        uncertainty, user_noise = self._uncertainty(np.zeros(n_rows, np.float32)), np.ones(n_rows, np.float32)
        shape = USER_PRECISION_SHAPE + np.diff(ratings.rows.indptr).astype(np.float32) / 2
        for _ in range(_ROUNDS if len(ratings.owner) else 0):
            ratings.linearise(user_noise)
            ratings.solve(z, self._identity)
            # The slowest paths go first: what they leave is the quicker ones' to explain.
            for path in reversed(paths):
                path.refit(ratings)
            uncertainty = self._uncertainty(sum_by(ratings.owner, ratings.weight, n_rows))
            user_noise[:] = (USER_PRECISION_SHAPE + user_noise * ratings.squares(uncertainty) / 2) / shape
        if self._imputed:
            uncertainty[unrated] = np.minimum(uncertainty + imputed_variance, self._most_uncertainty)[unrated]
        vectors = (mean + z @ self._axes)[:, : self._rank].astype(np.float16)
        time_effects = tuple(path.kind.through(path.keys, n_rows, path.values) for path in paths)
        user_noise *= shape / (shape - 1)  # the mean of the reciprocal of a Gamma variable
        return Users(rows=Rows(vectors, uncertainty), user_noise=user_noise, time_effects=time_effects)

    def _uncertainty(self, weight: Floats) -> Floats:
        """Of rows whose ratings have this total weight, if all their partners were typical ones."""
        return np.asarray((self._spread / (1 + weight[:, None] * self._spread)).sum(axis=1))


class _Ratings:
    """Of every signal in turn. `weight` and `slope` are of the log-likelihood in the factors' product."""

    def __init__(self, evidence: Sequence[Evidence], mean: Floats, axes: Floats) -> None:
        self._evidence, self._n_rows = evidence, len(mean)
        tables, partners = [np.empty((0, mean.shape[1]), np.float32)], [np.empty(0, np.int32)]
        for each in evidence:
            table, row = _gathered(each.partners.vectors, each.partner)
            partners.append(row + np.int32(sum(map(len, tables))))
            tables.append(table)
        table, self._partner = np.concatenate(tables), np.concatenate(partners)
        self.owner = np.concatenate([partners[0], *(each.owner for each in evidence)])
        self._design, self._no_offsets = table @ axes.T, np.zeros(len(table), np.float32)
        order = self.owner.argsort(kind="stable").astype(np.int32)
        indptr = offsets(np.bincount(self.owner, minlength=len(mean)))
        self.rows = Incidence(indptr, self._partner[order], order)
        self.weight, self.slope, self.effect = np.zeros((3, len(order)), np.float32)
        self._noise, self._base, self._own = np.zeros((3, len(order)), np.float32)
        pair_products(mean, self.owner, table, self._partner, self._base)
        self._partner_uncertainty = [each.partners.uncertainty[each.partner] for each in evidence]

    def linearise(self, user_noise: Floats) -> None:
        stop = 0
        for each, partner_uncertainty in zip(self._evidence, self._partner_uncertainty, strict=True):
            own, stop, link = slice(stop, stop + len(each.owner)), stop + len(each.owner), each.likelihood
            noise = link.noise * (user_noise[each.owner] if each.user_noise is None else each.user_noise)
            product = self._base[own] + self._own[own]
            score = link.shift + link.slope * product + self.effect[own] + each.effect
            variance = noise + each.path_variance + link.slope**2 * partner_uncertainty
            slope, curvature = link.scale.slopes(each.codes, np.asarray(score, np.float32), variance)
            self.slope[own], self.weight[own] = link.slope * slope, link.slope**2 * curvature
            self._noise[own] = noise / max(link.slope**2, 1e-12)

    def solve(self, z: Floats, precision: Floats) -> None:
        self.slope += self.weight * self._own
        z[:] = 0
        evidence = Regressions(self.weight, self.slope, self._design, self._no_offsets)
        draw_rows(self.rows, evidence, precision, 0, len(z), z, np.zeros_like(z))
        pair_products(z, self.owner, self._design, self._partner, self._own)
        self.slope -= self.weight * self._own

    def squares(self, uncertainty: Floats) -> Floats:
        """For each owner, the expected sum of the squared noises, each in units of its variance."""
        each = 1 + self._noise * (self.slope**2 - self.weight) + self.weight * uncertainty[self.owner]
        return sum_by(self.owner, np.maximum(each, 0), self._n_rows)


class _Path:
    """One time effect of the rows that are folded in."""

    def __init__(self, kind: TimeEffect, evidence: Sequence[Evidence]) -> None:
        time = evidence[0].time if evidence else None
        found = np.empty(0, np.int64) if time is None else kind.keys(evidence[0].owner, time)
        self.kind = kind
        self.keys, knot = np.unique(found, return_inverse=True)
        self.values = np.zeros(len(self.keys), np.float32)
        self._knot, self._correlation = knot.astype(np.int32), correlations(self.keys)

    def refit(self, ratings: _Ratings) -> None:
        given = (self._knot, self._correlation, self.kind.variance, ratings.weight, ratings.slope)
        refit_paths(*given, self.values, ratings.effect)


def _damping(factors: Factors, typical_rows: Indices) -> NDArray[np.float64]:
    """A factor on the prior's deviation in each coordinate, small where the sampled rows hardly vary.

    There the partners' values are mostly noise. A user and an item that were both folded in far along such a
    coordinate would have a large product that means nothing.
    """
    if len(typical_rows) < 2:
        return np.ones(len(factors.covariance))
    used = factors.vectors[typical_rows].astype(np.float64).var(axis=0)
    prior = np.maximum(factors.covariance.diagonal(), 1e-20)
    return np.asarray(np.minimum(1, _UNDAMPED_UP_TO * used / prior))


def _gathered(table: Halves, rows: Indices) -> tuple[Floats, Indices]:
    """A table that kernels can take, and where it has these rows. It is never longer than their list."""
    if len(rows) < len(table):
        table, rows = table[rows], np.arange(len(rows), dtype=np.int32)
    return in_lanes(table), rows


def needs_fold_in(queries: Queries) -> Mask:
    """The queries with rows, attributes or links that the stored factors lack."""
    needed = np.zeros(len(queries), np.bool_)
    signals: list[Interactions | SparseRows] = [*queries.history.values(), *queries.links.values()]
    for indptr in (rows.indptr for rows in signals):
        needed |= indptr[1:] > indptr[:-1]
    for given in queries.attributes.values():
        needed[given.index] = True
    needed &= queries.user == NONE
    return needed if queries.fresh is None else needed | queries.fresh


class UserFoldIn:
    """Folds in users by their history in every signal, for posteriors whose items are those of `data`."""

    def __init__(self, posteriors: Sequence[Posterior], side_features: SideFeatures, data: Signals) -> None:
        self._posteriors, self._side_features, self._data = posteriors, side_features, data
        user, item = typical_pairs(data.target)
        self._solvers = [RowSolver(each.users, user, each.items.vectors[item]) for each in posteriors]
        self._blocks = {name for each in posteriors for name in each.users.weights}

    def fold(self, queries: Queries, chosen: Indices, executor: Executor) -> list[Users]:
        """For each posterior, the users of the `chosen` queries, of which there is at least one."""
        if len(queries) == 1:
            return self._fold(queries, chosen, queries.history)
        work = sum(np.diff(rows.indptr)[chosen] for rows in queries.history.values()) + _WORK_OF_A_USER

        def fold(part: slice) -> list[Users]:
            history = {name: rows.of_users(chosen[part]) for name, rows in queries.history.items()}
            return self._fold(queries, chosen[part], history)

        parts = executor.map(fold, balanced(offsets(np.asarray(work)), _RATINGS_IN_A_TASK))
        return [first.concat(others) for first, *others in zip(*parts, strict=True)]

    def _fold(self, queries: Queries, chosen: Indices, history: Mapping[str, Interactions]) -> list[Users]:
        features = self._attributes_and_links(queries, chosen) | self._history_features(history)
        rated = list(ratings_in(history))
        return [
            solver.solve(
                features, len(chosen), list(evidence_in(each, rated, True)), each.everyone.time_effects
            )
            for each, solver in zip(self._posteriors, self._solvers, strict=True)
        ]

    def _attributes_and_links(self, queries: Queries, chosen: Indices) -> dict[str, SparseRows]:
        """Those of a query replace its user's stored ones."""
        data, encoders, user = self._data, self._side_features.users, queries.user[chosen]
        features: dict[str, SparseRows] = {}
        if queries.attributes:
            blocks = encoders.attribute_blocks(attributes_of(queries.attributes, chosen), len(chosen))
            features = rows_of(blocks)
        for name, stored in self._attributes.items() if (user != NONE).any() else ():
            features[name] = _unless_given(stored.take(user), features.get(name))
        for signal, stored in self._neighbours.items():
            given = queries.links[signal].take(chosen) if signal in queries.links else None
            neighbours = _unless_given(stored.take(user), given)
            features |= rows_of([link_block(signal, neighbours, user, data.n_users)])
        return features

    def _history_features(self, history: Mapping[str, Interactions]) -> dict[str, SparseRows]:
        features = {
            history_of(name): history_rows(rows.pairs, self._side_features.history_limit)
            for name, rows in history.items()
            if len(rows) and history_of(name) in self._blocks
        }
        topics = self._side_features.user_topics
        if topics is not None and any(len(rows) and rows.text is not None for rows in history.values()):
            features[REVIEWS] = dense_rows(topics.encode(ReviewCounts.of(history, "user", topics.standards)))
        return features

    @cached_property
    def _attributes(self) -> dict[str, SparseRows]:
        return rows_of(self._side_features.users.attribute_blocks(self._data.attributes, self._data.n_users))

    @cached_property
    def _neighbours(self) -> dict[str, SparseRows]:
        return {name: mutual(links) for name, links in self._data.links.items() if links.side == "user"}


def evidence_in(posterior: Posterior, signals: Iterable[Ratings], of_users: bool) -> Iterator[Evidence]:
    """About the users or the items. Without times, every time effect is only noise."""
    for rated in signals:
        if (likelihood := posterior.likelihoods.get(rated.signal)) is None or not len(rated.item):
            continue
        user, time = owners(rated.indptr), rated.time if rated.signal == posterior.target else None
        owner, partner = (user, rated.item) if of_users else (rated.item, user)
        effects = posterior.time_effects if rated.signal == posterior.target else ()
        known = [
            (0.0, effect.variance) if time is None else effect.at(partner, time)
            for effect in effects
            if time is None or effect.of_users != of_users
        ]
        yield Evidence(
            likelihood=likelihood,
            owner=owner,
            partners=posterior.item_sides[rated.domain] if of_users else posterior.users,
            partner=partner,
            codes=likelihood.scale.codes(rated.rating),
            user_noise=None if of_users else posterior.user_noise[user],
            time=time,
            effect=sum(mean for mean, _ in known),
            path_variance=sum(variance for _, variance in known),
        )


def typical_pairs(rows: Interactions) -> tuple[Indices, Indices]:
    """The users and the items of some evenly spaced rows."""
    chosen = np.arange(0, len(rows), max(1, len(rows) // _TYPICAL_PAIRS))
    return (rows.indptr.searchsorted(chosen, side="right") - 1).astype(np.int32), rows.item[chosen]


def _unless_given(stored: SparseRows, given: SparseRows | None) -> SparseRows:
    if given is None:
        return stored
    rows = np.arange(stored.n_rows) + stored.n_rows * (np.diff(given.indptr) > 0)
    return stacked([stored, given]).take(rows.astype(np.int32))
