"""Typed requests and their results, on indices. `adapters/` converts frames and records to and from them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar, get_args

import numpy as np
import polars as pl

from borrow._utils.execution import Progress, Result, blocks, no_progress, parallel_map
from borrow.arrays import NONE, Floats, Indices, SparseRows
from borrow.data.dataset import Dataset
from borrow.data.ids import are_plain
from borrow.data.incremental.journal import Journal, spent_in
from borrow.errors import SettingError, check_choice
from borrow.models.base import Model, Task
from borrow.models.live import Ability, abilities
from borrow.models.queries import Lists, Queries, Relation
from borrow.recommender.fitting import Fitting
from borrow.recommender.histories import Histories, People
from borrow.recommender.lists.catalogue import Catalogue
from borrow.recommender.lists.explaining import Explainer, Reasons
from borrow.recommender.lists.limits import Limits
from borrow.recommender.lists.listing import Listed, Lister, later
from borrow.recommender.lists.mailing import Mailing
from borrow.recommender.lists.rules import Rules
from borrow.recommender.lists.selecting import Copies
from borrow.recommender.lists.unknown import Unknown
from borrow.recommender.probabilities import Probabilities, relative_chances
from borrow.rules.base import Users

Made = TypeVar("Made")

_TASKS: dict[Ability, Task] = {"recommend": "rank", "explain": "rank", "predict": "rate"}
_OTHER_MODEL = {"rank": "fit the default model", "rate": "fit the default model on a target with ratings"}
_CALLS = {"history": "serve from a history", "update": "be updated", "explain": "explain its lists"}
_LISTS_AT_ONCE = 1_024
_PLACES_AT_ONCE = 1 << 18


class ListRequest(NamedTuple):
    people: People | None
    """`None` for the anonymous list."""
    rules: Rules
    explain: bool = False
    ids: pl.Series | None = None
    """The users' ids, for rules that may name users whom the model does not know."""
    keeps_unknown: bool = True
    """Whether candidates that the model does not know end each list."""


class ListResult(NamedTuple):
    """The lists of some `rows` of a request."""

    rows: slice
    ids: pl.Series | None
    listed: Listed
    reasons: Reasons | None
    skipped: int = 0
    """The places of the earlier pages."""
    unknown: Unknown | None = None
    """The items whose indices lie beyond the catalogue."""
    probabilities: Floats | None = None
    """For each place, if they were asked for."""


class SimilarRequest(NamedTuple):
    items: Indices
    rules: Rules
    kind: Relation
    each: bool = False
    """A list for each item, in place of one for them all."""
    user: pl.Series | None = None
    """One id."""
    people: People | None = None
    """That user, if more is known of them than is stored."""


