"""What is kept of the sampler: all that predictions, their intervals and a fold-in need."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from borrow.arrays import NONE, Floats, Indices, Times, check_indices, check_shape, require
from borrow.data.signals import Signals
from borrow.models.auto.rating.drift import Drift
from borrow.models.auto.rating.recipe import history_of, links_of
from borrow.models.auto.rating.scale import Scale

Halves = NDArray[np.float16]

EVERYONE = "everyone"
"""The name of the intercept among the weights."""
CARE_SHAPE = 8.0
"""Of the Gamma prior, with mean 1, on how much more precise than usual a user's ratings are."""

_PAIRS_AT_ONCE = 1 << 14
_USERS_FOR_TASTES = 50_000


class Rows(NamedTuple):
    """Some of the rows of `Factors`."""

    vectors: Halves
    doubt: Floats

    def take(self, chosen: Indices) -> "Rows":
        return Rows(self.vectors[chosen], self.doubt[chosen])

    def followed_by(self, others: Sequence["Rows"]) -> "Rows":
        return Rows(*map(np.concatenate, zip(self, *others, strict=True)))


@dataclass(frozen=True, eq=False)
class Users:
    """What a posterior says of some users."""

    rows: Rows
    carelessness: Floats
    drifts: tuple[Drift, ...]

    def __len__(self) -> int:
        return len(self.carelessness)

    def take(self, chosen: Indices) -> "Users":
        drifts = tuple(drift.take(chosen) for drift in self.drifts)
        return Users(self.rows.take(chosen), self.carelessness[chosen], drifts)

    def followed_by(self, others: Sequence["Users"]) -> "Users":
        if not others:
            return self
        return Users(
            self.rows.followed_by([each.rows for each in others]),
            np.concatenate([each.carelessness for each in (self, *others)]),
            tuple(
                drift.followed_by([each.drifts[n] for each in others]) for n, drift in enumerate(self.drifts)
            ),
        )


@dataclass(frozen=True, eq=False)
class Weights:
    """What one block of features adds to a row's prior mean: `features[columns] @ values`."""

    columns: Indices
    values: Halves
    penalty: float
    """The larger, the less the block was found to say."""

    def renumbered(self, new_column: Indices) -> "Weights":
        """With `new_column[c]` in place of each column `c`, and without those that become `NONE`."""
        columns = new_column[self.columns]
        order = np.argsort(columns)[np.count_nonzero(columns == NONE) :]
        return Weights(columns[order], self.values[order], self.penalty)


class Imputation(NamedTuple):
    """What one block adds to a vector, averaged over the ratings, and the variance it adds to a score."""

    mean: Floats
    variance: float


@dataclass(frozen=True, eq=False)
class Factors:
    """The users, or one domain's items. The last row stands for one never seen, so `NONE` finds it."""

    vectors: Halves
    doubt: Floats
    """The variance that each row's uncertainty adds to an opinion."""
    weights: dict[str, Weights]
    """By block of features. A row's prior mean is the sum over them."""
    covariance: Floats
    """Of a row about its prior mean."""
    imputed: dict[str, Imputation] = field(default_factory=dict)
    """By block: what stands in for it in a row that has no ratings and nothing in that block.

    An empty history would otherwise read as that of the least popular item, where it only means a new one.
    The intercept's entry, which every such row gets, is what the features leave unexplained.
    """

    @property
    def rows(self) -> Rows:
        """The stranger's included."""
        return Rows(self.vectors, self.doubt)

    def with_rows(self, rows: Rows) -> "Factors":
        """These rows in place of all but the stranger's."""
        vectors, doubt = rows.followed_by([Rows(self.vectors[-1:], self.doubt[-1:])])
        return replace(self, vectors=vectors, doubt=doubt)

    def check(self, n_rows: int, rank: int) -> None:
        check_shape(self.vectors, n_rows + 1, rank)
        check_shape(self.doubt, n_rows + 1)
        check_shape(self.covariance, rank, rank)
        require(EVERYONE in self.weights and self.weights[EVERYONE].columns.size == 1, "a prior has no mean")
        numbers: tuple[NDArray[np.floating], ...] = (
            self.vectors,
            self.doubt,
            self.covariance,
            *(each.values for each in self.weights.values()),
            *(np.append(*each) for each in self.imputed.values()),
        )
        require(all(np.isfinite(each).all() for each in numbers), "a factor is not a number")
        for mean, variance in self.imputed.values():
            check_shape(mean, rank)
            require(variance >= 0, "a variance is negative")
        for block in self.weights.values():
            check_shape(block.columns, block.columns.size)
            check_shape(block.values, block.columns.size, rank)
            check_indices(block.columns, np.iinfo(np.int32).max)


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A signal's opinion is `shift + slope·(user·item)`, plus noise of variance `noise` for a usual user."""

    scale: Scale
    noise: float
    slope: float
    shift: float


