"""The models of a comparison: those asked for, the baselines, and the ablations of the first."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self, get_args

from borrow.data.signals import Signals
from borrow.errors import SettingError, check_choice
from borrow.evaluation.experiment import Contender, Experiment, ModelLike
from borrow.evaluation.protocols import Protocol
from borrow.models.base import Task
from borrow.models.baselines.content_knn import ContentKnn
from borrow.models.registry import is_model, model_type
from borrow.models.timeline import is_ordered
from borrow.models.training.validation import ranking_baselines
from borrow.recommender import Recommender
from borrow.recommender.fitting import TaskOption, tasks_for

Audit = Literal["none", "leave-out", "full"]
Entry = ModelLike | tuple[ModelLike, Mapping[str, object]] | Recommender | os.PathLike[str]
"""A model's name or class, alone or with its settings; or a fitted model or its file."""


def is_model_file(entry: str) -> bool:
    return not is_model(entry) and (entry.endswith(".borrow") or Path(entry).is_file())


def contenders(entries: Entry | Sequence[Entry], data: Signals, task: TaskOption | None) -> list[Contender]:
    """Each model asked for, checked before any is fitted. With `both`, each does what it can."""
    task = None if task == "both" and data.target.rating is not None else task
    found: dict[str, Contender] = {}
    for entry in entries if isinstance(entries, list | tuple) else [entries]:
        if isinstance(entry, Mapping):
            raise SettingError("settings go with their model; write models=[(NAME, SETTINGS), ...]")
        if isinstance(entry, Recommender | os.PathLike) or (isinstance(entry, str) and is_model_file(entry)):
            who = _fitted(entry, data, task)
            who = replace(who, name=f"{who.name} {len(found) + 1}") if who.name in found else who
        else:
            model, settings = entry if isinstance(entry, tuple | list) else (entry, {})
            kind = model_type(model)
            kind.settings_type().parse(kind.name, settings)
            written = ", ".join(f"{key}={value}" for key, value in settings.items())
            name = f"{kind.name} ({written})" if settings else kind.name
            who = Contender(name, "model", model, tasks_for(task, kind, data), settings)
        found[who.name] = who
    if not found:
        raise SettingError("there is no model to evaluate; name at least one")
    return list(found.values())


def _fitted(entry: Recommender | os.PathLike[str] | str, data: Signals, task: TaskOption | None) -> Contender:
    fitted = entry if isinstance(entry, Recommender) else Recommender.load(entry)
    kind, fitting = type(fitted.model), fitted.fitting
    name = f"fitted {kind.name}" if isinstance(entry, Recommender) else Path(entry).name
    if not (tasks := tuple(one for one in tasks_for(task, kind, data) if one in fitting.tasks)):
        raise SettingError(f"{name} was fitted only to {fitting.tasks[0]}, which is not the task here")
    settings = fitted.model.settings.model_dump(exclude_defaults=True)
    return Contender(
        name, "model", kind, tasks, settings, fitted=fitted, effort=fitting.effort, seed=fitting.seed
    )


def without_leaks(who: Contender, experiment: Experiment) -> Contender:
    """A fitted model is refitted, unless all its rows predate the first window."""
    if who.fitted is None:
        return who
    start, signals = experiment.windows[0].fold.start, who.fitted.data.as_read[0].interactions.values()
    if start is not None and all(rows.time is not None and (rows.time < start).all() for rows in signals):
        return who
    return replace(who, name=f"{who.name} (refitted)", fitted=None)


def tasks_of(models: Iterable[Contender]) -> list[Task]:
    """The first model's tasks first, and rating before ranking."""
    return list(dict.fromkeys(task for model in models for task in sorted(model.tasks, reverse=True)))


@dataclass(frozen=True, eq=False)
class Lineup:
    baselines: list[Contender]
    subject: Contender
    """The model whose signals are audited."""
    audited: list[str]
    unusable: list[str]
    """The signals that the subject cannot take."""
    versions: dict[frozenset[str], Contender]
    """The subject without each set of signals. Tests that need the same fit share it."""
    unordered: Contender | None
    """The subject with each user's steps shuffled, if order is audited."""

    @classmethod
    def of(cls, models: list[Contender], experiment: Experiment, audit: Audit) -> Self:
        check_choice("audit", audit, get_args(Audit))
        signals = experiment.data.signals
        subject = next((model for model in models if experiment.task in model.tasks), None)
        if subject is None:
            raise SettingError(
                f"no model is judged by {experiment.metric}; add one that can {experiment.task}"
            )
        usable = list(model_type(subject.model).usable(signals).kinds)
        audited = [] if audit == "none" or subject.fitted else usable
        everything = frozenset(audited)
        left_out = [frozenset({name}) for name in audited]
        left_out += [everything - {name} for name in audited if audit == "full"]
        versions = {
            names: replace(subject, name=f"{subject.name} without {', '.join(sorted(names))}", without=names)
            for names in left_out
        }
        versions[everything] = replace(
            subject, name=f"{subject.name}, target only", role="target only", without=everything
        )
        versions[frozenset()] = subject
        baselines = [one for one in _baselines(experiment) if all(one.name != model.name for model in models)]
        unusable = [name for name in signals.kinds if name not in (*usable, *signals.negative)]
        unordered = None
        asked = audit == "full" or (audit != "none" and experiment.kind in get_args(Protocol))
        if asked and is_ordered(signals.target) and "rank" in subject.tasks and not subject.fitted:
            unordered = replace(subject, name=f"{subject.name} without order", unordered=True)
        return cls(baselines, subject, audited, unusable, versions, unordered)

    def pair(self, signals: Iterable[str], alone: bool = False) -> tuple[Contender, Contender]:
        """The fits with and without some signals: beside all the others, or `alone`."""
        others = frozenset(self.audited if alone else ()).difference(signals)
        return self.versions[others], self.versions[others.union(signals)]


def _baselines(experiment: Experiment) -> list[Contender]:
    """Those that can do the task under this split, but for any that would repeat `trending`'s lists."""
    data, exclude, kind = experiment.data.signals, experiment.rules.exclude, experiment.kind
    ignores_time = experiment.windows[0].fold.cut == "pair" and data.target.time is not None
    ranking: list[ModelLike] = [*ranking_baselines(data, exclude or "target")]
    if ignores_time or kind == "cold-users":
        ranking.insert(1, "popular")
    models: dict[Task, list[ModelLike]] = {
        "rank": [ContentKnn] if kind == "cold-items" else ranking,
        "rate": ["biases"],
    }
    return [
        Contender(model_type(model).name, "floor", model, (task,))
        for task in experiment.headlines
        for model in models[task]
    ]
