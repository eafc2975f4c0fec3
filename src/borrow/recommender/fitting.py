"""Fitting a model: its tasks, and the record of the fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from borrow._utils.execution import Progress, blas_threads, local_executor, thread_count
from borrow.data.signals import Signals
from borrow.errors import SettingError, check_choice, check_seed
from borrow.models.base import Context, Device, Effort, Model, Task, Validation
from borrow.models.footprint import check_fit
from borrow.models.queries import Exclude
from borrow.models.registry import model_type
from borrow.models.training.holdout import default_exclude, repeat_share
from borrow.models.training.validation import validate_ranking
from borrow.models.trends import validated_days

TaskOption = Literal["rank", "rate", "both"]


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
    recent_days: int | None = 7
    """The window of the fallback, or `None` for all time. Formats 1 and 2 had a week."""


def fitted(
    signals: Signals,
    model: str | type[Model[Any, Any]],
    settings: Mapping[str, object] | None,
    task: TaskOption | None,
    effort: Effort,
    exclude: Exclude | None,
    seed: int,
    threads: int | None,
    progress: Progress,
    validate: bool,
    device: Device,
) -> tuple[Model[Any, Any], Fitting]:
    kind = model_type(model)
    parsed = kind.settings_type().parse(kind.name, settings or {})
    tasks = tasks_for(task, kind, signals)
    check_choice("effort", effort, get_args(Effort))
    check_choice("device", device, get_args(Device))
    exclude = check_choice("exclude", exclude or default_exclude(signals), get_args(Exclude))
    check_seed(seed)
    threads = thread_count(threads)
    with blas_threads(1), local_executor(threads) as executor:
        context = Context(frozenset(tasks), effort, exclude, seed, threads, executor, progress, device)
        check_fit(kind.name, signals, kind.memory_needed(kind.usable(signals), parsed, context))
        learned = kind.fit(signals, parsed, context)
        validation = learned.validation
        if validate and "rank" in tasks and not kind.validates:
            validation += validate_ranking(kind, signals, parsed, context)
    return learned, Fitting(
        kind.name, tasks, effort, seed, exclude, repeat_share(signals), validation, validated_days(signals)
    )


def tasks_for(option: TaskOption | None, kind: type[Model[Any, Any]], data: Signals) -> tuple[Task, ...]:
    """The tasks asked for, or by default all that both the model and the target allow."""
    rated = data.target.rating is not None
    every: tuple[Task, ...] = get_args(Task)
    if option is None:
        tasks = tuple(task for task in every if task in kind.tasks and (rated or task == "rank")) or ("rate",)
    else:
        check_choice("task", option, get_args(TaskOption))
        tasks = every if option == "both" else (option,)
    if "rate" in tasks and not rated:
        raise SettingError(
            f"predicting ratings needs a target with ratings, and {data.target_name!r} has none; "
            "name its rating column, or choose a model and a task that rank"
        )
    for task in set(tasks) - kind.tasks:
        raise SettingError(f"{kind.name} cannot {task}; leave the task out, or choose another model")
    return tasks
