"""Updating a fitted state: the users and items that changed are folded in."""

from dataclasses import replace

import numpy as np

from borrow._utils.execution import Executor
from borrow.arrays import NONE, Floats, Indices, Mask, SparseRows, offsets
from borrow.data.signals import Interactions, Signals
from borrow.features.encoders import REVIEWS
from borrow.features.topics import ReviewCounts
from borrow.models.auto.rating.fold_in import RowSolver, UserFoldIn, evidence_in, typical_pairs
from borrow.models.auto.rating.sampler.observations import ratings_in
from borrow.models.auto.rating.state.parts import renumbered, with_raters
from borrow.models.auto.rating.state.posterior import Posterior, RatingState
from borrow.models.auto.rating.state.side_features import (
    CATALOGUE,
    SideFeatures,
    dense_rows,
    history_of,
    rows_of,
    unit_rows,
)
from borrow.models.baselines.biases import BiasSettings, learn_offsets
from borrow.models.live import Change
from borrow.models.queries import Queries

_FEW_RATINGS = 5
_GROWTH = 1.5
_MOST_FOR_ATTRIBUTES = 50
_SHARE_OF_NEW_ITEMS = 0.2


def updated_state(state: RatingState, data: Signals, change: Change, executor: Executor) -> RatingState:
    baseline = learn_offsets(data, BiasSettings())
    if (encoders := state.side_features) is None or not state.posteriors:
        return replace(state, baseline=baseline)
    is_new = np.arange(data.n_items) >= len(state.baseline.item_count)
    moved = _moved(state.baseline.item_count, baseline.item_count, change)
    items: dict[str | None, Mask] = {None: moved | is_new}
    for rows in data.interactions.values():
        if (side := state.posteriors[0].domains.get(rows.domain or CATALOGUE)) is not None:
            items[rows.domain] = np.arange(rows.n_items) >= len(side.uncertainty) - 1
    posteriors = [_rearranged(each, data, change.former_user) for each in state.posteriors]
    posteriors = _with_users(posteriors, encoders, data, change.changed_users, executor)
    for domain, chosen in items.items():
        if chosen.any():
            posteriors = _with_items(posteriors, encoders, data, domain, chosen)
    if is_new.any():
        indptr = data.target.indptr
        of_new = np.diff(np.flatnonzero(is_new[data.target.item]).searchsorted(indptr))
        affected = of_new > _SHARE_OF_NEW_ITEMS * np.diff(indptr)
        posteriors = _with_users(posteriors, encoders, data, affected, executor)
    blend = state.blend and state.blend.of(data, state.blend.share)
    return replace(state, baseline=baseline, posteriors=tuple(posteriors), blend=blend)


def _moved(before: Floats, after: Floats, change: Change) -> Mask:
    """The items to fold in again, given their counts of ratings.

    A few more ratings among many move an item less than a fold-in errs, so it waits until its count passes a
    power of `_GROWTH`, however many updates that takes.
    """
    before = np.pad(before, (0, len(after) - len(before)))
    was, now = (np.floor(np.log1p(count) / np.log(_GROWTH)) for count in (before, after))
    redescribed = change.changed_items if change.redescribed_items is None else change.redescribed_items
    few = (before <= _FEW_RATINGS) | (redescribed & (before <= _MOST_FOR_ATTRIBUTES))
    return np.asarray(change.changed_items & (few | (was != now)))


def _rearranged(posterior: Posterior, data: Signals, former_user: Indices) -> Posterior:
    """With users renumbered, forgotten ones gone, and the unknown row for each new user and item."""
    new_user = np.full(len(posterior.user_noise), NONE, np.int32)
    new_user[former_user] = np.arange(len(former_user))
    new_user[NONE] = NONE
    raters, link_weights = posterior.raters(data.interactions), posterior.link_weights(data.links)
    users = replace(posterior.users, weights=posterior.users.weights | renumbered(link_weights, new_user))
    sizes = {rows.domain: rows.n_items for rows in data.interactions.values()}
    sides = {
        domain: side.with_rows(side.rows.take(_extended(len(side.vectors) - 1, sizes[domain])))
        for domain, side in posterior.item_sides.items()
    }
    items = _extended(len(posterior.items.vectors) - 1, data.n_items)
    time_effects = tuple(each if each.of_users else each.take(items) for each in posterior.time_effects)
    longer = replace(posterior.with_item_sides(sides), users=users, time_effects=time_effects)
    return with_raters(longer.with_users(posterior.everyone.take(former_user)), renumbered(raters, new_user))


