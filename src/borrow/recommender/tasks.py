"""Which tasks a fit is for."""

from typing import Any, Literal, get_args

from borrow.data.signals import Signals
from borrow.errors import SettingError, check_choice
from borrow.models.base import Model, Task

TaskOption = Literal["rank", "rate", "both"]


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
