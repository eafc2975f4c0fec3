"""What a model may do besides scoring the users that it was fitted on."""

from dataclasses import dataclass
from typing import Protocol, Self, runtime_checkable

from borrow.arrays import Indices, Mask
from borrow.data.signals import Signals
from borrow.models.base import Context


@dataclass(frozen=True, eq=False)
class Change:
    """How updated data differs from a model's own. Old items keep their indices, and new ones follow."""

    former_user: Indices
    """For each user of the updated data, their index before, or `NONE`. A forgotten user is in no place."""
    changed_users: Mask
    """The users of the updated data who are new, or whose rows or attributes differ."""
    changed_items: Mask
    """Likewise for the catalogue."""


@runtime_checkable
class Updates(Protocol):
    def updated(self, data: Signals, change: Change, context: Context) -> Self:
        """A model of `data`, which has the same signals, for a small part of the cost of a fit."""
