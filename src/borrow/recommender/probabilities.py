"""The probability that a user takes an item within some time, for lists and audiences."""

import warnings
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

import numpy as np

from borrow._utils.durations import DAY, seconds_in
from borrow._utils.execution import blocks
from borrow.arrays import NONE, Floats, Indices, Mask
from borrow.errors import SettingError
from borrow.models.base import Model
from borrow.models.propensity import GivesPropensity, Propensity
from borrow.models.queries import Lists, Queries
from borrow.recommender.lists.listing import is_personal
from borrow.rules.base import Users

Duration = str | timedelta

_FAR = 5
_PAIRS_AT_ONCE = 1 << 16


@dataclass(frozen=True, eq=False)
class Probabilities:
    propensity: Propensity
    seconds: int | None
    """`None` for the model's own horizon, if it has one."""

    @classmethod
    def of(cls, model: Model[Any, Any], within: Duration | None) -> Self:
        if not isinstance(model, GivesPropensity):
            raise SettingError(f"{model.name}'s scores do not compare between users; fit the default model")
        propensity = model.propensity()
        if within is None:
            return cls(propensity, None)
        seconds = seconds_in(within)
        if model.data.end is None:
            raise SettingError("a probability needs timestamps, and the target has none; leave it out")
        if (horizon := propensity.horizon) is None:
            raise SettingError(
                "this model has no probabilities, as an earlier release fitted it or too few users came back "
                "in the last tenth of its rows; fit it again, or on more rows"
            )
        if not 1 / _FAR <= seconds / horizon.seconds <= _FAR:
            days = f"{horizon.seconds / DAY:.3g}d"
            warnings.warn(
                f"probabilities were calibrated for {days}, so {within} is a far guess", stacklevel=2
            )
        return cls(propensity, seconds)

    def if_active(self, queries: Queries, items: Indices) -> Floats:
        """As the propensity's, a few queries at a time, since each pair has many features."""
        parts = blocks(len(queries), _PAIRS_AT_ONCE // items.shape[-1] + 1)
        own = ((queries[part], items[part] if items.ndim > 1 else items) for part in parts)
        return np.vstack([self.propensity.if_active(*each) for each in own])

    def overall(self, queries: Queries, if_active: Floats) -> Floats:
        chances = if_active * self.propensity.active(queries)[:, None]
        horizon = self.propensity.horizon
        return chances if horizon is None or self.seconds is None else horizon.rescaled(chances, self.seconds)

    def of_lists(self, queries: Queries, items: Indices, personal: Mask) -> Floats:
        """NaN for a user of whom nothing is known, and for an item beyond the catalogue."""
        found = np.full(items.shape, np.nan, np.float32)
        known = items < queries.target.n_items
        if len(rows := np.flatnonzero(personal).astype(np.int32)):
            some = queries[rows]
            found[rows] = self.overall(some, self.if_active(some, np.where(known, items, NONE)[rows]))
        return np.where(known, found, np.float32(np.nan))


def relative_chances(model: Model[Any, Any], within: Duration | None, users: Users, offered: Lists) -> Floats:
    """The probabilities of the offered items, or else their scores, which for best sellers are counts."""
    chances = np.maximum(offered.scores, 0)
    if isinstance(model, GivesPropensity) and (personal := is_personal(model, users.queries)).any():
        found = Probabilities.of(model, within).of_lists(users.queries, offered.items, personal)
        chances[personal] = found[personal]
    return chances
