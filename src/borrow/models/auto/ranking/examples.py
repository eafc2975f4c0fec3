"""Turning held-out rows into examples for the blend."""

from functools import partial

import numpy as np

from borrow.arrays import NONE, Indices
from borrow.execution import Executor, blocks
from borrow.models.auto.ranking.blend import Examples
from borrow.models.auto.ranking.index import Index
from borrow.models.holdout import Holdout
from borrow.models.queries import Exclude
from borrow.models.validation import judged

_USERS_AT_ONCE = 512
_PLACES = 40
_MOST_POSITIVES = 12


def find_examples(
    holdout: Holdout, index: Index, rule: Exclude, users: Indices, count: int, seed: int, executor: Executor
) -> list[Examples]:
    """An example for each of `users` who went on to take one of their `count` candidates."""
    work = partial(_examples, holdout, index, rule, users, count, seed)
    return list(executor.map(work, blocks(len(users), _USERS_AT_ONCE)))


def _examples(
    holdout: Holdout, index: Index, rule: Exclude, users: Indices, count: int, seed: int, block: slice
) -> Examples:
    queries, eligible, truth = judged(holdout, rule, users[block])
    items, features = index.candidates(queries, eligible, count)
    taken = truth.holds(np.arange(len(items), dtype=np.int32)[:, None], items)
    rows = np.flatnonzero(taken.any(axis=1))
    taken, filled = taken[rows], items[rows] != NONE

    # A softmax over an even sample of the candidates learns the same scores, for a fraction of the work.
    draw = np.random.default_rng([seed, block.start]).random(taken.shape)
    positive = taken & (np.where(taken, draw, 2).argsort(axis=1).argsort(axis=1) < _MOST_POSITIVES)
    negative = filled & ~taken
    places = np.where(positive, -1, draw + ~negative).argsort(axis=1)[:, :_PLACES]
    labels = np.take_along_axis(positive, places, 1).astype(np.float32)
    labels /= np.sqrt(labels.sum(axis=1, keepdims=True))
    return Examples(
        features[rows[:, None], places], labels, np.take_along_axis(positive | negative, places, 1)
    )
