"""Dropping the users and items that have few ratings, as papers do before they split."""

import numpy as np

from borrow.arrays import Mask
from borrow.data.signals import Interactions


def frequent(rows: Interactions, per_item: int, per_user: int) -> Mask:
    """The rows of the items with enough users, and then of the users with enough of those. One pass."""
    pairs = rows.pairs
    items = np.bincount(pairs.item, minlength=rows.n_items) >= per_item
    users = np.bincount(pairs.user[items[pairs.item]], minlength=rows.n_users) >= per_user
    return np.asarray(items[rows.item] & users[rows.user])


def k_core(rows: Interactions, k: int) -> Interactions:
    """The largest part in which every user has `k` items and every item `k` users."""
    while not (kept := frequent(rows, k, k)).all():
        rows = rows.keep(kept)
    return rows
