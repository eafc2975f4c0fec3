"""Weigh the signals and train the re-ranker on held-out rows, then fit the retrievers on all rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from borrow._utils.execution import both
from borrow._utils.shards import Held, Shards
from borrow.arrays import Mask, SparseRows
from borrow.data.signals import Signals
from borrow.kernels.matrices import LONGEST_ROW
from borrow.kernels.rows import union
from borrow.models.auto.ranking.candidates import CandidateGenerator
from borrow.models.auto.ranking.exposure import exposed
from borrow.models.auto.ranking.held_out_fit import HeldOutFit
from borrow.models.auto.ranking.model import Ranking
from borrow.models.auto.ranking.retrievers.item_knn import SparseEase
from borrow.models.auto.ranking.retrievers.user_profile import UserProfile, user_profiles
from borrow.models.auto.ranking.sample import Sample
from borrow.models.auto.ranking.settings import Budget
from borrow.models.auto.ranking.signal_weights import merge_alike, weigh_signals, weight_of
from borrow.models.auto.ranking.sources import sources_in
from borrow.models.auto.ranking.training_data import TrainingData
from borrow.models.auto.ranking.update import Update
from borrow.models.base import Context
from borrow.models.live import Change
from borrow.models.sharding import Shard

_SAMPLED_USERS = 10
"""For each example that is wanted: a cut in time holds out only those who came back after it."""
_STAGES = {
    "Weighing the signals": 10,
    "Fitting the holdout's retrievers": 25,
    "Finding examples": 20,
    "Training the re-ranker": 20,
    "Fitting the retrievers": 25,
}
"""In order, with a rough share of a fit's time, from which the time left is estimated."""
_SMALL_CATALOGUE = 100_000
"""There is room for a holdout's retrievers beside the final ones."""

Profiles = tuple[SparseRows, ...]
"""The part of a ranking that belongs to some users."""


def fit_ranking(data: Signals, budget: Budget, context: Context) -> Ranking:
    ranking, profiles = fit_over(Held([Shard(data, 0, context.executor)]), budget, context)
    return with_profiles(ranking, profiles.map(tuple)[0])


def fit_over(shards: Shards[Shard], budget: Budget, context: Context) -> tuple[Ranking, Shards[Profiles]]:
    """A ranking that knows no users, and what each shard adds to it."""
    weighing, first_fit, finding, training, last_fit = (partial(_report, context, name) for name in _STAGES)
    weighing()
    sample = Sample.of(shards, int(_SAMPLED_USERS * budget.examples), budget.sampled_rows)
    n_rows, counted, has_rows = map(sum, zip(*shards.map(_row_counts), strict=True))
    sized = budget.for_size(n_rows, sample.data.n_items).for_long_tail(
        counted, int(np.count_nonzero(has_rows))
    )
    whole = TrainingData.of(shards, sample, sources_in(sample.data), sized, context)
    held_out = HeldOutFit(whole)
    train = whole.without(held_out.first)
    weigh_signals(train, held_out.first, context.random("signal weights"))
    whole.sources, whole.columns = train.sources, train.columns
    weights = {name: weight_of(name, train) for name in shards.map(_signal_names)[0]}
    if left_out := [name for name, weight in weights.items() if not weight]:
        # Afresh, so that the result is exactly that of never having been given them.
        del held_out, train
        rest, profiles = fit_over(shards.derive(_without, left_out), budget, context)
        return replace(rest, weights=weights | rest.weights), profiles

    if (merged := merge_alike(train)) != train.sources:
        whole.sources, train = merged, replace(train, sources=merged)
    generator = CandidateGenerator.fit(train, first_fit)
    del train
    finding()
    held_out.find_examples(generator)

    training()
    if context.executor.width > 1 and sample.is_everyone and whole.n_items <= _SMALL_CATALOGUE:
        ranking = _with_generator(*both(held_out.ranking, partial(CandidateGenerator.fit, whole), True))
    else:
        ranking = _with_generator(held_out.ranking(), CandidateGenerator(whole.sources, ()))
        del held_out, generator
        ranking = _with_generator(ranking, CandidateGenerator.fit(whole, last_fit))
    ranking = exposed(replace(ranking, weights=weights), whole.data, context.exclude)
    profiles = whole.once(user_profiles).derive(_alone) if whole.columns["user"] else shards.derive(_nothing)
    return with_profiles(ranking, (union([], 0),)), profiles


def _report(context: Context, stage: str, part: str = "", done: int = 0, total: int = 1) -> None:
    before = sum(list(_STAGES.values())[: list(_STAGES).index(stage)])
    step = f"{stage}: {part}" if part else stage
    context.progress(step, before + _STAGES[stage] * done // total, sum(_STAGES.values()))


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
    if not any(isinstance(each, SparseEase) for each in generator.retrievers):
        sized = replace(sized, regressors=0)
    update = Update(generator.sources, generator.totals, before, data, change, sized, context)
    ranking = _with_generator(ranking, generator.updated(update))
    return exposed(ranking, data, context.exclude) if data.n_items > before.n_items else ranking


def _with_generator(ranking: Ranking, generator: CandidateGenerator) -> Ranking:
    return replace(ranking, ranker=replace(ranking.ranker, generator=generator))


def _without(shard: Shard, signals: list[str]) -> Shard:
    return replace(shard, data=shard.data.without(signals))


def _row_counts(shard: Shard) -> tuple[int, int, Mask]:
    """All rows, as many as item-kNN reads of each user, and which items have any."""
    lengths = np.diff(np.sum([rows.indptr for rows in shard.data.interactions.values()], axis=0))
    return int(lengths.sum()), int(lengths.clip(max=LONGEST_ROW).sum()), shard.data.item_has_rows


def _signal_names(shard: Shard) -> list[str]:
    return list(shard.data.kinds)


def _alone(rows: SparseRows) -> Profiles:
    return (rows,)


def _nothing(shard: Shard) -> Profiles:
    return ()
