"""What a list may hold."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from borrow.arrays import NONE, Indices, Mask, SparseRows, owners
from borrow.data.dataset import Dataset
from borrow.data.questions import read_ids
from borrow.data.signals import Interactions
from borrow.durations import seconds_in
from borrow.errors import DataError, SettingError, check_choice
from borrow.kernels.rows import union
from borrow.models.queries import Eligible, Exclude, Lists, Queries

if TYPE_CHECKING:
    from borrow.data.tables import Source


@dataclass(frozen=True)
class Rules:
    k: int = 10
    """How many items a list holds, if that many are eligible."""
    exclude: Exclude | None = None
    """Leave out what the user has in the `target`, in `all` signals, or `none`. By default, as fitted."""
    max_repeats: int | None = None
    """The most items in a list that the user already has in the target."""
    allow: "Source | Iterable[Any] | None" = None
    """Only these items: ids, or a table of them."""
    deny: "Source | Iterable[Any] | None" = None
    """Never these items."""
    active_within: str | timedelta | None = None
    """Only items with a target row this close to the end of the data, such as `30d`."""

    def __post_init__(self) -> None:
        if not isinstance(self.k, int | np.integer) or self.k < 1:
            raise SettingError(f"k is {self.k!r}; give a whole number from 1 up")
        if self.max_repeats is not None and self.max_repeats < 0:
            raise SettingError(f"max_repeats is {self.max_repeats}; give 0 or more")
        if self.exclude is not None:
            check_choice("exclude", self.exclude, get_args(Exclude))
        if self.active_within is not None:
            seconds_in(self.active_within)

    def allowed(self, data: Dataset) -> Mask:
        """The items that are open to every user."""
        allowed = np.ones(data.signals.n_items, np.bool_)
        if self.allow is not None:
            allowed = _named(self.allow, data)
            if not allowed.any():
                example = data.ids.items.ids[0]
                raise DataError(
                    f"the allow list names no item that the model knows; its ids look like {example!r}"
                )
        if self.deny is not None:
            allowed &= ~_named(self.deny, data)
        if self.active_within is not None:
            allowed &= _active(seconds_in(self.active_within), data)
        return allowed


def _named(items: "Source | Iterable[Any]", data: Dataset) -> Mask:
    indices = data.ids.items.index(read_ids(items, "item", data.reading.roles, data.reading.conventions))
    return np.bincount(indices[indices != NONE], minlength=data.signals.n_items) > 0


def _active(seconds: int, data: Dataset) -> Mask:
    rows, end = data.signals.target, data.signals.end
    if rows.time is None or end is None:
        raise SettingError("active_within needs timestamps, and the target has none; leave it out")
    return np.bincount(rows.item[rows.time > end - seconds], minlength=rows.n_items) > 0


def are_repeats(target: Interactions, items: Indices) -> Mask:
    """Which places of each user's list hold an item that they already have in `target`."""
    return target.pairs.matrix().holds(np.arange(len(items), dtype=np.int32)[:, None], items)


def without_later_repeats(eligible: Eligible, queries: Queries, lists: Lists, most: int) -> Eligible:
    """Bar all of each user's own items but the first `most` in their list."""
    repeats = are_repeats(queries.target, lists.items)
    staying = SparseRows.of_lists(np.where(repeats & (repeats.cumsum(axis=1) <= most), lists.items, NONE))
    own = queries.target.pairs.matrix()
    leaving = own.keep(~staying.holds(owners(own.indptr), own.indices))
    return Eligible(eligible.exclude, eligible.allowed, union([eligible.barred, leaving], len(queries)))
