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
_LEAST_SIMILARITY = int(np.float32(1e-9).view(np.int32))
_LOW_HALF = (1 << 32) - 1
_AHEAD = 8
_N, _X, _XX, _Y, _YY, _XY = range(6)


class Crowd(NamedTuple):
    """The users who may be neighbours."""

    raters: SparseRows
    """Items by users, ascending, holding ratings."""
    mean: Doubles
    size: Indices
    """How many items each rated."""


class Similarity(NamedTuple):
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
def profiles(ratings: SparseRows, terms: SparseRows, n_terms: int) -> SparseRows:
    """Each user's mean rating of the items with each term, centred. A term never rated has no entry."""
    n_users, most = len(ratings.indptr) - 1, 0
    for item in ratings.indices:
        most += terms.indptr[item + 1] - terms.indptr[item]
    indptr, found = np.zeros(n_users + 1, np.int64), np.empty(min(most, n_users * n_terms), np.int32)
    scores, total, count = np.empty(len(found), np.float32), np.zeros(n_terms), np.zeros(n_terms)
    for user in range(n_users):
        first = end = indptr[user]
        for row in range(ratings.indptr[user], ratings.indptr[user + 1]):
            for entry in range(terms.indptr[ratings.indices[row]], terms.indptr[ratings.indices[row] + 1]):
                term = terms.indices[entry]
                if not count[term]:
                    found[end] = term
                    end += 1
                count[term] += 1
                total[term] += ratings.values[row]
        middle = 0.0
        for cell in range(first, end):
            scores[cell] = total[found[cell]] / count[found[cell]]
            total[found[cell]] = count[found[cell]] = 0
            middle += scores[cell]
        for cell in range(first, end):
            scores[cell] -= middle / (end - first)
        indptr[user + 1] = end
    return SparseRows(indptr, found[: indptr[-1]], scores[: indptr[-1]])


@kernel
def compare(
    crowd: Crowd, measure: Similarity, history: SparseRows, query: int, users: Indices, slot: Indices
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
    profile = np.zeros((measure.n_terms, 2))  # the query's score for each term, and whether it has one
    for own in range(measure.asking.indptr[query], measure.asking.indptr[query + 1]):
        profile[measure.asking.indices[own], 0] = measure.asking.values[own]
        profile[measure.asking.indices[own], 1] = 1

    term_starts, terms, scores = measure.stored
    # Single precision makes ties of values that differ by rounding alone.
    similarity = np.empty(len(users), np.float32)
    for place in range(len(users)):
        user = users[place]
        n, by_ratings, by_profile = sums[place, _N], 0.0, 0.0
        left = n * sums[place, _XX] - sums[place, _X] ** 2
        right = n * sums[place, _YY] - sums[place, _Y] ** 2
        if left > _ROUNDING * n * sums[place, _XX] and right > _ROUNDING * n * sums[place, _YY]:
            together = n * sums[place, _XY] - sums[place, _X] * sums[place, _Y]
            by_ratings = together * n / (np.sqrt(left * right) * (n + measure.shrinkage))
        weight = 0.5 if measure.weight == DYNAMIC else measure.weight
        if measure.weight == DYNAMIC and n:
            weight = 1 / (1 + np.exp(-measure.steepness * n / (end - first + crowd.size[user] - n)))
        if weight < 1 and len(users) < len(slot):
            # Among many users, waiting for a profile to arrive from memory would take most of the time.
            prefetch(term_starts, users[min(place + 2 * _AHEAD, len(users) - 1)])
            soon = users[min(place + _AHEAD, len(users) - 1)]
            for edge in (term_starts[soon], term_starts[soon + 1] - 1):
                prefetch(terms, edge)
                prefetch(scores, edge)
        if weight < 1:
            shared = together = left = right = 0.0
            for cell in range(np.uint64(term_starts[user]), np.uint64(term_starts[user + 1])):
                term, y = np.uint32(terms[cell]), np.float64(scores[cell])
                shared += profile[term, 1]
                together += profile[term, 0] * y
                left += profile[term, 0] ** 2
                right += profile[term, 1] * y * y
            if shared > 1 and left > _ROUNDING and right > _ROUNDING:
                by_profile = together / np.sqrt(left * right)
        similarity[place] = weight * by_ratings + (1 - weight) * by_profile
    return similarity


@kernel
def shifts(
    crowd: Crowd,
    measure: Similarity,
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
    found = np.empty((len(items), len(counts)))
    everyone = np.arange(n_users).astype(np.int32)
    needed, slots = np.empty(n_users, np.int32), np.full(n_users, NONE, np.int32)
    # A rater's key is the bits of their similarity, which order as positive floats do, then their place.
    best, floor, ceiling = np.empty(most + 1, np.int64), _LEAST_SIMILARITY << 32, np.iinfo(np.int64).max
    for query in range(len(itself)):
        asked = items[wanted[query] : wanted[query + 1]]
        if not len(asked):
            continue
        # Finding out who is needed pays only where most users are not.
        if (starts[asked + 1] - starts[asked]).sum() > n_users // 2:
            users, slot = everyone, everyone
        else:
            users, slot = _raters_of(crowd, asked, needed, slots), slots
        similarity = compare(crowd, measure, history, query, users, slot)
        if itself[query] != NONE and slot[itself[query]] != NONE:
            similarity[slot[itself[query]]] = 0
        bits = similarity.view(np.int32)
        for pair in range(wanted[query], wanted[query + 1]):
            first, end = starts[items[pair]], starts[items[pair] + 1]
            size = min(most, end - first)
            best[:size], best[size] = floor, ceiling
            for entry in range(first, end):
                key = np.int64(bits[np.uint32(slot[np.uint32(rater[entry])])]) << 32 | end - entry
                if key > best[0]:
                    # A sorted insertion without a branch, which the compiler vectorises.
                    for place in range(size):
                        best[place] = max(best[place], min(best[place + 1], key))
            total = mass = 0.0
            taken = 0
            for column in range(len(counts)):
                while taken < min(counts[column], size) and best[size - 1 - taken] > floor:
                    entry = end - (best[size - 1 - taken] & _LOW_HALF)
                    total += similarity[slot[rater[entry]]] * (rating[entry] - crowd.mean[rater[entry]])
                    mass += similarity[slot[rater[entry]]]
                    taken += 1
                found[pair, column] = total / mass  # NaN without a neighbour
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
