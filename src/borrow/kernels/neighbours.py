"""User-based nearest neighbours. Similarities are found for one query at a time, and never stored."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from borrow.arrays import NONE, Floats, Indices, Offsets, SparseRows
from borrow.kernels import kernel
from borrow.kernels.prefetch import prefetch

Doubles = NDArray[np.float64]

DYNAMIC = -1.0
"""In place of a fixed weight: one that grows with the two users' overlap."""

_ROUNDING = 1e-12
_LEAST_SIMILARITY = 1e-9
_AHEAD = 8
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


@kernel
def compare(
    crowd: Crowd, blend: Blend, history: SparseRows, query: int, users: Indices, slot: Indices
) -> Floats:
    """The query's similarity with each of `users`. `slot` is everyone's place among them, or `NONE`."""
    starts, rater, rating = crowd.raters
    first, end = history.indptr[query], history.indptr[query + 1]
    sums = np.zeros((len(users), 6))
    for row in range(first, end):
        item, x = history.indices[row], np.float64(history.values[row])
        # Unsigned indices spare the innermost loops their checks for negative ones.
        for entry in range(np.uint64(starts[item]), np.uint64(starts[item + 1])):
            place = slot[np.uint32(rater[entry])]
            if place >= 0:
                y = np.float64(rating[entry])
                sums[place, _N] += 1
                sums[place, _X] += x
                sums[place, _XX] += x * x
                sums[place, _Y] += y
                sums[place, _YY] += y * y
                sums[place, _XY] += x * y
    own_score, own_term = np.zeros(blend.n_terms), np.zeros(blend.n_terms)
    for own in range(blend.asking.indptr[query], blend.asking.indptr[query + 1]):
        own_score[blend.asking.indices[own]] = blend.asking.values[own]
        own_term[blend.asking.indices[own]] = 1

    term_starts, terms, scores = blend.stored
    # Single precision makes ties of values that differ by rounding alone.
    similarity = np.empty(len(users), np.float32)
    for place in range(len(users)):
        user = users[place]
        n, by_ratings, by_profile = sums[place, _N], 0.0, 0.0
        left = n * sums[place, _XX] - sums[place, _X] ** 2
        right = n * sums[place, _YY] - sums[place, _Y] ** 2
        if left > _ROUNDING * n * sums[place, _XX] and right > _ROUNDING * n * sums[place, _YY]:
            together = n * sums[place, _XY] - sums[place, _X] * sums[place, _Y]
            by_ratings = together * n / (np.sqrt(left * right) * (n + blend.shrinkage))
        weight = 0.5 if blend.weight == DYNAMIC else blend.weight
        if blend.weight == DYNAMIC and n:
            weight = 1 / (1 + np.exp(-blend.steepness * n / (end - first + crowd.size[user] - n)))
        if weight < 1:
            # Among many users, waiting for a profile to arrive from memory would take most of the time.
            prefetch(term_starts, users[min(place + 2 * _AHEAD, len(users) - 1)])
            soon = users[min(place + _AHEAD, len(users) - 1)]
            for edge in (term_starts[soon], term_starts[soon + 1] - 1):
                prefetch(terms, edge)
                prefetch(scores, edge)
            shared = together = left = right = 0.0
            for cell in range(np.uint64(term_starts[user]), np.uint64(term_starts[user + 1])):
                term, y = np.uint32(terms[cell]), np.float64(scores[cell])
                shared += own_term[term]
                together += own_score[term] * y
                left += own_score[term] ** 2
                right += own_term[term] * y * y
            if shared > 1 and left > _ROUNDING and right > _ROUNDING:
                by_profile = together / np.sqrt(left * right)
        similarity[place] = weight * by_ratings + (1 - weight) * by_profile
    return similarity


@kernel
def shifts(
    crowd: Crowd,
    blend: Blend,
    history: SparseRows,
    itself: Indices,
    wanted: Offsets,
    items: Indices,
    counts: Indices,
) -> Doubles:
    """How far above their own means the nearest raters put each item, for each of the ascending `counts`.

    Query `q` is user `itself[q]` and wants `items[wanted[q]:wanted[q + 1]]`. Only positive similarities
    count, and of equal ones the lower index. NaN where that leaves nobody.
    """
    starts, rater, rating = crowd.raters
    n_users, most = len(crowd.mean), counts[-1]
    found = np.full((len(items), len(counts)), np.nan)
    everyone = np.arange(n_users).astype(np.int32)
    needed, slots = np.empty(n_users, np.int32), np.full(n_users, NONE, np.int32)
    nearest, closeness = np.empty(most, np.int64), np.empty(most, np.float32)
    for query in range(len(itself)):
        asked = items[wanted[query] : wanted[query + 1]]
        if not len(asked):
            continue
        # Finding out who is needed pays only where most users are not.
        if (starts[asked + 1] - starts[asked]).sum() > n_users // 2:
            users, slot = everyone, everyone
        else:
            users, slot = _raters_of(crowd, asked, needed, slots), slots
        similarity = compare(crowd, blend, history, query, users, slot)
        if itself[query] != NONE and slot[itself[query]] != NONE:
            similarity[slot[itself[query]]] = 0
        for pair in range(wanted[query], wanted[query + 1]):
            size, bar = 0, np.float32(_LEAST_SIMILARITY)
            for entry in range(starts[items[pair]], starts[items[pair] + 1]):
                close = similarity[np.uint32(slot[np.uint32(rater[entry])])]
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
        for user in users:
            slots[user] = NONE
    return found


@kernel
def _raters_of(crowd: Crowd, items: Indices, users: Indices, slot: Indices) -> Indices:
    """List each rater once at the start of `users`, and note their place in `slot`."""
    starts, rater, _ = crowd.raters
    size = 0
    for item in items:
        for user in rater[starts[item] : starts[item + 1]]:
            if slot[user] == NONE:
                users[size], slot[user] = user, size
                size += 1
    return users[:size]
