"""What an index from a file must be before a kernel reads it or an update patches it."""

from itertools import groupby, pairwise

import numpy as np
from numpy.typing import ArrayLike

from borrow.arrays import check_indices, check_shape, require
from borrow.data.signals import Side, Signals
from borrow.models.auto.ranking.describer import Describer
from borrow.models.auto.ranking.index import Index, Seeding, Walk

_LARGEST = 1e12
"""Far above any weight, and low enough that sums of products stay finite."""


def check_index(index: Index, data: Signals) -> None:
    index.walks.check(index.walks.n_rows, data.n_items)
    check_shape(index.item_features, data.n_items, index.item_features.shape[-1])
    check_shape(index.order, data.n_items)
    check_indices(index.order, data.n_items)
    _check_range(index.item_features, -_LARGEST)
    weights = np.array([*(each.weight for each in index.sources), *(each.trust for each in index.channels)])
    for values in (weights, index.walks.values, *(profile.values for profile in index.profiles)):
        _check_range(values, 0)
    for source in index.sources:
        require(source.in_catalogue == (data.interactions[source.signal].domain is None), "domains differ")
    for side, describer in index.describers.items():
        _check_describer(describer, side, data)
    _check_matrices(index, data)
    for space in index.spaces:
        check_shape(space.items, data.n_items, space.items.shape[-1])
        require(space.others.keys() <= {source.signal for source in index.sources}, "a space has no source")
        for seeding in space.seedings:
            check_shape(index.vectors(space, seeding), _n_seeds(index, seeding, data), space.items.shape[1])
        for vectors in (space.items, *space.others.values()):
            _check_range(vectors, -_LARGEST)


def _check_range(values: ArrayLike, least: float) -> None:
    require(
        np.min(values, initial=0) >= least and np.max(values, initial=0) < _LARGEST,
        "a weight is out of range",
    )


def _check_describer(describer: Describer, side: Side, data: Signals) -> None:
    describer.check()
    encoders = describer.encoders
    require(encoders.side == side, "a description is of the other side")
    require(all(each.signal in data.interactions for each in encoders.reviews), "reviews are missing")
    widths = {(each.signal, each.name): each.n_columns for each in encoders.attributes + encoders.reviews}
    for part in describer.parts:
        is_link = part.signal in data.links and data.links[part.signal].side == side
        fits = (
            part.n_columns <= data.size(side) if is_link else part.n_columns == widths[part.signal, part.name]
        )
        require(fits, "a description has the wrong width")
        _check_range(part.weight, 0)


def _check_matrices(index: Index, data: Signals) -> None:
    """They follow one another without a gap, and are the ones that the sources call for."""
    require(bool(index.channels) and len(index.kinds) == len(index.channels), "a channel is of no kind")
    channels = zip(index.channels, index.kinds, strict=True)
    matrices = [(row, list(group)) for row, group in groupby(channels, lambda each: each[0].first_row)]
    require(matrices[0][0] == 0, "a walk is out of place")
    found: list[tuple[Walk, int]] = []
    for (start, readers), (end, _) in pairwise([*matrices, (index.walks.n_rows, [])]):
        first, kind = readers[0]
        found.append((kind, first.seeding.source))
        for channel, own_kind in readers:
            size = _n_seeds(index, channel.seeding, data)
            # Format 1 did not record the width of a profile, whose last columns may be empty.
            unbounded = kind == "profile" and "user" not in index.describers
            require(
                own_kind == kind and (size <= end - start if unbounded else size == end - start),
                "a walk is cut short",
            )
            require(
                (kind == "profile") == (channel.seeding.reading == "profile"), "a walk has the wrong seeds"
            )
    needed: set[tuple[Walk, int]] = {("within", 0), ("trending", 0), ("own", 0)}
    needed |= {("across", at) for at in range(len(index.sources))}
    needed |= {("bridge", at) for at, source in enumerate(index.sources) if not source.in_catalogue}
    if {"regression", "two steps"} & set(index.kinds):
        needed |= {("regression", 0), ("two steps", 0)}
    optional = {("visits", 0), ("alike", 0), ("profile", 0)}
    require(
        len(set(found)) == len(found) and set(found) - optional == needed, "the walks do not fit the sources"
    )


def _n_seeds(index: Index, seeding: Seeding, data: Signals) -> int:
    require(0 <= seeding.source < len(index.sources), "a seeding has no source")
    if seeding.reading == "profile":
        (profile,) = index.profiles
        describer = index.describers.get("user")
        n_columns = int(profile.indices.max(initial=-1)) + 1 if describer is None else describer.n_columns
        profile.check(data.n_users, n_columns)
        return n_columns
    if seeding.reading in ("pooled", "latest", "everyone"):
        return 1 if seeding.reading == "everyone" else data.n_items
    return data.interactions[index.sources[seeding.source].signal].n_items
