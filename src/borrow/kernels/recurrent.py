"""Loops for the sequence networks. `steps` has a row of items for each step of a timeline."""

import numpy as np

from borrow.arrays import NONE, Floats, Indices, Offsets, SparseRows
from borrow.kernels import kernel

_RULED_OUT = -30.0
_REMEMBERED = 2_000


@kernel
def _affine(values: Floats, weights: Floats, out: Floats) -> None:
    for row in range(len(weights)):
        total = np.float32(0)
        for column in range(len(values)):
            total += weights[row, column] * values[column]
        out[row] = total


@kernel
def gru_outputs(
    inputs: Floats, indptr: Offsets, of_input: Floats, of_state: Floats, bias: Floats, trace: Floats
) -> Floats:
    """For each sequence of inputs, a GRU's last state plus their sum under `trace`'s decays and gains."""
    width, one = inputs.shape[1], np.float32(1)
    out = np.zeros((len(indptr) - 1, width), np.float32)
    new, old = np.empty(3 * width, np.float32), np.empty(3 * width, np.float32)
    decay = one / (one + np.exp(-trace[0]))
    for sequence in range(len(out)):  # a row that is indexed is known to be contiguous; one iterated is not
        state, summed = out[sequence], np.zeros(width, np.float32)
        for step in range(indptr[sequence], indptr[sequence + 1]):
            values = inputs[step]
            _affine(values, of_input, new)
            _affine(state, of_state, old)
            new += bias
            for unit in range(width):
                gate, third = width + unit, 2 * width + unit
                reset = one / (one + np.exp(-new[unit] - old[unit]))
                keep = one / (one + np.exp(-new[gate] - old[gate]))
                half = one / (one + np.exp(np.float32(-2) * (new[third] + reset * old[third])))
                state[unit] = keep * state[unit] + (one - keep) * (half + half - one)
                summed[unit] = summed[unit] * decay[unit] + values[unit]
        state += trace[1] * summed
    return out


@kernel
def negative_offsets(
    steps: SparseRows, asked: Offsets, first: Offsets, place: Indices, usual: Floats, repeats: bool
) -> Floats:
    """What to add to each sampled negative's logit after each `asked` step: `usual`, unless it is ruled out.

    The next step's items are, and without `repeats` so are the user's items since their `first` step.
    `place` gives each item's place among the negatives, or `NONE`.
    """
    out, current = np.empty((len(asked), len(usual)), np.float32), usual.copy()
    for at, step in enumerate(asked):
        start, end = steps.indptr[step], steps.indptr[step + 1]
        if at == 0 or asked[at - 1] != step - 1:
            current[:] = usual
            start = max(steps.indptr[first[at]], start - _REMEMBERED)
        for item in steps.indices[end if repeats else start : end]:
            if place[item] != NONE:
                current[place[item]] = _RULED_OUT
        for column in range(len(usual)):
            out[at, column] = current[column]
        for item in steps.indices[end : steps.indptr[step + 2]]:
            if place[item] != NONE:
                out[at, place[item]] = _RULED_OUT
    return out
