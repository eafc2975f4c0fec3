"""One way to train every method that improves its factors round by round."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Annotated, TypeVar

import numpy as np
from pydantic import Field

from borrow.arrays import Floats
from borrow.data.signals import Signals
from borrow.errors import SettingError
from borrow.models.base import Context, Model, Validation
from borrow.models.biases import Biases
from borrow.models.held_out_ratings import HeldOut
from borrow.models.queries import Queries, QueryPairs
from borrow.models.settings import Settings
from borrow.papers.crcrcf.baselines.evidence import Evidence, Factors

_FEWEST_TO_VALIDATE = 20
_LEAST_GAIN = 1e-4


class RoundSettings(Settings):
    rounds: Annotated[int, Field(ge=1)] = 100
    """The most passes over the data."""
    patience: Annotated[int, Field(ge=0)] = 8
    """Stop after this many rounds without gain on held-out ratings. 0 holds none out and runs every round."""


RoundSettingsT = TypeVar("RoundSettingsT", bound=RoundSettings)
Method = Callable[[Evidence, RoundSettingsT, np.random.Generator], Iterator[Factors]]
"""Yields the model after each round, for as long as it is asked to."""


@dataclass(frozen=True, eq=False)
class Trained:
    factors: Factors
    rounds: int
    held_out_rmse: dict[str, float] = field(default_factory=dict)
    held_out_users: int = 0

    def check(self, data: Signals) -> None:
        self.factors.check(data)


class Factorisation(Model[RoundSettingsT, Trained]):
    tasks = frozenset({"rate"})
    uses = frozenset({"ratings"})

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")  # a run that diverges is refused instead
    def train(
        cls, method: Method[RoundSettingsT], data: Signals, settings: RoundSettingsT, context: Context
    ) -> Trained:
        """Find the best number of rounds on held-out ratings, then run that many on all of them.

        With the effort `quick`, the model that was validated is kept instead.
        """

        def run(evidence: Evidence, rounds: int, step: str) -> Iterator[tuple[int, Factors]]:
            models = islice(method(evidence, settings, context.random(cls.name)), rounds)
            for done, factors in enumerate(models, 1):
                if not (np.isfinite(factors.users).all() and np.isfinite(factors.items).all()):
                    raise SettingError(
                        f"{cls.name} diverged in round {done}; lower its learning rate or its weights"
                    )
                context.progress(step, done, rounds)
                yield done, factors

        def on_everything(rounds: int) -> Factors:
            models = run(Evidence.of(data, context.executor), rounds, f"Fitting {cls.name}")
            return deque(models, maxlen=1).pop()[1]

        held = HeldOut.of(data, context.random("held-out ratings"))
        if not settings.patience or len(held) < _FEWEST_TO_VALIDATE:
            return Trained(on_everything(settings.rounds), settings.rounds)
        rest = held.hidden_from(data)
        hidden = held.keys(data)
        validating = run(
            Evidence.of(rest, context.executor, hidden), settings.rounds, "Choosing when to stop"
        )
        rmse, rounds, factors = _best(validating, held, settings.patience)
        if context.effort != "quick":
            factors = on_everything(rounds)
        scores = {cls.name: rmse, Biases.name: held.rmse(held.by_floor(rest, context))}
        return Trained(factors, rounds, scores, len(np.unique(held.user)))

    @property
    def validation(self) -> tuple[Validation, ...]:
        scores = self.state.held_out_rmse
        return (Validation("rate", "RMSE", scores, self.state.held_out_users),) if scores else ()

    def score_pairs(self, queries: Queries, pairs: QueryPairs) -> Floats:
        return self.state.factors.predict(queries.user[pairs.query], pairs.item)


def _best(models: Iterator[tuple[int, Factors]], held: HeldOut, patience: int) -> tuple[float, int, Factors]:
    scored = ((held.rmse(factors.predict(held.user, held.item)), done, factors) for done, factors in models)
    best = next(scored)
    for rmse, done, factors in scored:
        if rmse < best[0] * (1 - _LEAST_GAIN):
            best = rmse, done, factors
        elif done - best[1] >= patience:
            break
    return best
