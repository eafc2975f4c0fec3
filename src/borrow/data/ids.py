"""The map between users' own ids and the integer indices that models see."""

import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from borrow.arrays import NONE, Indices, Mask

_GOLDEN_RATIO = np.uint32(0x9E3779B1)


def spelling(ids: pl.Series) -> pl.Series:
    """Ids as text, the form in which ids of different types are compared."""
    return ids.cast(pl.String)


@dataclass(frozen=True, eq=False)
class IdMap:
    """Distinct ids, in the type that they came with. An id's position is its index."""

    ids: pl.Series

    @classmethod
    def of(cls, ids: pl.Series) -> Self:
        """Index the distinct ids in the order of a hash of their spelling.

        The order of ids or rows often gives the answer away, so it must not become the order of indices,
        which break ties. Leaving ids out does not reorder the rest.
        """
        distinct = ids.drop_nulls().unique().rename("id")
        text = spelling(distinct)
        hashes = np.fromiter(map(zlib.crc32, text.cast(pl.Binary).to_list()), np.uint32, len(text))
        keys = pl.DataFrame({"id": distinct, "hash": hashes * _GOLDEN_RATIO, "text": text})
        return cls(keys.sort("hash", "text")["id"])

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def _spelled(self) -> pl.Series:
        return spelling(self.ids)

    def index(self, ids: pl.Series) -> Indices:
        """Each id's index, or `NONE`. Text finds the integer that it spells, and the other way round."""
        known, asked = (self.ids, ids) if ids.dtype == self.ids.dtype else (self._spelled, spelling(ids))
        if known.is_empty():
            return np.full(len(ids), NONE, np.int32)
        positions = pl.int_range(len(known), dtype=pl.Int32, eager=True)
        found = asked.replace_strict(known, positions, default=NONE, return_dtype=pl.Int32)
        return found.to_numpy(writable=True)

    def __getitem__(self, indices: Indices) -> pl.Series:
        return self.ids.gather(indices)

    def keep(self, kept: Mask) -> "IdMap":
        return IdMap(self.ids.filter(kept))


@dataclass(frozen=True, eq=False)
class Ids:
    """Every id map of a data set. Guests have no ids."""

    users: IdMap
    items: IdMap
    domains: dict[str, IdMap] = field(default_factory=dict)
    """The items of each other domain."""
