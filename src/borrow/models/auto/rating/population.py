"""The users, or the items of one domain: their vectors in the current sweep, and their prior."""

from typing import NamedTuple

import numpy as np

from borrow.arrays import Floats, Indices
from borrow.execution import Executor
from borrow.kernels.factors import Incidence, Regressions, draw_rows, padded
from borrow.models.auto.rating.prior import Prior
from borrow.models.auto.rating.tasks import balanced, run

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
    def __init__(
        self, rows: Incidence, layout: Layout, prior: Prior, usual_partners: Indices, executor: Executor
    ) -> None:
        self.layout = layout
        self.prior = prior
        self.vectors = np.zeros_like(prior.mean)
        self.centres = self.vectors
        """The means of the Gaussians that `vectors` were drawn from."""
        self.doubt = np.zeros(len(self.vectors), np.float32)
        """One sample of the variance that each row's uncertainty adds to an opinion with a usual partner."""
        self._rows = rows
        self._usual_partners = usual_partners
        self._tasks = balanced(rows.indptr + _WORK_OF_A_ROW * np.arange(len(rows.indptr)), _WORK_IN_A_TASK)
        self._executor = executor

    def __len__(self) -> int:
        return len(self.vectors)

    def joint(self) -> Floats:
        return self.layout.joint(self.vectors)

    def draw(self, partners: Floats, weight: Floats, pull: Floats, rng: np.random.Generator) -> None:
        """Draw every row's vector at once, given the partners' joint vectors."""
        evidence = Regressions(weight, pull, *self.layout.design(partners))
        precision = self.prior.precision.astype(np.float32)
        centres, noise = self.prior.pull(), rng.standard_normal(self.vectors.shape, np.float32)
        noise[:, self.layout.size :] = 0

        def solve(rows: slice) -> None:
            draw_rows(self._rows, evidence, precision, rows.start, rows.stop, centres, noise)

        run(self._executor, solve, self._tasks)
        # Adler's over-relaxation: jumping past the mean keeps the posterior and explores it faster.
        self.vectors = centres + _RELAXATION * (self.vectors - centres) + (1 - _RELAXATION**2) ** 0.5 * noise
        self.centres = centres
        usual = evidence.design[self._usual_partners]
        self.doubt = np.einsum("ij,ij->i", noise @ (usual.T @ usual / len(usual)), noise)
