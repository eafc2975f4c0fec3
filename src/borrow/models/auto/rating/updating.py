"""Bringing a fitted state up to date with changed data, by folding in the users and items that changed."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from borrow.arrays import NONE, Floats, Indices, Mask, SparseRows, offsets, owners
from borrow.data.signals import Interactions, Signals
from borrow.execution import Executor
from borrow.features.blocks import link_block, mutual
from borrow.features.encoders import REVIEWS
from borrow.features.samples import attributes_of
from borrow.features.topics import Writings
from borrow.models.auto.rating.folding import Folder, in_time, usual_pairs
from borrow.models.auto.rating.observations import ratings_in
from borrow.models.auto.rating.parts import renumbered, with_raters
from borrow.models.auto.rating.placing import Said, Space
from borrow.models.auto.rating.posterior import Posterior
from borrow.models.auto.rating.recipe import CATALOGUE, Recipe, dense_rows, history_of, name_of, unit_rows
from borrow.models.auto.rating.state import RatingState
from borrow.models.biases import BiasSettings, learn_offsets
from borrow.models.live import Change
from borrow.models.queries import Queries

_FEW_RATINGS = 5
_GROWTH = 1.5
_MOST_FOR_ATTRIBUTES = 50
_SHARE_OF_NEW_ITEMS = 0.2


def updated_state(
    state: RatingState, recipe: Recipe | None, data: Signals, change: Change, executor: Executor
) -> RatingState:
    floor = learn_offsets(data, BiasSettings())
    if recipe is None:
        return replace(state, floor=floor)
    is_new = np.arange(data.n_items) >= len(state.floor.item_count)
    items: dict[str | None, Mask] = {None: _moved(state.floor.item_count, floor.item_count, change) | is_new}
    for rows in data.interactions.values():
        if (side := state.posteriors[0].domains.get(rows.domain or CATALOGUE)) is not None:
            items[rows.domain] = np.arange(rows.n_items) >= len(side.doubt) - 1
    posteriors = [_rearranged(each, data, change.former_user) for each in state.posteriors]
    posteriors = _with_users(posteriors, recipe, data, change.changed_users, executor)
    for domain, chosen in items.items():
        if chosen.any():
            posteriors = _with_items(posteriors, recipe, data, domain, chosen)
    if is_new.any():
        indptr = data.target.indptr
        of_new = np.diff(np.flatnonzero(is_new[data.target.item]).searchsorted(indptr))
        posteriors = _with_users(
            posteriors, recipe, data, of_new > _SHARE_OF_NEW_ITEMS * np.diff(indptr), executor
        )
    return replace(state, floor=floor, posteriors=tuple(posteriors), recipe=recipe)


def _moved(before: Floats, after: Floats, change: Change) -> Mask:
    """The items to place again, given their counts of ratings.

    A few more ratings among many move an item less than a fold-in errs, so it waits until its count passes a
    power of `_GROWTH`, however many updates that takes.
    """
    before = np.pad(before, (0, len(after) - len(before)))
    was, now = (np.floor(np.log1p(count) / np.log(_GROWTH)) for count in (before, after))
    redescribed = change.changed_items if change.redescribed_items is None else change.redescribed_items
    few = (before <= _FEW_RATINGS) | (redescribed & (before <= _MOST_FOR_ATTRIBUTES))
    return np.asarray(change.changed_items & (few | (was != now)))


def _rearranged(posterior: Posterior, data: Signals, former_user: Indices) -> Posterior:
    """With every user in their new place, none who is gone, and a stranger for each new user and item."""
    new_user = np.full(len(posterior.carelessness), NONE, np.int32)
    new_user[former_user] = np.arange(len(former_user))
    new_user[NONE] = NONE
    raters, friends = posterior.raters(data.interactions), posterior.friends(data.links)
    users = replace(posterior.users, weights=posterior.users.weights | renumbered(friends, new_user))
    sizes = {rows.domain: rows.n_items for rows in data.interactions.values()}
    places = {
        domain: _extended(len(side.doubt) - 1, sizes[domain]) for domain, side in posterior.item_sides.items()
    }
    sides = {
        domain: side.with_rows(side.rows.take(places[domain]))
        for domain, side in posterior.item_sides.items()
    }
    drifts = tuple(drift if drift.of_users else drift.take(places[None]) for drift in posterior.drifts)
    longer = replace(posterior.with_item_sides(sides), users=users, drifts=drifts)
    return with_raters(longer.with_users(posterior.everyone.take(former_user)), renumbered(raters, new_user))


def _extended(n_old: int, n_rows: int) -> Indices:
    return np.concatenate([np.arange(n_old), np.full(n_rows - n_old, NONE)]).astype(np.int32)


def _in_place_of(chosen: Mask, n_first: int) -> Indices:
    """Each row's place among `n_first` old ones, followed by new ones for the `chosen` rows."""
    return np.where(chosen, n_first + np.cumsum(chosen) - 1, np.arange(len(chosen))).astype(np.int32)


