"""What the priors are told about each user and item: named matrices with one row for each."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from borrow.data.signals import Interactions, Side, Signals
from borrow.features.blocks import Block, attribute_blocks, link_blocks

Description = dict[str, csr_array]
"""Keys are `signal/name`."""


@dataclass(frozen=True, eq=False)
class Descriptions:
    users: Description
    items: dict[str | None, Description]
    """By domain; the catalogue is `None`."""

    @classmethod
    def of(cls, data: Signals) -> Self:
        described = cls(_side(data, "user"), {None: _side(data, "item")})
        for name, rows in data.interactions.items():
            described.set_history(name, rows)
        return described

    def set_history(self, signal: str, rows: Interactions) -> None:
        """Describe users by what they rated or touched in a signal, and items by who did."""
        touched = rows.pairs.matrix().to_scipy(rows.n_items)
        for description, matrix in (
            (self.users, touched),
            (self.items.setdefault(rows.domain, {}), touched.T),
        ):
            description[f"{signal}/history"] = Block.of(signal, "history", matrix).to_scipy()


def _side(data: Signals, side: Side) -> Description:
    blocks = attribute_blocks(data, side) + link_blocks(data, side)
    return {f"{block.signal}/{block.name}": block.to_scipy() for block in blocks}