class Engine:
    """A fitted model with its data. Look-ups are built on first use, and no call changes a later result."""

    def __init__(
        self, model: Model[Any, Any], data: Dataset, fitting: Fitting, journal: Journal | None
    ) -> None:
        self.model = model
        self.data = data
        self.fitting = fitting
        self.abilities = abilities(type(model), fitting.tasks)
        self.catalogue = Catalogue(
            data, partial(relative_chances, model) if "rank" in fitting.tasks else None
        )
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

    def recommend(
        self,
        request: ListRequest,
        convert: Callable[[ListResult], Result],
        threads: int | None = 1,
        progress: Progress = no_progress,
    ) -> Iterator[Result]:
        """The lists in at least one batch, each converted on the thread that made it."""
        if request.people is not None:
            self.require("recommend")
        if request.explain:
            self.require("explain")
        rules = self._read_once(request.rules)
        limits = Limits.of(rules, self.catalogue, self.fitting.exclude)
        unknown = Unknown.of(rules, self.catalogue) if request.keeps_unknown else None
        asked = rules.probability is not None
        if asked:
            self.require("recommend")
        probabilities = Probabilities.of(self.model, rules.probability) if asked else None

        def finished(result: ListResult, queries: Queries) -> Result:
            if probabilities is not None:
                found = probabilities.of_lists(queries, result.listed.lists.items, result.listed.personal)
                result = result._replace(probabilities=found)
            return convert(self._explained(result, queries, limits) if request.explain else result)

        total = 1 if request.people is None else len(request.people.stored)
        return _in_batches(
            partial(self._lists, request, limits, unknown),
            lambda _, made: finished(*made),
            total,
            limits,
            threads,
            partial(progress, "Making lists"),
        )

    def similar(
        self,
        request: SimilarRequest,
        convert: Callable[[Indices, Lists], Result],
        threads: int | None = 1,
        progress: Progress = no_progress,
    ) -> Iterator[Result]:
        """Likewise. `convert` takes a batch's carts, one in each row, and their lists."""
        check_choice("kind", request.kind, get_args(Relation))
        if request.rules.probability is not None:
            raise SettingError("a probability is for a user's list or an audience; leave it out")
        limits = Limits.of(self._read_once(request.rules), self.catalogue, self.fitting.exclude)
        self.catalogue.require_known(request.items, "the call")
        known = request.items[request.items != NONE]
        distinct, first = np.unique(known, return_index=True)
        carts = known[np.sort(first), None] if request.each else distinct[None]

        user = None
        if (named := request.user) is not None:
            user = Users(
                self.histories.queries(request.people or self.histories.people(named, None)), lambda: named
            )

        def work(rows: slice, copies: Copies | None) -> Lists:
            lists = self.lister.for_carts(
                request.kind, SparseRows.of_lists(carts[rows]), limits, user, copies
            )
            return later(lists, limits.skipped)

        return _in_batches(
            work,
            lambda rows, lists: convert(carts[rows], lists),
            len(carts),
            limits,
            threads,
            partial(progress, "Finding similar items"),
        )

    def _read_once(self, rules: Rules) -> Rules:
        """With candidates, several steps read the lists of items, which may be files or iterators."""
        if rules.candidates is None:
            return rules
        lists = rules.item_lists.items()
        unread = {name: own for name, own in lists if not (are_plain(own) or isinstance(own, Mapping))}
        return rules.but(**{name: self.catalogue.table(own) for name, own in unread.items()})

    def _lists(
        self,
        request: ListRequest,
        limits: Limits,
        unknown: Unknown | None,
        rows: slice,
        copies: Copies | None,
    ) -> tuple[ListResult, Queries]:
        ids = None if request.ids is None else request.ids.slice(rows.start, rows.stop - rows.start)
        if request.people is None:
            users = self.lister.nobody(1)
            listed = self.lister.for_nobody(users, limits)
        else:
            people = request.people.some(rows)
            queries = self.histories.queries(people)
            users = Users(queries, lambda: self._stored_ids(people.stored) if ids is None else ids)
            listed = self.lister.for_users(users, limits, copies)
        if unknown is not None:
            end = limits.skipped + limits.page_length
            listed = unknown.appended(listed, users.ids(), end, len(self.catalogue))
        return ListResult(
            rows, ids, listed.after(limits.skipped), None, limits.skipped, unknown
        ), users.queries

    def _explained(self, result: ListResult, queries: Queries, limits: Limits) -> ListResult:
        new, listed = limits.reserved[0] if limits.reserved else None, result.listed
        reasons = self.explainer.reasons(queries, listed.personal, listed.lists.items, limits.exclude, new)
        return result._replace(reasons=reasons)

    def _stored_ids(self, users: Indices) -> pl.Series:
        return self.data.ids.users.ids.gather(pl.Series(users).replace(NONE, None))


def _in_batches(
    make: Callable[[slice, Copies | None], Made],
    convert: Callable[[slice, Made], Result],
    total: int,
    limits: Limits,
    threads: int | None,
    progress: Callable[[int, int], None],
) -> Iterator[Result]:
    mailing = Mailing(limits.max_per_item, total, len(limits.allowed)) if limits.max_per_item else None

    def work(rows: slice) -> Result:
        with mailing.batch(rows) if mailing else nullcontext():
            made = make(rows, partial(mailing.copies_left, rows) if mailing else None)
        return convert(rows, made)

    # At least one, so that even no users give a frame with the right columns.
    size = min(_LISTS_AT_ONCE, _PLACES_AT_ONCE // max(limits.k, limits.depth) + 1)
    batches = blocks(total, size) or [slice(0, 0)]
    progress(0, total)
    for rows, result in zip(batches, parallel_map(work, batches, threads), strict=True):
        yield result
        progress(rows.stop, total)
