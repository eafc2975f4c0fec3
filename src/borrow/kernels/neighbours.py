"""User-based nearest neighbours. Similarities are found for one query at a time, and never stored."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from borrow.arrays import NONE, Floats, Indices, Offsets, SparseRows
from borrow.kernels import kernel

Doubles = NDArray[np.float64]

DYNAMIC = -1.0
"""In place of a fixed weight: one that grows with the two users' overlap."""

_ROUNDING = 1e-12
_LEAST_SIMILARITY = 1e-9
_N, _X, _XX, _Y, _YY, _XY = range(6)


class Crowd(NamedTuple):
    """The users who may be neighbours."""

    raters: SparseRows
    """Items by users, ascending, holding ratings."""
    mean: Doubles
    size: Indices
    """How many items each rated."""


class Blend(NamedTuple):
    """How the correlation of two users' ratings is mixed with that of their profiles."""

    shrinkage: float
    weight: float
    """The share of the ratings' correlation, or `DYNAMIC`."""
    steepness: float
    n_terms: int
    stored: SparseRows
    """The crowd by terms, each row centred."""
    asking: SparseRows
    """The queries by terms, each row centred."""


class Scratch(NamedTuple):
    """Zeros between one query and the next."""

    sums: Doubles
    """For each user, the six sums of a correlation over the items shared with the query."""
    profile: Doubles
    """For each term, the query's score and whether it has one."""

    @classmethod
    def of(cls, crowd: Crowd, blend: Blend) -> "Scratch":
        return cls(np.zeros((len(crowd.mean), 6)), np.zeros((blend.n_terms, 2)))


@kernel
def compare(
    crowd: Crowd, blend: Blend, history: SparseRows, query: int, users: Indices, scratch: Scratch, out: Floats
) -> None:
    """Set `out[user]` to the query's similarity with each of `users`."""
    starts, rater, rating = crowd.raters
    sums, profile = scratch
    first, end = history.indptr[query], history.indptr[query + 1]
    visits = 0
    for row in range(first, end):
        item, x = history.indices[row], np.float64(history.values[row])
        visits += starts[item + 1] - starts[item]
        # Unsigned indices spare the innermost loop its checks for negative ones.
        for entry in range(np.uint64(starts[item]), np.uint64(starts[item + 1])):
            other, y = np.uint32(rater[entry]), np.float64(rating[entry])
            sums[other, _N] += 1
            sums[other, _X] += x
            sums[other, _XX] += x * x
            sums[other, _Y] += y
            sums[other, _YY] += y * y
            sums[other, _XY] += x * y
    own = range(blend.asking.indptr[query], blend.asking.indptr[query + 1])
    for entry in own:
        profile[blend.asking.indices[entry], 0] = blend.asking.values[entry]
        profile[blend.asking.indices[entry], 1] = 1

    term_starts, term, score = blend.stored
    for user in users:
        n, by_ratings, by_profile = sums[user, _N], 0.0, 0.0
        left = n * sums[user, _XX] - sums[user, _X] ** 2
        right = n * sums[user, _YY] - sums[user, _Y] ** 2
        if left > _ROUNDING * n * sums[user, _XX] and right > _ROUNDING * n * sums[user, _YY]:
            together = n * sums[user, _XY] - sums[user, _X] * sums[user, _Y]
            by_ratings = together * n / (np.sqrt(left * right) * (n + blend.shrinkage))
        weight = blend.weight
        if weight == DYNAMIC:
            weight = (
                1 / (1 + np.exp(-blend.steepness * n / (end - first + crowd.size[user] - n))) if n else 0.5
            )
        if weight < 1:
            shared = together = left = right = 0.0
            for entry in range(np.uint64(term_starts[user]), np.uint64(term_starts[user + 1])):
                x, has, y = (
                    profile[np.uint32(term[entry]), 0],
                    profile[np.uint32(term[entry]), 1],
                    score[entry],
                )
                shared += has
                together += x * y
                left += x * x
                right += has * y * y
            if shared > 1 and left > _ROUNDING and right > _ROUNDING:
                by_profile = together / np.sqrt(left * right)
        # Single precision makes ties of values that differ by rounding alone.
        out[user] = weight * by_ratings + (1 - weight) * by_profile

    for entry in own:
        profile[blend.asking.indices[entry]] = 0
    if visits > len(sums) // 2:
        sums.reshape(-1)[:] = 0
        return
    for item in history.indices[first:end]:
        for entry in range(starts[item], starts[item + 1]):
            for column in range(6):
                sums[rater[entry], column] = 0


@kernel
def shifts(
    crowd: Crowd,
    blend: Blend,
    history: SparseRows,
    itself: Indices,
    wanted: Offsets,
    items: Indices,
    counts: Indices,
    scratch: Scratch,
) -> Doubles:
    """How far above their own means the nearest raters put each item, for each of the ascending `counts`.

    Query `q` is user `itself[q]` and wants `items[wanted[q]:wanted[q + 1]]`. Only positive similarities
    count, and of equal ones the lower index. NaN where that leaves nobody.
    """
    starts, rater, rating = crowd.raters
    n_users, most = len(crowd.mean), counts[-1]
    found = np.full((len(items), len(counts)), np.nan)
    similarity, needed_by = np.empty(n_users, np.float32), np.full(n_users, NONE, np.int32)
    needed = np.empty(n_users + 1, np.int32)
    nearest, closeness = np.empty(most, np.int64), np.empty(most, np.float32)
    for query in range(len(itself)):
        size = 0
        for item in items[wanted[query] : wanted[query + 1]]:
            for user in rater[starts[item] : starts[item + 1]]:
                needed[size] = user
                size += needed_by[user] != query
                needed_by[user] = query
        if not size:
            continue
        compare(crowd, blend, history, query, needed[:size], scratch, similarity)
        if itself[query] != NONE:
            similarity[itself[query]] = 0
        for pair in range(wanted[query], wanted[query + 1]):
            size, bar = 0, np.float32(_LEAST_SIMILARITY)
            for entry in range(starts[items[pair]], starts[items[pair] + 1]):
                close = similarity[np.uint32(rater[entry])]
                if close > bar:
                    size = min(size + 1, most)
                    place = size - 1
                    while place > 0 and closeness[place - 1] < close:
                        closeness[place], nearest[place] = closeness[place - 1], nearest[place - 1]
                        place -= 1
                    closeness[place], nearest[place] = close, entry
                    if size == most:
                        bar = closeness[most - 1]
            total = mass = 0.0
            place = 0
            for column in range(len(counts) if size else 0):
                while place < min(counts[column], size):
                    total += closeness[place] * (rating[nearest[place]] - crowd.mean[rater[nearest[place]]])
                    mass += closeness[place]
                    place += 1
                found[pair, column] = total / mass
    return found
