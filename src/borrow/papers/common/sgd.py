# mypy: disable-error-code="call-arg, var-annotated"
"""Stochastic gradient descent, one user at a time. Tables are float32, with rows padded to whole lanes.

A user's vector may include a weighted sum over their items. Each step would change every row of that sum, but
all in the same direction: so the sum is kept up to date instead, and the rows are written once for each user.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from borrow.arrays import Floats, Indices, SparseRows
from borrow.kernels import kernel
from borrow.kernels.lanes import LANES, load, minus, plus, spread, store, times
from borrow.kernels.prefetch import prefetch

_AHEAD = 2


class MixedFactors(NamedTuple):
    mean: Floats
    """One number."""
    user_bias: Floats
    item_bias: Floats
    users: Floats
    thumb_users: Floats
    items: Floats
    pooled: Floats
    """The rows that are summed into users' vectors."""


class MixedRates(NamedTuple):
    step: np.float32
    penalty: np.float32
    thumb_weight: np.float32
    own_share: np.float32


@kernel
def mixed_epoch(
    model: MixedFactors,
    stars: SparseRows,
    thumbs: SparseRows,
    pools: SparseRows,
    rates: MixedRates,
    order: Indices,
    draws: Floats,
) -> None:
    """One step on every star and thumb of the users in `order`, shuffled by one uniform draw for each."""
    mean, user_bias, item_bias, users, thumb_users, items, pooled = model
    step, penalty, thumb_weight, own = rates
    one, width = np.float32(1), users.shape[1]
    other, kept, thumb_kept = one - own, one - step * penalty, one - step * thumb_weight * penalty
    # The user's pooled sum, the change due to each unit of weight in it, and room for adding lanes up.
    total, change = np.empty((1, width), np.float32), np.empty((1, width), np.float32)
    scratch = np.empty((1, LANES), np.float32)
    samples = np.empty(2 * len(items), np.int32)
    drawn = 0
    for user in order:
        n_stars = stars.indptr[user + 1] - stars.indptr[user]
        n_samples = n_stars + thumbs.indptr[user + 1] - thumbs.indptr[user]
        _shuffle(samples, draws[drawn : drawn + n_samples])
        drawn += n_samples
        gain, decay = _pool(pools, user, pooled, total), one
        for column in range(width):
            change[0, column] = 0
        for sample in samples[:n_samples]:
            if sample >= n_stars:
                entry = thumbs.indptr[user] + sample - n_stars
                item = thumbs.indices[entry]
                pull = (
                    step
                    * thumb_weight
                    * (thumbs.values[entry] - _dot(thumb_users, user, items, item, scratch))
                )
                for lane in range(0, width, LANES):
                    u, w, v = load(users, user, lane), load(thumb_users, user, lane), load(items, item, lane)
                    store(thumb_users, user, lane, _mix(thumb_kept, w, pull, v))
                    store(items, item, lane, _mix(thumb_kept, v, pull, _mix(own, w, other, u)))
                continue
            entry = stars.indptr[user] + sample
            item = stars.indices[entry]
            taste = _dot(users, user, items, item, scratch) + _dot(total, 0, items, item, scratch)
            pull = step * (stars.values[entry] - mean[0] - user_bias[user] - item_bias[item] - taste)
            mean[0] += pull
            user_bias[user] = kept * user_bias[user] + pull
            item_bias[item] = kept * item_bias[item] + pull
            decay *= kept
            for lane in range(0, width, LANES):
                u, w, v = load(users, user, lane), load(thumb_users, user, lane), load(items, item, lane)
                z = load(total, 0, lane)
                store(users, user, lane, _mix(kept, u, pull, v))
                store(items, item, lane, _mix(kept, v, pull, plus(_mix(own, u, other, w), z)))
                store(total, 0, lane, _mix(kept, z, pull * gain, v))
                store(change, 0, lane, _mix(kept, load(change, 0, lane), pull, v))
        if n_stars:
            _unpool(pools, user, pooled, decay, change)


class SampledFactors(NamedTuple):
    user_bias: Floats
    item_bias: Floats
    users: Floats
    items: Floats
    pooled: Floats


@kernel
def draw_samples(bought: SparseRows, n_items: int, users: Indices, draws: NDArray[np.uint32]) -> Indices:
    """A row for each purchase of each user in turn, shuffled: the item, then items that they did not buy.

    Each takes exactly one of `draws`, which has the same shape. Every user must lack some item.
    """
    samples = np.empty(draws.shape, np.int32)
    deck = np.arange(n_items, dtype=np.int32)
    first = 0
    for user in users:
        own = bought.indices[bought.indptr[user] : bought.indptr[user + 1]]
        # From the highest down, each purchase gives its place to the deck's last item.
        for n in range(len(own)):
            deck[own[len(own) - 1 - n]] = deck[n_items - 1 - n]
        for n in range(len(own)):
            swap = first + (np.int64(draws[first + n, 0]) * (n + 1) >> 32)
            samples[first + n, 0] = samples[swap, 0]
            samples[swap, 0] = own[n]
            for place in range(1, draws.shape[1]):
                card = np.int64(draws[first + n, place]) * (n_items - len(own)) >> 32
                samples[first + n, place] = deck[card]
        for item in own:
            deck[item] = item
        first += len(own)
    return samples


