"""One chain, in two stretches: a trial without some of the target's ratings, then the fit on all of them.

The trial doubles as the warm-up, so validation costs little.
"""

from dataclasses import dataclass
from itertools import count

import numpy as np

from borrow.arrays import Floats, Indices, Mask, Times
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

_HELD_OUT_SHARE = 0.1
_MOST_HELD_OUT = 20_000
_FEWEST_FACTORS = 8
_FEWEST_WINDOWS = 4


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Some of the target's pairs, drawn at random."""

    pairs: Mask
    user: Indices
    item: Indices
    time: Times | None
    rating: Floats
    train: Signals
    """The data without them."""

    @classmethod
    def of(cls, data: Signals, rng: np.random.Generator) -> "HeldOut":
        pairs = data.target.pairs
        assert pairs.rating is not None
        held = np.zeros(len(pairs), np.bool_)
        held[
            rng.choice(len(pairs), min(int(_HELD_OUT_SHARE * len(pairs)), _MOST_HELD_OUT), replace=False)
        ] = True
        train = data.keep({data.target_name: np.repeat(~held, pairs.count.astype(np.int64))})
        time = None if pairs.time is None else pairs.time[held]
        return cls(held, pairs.user[held], pairs.item[held], time, pairs.rating[held], train)

    def __len__(self) -> int:
        return len(self.rating)


class Fit:
    def __init__(self, data: Signals, held: HeldOut, settings: RatingSettings, context: Context) -> None:
        self._data, self._held, self._settings, self._context = data, held, settings, context
        self._budget = BUDGETS[context.effort]
        self._described = Descriptions.of(held.train)
        seen = Observations.of(data, settings.rating_scale)
        n_factors = settings.rating_factors or _factor_count(seen, self._budget.widest)
        rng = context.random("rating sweeps")
        self._chain = Chain(seen, self._described, n_factors, self._paths(), context.executor, rng)

    def _paths(self) -> list[Paths]:
        data, pairs = self._data, self._data.target.pairs
        if pairs.time is None or not self._settings.rating_drift:
            return []
        return [
            Paths(side, scale, getattr(pairs, side), data.size(side), pairs.time)
            for side, scale in TIMESCALES
        ]

    def trial(self) -> Posterior:
        """Warm up, and sum up a few sweeps, without the held-out ratings."""
        chain, budget = self._chain, self._budget
        chain.observe(chain.seen.all_but(self._held.pairs), self._described)
        total = budget.warm_up + budget.trial_windows * budget.window
        for done in range(budget.warm_up):
            self._context.progress("validating ratings", done, total)
            chain.sweep()
        average = Average(chain)
        for done in range(budget.warm_up, total, budget.window):
            self._context.progress("validating ratings", done, total)
            average.add_window(budget.window)
        self._context.progress("validating ratings", total, total)
        return average.posterior()

    def finish(self) -> tuple[Posterior, int]:
        """Go on with every rating. Returns the posterior and the number of sweeps in it."""
        chain, budget, asked = self._chain, self._budget, self._settings.rating_sweeps
        self._described.set_history(self._data.target_name, self._data.target)
        chain.observe(np.ones(len(chain.seen), np.bool_), self._described)
        average, opinions = Average(chain), []
        total = asked or budget.most_windows * budget.window
        for done in count(0, budget.window):
            if done >= total or (not asked and self._settled(opinions)):
                break
            self._context.progress("sampling ratings", done, total)
            average.add_window(min(budget.window, total - done))
            users, items = average.latest[:2]
            opinions.append(np.einsum("ij,ij->i", users[self._held.user], items[self._held.item]))
        self._context.progress("sampling ratings", total, total)
        return average.posterior(), min(done, total)

    def _settled(self, opinions: list[Floats]) -> bool:
        """Whether the two halves of the run agree: a quarter of their squared gap is the mean's own error."""
        if len(opinions) < _FEWEST_WINDOWS or not len(self._held):
            return len(opinions) >= _FEWEST_WINDOWS
        half = len(opinions) // 2
        gap = np.mean(opinions[:half], axis=0) - np.mean(opinions[half:], axis=0)
        return bool(np.mean(gap**2) / 4 * self._chain.links[0].precision < self._budget.tolerance)


def _factor_count(seen: Observations, widest: int) -> int:
    """About one factor for every three ratings of an average user or item, rounded up to fill the lanes."""
    active = np.count_nonzero(np.diff(seen.by_user.indptr)) + np.count_nonzero(np.diff(seen.by_item.indptr))
    width = min(padded(max(1, len(seen) // (3 * int(active)))), widest)
    return max(width, padded(len(seen.domains) + _FEWEST_FACTORS)) - len(seen.domains)
