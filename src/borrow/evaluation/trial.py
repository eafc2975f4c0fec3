"""The terms that every model in a comparison is held to, and one model's run under them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self, get_args

import numpy as np
import polars as pl

from borrow.data.dataset import Dataset
from borrow.data.splits import Fold, Split, SplitKind
from borrow.errors import DataError, SettingError, check_choice, check_seed
from borrow.evaluation.ranking import RANK_METRICS, ListTally, lists_of
from borrow.evaluation.rating import LIKE_METRICS, STAR_METRICS, RatingTally, has_likes, with_likes_as_one
from borrow.evaluation.window import EVERYONE, Slice, Window, slices
from borrow.models.base import Effort, Task
from borrow.models.holdout import default_exclude
from borrow.models.queries import Exclude
from borrow.recommender import Recommender, Rules

Role = Literal["model", "floor", "lists", "target only", "audit"]

MIN_USERS = 30
DESCRIPTIVE = frozenset({"coverage", "novelty", "interval_coverage"})
"""More of these is not simply better, so they get no verdict."""


@dataclass(frozen=True, eq=False)
class Contender:
    name: str
    role: Role
    model: str
    tasks: tuple[Task, ...]
    settings: Mapping[str, object] = field(default_factory=dict)
    without: frozenset[str] = frozenset()
    """The signals that it is not given."""


@dataclass(frozen=True)
class Outcome:
    lists: ListTally | None = None
    ratings: RatingTally | None = None
    fit_seconds: float = 0.0

    def __add__(self, other: "Outcome") -> "Outcome":
        return Outcome(
            self.lists + other.lists if self.lists and other.lists else self.lists or other.lists,
            self.ratings + other.ratings if self.ratings and other.ratings else self.ratings or other.ratings,
            self.fit_seconds + other.fit_seconds,
        )

    def tally(self, task: Task) -> ListTally | RatingTally | None:
        return self.lists if task == "rank" else self.ratings


@dataclass(frozen=True, eq=False)
class Trial:
    data: Dataset
    kind: SplitKind
    windows: list[Window]
    rules: Rules
    headlines: dict[Task, str]
    """The metric that speaks for each task. The first decides the verdicts."""
    effort: Effort
    seed: int
    threads: int | None

    @classmethod
    def of(
        cls,
        data: Dataset,
        split: Split,
        rules: Rules,
        tasks: Sequence[Task],
        metric: str | None,
        effort: Effort,
        seed: int,
        threads: int | None,
    ) -> Self:
        check_choice("effort", effort, get_args(Effort))
        check_seed(seed)
        data = with_likes_as_one(data)
        headlines = _headlines(data, tasks, metric)
        kind = split.kind_for(data.signals)
        folds = list(split.divide(data.signals, seed, discovery=rules.exclude == "all"))
        if not all(fold.train[data.signals.target_name].any() for fold in folds):
            raise DataError("the split leaves no target rows to train on; hold out less")
        exclude = rules.exclude or _usual_exclude(data, folds[0])
        rules = replace(
            rules.with_ids_read(data.reading), k=min(rules.k, data.signals.n_items), exclude=exclude
        )
        windows = [Window.of(data, fold, rules) for fold in folds]
        if kind == "cold-items" and "rank" in tasks:
            windows = [_among_cold_items(window) for window in windows]
        return cls(data, kind, windows, rules, headlines, effort, seed, threads)

    @property
    def task(self) -> Task:
        return next(iter(self.headlines))

    @property
    def metric(self) -> str:
        return self.headlines[self.task]

    def users(self, task: Task) -> dict[Slice, int]:
        """How many users each slice rests on. One who is in several windows counts once."""
        pairs = pl.concat(window.judged(task) for window in self.windows)
        return {part: pairs["user"].filter(chosen).n_unique() for part, chosen in slices(pairs)}

    def can_judge(self, min_users: int) -> bool:
        return self.users(self.task)[EVERYONE] >= min_users

    def run(self, window: Window, train: Dataset, shown: Sequence[int], contender: Contender) -> Outcome:
        """Fit on `train` and judge on `window`, keeping the lists of the `shown` users."""
        # These rules depend on the other signals, and leaving one out must not change what is eligible.
        same_catalogue = self.rules.exclude == "all" or window.rules.need_known_items or window.rules.max_per
        given = train.without(contender.without)
        if contender.without and not same_catalogue:
            given = given.keep({})  # as if the signals had never been read
        started = time.perf_counter()
        fitted = Recommender.fit(
            given,
            contender.model,
            contender.settings,
            "both" if len(contender.tasks) > 1 else contender.tasks[0],
            self.effort,
            self.rules.exclude,
            self.seed,
            self.threads,
            validate=False,
        )
        seconds = time.perf_counter() - started
        if same_catalogue:
            fitted = Recommender(fitted.model, train, fitted.fitting)
        lists = ratings = None
        if "rank" in contender.tasks:
            lists = ListTally.of(window, lists_of(fitted, window, self.threads), train.signals.n_items, shown)
        if "rate" in contender.tasks and len(window.pairs):
            ratings = RatingTally.of(window, fitted, self.threads)
        return Outcome(lists, ratings, seconds)


def metrics_of(data: Dataset, task: Task) -> tuple[str, ...]:
    """The task's metrics, the usual one first."""
    if task == "rank":
        return RANK_METRICS
    return LIKE_METRICS if has_likes(data.signals) else STAR_METRICS


def _usual_exclude(data: Dataset, fold: Fold) -> Exclude:
    """What `fit` would choose from the training rows; but a split of pairs holds out no repeats to list."""
    return "target" if fold.cut == "pair" else default_exclude(data.signals.keep(fold.train))


def _headlines(data: Dataset, tasks: Sequence[Task], metric: str | None) -> dict[Task, str]:
    headlines = {task: metrics_of(data, task)[0] for task in tasks}
    if metric is None:
        return headlines
    task_of = {name: task for task in tasks for name in metrics_of(data, task) if name not in DESCRIPTIVE}
    task = task_of[check_choice("metric", metric, task_of)]
    return {task: metric} | {other: usual for other, usual in headlines.items() if other != task}


def _among_cold_items(window: Window) -> Window:
    """Lists are drawn from the held-out items alone, which the best sellers would otherwise crowd out."""
    signals = window.data.signals
    described = [table.index for table in signals.attributes.values() if table.side == "item"]
    cold = np.unique(window.pairs.filter("eligible")["item"].to_numpy())
    if len(cold) and not any(np.isin(cold, items).any() for items in described):
        raise SettingError(
            "cold items can be listed only if their attributes are known; give the items' table, or only rate"
        )
    return (
        replace(window, rules=replace(window.rules, allow=window.data.ids.items[cold]))
        if len(cold)
        else window
    )