@kernel
def sampled_steps(
    model: SampledFactors,
    bought: SparseRows,
    pools: SparseRows,
    users: Indices,
    samples: Indices,
    pairwise: bool,
    step: np.float32,
    penalty: np.float32,
) -> None:
    """Logistic steps on `draw_samples`: on each item, or on each purchase's lead over the items beside it."""
    user_bias, item_bias, own, items, pooled = model
    one, width = np.float32(1), own.shape[1]
    kept = one - step * penalty
    # Steps move the sum of the user's own vector and their pool. Each part's change is read off it later.
    start, taste = np.empty((1, width), np.float32), np.empty((1, width), np.float32)
    scratch = np.empty((1, LANES), np.float32)
    all_items, all_own, first = items.reshape(-1), own.reshape(-1), 0
    for turn, user in enumerate(users):
        has_pool = len(pooled) > 0 and pools.indptr[user + 1] > pools.indptr[user]
        reach, decay = one + _pool(pools, user, pooled, start) if has_pool else one, one
        for lane in range(0, width, LANES):
            prefetch(all_own, users[min(turn + 1, len(users) - 1)] * width + lane)
            u = plus(load(own, user, lane), load(start, 0, lane) if has_pool else spread(0))
            store(start, 0, lane, u)
            store(taste, 0, lane, u)
        last = first + bought.indptr[user + 1] - bought.indptr[user]
        for row in range(first, last):
            ahead = min(row + _AHEAD, len(samples) - 1)
            for place in range(samples.shape[1]):
                for lane in range(0, width, LANES):
                    prefetch(all_items, np.int64(samples[ahead, place]) * width + lane)
            better = samples[row, 0]
            for place in range(int(pairwise), samples.shape[1]):
                item, sums = samples[row, place], spread(0)
                for lane in range(0, width, LANES):
                    v = load(items, item, lane)
                    v = minus(v, load(items, better, lane)) if pairwise else v
                    sums = plus(sums, times(load(taste, 0, lane), v))
                store(scratch, 0, 0, sums)
                score = item_bias[item] + (-item_bias[better] if pairwise else user_bias[user])
                for lane in range(LANES):
                    score += scratch[0, lane]
                sign = -one if place else one
                pull = sign * step / (one + np.exp(sign * score))
                decay *= kept
                item_bias[item] = kept * item_bias[item] + pull
                if pairwise:
                    item_bias[better] = kept * item_bias[better] - pull
                else:
                    user_bias[user] = kept * user_bias[user] + pull
                for lane in range(0, width, LANES):
                    u, v = load(taste, 0, lane), load(items, item, lane)
                    store(items, item, lane, _mix(kept, v, pull, u))
                    if pairwise:
                        preferred = load(items, better, lane)
                        store(items, better, lane, _mix(kept, preferred, -pull, u))
                        v = minus(v, preferred)
                    store(taste, 0, lane, _mix(kept, u, pull * reach, v))
        first = last
        for lane in range(0, width, LANES):
            change = _mix(one / reach, load(taste, 0, lane), -decay / reach, load(start, 0, lane))
            store(own, user, lane, _mix(decay, load(own, user, lane), one, change))
            store(taste, 0, lane, change)
        if has_pool:
            _unpool(pools, user, pooled, decay, taste)


@kernel
def _shuffle(positions: Indices, draws: Floats) -> None:
    """Put the numbers below `len(draws)` in a random order."""
    for n in range(len(draws)):
        swap = int(np.float64(draws[n]) * (n + 1))
        positions[n] = positions[swap]
        positions[swap] = n


@kernel
def _pool(pools: SparseRows, user: int, pooled: Floats, total: Floats) -> np.float32:
    """Put the user's sum in `total`, and return the sum of its squared weights."""
    gain = np.float32(0)
    for lane in range(0, pooled.shape[1], LANES):
        vector, gain = spread(0), np.float32(0)
        for entry in range(pools.indptr[user], pools.indptr[user + 1]):
            weight = pools.values[entry]
            vector = plus(vector, times(spread(weight), load(pooled, pools.indices[entry], lane)))
            gain += weight * weight
        store(total, 0, lane, vector)
    return gain


@kernel
def _unpool(pools: SparseRows, user: int, pooled: Floats, decay: np.float32, change: Floats) -> None:
    for entry in range(pools.indptr[user], pools.indptr[user + 1]):
        row, weight = pools.indices[entry], pools.values[entry]
        for lane in range(0, pooled.shape[1], LANES):
            store(pooled, row, lane, _mix(decay, load(pooled, row, lane), weight, load(change, 0, lane)))


@kernel
def _dot(left: Floats, row: int, right: Floats, partner: int, scratch: Floats) -> np.float32:
    sums = spread(0)
    for lane in range(0, left.shape[1], LANES):
        sums = plus(sums, times(load(left, row, lane), load(right, partner, lane)))
    store(scratch, 0, 0, sums)
    product = np.float32(0)
    for lane in range(LANES):
        product += scratch[0, lane]
    return product


@kernel
def _mix(a: np.float32, x: object, b: np.float32, y: object) -> object:
    """`a·x + b·y`, for two vectors of lanes."""
    return plus(times(spread(a), x), times(spread(b), y))
