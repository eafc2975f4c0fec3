"""How likely users are to take items, on a scale that compares between users."""

from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from borrow.arrays import Floats, Indices
from borrow.models.queries import Queries


class Horizon(NamedTuple):
    """The time that probabilities were calibrated for, and how they grow with it."""

    seconds: int
    growth: float
    """The power of the time to which a pair's cumulative hazard is proportional."""

    def rescaled(self, probabilities: Floats, seconds: int) -> Floats:
        with np.errstate(divide="ignore"):
            hazard = -np.log1p(-probabilities) * (seconds / self.seconds) ** self.growth
        return np.asarray(-np.expm1(-hazard), np.float32)


class Propensity(Protocol):
    """The chance that a user takes an item is `active` times `if_active`."""

    @property
    def horizon(self) -> Horizon | None:
        """`None` if nothing was calibrated. The product then orders pairs, but is no probability."""

    def active(self, queries: Queries) -> Floats:
        """The chance that each user takes anything."""

    def if_active(self, queries: Queries, items: Indices) -> Floats:
        """The chance that a user who does takes each item: queries by items, with 0 for `NONE`.

        `items` is one row that all queries share, or a row for each. A row's items are distinct.
        """


@runtime_checkable
class GivesPropensity(Protocol):
    def propensity(self) -> Propensity:
        """Only for a model that was fitted to rank."""
