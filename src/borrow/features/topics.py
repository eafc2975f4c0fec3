"""A block of many words as a few dense topics."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from borrow.arrays import Floats
from borrow.data.signals import Interactions, Side
from borrow.features.blocks import Block
from borrow.features.terms import count_words, tf_idf

_SPARE_TOPICS = 8
_ROUNDS = 4
_DAMPING = 2


def topics(block: Block, count: int) -> Floats:
    """Each row's coordinates on the block's leading principal components, by randomised subspace iteration.

    Topics have equal variance, a filled row has a squared length of 1 on average, and empty rows stay zero.
    """
    filled = np.diff(block.matrix.indptr) > 0
    if not filled.any():
        return np.zeros((len(filled), 0), np.float32)
    words = block.to_scipy()[filled]
    shape = (words.shape[0], min(count + _SPARE_TOPICS, *words.shape))
    basis = np.random.default_rng(0).standard_normal(shape, np.float32)
    for _ in range(_ROUNDS):
        basis = words @ (words.T @ (basis - basis.mean(axis=0)))
        basis, _ = np.linalg.qr(basis - basis.mean(axis=0))
    loadings = words.T @ (basis - basis.mean(axis=0))
    variances, rotation = np.linalg.eigh(loadings.T @ loadings)
    leading = np.flatnonzero(variances > 1e-4)[-count:]
    out = np.zeros((len(filled), len(leading)), np.float32)
    out[filled] = basis @ rotation[:, leading] * np.sqrt(words.shape[0] / max(len(leading), 1))
    return out


def review_topics(signals: Sequence[Interactions], side: Side, count: int) -> Floats:
    """The topics of each user's or item's reviews in several signals, damped where there are few reviews.

    What merely repeats the reviews' own ratings is taken out: a model would mistake it for a way of
    predicting ratings.
    """
    n_owners = signals[0].n_users if side == "user" else signals[0].n_items
    owner = np.concatenate([getattr(rows, side) for rows in signals])
    texts = pl.concat(rows.text for rows in signals if rows.text is not None)
    words = Block.of("", "reviews", tf_idf(count_words(owner, texts), n_owners))
    has_text = texts.is_not_null().to_numpy()
    written = np.bincount(owner[has_text], minlength=n_owners)[:, None]
    themes = topics(words, count) * written / (written + _DAMPING)
    praise = np.concatenate([_standard_ratings(rows) for rows in signals])
    tone = np.bincount(owner[has_text], praise[has_text], n_owners)[:, None] / (written + _DAMPING)
    return np.asarray(themes - tone @ np.linalg.lstsq(tone, themes)[0], np.float32)


def _standard_ratings(rows: Interactions) -> NDArray[np.float64]:
    ratings = np.zeros(len(rows)) if rows.rating is None else rows.rating.astype(np.float64)
    return (ratings - ratings.mean()) / (ratings.std() or 1) if len(rows) else ratings
