"""The users, or the items of one domain: their vectors in the current sweep, and their prior."""

import numpy as np

from borrow.arrays import Floats, Indices
from borrow.execution import Executor
from borrow.kernels.factors import Incidence, Regressions, draw_rows, padded
from borrow.models.auto.rating.prior import Prior, balanced, run

_WORK_IN_A_TASK = 100_000
_WORK_OF_A_ROW = 50
_RELAXATION = -0.5


class Population:
    """An opinion is the dot product of a user's and an item's *joint* vectors.

    A population samples some `columns` of its joint vectors. The others are `fixed` at 0 or 1, which turns the
    partner's entries there into offsets.
    """

    def __init__(
        self, rows: Incidence, columns: Indices, fixed: Floats, prior: Prior, executor: Executor
    ) -> None:
        self.columns = columns
        self.fixed = fixed
        self.prior = prior
        self._rows = rows
        self._executor = executor
        self._tasks = balanced(
            rows.indptr - rows.indptr[0] + _WORK_OF_A_ROW * np.arange(len(rows.indptr)), _WORK_IN_A_TASK
        )
        self.vectors = np.zeros_like(prior.mean)
        self.centres = self.vectors
        """The means of the Gaussians that `vectors` were drawn from."""
        self.doubt = np.zeros(len(self.vectors), np.float32)
        """One sample of the variance that each row's uncertainty adds to an opinion."""

    def __len__(self) -> int:
        return len(self.vectors)

    def joint(self, vectors: Floats, fixed: bool = True) -> Floats:
        out = np.empty((len(vectors), len(self.fixed)), np.float32)
        out[:] = self.fixed * fixed
        out[:, self.columns] = vectors[:, : len(self.columns)]
        return out

    def design(self, partners: Floats) -> tuple[Floats, Floats]:
        """From the partners' joint vectors: what multiplies this population's vectors, and what is added."""
        design = np.zeros((len(partners), padded(len(self.columns))), np.float32)
        design[:, : len(self.columns)] = partners[:, self.columns]
        return design, partners @ self.fixed

    def draw(self, partners: Floats, weight: Floats, pull: Floats, rng: np.random.Generator) -> None:
        evidence = Regressions(weight, pull, *self.design(partners))
        precision = self.prior.precision.astype(np.float32)
        centres, noise = self.prior.pull(), rng.standard_normal(self.vectors.shape, np.float32)
        noise[:, len(self.columns) :] = 0
        run(
            self._executor,
            lambda rows: draw_rows(self._rows, evidence, precision, rows.start, rows.stop, centres, noise),
            self._tasks,
        )
        # Adler's over-relaxation: landing on the far side of the mean keeps the posterior, and explores it faster.
        self.vectors = centres + _RELAXATION * (self.vectors - centres) + (1 - _RELAXATION**2) ** 0.5 * noise
        self.centres = centres
        typical = evidence.design[
            self._rows.partner[self._rows.indptr[0] : self._rows.indptr[-1] : 1 + len(weight) // 4000]
        ]
        self.doubt = np.einsum("ij,ij->i", noise @ (typical.T @ typical / max(len(typical), 1)), noise)
        self.prior.draw(self.vectors, rng)
