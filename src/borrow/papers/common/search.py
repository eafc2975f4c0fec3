"""Grid search, for the studies."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from typing import Any

from borrow.data.signals import Pairs
from borrow.models.base import Model
from borrow.papers.common.scoring import errors_of, predicted

Candidate = Mapping[str, object]


def grid(fixed: Candidate | None = None, /, **searched: Iterable[object]) -> list[dict[str, Any]]:
    """`fixed` with every combination of the searched values. The last setting varies fastest."""
    distinct = (dict.fromkeys(values) for values in searched.values())
    return [{**(fixed or {}), **dict(zip(searched, cell, strict=True))} for cell in product(*distinct)]


def least_rmse(
    fit: Callable[[Candidate], Model[Any, Any]], candidates: Sequence[Candidate], validation: Pairs
) -> tuple[Model[Any, Any], Candidate]:
    """The best model with its settings; the first, if there is nothing to choose by."""
    models = ((fit(settings), settings) for settings in candidates)
    if not len(validation):
        return next(models)
    return min(models, key=lambda tried: errors_of(validation, predicted(tried[0], validation))["rmse"])


def as_text(settings: Candidate) -> str:
    return " ".join(f"{key}={value}" for key, value in settings.items())
