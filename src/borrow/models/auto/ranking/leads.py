"""Which of a user's own items the retrievers went through on the way to each item of a list."""

import numpy as np

from borrow.arrays import Floats, Indices, owners
from borrow.models.auto.ranking.index import Index, Seeding
from borrow.models.queries import Queries

_LEAST_TRUST = 0.1
"""A channel that has no say in choosing candidates still gives the blend features."""
_COSINE_TRUST = 0.05


def leads(index: Index, query: Queries, domain: str | None, own: Indices, items: Indices) -> Floats:
    """`own` by `items`: each own item's share of each channel's score, summed by the channels' trust."""
    seeds = index.seeds(query)
    found = np.zeros((len(own), len(items)), np.float32)
    by_index = np.argsort(items)

    def reads_domain(seeding: Seeding) -> bool:
        source = query.history[index.sources[seeding.source].signal]
        return seeding.reading not in ("profile", "everyone") and source.domain == domain

    for channel in index.channels:
        if reads_domain(channel.seeding):
            _, seed, weight = seeds[channel.seeding]
            steps = index.walks.take(seed + np.int32(channel.first_row))
            place = by_index.take(np.searchsorted(items, steps.indices, sorter=by_index), mode="clip")
            arrives = items[place] == steps.indices
            origin, place = owners(steps.indptr)[arrives], place[arrives]
            lent = weight[origin] * steps.values[arrives]
            share = lent / (np.bincount(place, lent)[place] + 1e-30)
            np.add.at(
                found, (np.searchsorted(own, seed[origin]), place), (channel.trust + _LEAST_TRUST) * share
            )
    for space in index.spaces:
        if (seeding := next(filter(reads_domain, space.seedings), None)) is not None:
            found += _COSINE_TRUST * np.maximum(index.vectors(space, seeding)[own] @ space.items[items].T, 0)
    return found
