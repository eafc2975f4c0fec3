"""Likes and dislikes of the target's items, for the methods that transfer from them."""

import numpy as np

from borrow.arrays import Offsets, found_in, offsets
from borrow.data.signals import Interactions, Signals


def thumbs(data: Signals, hidden: Offsets | None = None) -> Interactions:
    """One row for each pair rated in a signal on the target's items: 1 for a like, 0 for a dislike.

    A rating of at least its signal's mean is a like, whatever the scale. Where signals disagree the majority
    decides, and a tie is a like. With no such signal there are no rows.

    Pairs that the target also rates stay in, so a thumb would give a validation rating away: name those pairs
    in `hidden`, as ascending values of `pair_key`.
    """
    keys, likes = [np.empty(0, np.int64)], [np.empty(0, np.bool_)]
    for name, rows in data.in_catalogue.items():
        rating, high = rows.pairs.rating, rows.high_rating
        if name != data.target_name and rating is not None and high is not None:
            keys.append(rows.pairs.key(rows.n_items))
            # A signal of nothing but 0 or -1 lists dislikes, though each equals the mean.
            only_dislikes = rating.min() == rating.max() <= 0
            likes.append((rating >= high) & ~only_dislikes)
    key, pair = np.unique(np.concatenate(keys), return_inverse=True)
    like = 2 * np.bincount(pair, np.concatenate(likes)) >= np.bincount(pair)
    if hidden is not None:
        shown = ~found_in(hidden, key)
        key, like = key[shown], like[shown]
    user, item = np.divmod(key, data.n_items)
    indptr = offsets(np.bincount(user, minlength=data.n_users))
    return Interactions(indptr, item.astype(np.int32), data.n_items, rating=like.astype(np.float32))
