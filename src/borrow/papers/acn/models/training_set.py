"""Ratings with the documents that predict them. No pair's own review is among its documents."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Self

import numpy as np

from borrow.arrays import Floats, Indices, Mask
from borrow.data.signals import Interactions, Side, Signals
from borrow.models.baselines.offsets import History, RatingOffsets, mean_of_others
from borrow.models.training.held_out_ratings import HeldOut
from borrow.papers.acn.models.documents import (
    Documents,
    Lenders,
    borrowed_reviews,
    item_documents,
    user_documents,
    without_own,
)
from borrow.papers.acn.models.network import Flow, Network, SettingsT
from borrow.papers.acn.models.settings import AspectSettings, TransferSettings
from borrow.papers.common.documents import Corpus, Texts
from borrow.papers.common.text_settings import TextSettings
from borrow.papers.common.word_vectors import word_vectors


@dataclass(frozen=True, eq=False)
class EncodedReviews:
    """Training rows with their reviews read. Several models may learn from one."""

    data: Signals
    corpus: Corpus
    vectors: Floats

    @classmethod
    def of(cls, data: Signals, settings: TextSettings) -> Self:
        corpus = Corpus.of(data.interactions, settings.vocabulary)
        return cls(data, corpus, word_vectors(corpus, settings))


@dataclass(frozen=True, eq=False)
class Examples:
    user: Indices
    item: Indices
    """Several sources' items are numbered one source after another."""
    left: Floats
    """What the offsets leave of each rating, in standard deviations of its domain."""
    users: Documents
    items: Documents

    def __len__(self) -> int:
        return len(self.left)


def user_signals(data: Signals, network: type[Network[Any]]) -> list[str]:
    """The signals of which a user's document is made when the target is predicted."""
    if not network.crosses_domains:
        return [data.target_name]
    others = {name: rows for name, rows in data.interactions.items() if rows.domain is not None}
    return [name for name, rows in others.items() if rows.text is not None]


def target_offsets(data: Signals, settings: AspectSettings) -> RatingOffsets:
    sources = {name: rows for name, rows in data.interactions.items() if rows.domain is not None}
    return _offsets(data.target, sources, settings)


def _offsets(rows: Interactions, others: History, settings: AspectSettings) -> RatingOffsets:
    return RatingOffsets.of(
        rows, others if isinstance(settings, TransferSettings) and settings.source_offsets else None
    )


def users_in(data: Signals, names: Sequence[str]) -> Mask:
    present = np.zeros(data.n_users, np.bool_)
    for name in names:
        present |= np.diff(data.interactions[name].indptr) > 0
    return present


def lenders_of(data: Signals, names: Sequence[str], predicted: Sequence[str]) -> dict[str, Lenders]:
    """Only people who are not in the predicted signals lend their reviews."""
    overlapping = users_in(data, predicted)
    return {name: Lenders.of(data.interactions[name], overlapping) for name in names}


