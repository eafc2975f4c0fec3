"""The rating engine as a model: fit, check against the floor, predict."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from borrow.arrays import Floats
from borrow.data.signals import Signals
from borrow.models.auto.rating.posterior import Posterior
from borrow.models.auto.rating.settings import RatingSettings
from borrow.models.base import Context, Model, Validation
from borrow.models.classic.biases import REACH_OF_80_PERCENT, Biases, BiasSettings, BiasState
from borrow.models.queries import Queries, QueryPairs

_FEWEST_TO_CALIBRATE = 200
_STANDARD_ERRORS = 2.0


@dataclass(frozen=True, eq=False)
class RatingState:
    floor: BiasState
    posterior: Posterior | None
    """`None` where the floor answers: it did better on held-out ratings, or every rating is the same."""
    sweeps: int
    reach: float
    """Predictive standard deviations from a prediction to the ends of its interval."""
    held_out_rmse: dict[str, float]
    held_out_users: int

    def check(self, data: Signals) -> None:
        self.floor.check(data)
        if self.posterior is not None:
            self.posterior.check(data)


class BayesianRatings(Model[RatingSettings, RatingState]):
    """Bayesian matrix factorisation whose priors are regressions on the signals.

    After Salakhutdinov and Mnih, "Bayesian probabilistic matrix factorization" (2008), and Simm et al.,
    "Macau" (2017).
    """

    name = "auto"
    tasks = frozenset({"rate"})
    uses = frozenset({"events", "ratings", "domains", "attributes", "links"})

    @classmethod
    def learn(cls, data: Signals, settings: RatingSettings, context: Context) -> RatingState:
        from borrow.models.auto.rating.fitting import Fit, HeldOut

        floor = Biases.learn(data, BiasSettings(), context)
        held = HeldOut.of(data, context.random("held-out ratings"))
        users = len(np.unique(held.user))
        pairs = QueryPairs(held.user, held.item)
        everyone = Queries.of(held.train, np.arange(data.n_users, dtype=np.int32))
        floor_errors = (
            Biases.fit(held.train, BiasSettings(), context).score_pairs(everyone, pairs) - held.rating
        )
        if floor.lowest == floor.highest:
            return RatingState(
                floor, None, 0, REACH_OF_80_PERCENT, _rmse(cls.name, floor_errors, floor_errors), users
            )
        fit = Fit(data, held, settings, context)
        predicted, deviation = fit.trial().ratings(held.user, held.item, held.time)
        errors = predicted - held.rating
        if _clearly_worse(errors, floor_errors):
            return RatingState(
                floor, None, 0, REACH_OF_80_PERCENT, _rmse(cls.name, floor_errors, floor_errors), users
            )
        posterior, sweeps = fit.finish()
        return RatingState(
            floor, posterior, sweeps, _reach(errors, deviation), _rmse(cls.name, errors, floor_errors), users
        )

    @property
    def validation(self) -> tuple[Validation, ...]:
        state = self.state
        return (
            (Validation("rate", "RMSE", state.held_out_rmse, state.held_out_users),)
            if state.held_out_users
            else ()
        )

    @cached_property
    def _floor(self) -> Biases:
        return Biases(BiasSettings(), self.state.floor, self.data)

    def score_pairs(self, queries: Queries, pairs: QueryPairs) -> Floats:
        if (posterior := self.state.posterior) is None:
            return self._floor.score_pairs(queries, pairs)
        return posterior.ratings(queries.user[pairs.query], pairs.item, pairs.time)[0]

    def intervals(self, queries: Queries, pairs: QueryPairs) -> tuple[Floats, Floats]:
        """Where the rating falls four times in five; for like/dislike, where its probability does."""
        if (posterior := self.state.posterior) is None:
            return self._floor.intervals(queries, pairs)
        scale = posterior.scale
        opinion, doubt, noise = posterior.opinions(queries.user[pairs.query], pairs.item, pairs.time)
        middle, deviation = scale.moments(opinion, doubt + noise)
        if scale.two_valued:
            reach = REACH_OF_80_PERCENT * np.sqrt(doubt)
            low, high = (scale.moments(end, noise)[0] for end in (opinion - reach, opinion + reach))
            return np.minimum(low, middle), np.maximum(high, middle)
        reach = self.state.reach * deviation
        return scale.clip(middle - reach), scale.clip(middle + reach)


def _rmse(name: str, errors: Floats, floor_errors: Floats) -> dict[str, float]:
    both = {name: errors, Biases.name: floor_errors} if len(errors) else {}
    return {model: float(np.sqrt(np.mean(np.square(each, dtype=np.float64)))) for model, each in both.items()}


def _clearly_worse(errors: Floats, rival: Floats) -> bool:
    """A paired test, so that luck on a few held-out rows does not throw a good model away."""
    excess = np.square(errors, dtype=np.float64) - np.square(rival, dtype=np.float64)
    return len(excess) > 10 and bool(
        excess.mean() > _STANDARD_ERRORS * excess.std(ddof=1) / np.sqrt(len(excess))
    )


def _reach(errors: Floats, deviation: Floats) -> float:
    if len(errors) < _FEWEST_TO_CALIBRATE:
        return REACH_OF_80_PERCENT
    return float(np.quantile(np.abs(errors) / np.maximum(deviation, 1e-12), 0.8))
