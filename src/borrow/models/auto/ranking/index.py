"""Everything that the retrievers learned from the training rows, and the candidates that it gives a query."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from borrow.arrays import NONE, Floats, Indices, SparseRows, check_indices, check_shape, require, stacked
from borrow.data.signals import Signals
from borrow.kernels.selection import fill_in_order
from borrow.kernels.walks import affinity, retrieve
from borrow.models.auto.ranking.descriptions import describe_users
from borrow.models.auto.ranking.history import History, Reading, Source
from borrow.models.queries import Eligible, Queries

Walk = Literal[
    "within", "regression", "two steps", "across", "bridge", "visits", "alike", "profile", "trending", "own"
]
"""What a channel's matrix holds. `building` says how each is made."""


@dataclass(frozen=True)
class Seeding:
    reading: Reading
    source: int = 0
    """Which source is read; for `profile`, which profile."""


@dataclass(frozen=True)
class Channel:
    """One retriever: seeds, spread over one of the index's matrices."""

    seeding: Seeding
    first_row: int
    trust: float
    """Its weight in choosing candidates."""
    kind: Walk | None = None
    """Format 1 did not record it."""


@dataclass(frozen=True, eq=False)
class Space:
    """Unit vectors, in which a candidate is compared with each seeding's sum."""

    items: Floats
    others: dict[str, Floats]
    """The vectors of other domains' items, by signal."""
    seedings: tuple[Seeding, ...]


@dataclass(frozen=True, eq=False)
class Index:
    sources: tuple[Source, ...]
    profiles: tuple[SparseRows, ...]
    """What attributes, links and reviews say of each stored user."""
    walks: SparseRows
    """Every channel's matrix, one below another."""
    channels: tuple[Channel, ...]
    spaces: tuple[Space, ...]
    item_features: Floats
    order: Indices
    """The catalogue, trending items first."""

    def candidates(self, queries: Queries, eligible: Eligible, count: int) -> tuple[Indices, Floats]:
        """`count` eligible items for each query, ending in `NONE` if there are fewer, and their features."""
        history = History(self.sources, queries.history, queries.time)
        seedings = {channel.seeding for channel in self.channels}.union(
            *(space.seedings for space in self.spaces)
        )
        seeds = {
            seeding: self.profiles[seeding.source].take(queries.user)
            if seeding.reading == "profile"
            else history.seeds(seeding.reading, seeding.source)
            for seeding in seedings
        }
        users = describe_users(history)
        items = np.full((len(queries), count), NONE, np.int32)
        features = np.zeros((*items.shape, self._width() + users.shape[1]), np.float32)
        retrieve(
            stacked([seeds[channel.seeding] for channel in self.channels]),
            self.walks,
            np.array([channel.first_row for channel in self.channels], np.int64),
            np.array([channel.trust for channel in self.channels], np.float32),
            eligible.allowed,
            eligible.barred,
            items,
            features,
        )
        fill_in_order(self.order, eligible.allowed, eligible.barred, items)

        column = 1 + 2 * len(self.channels)
        cosines = np.empty(items.shape, np.float32)
        for space in self.spaces:
            for seeding in space.seedings:
                affinity(seeds[seeding], self._vectors(space, seeding), space.items, items, cosines)
                features[..., column] = cosines
                column += 1
        features[..., column : self._width()] = self.item_features.take(items, axis=0)
        features[..., self._width() :] = users[:, None]
        return items, features

    def n_features(self, data: Signals) -> int:
        nobody = Queries.of(data, np.empty(0, np.int32))
        users = describe_users(History(self.sources, nobody.history, nobody.time))
        return self._width() + int(users.shape[1])

    def _width(self) -> int:
        """The features that differ from one candidate to another."""
        cosines = sum(len(space.seedings) for space in self.spaces)
        return 1 + 2 * len(self.channels) + cosines + int(self.item_features.shape[1])

    def _vectors(self, space: Space, seeding: Seeding) -> Floats:
        source = self.sources[seeding.source]
        return space.items if source.in_catalogue else space.others[source.signal]

    def check(self, data: Signals) -> None:
        self.walks.check(self.walks.n_rows, data.n_items)
        check_shape(self.item_features, data.n_items, self.item_features.shape[-1])
        check_shape(self.order, data.n_items)
        check_indices(self.order, data.n_items)
        for source in self.sources:
            require(
                source.in_catalogue == (data.interactions[source.signal].domain is None), "domains differ"
            )
        for channel in self.channels:
            room = self.walks.n_rows - channel.first_row
            require(
                channel.first_row >= 0 and self._n_seeds(channel.seeding, data) <= room, "a walk is cut short"
            )
        for space in self.spaces:
            check_shape(space.items, data.n_items, space.items.shape[-1])
            for seeding in space.seedings:
                check_shape(self._vectors(space, seeding), self._n_seeds(seeding, data), space.items.shape[1])

    def _n_seeds(self, seeding: Seeding, data: Signals) -> int:
        if seeding.reading == "profile":
            profile = self.profiles[seeding.source]
            n_columns = int(profile.indices.max(initial=-1)) + 1
            profile.check(data.n_users, n_columns)
            return n_columns
        if seeding.reading in ("pooled", "latest", "everyone"):
            return 1 if seeding.reading == "everyone" else data.n_items
        return data.interactions[self.sources[seeding.source].signal].n_items
