"""Everything that the retrievers learned from the training rows, and the candidates that it gives a query."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, groupby
from typing import Literal, NamedTuple

import numpy as np

from borrow.arrays import (
    NONE,
    Floats,
    Indices,
    Offsets,
    SparseRows,
    offsets,
)
from borrow.data.signals import Side, Signals
from borrow.kernels.rows import union
from borrow.kernels.selection import fill_in_order
from borrow.kernels.walks import affinity, retrieve
from borrow.models.auto.ranking.describer import Describer
from borrow.models.auto.ranking.history import History, Reading, Source, up_to
from borrow.models.auto.ranking.profiles import profiles_of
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


class _Cosine(NamedTuple):
    seeding: int
    seed_vectors: Floats
    item_vectors: Floats


class _Layout(NamedTuple):
    """What every query needs, worked out once."""

    seedings: list[Seeding]
    of_channels: list[int]
    """Places in `seedings`."""
    first_row: Offsets
    trust: Floats
    cosines: list[_Cosine]
    width: int
    """The features that differ from one candidate to another."""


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
    describers: dict[Side, Describer] = field(default_factory=dict)
    """How the profiles and the descriptions of items were made. Format 1 did not record it."""

    def candidates(
        self,
        queries: Queries,
        eligible: Eligible,
        count: int,
        fillers: Indices | None = None,
        undescribed: Side | None = None,
    ) -> tuple[Indices, Floats]:
        """`count` eligible items for each query, ending in `NONE` if there are fewer, and their features.

        What no retriever reaches is taken from `fillers`, by default the trending items. The attributes,
        links and reviews of the side `undescribed` are passed over.
        """
        history = self._history(queries)
        seeds, users, layout = self._seeds(queries, history), history.described(), self._layout
        by_channel = [seeds[at] for at in layout.of_channels]
        by_space = [seeds[cosine.seeding] for cosine in layout.cosines]
        if undescribed is not None:
            nothing, kind = union([], len(queries)), "alike" if undescribed == "item" else "profile"
            by_channel = [
                nothing if kind == own else each for each, own in zip(by_channel, self.kinds, strict=True)
            ]
            if kind == "alike" and "alike" in self.kinds:
                by_space[-len(self.spaces[-1].seedings) :] = [nothing] * len(self.spaces[-1].seedings)

        items = np.full((len(queries), count), NONE, np.int32)
        features = np.zeros((*items.shape, layout.width + users.shape[1]), np.float32)
        allowed, barred = eligible.allowed, eligible.barred
        retrieve(
            _stacked(by_channel), self.walks, layout.first_row, layout.trust, allowed, barred, items, features
        )
        if NONE in items[:, -1].tolist():
            fill_in_order(self.order if fillers is None else fillers, allowed, barred, items)

        column = 1 + 2 * len(self.channels)
        cosines = np.empty(items.shape, np.float32)
        for cosine, sown in zip(layout.cosines, by_space, strict=True):
            affinity(sown, cosine.seed_vectors, cosine.item_vectors, items, cosines)
            features[..., column] = cosines
            column += 1
        features[..., column : layout.width] = self.item_features.take(items, axis=0)
        features[..., layout.width :] = users[:, None]
        return items, features

    def _history(self, queries: Queries) -> History:
        rows = queries.history if queries.fresh is None else up_to(queries.history, queries.time)
        return History(self.sources, rows, queries.time)

    def seeds(self, queries: Queries) -> dict[Seeding, SparseRows]:
        return dict(zip(self._layout.seedings, self._seeds(queries, self._history(queries)), strict=True))

    def _seeds(self, queries: Queries, history: History) -> list[SparseRows]:
        return [
            profiles_of(queries, self.profiles[seeding.source], self.describers.get("user"))
            if seeding.reading == "profile"
            else history.seeds(seeding.reading, seeding.source)
            for seeding in self._layout.seedings
        ]

    @cached_property
    def kinds(self) -> tuple[Walk, ...]:
        """Of each channel."""
        recorded = tuple(channel.kind for channel in self.channels if channel.kind)
        return recorded or _kinds_in_format_1(self.channels)

    @cached_property
    def _layout(self) -> _Layout:
        cosines = [(space, seeding) for space in self.spaces for seeding in space.seedings]
        read = [channel.seeding for channel in self.channels]
        seedings = list(dict.fromkeys(read + [seeding for _, seeding in cosines]))
        return _Layout(
            seedings,
            list(map(seedings.index, read)),
            np.array([channel.first_row for channel in self.channels], np.int64),
            np.array([channel.trust for channel in self.channels], np.float32),
            [_Cosine(seedings.index(own), self.vectors(space, own), space.items) for space, own in cosines],
            1 + 2 * len(self.channels) + len(cosines) + int(self.item_features.shape[1]),
        )

    def n_features(self, data: Signals) -> int:
        nobody = Queries.of(data, np.empty(0, np.int32))
        users = self._history(nobody).described()
        return self._layout.width + int(users.shape[1])

    def vectors(self, space: Space, seeding: Seeding) -> Floats:
        source = self.sources[seeding.source]
        return space.items if source.in_catalogue else space.others[source.signal]


def _stacked(matrices: list[SparseRows]) -> SparseRows:
    """As `arrays.stacked` for matrices with the same rows, in a few calls however many they are."""
    indptr, indices, values = zip(*matrices, strict=True)
    if len(indptr[0]) == 2:  # one query
        ends = np.array([0, *accumulate(map(len, indices))])
    else:
        ends = offsets(np.diff(indptr).ravel())
    return SparseRows(ends, np.concatenate(indices), np.concatenate(values))


def _kinds_in_format_1(channels: tuple[Channel, ...]) -> tuple[Walk, ...]:
    """They follow from how each matrix is seeded, and from the order in which the matrices were built."""
    matrices = [
        [each.seeding for each in group] for _, group in groupby(channels, lambda each: each.first_row)
    ]
    has_regression = matrices[1:2] == [[Seeding("pooled")]]
    kinds: list[Walk] = ["regression", "two steps", "within"] if has_regression else ["within"]
    by_reading: dict[Reading, Walk] = {"pooled": "alike", "profile": "profile", "everyone": "trending"}
    for at in range(len(kinds), len(matrices) - 1):
        first, *others = matrices[at]
        across: Walk = "bridge" if kinds[-1] == "across" and matrices[at - 1] == [first] else "across"
        kinds.append(by_reading.get(first.reading, "visits" if others else across))
    kinds.append("own")
    return tuple(kind for kind, seedings in zip(kinds, matrices, strict=False) for _ in seedings)
