"""The rating half of `auto`, as a model."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from borrow._utils.execution import Serial
from borrow.arrays import Floats, Indices, Mask
from borrow.data.signals import Signals
from borrow.models.auto.rating.fold_in import UserFoldIn, needs_fold_in
from borrow.models.auto.rating.settings import RatingSettings
from borrow.models.auto.rating.state.posterior import Posterior, RatingState
from borrow.models.auto.rating.updating import updated_state
from borrow.models.base import Context, Model, Validation
from borrow.models.baselines.biases import REACH_OF_80_PERCENT, Biases, BiasSettings
from borrow.models.live import Change
from borrow.models.queries import Queries, QueryPairs

__all__ = ["BayesianRatings", "RatingState"]


class BayesianRatings(Model[RatingSettings, RatingState]):
    """Bayesian matrix factorisation whose priors are regressions on the signals."""

    name = "auto"
    tasks = frozenset({"rate"})
    uses = frozenset({"events", "ratings", "domains", "attributes", "links"})
    folds_in = True

    @classmethod
    def learn(cls, data: Signals, settings: RatingSettings, context: Context) -> RatingState:
        from borrow.models.auto.rating.fit import learn_ratings  # SciPy, which serving does without

        return learn_ratings(data, settings, context)

    @property
    def validation(self) -> tuple[Validation, ...]:
        if not self.state.held_out_rmse:
            return ()
        scores = dict(zip((self.name, Biases.name), self.state.held_out_rmse, strict=True))
        return (Validation("rate", "RMSE", scores, self.state.held_out_users),)

    @property
    def reads_stored_rows(self) -> bool:
        return not self.state.posteriors or self.state.blend is not None

    def score_pairs(self, queries: Queries, pairs: QueryPairs) -> Floats:
        if not self.state.posteriors:
            return self._baseline.score_pairs(queries, pairs)
        return self._ratings(self._scores(queries, pairs), queries, pairs)[0]

    def intervals(self, queries: Queries, pairs: QueryPairs) -> tuple[Floats, Floats, Floats]:
        """Where the rating falls four times in five; for like/dislike, where its probability does."""
        if not self.state.posteriors:
            return self._baseline.intervals(queries, pairs)
        scale, scores = self.state.posteriors[0].scale, self._scores(queries, pairs)
        middle, deviation = self._ratings(scores, queries, pairs)
        if scale.two_valued:
            score, uncertainty, noise = scores[0]
            margin = np.sqrt(uncertainty) * np.float32(REACH_OF_80_PERCENT)
            low, high = (scale.moments(end, noise)[0] for end in (score - margin, score + margin))
            # Far into a tail, the mean probability lies outside its own central interval.
            return middle, np.minimum(low, middle), np.maximum(high, middle)
        margin = deviation * np.float32(self.state.interval_scale)
        return middle, scale.clip(middle - margin), scale.clip(middle + margin)

    def updated(self, data: Signals, change: Change, context: Context) -> Self:
        return type(self)(self.settings, updated_state(self.state, data, change, context.executor), data)

    def _scores(self, queries: Queries, pairs: QueryPairs) -> Floats:
        """For each posterior, what `Posterior.scores` gives."""
        found = np.empty((len(self.state.posteriors), 3, len(pairs)), np.float32)
        for chosen, posteriors, user in self._by_posterior(queries, pairs):
            time = None if pairs.time is None else pairs.time[chosen]
            for out, posterior in zip(found, posteriors, strict=True):
                out[:, chosen] = posterior.scores(user, pairs.item[chosen], time)
        return found

    def _by_posterior(
        self, queries: Queries, pairs: QueryPairs
    ) -> Iterator[tuple[Mask | slice, Sequence[Posterior], Indices]]:
        """The pairs of stored users, then of users to fold in, with posteriors that hold these users."""
        folds = needs_fold_in(queries)[pairs.query]
        if not folds.any():
            yield slice(None), self.state.posteriors, queries.user[pairs.query]
            return
        if not folds.all():
            yield ~folds, self.state.posteriors, queries.user[pairs.query[~folds]]
        chosen, user = np.unique(pairs.query[folds], return_inverse=True)
        folded = zip(self.state.posteriors, self._fold_in.fold(queries, chosen, Serial()), strict=True)
        yield folds, [posterior.with_users(users) for posterior, users in folded], user.astype(np.int32)

    def _ratings(self, scores: Floats, queries: Queries, pairs: QueryPairs) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of each pair's rating."""
        scales = [posterior.scale for posterior in self.state.posteriors]
        each = [
            scale.moments(mean, uncertainty + noise)
            for scale, (mean, uncertainty, noise) in zip(scales, scores, strict=True)
        ]
        shares = np.array(self.state.shares)[:, None, None]
        mean, deviation = ((shares * each).sum(axis=0) / shares.sum()).astype(np.float32)
        if self.state.blend is not None:
            mean = self.state.blend.blended(mean, queries.history, pairs.query, pairs.item)
        return scales[0].clip(mean), deviation

    @cached_property
    def _fold_in(self) -> UserFoldIn:
        assert self.state.side_features is not None
        return UserFoldIn(self.state.posteriors, self.state.side_features, self.data)

    @cached_property
    def _baseline(self) -> Biases:
        return Biases(BiasSettings(), self.state.baseline, self.data)
