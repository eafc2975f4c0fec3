"""The posterior of a few users or items given all the others, found without sampling.

Each round takes the ratings' likelihood as a Gaussian about the current opinions, then solves for the
vectors and for each kind of path in turn. The doubt about a partner counts as noise.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from borrow.arrays import Floats, Indices, Mask, SparseRows, Times, offsets
from borrow.kernels.drift import refit_paths, sum_by
from borrow.kernels.factors import Incidence, Regressions, draw_rows, multiply, padded, pair_products
from borrow.models.auto.rating.drift import Drift, memories
from borrow.models.auto.rating.posterior import (
    CARE_SHAPE,
    EVERYONE,
    Factors,
    Halves,
    Likelihood,
    Rows,
    Users,
    root,
)

_ROUNDS = 2
_UNDAMPED_UP_TO = 4.0
"""A coordinate's prior variance, as a multiple of the variance of the sampler's rows."""


class Said(NamedTuple):
    """The ratings in one signal that bear on the rows to be placed."""

    likelihood: Likelihood
    owner: Indices
    partners: Factors
    partner: Indices
    marks: NDArray[Any]
    carelessness: Floats | None = None
    """Of each rating's user. If it is not given, the owners are users, and theirs is found too."""
    time: Times | None = None
    """Given only for the target, which then comes first."""
    drift: Floats | float = 0.0
    """What the partners' paths add to each opinion."""
    wander: Floats | float = 0.0
    """The variance of the paths that are neither known nor to be found."""


class Space:
    """Where the users, or one domain's items, may lie: `prior mean + z·axes`, with standard normal `z`."""

    def __init__(self, factors: Factors, usual_rows: Indices, usual_partners: Halves) -> None:
        """The usual rows and partners are those of a sample of the ratings."""
        self._weights, self._imputed, self._rank = factors.weights, factors.imputed, factors.vectors.shape[1]
        self._most_doubt = factors.doubt[-1]
        axes = root(factors.covariance)
        lengths = np.sum(axes**2, axis=1)
        axes = axes[lengths >= 1e-6 * lengths[-1]]
        usual = usual_partners.astype(np.float64) @ axes.T
        # The eigenvalues of a usual partner's Gram matrix give a row's doubt without an inverse.
        self._spread = np.linalg.eigvalsh(usual.T @ usual / max(len(usual), 1)).clip(0).astype(np.float32)
        self._identity = np.eye(len(axes), dtype=np.float32)
        self._axes = np.zeros((padded(len(axes)), padded(self._rank)), np.float32)
        self._axes[: len(axes), : self._rank] = axes * _trust(factors, usual_rows)

    def _prior(self, features: Mapping[str, SparseRows], unrated: Mask) -> tuple[Floats, Floats]:
        """Each row's prior mean, padded to whole lanes, and the variance that imputed blocks add."""
        n_rows = len(unrated)
        mean, part = np.zeros((2, n_rows, padded(self._rank)), np.float32)
        mean[:, : self._rank] = self._weights[EVERYONE].values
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

    def place(
        self, features: Mapping[str, SparseRows], n_rows: int, said: Sequence[Said], kinds: Sequence[Drift]
    ) -> Users:
        """The rows with these features and ratings, and their paths of these `kinds`."""
        unrated = np.ones(n_rows, np.bool_)
        for each in said:
            unrated[each.owner] = False
        mean, imputed_variance = self._prior(features, unrated)
        ratings = _Ratings(said, mean, self._axes)
        timed = said[0] if said and said[0].time is not None else None
        paths = [_Path(kind, timed) for kind in kinds]
        z = np.zeros((n_rows, len(self._axes)), np.float32)
        doubt, carelessness = self._doubt(np.zeros(n_rows, np.float32)), np.ones(n_rows, np.float32)
        shape = CARE_SHAPE + np.diff(ratings.rows.indptr).astype(np.float32) / 2
        for _ in range(_ROUNDS if len(ratings.owner) else 0):
            ratings.linearise(carelessness)
            ratings.solve(z, self._identity)
            # The slowest paths go first: what they leave is the quicker ones' to explain.
            for path in reversed(paths):
                path.refit(ratings)
            doubt = self._doubt(sum_by(ratings.owner, ratings.weight, n_rows))
            carelessness[:] = (CARE_SHAPE + carelessness * ratings.squares(doubt) / 2) / shape
        if self._imputed:
            doubt[unrated] = np.minimum(doubt + imputed_variance, self._most_doubt)[unrated]
        vectors = (mean + z @ self._axes)[:, : self._rank].astype(np.float16)
        drifts = tuple(path.kind.through(path.keys, n_rows, path.values) for path in paths)
        carelessness *= shape / (shape - 1)  # the mean of the reciprocal of a Gamma variable
        return Users(Rows(vectors, doubt), carelessness, drifts)

    def _doubt(self, weight: Floats) -> Floats:
        """Of rows whose ratings have this total weight, if all their partners were usual ones."""
        return np.asarray((self._spread / (1 + weight[:, None] * self._spread)).sum(axis=1))


