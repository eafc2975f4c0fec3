"""Descriptions of the users and items of updated data, in the columns that the fit gave them."""

from dataclasses import replace

import numpy as np

from borrow.arrays import NONE, Indices, SparseRows, stacked
from borrow.data.signals import Signals
from borrow.features.blocks import link_block, link_blocks, mutual
from borrow.features.encoders import Encoders
from borrow.features.samples import attributes_of
from borrow.models.auto.ranking.describer import Describer
from borrow.models.auto.ranking.profiles import part_starts
from borrow.models.live import Change


def described_items(
    describer: Describer | None, data: Signals, weights: dict[str, float]
) -> tuple[Describer, SparseRows]:
    """Format 1 kept no describer, so there each column gets the weight of its signal."""
    encoders = Encoders.of(data, "item") if describer is None else describer.encoders
    blocks = encoders.attribute_blocks(data.attributes, data.n_items) + link_blocks(data, "item")
    blocks += encoders.review_blocks(data.in_catalogue, data.n_items)
    if describer is None:
        widths = {(block.signal, block.name): block.n_columns for block in blocks}
        describer = Describer.of(encoders, widths, {name: weights.get(name[0], 1.0) for name in widths})
    describer = _with_every_link(describer, data)
    return describer, describer.joined(blocks, data.n_items)


def updated_profiles(
    old: Describer, stored: SparseRows, data: Signals, change: Change
) -> tuple[Describer, SparseRows, Indices]:
    """Also each column's former place, or `NONE`: the column of a link is a user, and moves with them."""
    describer, formers = _with_every_link(old, data), [np.zeros(1, np.int32)]
    for part, start in zip(old.parts, part_starts(old), strict=False):
        own = change.former_user if part.signal in data.links else np.arange(part.n_columns)
        formers.append(np.where(own == NONE, NONE, own + start).astype(np.int32))
    former = np.concatenate(formers)
    place = np.full(old.n_columns, NONE, np.int32)
    place[former[former != NONE]] = np.flatnonzero(former != NONE)
    moved = stored._replace(indices=place[stored.indices])

    users = np.flatnonzero(change.changed_users).astype(np.int32)
    written = {each.signal: data.interactions[each.signal].of_users(users) for each in old.encoders.reviews}
    blocks = old.encoders.attribute_blocks(attributes_of(data.attributes, users), len(users))
    blocks += old.encoders.review_blocks(written, len(users))
    blocks += [
        link_block(part.signal, mutual(data.links[part.signal]).take(users), users, data.n_users)
        for part in old.parts
        if part.signal in data.links
    ]
    row = change.former_user.copy()
    row[users] = stored.n_rows + np.arange(len(users))
    profiles = stacked([moved.keep(moved.indices != NONE), describer.joined(blocks, len(users))]).take(row)
    return describer, profiles, former


def _with_every_link(describer: Describer, data: Signals) -> Describer:
    size = data.size(describer.encoders.side)
    parts = (part._replace(n_columns=size) if part.signal in data.links else part for part in describer.parts)
    return replace(describer, parts=tuple(parts))
