"""The windows, rules and metrics that the models of a comparison share, and one model's run under them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from borrow.arrays import Mask
from borrow.data.dataset import Dataset
from borrow.data.shuffling import shuffled
from borrow.data.splits import Fold, Split, SplitKind
from borrow.errors import DataError, SettingError, check_choice
from borrow.evaluation.protocols import Protocol, out_of_order, replay
from borrow.evaluation.ranking import RANK_METRICS, ListTally, lists_of
from borrow.evaluation.rating import LIKE_METRICS, STAR_METRICS, RatingTally, has_likes, with_likes_as_one
from borrow.evaluation.window import Slice, Window, slices
from borrow.models.base import Effort, Model, Task
from borrow.models.queries import Exclude
from borrow.models.registry import model_type
from borrow.models.training.holdout import default_exclude
from borrow.recommender import Recommender, Rules
from borrow.recommender.fitting import check_options
from borrow.recommender.lists.catalogue import Catalogue

Role = Literal["model", "floor", "lists", "target only"]
"""Results call a baseline's role `floor`."""
ModelLike = str | type[Model[Any, Any]]

MIN_USERS = 30
DESCRIPTIVE = frozenset({"coverage", "novelty", "interval_coverage"})
"""More of these is not simply better, so they get no verdict."""


@dataclass(frozen=True, eq=False)
class Contender:
    name: str
    role: Role
    model: ModelLike
    tasks: tuple[Task, ...]
    settings: Mapping[str, object] = field(default_factory=dict)
    without: frozenset[str] = frozenset()
    """The signals that it is not given."""
    shuffled: frozenset[str] = frozenset()
    """The signals that it is given shuffled."""
    unordered: bool = False
    """Whether it is given each user's steps shuffled."""
    fitted: Recommender | None = None
    """Judged as it is, with no fit."""
    effort: Effort | None = None
    seed: int | None = None
    """With `effort`: a fitted model's own, which its refit keeps."""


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
class Experiment:
    data: Dataset
    kind: SplitKind | Protocol
    windows: list[Window]
    rules: Rules
    headlines: dict[Task, str]
    """The metric that summarises each task. The first decides the verdicts."""
    effort: Effort
    seed: int
    threads: int | None
    revenue: str | None
    """The attribute of the items that the metric of this name adds up."""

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
        covered: Mask | None = None,
        revenue: str | None = None,
        protocol: Protocol | None = None,
    ) -> Self:
        check_options(effort, seed)
        data = with_likes_as_one(data)
        revenue = revenue or rules.value
        values = None if revenue is None else Catalogue(data).values(revenue)
        headlines = _headlines({task: _metrics(data, task, revenue) for task in tasks}, metric)
        kind = protocol or split.kind_for(data.signals)
        folds: list[Fold] = (
            [replay(protocol, split, data.signals, seed)]
            if protocol
            else list(split.divide(data.signals, seed, discovery=rules.exclude == "all"))
        )
        if not all(fold.train[data.signals.target_name].any() for fold in folds):
            raise DataError("the split leaves no target rows to train on; hold out less")
        exclude = rules.exclude or _usual_exclude(data, folds[0])
        rules = rules.with_ids_read(data.reading).but(k=min(rules.k, data.signals.n_items), exclude=exclude)
        windows = [replace(Window.of(data, fold, rules, covered), item_values=values) for fold in folds]
        if kind == "cold-items":
            # Which items were drawn matters more here than which users, so items are resampled.
            windows = [replace(window, pairs=window.pairs.with_columns(unit="item")) for window in windows]
            windows = [_among_cold_items(window) if "rank" in tasks else window for window in windows]
        return cls(data, kind, windows, rules, headlines, effort, seed, threads, revenue)

    @property
    def task(self) -> Task:
        return next(iter(self.headlines))

    @property
    def metric(self) -> str:
        return self.headlines[self.task]

    def metrics(self, task: Task) -> tuple[str, ...]:
        return _metrics(self.data, task, self.revenue)

    def users(self, task: Task) -> dict[Slice, int]:
        """How many users each slice rests on. One who is in several windows counts once."""
        pairs = pl.concat(window.judged(task) for window in self.windows)
        return {part: pairs["user"].filter(chosen).n_unique() for part, chosen in slices(pairs)}

    def ranks_by_chance(self, who: Contender) -> bool:
        """Whether the test items are cold and `who` has no way to tell them apart."""
        if self.kind != "cold-items" or who.role == "lists":
            return False
        given = model_type(who.model).usable(self.data.signals).without(who.without)
        return not any(table.side == "item" for table in (given.attributes | given.links).values())

    def run(self, window: Window, train: Dataset, shown: Sequence[int], contender: Contender) -> Outcome:
        """Fit on `train` and judge on `window`, keeping the lists of the `shown` users."""
        started = time.perf_counter()
        fitted = contender.fitted or self._fit(window, train, contender)
        seconds = time.perf_counter() - started
        lists = ratings = None
        if "rank" in contender.tasks:
            lists = ListTally.of(window, lists_of(fitted, window, self.threads), train.signals.n_items, shown)
        if "rate" in contender.tasks and len(window.pairs):
            ratings = RatingTally.of(window, fitted, self.threads)
        return Outcome(lists, ratings, seconds)

    def _fit(self, window: Window, train: Dataset, who: Contender) -> Recommender:
        # These rules read the other signals, and an audit must not change what is eligible.
        same_catalogue = self.rules.exclude == "all" or window.rules.need_catalogue
        given = train.without(who.without)
        if who.without and not same_catalogue:
            given = given.keep({})  # as if the signals had never been read
        if who.shuffled:
            given = Dataset.from_parts(
                shuffled(given.signals, who.shuffled, self.seed), given.ids, given.reading
            )
        if who.unordered:
            given = Dataset.from_parts(out_of_order(given.signals, self.seed), given.ids, given.reading)
        task = "both" if len(who.tasks) > 1 else who.tasks[0]
        effort, seed = who.effort or self.effort, self.seed if who.seed is None else who.seed
        fitted = Recommender.fit(
            given,
            who.model,
            who.settings,
            task,
            effort,
            self.rules.exclude,
            seed,
            self.threads,
            validate=False,
        )
        if not (same_catalogue and (who.without or who.shuffled)):
            return fitted
        # The model reads histories by the names that it was fitted on; the rules read them all.
        real = train.signals.interactions
        originals = {f"{name}\0": real[name] for name in who.shuffled & real.keys()}
        rows = real | given.signals.interactions | originals
        served = Dataset.from_parts(replace(train.signals, interactions=rows), train.ids, train.reading)
        return Recommender(fitted.model, served, fitted.fitting)


def _metrics(data: Dataset, task: Task, revenue: str | None) -> tuple[str, ...]:
    """The task's metrics, the usual one first."""
    if task == "rank":
        return RANK_METRICS if revenue is None else (*RANK_METRICS, "revenue")
    return LIKE_METRICS if has_likes(data.signals) else STAR_METRICS


def _usual_exclude(data: Dataset, fold: Fold) -> Exclude:
    """What `fit` would choose from the training rows; but a split of pairs holds out no repeats to list."""
    return "target" if fold.cut == "pair" else default_exclude(data.signals.keep(fold.train))


def _headlines(metrics: dict[Task, tuple[str, ...]], metric: str | None) -> dict[Task, str]:
    headlines = {task: names[0] for task, names in metrics.items()}
    if metric is None:
        return headlines
    task_of = {name: task for task, names in metrics.items() for name in names if name not in DESCRIPTIVE}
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
    if not len(cold):
        return window
    items, candidates = window.data.ids.items, window.rules.candidates
    if candidates is None:
        candidates = items[cold]
    else:  # narrowed, since each user may have their own
        candidates = candidates.filter(np.isin(items.index(candidates["item"]), cold))
    return replace(window, rules=window.rules.but(candidates=candidates))