def _extended(n_old: int, n_rows: int) -> Indices:
    return np.concatenate([np.arange(n_old), np.full(n_rows - n_old, NONE)]).astype(np.int32)


def _in_place_of(chosen: Mask, n_first: int) -> Indices:
    """Each row's place among `n_first` old ones, followed by new ones for the `chosen` rows."""
    return np.where(chosen, n_first + np.cumsum(chosen) - 1, np.arange(len(chosen))).astype(np.int32)


def _with_users(
    posteriors: list[Posterior], encoders: SideFeatures, data: Signals, chosen: Mask, executor: Executor
) -> list[Posterior]:
    if not chosen.any():
        return posteriors
    everyone = Queries(np.arange(data.n_users, dtype=np.int32), data.interactions, None)
    folded = UserFoldIn(posteriors, encoders, data).fold(
        everyone, np.flatnonzero(chosen).astype(np.int32), executor
    )
    fresh = []
    for posterior, users in zip(posteriors, folded, strict=True):
        stored = posterior.everyone.take(everyone.user)
        fresh.append(posterior.with_users(stored.concat([users]).take(_in_place_of(chosen, len(stored)))))
    return fresh


def _with_items(
    posteriors: list[Posterior], encoders: SideFeatures, data: Signals, domain: str | None, chosen: Mask
) -> list[Posterior]:
    items, position = np.flatnonzero(chosen).astype(np.int32), (np.cumsum(chosen) - 1).astype(np.int32)
    in_domain = {name: rows for name, rows in data.interactions.items() if rows.domain == domain}
    about = {name: rows.keep(chosen[rows.item]) for name, rows in in_domain.items()}
    about = {
        name: replace(rows, item=position[rows.item], n_items=len(items)) for name, rows in about.items()
    }
    features, rated = _item_features(encoders, data, domain, items, about), list(ratings_in(about))
    user, item = typical_pairs(next(rows for rows in in_domain.values() if rows.rating is not None))
    fresh = []
    for posterior in posteriors:
        side = posterior.item_sides[domain]
        kinds = [effect for effect in posterior.time_effects if domain is None and not effect.of_users]
        solver = RowSolver(side, item, posterior.users.vectors[user])
        solved = solver.solve(features, len(items), list(evidence_in(posterior, rated, False)), kinds)
        rows = side.rows.concat([solved.rows]).take(_in_place_of(chosen, len(side.uncertainty)))
        paths = {
            kind: kind.concat([effect]).take(_in_place_of(chosen, len(chosen)))
            for kind, effect in zip(kinds, solved.time_effects, strict=True)
        }
        changed = posterior.with_item_sides(posterior.item_sides | {domain: side.with_rows(rows)})
        effects = tuple(paths.get(effect, effect) for effect in posterior.time_effects)
        fresh.append(replace(changed, time_effects=effects))
    return fresh


def _item_features(
    encoders: SideFeatures, data: Signals, domain: str | None, items: Indices, about: dict[str, Interactions]
) -> dict[str, SparseRows]:
    features = {}
    for name, rows in about.items():
        indptr = offsets(np.bincount(rows.pairs.item, minlength=rows.n_items))
        raters = rows.pairs.user[rows.pairs.item.argsort(kind="stable")]
        features[history_of(name)] = unit_rows(indptr, raters)
    if (topics := encoders.item_topics.get(domain or CATALOGUE)) is not None:
        features[REVIEWS] = dense_rows(topics.encode(ReviewCounts.of(about, "item", topics.standards)))
    return features | rows_of(encoders.items.stored_blocks(data, items) if domain is None else ())
