"""Fitting: the chains to run, and the choice among them and the baseline on held-out ratings.

One machine is the case of a single shard.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from borrow._utils.shards import Held, Shards, each, local
from borrow.arrays import Floats, offsets
from borrow.data.signals import Signals
from borrow.errors import SettingError
from borrow.kernels.factors import padded
from borrow.models.auto.rating.sampler.averaging import Average
from borrow.models.auto.rating.sampler.feature_matrices import FeatureMatrices
from borrow.models.auto.rating.sampler.gibbs import GibbsSampler
from borrow.models.auto.rating.sampler.observations import Observations, Schema
from borrow.models.auto.rating.sampler.tasks import streams
from borrow.models.auto.rating.settings import BUDGETS, RatingSettings
from borrow.models.auto.rating.state.blend import OffsetBlend, validated_blend
from borrow.models.auto.rating.state.parts import Raters, RatingPart, among, joined, with_raters
from borrow.models.auto.rating.state.posterior import Posterior, RatingState, Users
from borrow.models.base import Context
from borrow.models.baselines.biases import BiasSettings, BiasState, Rated, offsets_over
from borrow.models.sharding import Shard
from borrow.models.training.held_out_ratings import HeldOut

_RATINGS_FOR_A_FACTOR = 3
_FEWEST_FACTORS = 8


@dataclass(frozen=True, eq=False)
class _HeldOutShards:
    """The validation ratings of each shard."""

    own: Shards[HeldOut]

    @cached_property
    def parts(self) -> list[HeldOut]:
        return self.own.map(HeldOut.without_mask)

    @cached_property
    def all(self) -> HeldOut:
        return HeldOut.joined(self.parts)


class Run:
    """One chain. Making it runs the validation stage, which is also the burn-in; `finish` runs the rest.

    `matrices`, from another run on the same shards, saves building the features again.
    """

    def __init__(
        self,
        shards: Shards[Shard],
        held: _HeldOutShards,
        settings: RatingSettings,
        context: Context,
        matrices: FeatureMatrices | None = None,
    ) -> None:
        self.shards, self._held = shards, held
        self._settings, self._progress = settings, context.progress
        self.schema = schema = Schema.of(shards, settings.rating_scale)
        self.matrices = matrices or FeatureMatrices.of(shards, held.own, schema.domains, settings.text_model)
        observed = shards.derive(Observations, schema)
        n_rated, budget = _count_rated(observed), BUDGETS[context.effort]
        sized = budget.for_size(schema.n_ratings, n_rated)
        self._budget, self._large = budget if settings.rating_sweeps else sized, sized.short
        n_factors = settings.rating_factors or _factor_count(schema, n_rated, budget.most_factors)
        rng = context.random(f"sweeps of {settings.rating_scale} ratings")
        self._chain = GibbsSampler(observed, schema, self.matrices, n_factors, context.executor, rng)
        if settings.rating_drift:
            self._chain.add_time_effects(self._large)
        posterior, users = self._validate()
        self.predicted, self.deviation = np.hstack(users.map(_predict, local(held.own), posterior))
        """Of the held-out ratings."""

    def _validate(self) -> tuple[Posterior, Shards[Users]]:
        chain, budget = self._chain, self._budget
        chain.observe(self._held.own.derive(getattr, "pairs"))
        chain.set_features(self.matrices)
        total = budget.before_rejoining
        for done in range(budget.burn_in):
            self._progress("Validating ratings", done, total)
            chain.sweep(burning_in=True)
        average = Average(chain)
        while (done := budget.burn_in + average.sweeps) < total:
            self._progress("Validating ratings", done, total)
            average.add_window(budget.window)
        self._progress("Validating ratings", total, total)
        return average.posterior()

    def finish(self, share: float) -> tuple[Posterior, Shards[Users]]:
        """Go on with every rating. A chain with a smaller `share` of the prediction may stop sooner."""
        chain, budget, asked = self._chain, self._budget, self._settings.rating_sweeps
        chain.observe(None)
        # In large data, the few held-out pairs are not worth building the features again.
        if not self._large:
            chain.set_features(self.matrices.with_history(self.shards, self.schema.target.name))
        total = asked or budget.most_windows * budget.window
        average, held_users = Average(chain), self._held.own.derive(getattr, "user")
        scores: list[Floats] = []
        while average.sweeps < total and (asked or not self._converged(scores, budget.tolerance / share)):
            self._progress("Sampling ratings", average.sweeps, total)
            average.add_window(min(budget.window, total - average.sweeps))
            scores.append(average.latest_scores(held_users, self._held.all.item))
        self._progress("Sampling ratings", total, total)
        return average.posterior()

    def _converged(self, scores: list[Floats], tolerance: float) -> bool:
        """Whether the run's two halves agree: a quarter of their squared gap is the error of its mean."""
        held, fewest = self._held.all, self._budget.fewest_windows
        if len(scores) < fewest or not len(held):
            return len(scores) >= fewest
        half = len(scores) // 2
        gap = np.mean(scores[:half], axis=0) - np.mean(scores[half:], axis=0)
        # A latent score has variance 1, of which this share is not explained.
        unexplained = (held.rmse(self.predicted) / self.schema.target.scale.deviation) ** 2
        return bool(np.mean(gap**2) / 4 < tolerance * unexplained)


