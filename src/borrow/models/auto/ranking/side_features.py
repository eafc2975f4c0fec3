"""The side features of queries and of updated data, in the columns that the fit gave them."""

from dataclasses import replace

import numpy as np

from borrow.arrays import NONE, Indices, SparseRows, offsets, owners, stacked
from borrow.data.signals import Signals
from borrow.features.encoders import LINKS, Block, attributes_of, link_block, link_blocks, mutual
from borrow.features.feature_encoder import FeatureEncoder
from borrow.kernels.rows import union
from borrow.models.live import Change
from borrow.models.queries import Queries


def item_features(encoder: FeatureEncoder, data: Signals) -> tuple[FeatureEncoder, SparseRows]:
    blocks = encoder.encoders.attribute_blocks(data.attributes, data.n_items) + link_blocks(data, "item")
    blocks += encoder.encoders.review_blocks(data.in_catalogue, data.n_items)
    encoder = _with_every_link(encoder, data)
    return encoder, encoder.joined(blocks, data.n_items)


def profiles_of(queries: Queries, stored: SparseRows, encoder: FeatureEncoder | None) -> SparseRows:
    """The stored profiles, in which whatever comes with the queries takes the place of its part."""
    profiles, n_queries = stored.take(queries.user), len(queries)
    if encoder is None or queries.fresh is None:
        return profiles
    encoders, blocks = encoder.encoders, list[Block]()
    given = np.zeros((n_queries, len(encoder.parts)), np.bool_)
    reviewed = {(encoder.signal, encoder.name) for encoder in encoders.reviews}
    for at, part in enumerate(encoder.parts):
        if (part.signal, part.name) in reviewed:
            given[:, at] = queries.fresh
        elif part.signal in queries.attributes:
            given[queries.attributes[part.signal].index, at] = True
        elif part.name == LINKS and (links := queries.links.get(part.signal)) is not None:
            given[:, at] = np.diff(links.indptr) > 0
            blocks.append(link_block(part.signal, links, queries.user, part.n_columns))
    if not given.any():
        return profiles
    blocks += encoders.attribute_blocks(queries.attributes, n_queries)
    blocks += encoders.review_blocks(queries.history, n_queries)
    starts = part_starts(encoder)

    def is_given(rows: SparseRows) -> np.ndarray:
        return given[owners(rows.indptr), np.searchsorted(starts[1:-1], rows.indices, side="right")]

    new = encoder.joined(blocks, n_queries)
    return union([profiles.keep(~is_given(profiles)), new.keep(is_given(new))], n_queries)


def part_starts(encoder: FeatureEncoder) -> np.ndarray:
    """The first column of each part, and the end of the last."""
    return 1 + offsets(np.array([part.n_columns for part in encoder.parts], np.int64))


def updated_profiles(
    old: FeatureEncoder, stored: SparseRows, data: Signals, change: Change
) -> tuple[FeatureEncoder, SparseRows, Indices]:
    """Also each column's former place, or `NONE`: the column of a link is a user, and moves with them."""
    encoder, formers = _with_every_link(old, data), [np.zeros(1, np.int32)]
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
    profiles = stacked([moved.keep(moved.indices != NONE), encoder.joined(blocks, len(users))]).take(row)
    return encoder, profiles, former


def _with_every_link(encoder: FeatureEncoder, data: Signals) -> FeatureEncoder:
    size = data.size(encoder.encoders.side)
    parts = (part._replace(n_columns=size) if part.signal in data.links else part for part in encoder.parts)
    return replace(encoder, parts=tuple(parts))
