"""What a study returns. Every exhibit holds a frame, which is also written as CSV."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from borrow.evaluation.report.words import figure


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    """The stem of its CSV file."""
    title: str
    frame: pl.DataFrame
    note: str = ""
    lowest: Sequence[str] = ()
    """The columns whose least value is marked as the best."""
    highest: Sequence[str] = ()
    """Those whose greatest is."""

    def cells(self) -> Iterator[list[tuple[str, bool]]]:
        """For each row, each cell as text and whether it is the best of its column."""
        best = {name: self.frame[name].min() for name in self.lowest}
        best |= {name: self.frame[name].max() for name in self.highest}
        for row in self.frame.iter_rows(named=True):
            yield [
                (_written(value), value is not None and value == best.get(name))
                for name, value in row.items()
            ]


@dataclass(frozen=True, eq=False)
class Curves(Table):
    """A line for each column but the first, whose values are spread evenly along the horizontal axis."""


@dataclass(frozen=True, eq=False)
class Gains(Table):
    """Paired tests: the columns that name a row, then those of `Errors.against`, from `gain` on."""

    @property
    def labels(self) -> list[str]:
        return self.frame.columns[: self.frame.columns.index("gain")]


@dataclass(frozen=True)
class Claim:
    """Something that the paper says, checked on this run's figures."""

    text: str
    held: bool | None
    """None if this run cannot tell."""
    evidence: str

    @property
    def verdict(self) -> str:
        return {True: "held", False: "failed", None: "not settled"}[self.held]


@dataclass(frozen=True, eq=False)
class Findings:
    claims: Sequence[Claim]
    exhibits: Sequence[Table]
    notes: Sequence[str] = ()
    """How the figures were measured."""
    details: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    """Frames too long to show, which are only written as CSV."""


def side_by_side(
    frame: pl.DataFrame, rows: str | Sequence[str], across: str, values: Sequence[str]
) -> pl.DataFrame:
    """A column such as `MAE, paper` for each of `values` under each value of `across`, such as a protocol."""
    index = [rows] if isinstance(rows, str) else list(rows)
    wide = frame.select(index).unique(maintain_order=True)
    for (group,), part in frame.group_by(across, maintain_order=True):
        named = part.select(*index, *(pl.col(value).alias(f"{value}, {group}") for value in values))
        wide = wide.join(named, on=index, how="left", maintain_order="left")
    return wide


def _written(value: object) -> str:
    if value is None or value != value:
        return ""
    return figure(value) if isinstance(value, float) else str(value)
