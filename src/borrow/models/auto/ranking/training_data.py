"""What retrievers are fitted on: the training rows, wherever their shards are, and work that they share."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from threading import RLock
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast, get_args

from borrow._utils.execution import Executor
from borrow._utils.shards import Held, Shards, each
from borrow.arrays import SparseRows
from borrow.data.signals import Side, Signals
from borrow.features.encoders import Block, Encoder, Encoders, fitted_attributes, fitted_reviews, link_blocks
from borrow.features.feature_encoder import BlockName, FeatureEncoder
from borrow.models.auto.ranking.history import History
from borrow.models.auto.ranking.item_counts import ItemCounts, added
from borrow.models.auto.ranking.knn import KnnBuilder
from borrow.models.auto.ranking.sample import Removal, Sample
from borrow.models.auto.ranking.settings import Budget
from borrow.models.auto.ranking.shard_rows import ShardRows
from borrow.models.auto.ranking.sharded_matrix import ShardedMatrix
from borrow.models.auto.ranking.sources import Source, Sources
from borrow.models.base import Context
from borrow.models.sharding import Shard
from borrow.models.training.holdout import Holdout

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")
_Fitted = list[tuple[Encoder, Block]]


@dataclass(eq=False)
class SharedWork:
    _lock: RLock = field(init=False, default_factory=RLock)
    _done: dict[Hashable, Any] = field(init=False, default_factory=dict)

    def once(
        self,
        work: Callable[Concatenate[Self, Arguments], Result],
        *arguments: Arguments.args,
        **named: Arguments.kwargs,
    ) -> Result:
        """`work(self, ...)`, computed on the first call. This is how one retriever builds on another."""
        with self._lock:
            if (key := (work, arguments, *named.items())) not in self._done:
                self._done[key] = work(self, *arguments, **named)
        return cast(Result, self._done[key])


@dataclass(eq=False, kw_only=True)
class TrainingData(SharedWork):
    shards: Shards[Shard]
    sample: Sample
    data: Signals
    """The sample's training rows. They have the signals, columns and items of all."""
    time: int | None
    sources: Sources
    """Once the signals are weighed, those that are used, with their weights."""
    columns: dict[Side, dict[BlockName, float]] = field(default_factory=lambda: {"user": {}, "item": {}})
    """Likewise for the columns of attributes, links and reviews."""
    budget: Budget
    context: Context
    is_holdout: bool = False
    carried: dict[str, Any] = field(default_factory=dict)
    """By name, what a costly retriever made in the first holdout, for the final fit to continue from.

    A later holdout must not use it, as it has seen that holdout's answers.
    """
    totals: ItemCounts = field(init=False, default_factory=dict)
    """Sums over all users that retrievers leave for `Update.total`, to spare it a pass over every row."""
    _attributes: dict[Side, _Fitted] = field(default_factory=dict)
    """No holdout changes these."""
    _lasting: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls, shards: Shards[Shard], sample: Sample, sources: Sources, budget: Budget, context: Context
    ) -> Self:
        return cls(
            shards=shards,
            sample=sample,
            data=sample.data,
            time=sample.end,
            sources=sources,
            budget=budget,
            context=context,
        )

    def without(self, holdout: Holdout) -> Self:
        if self.sample.is_everyone:
            shards: Shards[Shard] = Held([Shard(holdout.train, 0, self.context.executor)])
        else:
            shards = self.shards.derive(_less, each(self.sample.removals(holdout)))
        return replace(self, shards=shards, data=holdout.train, time=holdout.train.end, is_holdout=True)

    def once_a_fit(self, work: Callable[..., Result], *arguments: Hashable) -> Result:
        """As `once`, for work that no holdout changes."""
        if (work, arguments) not in self._lasting:
            self._lasting[work, arguments] = work(self, *arguments)
        return cast(Result, self._lasting[work, arguments])

    @property
    def n_items(self) -> int:
        return self.data.n_items

    @cached_property
    def builder(self) -> KnnBuilder:
        return KnnBuilder(self.n_items, self.budget, self.context.executor)

    @cached_property
    def rows(self) -> Shards[ShardRows]:
        return self.shards.derive(ShardRows, self.sources, self.time)

    def sharded(self, parts: Shards[SparseRows], n_columns: int) -> ShardedMatrix:
        return ShardedMatrix(parts, n_columns, self.executors)

    @cached_property
    def executors(self) -> Shards[Executor]:
        return self.shards.derive(getattr, "executor")

    def taken(self, source: Source) -> ShardedMatrix:
        """Users by the items of one source."""
        n_items = self.data.interactions[source.signal].n_items
        return self.sharded(self.rows.derive(ShardRows.taken, source), n_items)

    @cached_property
    def target(self) -> ShardedMatrix:
        return self.taken(self.sources[0])

    @cached_property
    def pooled(self) -> ShardedMatrix:
        """Users by the items that they touched in any source, weighed by source."""
        return self.sharded(self.rows.derive(ShardRows.pooled, self.sources), self.n_items)

    def free_pooled(self) -> None:
        """Before another large allocation. It is made again if it is asked for."""
        vars(self).pop("pooled", None)

    def matrix(self, rows_of: Callable[[History], SparseRows]) -> ShardedMatrix:
        """Any rows over the catalogue that a function makes from users' histories. It runs on the shards."""
        return self.sharded(self.rows.derive(ShardRows.matrix, rows_of, self.sources), self.n_items)

    def counts(self, source: Source) -> ItemCounts:
        return reduce(added, self.rows.map(ShardRows.counts, source))

    def knn_to_target(self, source: Source) -> SparseRows:
        """From the items of a source to what their users took in the target."""
        return self.once(_knn_to_target, replace(source, weight=1.0, retaken=True))

    def feature_encoder(self, side: Side) -> FeatureEncoder:
        return FeatureEncoder.of(self._encoders(side), self.widths(side), self.columns[side])

    @cached_property
    def item_blocks(self) -> dict[BlockName, Block]:
        return self._sample_blocks("item")

    @cached_property
    def user_blocks(self) -> Shards[dict[BlockName, Block]]:
        if self.sample.is_everyone:
            return Held([self._sample_blocks("user")])
        return self.shards.derive(_user_blocks, self._encoders("user"))

    def widths(self, side: Side) -> dict[BlockName, int]:
        """The number of columns of each block."""
        return _widths(self.item_blocks) if side == "item" else self.user_blocks.map(_widths)[0]

    def _encoders(self, side: Side) -> Encoders:
        attributes, reviews = (tuple(encoder for encoder, _ in fitted[side]) for fitted in self._fitted)
        return Encoders(side, attributes, reviews)

    @cached_property
    def _fitted(self) -> tuple[dict[Side, _Fitted], dict[Side, _Fitted]]:
        for side in set(get_args(Side)) - self._attributes.keys():
            self._attributes[side] = list(fitted_attributes(self.sample.data, side))
        return self._attributes, {side: list(fitted_reviews(self.data, side)) for side in get_args(Side)}

    def _sample_blocks(self, side: Side) -> dict[BlockName, Block]:
        attributes, reviews = ([block for _, block in fitted[side]] for fitted in self._fitted)
        return _by_name(attributes + link_blocks(self.data, side) + reviews)


def _knn_to_target(train: TrainingData, source: Source) -> SparseRows:
    return train.builder.knn(train.taken(source), train.target, zero_diagonal=source.in_catalogue)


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
