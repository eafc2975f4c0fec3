"""`auto` over shards: a state that knows no users, and each shard's own part of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from borrow._utils.shards import Shards, local
from borrow.arrays import SparseRows, drained
from borrow.data.signals import Signals
from borrow.models.auto.model import AutoSettings, AutoState
from borrow.models.auto.ranking import fit
from borrow.models.auto.ranking.settings import budget_for
from borrow.models.auto.rating import fit as fitting
from borrow.models.auto.rating.state import parts
from borrow.models.base import Context
from borrow.models.sharding import Shard


@dataclass(frozen=True, eq=False)
class AutoPart:
    profiles: tuple[SparseRows, ...] = ()
    rating: parts.RatingPart | None = None


def learn_over(
    shards: Shards[Shard], settings: AutoSettings, context: Context
) -> tuple[AutoState, Shards[AutoPart]]:
    ranking = rating = profiles = raters = None
    if "rank" in context.tasks:
        ranking, profiles = fit.fit_over(shards, budget_for(context.effort, settings), context)
    if "rate" in context.tasks:
        rating, raters = fitting.learn_over(shards, settings, context)
    own = shards.derive(_part, local(profiles) if profiles else (), local(raters) if raters else None)
    return AutoState(ranking, rating), own


def joined(shared: AutoState, own: Sequence[AutoPart], data: Sequence[Signals]) -> AutoState:
    """The state for some parts' users: the known ones of each in turn, then the guests of each."""
    ranking, rating = shared.ranking, shared.rating
    if ranking is not None:
        profiles = zip(*(part.profiles for part in own), strict=True)
        ranking = fit.with_profiles(ranking, tuple(_guests_last(rows, data) for rows in profiles))
    if rating is not None:
        rating = parts.joined(rating, [part.rating for part in own if part.rating is not None])
    return AutoState(ranking, rating)


def _part(shard: Shard, profiles: tuple[SparseRows, ...], rating: parts.RatingPart | None) -> AutoPart:
    return AutoPart(profiles, rating)


def _guests_last(matrices: Sequence[SparseRows], data: Sequence[Signals]) -> SparseRows:
    known, guests = [], []
    for matrix, own in zip(matrices, data, strict=True):
        matrix.check(own.n_users, np.iinfo(np.int32).max)
        users = np.arange(own.n_users, dtype=np.int32)
        known.append(matrix.take(users[: own.n_known_users]))
        guests.append(matrix.take(users[own.n_known_users :]))
    return drained(known + guests)
