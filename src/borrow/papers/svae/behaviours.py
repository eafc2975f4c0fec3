"""Every signal on the catalogue as just two sets of pairs: purchases, which are the target, and browses."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from borrow.arrays import SparseRows, owners
from borrow.data.signals import Interactions, Signals
from borrow.kernels.rows import union

Pairing = Literal["target", "union", "unbought"]


@dataclass(frozen=True, eq=False)
class Behaviours:
    """Of ratings, only the high ones count."""

    data: Signals
    history: dict[str, Interactions]
    """The rows of the data's users, or of some queries."""

    @classmethod
    def of(cls, data: Signals) -> Self:
        return cls(data, data.interactions)

    @property
    def bought(self) -> SparseRows:
        return self._pairs(self.data.target_name)

    @property
    def browsed(self) -> SparseRows:
        others = [name for name in self.data.in_catalogue if name != self.data.target_name]
        return _once(union([self._pairs(name) for name in others], self.bought.n_rows))

    def __getitem__(self, pairing: Pairing) -> SparseRows:
        """What was bought, what was bought or browsed, or what was browsed and not bought."""
        bought = self.bought
        if pairing == "target":
            return bought
        browsed = self.browsed
        if pairing == "union":
            return _once(union([bought, browsed], bought.n_rows))
        return browsed.keep(~bought.holds(owners(browsed.indptr), browsed.indices))

    def _pairs(self, signal: str) -> SparseRows:
        return self.history[signal].liked(self.data.interactions[signal].high_rating).pairs.matrix()


def unit_rows(rows: SparseRows) -> SparseRows:
    """Rows of ones, each scaled to a length of 1."""
    sizes = np.diff(rows.indptr)
    return rows._replace(values=(np.repeat(sizes, sizes) ** -0.5).astype(np.float32))


def _once(rows: SparseRows) -> SparseRows:
    return rows._replace(values=np.ones_like(rows.values))
