"""The saved state: the posterior means and variances that predictions, intervals and fold-ins need."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from borrow.arrays import NONE, Floats, Indices, Times, check_indices, check_shape, require
from borrow.data.signals import Signals
from borrow.kernels.ratings import half_products
from borrow.models.auto.rating.state.blend import OffsetBlend
from borrow.models.auto.rating.state.likelihood import Likelihood, Scale
from borrow.models.auto.rating.state.side_features import SideFeatures, history_of, links_of
from borrow.models.auto.rating.state.time_effects import TimeEffect
from borrow.models.baselines.biases import BiasState

Halves = NDArray[np.float16]

INTERCEPT = "everyone"
"""The name of the intercept among the weights."""
USER_PRECISION_SHAPE = 8.0
"""Of the Gamma prior, with mean 1, on how much more precise than usual a user's ratings are."""


class Rows(NamedTuple):
    """Some of the rows of `Factors`."""

    vectors: Halves
    uncertainty: Floats

    def take(self, chosen: Indices) -> "Rows":
        return Rows(self.vectors[chosen], self.uncertainty[chosen])

    def concat(self, others: Sequence["Rows"]) -> "Rows":
        return Rows(*map(np.concatenate, zip(self, *others, strict=True)))


@dataclass(frozen=True, eq=False)
class Users:
    """Some users' rows, noise and time effects."""

    rows: Rows
    user_noise: Floats
    time_effects: tuple[TimeEffect, ...]

    def __len__(self) -> int:
        return len(self.user_noise)

    def take(self, chosen: Indices) -> "Users":
        time_effects = tuple(effect.take(chosen) for effect in self.time_effects)
        return Users(self.rows.take(chosen), self.user_noise[chosen], time_effects)

    def concat(self, others: Sequence["Users"]) -> "Users":
        if not others:
            return self
        return Users(
            rows=self.rows.concat([each.rows for each in others]),
            user_noise=np.concatenate([each.user_noise for each in (self, *others)]),
            time_effects=tuple(
                effect.concat([each.time_effects[n] for each in others])
                for n, effect in enumerate(self.time_effects)
            ),
        )