def _predict(users: Users, held: HeldOut, shared: Posterior) -> tuple[Floats, Floats]:
    """The mean and the standard deviation of each held-out rating."""
    mean, uncertainty, noise = shared.with_users(users).scores(held.user, held.item, held.time)
    return shared.scale.moments(mean, uncertainty + noise)


def _count_rated(observed: Shards[Observations]) -> int:
    """The users and the items that have ratings."""
    users, items = zip(*observed.map(Observations.activity), strict=True)
    return int(sum(users) + np.count_nonzero(np.any(items, axis=0)))


def _factor_count(schema: Schema, n_rated: int, most_factors: int) -> int:
    """In proportion to the ratings of an average user or item, and rounded up to fill the lanes."""
    width = min(schema.n_ratings // (_RATINGS_FOR_A_FACTOR * n_rated), most_factors)
    return padded(max(width, len(schema.domains) + _FEWEST_FACTORS)) - len(schema.domains)


class _Contents(NamedTuple):
    n_users: int
    n_pairs: int
    signals: list[str]
    links_users: bool
    has_unshrinkable: bool


def learn_ratings(data: Signals, settings: RatingSettings, context: Context) -> RatingState:
    shared, parts = learn_over(Held([Shard(data, 0, context.executor)]), settings, context)
    return joined(shared, cast(Held[RatingPart], parts).values)


def learn_over(
    shards: Shards[Shard], settings: RatingSettings, context: Context
) -> tuple[RatingState, Shards[RatingPart]]:
    """The state without any user, and each shard's users. `parts.joined` makes a whole state of them."""
    contents = shards.map(_contents)
    if len(shards) > 1 and contents[0].links_users:
        raise SettingError("user links cannot cross shards; leave them out, or fit on one machine")
    n_pairs = max(sum(own.n_pairs for own in contents), 1)
    rngs = streams(context.random("held-out ratings"), len(shards))
    held = _HeldOutShards(
        shards.derive(_hold_out, each(rngs), each([own.n_pairs / n_pairs for own in contents]))
    )
    baseline = offsets_over(shards.derive(_rated, None), BiasSettings())
    by_baseline, runs = _by_baseline(shards, held), {}
    if baseline.lowest < baseline.highest:
        runs = _chosen_runs(shards, held, contents[0].has_unshrinkable, settings, context)
    predicted = np.sum([share * run.predicted for run, share in runs.items()], axis=0)
    if not runs or held.all.clearly_prefers(by_baseline, predicted):
        runs, predicted = {}, by_baseline
    blend = None
    if len(shards) == 1 and any(
        run.schema.n_ratings <= BUDGETS[context.effort].most_to_ensemble for run in runs
    ):
        blend, predicted = shards.map(_blend, local(held.own), predicted)[0]
    deviation = np.sum([share * run.deviation for run, share in runs.items()], axis=0)
    finished = [run.finish(share) for run, share in runs.items()]
    raters = [posterior.raters(contents[0].signals) for posterior, _ in finished]
    shared = RatingState(
        baseline=baseline,
        posteriors=tuple(
            with_raters(posterior, among(blocks, 0, 0))
            for (posterior, _), blocks in zip(finished, raters, strict=True)
        ),
        shares=tuple(runs.values()),
        interval_scale=held.all.interval_scale(predicted, deviation) if runs else 0.0,
        held_out_users=sum(len(np.unique(part.user)) for part in held.parts),
        held_out_rmse=(held.all.rmse(predicted), held.all.rmse(by_baseline)) if len(held.all) else (),
        side_features=next((run.matrices.side_features for run in runs), None),
        blend=blend,
    )
    spans = pairwise(offsets(np.array([own.n_users for own in contents])).tolist())
    own_raters = [tuple(among(blocks, *span) for blocks in raters) for span in spans]
    return shared, shards.derive(_part, each(own_raters), *(local(users) for _, users in finished))


def _chosen_runs(
    shards: Shards[Shard],
    held: _HeldOutShards,
    has_unshrinkable: bool,
    settings: RatingSettings,
    context: Context,
) -> dict[Run, float]:
    """The chains that are worth finishing, and each one's share of the prediction."""
    first = Run(shards, held, settings, context)
    if has_unshrinkable:
        reduced = Run(shards.derive(_shrinkable_only), held, settings, context)
        if held.all.clearly_prefers(reduced.predicted, first.predicted):
            first = reduced
    scale = first.schema.target.scale
    has_levels = settings.rating_scale == "auto" and scale.cuts is not None and not scale.two_valued
    if not has_levels or first.schema.n_ratings > BUDGETS[context.effort].most_to_ensemble:
        return {first: 1.0}
    as_numbers = settings.model_copy(update={"rating_scale": "linear"})
    linear = Run(first.shards, held, as_numbers, context, first.matrices)
    share = held.all.share_of(first.predicted, linear.predicted)
    return {run: part for run, part in ((first, share), (linear, 1 - share)) if part}


def _blend(shard: Shard, held: HeldOut, predicted: Floats) -> tuple[OffsetBlend | None, Floats]:
    return validated_blend(shard.data, held, predicted)


def _by_baseline(shards: Shards[Shard], held: _HeldOutShards) -> Floats:
    rated = shards.derive(_rated, local(held.own))
    baseline = offsets_over(rated, BiasSettings())
    return np.concatenate(rated.map(_baseline_predictions, local(held.own), baseline))


def _contents(shard: Shard) -> _Contents:
    data = shard.data
    has_text = any(rows.text is not None for rows in data.interactions.values())
    return _Contents(
        n_users=data.n_users,
        n_pairs=len(data.target.pairs),
        signals=list(data.interactions),
        links_users=any(links.side == "user" for links in data.links.values()),
        has_unshrinkable=has_text or bool(_other_ratings(data)),
    )


def _other_ratings(data: Signals) -> list[str]:
    rated = (name for name, rows in data.interactions.items() if rows.rating is not None)
    return [name for name in rated if name != data.target_name]


def _shrinkable_only(shard: Shard) -> Shard:
    """Without the signals that a prior's penalty cannot shrink away.

    Other ratings pull on the factors directly. A review gives its own rating away, so it seems to say more
    about the next one than it does.
    """
    kept = shard.data.without(_other_ratings(shard.data)).interactions
    without_text = {
        name: rows if rows.text is None else replace(rows, text=None) for name, rows in kept.items()
    }
    return replace(shard, data=replace(shard.data, interactions=without_text))


def _hold_out(shard: Shard, rng: np.random.Generator, share_of_data: float) -> HeldOut:
    return HeldOut.of(shard.data, rng, share_of_data)


def _rated(shard: Shard, held: HeldOut | None) -> Rated:
    return Rated.wholly(shard.data) if held is None else Rated(shard.data, ~held.pairs)


def _baseline_predictions(rated: Rated, held: HeldOut, baseline: BiasState) -> Floats:
    return rated.predict(baseline, held.user, held.item)


def _part(shard: Shard, raters: tuple[Raters, ...], *users: Users) -> RatingPart:
    return RatingPart(n_guests=shard.data.n_guests, users=users, raters=raters)
