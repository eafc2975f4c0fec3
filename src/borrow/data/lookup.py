"""Finding a few ids in microseconds, where one call into Polars takes a hundred."""

import re
import zlib
from collections.abc import Sequence

import numpy as np
import polars as pl

from borrow.arrays import NONE, Indices
from borrow.data.ids import IdMap, comparable, tidy
from borrow.data.signals import Signals
from borrow.io.roles import plain_name

Id = str | int

_ONE_SPELLING = re.compile(r"[\w:/@+#=|-]*", re.ASCII)


def are_plain(ids: object) -> bool:
    """Whether `ids` is a list that a `Lookup` takes."""
    return isinstance(ids, list | tuple) and all(type(each) in (str, int) for each in ids)


class Lookup:
    """Answers as `IdMap.index` does."""

    def __init__(self, known: IdMap) -> None:
        self._ids = (known.ids if known.ids.dtype.is_integer() else comparable(known.ids)).rechunk()
        keys = np.fromiter(map(_key, map(str, self._ids)), np.uint32, len(known))
        self._indices = np.argsort(keys).astype(np.int32)
        self._keys = keys[self._indices]

    def index(self, ids: Sequence[Id]) -> Indices:
        texts = compared(ids)
        keys = np.array(list(map(_key, texts)), np.uint32)
        starts, ends = self._keys.searchsorted(keys).tolist(), self._keys.searchsorted(keys, "right").tolist()
        return np.array(list(map(self._among, texts, starts, ends)), np.int32)

    def _among(self, text: str, start: int, end: int) -> int:
        for index in self._indices[start:end].tolist():
            if str(self._ids.item(index)) == text:
                return int(index)
        return NONE


def compared(ids: Sequence[Id]) -> list[str]:
    """As `ids.comparable`, which only unusual spellings need."""
    texts = list(map(str, ids))
    return texts if _ONE_SPELLING.fullmatch("".join(texts)) else comparable(tidy(pl.Series(texts))).to_list()


def signal_named(given: str, data: Signals) -> str | None:
    """The signal of events or ratings that a name, or its domain's, stands for, whatever its spelling."""
    if given in data.interactions:
        return given
    plain, signals = plain_name(given), data.interactions.items()
    found = [name for name, _ in signals if plain_name(name) == plain] or [
        name for name, rows in signals if rows.domain and plain_name(rows.domain) == plain
    ]
    return found[0] if len(found) == 1 else None


def _key(text: str) -> int:
    return zlib.crc32(text.encode())
