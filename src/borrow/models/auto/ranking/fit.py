"""Weigh the signals and train the re-ranker on held-out rows, then fit the retrievers on all rows."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from borrow._utils.shards import Held, Shards
from borrow.arrays import Mask, SparseRows
from borrow.data.parsing.codes import present
from borrow.data.signals import Signals
from borrow.kernels.rows import union
from borrow.models.auto.ranking.calibration import fit_calibration
from borrow.models.auto.ranking.candidates import CandidateGenerator
from borrow.models.auto.ranking.exposure import exposed, held_out_exposure
from borrow.models.auto.ranking.model import Exposure, Ranker, Ranking
from borrow.models.auto.ranking.reranker import Reranker, fit_reranker
from borrow.models.auto.ranking.retrievers.user_profile import UserProfile, user_profiles
from borrow.models.auto.ranking.sample import Sample
from borrow.models.auto.ranking.settings import Budget
from borrow.models.auto.ranking.signal_weights import weigh_signals, weight_of
from borrow.models.auto.ranking.sources import sources_in
from borrow.models.auto.ranking.training_data import TrainingData
from borrow.models.auto.ranking.training_set import Examples, HeldOutQueries, rule_shares
from borrow.models.auto.ranking.update import Update
from borrow.models.base import Context
from borrow.models.live import Change
from borrow.models.queries import Exclude
from borrow.models.sharding import Shard
from borrow.models.training.holdout import (
    Holdout,
    cut_instants,
    hides_baskets,
    hold_out_after,
    hold_out_at_random,
    hold_out_last_steps,
    hold_out_own_latest,
    with_new_items,
)
from borrow.models.training.validation import BaselineComparison

_FEWEST_DISCOVERIES = 300
_QUERIES_PER_SITTING = 21
_VALIDATION_SHARE = 0.15
_VALIDATION_USERS = 0.1
"""At most, for each example that is wanted."""
_WORTH_TRAINING_ON = 0.2
"""The share of all examples from which those of the validation users get a second training."""
_REPEATS_FIRST = 30
"""Enough to put a user's own items first, the most frequent first, and leave the re-ranker the near ties."""
_SAMPLED_USERS = 10
"""For each example that is wanted: a cut in time holds out only those who came back after it."""
_STEPS = ("Weighing the signals", "Finding examples", "Training the re-ranker", "Fitting the retrievers")

Profiles = tuple[SparseRows, ...]
"""The part of a ranking that belongs to some users."""


def fit_ranking(data: Signals, budget: Budget, context: Context) -> Ranking:
    ranking, profiles = fit_over(Held([Shard(data, 0, context.executor)]), budget, context)
    return with_profiles(ranking, profiles.map(tuple)[0])


def fit_over(shards: Shards[Shard], budget: Budget, context: Context) -> tuple[Ranking, Shards[Profiles]]:
    """A ranking that knows no users, and what each shard adds to it.

    The first holdout, which is the latest if there are times, weighs the signals and validates the result.
    """
    context.progress(_STEPS[0], 0, len(_STEPS))
    sample = Sample.of(shards, int(_SAMPLED_USERS * budget.examples), budget.sampled_rows)
    sized = budget.for_size(sum(shards.map(_row_count)), sample.data.n_items)
    whole = TrainingData.of(shards, sample, sources_in(sample.data), sized, context)
    examples = Examples(sized, context)
    holdouts = _holdouts(sample, examples, sized, context)
    train = whole.without(first := next(holdouts))
    weigh_signals(train, first, context.random("signal weights"))
    whole.sources, whole.columns = train.sources, train.columns
    weights = {name: weight_of(name, train) for name in shards.map(_signal_names)[0]}
    if left_out := [name for name, weight in weights.items() if not weight]:
        # Afresh, so that the result is exactly that of never having been given them.
        del first, train, holdouts
        rest, profiles = fit_over(shards.derive(_without, left_out), budget, context)
        return replace(rest, weights=weights | rest.weights), profiles

    context.progress(_STEPS[1], 1, len(_STEPS))
    generator = CandidateGenerator.fit(train)
    del train
    reranker, comparisons, exposure = _validated_reranker(whole, first, generator, holdouts, examples)
    held_out = Ranker(generator, reranker, sized.candidates)
    calibration = fit_calibration(held_out, whole.sources, first, whole.data, sized, context)
    del first, generator, held_out, examples

    context.progress(_STEPS[3], 3, len(_STEPS))
    ranker = Ranker(CandidateGenerator.fit(whole), reranker, sized.candidates)
    baselines = {str(rule): name for rule, each in comparisons.items() if (name := each.clear_winner())}
    ranking = Ranking(ranker, baselines, weights, comparisons[context.exclude].validation(), calibration)
    ranking = exposed(replace(ranking, exposure=exposure), whole.data, context.exclude)
    profiles = whole.once(user_profiles).derive(_alone) if whole.columns["user"] else shards.derive(_nothing)
    return with_profiles(ranking, (union([], 0),)), profiles


