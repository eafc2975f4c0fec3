"""What attributes, links and reviews say of the users of a query."""

import numpy as np

from borrow.arrays import SparseRows, offsets, owners
from borrow.features.blocks import LINKS, link_block
from borrow.features.encoders import Block
from borrow.kernels.rows import union
from borrow.models.auto.ranking.describer import Describer
from borrow.models.queries import Queries


def profiles_of(queries: Queries, stored: SparseRows, describer: Describer | None) -> SparseRows:
    """The stored profiles, in which whatever comes with the queries takes the place of its part."""
    profiles, n_queries = stored.take(queries.user), len(queries)
    if describer is None or queries.fresh is None:
        return profiles
    encoders, blocks = describer.encoders, list[Block]()
    given = np.zeros((n_queries, len(describer.parts)), np.bool_)
    reviewed = {(encoder.signal, encoder.name) for encoder in encoders.reviews}
    for at, part in enumerate(describer.parts):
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
    starts = part_starts(describer)

    def is_given(rows: SparseRows) -> np.ndarray:
        return given[owners(rows.indptr), np.searchsorted(starts[1:-1], rows.indices, side="right")]

    new = describer.joined(blocks, n_queries)
    return union([profiles.keep(~is_given(profiles)), new.keep(is_given(new))], n_queries)


def part_starts(describer: Describer) -> np.ndarray:
    """The first column of each part, and the end of the last."""
    return 1 + offsets(np.array([part.n_columns for part in describer.parts], np.int64))
