"""The runs of the DML-A study. Each trains once, or once for each domain, and is tested on both."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from borrow.arrays import Floats
from borrow.data.signals import Pairs, Signals
from borrow.metrics import Values
from borrow.papers.common.extras import require_torch
from borrow.papers.common.lab import Bench
from borrow.papers.common.scoring import Errors, fitted, predicted
from borrow.papers.dml_a.models.dml import DmlASettings
from borrow.papers.dml_a.models.network import DualState
from borrow.papers.dml_a.splits import Division, Parts, divide, turned


@dataclass(frozen=True)
class DualRun:
    division: Division
    settings: DmlASettings
    every_epoch: bool
    """Go on to the last epoch for the sake of the curves. The epoch that is chosen stays the same."""


@dataclass(frozen=True)
class RivalRun:
    division: Division
    model: str
    candidates: tuple[Mapping[str, object], ...]
    """The settings to choose among, for each domain."""
    alone: bool
    """Whether the other domain is withheld."""


@dataclass(frozen=True, eq=False)
class Tested:
    errors: tuple[Errors, ...]
    """In the target, then in the source."""
    choice: str
    """What was chosen: the epoch, or a rival's settings."""
    curves: Values | None = None
    """The test RMSE, by epoch and domain."""
    misfit: float | None = None


def dual(bench: Bench, run: DualRun) -> Tested:
    require_torch("dml-a")
    from borrow.papers.common.training import Schedule
    from borrow.papers.dml_a.models.training import Lessons, train_dual

    parts, settings = divide(bench.data, run.division, bench.seed), run.settings
    leaky = run.division.scenario == "paper"
    watch = _Watch(parts, parts.test if leaky else parts.validation, math.inf if leaky else settings.patience)
    schedule = Schedule(settings.epochs, None if run.every_epoch or leaky else settings.patience)
    context = bench.context(run.division.repeat)
    state = train_dual(
        "Training", Lessons.of(parts.train), settings.attention, settings, context, schedule, watch
    )
    misfit = state.misfits.get(run.division.source)
    return Tested(_errors(state, parts.test), f"epoch {state.epochs}", np.array(watch.curves), misfit)


@dataclass
class _Watch:
    """Records the test errors after each epoch, and tells the training loop those that decide."""

    parts: Parts
    deciding: tuple[Pairs, ...]
    patience: float
    curves: list[list[float]] = field(default_factory=list)
    _told: list[float] = field(default_factory=list)

    def __call__(self, state: DualState) -> float:
        self.curves.append([each["rmse"] for each in _errors(state, self.parts.test)])
        if self._told and len(self._told) - 1 - np.argmin(self._told) >= self.patience:
            return self._told[-1]  # an ordinary run has stopped by now, so no later epoch may win
        errors = zip(_errors(state, self.deciding), state.domains, strict=True)
        self._told.append(
            float(np.mean([each["rmse"] / domain.spread for each, domain in errors if each.pairs]))
        )
        return self._told[-1]


def rival(bench: Bench, run: RivalRun) -> Tested:
    parts = divide(bench.data, run.division, bench.seed)
    deciding = parts.test if run.division.scenario == "paper" else parts.validation
    errors, choices = [], []
    for train, decides, test in zip((parts.train, turned(parts.train)), deciding, parts.test, strict=True):
        model, settings = _best(bench, run, train.without(train.kinds) if run.alone else train, decides)
        errors.append(_against(test, predicted(model, test)))
        choices.append(" ".join(f"{key}={value}" for key, value in settings.items()))
    return Tested(tuple(errors), "; ".join(filter(None, choices)))


def _best(bench: Bench, run: RivalRun, train: Signals, deciding: Pairs) -> tuple[Any, Mapping[str, object]]:
    context = bench.context(run.division.repeat)
    models = ((fitted(run.model, settings, train, context), settings) for settings in run.candidates)
    if len(run.candidates) == 1 or not len(deciding):
        return next(models)
    return min(models, key=lambda tried: _against(deciding, predicted(tried[0], deciding))["rmse"])


def _errors(state: DualState, domains: tuple[Pairs, ...]) -> tuple[Errors, ...]:
    return tuple(
        _against(pairs, state.ratings(position, pairs.user, pairs.item))
        for position, pairs in enumerate(domains)
    )


def _against(pairs: Pairs, prediction: Floats) -> Errors:
    assert pairs.rating is not None
    return Errors.of(pairs.user, pairs.rating, prediction)
