"""Ranking models that train epoch by epoch, and stop where their lists are best on held-out rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self, TypeVar

import numpy as np
from pydantic import Field

from borrow.arrays import Indices, SparseRows
from borrow.data.signals import Signals
from borrow.execution import Executor, blocks
from borrow.metrics import Values, find_hits, ndcg
from borrow.models.base import Context, Model, Validation
from borrow.models.holdout import Holdout, hold_out
from borrow.models.queries import Eligible, Exclude, Queries
from borrow.models.settings import Settings
from borrow.models.validation import Contest, K, TopK, judged

_MOST_USERS = 4_000
_FEWEST_USERS = 20
_USERS_A_BLOCK = 512
_EPOCHS_UNWATCHED = 30

Epochs = Annotated[int, Field(ge=1)]


class StoppingSettings(Settings):
    epochs: Epochs = 1000
    """The most passes over the data."""
    stopping: Literal["refit", "validate", "none"] = "refit"
    """`validate` stops early on held-out rows; `refit` then trains on every row for as long, unless the
    effort is `quick`; `none` trains on every row for every epoch."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Stopped(ABC):
    stopped_at: dict[str, int]
    """The settings, such as `epochs`, that train for as long again."""
    validation: tuple[Validation, ...] = ()

    @abstractmethod
    def check(self, data: Signals) -> None:
        """As `State.check`."""


@dataclass(frozen=True, eq=False)
class Watch:
    """Held-out target rows, in blocks of users, on which lists of `k` are scored."""

    parts: list[tuple[Queries, Eligible, SparseRows]]
    k: int

    @classmethod
    def of(cls, holdout: Holdout, exclude: Exclude, users: Indices, k: int) -> Self:
        return cls([judged(holdout, exclude, users[part]) for part in blocks(len(users), _USERS_A_BLOCK)], k)

    def __len__(self) -> int:
        return sum(len(queries) for queries, _, _ in self.parts)

    def ndcg(self, top_k: TopK, executor: Executor) -> float:
        def score(part: tuple[Queries, Eligible, SparseRows]) -> Values:
            queries, eligible, truth = part
            return ndcg(find_hits(top_k(queries, eligible, self.k).items, truth), np.diff(truth.indptr))

        return float(np.concatenate(list(executor.map(score, self.parts))).mean())


SettingsT = TypeVar("SettingsT", bound=StoppingSettings)
StateT = TypeVar("StateT", bound=Stopped)


class StopsEarly(Model[SettingsT, StateT]):
    """A subclass implements `train`, and its `learn` calls `validated`."""

    tasks = frozenset({"rank"})
    validates = True

    @classmethod
    @abstractmethod
    def train(cls, data: Signals, settings: SettingsT, context: Context, watch: Watch | None) -> StateT:
        """The epoch that is best on `watch`, whose rows are not in `data`; or without one, the last."""

    @classmethod
    def validated(cls, data: Signals, settings: SettingsT, context: Context) -> StateT:
        if settings.stopping == "none":
            return cls.train(data, settings, context, None)
        rng = context.random("validation")
        holdout = hold_out(data, context.exclude, _MOST_USERS, rng)
        users = rng.permutation(holdout.users[context.exclude])[:_MOST_USERS]
        watch = Watch.of(holdout, context.exclude, users, K)
        if len(watch) < _FEWEST_USERS:
            brief = settings.model_copy(update={"epochs": min(settings.epochs, _EPOCHS_UNWATCHED)})
            return cls.train(data, brief, context, None)
        state = cls.train(holdout.train, settings, context, watch)
        contest = Contest.of(
            cls.name, cls(settings, state, holdout.train).top_k, holdout, context.exclude, users
        )
        if settings.stopping == "refit" and context.effort != "quick":
            state = cls.train(data, settings.model_copy(update=state.stopped_at), context, None)
        return replace(state, validation=contest.validation())

    @property
    def validation(self) -> tuple[Validation, ...]:
        return self.state.validation
