"""Reading files of earlier formats. Nothing else in the package knows of them."""

from dataclasses import replace
from typing import Any

from borrow.data.signals import Signals


def migrated_outline(name: str, outline: Any, version: int) -> Any:
    """The outline of the part `name` of a file, with the field names of the current format."""
    return outline


def migrated_state(state: Any, data: Signals, version: int) -> Any:
    """A loaded state, with what its format did not store rebuilt from the data."""
    if version == 1 and getattr(state, "rating", None) is not None:
        state = replace(state, rating=_with_side_features(state.rating, data))
    return state


def _with_side_features(rating: Any, data: Signals) -> Any:
    """Format 1 stored no encoders. Its topics cannot be rebuilt, so its fold-ins leave reviews unread."""
    from borrow.features.encoders import Encoders
    from borrow.models.auto.rating.recipe import Recipe

    users, items = Encoders.of(data, "user", reviews=False), Encoders.of(data, "item", reviews=False)
    return replace(rating, recipe=Recipe(users, items, None, {}, None)) if rating.posteriors else rating
