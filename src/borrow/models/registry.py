"""Every model by name: those built in, those that installed packages declare, and those registered."""

from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, TypeVar

from borrow.errors import SettingError, choices

if TYPE_CHECKING:
    from borrow.models.base import Model

# Models are imported on first use, so that no model's libraries slow down another's start.
_BUILT_IN = {
    "auto": "borrow.models.auto.model:Auto",
    "popular": "borrow.models.baselines.heuristics:Popular",
    "trending": "borrow.models.baselines.heuristics:Trending",
    "repeat": "borrow.models.baselines.heuristics:Repeat",
    "touched": "borrow.models.baselines.heuristics:Touched",
    "biases": "borrow.models.baselines.biases:Biases",
    "ease": "borrow.models.baselines.ease:Ease",
    "gru": "borrow.models.sequence.models:Gru",
    "sasrec": "borrow.models.sequence.models:SasRec",
}
_registered: "dict[str, type[Model[Any, Any]]]" = {}

ModelType = TypeVar("ModelType", bound="type[Model[Any, Any]]")


@cache
def _installed() -> dict[str, str]:
    from importlib.metadata import entry_points  # slow, and a built-in model does without it

    return dict(sorted((point.name, point.value) for point in entry_points(group="borrow.models")))


def _path(name: str) -> str | None:
    return _BUILT_IN.get(name) or _installed().get(name)


def model_names() -> list[str]:
    return list(_BUILT_IN | _installed() | _registered)


def is_model(name: str) -> bool:
    return name in _registered or _path(name) is not None


def model_type(model: "str | type[Model[Any, Any]]") -> "type[Model[Any, Any]]":
    """The class that a name stands for. A class stands for itself, registered or not."""
    if not isinstance(model, str):
        return _checked(model)
    if model in _registered:
        return _registered[model]
    if not (path := _path(model)):
        names = model_names()
        raise SettingError(f"there is no model {model!r}; {choices(model, names, most=len(names))}")
    try:
        found = _checked(resolve_name(path))
    except (ImportError, AttributeError) as error:
        raise SettingError(
            f"the model {model!r} cannot be imported from {path} ({error}); reinstall its package"
        ) from error
    if found.name != model:
        raise SettingError(f"{path} is named {found.name!r}, but its entry point {model!r}; use one name")
    return found


def register(model: ModelType) -> ModelType:
    """Make a `Model` subclass known by its name in this process. It also works as a class decorator.

    It replaces a class that was registered under that name, so that a notebook's cell can be run again.
    """
    name = _checked(model).name
    if not (path := _path(name)):
        _registered[name] = model
    elif resolve_name(path) is not model:
        raise SettingError(f"the name {name!r} belongs to {path}; give {model.__name__} a name of its own")
    return model


def _checked(model: object) -> "type[Model[Any, Any]]":
    from borrow.models.base import Model

    if not (isinstance(model, type) and issubclass(model, Model)):
        raise SettingError(f"{model!r} is not a model; give a model's name or a subclass of borrow.Model")
    missing = [name for name in ("name", "tasks") if not hasattr(model, name)]
    if missing := missing + sorted(model.__abstractmethods__):
        raise SettingError(f"{model.__name__} lacks {' and '.join(missing)}; define that in the class")
    if model.score_items is Model.score_items and model.score_pairs is Model.score_pairs:
        raise SettingError(f"{model.__name__} cannot score; define score_items or score_pairs")
    if not {"settings", "return"} <= model.learn.__annotations__.keys():
        raise SettingError(f"{model.__name__}.learn lacks types; annotate its settings and its result")
    return model
