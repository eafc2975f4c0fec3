"""From the vectors of a history's steps to one vector, in NumPy. `layers` has the same in PyTorch.

No history's result depends on the others in its batch.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from borrow.arrays import Floats, Offsets
from borrow.kernels.recurrent import gru_outputs

Architecture = Literal["gru", "sasrec"]
Weights = dict[str, Floats]
Shapes = dict[str, tuple[int, ...]]

WINDOW = 50
"""How many of a history's last steps are read."""
BLOCKS = ("first", "second")
HEADS = 2


class Encoder(NamedTuple):
    shapes: Callable[[int], Shapes]
    encode: Callable[[Weights, Floats, Offsets], Floats]


def normalised(values: Floats, norm: Floats) -> Floats:
    """Layer normalisation. `norm` holds the scales and then the shifts."""
    centred = values - values.mean(axis=-1, keepdims=True)
    spread = np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + np.float32(1e-5))
    return np.asarray(centred / spread * norm[0] + norm[1])


def shapes_of(architecture: Architecture, width: int) -> Shapes:
    return {"input norm": (2, width), "output norm": (2, width)} | ENCODERS[architecture].shapes(width)


def _gru_shapes(width: int) -> Shapes:
    gates = (3 * width, width)
    return {"of input": gates, "of state": gates, "bias": gates[:1], "trace": (2, width)}


def _gru(weights: Weights, inputs: Floats, indptr: Offsets) -> Floats:
    own = weights["of input"], weights["of state"], weights["bias"], weights["trace"]
    return gru_outputs(inputs, indptr, *own)


def _sasrec_shapes(width: int) -> Shapes:
    square, norm = (width, width), (2, width)
    block: Shapes = {"attention norm": norm, "attention": (3 * width, width), "merge": square}
    block |= {"feed norm": norm, "feed in": square, "feed bias": (width,), "feed out": square}
    return {"positions": (WINDOW, width)} | {f"{at} {name}": block[name] for at in BLOCKS for name in block}


def _sasrec(weights: Weights, inputs: Floats, indptr: Offsets) -> Floats:
    lengths, out = np.diff(indptr), np.zeros((len(indptr) - 1, inputs.shape[1]), np.float32)
    for length in np.unique(lengths[lengths > 0]):
        alike = np.flatnonzero(lengths == length)
        values = inputs[indptr[alike, None] + np.arange(length)] + weights["positions"][:length]
        for at in BLOCKS:
            parts = normalised(values, weights[f"{at} attention norm"]) @ weights[f"{at} attention"].T
            query, key, value = parts.reshape(len(alike), length, 3, HEADS, -1).transpose(2, 0, 3, 1, 4)
            logits = np.where(np.tri(length, dtype=np.bool_), query @ key.swapaxes(2, 3), -np.inf)
            shares = np.exp((logits - logits.max(axis=3, keepdims=True)) / query.shape[3] ** 0.5)
            heads = (shares / shares.sum(axis=3, keepdims=True)) @ value
            values += heads.swapaxes(1, 2).reshape(values.shape) @ weights[f"{at} merge"].T
            hidden = normalised(values, weights[f"{at} feed norm"]) @ weights[f"{at} feed in"].T
            values += np.maximum(hidden + weights[f"{at} feed bias"], 0) @ weights[f"{at} feed out"].T
        out[alike] = values[:, -1]
    return out


ENCODERS = {"gru": Encoder(_gru_shapes, _gru), "sasrec": Encoder(_sasrec_shapes, _sasrec)}
