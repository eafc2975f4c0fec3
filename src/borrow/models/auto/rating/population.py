"""One shard's users, or the items of one domain: their vectors in the current sweep."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from borrow.arrays import Floats, Offsets
from borrow.execution import Executor
from borrow.kernels.factors import padded
from borrow.models.auto.rating.ridge import Features
from borrow.models.auto.rating.tasks import balanced

_FIRST_SPREAD = 0.1
_WORK_IN_A_TASK = 100_000
_WORK_OF_A_ROW = 50  # in ratings
_RELAXATION = -0.5


class Layout(NamedTuple):
    """An opinion is the dot product of a user's and an item's *joint* vectors.

    A population samples only some of their columns. The others are fixed at 0 or 1, which makes the partner's
    entries there offsets.
    """

    sampled: slice
    fixed: Floats
    """A joint vector whose sampled columns are zero."""

    @property
    def size(self) -> int:
        return self.sampled.stop - self.sampled.start  # type: ignore[no-any-return]

    @property
    def offset(self) -> int:
        """The place of the row's main offset among the sampled columns."""
        return 0 if self.sampled.start == 0 else self.size - 1

    def joint(self, vectors: Floats) -> Floats:
        out = np.tile(self.fixed, (len(vectors), 1))
        out[:, self.sampled] = vectors[:, : self.size]
        return out

    def design(self, partners: Floats) -> tuple[Floats, Floats]:
        """From the partners' joint vectors: what multiplies the sampled columns, and what is added."""
        design = np.zeros((len(partners), padded(self.size)), np.float32)
        design[:, : self.size] = partners[:, self.sampled]
        return design, partners @ self.fixed


class Population:
    features: Features
    """Set by the prior, whose mean is their fitted value."""
    ratings: Offsets
    """How many each row has."""

    def __init__(self, n_rows: int, layout: Layout, executor: Executor, rng: np.random.Generator) -> None:
        self.layout, self.executor, self.rng = layout, executor, rng
        self.vectors = np.zeros((n_rows, padded(layout.size)), np.float32)
        self.vectors[:, : layout.size] = _FIRST_SPREAD * rng.standard_normal((n_rows, layout.size))
        self.centres = np.zeros_like(self.vectors)
        """The sum, over sweeps, of the means of the Gaussians that `vectors` were drawn from."""
        self.doubt = np.zeros(n_rows, np.float32)
        """The sum of samples of the variance that a row's uncertainty adds to its usual opinion."""

    def __len__(self) -> int:
        return len(self.vectors)

    def joint(self) -> Floats:
        return self.layout.joint(self.vectors)

    def draw(self, precision: Floats, solve: Callable[[Floats, Floats], Floats]) -> None:
        """Draw every row's vector at once, given the prior's `precision`, padded to whole lanes.

        `solve(mean, noise)` does what `draw_summed` does, and returns a usual partner's outer product.
        """
        centres = self.features.fitted @ precision
        noise = self.rng.standard_normal(self.vectors.shape, np.float32)
        noise[:, self.layout.size :] = 0
        usual = solve(centres, noise)
        self.centres += centres
        self.doubt += np.einsum("ij,ij->i", noise @ usual, noise)
        # Adler's over-relaxation: jumping past the mean keeps the posterior and explores it faster.
        self.vectors -= centres
        self.vectors *= _RELAXATION
        self.vectors += centres
        noise *= (1 - _RELAXATION**2) ** 0.5
        self.vectors += noise


def row_tasks(indptr: Offsets) -> list[slice]:
    return balanced(indptr + _WORK_OF_A_ROW * np.arange(len(indptr)), _WORK_IN_A_TASK)
