"""What is kept of the sampler: all that predictions, their intervals and a later fold-in need."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from borrow.arrays import Floats, Indices, Times, check_indices, check_shape, require
from borrow.data.signals import Signals
from borrow.models.auto.rating.drift import Drift
from borrow.models.auto.rating.scale import Scale

Halves = NDArray[np.float16]

_PAIRS_AT_ONCE = 1 << 14


@dataclass(frozen=True, eq=False)
class Weights:
    """What one block of features adds to a row's prior mean: `features[columns] @ values`."""

    columns: Indices
    values: Halves
    penalty: float
    """The larger, the less the block was found to say."""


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

    def check(self, n_rows: int, rank: int) -> None:
        check_shape(self.vectors, n_rows + 1, rank)
        check_shape(self.doubt, n_rows + 1)
        check_shape(self.covariance, rank, rank)
        for block in self.weights.values():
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

    def check(self, data: Signals) -> None:
        require(self.users.vectors.ndim == 2, "the users' factors are not a matrix")
        rank = self.users.vectors.shape[1]
        self.users.check(data.n_users, rank)
        self.items.check(data.n_items, rank)
        sizes = {rows.domain: rows.n_items for rows in data.interactions.values()}
        for domain, items in self.domains.items():
            require(domain in sizes, "a domain is missing")
            items.check(sizes[domain], rank)
        require(self.target in self.likelihoods, "the target has no scale")
        for likelihood in self.likelihoods.values():
            likelihood.scale.check()
        check_shape(self.carelessness, data.n_users + 1)
        for drift in self.drifts:
            drift.check(data.n_users, data.n_items)
