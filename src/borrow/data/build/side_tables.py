"""Tables of attributes and of links, as read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from borrow.arrays import NONE, Floats, SparseRows, offsets
from borrow.data.ids import IdMap
from borrow.data.parsing.attributes import attribute_frame, one_row_each
from borrow.data.parsing.codes import Coded, translated
from borrow.data.parsing.columns import Columns
from borrow.data.parsing.values import TOTAL, clean_name
from borrow.data.signals import Attributes, Links, Side
from borrow.errors import DataError, choices


@dataclass(frozen=True)
class AttributeRows:
    """Row `r` of `table` describes `ids[r]`."""

    side: Side
    ids: pl.Series
    table: pl.DataFrame
    rules_only: tuple[str, ...]

    @classmethod
    def read(cls, table: Columns, side: Side, rules_only: Sequence[str]) -> Self:
        ids = table.ids(side).decoded()
        table.note("no-id", ids.null_count(), f"left out {{rows}} without the {side}")
        kept = ids.is_not_null()
        if table.sheet.textual and TOTAL.fullmatch(str(ids[-1])):
            table.note("total", 1, f"left out the last row, {ids[-1]!r}")
            kept[-1] = False
        ids, frame = one_row_each(ids.filter(kept), attribute_frame(table, kept), table)
        return cls(side, ids, frame, _rules_only(rules_only, frame.columns))

    def indexed(self, ids: IdMap) -> Attributes:
        as_read = Attributes(self.side, np.arange(len(self.ids), dtype=np.int32), self.table, self.rules_only)
        return as_read.reindexed(ids.index(self.ids))


@dataclass(frozen=True)
class LinkRows:
    """Link `r` goes from `start[r]` to `end[r]`."""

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

    def indexed(self, ids: IdMap, size: int) -> Links:
        """A link that is given twice keeps the larger weight."""
        start, end = (translated(own.codes, ids.index(own.values)) for own in (self.start, self.end))
        rows = pl.DataFrame({"start": start, "end": end, "weight": self.weight})
        rows = rows.group_by("start", "end").max().sort("start", "end")
        indptr = offsets(np.bincount(rows["start"].to_numpy(), minlength=size))
        return Links(self.side, SparseRows(indptr, np.array(rows["end"]), np.array(rows["weight"])))


def _rules_only(names: Sequence[str], known: list[str]) -> tuple[str, ...]:
    given = [names] if isinstance(names, str) else names
    columns = tuple(column if column in known else clean_name(column) for column in given)
    if unknown := [column for column in columns if column not in known]:
        raise DataError(f"there is no column {unknown[0]!r} to keep for rules; {choices(unknown[0], known)}")
    return columns
