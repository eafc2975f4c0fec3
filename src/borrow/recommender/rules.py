"""What a list may hold."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from datetime import timedelta
from functools import reduce
from typing import Any, Self, TypeAlias, get_args

import numpy as np

from borrow.arrays import Mask
from borrow.data.dataset import Dataset
from borrow.data.questions import read_ids
from borrow.data.reading import Reading
from borrow.data.tables import Source
from borrow.durations import seconds_in
from borrow.errors import SettingError, check_choice, choices
from borrow.models.queries import Exclude
from borrow.recommender.catalogue import Catalogue

Items: TypeAlias = Source | Iterable[Any]
"""Ids, or a table of them."""

ALL = 2**31 - 1
"""A length that no list reaches."""


@dataclass(frozen=True)
class Rules:
    """Every call that makes or judges lists takes these as keywords."""

    k: int = 10
    """How many items a list holds, if that many are eligible."""
    exclude: Exclude | None = None
    """Leave out what the user has in the `target`, in `all` signals, or `none`. By default, as fitted."""
    max_repeats: int | None = None
    """The most items in a list that the user already has in the target."""
    allow: Items | None = None
    """Only these items."""
    deny: Items | None = None
    """Never these items."""
    active_within: str | timedelta | None = None
    """Only items with a target row this close to the end of the data, such as `30d`."""
    item_where: str | None = None
    """Only items whose attributes meet an SQL condition, such as `stock > 0`."""
    max_per: Mapping[str, int] | None = None
    """For an attribute, the most items in a list that share a value of it, such as `{"category": 2}`."""
    candidates: Items | None = None
    """Rank just these items. Unless `exclude` is given, also those that the user already has."""

    def __post_init__(self) -> None:
        _check_count("k", self.k, 1)
        if self.max_repeats is not None:
            _check_count("max_repeats", self.max_repeats, 0)
        if not isinstance(self.item_where, str | None):
            raise SettingError(f"item_where is {self.item_where!r}; write it as text, like 'stock > 0'")
        if not isinstance(self.max_per, Mapping | None) or any(
            type(key) is not str for key in self.max_per or ()
        ):
            raise SettingError(f"max_per is {self.max_per!r}; write it like {{'category': 2}}")
        for column, most in (self.max_per or {}).items():
            _check_count(f"the cap per {column!r}", most, 1)
        if self.exclude is not None:
            check_choice("exclude", self.exclude, get_args(Exclude))
        elif self.candidates is not None:
            object.__setattr__(self, "exclude", "none")
        if self.active_within is not None:
            seconds_in(self.active_within)

    @classmethod
    def of(cls, k: int | None = None, **named: Any) -> Self:
        """From a call's keywords. Without `k`, a list holds 10 items, or all of the `candidates`."""
        for name in named.keys() - _NAMES:
            raise SettingError(f"there is no option or rule {name!r}; {choices(name, _NAMES)}")
        if k is None:
            k = cls.k if named.get("candidates") is None else ALL
        return cls(k, **named)

    def with_ids_read(self, reading: Reading) -> Self:
        """With its lists of items in memory, for rules that are used again or elsewhere."""
        read: dict[str, Any] = {
            name: read_ids(items, "item", reading.roles, reading.conventions)
            for name in ("allow", "deny", "candidates")
            if (items := getattr(self, name)) is not None
        }
        return replace(self, **read)

    @property
    def need_known_items(self) -> bool:
        """Whether an item must be named or described to get in."""
        return any(rule is not None for rule in (self.allow, self.candidates, self.item_where))

    def allowed(self, data: Dataset | Catalogue) -> Mask:
        """The items that are open to every user. The caller must not change it."""
        catalogue = data if isinstance(data, Catalogue) else Catalogue(data)
        masks = []
        if self.allow is not None:
            masks.append(catalogue.named(self.allow, needed="the allow list"))
        if self.candidates is not None:
            masks.append(catalogue.named(self.candidates, needed="the list of candidates"))
        if self.deny is not None:
            masks.append(~catalogue.named(self.deny))
        if self.active_within is not None:
            masks.append(catalogue.active(seconds_in(self.active_within)))
        if self.item_where is not None:
            masks.append(catalogue.meeting(self.item_where))
        return reduce(np.logical_and, masks or [catalogue.everything])


_NAMES = [field.name for field in fields(Rules)]


def _check_count(name: str, count: object, least: int) -> None:
    if not isinstance(count, int | np.integer):
        raise SettingError(f"{name} is {count!r}; give a whole number from {least} up")
    if count < least:
        raise SettingError(f"{name} is {count}; give {least} or more")
