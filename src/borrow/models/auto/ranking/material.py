"""One set of training rows, with the work that weighing its signals and indexing them have in common."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import get_args

from borrow.arrays import SparseRows
from borrow.data.signals import Side, Signals
from borrow.features.blocks import Block, given_blocks, review_blocks
from borrow.models.auto.ranking.graphs import Graphs
from borrow.models.auto.ranking.history import History, Source
from borrow.models.holdout import Holdout

BlockName = tuple[str, str]
"""A signal, and one of its columns."""


@dataclass(frozen=True, eq=False)
class Material:
    data: Signals
    time: int | None
    graphs: Graphs
    timeless: dict[Side, list[Block]]
    """Attributes and links, which no holdout changes."""
    _to_target: dict[tuple[str, bool], SparseRows] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Signals, graphs: Graphs) -> "Material":
        timeless = {side: given_blocks(data, side) for side in get_args(Side)}
        return cls(data, data.end, graphs, timeless)

    def without(self, holdout: Holdout) -> "Material":
        return Material(holdout.train, holdout.time, self.graphs, self.timeless)

    def history(self, sources: tuple[Source, ...]) -> History:
        return History(sources, self.data.interactions, self.time)

    @cached_property
    def target(self) -> SparseRows:
        return self.data.target.liked(self.data.target.high_rating).pairs.matrix()

    @cached_property
    def blocks(self) -> dict[Side, dict[BlockName, Block]]:
        return {
            side: {(block.signal, block.name): block for block in timeless + review_blocks(self.data, side)}
            for side, timeless in self.timeless.items()
        }

    def walk_to_target(self, source: Source) -> SparseRows:
        key = source.signal, source.liked
        if key not in self._to_target:
            rows = source.rows(self.data.interactions)
            self._to_target[key] = self.graphs.walk(
                rows.pairs.matrix(), rows.n_items, self.target, hollow=source.in_catalogue
            )
        return self._to_target[key]
