"""Building the retrievers of a design."""

from dataclasses import replace

import numpy as np

from borrow.arrays import Floats, Indices, SparseRows, drained, offsets
from borrow.data.signals import Side
from borrow.features.encoders import Block
from borrow.models.auto.ranking.describer import BlockName, Describer
from borrow.models.auto.ranking.descriptions import item_features, trend
from borrow.models.auto.ranking.evidence import Design
from borrow.models.auto.ranking.graphs import identity, spectral_vectors, transposed
from borrow.models.auto.ranking.history import Reading
from borrow.models.auto.ranking.index import Channel, Index, Seeding, Space, Walk
from borrow.models.auto.ranking.material import Material
from borrow.models.auto.ranking.shard_rows import ShardRows
from borrow.models.auto.ranking.spread import Spread, thinned, total
from borrow.models.sharding import Shard
from borrow.shards import Shards, local

_TRENDING_ITEMS = 200
FIRST_STEPS = 24
_ATTRIBUTE_DIMENSIONS = 32
_POOLED = Seeding("pooled")


def build_index(
    material: Material, design: Design, rng: np.random.Generator
) -> tuple[Index, Shards[tuple[SparseRows, ...]]]:
    """An index without users' profiles, and those of each shard."""
    builder = _Builder(material, design, rng)
    # First, because its rows take the most memory, and no other walk is there yet.
    visits = builder.walk_within_visits() if builder.latest else None
    pooled = material.spread(material.rows.derive(ShardRows.pooled, design.sources), builder.n_items)
    builder.add_walks(pooled)
    if visits is not None:
        builder.add("visits", visits, builder.own[0], _POOLED, *builder.latest)
    if material.graphs.plan.dimensions:
        builder.add_tastes(pooled)
    del visits, pooled
    if design.blocks["item"]:
        builder.add_item_descriptions()
    profiles = builder.add_user_descriptions() if design.blocks["user"] else material.shards.derive(_nothing)
    counts = [total(material.rows.map(ShardRows.counts, source)) for source in design.sources]
    order = builder.add_trending(trend(counts[0]))
    builder.add_own_items()
    index = Index(
        design.sources,
        (),
        drained(builder.walks),
        tuple(builder.channels),
        tuple(builder.spaces),
        item_features(counts),
        order,
        builder.describers,
    )
    return index, profiles


