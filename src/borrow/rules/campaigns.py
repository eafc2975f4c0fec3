"""The rules of a mailing: recent purchases, variants, diversity, boosts, new items and exposure."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

from borrow._utils.durations import seconds_in
from borrow.errors import SettingError
from borrow.rules.base import Catalogue, Effect, Users, rule
from borrow.rules.values import ByColumn, Column, Count, Duration, Number

if TYPE_CHECKING:
    from borrow.arrays import Floats, SparseRows

_BOOSTED_PLACES = 10
"""A boost must be able to bring an item this far up, which sets how deep in the ranking it looks."""
_STRONGEST_BOOST = 100


@rule(Duration(), "Leave out what a user took this close to the end of the data, such as 60d.")
def not_within(duration: str | timedelta, catalogue: Catalogue) -> Effect:
    if (end := catalogue.data.signals.end) is None:
        raise SettingError("not_within needs timestamps, and the target has none; use exclude='target'")
    since = end - seconds_in(duration)

    def recent(users: Users) -> SparseRows:
        pairs = users.queries.target.pairs
        assert pairs.time is not None
        return pairs.matrix().keep(pairs.time > since)

    return Effect(barred=recent)


@dataclass(frozen=True)
class _Variants:
    """A grouping that equals any other of the same column, so that the groups are found once."""

    parent: str | None

    def __call__(self, catalogue: Catalogue) -> SparseRows:
        return catalogue.variants(self.parent)


@rule(
    Column("COLUMN|auto"),
    "List one variant of a product, by a parent column. auto: a usual one, or else near-identical titles.",
    needs_catalogue=True,
)
def collapse_variants(parent: str, catalogue: Catalogue) -> Effect:
    return Effect(caps={_Variants(None if parent == "auto" else parent): 1})


@rule(
    Number(0, 1),
    "From 0 to 1: how far an item drops for being like those above it. Try 0.3.",
    needs_catalogue=True,
)
def diversity(strength: float, catalogue: Catalogue) -> Effect:
    return Effect(diversity=strength or None)


@rule(
    ByColumn(Number(1 / _STRONGEST_BOOST, _STRONGEST_BOOST), "SQL|COLUMN", ":", like="stock > 50"),
    "Divide the rank of items that meet a condition, or are high in a column, by X. Below 1, they drop.",
    needs_catalogue=True,
)
def boost(factors: Mapping[str, float], catalogue: Catalogue) -> Effect:
    import numpy as np

    def weights() -> Floats:
        found = np.ones(catalogue.data.signals.n_items)
        for what, factor in factors.items():
            found *= float(factor) ** _degree(what, catalogue)
        return found.clip(_STRONGEST_BOOST**-2, _STRONGEST_BOOST**2).astype(np.float32)

    found = catalogue.remembered(("boost", *factors.items()), weights)
    return Effect(weights=found, depth=int(_BOOSTED_PLACES * min(found.max(), _STRONGEST_BOOST)))


def _degree(what: str, catalogue: Catalogue) -> Floats:
    """From 0 to 1: whether each item meets a condition, or its percentile in a column of numbers or dates."""
    if what in catalogue.column_names or what.isidentifier():
        values = catalogue.column(what)
        if values.dtype.is_numeric() or values.dtype.is_temporal():
            below = values.rank("min").fill_null(1).to_numpy() - 1
            degree: Floats = (below / max(below.max(), 1)).astype("float32")
            return degree
    return catalogue.meeting(what).astype("float32")


@rule(
    Count(least=0),
    "Places kept for the new items that suit each user best.",
    reads=("k", "new_within"),
    needs_catalogue=True,
)
def new_slots(places: int, catalogue: Catalogue, k: int, new_within: str | timedelta | None) -> Effect:
    if places > k:
        raise SettingError(f"new_slots is {places}, but k is {k}; keep fewer places, or make lists longer")
    if not places:
        return Effect()
    return Effect(
        reserved=(catalogue.new_within(None if new_within is None else seconds_in(new_within)), places)
    )


@rule(Duration(), "How long after its first row an item is new. Default: 30d.", needs="new_slots")
def new_within(duration: str | timedelta, catalogue: Catalogue) -> Effect:
    return Effect()


@rule(Count(least=1), "The most lists of one call that may hold the same item.", reads=("page",))
def max_per_item(most: int, catalogue: Catalogue, page: int | None) -> Effect:
    if page not in (None, 1):
        raise SettingError("max_per_item makes each list depend on the others, so it has no pages; drop one")
    return Effect(max_per_item=most)
