"""Every model by name: those built in, those that installed packages declare, and those registered."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from borrow.errors import SettingError, choices

if TYPE_CHECKING:
    from borrow.models.base import Model

# Models are imported on first use, so that no model's libraries slow down another's start.
_BUILT_IN = {
    "auto": "borrow.models.auto.model:Auto",
    "popular": "borrow.models.classic.floors:Popular",
    "trending": "borrow.models.classic.floors:Trending",
    "repeat": "borrow.models.classic.floors:Repeat",
    "touched": "borrow.models.classic.floors:Touched",
    "biases": "borrow.models.biases:Biases",
    "ease": "borrow.models.ease:Ease",
}


@cache
def _installed() -> dict[str, str]:
    from importlib.metadata import entry_points  # slow, and a built-in model does without it

    return dict(sorted((point.name, point.value) for point in entry_points(group="borrow.models")))


def model_names() -> list[str]:
    return list(_BUILT_IN | _installed())


def model_type(name: str) -> "type[Model[Any, Any]]":
    if not (path := _BUILT_IN.get(name) or _installed().get(name)):
        names = model_names()
        raise SettingError(f"there is no model {name!r}; {choices(name, names, most=len(names))}")
    module, _, attribute = path.partition(":")
    found: type[Model[Any, Any]] = getattr(import_module(module), attribute)
    return found
