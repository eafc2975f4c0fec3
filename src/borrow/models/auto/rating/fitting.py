"""Which chains to run, and which to believe. One machine is the case of a single shard."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from borrow.arrays import Floats, offsets
from borrow.data.signals import Signals
from borrow.errors import SettingError
from borrow.models.auto.rating.parts import Raters, RatingPart, among, joined, with_raters
from borrow.models.auto.rating.posterior import Users
from borrow.models.auto.rating.run import Holdout, Run
from borrow.models.auto.rating.settings import BUDGETS, RatingSettings
from borrow.models.auto.rating.state import RatingState
from borrow.models.auto.rating.tasks import streams
from borrow.models.base import Context
from borrow.models.biases import BiasSettings, BiasState, Rated, offsets_over
from borrow.models.held_out_ratings import HeldOut
from borrow.models.sharding import Shard
from borrow.shards import Held, Shards, each, local


class _Contents(NamedTuple):
    n_users: int
    n_pairs: int
    signals: list[str]
    links_users: bool
    has_risks: bool


def learn_ratings(data: Signals, settings: RatingSettings, context: Context) -> RatingState:
    shared, parts = learn_over(Held([Shard(data, 0, context.executor)]), settings, context)
    return joined(shared, parts.map(_itself))


def learn_over(
    shards: Shards[Shard], settings: RatingSettings, context: Context
) -> tuple[RatingState, Shards[RatingPart]]:
    """The state without any user, and each shard's users. `parts.joined` makes a whole state of them."""
    contents = shards.map(_contents)
    if len(shards) > 1 and contents[0].links_users:
        raise SettingError("user links cannot cross shards; leave them out, or fit on one machine")
    n_pairs = max(sum(own.n_pairs for own in contents), 1)
    rngs = streams(context.random("held-out ratings"), len(shards))
    held = Holdout(shards.derive(_hold_out, each(rngs), each([own.n_pairs / n_pairs for own in contents])))
    floor, by_floor = offsets_over(shards.derive(_rated, None), BiasSettings()), _by_floor(shards, held)
    runs = (
        _trials(shards, held, contents[0].has_risks, settings, context)
        if floor.lowest < floor.highest
        else {}
    )
    predicted = np.sum([share * run.predicted for run, share in runs.items()], axis=0)
    if not runs or held.all.clearly_prefers(by_floor, predicted):
        runs, predicted = {}, by_floor
    deviation = np.sum([share * run.deviation for run, share in runs.items()], axis=0)
    finished = [run.finish(share) for run, share in runs.items()]
    raters = [posterior.raters(contents[0].signals) for posterior, _ in finished]
    shared = RatingState(
        floor=floor,
        posteriors=tuple(
            with_raters(posterior, among(blocks, 0, 0))
            for (posterior, _), blocks in zip(finished, raters, strict=True)
        ),
        shares=tuple(runs.values()),
        reach=held.all.reach(predicted, deviation) if runs else 0.0,
        held_out_users=sum(len(np.unique(part.user)) for part in held.parts),
        held_out_rmse=(held.all.rmse(predicted), held.all.rmse(by_floor)) if len(held.all) else (),
        recipe=next((run.described.recipe for run in runs), None),
    )
    spans = pairwise(offsets(np.array([own.n_users for own in contents])).tolist())
    own_raters = [tuple(among(blocks, *span) for blocks in raters) for span in spans]
    return shared, shards.derive(_part, each(own_raters), *(local(users) for _, users in finished))


def _trials(
    shards: Shards[Shard], held: Holdout, has_risks: bool, settings: RatingSettings, context: Context
) -> dict[Run, float]:
    """The chains that are worth finishing, and each one's share of the prediction."""
    first = Run(shards, held, settings, context)
    if has_risks:
        rival = Run(shards.derive(_without_risks), held, settings, context)
        if held.all.clearly_prefers(rival.predicted, first.predicted):
            first = rival
    scale = first.outline.target.scale
    has_levels = settings.rating_scale == "auto" and scale.cuts is not None and not scale.two_valued
    if not has_levels or first.outline.n_ratings > BUDGETS[context.effort].most_to_blend:
        return {first: 1.0}
    as_numbers = settings.model_copy(update={"rating_scale": "linear"})
    linear = Run(first.shards, held, as_numbers, context, first.described)
    share = held.all.share_of(first.predicted, linear.predicted)
    return {run: part for run, part in ((first, share), (linear, 1 - share)) if part}


def _by_floor(shards: Shards[Shard], held: Holdout) -> Floats:
    rated = shards.derive(_rated, local(held.own))
    return np.concatenate(rated.map(_floor_predictions, local(held.own), offsets_over(rated, BiasSettings())))


def _contents(shard: Shard) -> _Contents:
    data = shard.data
    return _Contents(
        data.n_users,
        len(data.target.pairs),
        list(data.interactions),
        any(links.side == "user" for links in data.links.values()),
        bool(_other_ratings(data)) or any(rows.text is not None for rows in data.interactions.values()),
    )


def _other_ratings(data: Signals) -> list[str]:
    rated = (name for name, rows in data.interactions.items() if rows.rating is not None)
    return [name for name in rated if name != data.target_name]


def _without_risks(shard: Shard) -> Shard:
    """Without the signals that a prior's penalty cannot silence.

    Other ratings pull on the factors directly. A review gives its own rating away, so it seems to say more
    about the next one than it does.
    """
    kept = shard.data.without(_other_ratings(shard.data)).interactions
    wordless = {name: rows if rows.text is None else replace(rows, text=None) for name, rows in kept.items()}
    return replace(shard, data=replace(shard.data, interactions=wordless))


def _hold_out(shard: Shard, rng: np.random.Generator, share_of_data: float) -> HeldOut:
    return HeldOut.of(shard.data, rng, share_of_data)


def _rated(shard: Shard, held: HeldOut | None) -> Rated:
    return Rated.wholly(shard.data) if held is None else Rated(shard.data, ~held.pairs)


def _floor_predictions(rated: Rated, held: HeldOut, floor: BiasState) -> Floats:
    return rated.predict(floor, held.user, held.item)


def _part(shard: Shard, raters: tuple[Raters, ...], *users: Users) -> RatingPart:
    return RatingPart(shard.data.n_guests, users, raters)


def _itself(part: RatingPart) -> RatingPart:
    return part