@dataclass(frozen=True, eq=False)
class Weights:
    """What one block of features adds to a row's prior mean: `features[columns] @ values`."""

    columns: Indices
    values: Halves
    penalty: float
    """The larger, the more the block is shrunk."""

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
    """The users, or one domain's items. The last row is for an unknown one, so `NONE` finds it."""

    vectors: Halves
    uncertainty: Floats
    """The posterior variance that each row adds to a score."""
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
        """The unknown row included."""
        return Rows(self.vectors, self.uncertainty)

    def with_rows(self, rows: Rows) -> "Factors":
        """These rows in place of all but the unknown one."""
        vectors, uncertainty = rows.concat([Rows(self.vectors[-1:], self.uncertainty[-1:])])
        return replace(self, vectors=vectors, uncertainty=uncertainty)

    def check(self, n_rows: int, rank: int) -> None:
        check_shape(self.vectors, n_rows + 1, rank)
        check_shape(self.uncertainty, n_rows + 1)
        check_shape(self.covariance, rank, rank)
        has_intercept = INTERCEPT in self.weights and self.weights[INTERCEPT].columns.size == 1
        require(has_intercept, "a prior has no mean")
        numbers: tuple[NDArray[np.floating], ...] = (
            self.vectors,
            self.uncertainty,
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
class Posterior:
    """The mean of one chain."""

    users: Factors
    items: Factors
    domains: dict[str, Factors]
    likelihoods: dict[str, Likelihood]
    """By signal."""
    target: str
    user_noise: Floats
    """Each user's noise variance over the typical one, and last an unknown user's."""
    time_effects: tuple[TimeEffect, ...]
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

    def link_weights(self, signals: Collection[str]) -> dict[str, Weights]:
        """The blocks that describe users by their links in these signals. Their columns are users too."""
        weights = self.users.weights
        return {name: weights[name] for name in map(links_of, signals) if name in weights}

    @property
    def everyone(self) -> Users:
        """In which `NONE` finds the unknown user."""
        time_effects = tuple(each for each in self.time_effects if each.of_users)
        return Users(self.users.rows, self.user_noise, time_effects)

    def with_users(self, users: Users) -> "Posterior":
        """These users in place of all but the unknown one."""
        theirs = iter(users.time_effects)
        return replace(
            self,
            users=self.users.with_rows(users.rows),
            user_noise=np.concatenate([users.user_noise, self.user_noise[-1:]]),
            time_effects=tuple(next(theirs) if effect.of_users else effect for effect in self.time_effects),
        )

    def scores(self, user: Indices, item: Indices, time: Times | None) -> tuple[Floats, Floats, Floats]:
        """Each pair's latent score: its mean, its posterior variance and its noise variance."""
        mean = half_products(self.users.vectors, user, self.items.vectors, item)
        uncertainty = self.users.uncertainty[user] + self.items.uncertainty[item]
        noise = self.likelihoods[self.target].noise * self.user_noise[user]
        for effect in self.time_effects:
            owner = user if effect.of_users else item
            offset, variance = (0, effect.variance) if time is None else effect.at(owner, time)
            mean += offset
            noise += variance
        return mean, uncertainty, noise

    def check(self, data: Signals) -> None:
        vectors = self.users.vectors
        require(vectors.ndim == 2 and vectors.size > 0, "the users' factors are not a matrix")
        rank = vectors.shape[1]
        self.users.check(data.n_users, rank)
        self.items.check(data.n_items, rank)
        sizes = {rows.domain: rows.n_items for rows in data.interactions.values()}
        for domain, items in self.domains.items():
            require(domain in sizes, "a domain is missing")
            items.check(sizes[domain], rank)
        has_scale = self.target == data.target_name and self.target in self.likelihoods
        require(has_scale, "the target has no scale")
        for name, likelihood in self.likelihoods.items():
            rows = data.interactions.get(name)
            require(rows is not None and rows.rating is not None, "a rated signal is missing")
            require(likelihood.noise > 0, "a rated signal has no noise")
            likelihood.scale.check()
        rated = {data.interactions[name].domain for name in self.likelihoods}
        require(rated == set(self.item_sides), "a domain has no ratings")
        for block in (*self.raters(data.interactions).values(), *self.link_weights(data.links).values()):
            check_indices(block.columns, data.n_users)
        check_shape(self.user_noise, data.n_users + 1)
        for effect in self.time_effects:
            effect.check(data.n_users, data.n_items)


def root(square: NDArray[np.floating]) -> NDArray[np.float64]:
    """`R` such that `RᵀR` is a positive semi-definite matrix. Its rows are orthogonal, the longest last."""
    values, vectors = np.linalg.eigh(square.astype(np.float64))
    return np.asarray((vectors * np.sqrt(np.maximum(values, 0))).T)


@dataclass(frozen=True, eq=False)
class RatingState:
    """The whole fitted model: a weighted average of one or two chains, or else the baseline."""

    baseline: BiasState
    posteriors: tuple[Posterior, ...]
    """Empty where the baseline answers: it did better on held-out ratings, or every rating is the same."""
    shares: tuple[float, ...]
    """Each posterior's share of a prediction."""
    interval_scale: float
    """Predictive standard deviations from a prediction to the ends of its interval."""
    held_out_users: int
    held_out_rmse: tuple[float, ...]
    """The model's and the baseline's; empty if there were too few ratings to hold any out."""
    side_features: SideFeatures | None = None
    """`None` where the baseline answers."""
    blend: OffsetBlend | None = None

    def check(self, data: Signals) -> None:
        self.baseline.check(data)
        require(len(self.shares) == len(self.posteriors), "a posterior has no share")
        require(all(share > 0 for share in self.shares), "a posterior's share is not positive")
        require(len(self.held_out_rmse) in (0, 2), "the validation scores are incomplete")
        domains = {frozenset(each.domains) for each in self.posteriors}
        require(len(domains) < 2, "posteriors differ in domains")
        for posterior in self.posteriors:
            posterior.check(data)
        require(self.side_features is not None or not self.posteriors, "the side features are missing")
        if self.side_features is not None:
            self.side_features.check()
        if self.blend is not None:
            self.blend.check(data)
