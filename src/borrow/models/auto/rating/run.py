"""One chain, in two stretches: a trial without the held-out ratings, then the fit on all of them.

The trial doubles as the warm-up, so validation costs little.
"""

import numpy as np

from borrow.arrays import Floats
from borrow.data.signals import Signals
from borrow.kernels.factors import padded
from borrow.models.auto.rating.averaging import Average
from borrow.models.auto.rating.chain import Chain
from borrow.models.auto.rating.descriptions import Descriptions
from borrow.models.auto.rating.drift import TIMESCALES, Paths
from borrow.models.auto.rating.observations import Observations
from borrow.models.auto.rating.posterior import Posterior
from borrow.models.auto.rating.settings import BUDGETS, RatingSettings
from borrow.models.base import Context
from borrow.models.held_out_ratings import HeldOut

_RATINGS_FOR_A_FACTOR = 3
_FEWEST_FACTORS = 8
_FEWEST_WINDOWS = 4


class Run:
    """Making one runs the trial. `described` must not know the held-out ratings."""

    def __init__(
        self,
        data: Signals,
        described: Descriptions,
        held: HeldOut,
        settings: RatingSettings,
        context: Context,
    ) -> None:
        self._data, self._described, self._held = data, described, held
        self._settings, self._progress, self._budget = settings, context.progress, BUDGETS[context.effort]
        self.seen = Observations.of(data, settings.rating_scale)
        n_factors = settings.rating_factors or _factor_count(self.seen, self._budget.widest)
        paths = _paths(data) if settings.rating_drift else []
        rng = context.random(f"sweeps of {settings.rating_scale} ratings")
        self._chain = Chain(self.seen, described, n_factors, paths, context.executor, rng)
        self.predicted, self.deviation = self._trial().ratings(held.user, held.item, held.time)
        """Of the held-out ratings."""

    def _trial(self) -> Posterior:
        chain, budget = self._chain, self._budget
        chain.observe(self.seen.all_but(self._held.pairs), self._described)
        total = budget.warm_up + budget.trial_windows * budget.window
        for done in range(budget.warm_up):
            self._progress("validating ratings", done, total)
            chain.sweep()
        average = Average(chain)
        while (done := budget.warm_up + average.sweeps) < total:
            self._progress("validating ratings", done, total)
            average.add_window(budget.window)
        self._progress("validating ratings", total, total)
        return average.posterior()

    def finish(self, share: float) -> Posterior:
        """Go on with every rating. A chain with a smaller `share` of the prediction may stop sooner."""
        chain, budget, asked = self._chain, self._budget, self._settings.rating_sweeps
        described = self._described.with_history(self._data.target_name, self._data.target)
        chain.observe(np.ones(len(self.seen), np.bool_), described)
        total = asked or budget.most_windows * budget.window
        average = Average(chain)
        opinions: list[Floats] = []
        while average.sweeps < total and (asked or not self._settled(opinions, budget.tolerance / share)):
            self._progress("sampling ratings", average.sweeps, total)
            average.add_window(min(budget.window, total - average.sweeps))
            users, items = average.latest[:2]
            opinions.append(np.vecdot(users[self._held.user], items[self._held.item]))
        self._progress("sampling ratings", total, total)
        return average.posterior()

    def _settled(self, opinions: list[Floats], tolerance: float) -> bool:
        """Whether the run's two halves agree: a quarter of their squared gap is the error of its mean."""
        if len(opinions) < _FEWEST_WINDOWS or not len(self._held):
            return len(opinions) >= _FEWEST_WINDOWS
        half = len(opinions) // 2
        gap = np.mean(opinions[:half], axis=0) - np.mean(opinions[half:], axis=0)
        # An opinion has variance 1, of which this share is not explained.
        unexplained = (self._held.rmse(self.predicted) / self.seen.target.scale.deviation) ** 2
        return bool(np.mean(gap**2) / 4 < tolerance * unexplained)


def _paths(data: Signals) -> list[Paths]:
    pairs = data.target.pairs
    if pairs.time is None:
        return []
    return [
        Paths(side, timescale, getattr(pairs, side), data.size(side), pairs.time)
        for side, timescale in TIMESCALES
    ]


def _factor_count(seen: Observations, widest: int) -> int:
    """In proportion to the ratings of an average user or item, and rounded up to fill the lanes."""
    active = sum(int(np.count_nonzero(np.diff(rows.indptr))) for rows in (seen.by_user, seen.by_item))
    width = min(len(seen) // (_RATINGS_FOR_A_FACTOR * active), widest)
    return padded(max(width, len(seen.domains) + _FEWEST_FACTORS)) - len(seen.domains)
