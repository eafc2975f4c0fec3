"""Reviews as word indices, and the documents that are joined from them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from borrow._utils.execution import blocks
from borrow.arrays import Indices, Offsets, gather, offsets, owners
from borrow.data.signals import Interactions
from borrow.features.terms import words

PADDING = 0
"""What fills a short document. Words are numbered from 1."""

_TEXTS_AT_ONCE = 10_000


class Texts(NamedTuple):
    """Text `t` has the words `words[indptr[t]:indptr[t + 1]]`."""

    indptr: Offsets
    words: Indices

    @classmethod
    def stacked(cls, parts: Sequence["Texts"]) -> Self:
        lengths = [np.zeros(0, np.int64), *(part.lengths for part in parts)]
        indices = [np.zeros(0, np.int32), *(part.words for part in parts)]
        return cls(offsets(np.concatenate(lengths)), np.concatenate(indices))

    @property
    def n_texts(self) -> int:
        return len(self.indptr) - 1

    @property
    def lengths(self) -> Offsets:
        return np.diff(self.indptr)

    def take(self, texts: NDArray[np.integer]) -> "Texts":
        """The chosen texts. That of `NONE` is empty."""
        indptr, entries = gather(self.indptr, texts.astype(np.int32))
        return Texts(indptr, self.words[entries])

    def joined(self, owner: Indices, n_owners: int) -> "Texts":
        """One text for each owner, made of theirs in the order in which they stand."""
        in_order = self.take(np.argsort(owner, kind="stable"))
        return Texts(in_order.indptr[offsets(np.bincount(owner, minlength=n_owners))], in_order.words)

    def spliced(self, starts: Offsets, lengths: Offsets) -> "Texts":
        """A text for each row of the arguments, made of the stretches of `words` that its columns name."""
        ends = offsets(lengths.ravel())
        entries = np.arange(ends[-1]) + np.repeat(starts.ravel() - ends[:-1], lengths.ravel())
        return Texts(offsets(lengths.sum(axis=1)), self.words[entries])

    def padded(self, length: int) -> Indices:
        """A row of `length` for each text: its first words, then `PADDING`."""
        filled = np.arange(length) < self.lengths[:, None]
        rows = np.full(filled.shape, PADDING, np.int32)
        rows[filled] = self.words[(self.indptr[:-1, None] + np.arange(length))[filled]]
        return rows

    def counts(self, n_indices: int) -> csr_array:
        """How often each text has each word."""
        places = (owners(self.indptr), self.words)
        return csr_array((np.ones(len(self.words), np.float32), places), shape=(self.n_texts, n_indices))


@dataclass(frozen=True, eq=False)
class Vocabulary:
    words: pl.Series
    """Commonest first. The word at place `w` has the index `w + 1`."""

    @property
    def n_indices(self) -> int:
        """The rows that a table of word vectors needs."""
        return len(self.words) + 1

    def encode(self, rows: Interactions, chosen: Offsets | None = None) -> Texts:
        """The known words of each row's review, or of the chosen rows'. No review gives an empty text."""
        reviews = rows.text if rows.text is None or chosen is None else rows.text[chosen]
        return self._translate(list(_tokenised(reviews, len(rows if chosen is None else chosen))))

    @cached_property
    def _numbering(self) -> pl.Enum:
        return pl.Enum(self.words)

    def _translate(self, parts: Sequence["_Tokens"]) -> Texts:
        translated = []
        for distinct, texts in parts:
            place = distinct.cast(self._numbering, strict=False).to_physical().cast(pl.Int32)
            indices = (place + 1).fill_null(PADDING).to_numpy()[texts.words]
            known = indices != PADDING
            translated.append(Texts(offsets(known)[texts.indptr], indices[known]))
        return Texts.stacked(translated)


@dataclass(frozen=True, eq=False)
class Corpus:
    """The reviews of some signals, tokenised once."""

    vocabulary: Vocabulary
    reviews: dict[str, Texts]
    """For each signal, one text for each of its rows."""

    @classmethod
    def of(cls, signals: Mapping[str, Interactions], most_words: int) -> Self:
        """Keep the commonest words, but none that is in over half of the reviews, or in only one."""
        tokens = {name: list(_tokenised(rows.text, len(rows))) for name, rows in signals.items()}
        vocabulary = _commonest([part for parts in tokens.values() for part in parts], most_words)
        return cls(vocabulary, {name: vocabulary._translate(parts) for name, parts in tokens.items()})


class _Tokens(NamedTuple):
    """A block of texts, numbered by its own list of words so that the strings need not be kept."""

    distinct: pl.Series
    texts: Texts


def _tokenised(reviews: pl.Series | None, count: int) -> Iterator[_Tokens]:
    if reviews is None:
        silence = Texts(np.zeros(count + 1, np.int64), np.zeros(0, np.int32))
        yield _Tokens(pl.Series(dtype=pl.String), silence)
        return
    for block in blocks(count, _TEXTS_AT_ONCE):
        lists = words(reviews[block].fill_null(""))
        tokens = lists.explode().drop_nulls()
        distinct = tokens.unique()
        indices = np.array(tokens.cast(pl.Enum(distinct)).to_physical(), np.int32)
        yield _Tokens(distinct, Texts(offsets(lists.list.len().to_numpy()), indices))


def _commonest(parts: Sequence[_Tokens], most_words: int) -> Vocabulary:
    n_reviews = sum(int(np.count_nonzero(part.texts.lengths)) for part in parts)
    if not n_reviews:
        return Vocabulary(pl.Series("word", dtype=pl.String))
    tallies = pl.concat(
        distinct.to_frame("word").with_columns(
            uses=np.bincount(texts.words, minlength=len(distinct)),
            reviews=np.bincount(texts.counts(len(distinct)).indices, minlength=len(distinct)),
        )
        for distinct, texts in parts
    )
    kept = tallies.group_by("word").sum().filter(pl.col("reviews").is_between(2, n_reviews // 2))
    return Vocabulary(kept.sort("uses", "word", descending=[True, False])["word"].head(most_words))
