"""Filling lists greedily, within caps."""

from typing import NamedTuple

import numpy as np

from borrow.arrays import NONE, Floats, Indices, Mask, SparseRows
from borrow.kernels import kernel


class Offer(NamedTuple):
    """A row of items for each of some lists, the strongest first."""

    rows: Indices
    """Which list each row is for."""
    items: Indices
    scores: Floats
    strengths: Floats
    repeats: Mask
    waiting: Mask
    """The places that are neither taken nor ruled out yet."""


class Bounds(NamedTuple):
    """An array that is empty sets no bound."""

    groups: SparseRows
    """Of each item."""
    caps: Indices
    """Of each group."""
    repeats_left: Indices
    """Of each list."""
    length: int
    copies_left: Indices
    """Of each item, over all lists."""
    reserved: Mask
    most_others: int
    """The most items of a list that are not `reserved`."""
    vectors: SparseRows
    """Of each item. Its strength falls by its dot product with each item that is listed."""
    n_features: int


@kernel
def take_within_caps(
    offer: Offer, bounds: Bounds, turns: Indices, most_taken: int, items: Indices, scores: Floats
) -> int:
    """For each row of the offer in `turns`, append its strongest items that fit. Returns how many in all."""
    groups, vectors, copies_left, reserved = (
        bounds.groups,
        bounds.vectors,
        bounds.copies_left,
        bounds.reserved,
    )
    used, profile = np.zeros(len(bounds.caps), np.int32), np.zeros(bounds.n_features, np.float32)
    total = 0
    for at in turns:
        row = offer.rows[at]
        size = others = taken = first = 0
        while size < bounds.length:
            if items[row, size] == NONE:
                if taken == most_taken:
                    break
                best = NONE
                highest = np.float32(-np.inf)
                for place in range(first, offer.items.shape[1]):
                    if offer.strengths[at, place] <= highest:
                        break
                    item = offer.items[at, place]
                    fits = offer.waiting[at, place]
                    if fits:
                        fits = not offer.repeats[at, place] or bounds.repeats_left[row] > 0
                        fits &= len(copies_left) == 0 or copies_left[item] > 0
                        fits &= len(reserved) == 0 or reserved[item] or others < bounds.most_others
                        for entry in range(groups.indptr[item], groups.indptr[item + 1]):
                            fits &= used[groups.indices[entry]] < bounds.caps[groups.indices[entry]]
                    if not fits:
                        offer.waiting[at, place] = False
                        first += place == first
                        continue
                    likeness = np.float32(0)
                    if len(profile):
                        for entry in range(vectors.indptr[item], vectors.indptr[item + 1]):
                            likeness += vectors.values[entry] * profile[vectors.indices[entry]]
                    strength = offer.strengths[at, place]
                    if likeness > 0:
                        strength -= likeness
                    if strength > highest:
                        best, highest = place, strength
                if best == NONE:
                    break
                items[row, size], scores[row, size] = offer.items[at, best], offer.scores[at, best]
                offer.waiting[at, best] = False
                bounds.repeats_left[row] -= offer.repeats[at, best]
                if len(copies_left):
                    copies_left[items[row, size]] -= 1
                taken += 1
            item = items[row, size]
            for entry in range(groups.indptr[item], groups.indptr[item + 1]):
                used[groups.indices[entry]] += 1
            if len(profile):
                for entry in range(vectors.indptr[item], vectors.indptr[item + 1]):
                    profile[vectors.indices[entry]] += vectors.values[entry]
            others += len(reserved) > 0 and not reserved[item]
            size += 1
        for item in items[row, :size]:
            for entry in range(groups.indptr[item], groups.indptr[item + 1]):
                used[groups.indices[entry]] = 0
            if len(profile):
                for entry in range(vectors.indptr[item], vectors.indptr[item + 1]):
                    profile[vectors.indices[entry]] = 0
        total += taken
    return total
