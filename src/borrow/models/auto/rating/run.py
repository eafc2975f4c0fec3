"""One chain, in two stretches: a trial without the held-out ratings, then the fit on all of them.

The trial doubles as the warm-up, so validation costs little.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from borrow.arrays import Floats, Indices, Mask
from borrow.kernels.factors import padded
from borrow.models.auto.rating.averaging import Average
from borrow.models.auto.rating.chain import Chain
from borrow.models.auto.rating.descriptions import Descriptions
from borrow.models.auto.rating.observations import Observations, Outline
from borrow.models.auto.rating.posterior import Posterior, Users
from borrow.models.auto.rating.settings import BUDGETS, RatingSettings
from borrow.models.base import Context
from borrow.models.held_out_ratings import HeldOut
from borrow.models.sharding import Shard
from borrow.shards import Shards, local

_RATINGS_FOR_A_FACTOR = 3
_FEWEST_FACTORS = 8
_FEWEST_WINDOWS = 4


@dataclass(frozen=True, eq=False)
class Holdout:
    """The ratings that each shard keeps back."""

    own: Shards[HeldOut]

    @cached_property
    def parts(self) -> list[HeldOut]:
        return self.own.map(HeldOut.without_mask)

    @cached_property
    def all(self) -> HeldOut:
        return HeldOut.joined(self.parts)


class Run:
    """Making one runs the trial. `described`, from another run on the same shards, saves making it again."""

    def __init__(
        self,
        shards: Shards[Shard],
        held: Holdout,
        settings: RatingSettings,
        context: Context,
        described: Descriptions | None = None,
    ) -> None:
        self.shards, self._held = shards, held
        self._settings, self._progress = settings, context.progress
        self.outline = outline = Outline.of(shards, settings.rating_scale)
        self.described = described or Descriptions.of(shards, held.own, outline.domains)
        seen = shards.derive(Observations, outline)
        n_rated, budget = _count_rated(seen), BUDGETS[context.effort]
        sized = budget.for_size(outline.n_ratings, n_rated)
        self._budget, self._large = budget if settings.rating_sweeps else sized, sized.short
        n_factors = settings.rating_factors or _factor_count(outline, n_rated, budget.widest)
        rng = context.random(f"sweeps of {settings.rating_scale} ratings")
        self._chain = Chain(seen, outline, self.described, n_factors, context.executor, rng)
        if settings.rating_drift:
            self._chain.follow_time(self._large)
        posterior, users = self._trial()
        self.predicted, self.deviation = np.concatenate(
            users.map(_predict, local(held.own), posterior), axis=1
        )
        """Of the held-out ratings."""

    def _trial(self) -> tuple[Posterior, Shards[Users]]:
        chain, budget = self._chain, self._budget
        chain.observe(self._held.own.derive(_mask))
        chain.describe(self.described)
        total = budget.before_rejoining
        for done in range(budget.warm_up):
            self._progress("validating ratings", done, total)
            chain.sweep()
        average = Average(chain)
        while (done := budget.warm_up + average.sweeps) < total:
            self._progress("validating ratings", done, total)
            average.add_window(budget.window)
        self._progress("validating ratings", total, total)
        return average.posterior()

    def finish(self, share: float) -> tuple[Posterior, Shards[Users]]:
        """Go on with every rating. A chain with a smaller `share` of the prediction may stop sooner."""
        chain, budget, asked = self._chain, self._budget, self._settings.rating_sweeps
        chain.observe(None)
        # In large data, the few held-out pairs are not worth describing everyone again.
        if not self._large:
            chain.describe(self.described.with_history(self.shards, self.outline.target.signal))
        total = asked or budget.most_windows * budget.window
        average, held_users = Average(chain), self._held.own.derive(_user)
        opinions: list[Floats] = []
        while average.sweeps < total and (asked or not self._settled(opinions, budget.tolerance / share)):
            self._progress("sampling ratings", average.sweeps, total)
            average.add_window(min(budget.window, total - average.sweeps))
            opinions.append(average.latest_opinions(held_users, self._held.all.item))
        self._progress("sampling ratings", total, total)
        return average.posterior()

    def _settled(self, opinions: list[Floats], tolerance: float) -> bool:
        """Whether the run's two halves agree: a quarter of their squared gap is the error of its mean."""
        held = self._held.all
        if len(opinions) < _FEWEST_WINDOWS or not len(held):
            return len(opinions) >= _FEWEST_WINDOWS
        half = len(opinions) // 2
        gap = np.mean(opinions[:half], axis=0) - np.mean(opinions[half:], axis=0)
        # An opinion has variance 1, of which this share is not explained.
        unexplained = (held.rmse(self.predicted) / self.outline.target.scale.deviation) ** 2
        return bool(np.mean(gap**2) / 4 < tolerance * unexplained)


def _mask(held: HeldOut) -> Mask:
    return held.pairs


def _user(held: HeldOut) -> Indices:
    return held.user


def _predict(users: Users, held: HeldOut, shared: Posterior) -> tuple[Floats, Floats]:
    return shared.with_users(users).ratings(held.user, held.item, held.time)


def _count_rated(seen: Shards[Observations]) -> int:
    """The users and the items that have ratings."""
    users, items = zip(*seen.map(Observations.activity), strict=True)
    return int(sum(users) + np.count_nonzero(np.any(items, axis=0)))


def _factor_count(outline: Outline, n_rated: int, widest: int) -> int:
    """In proportion to the ratings of an average user or item, and rounded up to fill the lanes."""
    width = min(outline.n_ratings // (_RATINGS_FOR_A_FACTOR * n_rated), widest)
    return padded(max(width, len(outline.domains) + _FEWEST_FACTORS)) - len(outline.domains)
