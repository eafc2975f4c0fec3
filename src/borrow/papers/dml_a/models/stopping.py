"""Deciding how long DML trains, on ratings that are held out of every domain."""

from dataclasses import replace

import numpy as np

from borrow.data.signals import Signals
from borrow.models.base import Context, Validation
from borrow.models.biases import Biases
from borrow.models.held_out_ratings import HeldOut
from borrow.papers.common.training import Schedule
from borrow.papers.dml_a.models.dml import DmlSettings
from borrow.papers.dml_a.models.network import Attention, DualState
from borrow.papers.dml_a.models.training import Lessons, train_dual

_FEWEST_TO_VALIDATE = 10


def learn_dual(
    name: str, data: Signals, attention: Attention, settings: DmlSettings, context: Context
) -> DualState:
    lessons = Lessons.of(data)
    held = {} if settings.stopping == "none" else _held_out(lessons, data, context)
    if not held:
        return train_dual(f"Fitting {name}", lessons, attention, settings, context, Schedule(settings.epochs))
    rest = data
    for position, rows in held.items():
        rest = replace(rows.hidden_from(_aimed_at(rest, lessons, position)), target_name=data.target_name)

    def rmse(state: DualState, position: int) -> float:
        rows = held[position]
        return rows.rmse(state.ratings(position, rows.user, rows.item))

    def error(state: DualState) -> float:
        """In deviations, so that a domain on a wider scale does not decide alone."""
        return float(np.mean([rmse(state, position) / state.domains[position].spread for position in held]))

    schedule = Schedule(settings.epochs, settings.patience)
    state = train_dual(
        "Choosing when to stop", Lessons.of(rest), attention, settings, context, schedule, error
    )
    validation: tuple[Validation, ...] = ()
    if target := held.get(0):
        scores = {name: rmse(state, 0), Biases.name: target.rmse(target.by_floor(rest, context))}
        validation = (Validation("rate", "RMSE", scores, len(np.unique(target.user))),)
    if settings.stopping == "refit" and context.effort != "quick":
        state = train_dual(f"Fitting {name}", lessons, attention, settings, context, Schedule(state.epochs))
    return replace(state, validation=validation)


def _held_out(lessons: Lessons, data: Signals, context: Context) -> dict[int, HeldOut]:
    """By position, for the domains that have enough ratings."""
    drawn = {
        position: HeldOut.of(
            _aimed_at(data, lessons, position), context.random(f"held-out ratings {position}")
        )
        for position, domain in enumerate(lessons.domains)
        if domain.rated
    }
    return {position: rows for position, rows in drawn.items() if len(rows) >= _FEWEST_TO_VALIDATE}


def _aimed_at(data: Signals, lessons: Lessons, position: int) -> Signals:
    return replace(data, target_name=lessons.domains[position].signal)