def _with_users(
    posteriors: list[Posterior], recipe: Recipe, data: Signals, chosen: Mask, executor: Executor
) -> list[Posterior]:
    if not chosen.any():
        return posteriors
    everyone = Queries(np.arange(data.n_users, dtype=np.int32), data.interactions, None)
    folded = Folder(posteriors, recipe, data).fold(
        everyone, np.flatnonzero(chosen).astype(np.int32), executor
    )
    fresh = []
    for posterior, users in zip(posteriors, folded, strict=True):
        stored = posterior.everyone.take(everyone.user)
        fresh.append(
            posterior.with_users(stored.followed_by([users]).take(_in_place_of(chosen, len(stored))))
        )
    return fresh


def _with_items(
    posteriors: list[Posterior], recipe: Recipe, data: Signals, domain: str | None, chosen: Mask
) -> list[Posterior]:
    items, position = np.flatnonzero(chosen).astype(np.int32), (np.cumsum(chosen) - 1).astype(np.int32)
    in_domain = {name: rows for name, rows in data.interactions.items() if rows.domain == domain}
    about = {name: rows.keep(chosen[rows.item]) for name, rows in in_domain.items()}
    about = {
        name: replace(rows, item=position[rows.item], n_items=len(items)) for name, rows in about.items()
    }
    features = _described_by(about, recipe, domain) | (_given(recipe, data, items) if domain is None else {})
    user, item = usual_pairs(next(rows for rows in in_domain.values() if rows.rating is not None))
    fresh = []
    for posterior in posteriors:
        side = posterior.item_sides[domain]
        kinds = [drift for drift in posterior.drifts if domain is None and not drift.of_users]
        space = Space(side, item, posterior.users.vectors[user])
        placed = space.place(features, len(items), list(_said(posterior, about)), kinds)
        rows = side.rows.followed_by([placed.rows]).take(_in_place_of(chosen, len(side.doubt)))
        paths = {
            kind: kind.followed_by([drift]).take(_in_place_of(chosen, len(chosen)))
            for kind, drift in zip(kinds, placed.drifts, strict=True)
        }
        changed = posterior.with_item_sides(posterior.item_sides | {domain: side.with_rows(rows)})
        fresh.append(replace(changed, drifts=tuple(paths.get(drift, drift) for drift in posterior.drifts)))
    return fresh


def _given(recipe: Recipe, data: Signals, items: Indices) -> dict[str, SparseRows]:
    blocks = recipe.items.attribute_blocks(attributes_of(data.attributes, items, "item"), len(items))
    for signal, links in data.links.items():
        if links.side == "item":
            blocks.append(link_block(signal, mutual(links).take(items), items, data.n_items))
    return {name_of(block): block.matrix for block in blocks}


def _described_by(
    about: dict[str, Interactions], recipe: Recipe, domain: str | None
) -> dict[str, SparseRows]:
    features = {}
    for name, rows in about.items():
        indptr = offsets(np.bincount(rows.pairs.item, minlength=rows.n_items))
        features[history_of(name)] = unit_rows(
            indptr, rows.pairs.user[rows.pairs.item.argsort(kind="stable")]
        )
    if (topics := recipe.item_topics.get(domain or CATALOGUE)) is not None:
        features[REVIEWS] = dense_rows(topics.encode(Writings.of(about, "item", topics.standards)))
    return features


def _said(posterior: Posterior, about: dict[str, Interactions]) -> Iterator[Said]:
    for rated in ratings_in(about):
        if (likelihood := posterior.likelihoods.get(rated.signal)) is not None:
            user, marks = owners(rated.indptr), likelihood.scale.marks(rated.rating)
            said = Said(likelihood, rated.item, posterior.users, user, marks, posterior.carelessness[user])
            yield (
                in_time(said, posterior.drifts, False, rated.time)
                if rated.signal == posterior.target
                else said
            )
