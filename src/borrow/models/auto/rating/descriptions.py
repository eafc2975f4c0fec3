"""What the priors are told about each user and item: named matrices with one row for each."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from borrow.data.signals import Interactions, Side, Signals
from borrow.features.blocks import given_blocks
from borrow.features.topics import Topics, Writings

Description = dict[str, csr_array]
"""Keys are `signal/name`, or `reviews` for the topics of every signal's reviews together."""

_TOPICS: dict[Side, int] = {"user": 32, "item": 16}


@dataclass(frozen=True, eq=False)
class Descriptions:
    users: Description
    items: dict[str | None, Description]
    """By domain; the catalogue is `None`."""

    @classmethod
    def of(cls, data: Signals) -> Self:
        signals = list(data.interactions.values())
        items: dict[str | None, Description] = {rows.domain: {} for rows in signals}
        items[None] = _given(data, "item")
        for domain, description in items.items():
            description |= _reviews([rows for rows in signals if rows.domain == domain], "item")
        described = cls(_given(data, "user") | _reviews(signals, "user"), items)
        for name, rows in data.interactions.items():
            described._set_history(name, rows)
        return described

    def with_history(self, signal: str, rows: Interactions) -> "Descriptions":
        changed = Descriptions(dict(self.users), {domain: dict(each) for domain, each in self.items.items()})
        changed._set_history(signal, rows)
        return changed

    def _set_history(self, signal: str, rows: Interactions) -> None:
        """Describe users by what they rated or touched in a signal, and items by who did."""
        pairs = rows.pairs
        touched = csr_array(
            (np.ones(len(pairs), np.bool_), pairs.item, pairs.indptr), (rows.n_users, rows.n_items)
        )
        self.users[f"{signal}/history"] = _unit_rows(touched)
        self.items[rows.domain][f"{signal}/history"] = _unit_rows(touched.T.tocsr())


def _unit_rows(touched: csr_array) -> csr_array:
    counts = np.diff(touched.indptr)
    values = np.repeat(np.maximum(counts, 1).astype(np.float32) ** -0.5, counts)
    return csr_array((values, touched.indices, touched.indptr), touched.shape)


def _given(data: Signals, side: Side) -> Description:
    blocks = given_blocks(data, side)
    return {f"{block.signal}/{block.name}": block.to_scipy() for block in blocks}


def _reviews(signals: list[Interactions], side: Side) -> Description:
    reviewed = [rows for rows in signals if rows.text is not None]
    if not reviewed:
        return {}
    writings = Writings.of({str(n): rows for n, rows in enumerate(reviewed)}, side)
    return {"reviews": csr_array(Topics.of(writings, _TOPICS[side]).encode(writings))}