class _Builder:
    def __init__(self, material: Material, design: Design, rng: np.random.Generator) -> None:
        self.material, self.design, self.rng = material, design, rng
        self.graphs, self.n_items = material.graphs, material.data.n_items
        self.own = [Seeding("items", at) for at, source in enumerate(design.sources) if source.in_catalogue]
        self.latest = [] if material.time is None else [Seeding("latest")]
        self.walks: list[SparseRows] = []
        self.channels: list[Channel] = []
        self.spaces: list[Space] = []
        self.describers: dict[Side, Describer] = {}

    def add(self, kind: Walk, walk: SparseRows, *seedings: Seeding, trust: float = 1.0) -> None:
        first_row = sum(earlier.n_rows for earlier in self.walks)
        self.walks.append(walk)
        for seeding in seedings:
            weight = self.design.sources[seeding.source].weight
            self.channels.append(Channel(seeding, first_row, trust * weight, kind))

    def add_walks(self, pooled: Spread) -> None:
        """Among all that users touched, and from each source to the target."""
        graphs = self.graphs
        if graphs.plan.regressors:
            within, regression = graphs.walk_and_regression(pooled)
            self.add("regression", regression, *self.own)
            two_steps = graphs.product(graphs.strongest(within, FIRST_STEPS), within, hollow=True)
            self.add("two steps", two_steps, _POOLED, trust=0.5)
        else:
            within = graphs.walk(pooled, pooled, hollow=True)
        self.add("within", within, *self.own, *self.latest)
        for at, source in enumerate(self.design.sources):
            across = self.material.walk_to_target(source)
            self.add("across", across, Seeding("items", at))
            if not source.in_catalogue:
                # Few users may be in both domains, so a step in each widens the bridge.
                taken = self.material.taken(source)
                abroad = replace(graphs, n_items=taken.n_columns).walk(taken, taken, hollow=False)
                longer = graphs.product(graphs.product(abroad, across, hollow=False), within, hollow=False)
                self.add("bridge", longer, Seeding("items", at))

    def walk_within_visits(self) -> SparseRows:
        stretches = self.material.rows.derive(ShardRows.visits, self.design.sources)
        visits = self.material.spread(stretches, self.n_items)
        return self.graphs.walk(visits, visits, hollow=True)

    def add_tastes(self, pooled: Spread) -> None:
        """Vectors from the graph of users and the items of every domain."""
        seedings, starts, width = [*self.own, *self.latest], {}, self.n_items
        for at, source in enumerate(self.design.sources):
            if not source.in_catalogue:
                seedings.append(Seeding("items", at))
                if source.signal not in starts:
                    starts[source.signal] = width
                    width += self.material.data.interactions[source.signal].n_items
        joint = self.material.rows.derive(ShardRows.beside, local(pooled.parts), starts)
        dimensions = self.graphs.plan.dimensions
        vectors = spectral_vectors(self.material.spread(joint, width), dimensions, self.rng, damped=True)
        own, *others = np.split(vectors, list(starts.values()))
        self.spaces.append(Space(own, dict(zip(starts, others, strict=True)), tuple(seedings)))

    def add_item_descriptions(self) -> None:
        """From each item to those described most like it, whether or not anyone has taken them."""
        describer = self._describer("item")
        described = describer.joined(self.material.item_blocks.values(), self.n_items)
        by_feature = transposed(described, describer.n_columns)
        alike = self.graphs.product(described, thinned(by_feature), hollow=True)
        self.add("alike", alike, _POOLED, *self.latest, trust=0.5)
        features = Spread.of(by_feature, self.n_items, self.graphs.executor)
        vectors = spectral_vectors(features, _ATTRIBUTE_DIMENSIONS, self.rng, damped=False)
        self.spaces.append(Space(vectors, {}, (_POOLED, *self.latest)))

    def add_user_descriptions(self) -> Shards[tuple[SparseRows, ...]]:
        """From what is known of a user to what such users take."""
        material, describer = self.material, self._describer("user")
        rows = material.shards.derive(_described, local(material.user_blocks), describer)
        walk = self.graphs.walk(material.spread(rows, describer.n_columns), material.target, hollow=False)
        self.add("profile", walk, Seeding("profile"), trust=0.5)
        return rows.derive(_alone)

    def add_trending(self, trending: Floats) -> Indices:
        order = np.argsort(-trending, kind="stable").astype(np.int32)
        self.add(
            "trending", best_sellers(trending, order), Seeding("everyone"), trust=1.0 if self.latest else 0.2
        )
        return order

    def add_own_items(self) -> None:
        """Where users take what they touched, that outranks what any walk finds."""
        walks_trust = sum(channel.trust for channel in self.channels)
        first_row = sum(walk.n_rows for walk in self.walks)
        self.walks.append(identity(self.n_items))
        for at in (seeding.source for seeding in self.own):
            readings = self._own_readings(self.design.sources[at].signal)
            trust = 0.5 * walks_trust / len(readings) * self.design.retaken[at]
            self.channels += [Channel(Seeding(reading, at), first_row, trust, "own") for reading in readings]

    def _own_readings(self, signal: str) -> list[Reading]:
        rows = self.material.data.interactions[signal]
        readings: list[Reading] = ["items"]
        if rows.time is not None and self.latest:
            readings += ["fresh", "recent"]
        if rows.weight is not None:
            readings.append("amount")
        if rows.rating is not None:
            readings.append("rating")
        return readings

    def _describer(self, side: Side) -> Describer:
        material = self.material
        self.describers[side] = Describer.of(
            material.encoders(side), material.widths(side), self.design.blocks[side]
        )
        return self.describers[side]


def best_sellers(trending: Floats, order: Indices) -> SparseRows:
    """The one row of the channel that everyone shares."""
    top = order[:_TRENDING_ITEMS]
    return SparseRows(offsets(np.array([len(top)])), top, np.sqrt(trending[top] / (trending.max() + 1)))


def _described(shard: Shard, blocks: dict[BlockName, Block], describer: Describer) -> SparseRows:
    return describer.joined(blocks.values(), shard.data.n_users)


def _alone(rows: SparseRows) -> tuple[SparseRows, ...]:
    return (rows,)


def _nothing(shard: Shard) -> tuple[SparseRows, ...]:
    return ()
