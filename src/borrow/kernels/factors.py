"""The linear algebra of a Gibbs sweep. Dense matrices are float32, with rows padded to whole lanes."""

from typing import NamedTuple

import numpy as np

from borrow.arrays import Floats, Indices, Offsets, SparseRows
from borrow.kernels import kernel
from borrow.kernels.lanes import LANES, load, minus, plus, spread, store, times
from borrow.kernels.prefetch import prefetch

_GATHERED = 96  # few enough rows to stay in the first-level cache
_SUMS_AT_ONCE = 1 << 17  # few enough for the second
_AHEAD = 24


class Incidence(NamedTuple):
    """The observations of each user, or of each item."""

    indptr: Offsets
    partner: Indices
    """The item, or the user, at the other end."""
    observation: Indices
    """Empty if the observations are in this very order."""


class Regressions(NamedTuple):
    """For each row `x`, the log-likelihood `Σ pull·f - weight·f²/2`, with `f = design·x + offset`."""

    weight: Floats
    pull: Floats
    """These two are by observation."""
    design: Floats
    offset: Floats
    """These two are by partner."""


def padded(width: int) -> int:
    return -(-width // LANES) * LANES


def n_sums(size: int) -> int:
    return size * (size + 3) // 2


@kernel
def multiply(sparse: SparseRows, dense: Floats, start: int, stop: int, out: Floats) -> None:
    """`out[start:stop] = sparse[start:stop] @ dense`."""
    indptr, indices, values = sparse
    for row in range(start, stop):
        first, last = indptr[row], indptr[row + 1]
        for lane in range(0, dense.shape[1], LANES):
            # Two sums, so that an addition need not wait for the one before it.
            even = odd = spread(0)
            for n in range(first, last - 1, 2):
                one, two = np.uint64(n), np.uint64(n + 1)
                even = plus(even, times(spread(values[one]), load(dense, indices[one], lane)))
                odd = plus(odd, times(spread(values[two]), load(dense, indices[two], lane)))
            if (last - first) % 2:
                even = plus(even, times(spread(values[last - 1]), load(dense, indices[last - 1], lane)))
            store(out, row, lane, plus(even, odd))


@kernel
def pair_products(left: Floats, rows: Indices, right: Floats, partners: Indices, out: Floats) -> None:
    """`out[n] = left[rows[n]] · right[partners[n]]`."""
    sums = np.empty((1, LANES), np.float32)
    for n in range(len(out)):
        total = spread(0)
        for lane in range(0, left.shape[1], LANES):
            total = plus(total, times(load(left, rows[n], lane), load(right, partners[n], lane)))
        store(sums, 0, 0, total)
        product = np.float32(0)
        for lane in range(LANES):
            product += sums[0, lane]
        out[n] = product


def draw_rows(
    rows: Incidence,
    evidence: Regressions,
    precision: Floats,
    start: int,
    stop: int,
    mean: Floats,
    noise: Floats,
) -> None:
    """`sum_rows`, then `draw_summed`, for the rows from `start` to `stop`, a few at a time."""
    size = len(precision)
    at_once = padded(_SUMS_AT_ONCE // n_sums(size) + 1)
    sums = np.empty((min(at_once, stop - start), n_sums(size)), np.float32)
    for first in range(start, stop, at_once):
        last = min(first + at_once, stop)
        sum_rows(rows, evidence, size, first, sums[: last - first])
        draw_summed(sums[: last - first], precision, mean[first:last], noise[first:last])


@kernel
def sum_rows(rows: Incidence, evidence: Regressions, size: int, start: int, sums: Floats) -> None:
    """Fill `sums` with the normal equations of the rows from `start` on. Those of shards can be added up.

    Each line of the weighted Gram matrix's lower triangle is followed by its entry of `Xᵀy`.
    """
    width = evidence.design.shape[1]
    gram = np.empty((width + 1, width), np.float32)
    gathered = np.empty((_GATHERED, width), np.float32)
    for row in range(len(sums)):
        _normal_equations(rows, evidence, start + row, size, gathered, gram)
        cell = np.uint64(0)
        for p in range(size):
            for q in range(p + 1):
                sums[row, cell + np.uint64(q)] = gram[p, q]
            cell += np.uint64(p + 2)
            sums[row, cell - np.uint64(1)] = gram[width, p]


@kernel
def draw_summed(sums: Floats, precision: Floats, mean: Floats, noise: Floats) -> None:
    """Find the Gaussian posterior of each row of `sums`, given a prior `precision` for all.

    `mean` arrives as the prior mean times `precision` and leaves as the posterior mean. `noise` arrives
    standard normal and leaves with the posterior covariance.
    """
    size = len(precision)
    # Sixteen systems are solved at once, one in each lane.
    systems = np.ones((size * size, LANES), np.float32)
    sides = np.zeros((2 * size, LANES), np.float32)
    for first in range(0, len(sums), LANES):
        for lane in range(LANES):
            row, cell = np.uint64(min(first + lane, len(sums) - 1)), np.uint64(0)
            for p in range(size):
                for q in range(p + 1):
                    systems[np.uint64(p * size + q), lane] = precision[p, q] + sums[row, cell + np.uint64(q)]
                cell += np.uint64(p + 2)
                sides[p, lane] = mean[row, p] + sums[row, cell - np.uint64(1)]
                sides[size + p, lane] = noise[row, p]
        _solve(systems, sides, size)
        for lane in range(min(LANES, len(sums) - first)):
            for p in range(size):
                mean[first + lane, p] = sides[p, lane]
                noise[first + lane, p] = sides[size + p, lane]


@kernel
def _normal_equations(
    rows: Incidence, evidence: Regressions, row: int, size: int, gathered: Floats, gram: Floats
) -> None:
    """Fill the lower triangle of `gram` with the row's weighted Gram matrix, and its last row with `Xᵀy`."""
    indptr, partners, observations = rows
    weights, pulls, design, offset = evidence
    width = gram.shape[1]
    for p in range(width + 1):
        for lane in range(0, width, LANES):
            store(gram, p, lane, spread(0))
    for first in range(indptr[row], indptr[row + 1], _GATHERED):
        count = min(_GATHERED, indptr[row + 1] - first)
        for n in range(count):
            entry = np.uint64(first + n)
            partner, observation = np.uint32(partners[entry]), entry
            if len(observations):
                observation = np.uint64(np.uint32(observations[entry]))
                # An item's ratings, and its users' vectors, lie all over memory.
                soon = min(entry + np.uint64(_AHEAD), np.uint64(len(observations) - 1))
                prefetch(weights, observations[soon])
                prefetch(pulls, observations[soon])
                for lane in range(0, width, LANES):
                    prefetch(design, np.int64(partners[soon]) * width + lane)
            root = spread(np.sqrt(weights[observation]))
            pull = spread(pulls[observation] - weights[observation] * offset[partner])
            for lane in range(0, width, LANES):
                vector = load(design, partner, lane)
                store(gathered, n, lane, times(root, vector))
                store(gram, width, lane, plus(load(gram, width, lane), times(pull, vector)))
        for p in range(0, size, 8):
            for lane in range(0, p + 8, LANES):
                _add_tile(gathered, count, p, lane, gram)


@kernel
def _add_tile(x: Floats, count: int, p: int, lane: int, gram: Floats) -> None:
    """Add eight rows by sixteen columns of `xᵀx` to `gram`, summing in registers."""
    a = b = c = d = e = f = g = h = spread(0)
    p = max(p, 0)  # lets the compiler drop the checks for negative indices
    for n in range(count):
        vector = load(x, n, lane)
        a = plus(a, times(vector, spread(x[n, p])))
        b = plus(b, times(vector, spread(x[n, p + 1])))
        c = plus(c, times(vector, spread(x[n, p + 2])))
        d = plus(d, times(vector, spread(x[n, p + 3])))
        e = plus(e, times(vector, spread(x[n, p + 4])))
        f = plus(f, times(vector, spread(x[n, p + 5])))
        g = plus(g, times(vector, spread(x[n, p + 6])))
        h = plus(h, times(vector, spread(x[n, p + 7])))
    for step, total in enumerate((a, b, c, d, e, f, g, h)):
        store(gram, p + step, lane, plus(load(gram, p + step, lane), total))


@kernel
def _solve(systems: Floats, sides: Floats, size: int) -> None:
    """Factor each lane's matrix as `LLᵀ`, then turn its two sides into `(LLᵀ)⁻¹b` and `L⁻ᵀe`."""
    for p in range(size):
        side = load(sides, p, 0)
        for q in range(p + 1):
            rest = load(systems, p * size + q, 0)
            for n in range(q):
                rest = minus(rest, times(load(systems, p * size + n, 0), load(systems, q * size + n, 0)))
            if q < p:
                rest = times(rest, load(systems, q * size + q, 0))
                side = minus(side, times(rest, load(sides, q, 0)))
            store(systems, p * size + q, 0, rest)
        # The diagonal is kept as its reciprocal. Rounding must not make it negative.
        for lane in range(LANES):
            systems[p * size + p, lane] = 1 / np.sqrt(max(systems[p * size + p, lane], np.float32(1e-3)))
        store(sides, p, 0, times(side, load(systems, p * size + p, 0)))
    for first in (0, size):
        for p in range(size - 1, -1, -1):
            rest = load(sides, first + p, 0)
            for n in range(p + 1, size):
                rest = minus(rest, times(load(systems, n * size + p, 0), load(sides, first + n, 0)))
            store(sides, first + p, 0, times(rest, load(systems, p * size + p, 0)))
