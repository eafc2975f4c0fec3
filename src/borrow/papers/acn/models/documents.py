"""Which reviews go into a user's or an item's document."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from borrow.arrays import NONE, Floats, Indices, Mask, Offsets, offsets
from borrow.data.signals import Interactions, Side
from borrow.papers.common.documents import Texts

Reader = Callable[[str, Offsets], Texts]
"""Gives the words of some rows of a stored signal."""


@dataclass(frozen=True, eq=False)
class Documents:
    """The documents of some pairs, of which those that are equal are kept once."""

    parts: tuple[Texts, ...]
    """The owner's own documents, then any others."""
    index: Offsets
    """For each pair."""

    @classmethod
    def of_owners(cls, parts: Sequence[Texts], owner: Indices) -> Self:
        distinct, index = np.unique(owner, return_inverse=True)
        return cls(tuple(part.take(distinct) for part in parts), index)

    @classmethod
    def stacked(cls, groups: Sequence["Documents"]) -> Self:
        firsts = offsets(np.array([group.parts[0].n_texts for group in groups]))
        parts = zip(*(group.parts for group in groups), strict=True)
        index = [group.index + first for group, first in zip(groups, firsts, strict=False)]
        return cls(tuple(map(Texts.stacked, parts)), np.concatenate(index))


def padded(parts: Sequence[Texts]) -> Indices:
    """Owners by parts by words, no longer than the longest needs."""
    length = max(int(part.lengths.max(initial=1)) for part in parts)
    return np.stack([part.padded(length) for part in parts], axis=1)


def by_owner(rows: Interactions, reviews: Texts, side: Side) -> Texts:
    """All that each user wrote, or that was written of each item."""
    owner = rows.user if side == "user" else rows.item
    return reviews.joined(owner, rows.n_users if side == "user" else rows.n_items)


def shared_out(sources: Sequence[Texts], length: int) -> Texts:
    """Each owner's texts as one of at most `length` words. What a short one leaves goes to the others."""
    lengths = np.column_stack([source.lengths for source in sources])
    owner, left = np.arange(len(lengths)), np.full(len(lengths), length)
    for done, source in enumerate(np.argsort(lengths, axis=1, kind="stable").T):
        lengths[owner, source] = np.minimum(lengths[owner, source], left // (len(sources) - done))
        left -= lengths[owner, source]
    everything = Texts.stacked(sources)
    return everything.spliced(everything.indptr[:-1].reshape(len(sources), len(owner)).T, lengths)


def item_documents(rows: Interactions, reviews: Texts, length: int) -> Texts:
    return shared_out([by_owner(rows, reviews, "item")], length)


def without_own(rows: Interactions, reviews: Texts, side: Side, chosen: Mask, length: int) -> Documents:
    """For each chosen pair, its user's or item's document as if the pair had never been reviewed."""
    pairs, whole = rows.pairs, by_owner(rows, reviews, side)
    owner = pairs.user if side == "user" else pairs.item
    size = np.diff(reviews.indptr[pairs.last_row + 1], prepend=0)
    order = np.argsort(owner, kind="stable")
    start = np.empty(len(pairs), np.int64)
    start[order] = offsets(size[order])[:-1]
    owner, size, start = owner[chosen], size[chosen], start[chosen]
    first = whole.indptr[owner]
    before = np.minimum(start - first, length)
    after = np.minimum(whole.indptr[owner + 1] - start - size, length - before)
    # Pairs whose review lies beyond the cut all get their owner's usual document.
    key = np.where((before < length) & (size > 0), whole.n_texts + np.arange(len(owner)), owner)
    _, kept, index = np.unique(key, return_index=True, return_inverse=True)
    starts, lengths = np.column_stack([first, start + size]), np.column_stack([before, after])
    return Documents((whole.spliced(starts[kept], lengths[kept]),), index)


@dataclass(frozen=True, eq=False)
class Lenders:
    """The reviews that CATN may borrow, in order of their item and rating."""

    levels: Floats
    key: Offsets
    row: Offsets
    user: Indices

    @classmethod
    def of(cls, rows: Interactions, barred_users: Mask) -> Self:
        rating = np.zeros(len(rows), np.float32) if rows.rating is None else rows.rating
        levels, level = np.unique(rating, return_inverse=True)
        row = rows.pairs.last_row[~barred_users[rows.pairs.user]]
        row = row[:0] if rows.text is None else row[(rows.text.fill_null("") != "").to_numpy()[row]]
        key = rows.item[row].astype(np.int64) * len(levels) + level[row]
        order = np.argsort(key, kind="stable")
        return cls(levels, key[order], row[order], rows.user[row[order]])

    def rows_for(self, history: Interactions, users: Indices) -> Offsets:
        """For each row, another user's with its item and rating, else one level higher, else one lower."""
        found = np.full(len(history), NONE, np.int64)
        if not len(self.key):
            return found
        rating = np.zeros(len(history), np.float32) if history.rating is None else history.rating
        same, first = np.searchsorted(self.levels, rating), history.item.astype(np.int64) * len(self.levels)
        for level in (same, same + 1, same - 1):
            place = np.searchsorted(self.key, first + level)
            place += self.user.take(place, mode="clip") == users[history.user]
            fits = (place < len(self.key)) & (self.key.take(place, mode="clip") == first + level)
            fits &= (found == NONE) & (level >= 0) & (level < len(self.levels))
            found[fits] = self.row[place[fits]]
        return found


def user_documents(
    history: Mapping[str, Interactions],
    reviews: Mapping[str, Texts],
    length: int,
    borrowed: Mapping[str, Texts] | None = None,
) -> tuple[Texts, ...]:
    """Each user's document from some signals' reviews, and another from those borrowed for the same rows."""
    return tuple(
        shared_out([by_owner(rows, texts[name], "user") for name, rows in history.items()], length)
        for texts in (reviews, borrowed)
        if texts is not None
    )


def borrowed_reviews(
    history: Mapping[str, Interactions], users: Indices, lenders: Mapping[str, Lenders], read: Reader
) -> dict[str, Texts]:
    """For each row of the history of `users`, a like-minded person's review of its item, if there is one."""
    borrowed = {}
    for name, rows in history.items():
        lent = lenders[name].rows_for(rows, users)
        distinct = np.unique(lent[lent != NONE])
        place = np.where(lent == NONE, NONE, np.searchsorted(distinct, lent))
        borrowed[name] = read(name, distinct).take(place)
    return borrowed
