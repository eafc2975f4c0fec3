"""What ratings say without their reviews: the mean, and a shrunken offset for each item and user."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from borrow.arrays import NONE, Floats, Indices
from borrow.data.signals import Interactions

Values = NDArray[np.floating]

# Strongest first, which is what stands where the ratings cannot tell.
_SHRINKAGES = 2.0 ** np.arange(8, -2.5, -0.5)


@dataclass(frozen=True, eq=False)
class RatingOffsets:
    mean: float
    deviation: float
    lowest: float
    highest: float
    item: Floats
    item_shrinkage: float
    user_shrinkage: float

    @classmethod
    def of(cls, rows: Interactions) -> Self:
        """Each shrinkage is the one that best predicts a rating from the others."""
        pairs = rows.pairs
        assert pairs.rating is not None
        mean = float(pairs.rating.mean(dtype=np.float64))
        centred = pairs.rating.astype(np.float64) - mean
        item_shrinkage = _best_shrinkage(pairs.item, centred)
        left = centred - mean_of_others(pairs.item, centred, item_shrinkage)
        return cls(
            mean,
            float(centred.std()) or 1.0,
            float(pairs.rating.min()),
            float(pairs.rating.max()),
            shrunken_means(pairs.item, centred, item_shrinkage, rows.n_items),
            item_shrinkage,
            _best_shrinkage(pairs.user, left),
        )

    def expected(self, item: Indices) -> Floats:
        """The rating of a user of whom nothing is known."""
        return np.asarray(self.mean + np.where(item == NONE, 0, self.item[item]), np.float32)

    def of_users(self, user: Indices, left: Values, n_users: int) -> Floats:
        """Each user's offset, from what all else has left of their ratings."""
        return shrunken_means(user, left, self.user_shrinkage, n_users)

    def on_scale(self, ratings: Values) -> Floats:
        return np.asarray(np.clip(ratings, self.lowest, self.highest), np.float32)


def shrunken_means(owner: Indices, values: Values, shrinkage: float, n_owners: int) -> Floats:
    totals, counts = np.bincount(owner, values, n_owners), np.bincount(owner, minlength=n_owners)
    return np.asarray(totals / (counts + shrinkage), np.float32)


def mean_of_others(owner: Indices, values: Values, shrinkage: float) -> Values:
    """For each value, the shrunken mean of its owner's other values."""
    others = np.bincount(owner, values)[owner] - values
    return np.asarray(others / (np.bincount(owner)[owner] - 1 + shrinkage))


def _best_shrinkage(owner: Indices, values: Values) -> float:
    errors = [np.sum((values - mean_of_others(owner, values, each)) ** 2) for each in _SHRINKAGES]
    return float(_SHRINKAGES[np.argmin(errors)])