@dataclass(frozen=True, eq=False)
class Posterior:
    users: Factors
    items: Factors
    domains: dict[str, Factors]
    likelihoods: dict[str, Likelihood]
    """By signal."""
    target: str
    carelessness: Floats
    """Each user's noise variance over the usual one, and last a stranger's."""
    drifts: tuple[Drift, ...]
    sweeps: int

    @property
    def scale(self) -> Scale:
        return self.likelihoods[self.target].scale

    @property
    def item_sides(self) -> dict[str | None, Factors]:
        """By domain; the catalogue is `None`."""
        return {None: self.items} | dict(self.domains.items())

    def with_item_sides(self, sides: dict[str | None, Factors]) -> "Posterior":
        return replace(self, items=sides[None], domains={name: sides[name] for name in self.domains})

    def raters(self, signals: Collection[str]) -> dict[str, Weights]:
        """The blocks that describe items by who touched them in these signals. Their columns are users."""
        names, sides = [history_of(signal) for signal in signals], self.item_sides.values()
        return {name: side.weights[name] for side in sides for name in names if name in side.weights}

    def friends(self, signals: Collection[str]) -> dict[str, Weights]:
        """The blocks that describe users by their links in these signals. Their columns are users too."""
        return {
            name: self.users.weights[name] for name in map(links_of, signals) if name in self.users.weights
        }

    @property
    def everyone(self) -> Users:
        """In which `NONE` finds the stranger."""
        return Users(self.users.rows, self.carelessness, tuple(each for each in self.drifts if each.of_users))

    def with_users(self, users: Users) -> "Posterior":
        """These users in place of all but the stranger."""
        theirs = iter(users.drifts)
        return replace(
            self,
            users=self.users.with_rows(users.rows),
            carelessness=np.concatenate([users.carelessness, self.carelessness[-1:]]),
            drifts=tuple(next(theirs) if drift.of_users else drift for drift in self.drifts),
        )

    def opinions(self, user: Indices, item: Indices, time: Times | None) -> tuple[Floats, Floats, Floats]:
        """Each pair's mean opinion, and the variances of the doubt about it and of the noise on it."""
        mean = np.empty(len(user), np.float32)
        for start in range(0, len(user), _PAIRS_AT_ONCE):
            part = slice(start, start + _PAIRS_AT_ONCE)
            left, right = self.users.vectors[user[part]], self.items.vectors[item[part]]
            mean[part] = np.einsum("ij,ij->i", left.astype(np.float32), right.astype(np.float32))
        doubt = self.users.doubt[user] + self.items.doubt[item]
        noise = self.likelihoods[self.target].noise * self.carelessness[user]
        for drift in self.drifts:
            offset, variance = (
                (0, drift.variance) if time is None else drift.at(user if drift.of_users else item, time)
            )
            mean += offset
            noise += variance
        return mean, doubt, noise

    def ratings(self, user: Indices, item: Indices, time: Times | None) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of each pair's rating."""
        mean, doubt, noise = self.opinions(user, item, time)
        return self.scale.moments(mean, doubt + noise)

    def tastes(self) -> Floats:
        """Rows whose products are the covariances over users of opinions, less each user's mean one."""
        users = self.users.vectors[:: max(1, len(self.users.vectors) // _USERS_FOR_TASTES)].astype(np.float64)
        items = self.items.vectors[:-1].astype(np.float32)
        spread = root(np.atleast_2d(np.cov(users.T, bias=True))).astype(np.float32)
        return np.asarray((items - items.mean(axis=0, dtype=np.float64).astype(np.float32)) @ spread.T)

    def check(self, data: Signals) -> None:
        require(
            self.users.vectors.ndim == 2 and self.users.vectors.size > 0,
            "the users' factors are not a matrix",
        )
        rank = self.users.vectors.shape[1]
        self.users.check(data.n_users, rank)
        self.items.check(data.n_items, rank)
        sizes = {rows.domain: rows.n_items for rows in data.interactions.values()}
        for domain, items in self.domains.items():
            require(domain in sizes, "a domain is missing")
            items.check(sizes[domain], rank)
        require(
            self.target == data.target_name and self.target in self.likelihoods, "the target has no scale"
        )
        for name, likelihood in self.likelihoods.items():
            rows = data.interactions.get(name)
            require(rows is not None and rows.rating is not None, "a rated signal is missing")
            require(likelihood.noise > 0, "a rated signal has no noise")
            likelihood.scale.check()
        rated = {data.interactions[name].domain for name in self.likelihoods}
        require(rated == set(self.item_sides), "a domain has no ratings")
        for block in (*self.raters(data.interactions).values(), *self.friends(data.links).values()):
            check_indices(block.columns, data.n_users)
        check_shape(self.carelessness, data.n_users + 1)
        for drift in self.drifts:
            drift.check(data.n_users, data.n_items)


def root(square: NDArray[np.floating]) -> NDArray[np.float64]:
    """`R` such that `RᵀR` is a positive semi-definite matrix. Its rows are orthogonal, the longest last."""
    values, vectors = np.linalg.eigh(square.astype(np.float64))
    return np.asarray((vectors * np.sqrt(np.maximum(values, 0))).T)
