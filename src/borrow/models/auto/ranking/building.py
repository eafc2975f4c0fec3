"""Building the retrievers of a design."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, hstack

from borrow.arrays import Indices, SparseRows, offsets, stacked
from borrow.data.signals import Side
from borrow.models.auto.ranking.descriptions import describe_items
from borrow.models.auto.ranking.evidence import Design
from borrow.models.auto.ranking.graphs import column_sums, identity, quietness, scaled, thinned
from borrow.models.auto.ranking.history import History, Reading, Timeline
from borrow.models.auto.ranking.index import Channel, Index, Seeding, Space, Walk
from borrow.models.auto.ranking.material import Material
from borrow.models.classic.floors import TrendSettings, sales

_STRETCHES = ((120, 4, 0), (300, 4, 2), (1_800, 12, 0))
"""The pause in seconds that ends a visit, the steps in a stretch of it, and where the first is cut."""
_TRENDING_ITEMS = 200
_FIRST_STEPS = 24
_ATTRIBUTE_DIMENSIONS = 32
_POOLED = Seeding("pooled")


def build_index(material: Material, design: Design, rng: np.random.Generator) -> Index:
    builder = _Builder(material, design, rng)
    builder.add_walks()
    if builder.latest:
        builder.add_visits()
    if material.graphs.plan.dimensions:
        builder.add_tastes()
    if design.blocks["item"]:
        builder.add_item_descriptions()
    if design.blocks["user"]:
        builder.add_user_descriptions()
    order = builder.add_trending()
    builder.add_own_items()
    return Index(
        design.sources,
        tuple(builder.profiles),
        stacked(builder.walks),
        tuple(builder.channels),
        tuple(builder.spaces),
        describe_items(builder.history),
        order,
    )


class _Builder:
    def __init__(self, material: Material, design: Design, rng: np.random.Generator) -> None:
        self.material, self.design, self.rng = material, design, rng
        self.graphs, self.n_items = material.graphs, material.data.n_items
        self.history = material.history(design.sources)
        self.own = [Seeding("items", at) for at, source in enumerate(design.sources) if source.in_catalogue]
        self.latest = [] if material.time is None else [Seeding("latest")]
        self.walks: list[SparseRows] = []
        self.channels: list[Channel] = []
        self.spaces: list[Space] = []
        self.profiles: list[SparseRows] = []

    def add(self, kind: Walk, walk: SparseRows, *seedings: Seeding, trust: float = 1.0) -> None:
        first_row = sum(earlier.n_rows for earlier in self.walks)
        self.walks.append(walk)
        for seeding in seedings:
            self.channels.append(
                Channel(seeding, first_row, trust * self.design.sources[seeding.source].weight, kind)
            )

    def add_walks(self) -> None:
        """Among all that users touched, and from each source to the target."""
        graphs, pooled = self.graphs, self.history.pooled
        if graphs.plan.regressors:
            within, regression = graphs.walk_and_regression(pooled)
            self.add("regression", regression, *self.own)
            self.add(
                "two steps",
                graphs.product(graphs.strongest(within, _FIRST_STEPS), within, hollow=True),
                _POOLED,
                trust=0.5,
            )
        else:
            within = graphs.walk(pooled, self.n_items, pooled, hollow=True)
        self.add("within", within, *self.own, *self.latest)
        for at, (source, rows) in enumerate(zip(self.design.sources, self.history.rows, strict=True)):
            across = self.material.walk_to_target(source)
            self.add("across", across, Seeding("items", at))
            if not source.in_catalogue:
                # Few users may be in both domains, so a step in each widens the bridge.
                taken = rows.pairs.matrix()
                abroad = replace(graphs, n_items=rows.n_items).walk(taken, rows.n_items, taken, hollow=False)
                longer = graphs.product(graphs.product(abroad, across, hollow=False), within, hollow=False)
                self.add("bridge", longer, Seeding("items", at))

    def add_visits(self) -> None:
        visits = _close_in_time(self.history.timeline, self.n_items)
        self.add(
            "visits",
            self.graphs.walk(visits, self.n_items, visits, hollow=True),
            self.own[0],
            _POOLED,
            *self.latest,
        )

    def add_tastes(self) -> None:
        """Vectors from the graph of users and the items of every domain."""
        seedings, abroad = [*self.own, *self.latest], {}
        for at, (source, rows) in enumerate(zip(self.design.sources, self.history.rows, strict=True)):
            if not source.in_catalogue:
                seedings.append(Seeding("items", at))
                abroad[source.signal] = (
                    self.material.data.interactions[source.signal].pairs.matrix().to_scipy(rows.n_items)
                )
        parts = [self.history.pooled.to_scipy(self.n_items), *abroad.values()]
        ends = np.cumsum([part.shape[1] for part in parts])
        joint, width = SparseRows.from_scipy(hstack(parts, format="csr")), int(ends[-1])
        joint = scaled(joint, quietness(joint, joint), (column_sums(joint, width) + 3) ** -0.5)
        vectors = self.graphs.spectral_vectors(joint.to_scipy(width), self.graphs.plan.dimensions, self.rng)
        own, *others = np.split(vectors, ends[:-1])
        self.spaces.append(Space(own, dict(zip(abroad, others, strict=True)), tuple(seedings)))

    def add_item_descriptions(self) -> None:
        """From each item to those described most like it, whether or not anyone has taken them."""
        described = self._joined("item")
        by_feature = thinned(SparseRows.from_scipy(described.T))
        alike = self.graphs.product(SparseRows.from_scipy(described), by_feature, hollow=True)
        self.add("alike", alike, _POOLED, *self.latest, trust=0.5)
        vectors = self.graphs.spectral_vectors(described.T, _ATTRIBUTE_DIMENSIONS, self.rng)
        self.spaces.append(Space(vectors, {}, (_POOLED, *self.latest)))

    def add_user_descriptions(self) -> None:
        """From what is known of a user to what such users take."""
        described = self._joined("user")
        self.profiles.append(SparseRows.from_scipy(described))
        walk = self.graphs.walk(self.profiles[0], described.shape[1], self.material.target, hollow=False)
        self.add("profile", walk, Seeding("profile"), trust=0.5)

    def add_trending(self) -> Indices:
        trending = sales(self.material.data, TrendSettings().days)
        order = np.argsort(-trending, kind="stable").astype(np.int32)
        top = order[:_TRENDING_ITEMS]
        best_sellers = SparseRows(
            offsets(np.array([len(top)])), top, np.sqrt(trending[top] / (trending.max() + 1))
        )
        self.add("trending", best_sellers, Seeding("everyone"), trust=1.0 if self.latest else 0.2)
        return order

    def add_own_items(self) -> None:
        """Where users take what they touched, that outranks what any walk finds."""
        walks_trust = sum(channel.trust for channel in self.channels)
        first_row = sum(walk.n_rows for walk in self.walks)
        self.walks.append(identity(self.n_items))
        for at in (seeding.source for seeding in self.own):
            readings = _own_readings(self.history, at)
            trust = 0.5 * walks_trust / len(readings) * self.design.retaken[at]
            self.channels += [Channel(Seeding(reading, at), first_row, trust, "own") for reading in readings]

    def _joined(self, side: Side) -> csr_array:
        blocks, weights = self.material.blocks[side], self.design.blocks[side]
        parts = [blocks[name].to_scipy() * np.float32(weights[name]) for name in weights if name in blocks]
        nothing = csr_array((self.material.data.size(side), 1), dtype=np.float32)
        return hstack([nothing, *parts], format="csr")


def _own_readings(history: History, source: int) -> list[Reading]:
    rows = history.rows[source]
    readings: list[Reading] = ["items"]
    if rows.time is not None and history.time is not None:
        readings += ["fresh", "recent"]
    if rows.weight is not None:
        readings.append("amount")
    if rows.rating is not None:
        readings.append("rating")
    return readings


def _close_in_time(line: Timeline, n_items: int) -> SparseRows:
    """Overlapping stretches of each visit, as rows: the closer two items were, the more rows they share."""
    stretches = []
    for pause, length, shift in _STRETCHES:
        starts = (np.diff(line.time, prepend=0) > pause) | (np.diff(line.user, prepend=-1) != 0)
        step = line.moment - np.maximum.accumulate(np.where(starts, line.moment, 0))
        begins = starts | (np.diff((step + shift) // length, prepend=0) != 0)
        indptr = np.append(np.flatnonzero(begins), len(begins))
        rows = csr_array(
            (np.ones(len(begins), np.float32), line.item.copy(), indptr), (len(indptr) - 1, n_items)
        )
        rows.sum_duplicates()
        rows.data[:] = 1
        stretches.append(SparseRows.from_scipy(rows))
    return stacked(stretches)
