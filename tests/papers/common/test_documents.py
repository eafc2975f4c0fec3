import numpy as np
import polars as pl
import pytest

from borrow.data.signals import Interactions
from borrow.papers.common.documents import Corpus, Texts


def rows_of(*texts):
    frame = pl.DataFrame({"user": range(len(texts)), "item": 0, "text": pl.Series(texts, dtype=pl.String)})
    return Interactions.from_rows(frame, len(texts), 1)


def listed(texts):
    return [each.tolist() for each in np.split(texts.words, texts.indptr[1:-1])]


REVIEWS = rows_of("The plot, the PLOT!", "the cast", None, "the plot and cast", "the end", "", "an end")
TEXTS = Texts(np.array([0, 2, 2, 5, 6]), np.array([1, 2, 3, 4, 5, 6], np.int32))


def test_keeps_the_commonest_words_but_none_of_most_reviews_or_of_one():
    corpus = Corpus.of({"films": REVIEWS}, 10)
    assert corpus.vocabulary.words.to_list() == ["plot", "cast", "end"]
    assert listed(corpus.reviews["films"]) == [[1, 1], [2], [], [1, 2], [3], [], [3]]
    assert Corpus.of({"films": REVIEWS}, 2).vocabulary.words.to_list() == ["plot", "cast"]


def test_blocks_change_nothing(monkeypatch):
    whole = Corpus.of({"films": REVIEWS}, 10)
    monkeypatch.setattr("borrow.papers.common.documents._TEXTS_AT_ONCE", 1)
    assert listed(Corpus.of({"films": REVIEWS}, 10).reviews["films"]) == listed(whole.reviews["films"])


def test_new_reviews_lose_their_unknown_words():
    vocabulary = Corpus.of({"films": REVIEWS}, 10).vocabulary
    assert listed(vocabulary.encode(rows_of("a new End", None, "plot"))) == [[3], [], [1]]
    assert listed(vocabulary.encode(REVIEWS, np.array([3, 2]))) == [[1, 2], []]


@pytest.mark.parametrize("rows", [rows_of(None, None), Interactions(np.arange(3), np.zeros(2, np.int32), 1)])
def test_rows_without_reviews_have_empty_texts(rows):
    corpus = Corpus.of({"films": rows}, 10)
    assert corpus.vocabulary.n_indices == 1
    assert listed(corpus.reviews["films"]) == [[], []]


def test_texts_are_joined_spliced_and_padded():
    assert listed(TEXTS.joined(np.array([2, 0, 0, 2]), 4)) == [[3, 4, 5], [], [1, 2, 6], []]
    assert listed(TEXTS.spliced(np.array([[4, 0], [1, 1]]), np.array([[2, 1], [0, 0]]))) == [[5, 6, 1], []]
    assert TEXTS.padded(2).tolist() == [[1, 2], [0, 0], [3, 4], [6, 0]]
