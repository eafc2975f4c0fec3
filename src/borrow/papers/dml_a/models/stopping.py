"""Deciding how long DML trains, on ratings that are held out of every domain."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from borrow.data.signals import Signals
from borrow.models.base import Context, Validation
from borrow.models.training.early_stopping import Schedule, Trained, TrainingSet, fit_with_early_stopping
from borrow.models.training.held_out_ratings import HeldOut
from borrow.models.training.validators import RmseValidator
from borrow.papers.dml_a.domains import domains_of
from borrow.papers.dml_a.models.network import Attention, DualState
from borrow.papers.dml_a.models.settings import DmlSettings
from borrow.papers.dml_a.models.training import DomainRatings, train_dual

_FEWEST_TO_VALIDATE = 10


@dataclass(frozen=True, eq=False)
class DomainValidator:
    train: Signals
    held: dict[int, HeldOut]
    """By position, for the domains that have enough ratings."""
    context: Context

    @classmethod
    def of(cls, data: Signals, context: Context) -> Self:
        rest, held = data, {}
        for position, domain in enumerate(domains_of(data)):
            if domain.rated:
                rest = replace(rest, target_name=domain.signal)
                rows = HeldOut.of(rest, context.random(f"held-out ratings {position}"))
                if len(rows) >= _FEWEST_TO_VALIDATE:
                    rest, held[position] = rows.hidden_from(rest), rows
        return cls(replace(rest, target_name=data.target_name), held, context)

    def __len__(self) -> int:
        return sum(map(len, self.held.values()))

    def error(self, state: DualState) -> float:
        """In standard deviations, so that a domain on a wider scale does not decide alone."""
        errors = [
            rows.rmse(state.ratings(position, rows.user, rows.item)) / state.domains[position].spread
            for position, rows in self.held.items()
        ]
        return float(np.mean(errors))

    def compare(self, name: str, state: DualState) -> tuple[Validation, ...]:
        if 0 not in self.held:
            return ()
        return RmseValidator(self.train, self.held[0], self.context).compare(name, partial(state.ratings, 0))


def learn_dual(
    name: str, data: Signals, attention: Attention, settings: DmlSettings, context: Context
) -> DualState:
    def train(training: TrainingSet[DomainValidator]) -> Trained[DualState, DualState]:
        validator = training.validator
        step = f"{'Validating' if validator else 'Fitting'} {name}"
        schedule = Schedule(min(settings.epochs, training.most_epochs), settings.patience)
        error = validator.error if validator else None
        state = train_dual(
            step, DomainRatings.of(training.data), attention, settings, context, schedule, error
        )
        return Trained(state, state, lambda: train(TrainingSet(data, None, state.epochs)).state)

    state, validation = fit_with_early_stopping(
        name, train, data, DomainValidator.of, context, stopping=settings.stopping, fewest=_FEWEST_TO_VALIDATE
    )
    return replace(state, validation=validation)
