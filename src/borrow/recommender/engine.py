"""A fitted model at work on indices. Frames and plain requests are two ways of talking to it."""

from dataclasses import replace
from functools import cached_property
from typing import Any, get_args

import numpy as np
import polars as pl

from borrow.arrays import NONE, Indices, SparseRows
from borrow.data.dataset import Dataset
from borrow.data.incremental.journal import Journal, spent_in
from borrow.errors import SettingError, check_choice
from borrow.models.base import Model, Task
from borrow.models.live import Ability, abilities
from borrow.models.queries import Lists, Relation
from borrow.recommender.catalogue import Catalogue
from borrow.recommender.explaining import Explainer, Reason
from borrow.recommender.fitting import Fitting
from borrow.recommender.histories import Histories, People
from borrow.recommender.limits import Limits
from borrow.recommender.listing import Listed, Lister
from borrow.recommender.rules import Rules
from borrow.rules.base import Users

_TASKS: dict[Ability, Task] = {"recommend": "rank", "explain": "rank", "predict": "rate"}
_OTHER_MODEL = {"rank": "fit the default model", "rate": "fit the default model on a target with ratings"}
_CALLS = {"history": "serve from a history", "update": "be updated", "explain": "explain its lists"}


class Engine:
    """Everything is built on first use, and nothing that a call does changes an answer."""

    def __init__(
        self, model: Model[Any, Any], data: Dataset, fitting: Fitting, journal: Journal | None
    ) -> None:
        self.model = model
        self.data = data
        self.fitting = fitting
        self.abilities = abilities(type(model), fitting.tasks)
        self.catalogue = Catalogue(data)
        self.lister = Lister(model, data.signals, None if data.signals.end is None else fitting.recent_days)
        self._journal = journal

    @cached_property
    def journal(self) -> Journal:
        return self._journal or Journal.of(self.data)

    @cached_property
    def histories(self) -> Histories:
        return Histories(self.data, spent_in(self.data) if self._journal is None else self._journal.spent)

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.lister, self.catalogue)

    def require(self, ability: Ability) -> None:
        if ability in self.abilities:
            return
        if (task := _TASKS.get(ability)) is not None and task not in self.fitting.tasks:
            possible = task in self.model.tasks and (
                task == "rank" or self.model.data.target.rating is not None
            )
            fix = "fit it again with the task 'both'" if possible else _OTHER_MODEL[task]
            raise SettingError(f"this model was not fitted to {task}, so it cannot {ability}; {fix}")
        fix = "fit it again on all the rows, or fit" if ability != "explain" else "fit"
        raise SettingError(
            f"{self.model.name} cannot {_CALLS[ability]}; {fix} a model that can: `borrow models` shows which"
        )

    def limits(self, rules: Rules) -> Limits:
        return Limits.of(rules, self.catalogue, self.fitting.exclude)

    def lists(
        self, people: People | None, limits: Limits, explain: bool = False, ids: pl.Series | None = None
    ) -> tuple[Listed, list[Reason]]:
        """For nobody, the home page's list. The reasons are those of every filled place, list by list.

        `ids` are the people's, for rules that may name users whom the model does not know.
        """
        if people is None:
            listed = self.lister.for_nobody(limits)
            return listed, self.explainer.reasons(
                None, listed.lists.items[0], limits.exclude
            ) if explain else []
        queries = self.histories.queries(people)
        users = Users(queries, lambda: self._stored_ids(people.stored) if ids is None else ids)
        listed, reasons = self.lister.for_users(users, limits), []
        for row in range(len(queries) if explain else 0):
            query = queries[row : row + 1] if listed.personal[row] else None
            reasons += self.explainer.reasons(query, listed.lists.items[row], limits.exclude)
        return listed, reasons

    def _stored_ids(self, users: Indices) -> pl.Series:
        return self.data.ids.users.ids.gather(pl.Series(users).replace(NONE, None))

    def similar(self, kind: Relation, carts: Indices, limits: Limits) -> Lists:
        """Each row of `carts` holds distinct items, and perhaps `NONE`."""
        check_choice("kind", kind, get_args(Relation))
        return self.lister.for_carts(kind, SparseRows.of_lists(carts), replace(limits, max_repeats=None))

    def cart(self, items: Indices) -> Indices:
        """The one row of a cart."""
        self.catalogue.require_known(items, "the call")
        return np.unique(items[items != NONE])[None]
