"""Which users are active, and which items popular."""

import numpy as np
from numpy.typing import NDArray

from borrow.arrays import Mask
from borrow.data.signals import Interactions, Side

_USUAL_SHARE, _LARGEST_SHARE, _FEWEST_TRUSTED = 0.02, 0.3, 60


def counts(rows: Interactions, side: Side) -> NDArray[np.intp]:
    """How many ratings each user, or each item, has."""
    pairs = rows.pairs
    return np.diff(pairs.indptr) if side == "user" else np.bincount(pairs.item, minlength=rows.n_items)


def busiest(ratings: NDArray[np.integer], share: float | None) -> Mask:
    """The active users or the popular items, from their counts of ratings. A tie goes to the lower index."""
    if share is None:
        share = float(np.clip(_FEWEST_TRUSTED / len(ratings), _USUAL_SHARE, _LARGEST_SHARE))
    chosen = np.zeros(len(ratings), np.bool_)
    chosen[np.argsort(-ratings, kind="stable")[: max(1, round(share * len(ratings)))]] = True
    return chosen
