"""The rating engine as a model."""

from functools import cached_property

import numpy as np

from borrow.arrays import Floats
from borrow.data.signals import Signals
from borrow.models.auto.rating.settings import RatingSettings
from borrow.models.auto.rating.state import RatingState
from borrow.models.base import Context, Model, Validation
from borrow.models.classic.biases import REACH_OF_80_PERCENT, Biases, BiasSettings
from borrow.models.queries import Queries, QueryPairs

__all__ = ["BayesianRatings", "RatingState"]


class BayesianRatings(Model[RatingSettings, RatingState]):
    """Bayesian matrix factorisation whose priors are regressions on the signals."""

    name = "auto"
    tasks = frozenset({"rate"})
    uses = frozenset({"events", "ratings", "domains", "attributes", "links"})

    @classmethod
    def learn(cls, data: Signals, settings: RatingSettings, context: Context) -> RatingState:
        from borrow.models.auto.rating.fitting import learn_ratings  # SciPy, which serving does without

        return learn_ratings(data, settings, context)

    @property
    def validation(self) -> tuple[Validation, ...]:
        if not self.state.held_out_rmse:
            return ()
        scores = dict(zip((self.name, Biases.name), self.state.held_out_rmse, strict=True))
        return (Validation("rate", "RMSE", scores, self.state.held_out_users),)

    def score_pairs(self, queries: Queries, pairs: QueryPairs) -> Floats:
        if not self.state.posteriors:
            return self._floor.score_pairs(queries, pairs)
        return self._ratings(queries, pairs)[0]

    def intervals(self, queries: Queries, pairs: QueryPairs) -> tuple[Floats, Floats]:
        """Where the rating falls four times in five; for like/dislike, where its probability does."""
        if not self.state.posteriors:
            return self._floor.intervals(queries, pairs)
        posterior = self.state.posteriors[0]
        scale = posterior.scale
        middle, deviation = self._ratings(queries, pairs)
        if scale.two_valued:
            opinion, doubt, noise = posterior.opinions(queries.user[pairs.query], pairs.item, pairs.time)
            reach = np.sqrt(doubt) * np.float32(REACH_OF_80_PERCENT)
            low, high = (scale.moments(end, noise)[0] for end in (opinion - reach, opinion + reach))
            # Far into a tail, the mean probability lies outside its own central interval.
            return np.minimum(low, middle), np.maximum(high, middle)
        reach = deviation * np.float32(self.state.reach)
        return scale.clip(middle - reach), scale.clip(middle + reach)

    def _ratings(self, queries: Queries, pairs: QueryPairs) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of each pair's rating."""
        posteriors, user = self.state.posteriors, queries.user[pairs.query]
        each = [posterior.ratings(user, pairs.item, pairs.time) for posterior in posteriors]
        mean, deviation = np.average(each, axis=0, weights=self.state.shares).astype(np.float32)
        return posteriors[0].scale.clip(mean), deviation

    @cached_property
    def _floor(self) -> Biases:
        return Biases(BiasSettings(), self.state.floor, self.data)