def _validated_reranker(
    whole: TrainingData,
    first: Holdout,
    generator: CandidateGenerator,
    others: Iterator[Holdout],
    examples: Examples,
) -> tuple[Reranker, dict[Exclude, BaselineComparison], Exposure | None]:
    budget, context = whole.budget, whole.context
    latest = HeldOutQueries(first, whole.data, examples.rng)
    validating = _validation_users(latest, budget, context)
    examples.add(latest, generator, ~validating)
    for holdout in others:
        held = HeldOutQueries(holdout, whole.data, examples.rng)
        examples.add(held, CandidateGenerator.fit(whole.without(holdout)), np.ones_like(validating))

    def trained(brief: bool) -> Reranker:
        names, rng = generator.feature_names, context.random("re-ranker")
        reranker = fit_reranker(examples.parts, names, generator.priors, budget, rng, brief)
        if hides_baskets(whole.data):
            return reranker.favouring(f"repeat: count of {whole.sources[0].name}, score", _REPEATS_FIRST)
        return reranker

    context.progress(_STEPS[2], 2, len(_STEPS))
    asked = {rule: latest.usual(rule, validating) for rule in first.users}
    again = sum(len(own.queries) for own in asked.values()) > _WORTH_TRAINING_ON * examples.asked
    # Only the first holdout shows what a sequence network is worth, so then all of its users count.
    again |= budget.sequence_network and first.window is not None
    ranker = Ranker(generator, trained(brief=again), budget.candidates)
    comparisons = {
        rule: BaselineComparison.on(own, "auto", ranker.top_k, first.train) for rule, own in asked.items()
    }
    exposure = held_out_exposure(ranker, asked[context.exclude], whole.data)
    if not again:
        return ranker.reranker, comparisons, exposure
    examples.add(latest, generator, validating)
    return trained(brief=False), comparisons, exposure


def with_profiles(ranking: Ranking, profiles: Profiles) -> Ranking:
    generator = ranking.ranker.generator
    retrievers = tuple(
        replace(each, profiles=profiles[0]) if isinstance(each, UserProfile) else each
        for each in generator.retrievers
    )
    return _with_generator(ranking, replace(generator, retrievers=retrievers))


def updated_ranking(
    ranking: Ranking, before: Signals, data: Signals, change: Change, budget: Budget, context: Context
) -> Ranking:
    """The signals' weights and the re-ranker stay, and every retriever takes in the new rows."""
    generator = ranking.ranker.generator
    sized = budget.for_size(sum(map(len, data.interactions.values())), data.n_items)
    update = Update(generator.sources, before, data, change, sized, context)
    ranking = _with_generator(ranking, generator.updated(update))
    return exposed(ranking, data, context.exclude) if data.n_items > before.n_items else ranking


def _with_generator(ranking: Ranking, generator: CandidateGenerator) -> Ranking:
    return replace(ranking, ranker=replace(ranking.ranker, generator=generator))


def _holdouts(sample: Sample, examples: Examples, budget: Budget, context: Context) -> Iterator[Holdout]:
    """One after another, until the examples that they gave are enough."""
    data, rng = sample.data, context.random("holdouts")
    windows = list(pairwise(cut_instants(data, budget.holdouts)))
    described = any(table.side == "item" for table in (data.attributes | data.links).values())
    if not windows and data.target.position is not None:
        yield hold_out_last_steps(data, budget.examples, rng)
        return
    for number in range(len(windows) or budget.holdouts):
        if examples.asked >= budget.examples // (3 if windows else 2):
            break
        if windows:
            yield hold_out_after(data, windows[number][1], windows[number][0])
        else:
            holdout = hold_out_at_random(
                data, rule_shares(context.exclude), budget.examples, sample.cold_share, rng
            )
            yield with_new_items(holdout, data, rng) if described else holdout
    if windows and data.target.rating is not None:
        # People rate in sittings, from a backlog, and take up where they left off whenever they return.
        yield hold_out_own_latest(data, examples.asked // _QUERIES_PER_SITTING + 1, rng)
    # Few people buy what they never touched, so a small log's cuts teach little about discovery.
    for _ in range(budget.holdouts // 2 if windows else 0):
        if examples.discoveries < _FEWEST_DISCOVERIES:
            yield hold_out_at_random(data, {"all": 1.0}, budget.examples, sample.cold_share, rng)


def _validation_users(held: HeldOutQueries, budget: Budget, context: Context) -> Mask:
    """Those whose held-out rows the re-ranker has not seen when it is compared with the baselines.

    On a small log with times that is all of them, so that it trains on earlier periods alone.
    """
    data, users = held.data, context.random("validation").permutation(held.users)
    if len(held) * (1 - _VALIDATION_SHARE) >= budget.examples // 2:
        most = int(_VALIDATION_SHARE * len(users))
    else:
        most = len(users) if len(cut_instants(data, budget.holdouts)) > 2 else len(users) // 2
    return present([users[: min(most, int(_VALIDATION_USERS * budget.examples))]], data.n_users)


def _without(shard: Shard, signals: list[str]) -> Shard:
    return replace(shard, data=shard.data.without(signals))


def _row_count(shard: Shard) -> int:
    return sum(map(len, shard.data.interactions.values()))


def _signal_names(shard: Shard) -> list[str]:
    return list(shard.data.kinds)


def _alone(rows: SparseRows) -> Profiles:
    return (rows,)


def _nothing(shard: Shard) -> Profiles:
    return ()
