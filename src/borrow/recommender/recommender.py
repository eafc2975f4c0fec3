"""A fitted model with the data's ids: what `borrow.fit` and `borrow.load` return."""

import os
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import IO, Any, Self
from uuid import uuid4

import polars as pl

from borrow._utils.execution import Progress, blas_threads, local_executor, no_progress, thread_count
from borrow._utils.files import PathLike, locked
from borrow.arrays import Indices
from borrow.data.dataset import Dataset
from borrow.data.incremental.batches import Batch, Tables
from borrow.data.incremental.journal import Journal
from borrow.data.parsing.requests import read_pairs
from borrow.data.tables import Source
from borrow.errors import BorrowError, ModelFileError, SettingError
from borrow.models.base import Context, Device, Effort, Model
from borrow.models.footprint import check_fit
from borrow.models.live import Ability
from borrow.models.propensity import GivesPropensity
from borrow.models.queries import Exclude, Lists, Relation
from borrow.models.registry import model_type
from borrow.models.training.holdout import default_exclude, repeat_share
from borrow.models.training.validation import validate_ranking
from borrow.models.trends import validated_days
from borrow.recommender import saving
from borrow.recommender.adapters import frames, records
from borrow.recommender.adapters.audiences import audience_frames
from borrow.recommender.adapters.frames import Named
from borrow.recommender.adapters.pending import Contents, Pending
from borrow.recommender.adapters.requests import Requests
from borrow.recommender.audiences import USERS, AudienceRequest
from borrow.recommender.engine import Engine, ListRequest
from borrow.recommender.fitting import Fitting, TaskOption, check_options, tasks_for
from borrow.recommender.histories import History, People
from borrow.recommender.lists.rules import Rules
from borrow.recommender.probabilities import Duration
from borrow.recommender.replacing import check_replacement
from borrow.recommender.updating import Update, refit_due, updated
from borrow.recommender.vectors import Vectors, vectors_of
from borrow.storage import checksum_of
from borrow.storage.update_log import entries_beside, trim_beside


