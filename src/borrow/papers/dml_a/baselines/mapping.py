"""The trained map from a user's source vectors to their target vector."""

from dataclasses import dataclass

import numpy as np

from borrow.arrays import Floats, check_shape


@dataclass(frozen=True, eq=False)
class Mapper:
    """One hidden layer of tanh units."""

    inner: Floats
    inner_bias: Floats
    outer: Floats
    outer_bias: Floats

    def __call__(self, sources: Floats) -> Floats:
        # In double precision, so that how BLAS orders a batch's sums does not show in the answer.
        hidden = np.tanh(sources.astype(np.float64) @ self.inner + self.inner_bias)
        return np.asarray(hidden @ self.outer + self.outer_bias, np.float32)

    def check(self, inputs: int, outputs: int) -> None:
        hidden = self.inner_bias.size
        check_shape(self.inner, inputs, hidden)
        check_shape(self.inner_bias, hidden)
        check_shape(self.outer, hidden, outputs)
        check_shape(self.outer_bias, outputs)
