"""User and item vectors whose dot products imitate ranked lists: an SVD, refined by a listwise softmax."""

from collections.abc import Callable

import numpy as np

from borrow._utils.execution import Progress, blocks
from borrow.arrays import NONE, Floats, Indices, SparseRows, offsets, owners
from borrow.features.svd import randomised_svd

_USERS_AT_ONCE = 256
_NEGATIVES = 2_048
_EPOCHS = (5, 40)
_VISITS = 200_000
"""Of users, over all epochs, where `_EPOCHS` allows."""
_RATE = 0.1
_FIRST_SCALE = 3.0
_DECAY = 0.85
"""Of a place's weight, from one to the next."""


def distilled(
    lists: Indices,
    barred: Callable[[Indices], SparseRows],
    n_items: int,
    dimensions: int,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Floats, Floats]:
    """A vector for each list, and for each item. What is `barred` for some lists may get any score."""
    listed = lists != NONE
    weights = (listed * _DECAY ** np.arange(lists.shape[1])).astype(np.float32)
    weights /= weights.sum(axis=1, keepdims=True) + np.float32(1e-12)
    wanted = SparseRows(offsets(listed.sum(axis=1)), lists[listed], weights[listed])
    users, items = _by_svd(wanted, n_items, dimensions, rng)
    squares = np.full(len(users), 1e-12, np.float32), np.full(n_items, 1e-12, np.float32)
    epochs = int(np.clip(_VISITS // max(len(users), 1), *_EPOCHS))
    for epoch in range(epochs):
        progress("Fitting the vectors", epoch, epochs)
        order = rng.permutation(len(users)).astype(np.int32)
        for rows in (order[block] for block in blocks(len(order), _USERS_AT_ONCE)):
            own = wanted.take(rows)
            columns = np.union1d(own.indices, rng.choice(n_items, min(n_items, _NEGATIVES), replace=False))
            errors = _errors(users[rows] @ items[columns].T, columns, own, barred(rows))
            gradients = errors @ items[columns], errors.T @ users[rows]
            # AdaGrad, with one rate for each vector.
            for vectors, square, at, gradient in zip(
                (users, items), squares, (rows, columns), gradients, strict=True
            ):
                square[at] += (gradient**2).mean(axis=1)
                vectors[at] -= _RATE * gradient / np.sqrt(square[at, None])
    return users, items


def _by_svd(
    wanted: SparseRows, n_items: int, dimensions: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    matrix = wanted._replace(values=np.sqrt(wanted.values)).to_scipy(n_items)
    values, items = randomised_svd(lambda right: matrix.T @ (matrix @ right), n_items, dimensions, rng)
    root = np.sqrt(values + np.float32(1e-3))
    users, items = (matrix @ items) / root * _FIRST_SCALE, items * root * _FIRST_SCALE
    padding = (0, 0), (0, dimensions - len(values))
    return np.pad(users, padding), np.pad(items, padding)


def _errors(scores: Floats, columns: Indices, wanted: SparseRows, barred: SparseRows) -> Floats:
    """The softmax over some ascending `columns`, less the wanted shares."""
    place = np.searchsorted(columns, barred.indices).clip(max=len(columns) - 1)
    among = columns[place] == barred.indices
    scores[owners(barred.indptr)[among], place[among]] = -1e9
    scores -= scores.max(axis=1, keepdims=True)
    np.exp(np.maximum(scores, -40, out=scores), out=scores)
    scores *= (np.diff(wanted.indptr) > 0)[:, None] / scores.sum(axis=1, keepdims=True)
    scores[owners(wanted.indptr), np.searchsorted(columns, wanted.indices)] -= wanted.values
    return scores