class Recommender:
    """A fitted model that takes and returns the data's own ids. It never changes, so threads may share it."""

    last_update: Update | None = None
    """What the call of `update` that made this one did."""
    pending: Pending | None = None
    """In a server, the logged events that `requests` answers with."""

    def __init__(
        self,
        model: Model[Any, Any],
        data: Dataset,
        fitting: Fitting,
        journal: Journal | None = None,
        checksum: str | None = None,
    ) -> None:
        self.model = model
        self.data = data
        self.fitting = fitting
        self.engine = Engine(model, data, fitting, journal)
        self._versions: dict[str, str | None] = {}
        """Of each file, as this model or one that it was updated from last loaded or saved it."""
        self._is_new_fit = True
        self._checksum = checksum

    @classmethod
    def fit(
        cls,
        data: Dataset,
        model: str | type[Model[Any, Any]] = "auto",
        settings: Mapping[str, object] | None = None,
        task: TaskOption | None = None,
        effort: Effort = "normal",
        exclude: Exclude | None = None,
        seed: int = 0,
        threads: int | None = None,
        progress: Progress = no_progress,
        validate: bool = True,
        device: Device = "auto",
    ) -> Self:
        """See `borrow.fit`. Without `validate`, scores that would only be reported are not measured."""
        signals = data.signals
        kind = model_type(model)
        if data.reading.text_model and "text_model" in kind.settings_type().model_fields:
            settings = {"text_model": data.reading.text_model.name, **(settings or {})}
        parsed = kind.settings_type().parse(kind.name, settings or {})
        tasks = tasks_for(task, kind, signals)
        check_options(effort, seed, exclude, device)
        exclude = exclude or default_exclude(signals)
        threads = thread_count(threads)
        with blas_threads(1), local_executor(threads) as executor:
            context = Context(frozenset(tasks), effort, exclude, seed, threads, executor, progress, device)
            check_fit(kind.name, signals, kind.memory_needed(kind.usable(signals), parsed, context))
            learned = kind.fit(signals, parsed, context)
            validation = learned.validation
            if validate and "rank" in tasks and not kind.validates:
                validation += validate_ranking(kind, signals, parsed, context)
        fitting = Fitting(
            model=kind.name,
            tasks=tasks,
            effort=effort,
            seed=seed,
            exclude=exclude,
            repeat_share=repeat_share(signals),
            validation=validation,
            recent_days=validated_days(signals),
        )
        return cls(learned, data, fitting)

    def save(self, path: PathLike | IO[bytes], *, overwrite: bool = False) -> None:
        """Write one file, whole or not at all. It holds users' histories, so it is as private as its inputs.

        A loaded or updated model does not replace its own file if another writer has changed that meanwhile,
        and a new fit does not replace a model of the same source that has over twice its rows or users,
        unless `overwrite` is set. `path` may also be a binary file object, which is left open.
        """
        if not isinstance(path, str | os.PathLike):
            with saving.copied_to(path) as draft:
                self._checksum = saving.write(draft, self.model, self.data, self.fitting, self.engine.journal)
            return
        with locked(path):
            changed = any(self._versions.get(name, now) != now for name, now in saving.versions(path).items())
            if changed and Path(path).exists() and not (overwrite or self._is_new_fit):
                raise BorrowError(
                    f"{path} was replaced since this model was read from it or saved to it; "
                    "load it and update it again, or discard that change with overwrite=True"
                )
            if self._is_new_fit and not overwrite:
                check_replacement(path, self.data)
            self._checksum = saving.write(path, self.model, self.data, self.fitting, self.engine.journal)
            self._versions = self._versions | saving.versions(path)
            try:
                trim_beside(path, self.engine.journal.logged)
            except ModelFileError as error:  # the file says which entries it holds, so none counts twice
                warnings.warn(str(error).partition("; ")[0], stacklevel=2)

    @classmethod
    def load(cls, path: PathLike | IO[bytes], *, logged: bool = True) -> Self:
        """With `logged`, it takes in the events that a server has accepted and that the file lacks."""
        if not isinstance(path, str | os.PathLike):
            with saving.copied_from(path) as copy:
                return cls(*saving.read(copy, called="the file object"))
        versions = saving.versions(path)  # first, so that a replacement meanwhile counts as a change
        # Before the file too, as entries leave the log once a later file has them.
        entries = entries_beside(path) if logged else []
        loaded = cls(*saving.read(path))
        loaded._versions, loaded._is_new_fit = versions, False
        if not entries:
            return loaded
        (pending := Pending(loaded.engine)).extend(entries)
        for note in (contents := pending.contents()).notes:
            warnings.warn(note, stacklevel=3)
        return loaded.with_logged(contents)

    def with_logged(self, contents: Contents, threads: int | None = None) -> Self:
        """Updated with entries of the update log, whose place there it records."""
        if contents.position == self.engine.journal.logged:
            return self
        tables = records.tables_of(self.engine, contents.rows, (), ())
        new = self.update(tables or None, key=uuid4().hex, threads=threads)
        journal = replace(new.engine.journal.with_keys(contents.keys), logged=contents.position)
        return self._successor(new.model, new.data, journal, new.last_update)

    @property
    def id(self) -> str:
        """Names this model in answers: the start of its file's checksum."""
        if self._checksum is None:
            self._checksum = checksum_of(
                **saving.parts(self.model, self.data, self.fitting, self.engine.journal)
            )
        return saving.model_id(self._checksum)

    @property
    def exclude(self) -> Exclude:
        """The rule that lists follow unless another is named."""
        return self.fitting.exclude

    @property
    def abilities(self) -> tuple[Ability, ...]:
        return self.engine.abilities

    @property
    def unused_signals(self) -> list[str]:
        """The signals of the data that this kind of model cannot take."""
        used = {*self.model.data.kinds, *self.data.signals.negative}
        return [name for name in self.data.signals.kinds if name not in used]

    @property
    def recent_days(self) -> int | None:
        """The validated window of the fallback and the anonymous list, or `None` for all time."""
        return self.engine.lister.recent_days

    @property
    def horizon(self) -> timedelta | None:
        """The time that probabilities were calibrated for, or `None` if the model has none."""
        if "recommend" not in self.abilities or not isinstance(self.model, GivesPropensity):
            return None
        horizon = self.model.propensity().horizon
        return None if horizon is None else timedelta(seconds=horizon.seconds)

    @property
    def refit_due(self) -> str | None:
        """Why updates have changed so much that the model should be fitted again, if they have."""
        return refit_due(self.engine.journal, self.data)

    @property
    def requests(self) -> Requests[Self]:
        """The same answers for one request at a time, in plain Python values."""
        return Requests(self.engine, self.update, self.id, self.pending)

    def summary(self) -> dict[str, Any]:
        facts = asdict(self.fitting)
        settings = self.model.settings.model_dump(mode="json")
        live = {"abilities": self.abilities, "refit_due": self.refit_due}
        return {"name": facts.pop("model"), "settings": settings, **facts, **live}

    def __repr__(self) -> str:
        users, items = len(self.data.ids.users), len(self.data.ids.items)
        return (
            f"<Recommender {self.model.name!r}: {users:,} users, {items:,} items, exclude={self.exclude!r}>"
        )

    def recommend(
        self,
        users: Named | None = None,
        k: int | None = None,
        *,
        history: Tables | History | None = None,
        anonymous: bool = False,
        explain: bool = False,
        wide: bool = False,
        threads: int | None = None,
        **rules: Any,
    ) -> pl.DataFrame:
        """A list for each user: user, item, rank, score, source, then title and is_repeat where they apply.

        A user of whom nothing is known gets what is trending, with the source `fallback`.

        Args:
            users: One id, several, or a table of them. By default those of `history`, or else everyone.
            k: The length of a list: 10, or as many as there are `candidates`.
            history: Rows of new users, or fresh rows to go on top of stored ones. The model does not change.
            anonymous: One list for a visitor of whom nothing is known, without a user column.
            explain: Add `reason`, `because`, and a column `from_SIGNAL` for each signal.
            wide: One row a user, with the columns `item_1`, `title_1`, `reason_1`, `item_2` and so on.
            **rules: The other fields of `Rules`.
        """
        checked = Rules.of(k, **rules)
        return pl.concat(
            self.batches(
                users, checked, threads, history=history, anonymous=anonymous, explain=explain, wide=wide
            )
        )

    def batches(
        self,
        users: Named | None,
        rules: Rules,
        threads: int | None = None,
        progress: Progress = no_progress,
        *,
        history: Tables | History | None = None,
        anonymous: bool = False,
        explain: bool = False,
        wide: bool = False,
    ) -> Iterator[pl.DataFrame]:
        """The rows of `recommend`, a batch of users at a time, so that memory stays flat."""
        if anonymous and not (users is None and history is None):
            raise SettingError(
                "an anonymous list is for nobody in particular; leave out the users and history"
            )
        if anonymous:
            request = ListRequest(people=None, rules=rules, explain=explain)
        else:
            request = frames.list_request(self.engine, users, self._read(history, users), rules, explain)
        return self.engine.recommend(
            request, partial(frames.list_frame, self.engine, wide), threads, progress
        )

    def lists(
        self, users: Indices, rules: Rules, threads: int | None = None, ids: pl.Series | None = None
    ) -> Iterator[tuple[Indices, Lists]]:
        """Lists of item indices for user indices, in at least one batch. `ids` are as in `ListRequest`."""
        request = ListRequest(
            people=People(users), rules=rules.but(probability=None), ids=ids, keeps_unknown=False
        )
        return self.engine.recommend(
            request, lambda result: (users[result.rows], result.listed.lists), threads
        )

    def predict(
        self, pairs: Source, threads: int | None = None, *, history: Tables | History | None = None
    ) -> pl.DataFrame:
        """The pairs in their order, then the predicted rating, an 80% interval and the source.

        `pairs` has user and item columns, and may have a timestamp and a domain. For like/dislike the
        prediction is a probability. The source is `fallback` where nothing is known of the user or the item.
        `history` is as in `recommend`.
        """
        self.engine.require("predict")
        asked = read_pairs(pairs, self.data.reading.roles, self.data.reading.conventions)
        return frames.predictions(self.engine, asked, self._read(history), threads)

    def similar(
        self,
        items: Named | None = None,
        k: int | None = None,
        *,
        kind: Relation = "together",
        each: bool = False,
        user: str | int | None = None,
        threads: int | None = None,
        **rules: Any,
    ) -> pl.DataFrame:
        """Items that are taken `together` with some items, or are `alike`: item, rank, score, source, title.

        Several `items` are a cart with one list. With `each`, or for the whole catalogue if none is named,
        every item gets a list of its own and is named in a first column, `similar_to`. With a `user`, the
        lists lean towards that user's taste and follow the rules about what they have.
        """
        return pl.concat(self.similar_batches(items, Rules.of(k, **rules), kind, each, threads, user=user))

    def similar_batches(
        self,
        items: Named | None,
        rules: Rules,
        kind: Relation = "together",
        each: bool = False,
        threads: int | None = None,
        progress: Progress = no_progress,
        *,
        user: str | int | None = None,
    ) -> Iterator[pl.DataFrame]:
        """The rows of `similar`, a batch of items at a time."""
        request = frames.similar_request(self.engine, items, rules, kind, each, user)
        return self.engine.similar(
            request, partial(frames.similar_frame, self.engine, request), threads, progress
        )

    def audience(
        self,
        items: Named,
        k: int = USERS,
        *,
        together: bool = False,
        within: Duration | None = None,
        exclude: Exclude | None = None,
        not_within: Duration | None = None,
        threads: int | None = None,
        progress: Progress = no_progress,
    ) -> pl.DataFrame:
        """For each item, the `k` users likeliest to take it: item, user, rank, score.

        Args:
            items: One id, several, or a table of them.
            together: One audience, without an item column, for taking any of the items.
            within: The time that a score is a probability for, such as `30d`. By default, `horizon`.
            exclude: Leave out the users who have the item in the `target`, in `all` signals, or `none`.
            not_within: Leave out those who took it this recently.
        """
        found = self.data.ids.items.index(frames.named_ids(items, "item", self.data))
        request = AudienceRequest.of(found, k, together, within, exclude, not_within)
        return pl.concat(audience_frames(self.engine, request, threads, progress))

    def vectors(
        self, dimensions: int = 64, *, threads: int | None = None, progress: Progress = no_progress
    ) -> Vectors:
        """Item and user vectors whose dot products follow the default lists, and how closely they do."""
        return vectors_of(self.engine, dimensions, threads, progress)

    def read_history(
        self, tables: Tables, target: str | None = None, user: str | int | None = None
    ) -> History:
        """Read tables once for several calls, or to have their `notes` in place of warnings.

        A table without a user column holds the rows of `user`.
        """
        self.engine.require("history")
        with (batch := Batch.read(tables, self.data, target, user=user)).locating():
            return self.engine.histories.read(batch)

    def update(
        self,
        tables: Tables | None = None,
        *,
        forget: Named = (),
        missing_ok: bool = False,
        key: str | None = None,
        target: str | None = None,
        threads: int | None = None,
        progress: Progress = no_progress,
    ) -> Self:
        """A new recommender that has also seen `tables`. Its `last_update` says what changed.

        Args:
            tables: New rows, users, items, attributes and links. What the model already holds counts once.
            forget: Users to remove, with their ids, rows, attributes and links. A model that cannot be
                updated is fitted again without them.
            missing_ok: Skip users to forget whom the model does not hold, which is otherwise an error.
            key: An idempotency key. An update that repeats it is a retry, and changes nothing.
            target: The log's name for the target, if the model's has none.
        """
        if tables is not None:
            self.engine.require("update")
        batch = Batch.read(tables, self.data, target, same_roles=True)
        gone = frames.named_ids(forget, "user", self.data)
        with batch.locating():
            model, data, journal, update = updated(
                self.engine, batch, gone, missing_ok, key, threads, progress
            )
        return self._successor(model, data, journal, update)

    def _successor(
        self, model: Model[Any, Any], data: Dataset, journal: Journal, update: Update | None
    ) -> Self:
        recommender = type(self)(model, data, self.fitting, journal)
        recommender.last_update = update
        recommender._versions, recommender._is_new_fit = self._versions, False
        return recommender

    def _read(self, history: Tables | History | None, users: Named | None = None) -> History | None:
        if isinstance(history, History) and history.data is not self.data:
            raise SettingError("this history was read for another model; read it again with this one")
        if history is None or isinstance(history, History):
            return history
        user = users[0] if isinstance(users, list | tuple) and len(users) == 1 else users
        read = self.read_history(history, user=user if isinstance(user, str | int) else None)
        for note in read.notes:
            warnings.warn(note, stacklevel=3)
        return read
