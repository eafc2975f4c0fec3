"""What the shell offers beyond options, choices and files: the names of models, studies and settings."""

from collections.abc import Callable
from typing import get_type_hints

import typer
from typer.models import ParameterInfo

from borrow.errors import BorrowError


def add_completions(name: str, command: Callable[..., None]) -> None:
    """A parameter is known by what it is called, so a new command needs nothing of its own."""
    completers: dict[str, Callable[..., list[str]]] = {
        "name": _studies if name == "reproduce" else _models,
        "model": _models,
        "settings": _settings,
    }
    for parameter, hint in get_type_hints(command, include_extras=True).items():
        for info in getattr(hint, "__metadata__", ()):
            if parameter in completers and isinstance(info, ParameterInfo) and info.metavar != "MODEL":
                info.autocompletion = completers[parameter]


def _models() -> list[str]:
    from borrow.models.registry import model_names

    return model_names()


def _studies() -> list[str]:
    from borrow.studies import study_names

    return study_names()


def _settings(context: typer.Context) -> list[str]:
    from borrow.models.registry import model_type

    if "model" not in context.params:
        return []
    model = context.params["model"] or "auto"
    try:
        settings = model_type(model if isinstance(model, str) else model[0]).settings_type()
    except BorrowError:
        return []
    return [f"{key}=" for key in settings.model_fields]
