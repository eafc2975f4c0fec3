"""The ratings of every signal, laid out for Gibbs sweeps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from borrow._utils.shards import Shards
from borrow.arrays import Floats, Indices, Mask, Offsets, Times, found_in, offsets, owners
from borrow.data.signals import Interactions
from borrow.kernels.factors import Incidence
from borrow.kernels.ratings import count_by, sort_by
from borrow.models.auto.rating.state.likelihood import Scale, Tally
from borrow.models.sharding import Shard


class Ratings(NamedTuple):
    """One signal's ratings that enter the likelihood, by user."""

    signal: str
    domain: str | None
    indptr: Offsets
    item: Indices
    rating: Floats
    time: Times | None


def ratings_in(signals: Mapping[str, Interactions]) -> Iterator[Ratings]:
    """The target is the first signal."""
    target_name, target = next(iter(signals.items()))
    for name, rows in signals.items():
        if rows.rating is None or (pairs := rows.pairs).rating is None:
            continue
        if name == target_name or rows.domain is not None:
            yield Ratings(name, rows.domain, pairs.indptr, pairs.item, pairs.rating, pairs.time)
        else:
            # A like on a pair that also has a target rating says nothing new.
            new = ~found_in(target.pair_key, pairs.key(rows.n_items))
            yield Ratings(name, None, *pairs.matrix(pairs.rating).keep(new), None)


@dataclass(frozen=True, eq=False)
class RatedSignal:
    """A signal that has a likelihood."""

    name: str
    scale: Scale
    is_auxiliary: bool
    """Whether it rates the target's own items, like thumbs beside stars."""


@dataclass(frozen=True, eq=False)
class Schema:
    """The rated signals and domains, alike on all shards. The catalogue's items are numbered first."""

    signals: list[RatedSignal]
    """The target's comes first."""
    domains: dict[str | None, slice]
    """The items of each domain that has ratings; the catalogue is `None`."""
    n_ratings: int

    @classmethod
    def of(cls, shards: Shards[Shard], scale_kind: str) -> Self:
        found = shards.map(_tallies)
        signals: list[RatedSignal] = []
        domains: dict[str | None, slice] = {}
        n_ratings = 0
        for name, (domain, n_items, _) in found[0].items():
            tally = Tally.merged([tallies[name][2] for tallies in found])
            if len(tally.levels) > 1:
                start = max((items.stop for items in domains.values()), default=0)
                domains.setdefault(domain, slice(start, start + n_items))
                is_auxiliary = domain is None and bool(signals)
                signals.append(RatedSignal(name, Scale.of(tally, scale_kind), is_auxiliary))
                n_ratings += tally.size
        return cls(signals, domains, n_ratings)

    @property
    def target(self) -> RatedSignal:
        return self.signals[0]

    def number(self, domain: str | None, item: Indices) -> Indices:
        return item if domain is None else item + self.domains[domain].start

    @property
    def n_items(self) -> int:
        return int(max(items.stop for items in self.domains.values()))


def _tallies(shard: Shard) -> dict[str, tuple[str | None, int, Tally]]:
    signals = shard.data.interactions
    return {
        rated.signal: (rated.domain, signals[rated.signal].n_items, Tally.of(rated.rating))
        for rated in ratings_in(signals)
    }


class Observations:
    """One shard's ratings: those of each signal in turn, by user. It copies no array that it can share."""

    def __init__(self, shard: Shard, schema: Schema) -> None:
        self.schema, self.executor, self.n_users = schema, shard.executor, shard.data.n_users
        by_signal = {rated.signal: rated for rated in ratings_in(shard.data.interactions)}
        read = [by_signal[signal.name] for signal in schema.signals]
        starts = offsets(np.array([len(rated.item) for rated in read]))
        self.bounds: list[Offsets] = [rated.indptr + at for rated, at in zip(read, starts, strict=False)]
        """For each signal, where each user's observations start."""
        self.codes: list[NDArray[Any]] = [
            signal.scale.codes(rated.rating) for signal, rated in zip(schema.signals, read, strict=True)
        ]
        self.time = read[0].time
        """Of the target's ratings."""
        self.user = _joined([owners(rated.indptr) for rated in read])
        self.item = _joined([schema.number(rated.domain, rated.item) for rated in read])
        if len(read) == 1:  # already in the users' order
            self.by_user = Incidence(read[0].indptr, self.item, np.empty(0, np.int32))
        else:
            self.by_user = _incidence(self.user, self.item, self.n_users)
        self.by_item = _incidence(self.item, self.user, schema.n_items)

    def __len__(self) -> int:
        return len(self.user)

    def rows(self, signal: int, users: slice | None = None) -> slice:
        first, last = (0, self.n_users) if users is None else (users.start, users.stop)
        return slice(int(self.bounds[signal][first]), int(self.bounds[signal][last]))

    def activity(self) -> tuple[int, Mask]:
        """How many users have ratings, and which items do."""
        return int(np.count_nonzero(np.diff(self.by_user.indptr))), np.diff(self.by_item.indptr) > 0


def _joined(arrays: Sequence[Indices]) -> Indices:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _incidence(owner: Indices, partner: Indices, n_owners: int) -> Incidence:
    indptr = offsets(count_by(owner, np.ones(len(owner), np.bool_), n_owners))
    rows = Incidence(indptr, np.empty_like(partner), np.empty_like(partner))
    sort_by(owner, partner, indptr.copy(), rows.partner, rows.observation)
    return rows