class _Ratings:
    """Of every signal in turn. `weight` and `slope` are of the log-likelihood in what the factors say."""

    def __init__(self, said: Sequence[Said], mean: Floats, axes: Floats) -> None:
        self._said, self._n_rows = said, len(mean)
        tables, partners = [np.empty((0, mean.shape[1]), np.float32)], [np.empty(0, np.int32)]
        for each in said:
            table, row = _gathered(each.partners.vectors, each.partner)
            partners.append(row + np.int32(sum(map(len, tables))))
            tables.append(table)
        table, self._partner = np.concatenate(tables), np.concatenate(partners)
        self.owner = np.concatenate([partners[0], *(each.owner for each in said)])
        self._design, self._no_offsets = table @ axes.T, np.zeros(len(table), np.float32)
        order = self.owner.argsort(kind="stable").astype(np.int32)
        self.rows = Incidence(
            offsets(np.bincount(self.owner, minlength=len(mean))), self._partner[order], order
        )
        self.weight, self.slope, self.drift, self._noise, self._base, self._own = np.zeros(
            (6, len(order)), np.float32
        )
        pair_products(mean, self.owner, table, self._partner, self._base)
        self._partner_doubt = [each.partners.doubt[each.partner] for each in said]

    def linearise(self, carelessness: Floats) -> None:
        stop = 0
        for each, partner_doubt in zip(self._said, self._partner_doubt, strict=True):
            own, stop, link = slice(stop, stop + len(each.owner)), stop + len(each.owner), each.likelihood
            noise = link.noise * (
                carelessness[each.owner] if each.carelessness is None else each.carelessness
            )
            opinion = (
                link.shift + link.slope * (self._base[own] + self._own[own]) + self.drift[own] + each.drift
            )
            variance = noise + each.wander + link.slope**2 * partner_doubt
            slope, curvature = link.scale.slopes(each.marks, np.asarray(opinion, np.float32), variance)
            self.slope[own], self.weight[own] = link.slope * slope, link.slope**2 * curvature
            self._noise[own] = noise / max(link.slope**2, 1e-12)

    def solve(self, z: Floats, precision: Floats) -> None:
        self.slope += self.weight * self._own
        z[:] = 0
        evidence = Regressions(self.weight, self.slope, self._design, self._no_offsets)
        draw_rows(self.rows, evidence, precision, 0, len(z), z, np.zeros_like(z))
        pair_products(z, self.owner, self._design, self._partner, self._own)
        self.slope -= self.weight * self._own

    def squares(self, doubt: Floats) -> Floats:
        """For each owner, the expected sum of the squared noises, each in units of its variance."""
        each = 1 + self._noise * (self.slope**2 - self.weight) + self.weight * doubt[self.owner]
        return sum_by(self.owner, np.maximum(each, 0), self._n_rows)


class _Path:
    def __init__(self, kind: Drift, timed: Said | None) -> None:
        found = (
            np.empty(0, np.int64)
            if timed is None or timed.time is None
            else kind.keys(timed.owner, timed.time)
        )
        self.kind = kind
        self.keys, knot = np.unique(found, return_inverse=True)
        self.values = np.zeros(len(self.keys), np.float32)
        self._knot, self._memory = knot.astype(np.int32), memories(self.keys)

    def refit(self, ratings: _Ratings) -> None:
        given = (self._knot, self._memory, self.kind.variance, ratings.weight, ratings.slope)
        refit_paths(*given, self.values, ratings.drift)


def _trust(factors: Factors, usual_rows: Indices) -> NDArray[np.float64]:
    """What damps the prior in each coordinate: those that the sampler's rows hardly use get little room.

    There the partners' values are mostly noise. A user and an item that were both placed far along such a
    coordinate would have a large product that means nothing.
    """
    if len(usual_rows) < 2:
        return np.ones(len(factors.covariance))
    used = factors.vectors[usual_rows].astype(np.float64).var(axis=0)
    return np.asarray(
        np.minimum(1, _UNDAMPED_UP_TO * used / np.maximum(factors.covariance.diagonal(), 1e-20))
    )


def _gathered(table: Halves, rows: Indices) -> tuple[Floats, Indices]:
    """A table that kernels can take, and where it has these rows. It is never longer than their list."""
    if len(rows) < len(table):
        table, rows = table[rows], np.arange(len(rows), dtype=np.int32)
    wide = np.zeros((len(table), padded(table.shape[1])), np.float32)
    wide[:, : table.shape[1]] = table
    return wide, rows
