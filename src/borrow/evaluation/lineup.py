"""Who takes part: the models asked for, the floors, and the audit's versions of the first model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

from borrow.data.signals import Signals
from borrow.errors import SettingError, check_choice
from borrow.evaluation.trial import Contender, Trial
from borrow.models.base import Task
from borrow.models.registry import model_type
from borrow.models.validation import ranking_floors
from borrow.recommender.tasks import TaskOption, tasks_for

Audit = Literal["none", "leave-out", "full"]
Entry = str | tuple[str, Mapping[str, object]]
"""A model's name, alone or with its settings."""


def contenders(entries: str | Sequence[Entry], data: Signals, task: TaskOption | None) -> list[Contender]:
    """Each model asked for, checked before any is fitted. With `both`, each does what it can."""
    found: dict[str, Contender] = {}
    for entry in [entries] if isinstance(entries, str) else entries:
        if isinstance(entry, Mapping):
            raise SettingError("settings go with their model; write models=[(NAME, SETTINGS), ...]")
        model, settings = (entry, {}) if isinstance(entry, str) else entry
        kind = model_type(model)
        kind.settings_type().parse(model, settings)
        tasks = tasks_for(None if task == "both" and data.target.rating is not None else task, kind, data)
        written = ", ".join(f"{key}={value}" for key, value in settings.items())
        name = f"{model} ({written})" if settings else model
        found[name] = Contender(name, "model", model, tasks, settings)
    if not found:
        raise SettingError("there is no model to evaluate; name at least one")
    return list(found.values())


def tasks_of(models: Iterable[Contender]) -> list[Task]:
    """The first model's tasks first, and rating before ranking."""
    return list(dict.fromkeys(task for model in models for task in sorted(model.tasks, reverse=True)))


@dataclass(frozen=True, eq=False)
class Lineup:
    models: list[Contender]
    """Those asked for, then the floors."""
    subject: Contender
    """The model whose signals are audited."""
    audited: list[str]
    unusable: list[str]
    """The signals that the subject cannot take."""
    versions: dict[frozenset[str], Contender]
    """The subject without each set of signals. Questions that need the same fit share it."""

    @classmethod
    def of(cls, models: list[Contender], trial: Trial, audit: Audit) -> Self:
        check_choice("audit", audit, get_args(Audit))
        signals = trial.data.signals
        subject = next(model for model in models if trial.task in model.tasks)
        usable = list(model_type(subject.model).usable(signals).kinds)
        audited = [] if audit == "none" else usable
        everything = frozenset(audited)
        left_out = [frozenset({name}) for name in audited]
        left_out += [everything - {name} for name in audited if audit == "full"]
        versions = {
            names: replace(
                subject,
                name=f"{subject.name} without {', '.join(sorted(names))}",
                role="audit",
                without=names,
            )
            for names in left_out
        }
        versions[everything] = replace(
            subject, name=f"{subject.name}, target only", role="target only", without=everything
        )
        versions[frozenset()] = subject
        named = {model.name for model in models}
        rivals = [floor for floor in _floors(trial) if floor.name not in named]
        return cls(
            models + rivals,
            subject,
            audited,
            [name for name in signals.kinds if name not in usable],
            versions,
        )

    @property
    def fits(self) -> list[Contender]:
        return self.models + [version for version in self.versions.values() if version is not self.subject]

    @property
    def target_only(self) -> Contender:
        return self.versions[frozenset(self.audited)]

    def without(self, signal: str) -> Contender:
        return self.versions[frozenset({signal})]

    def alone(self, signal: str) -> Contender:
        return self.versions[frozenset(self.audited) - {signal}]


def _floors(trial: Trial) -> list[Contender]:
    names = {"rank": ranking_floors(trial.data.signals, trial.rules.exclude or "none"), "rate": ["biases"]}
    return [Contender(name, "floor", name, (task,)) for task in trial.headlines for name in names[task]]
