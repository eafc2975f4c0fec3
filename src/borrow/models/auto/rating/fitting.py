"""Which chains to run, and which to believe."""

from dataclasses import replace

import numpy as np

from borrow.data.signals import Signals
from borrow.models.auto.rating.descriptions import Descriptions
from borrow.models.auto.rating.run import Run
from borrow.models.auto.rating.settings import BUDGETS, RatingSettings
from borrow.models.auto.rating.state import RatingState
from borrow.models.base import Context
from borrow.models.classic.biases import Biases, BiasSettings
from borrow.models.held_out_ratings import HeldOut


def learn_ratings(data: Signals, settings: RatingSettings, context: Context) -> RatingState:
    held = HeldOut.of(data, context.random("held-out ratings"))
    floor = Biases.learn(data, BiasSettings(), context)
    by_floor = held.by_floor(held.hidden_from(data), context)
    runs = _trials(data, held, settings, context) if floor.lowest < floor.highest else {}
    predicted = np.sum([share * run.predicted for run, share in runs.items()], axis=0)
    if not runs or held.clearly_prefers(by_floor, predicted):
        runs, predicted = {}, by_floor
    deviation = np.sum([share * run.deviation for run, share in runs.items()], axis=0)
    return RatingState(
        floor=floor,
        posteriors=tuple(run.finish(share) for run, share in runs.items()),
        shares=tuple(runs.values()),
        reach=held.reach(predicted, deviation) if runs else 0.0,
        held_out_users=len(np.unique(held.user)),
        held_out_rmse=(held.rmse(predicted), held.rmse(by_floor)) if len(held) else (),
    )


def _trials(data: Signals, held: HeldOut, settings: RatingSettings, context: Context) -> dict[Run, float]:
    """The chains that are worth finishing, and each one's share of the prediction."""
    described = Descriptions.of(held.hidden_from(data))
    first = Run(data, described, held, settings, context)
    if (plain := _without_risks(data)) is not None:
        plainly_described = Descriptions.of(held.hidden_from(plain))
        rival = Run(plain, plainly_described, held, settings, context)
        if held.clearly_prefers(rival.predicted, first.predicted):
            data, described, first = plain, plainly_described, rival
    scale = first.seen.target.scale
    has_levels = settings.rating_scale == "auto" and scale.cuts is not None and not scale.two_valued
    if not has_levels or len(first.seen) > BUDGETS[context.effort].most_to_blend:
        return {first: 1.0}
    linear = Run(data, described, held, settings.model_copy(update={"rating_scale": "linear"}), context)
    share = held.share_of(first.predicted, linear.predicted)
    return {run: part for run, part in ((first, share), (linear, 1 - share)) if part}


def _without_risks(data: Signals) -> Signals | None:
    """The data without the signals that a prior's penalty cannot silence; `None` if it has none.

    Other ratings pull on the factors directly. A review gives its own rating away, so it seems to say more
    about the next one than it does.
    """
    others = {name: rows for name, rows in data.interactions.items() if name != data.target_name}
    rated = [name for name, rows in others.items() if rows.rating is not None]
    if not rated and all(rows.text is None for rows in data.interactions.values()):
        return None
    kept = data.without(rated).interactions
    return replace(data, interactions={name: replace(rows, text=None) for name, rows in kept.items()})
