"""A fit's tasks and options, and the record of how it went."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from borrow.data.signals import Signals
from borrow.errors import SettingError, check_choice, check_seed
from borrow.models.base import Device, Effort, Model, Task, Validation
from borrow.models.queries import Exclude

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


def check_options(effort: Effort, seed: int, exclude: Exclude | None = None, device: Device = "auto") -> None:
    check_choice("effort", effort, get_args(Effort))
    check_choice("device", device, get_args(Device))
    check_choice("exclude", exclude or "none", get_args(Exclude))
    check_seed(seed)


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
