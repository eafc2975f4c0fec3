"""A content map from what is written about each item, as a pretrained text model reads it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from borrow._utils.execution import Progress, no_progress
from borrow.arrays import Indices, Mask, present, require
from borrow.data.signals import Signals
from borrow.features.embeddings import Embeddings
from borrow.features.pretrained import TextEncoder
from borrow.models.auto.ranking.retrievers.content_map import DenseMap
from borrow.models.auto.ranking.sources import Sources
from borrow.models.auto.ranking.training_data import TrainingData
from borrow.models.auto.ranking.update import Update

_REVIEWS_AN_ITEM = 8
_CHARACTERS = 500


@dataclass(eq=False, kw_only=True)
class ReviewMap(DenseMap):
    """An item's embedding is the mean of its longest reviews'.

    It is made in the fit, from training rows: as an attribute it would carry the held-out rows' reviews.
    """

    name = "review-map"

    encoder: TextEncoder
    signals: tuple[str, ...]

    @classmethod
    def fit(cls, train: TrainingData) -> list[Self]:
        signals = _reviewed(train.data)
        if train.budget.text_model is None or not signals:
            return []
        encoder = train.once_a_fit(_encoder)
        reviews = _longest_reviews(train.data, signals, np.ones(train.n_items, np.bool_))
        if reviews.is_empty():  # all are held out. One item alone is at the mean, so every vector is zero.
            reviews = pl.DataFrame([(0, "")], reviews.schema, orient="row")
        given = _mean_vectors(encoder, reviews, train.n_items, train.context.progress, train.context.threads)
        return [cls.of(train, given, encoder=encoder, signals=signals)]

    def embedded(self, data: Signals, items: Indices) -> Embeddings:
        reviews = _longest_reviews(data, self.signals, present([items], data.n_items))
        return _mean_vectors(
            self.encoder, reviews.with_columns(item=items.searchsorted(reviews["item"])), len(items)
        )

    def redescribed(self, update: Update) -> Mask:
        """Only a change in the reviews that are read needs the text model."""
        both = [_longest_reviews(data, self.signals, update.stale) for data in (update.before, update.data)]
        changed = pl.concat(each.unique() for each in both).unique(keep="none")["item"].to_numpy()
        return present([changed], update.data.n_items) | (np.arange(update.data.n_items) >= len(self.vectors))

    def check(self, data: Signals, sources: Sources) -> None:
        super().check(data, sources)
        require(bool(self.signals) and set(_reviewed(data)) >= set(self.signals), "reviews are missing")


def _reviewed(data: Signals) -> tuple[str, ...]:
    return tuple(name for name, rows in data.in_catalogue.items() if rows.text is not None)


def _encoder(train: TrainingData) -> TextEncoder:
    assert train.budget.text_model is not None
    return TextEncoder.named(train.budget.text_model)


def _longest_reviews(data: Signals, signals: tuple[str, ...], items: Mask) -> pl.DataFrame:
    """By item. They say the most, and seldom change from one night to the next, so the cache has them."""
    written = pl.concat(
        pl.DataFrame({"item": rows.item, "text": rows.text}).filter(items[rows.item])
        for rows in map(data.interactions.__getitem__, signals)
    )
    length = pl.col("text").str.len_bytes()
    longest = written.filter(length > 0).sort("item", length, "text", descending=[False, True, False])
    return longest.filter(pl.int_range(pl.len()).over("item") < _REVIEWS_AN_ITEM).with_columns(
        pl.col("text").str.head(_CHARACTERS)
    )


def _mean_vectors(
    encoder: TextEncoder,
    reviews: pl.DataFrame,
    n_items: int,
    progress: Progress = no_progress,
    threads: int | None = None,
) -> Embeddings:
    """As sums, because only an embedding's direction counts."""
    owner, first = np.unique(reviews["item"].to_numpy(), return_index=True)
    if not len(owner):
        return Embeddings(owner, np.empty((0, 0), np.float32), n_items)
    vectors = encoder.encode(reviews["text"], progress, threads)
    return Embeddings(owner, np.add.reduceat(vectors, first), n_items)
