"""A state that was fitted over shards: what they share, and a part for each one's users."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from borrow.arrays import Indices, Offsets, offsets
from borrow.models.auto.rating.state.posterior import Posterior, RatingState, Users, Weights

Raters = dict[str, Weights]
"""The weights of the items' history blocks, whose columns are users."""


@dataclass(frozen=True, eq=False)
class RatingPart:
    n_guests: int
    users: tuple[Users, ...]
    raters: tuple[Raters, ...]
    """These two are by posterior."""


def joined(shared: RatingState, parts: Sequence[RatingPart]) -> RatingState:
    """The state for the known users of every part in turn, and then for their guests."""
    posteriors = []
    for n, posterior in enumerate(shared.posteriors):
        sizes = [len(part.users[n]) for part in parts]
        is_guest = [np.arange(size) >= size - part.n_guests for size, part in zip(sizes, parts, strict=True)]
        order = np.argsort(np.concatenate(is_guest), kind="stable").astype(np.int32)
        users = parts[0].users[n].concat([part.users[n] for part in parts[1:]])
        raters = _stacked([part.raters[n] for part in parts], offsets(np.array(sizes)))
        if len(parts) > 1:
            users, raters = users.take(order), renumbered(raters, np.argsort(order).astype(np.int32))
        posteriors.append(with_raters(posterior.with_users(users), raters))
    return replace(shared, posteriors=tuple(posteriors))


def with_raters(posterior: Posterior, raters: Mapping[str, Weights]) -> Posterior:
    return posterior.with_item_sides(
        {
            domain: replace(side, weights={name: raters.get(name, own) for name, own in side.weights.items()})
            for domain, side in posterior.item_sides.items()
        }
    )


def renumbered(blocks: Mapping[str, Weights], new_user: Indices) -> Raters:
    return {name: weights.renumbered(new_user) for name, weights in blocks.items()}


def among(raters: Raters, start: int, stop: int) -> Raters:
    """Of the users from `start` to `stop`, who are numbered from 0."""
    chosen = {}
    for name, weights in raters.items():
        own = slice(*weights.columns.searchsorted([start, stop]))
        chosen[name] = Weights(
            weights.columns[own] - np.int32(start), weights.values[own].copy(), weights.penalty
        )
    return chosen


def _stacked(parts: Sequence[Raters], starts: Offsets) -> Raters:
    return {
        name: Weights(
            np.concatenate(
                [part[name].columns + np.int32(at) for part, at in zip(parts, starts, strict=False)]
            ),
            np.concatenate([part[name].values for part in parts]),
            first.penalty,
        )
        for name, first in parts[0].items()
    }
