"""Measures of lists and of predictions: arrays in, arrays out.

A list measure gives one value for each user, so that callers can average, slice and resample. It takes `hits`
(users by k: is that place right?) and `relevant` (how many items each user should have been given).
Definitions are trec_eval's, cut at k.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from borrow.arrays import NONE, Indices, Mask, SparseRows, owners

Values = NDArray[np.float64]
Counts = NDArray[np.integer]
Numbers = NDArray[np.floating]

LOWER_IS_BETTER = frozenset({"rmse", "mse", "mae", "log_loss"})

_SUREST = 1e-7


def find_hits(lists: Indices, truth: SparseRows) -> Mask:
    """Which places of each list hold one of that user's items. An empty place never does."""
    return np.asarray(locate(lists, truth) != NONE)


def locate(lists: Indices, truth: SparseRows) -> NDArray[np.int64]:
    """The entry of `truth` that each place of each list holds, or `NONE`."""
    if not len(truth.indices):
        return np.full(lists.shape, NONE)
    keys = (owners(truth.indptr).astype(np.int64) << 32) + truth.indices
    listed = (np.arange(len(lists), dtype=np.int64)[:, None] << 32) + lists
    order = keys.argsort(kind="stable")
    entry = order[np.minimum(np.searchsorted(keys[order], listed), len(keys) - 1)]
    return np.where((keys[entry] == listed) & (lists != NONE), entry, NONE)


def one_call(hits: Mask, relevant: Counts) -> Values:
    """1 for a list with any hit."""
    return np.asarray(hits.any(axis=1), np.float64)


def precision(hits: Mask, relevant: Counts) -> Values:
    """Hits over k, however short the list."""
    return np.asarray(hits.mean(axis=1))


def recall(hits: Mask, relevant: Counts) -> Values:
    return _share(hits.sum(axis=1), relevant)


def f1(hits: Mask, relevant: Counts) -> Values:
    return _share(2 * hits.sum(axis=1), hits.shape[1] + relevant)


def ndcg(hits: Mask, relevant: Counts) -> Values:
    discount = 1 / np.log2(_ranks(hits) + 1)
    ideal = np.concatenate([[0], discount.cumsum()])[np.minimum(relevant, len(discount))]
    return np.minimum(_share((hits * discount).sum(axis=1), ideal), 1)


def average_precision(hits: Mask, relevant: Counts) -> Values:
    return _share((hits * hits.cumsum(axis=1) / _ranks(hits)).sum(axis=1), relevant)


def reciprocal_rank(hits: Mask, relevant: Counts) -> Values:
    return np.where(hits.any(axis=1), 1 / (hits.argmax(axis=1) + 1), 0)


LIST_MEASURES: dict[str, Callable[[Mask, Counts], Values]] = {
    "ndcg": ndcg,
    "precision": precision,
    "recall": recall,
    "f1": f1,
    "map": average_precision,
    "mrr": reciprocal_rank,
    "one_call": one_call,
}
"""By the name of their mean over users."""


def novelty(lists: Indices, item_users: Counts, n_users: int) -> Values:
    """Each list's mean self-information, -log2 of the share of users who took the item; 0 if empty."""
    bits = -np.log2((item_users + 1) / (n_users + 1))
    filled = lists != NONE
    return _share((bits[lists] * filled).sum(axis=1), filled.sum(axis=1))


def listed_items(lists: Indices, n_items: int) -> Mask:
    """The items in any list. Its mean over all lists is the coverage."""
    listed = np.zeros(n_items, np.bool_)
    listed[lists[lists != NONE]] = True
    return listed


def squared_error(actual: Numbers, predicted: Numbers) -> Values:
    return absolute_error(actual, predicted) ** 2


def absolute_error(actual: Numbers, predicted: Numbers) -> Values:
    return np.abs(np.subtract(actual, predicted, dtype=np.float64))


def inside(actual: Numbers, low: Numbers, high: Numbers) -> Values:
    """1 for each value within its interval."""
    return ((low <= actual) & (actual <= high)).astype(np.float64)


def log_loss(liked: Mask, probability: Numbers) -> Values:
    chance = np.clip(probability.astype(np.float64), _SUREST, 1 - _SUREST)
    return -np.log(np.where(liked, chance, 1 - chance))


def auc(liked: Mask, score: Numbers) -> float:
    """The chance that a like outscores a dislike. A tie counts a half; NaN unless there are both."""
    level = np.unique(score, return_inverse=True)[1]
    return float(auc_by_level(np.bincount(level, liked), np.bincount(level, ~liked)))


def auc_by_level(likes: Numbers | Counts, dislikes: Numbers | Counts) -> Values:
    """The AUC from counts at each score, which ascends along the last axis."""
    ordered = (likes * (dislikes.cumsum(axis=-1) - dislikes / 2)).sum(axis=-1)
    with np.errstate(invalid="ignore"):
        return np.asarray(ordered / (likes.sum(axis=-1) * dislikes.sum(axis=-1)))


def _ranks(hits: Mask) -> Counts:
    return np.arange(1, hits.shape[1] + 1)


def _share(part: Numbers | Counts, whole: Numbers | Counts) -> Values:
    return np.asarray(np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0))