@dataclass(frozen=True, eq=False)
class ReviewTrainingSet(Generic[SettingsT]):
    encoded: EncodedReviews
    network: type[Network[SettingsT]]
    settings: SettingsT

    def flows(self) -> dict[Flow, Examples]:
        """Those with something to learn from; none if the forward one has nothing."""
        data = self.encoded.data
        if not self._sources or not len(forward := self._examples(data.target_name, self._users, 0)):
            return {}
        both = isinstance(self.settings, TransferSettings) and self.settings.flows == "both"
        backward = self._backward() if both else None
        return {"forward": forward, "backward": backward} if backward else {"forward": forward}

    def validation_examples(self, held: HeldOut) -> Examples:
        """Target ratings that are not among the training rows."""
        data, offsets = self.encoded.data, self.offsets
        left = held.rating - offsets.expected(data.interactions, held.user, held.item)
        if not self.network.crosses_domains:
            pairs = data.target.pairs
            assert pairs.rating is not None
            known = pairs.rating - offsets.expected(data.interactions, pairs.user, pairs.item)
            left -= offsets.of_users(pairs.user, known, data.n_users)[held.user]
        return Examples(
            held.user,
            held.item,
            left / np.float32(offsets.deviation),
            Documents.of_owners(self._users, held.user),
            Documents.of_owners([self.items()], held.item),
        )

    def items(self) -> Texts:
        """The document of each of the target's items, when it is predicted for somebody else."""
        data = self.encoded.data
        return item_documents(
            data.target, self.encoded.corpus.reviews[data.target_name], self.settings.length
        )

    @cached_property
    def offsets(self) -> RatingOffsets:
        return target_offsets(self.encoded.data, self.settings)

    @cached_property
    def _sources(self) -> list[str]:
        return user_signals(self.encoded.data, self.network)

    @cached_property
    def _users(self) -> tuple[Texts, ...]:
        return self._user_documents(self._sources, [self.encoded.data.target_name])

    def _backward(self) -> Examples | None:
        data = self.encoded.data
        users = self._user_documents([data.target_name], self._sources)
        parts, first_item = [], 0
        for name in self._sources:
            if (rows := data.interactions[name]).rating is not None and len(rows):
                parts.append(self._examples(name, users, first_item))
                first_item += rows.n_items
        if not parts:
            return None
        return Examples(
            np.concatenate([part.user for part in parts]),
            np.concatenate([part.item for part in parts]),
            np.concatenate([part.left for part in parts]),
            Documents.stacked([part.users for part in parts]),
            Documents.stacked([part.items for part in parts]),
        )

    def _user_documents(self, names: Sequence[str], predicted: Sequence[str]) -> tuple[Texts, ...]:
        data, reviews = self.encoded.data, self.encoded.corpus.reviews
        history, borrowed = {name: data.interactions[name] for name in names}, None
        if self.network.borrows_reviews(self.settings):
            everyone, lenders = np.arange(data.n_users, dtype=np.int32), lenders_of(data, names, predicted)
            borrowed = borrowed_reviews(
                history, everyone, lenders, lambda name, rows: reviews[name].take(rows)
            )
        return user_documents(history, reviews, self.settings.length, borrowed)

    def _examples(self, name: str, users: Sequence[Texts], first_item: int) -> Examples:
        """The ratings of a signal that have words on both sides, or for text offsets, on either."""
        rows, crosses = self.encoded.data.interactions[name], self.network.crosses_domains

        def documents(chosen: Mask) -> tuple[Documents, Documents]:
            items = self._of_pairs(name, "item", chosen)
            if crosses:
                return Documents.of_owners(users, rows.pairs.user[chosen]), items
            return self._of_pairs(name, "user", chosen), items

        chosen = users[0].lengths[rows.pairs.user] > 0
        written = [side.parts[0].lengths[side.index] > 0 for side in documents(chosen)]
        chosen[chosen] = (np.any if self.settings.text_offsets else np.all)(written, axis=0)
        user, item = rows.pairs.user[chosen], rows.pairs.item[chosen] + np.int32(first_item)
        return Examples(user, item, self._left(rows)[chosen], *documents(chosen))

    def _of_pairs(self, name: str, side: Side, chosen: Mask) -> Documents:
        """One side's document, within a signal, for each chosen pair of that signal."""
        rows, reviews = self.encoded.data.interactions[name], self.encoded.corpus.reviews[name]
        return without_own(rows, reviews, side, chosen, self.settings.length)

    def _left(self, rows: Interactions) -> Floats:
        """Solved offsets do without the pair's own rating, as they must when they predict."""
        data, pairs, offsets = self.encoded.data, rows.pairs, self.offsets
        assert pairs.rating is not None
        if rows is not data.target:
            offsets = _offsets(rows, {data.target_name: data.target}, self.settings)
        if self.settings.offsets == "trained":
            left = pairs.rating - offsets.expected(data.interactions, pairs.user, pairs.item)
        else:
            item_offset = mean_of_others(pairs.item, pairs.rating - offsets.mean, offsets.item_shrinkage)
            left = pairs.rating - offsets.given(data.interactions, pairs.user, item_offset)
            if not self.network.crosses_domains:
                left -= mean_of_others(pairs.user, left, offsets.user_shrinkage)
        return np.asarray(left / offsets.deviation, np.float32)
