"""The contract that every model must meet, as tests for pytest."""

from typing import Any

import pytest

from borrow.models.base import Model
from borrow.models.live import abilities
from borrow.models.registry import model_type

__all__ = ["contract"]

pytest.register_assert_rewrite("borrow.testing.checks")


def contract(model: str | type[Model[Any, Any]], **settings: object) -> type:
    """Tests of all that a model claims to do: `TestMine = contract(Mine)`. `settings` go to each fit."""
    from borrow.testing import checks  # after pytest was asked to rewrite its assertions

    kind = model_type(model)
    by_ability = {
        "recommend": checks.EveryRanker,
        "predict": checks.EveryRater,
        "history": checks.WithHistory,
        "update": checks.WithUpdate,
        "explain": checks.WithExplain,
    }
    bases = [by_ability[ability] for ability in abilities(kind, kind.tasks) if ability in by_ability]
    return type(f"Test{kind.__name__}", (checks.EveryModel, *bases), {"model": kind, "settings": settings})
