"""A fitted model with the data's ids: what `borrow.fit` and `borrow.load` return."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from datetime import timedelta
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self, get_args

import numpy as np
import polars as pl

from borrow.arrays import NONE, Indices, Mask, require
from borrow.data.dataset import Dataset
from borrow.data.ids import Ids
from borrow.data.questions import read_ids, read_pairs
from borrow.data.reading import Reading
from borrow.data.signals import Signals
from borrow.errors import DataError, SettingError, check_choice, check_seed
from borrow.execution import Progress, Result, blas_threads, blocks, local_executor, no_progress, thread_count
from borrow.files import PathLike
from borrow.models.base import Context, Device, Effort, GivesIntervals, Model, Task, Validation
from borrow.models.classic.floors import Trending, TrendSettings
from borrow.models.holdout import default_exclude, repeat_share
from borrow.models.queries import Eligible, Exclude, Lists, Queries, QueryPairs
from borrow.models.registry import model_type
from borrow.models.validation import validate_ranking
from borrow.recommender.frames import as_known, item_titles, list_frame, prediction_frame
from borrow.recommender.rules import Rules, are_repeats, without_later_repeats
from borrow.recommender.tasks import TaskOption, tasks_for
from borrow.storage import open_model_file, write_model_file

if TYPE_CHECKING:
    from borrow.data.tables import Source

_USERS_AT_ONCE = 1_024
_PLACES_AT_ONCE = 1 << 18
_PAIRS_AT_ONCE = 1 << 15


@dataclass(frozen=True)
class Fitting:
    """How a model was fitted, and what that found."""

    model: str
    tasks: tuple[Task, ...]
    effort: Effort
    seed: int
    exclude: Exclude
    repeat_share: float
    validation: tuple[Validation, ...]


class Recommender:
    """A fitted model that speaks in the data's own ids. It never changes, so threads may share it."""

    def __init__(self, model: Model[Any, Any], data: Dataset, fitting: Fitting) -> None:
        self.model = model
        self.data = data
        self.fitting = fitting

    @classmethod
    def fit(
        cls,
        data: Dataset,
        model: str = "auto",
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
        kind = model_type(model)
        parsed = kind.settings_type().parse(model, settings or {})
        signals = data.signals
        tasks = tasks_for(task, kind, signals)
        check_choice("effort", effort, get_args(Effort))
        check_choice("device", device, get_args(Device))
        exclude = check_choice("exclude", exclude or default_exclude(signals), get_args(Exclude))
        check_seed(seed)
        threads = thread_count(threads)
        with blas_threads(1), local_executor(threads) as executor:
            context = Context(frozenset(tasks), effort, exclude, seed, threads, executor, progress, device)
            fitted = kind.fit(signals, parsed, context)
            validation = fitted.validation
            if validate and "rank" in tasks and not kind.validates:
                validation += validate_ranking(kind, signals, parsed, context)
        return cls(
            fitted, data, Fitting(model, tasks, effort, seed, exclude, repeat_share(signals), validation)
        )

    def save(self, path: PathLike) -> None:
        """Write one file, which holds users' histories. An existing file is replaced whole or not at all."""
        write_model_file(
            path,
            fitting=self.fitting,
            settings=self.model.settings.model_dump_json(),
            reading=self.data.reading,
            ids=self.data.ids,
            signals=self.data.signals,
            state=self.model.state,
        )

    @classmethod
    def load(cls, path: PathLike) -> Self:
        with open_model_file(path) as file:
            fitting, signals, ids = (
                file.part("fitting", Fitting),
                file.part("signals", Signals),
                file.part("ids", Ids),
            )
            signals.check()
            require(
                len(ids.users) == signals.n_known_users and len(ids.items) == signals.n_items,
                "ids are missing",
            )
            kind = model_type(fitting.model)
            settings = kind.settings_type().model_validate_json(file.part("settings", str))
            state, usable = file.part("state", kind.state_type()), kind.usable(signals)
            state.check(usable)
            data = Dataset.from_parts(signals, ids, file.part("reading", Reading))
        return cls(kind(settings, state, usable), data, fitting)

    @property
    def exclude(self) -> Exclude:
        """The rule that lists follow unless another is named."""
        return self.fitting.exclude

    @property
    def unused_signals(self) -> list[str]:
        """The signals of the data that this kind of model cannot take."""
        return [name for name in self.data.signals.kinds if name not in self.model.data.kinds]

    def summary(self) -> dict[str, Any]:
        facts = asdict(self.fitting)
        return {"name": facts.pop("model"), "settings": self.model.settings.model_dump(mode="json"), **facts}

    def __repr__(self) -> str:
        users, items = len(self.data.ids.users), len(self.data.ids.items)
        return (
            f"<Recommender {self.model.name!r}: {users:,} users, {items:,} items, exclude={self.exclude!r}>"
        )

    def recommend(
        self,
        users: "Source | Iterable[Any] | int | None" = None,
        k: int = 10,
        *,
        exclude: Exclude | None = None,
        max_repeats: int | None = None,
        allow: "Source | Iterable[Any] | None" = None,
        deny: "Source | Iterable[Any] | None" = None,
        active_within: str | timedelta | None = None,
        threads: int | None = None,
    ) -> pl.DataFrame:
        """A list for each of `users` (one id, several, or a table of them), or for everyone. See `Rules`.

        The columns are user, item, rank, score and source, then title and is_repeat where they apply.
        A user of whom nothing is known gets what is trending, with the source `fallback`.
        """
        rules = Rules(k, exclude, max_repeats, allow, deny, active_within)
        return pl.concat(
            self.batches([users] if isinstance(users, str | int | np.integer) else users, rules, threads)
        )

    def batches(
        self,
        users: "Source | Iterable[Any] | None",
        rules: Rules,
        threads: int | None = None,
        progress: Progress = no_progress,
    ) -> Iterator[pl.DataFrame]:
        """The rows of `recommend`, a batch of users at a time, so that memory stays flat."""
        known = self.data.ids.users
        if users is None:
            asked = known.ids.sort()
        else:
            asked = read_ids(users, "user", self.data.reading.roles, self.data.reading.conventions)
            asked = as_known(asked.drop_nulls().unique(maintain_order=True), known)
        done = 0
        for indices, lists in self.lists(known.index(asked), rules, threads):
            repeats = None
            if (rules.exclude or self.exclude) == "none":
                repeats = are_repeats(self.data.signals.target.of_users(indices), lists.items)
            personal = self._is_personal(indices)
            yield list_frame(
                asked.slice(done, len(indices)), lists, personal, repeats, self.data.ids, self._titles
            )
            done += len(indices)
            progress("Making lists", done, len(asked))

    def lists(
        self, users: Indices, rules: Rules, threads: int | None = None
    ) -> Iterator[tuple[Indices, Lists]]:
        """Lists of item indices for user indices, in at least one batch."""
        self._require("rank", "recommend")
        k = min(rules.k, self.data.signals.n_items)
        batches = [
            users[block] for block in blocks(len(users), min(_USERS_AT_ONCE, _PLACES_AT_ONCE // k + 1))
        ]
        work = partial(self._lists_of, rules, rules.allowed(self.data), k)
        yield from _spread(work, batches or [users], threads)

    def _lists_of(self, rules: Rules, allowed: Mask, k: int, users: Indices) -> tuple[Indices, Lists]:
        queries = Queries.of(self.data.signals, users)
        eligible = Eligible.under(rules.exclude or self.exclude, queries, allowed)
        lists = self._top_k(queries, eligible, k)
        if rules.max_repeats is not None and eligible.exclude == "none":
            lists = self._top_k(
                queries, without_later_repeats(eligible, queries, lists, rules.max_repeats), k
            )
        return users, lists

    def _top_k(self, queries: Queries, eligible: Eligible, k: int) -> Lists:
        served = self._is_personal(queries.user) | (not self.model.personal)
        if len(queries) and served.all():
            return self.model.top_k(queries, eligible, k)
        lists = Lists.empty(len(queries), k)
        for model, theirs in ((self.model, served), (self._fallback, ~served)):
            if len(chosen := np.flatnonzero(theirs).astype(np.int32)):
                lists.items[chosen], lists.scores[chosen] = model.top_k(queries[chosen], eligible[chosen], k)
        return lists

    def _is_personal(self, users: Indices) -> Mask:
        return np.asarray((users != NONE) & self.model.data.described_users[users] & self.model.personal)

    @cached_property
    def _fallback(self) -> Trending:
        return Trending.fit(self.data.signals, TrendSettings(), Context())

    @cached_property
    def _titles(self) -> pl.Series | None:
        return item_titles(self.data.signals)

    def predict(self, pairs: "Source", threads: int | None = None) -> pl.DataFrame:
        """The pairs in their order, then the predicted rating, an 80% interval and the source.

        `pairs` has user and item columns, and may have a timestamp. For a like/dislike target the prediction
        is a probability. The source is `fallback` where the model never saw the user or the item.
        """
        self._require("rate", "predict")
        asked = read_pairs(pairs, self.data.reading.roles, self.data.reading.conventions)
        if "domain" in asked.columns and (others := set(asked["domain"]) & self.data.ids.domains.keys()):
            raise DataError(
                f"the model predicts its target, not {min(others)!r}; fit one with that as the target"
            )
        user, item = self.data.ids.users.index(asked["user"]), self.data.ids.items.index(asked["item"])
        end = self.data.signals.end
        timed = "time" in asked.columns and end is not None
        time = asked["time"].fill_null(end).to_numpy(writable=True) if timed else None
        answers = np.empty((3 if isinstance(self.model, GivesIntervals) else 1, len(asked)), np.float32)

        def answer(rows: np.ndarray) -> None:
            users, query = np.unique(user[rows], return_inverse=True)
            queries = Queries.of(self.data.signals, users)
            batch = QueryPairs(query.astype(np.int32), item[rows], None if time is None else time[rows])
            answers[0, rows] = self.model.score_pairs(queries, batch)
            if isinstance(self.model, GivesIntervals):
                answers[1:, rows] = self.model.intervals(queries, batch)

        # Sorted by user, so that a history is gathered about once.
        by_user = np.argsort(user, kind="stable")
        batches = [by_user[block] for block in blocks(len(asked), _PAIRS_AT_ONCE)]
        list(_spread(answer, batches, threads))
        if (levels := self.data.signals.target.two_levels) is not None:
            answers = np.clip((answers - levels[0]) / (levels[1] - levels[0]), 0, 1)
        return prediction_frame(asked, answers, self._is_personal(user) & (item != NONE))

    def _require(self, task: Task, call: str) -> None:
        if task not in self.fitting.tasks:
            possible = task in self.model.tasks and (
                task == "rank" or self.data.signals.target.rating is not None
            )
            fix = "fit it again with the task 'both'" if possible else _OTHER_MODEL[task]
            raise SettingError(f"this model was not fitted to {task}, so it cannot {call}; {fix}")


def _spread(work: Callable[[Any], Result], batches: list[Any], threads: int | None) -> Iterator[Result]:
    threads = thread_count(threads)
    if len(batches) <= 1:  # a request should not pay for a pool
        yield from map(work, batches)
        return
    with blas_threads(1), local_executor(threads) as executor:
        yield from executor.map(work, batches)


_OTHER_MODEL = {"rank": "fit the default model", "rate": "fit the default model on a target with ratings"}
