"""The `implicit` library's alternating least squares, as a model for borrow."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from numpy.typing import NDArray
from pydantic import Field
from scipy.sparse import csr_matrix

import borrow


class AlsSettings(borrow.Settings):
    factors: Annotated[int, Field(ge=1), borrow.Search(8, 256, log=True)] = 32
    """The number of latent factors."""
    regularization: Annotated[float, Field(gt=0), borrow.Search(0.1, 100, log=True)] = 10
    """The L2 penalty on the factors."""
    alpha: Annotated[float, Field(gt=0), borrow.Search(1, 40, log=True)] = 5
    """The confidence in an observed pair, where an unobserved one has 1."""
    iterations: Annotated[int, Field(ge=1)] = 15
    """The number of passes over users and items."""


@dataclass(frozen=True, eq=False)
class AlsState:
    item_factors: NDArray[np.float32]

    def check(self, data: borrow.Signals) -> None:
        borrow.check_shape(self.item_factors, data.n_items, self.item_factors.shape[-1])


class Als(borrow.Model[AlsSettings, AlsState]):
    """Matrix factorisation for implicit feedback, by alternating least squares."""

    name = "als"
    tasks = frozenset({"rank"})
    folds_in = True

    @classmethod
    def learn(cls, data: borrow.Signals, settings: AlsSettings, context: borrow.Context) -> AlsState:
        als = AlternatingLeastSquares(
            **settings.model_dump(), num_threads=context.threads, random_state=context.random("als")
        )
        als.fit(csr_matrix(data.target.pairs.matrix().to_scipy(data.n_items)), show_progress=False)
        return AlsState(als.item_factors)

    def score_items(self, queries: borrow.Queries) -> NDArray[np.float32]:
        history = csr_matrix(queries.target.pairs.matrix().to_scipy(self.data.n_items))
        users = self.solver.recalculate_user(range(len(queries)), history)
        # Unlike `@`, einsum rounds a user's scores the same way in a batch of any size.
        return np.einsum("uf,if->ui", users, self.state.item_factors)

    @cached_property
    def solver(self) -> AlternatingLeastSquares:
        borrow.check_shape(self.state.item_factors, self.data.n_items, self.settings.factors)
        als = AlternatingLeastSquares(**self.settings.model_dump(), num_threads=1)
        als.item_factors = self.state.item_factors
        return als
