"""One set of training rows, with the work that weighing its signals and indexing them have in common."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, get_args

from borrow.arrays import SparseRows
from borrow.data.signals import Side, Signals
from borrow.features.blocks import link_blocks
from borrow.features.encoders import Block, Encoder, Encoders, fitted_attributes, fitted_reviews
from borrow.models.auto.ranking.describer import BlockName
from borrow.models.auto.ranking.graphs import Graphs
from borrow.models.auto.ranking.history import Source
from borrow.models.auto.ranking.sample import Removal, Sample
from borrow.models.auto.ranking.shard_rows import ShardRows, SourceName, name_of
from borrow.models.auto.ranking.spread import Spread
from borrow.models.holdout import Holdout
from borrow.models.sharding import Shard
from borrow.shards import Held, Shards, each

_Fitted = list[tuple[Encoder, Block]]


@dataclass(frozen=True, eq=False)
class Material:
    shards: Shards[Shard]
    sample: Sample
    data: Signals
    """The sample's training rows."""
    time: int | None
    sources: tuple[Source, ...]
    graphs: Graphs
    attributes: dict[Side, _Fitted]
    """No holdout changes these."""
    _to_target: dict[SourceName, SparseRows] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, shards: Shards[Shard], sample: Sample, sources: tuple[Source, ...], graphs: Graphs) -> Self:
        attributes = {side: list(fitted_attributes(sample.data, side)) for side in get_args(Side)}
        return cls(shards, sample, sample.data, sample.end, sources, graphs, attributes)

    def without(self, holdout: Holdout) -> Self:
        if self.sample.is_everyone:
            shards: Shards[Shard] = Held([Shard(holdout.train, 0, self.graphs.executor)])
        else:
            shards = self.shards.derive(_less, each(self.sample.removals(holdout)))
        return replace(self, shards=shards, data=holdout.train, time=holdout.time)

    @cached_property
    def rows(self) -> Shards[ShardRows]:
        return self.shards.derive(ShardRows, self.sources, self.time)

    def spread(self, parts: Shards[SparseRows], n_columns: int) -> Spread:
        return Spread(parts, n_columns, self.shards.derive(getattr, "executor"))

    def taken(self, source: Source) -> Spread:
        n_items = self.data.interactions[source.signal].n_items
        return self.spread(self.rows.derive(ShardRows.taken, source), n_items)

    @cached_property
    def target(self) -> Spread:
        return self.taken(self.sources[0])

    def walk_to_target(self, source: Source) -> SparseRows:
        if (name := name_of(source)) not in self._to_target:
            self._to_target[name] = self.graphs.walk(
                self.taken(source), self.target, hollow=source.in_catalogue
            )
        return self._to_target[name]

    def encoders(self, side: Side) -> Encoders:
        attributes, reviews = (tuple(encoder for encoder, _ in fitted[side]) for fitted in self._fitted)
        return Encoders(side, attributes, reviews)

    @cached_property
    def item_blocks(self) -> dict[BlockName, Block]:
        return self._sample_blocks("item")

    @cached_property
    def user_blocks(self) -> Shards[dict[BlockName, Block]]:
        if self.sample.is_everyone:
            return Held([self._sample_blocks("user")])
        return self.shards.derive(_user_blocks, self.encoders("user"))

    def widths(self, side: Side) -> dict[BlockName, int]:
        """The number of columns of each block."""
        return _widths(self.item_blocks) if side == "item" else self.user_blocks.map(_widths)[0]

    @cached_property
    def _fitted(self) -> tuple[dict[Side, _Fitted], dict[Side, _Fitted]]:
        return self.attributes, {side: list(fitted_reviews(self.data, side)) for side in get_args(Side)}

    def _sample_blocks(self, side: Side) -> dict[BlockName, Block]:
        attributes, reviews = ([block for _, block in fitted[side]] for fitted in self._fitted)
        return _by_name(attributes + link_blocks(self.data, side) + reviews)


def _less(shard: Shard, removal: Removal) -> Shard:
    return replace(shard, data=removal.from_(shard.data))


def _user_blocks(shard: Shard, encoders: Encoders) -> dict[BlockName, Block]:
    data = shard.data
    attributes = encoders.attribute_blocks(data.attributes, data.n_users)
    reviews = encoders.review_blocks(data.interactions, data.n_users)
    return _by_name(attributes + link_blocks(data, "user") + reviews)


def _by_name(blocks: list[Block]) -> dict[BlockName, Block]:
    return {(block.signal, block.name): block for block in blocks}


def _widths(blocks: dict[BlockName, Block]) -> dict[BlockName, int]:
    return {name: block.n_columns for name, block in blocks.items()}
