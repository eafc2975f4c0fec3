import gzip

import numpy as np
import polars as pl
import pytest
from planted_reviews import dataset, reviews

from borrow.errors import DataError
from borrow.papers.common.documents import Corpus, Texts, Vocabulary
from borrow.papers.common.word_vectors import max_pooled, read_vectors, word_vectors

VOCABULARY = Vocabulary(pl.Series(["tea", "café", "absent"]))
WORDS = {"Tea": [9, 9], "other": [7, 7], "tea": [1, -2], "CAFÉ": [0.5, 3], "Café": [8, 8]}
EXPECTED = [[0, 0], [1, -2], [0.5, 3], [0, 0]]
GLOVE = "".join(f"{word} {x} {y}\n" for word, (x, y) in WORDS.items())


def binary(between):
    entries = (word.encode() + b" " + np.array(values, "<f4").tobytes() for word, values in WORDS.items())
    return b"5 2\n" + between.join(entries)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", GLOVE.encode()),
        ("spaces.txt", GLOVE.replace("other", "tea leaf").encode()),
        ("word2vec.vec", f"5 2\n{GLOVE}".replace("\n", " \n").encode()),
        ("windows.txt", f"5 2\n\n{GLOVE}\n".replace("\n", "\r\n").encode("utf-8-sig")),
        ("tabs.tsv", GLOVE.replace(" ", "\t").encode()),
        ("aligned.txt", GLOVE.replace(" ", "   ").encode()),
        ("glove.txt.gz", gzip.compress(GLOVE.encode())),
        ("google.bin", binary(b"")),
        ("c-tool.BIN.gz", gzip.compress(binary(b"\n"))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_layout_gives_the_vocabulary_its_vectors(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_vectors(tmp_path / name, VOCABULARY).tolist() == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"", "is empty"),
        ("a.txt", b"thee 1 2\n", "no vector for any word"),
        ("a.txt", b"other 1 2\ntea 1\n", "line 2 is not a word and 2 finite"),
        ("a.txt", b"other 1 2\ntea 1 2 3\n", "line 2 is not"),
        ("a.txt", b"tea 0,5 2\n", "line 1 is not"),
        ("a.txt", b"tea 1e99 2\n", "line 1 is not"),
        ("a.txt", b"3 2\ntea 1 2\n", "ends after 1 of its 3 words"),
        ("a.txt", GLOVE.encode("utf-16"), "UTF-8"),
        ("a.txt", GLOVE.encode("cp1252"), "UTF-8"),
        ("a.txt", binary(b""), "ends in .bin"),
        ("a.bin", binary(b"")[:-3], "ends after 4 of its 5 words"),
        ("a.bin", GLOVE.encode(), "not in word2vec's binary format"),
        ("a.txt.gz", gzip.compress(GLOVE.encode())[:-12], "cannot read"),
        ("missing.txt", None, "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=message):
        read_vectors(tmp_path / name, VOCABULARY)


def test_words_of_the_same_reviews_get_like_vectors():
    rows = reviews().with_columns(pl.col("text").str.replace(r"genre(\d)", "genre$1 mood$1"))
    corpus = Corpus.of(dataset(rows).signals.interactions, 100)
    vectors = word_vectors(corpus, 6)
    of = dict(zip(corpus.vocabulary.words, vectors[1:] / np.sqrt(6), strict=True))
    assert of["genre0"] @ of["mood0"] > 0.99
    assert of["genre0"] @ of["mood1"] < 0
    assert not vectors[0].any()
    assert np.mean(vectors[1:] ** 2) == pytest.approx(1)
    np.testing.assert_array_equal(word_vectors(corpus, 6), vectors)


def test_pooling_takes_each_coordinates_largest_value():
    texts = Texts(np.array([0, 0, 2, 3, 3]), np.array([1, 2, 1], np.int32))
    assert max_pooled(texts, np.array(EXPECTED, np.float32)).tolist() == [[0, 0], [1, 3], [1, -2], [0, 0]]
