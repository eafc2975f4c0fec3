"""Permutation controls: signals that keep their size and coverage, and lose their meaning."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from borrow.arrays import Indices, SparseRows, offsets
from borrow.data.signals import Signals


def shuffled(data: Signals, names: Iterable[str], seed: int) -> Signals:
    """In each named signal, the users change places at random among themselves, and so do the items."""
    interactions, attributes, links = dict(data.interactions), dict(data.attributes), dict(data.links)
    for name in names:
        random = np.random.default_rng([seed, *b"shuffle", *name.encode()])
        if name in attributes:
            table = attributes[name].table
            attributes[name] = replace(attributes[name], table=table[random.permutation(len(table))])
        elif name in links:
            given = links[name].neighbours
            place = _permutation(links[name].named, given.n_rows, random)
            matrix = given.to_scipy(given.n_rows)[place][:, place].sorted_indices()
            links[name] = replace(links[name], neighbours=SparseRows.from_scipy(matrix))
        else:
            rows = interactions[name]
            user = _permutation(rows.user[rows.user < data.n_known_users], rows.n_users, random)[rows.user]
            item = _permutation(rows.item, rows.n_items, random)[rows.item]
            order = np.lexsort((item, user))  # stable: a pair's rows stay in order of time
            indptr = offsets(np.bincount(user, minlength=rows.n_users))
            interactions[name] = replace(rows, item=item).take(indptr, order)
    return replace(data, interactions=interactions, attributes=attributes, links=links)


def _permutation(moved: Indices, size: int, random: np.random.Generator) -> Indices:
    """Of the indices below `size`. Only those in `moved` change places."""
    place, present = np.arange(size, dtype=np.int32), np.unique(moved)
    place[present] = random.permutation(present)
    return place
