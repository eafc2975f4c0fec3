"""Tables of attributes and of links, as read."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from borrow.arrays import NONE, Floats
from borrow.data.parsing.attributes import attribute_frame, one_row_each
from borrow.data.parsing.codes import Coded
from borrow.data.parsing.columns import Columns
from borrow.data.signals import Side

_FOOTER = re.compile(r"(grand )?totals?:?|[-=_*`~]{3,}", re.IGNORECASE)


@dataclass(frozen=True)
class Described:
    """Row `r` of `table` describes `ids[r]`."""

    side: Side
    ids: pl.Series
    table: pl.DataFrame

    @classmethod
    def read(cls, table: Columns, side: Side) -> Self:
        ids = table.ids(side).decoded()
        table.note("no-id", ids.null_count(), f"left out {{rows}} without the {side}")
        kept = ids.is_not_null()
        if table.sheet.textual and _FOOTER.fullmatch(str(ids[-1])):
            table.note("total", 1, f"left out the last row, {ids[-1]!r}")
            kept[-1] = False
        return cls(side, *one_row_each(ids.filter(kept), attribute_frame(table, kept), table))


@dataclass(frozen=True)
class Linked:
    side: Side
    start: Coded
    end: Coded
    weight: Floats

    @classmethod
    def read(cls, table: Columns, side: Side) -> Self:
        start, end = table.ids(side), table.ids("neighbour")
        whole = (start.codes != NONE) & (end.codes != NONE)
        table.note("no-id", int((~whole).sum()), f"left out {{rows}} without the {side} or the neighbour")
        start, end = (Coded(ids.codes[whole], ids.values) for ids in (start, end))
        repeats = len(start.codes) - pl.DataFrame({"start": start.codes, "end": end.codes}).n_unique()
        table.note("repeated-links", repeats, "merged {rows} that repeat a link")
        if "weight" not in table:
            return cls(side, start, end, np.ones(len(start.codes), np.float32))
        weight = table.numbers(table["weight"], pl.Float32).filter(whole)
        table.note("no-weight", weight.null_count(), "{rows} without a weight got a weight of 1")
        return cls(side, start, end, weight.fill_null(1).to_numpy())
