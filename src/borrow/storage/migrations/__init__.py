"""Reading files of earlier formats. Nothing else in the package knows of them."""

from dataclasses import replace
from typing import Any

from borrow.data.signals import Signals
from borrow.storage.migrations.ranking import ranking_outline, with_item_encoder
from borrow.storage.packing import Arrays

_RENAMED_IN_3 = {
    ("floor", "posteriors", "reach"): {
        "floor": "baseline",
        "reach": "interval_scale",
        "recipe": "side_features",
    },
    ("carelessness", "drifts"): {"carelessness": "user_noise", "drifts": "time_effects"},
    ("vectors", "doubt"): {"doubt": "uncertainty"},
    ("user_topics", "most_touched"): {"most_touched": "history_limit"},
    ("kind", "knots", "vocabulary"): {"knots": "numbers"},
}
"""By the fields that tell a record, since a file names no class: the new name of each renamed field."""


def migrated_outline(name: str, outline: Any, arrays: Arrays, version: int) -> Any:
    """The outline of the part `name` of a file, with the field names of the current format."""
    if name != "state" or version >= 3:
        return outline
    outline = _renamed(outline)
    if "ranker" in (outline.get("ranking") or ()):
        outline["ranking"] = ranking_outline(outline["ranking"], arrays)
    return outline


def migrated_state(state: Any, data: Signals, version: int) -> Any:
    """A loaded state, with what its format did not store rebuilt from the data."""
    if version == 1 and getattr(state, "rating", None) is not None:
        state = replace(state, rating=_with_side_features(state.rating, data))
    if version == 1 and getattr(state, "ranking", None) is not None:
        state = replace(state, ranking=with_item_encoder(state.ranking, data))
    return state


def _renamed(outline: Any) -> Any:
    if isinstance(outline, list):
        return [_renamed(entry) for entry in outline]
    if not isinstance(outline, dict):
        return outline
    names = next((new for fields, new in _RENAMED_IN_3.items() if outline.keys() >= set(fields)), {})
    return {names.get(key, key): _renamed(entry) for key, entry in outline.items()}


def _with_side_features(rating: Any, data: Signals) -> Any:
    """Format 1 stored no encoders. Its topics cannot be rebuilt, so its fold-ins leave reviews unread."""
    from borrow.features.encoders import Encoders
    from borrow.models.auto.rating.state.side_features import SideFeatures

    users, items = Encoders.of(data, "user", reviews=False), Encoders.of(data, "item", reviews=False)
    features = SideFeatures(users=users, items=items, user_topics=None, item_topics={}, history_limit=None)
    return replace(rating, side_features=features) if rating.posteriors else rating
