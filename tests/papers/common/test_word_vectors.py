import numpy as np
import polars as pl
import pytest
from planted_reviews import dataset, reviews

import borrow
from borrow.errors import DataError
from borrow.papers.common.documents import Corpus, Texts, Vocabulary
from borrow.papers.common.text_settings import TextSettings
from borrow.papers.common.word_vectors import max_pooled, read_vectors, word_vectors

VOCABULARY = Vocabulary(pl.Series(["tea", "café", "absent"]))
WORDS = {"Tea": [9, 9], "other": [7, 7], "tea": [1, -2], "CAFÉ": [0.5, 3], "Café": [8, 8]}
EXPECTED = [[0, 0], [1, -2], [0.5, 3], [0, 0]]
TABLE = pl.DataFrame({"word": list(WORDS), "vector": np.array(list(WORDS.values()))})


@pytest.mark.parametrize("dtype", [pl.Array(pl.Float32, 2), pl.List(pl.Float64)], ids=str)
def test_a_table_gives_the_vocabulary_its_vectors(tmp_path, dtype):
    TABLE.cast({"vector": dtype}).write_parquet(tmp_path / "v[1].parquet")
    assert read_vectors(tmp_path / "v[1].parquet", VOCABULARY).tolist() == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"word": ["thee"], "vector": [[1.0]]}, "no vector for any word"),
        ({"word": ["tea", "café"], "vector": [[1.0], [1.0, 2.0]]}, "of one length"),
        ({"word": ["tea", "café"], "vector": [[1.0], None]}, "of one length"),
        ({"word": ["tea"], "vector": [[1.0, None]]}, "not all finite"),
        ({"word": ["tea"], "vector": [[1e99]]}, "not all finite"),
        ({"word": ["tea"], "vector": ["1 2"]}, "columns word and vector"),
        ({"term": ["tea"], "vector": [[1.0]]}, "columns word and vector"),
        ("tea 1 2\n" * 9, "name a Parquet file"),
        (None, "No such file"),
    ],
    ids=str,
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, message):
    if isinstance(content, dict):
        pl.DataFrame(content).write_parquet(tmp_path / "vectors")
    elif content:
        (tmp_path / "vectors").write_text(content)
    with pytest.raises(DataError, match=message):
        read_vectors(tmp_path / "vectors", VOCABULARY)


def test_words_of_the_same_reviews_get_like_vectors():
    rows = reviews().with_columns(pl.col("text").str.replace(r"genre(\d)", "genre$1 mood$1"))
    corpus = Corpus.of(dataset(rows).signals.interactions, 100)
    vectors = word_vectors(corpus, TextSettings(word_size=6))
    of = dict(zip(corpus.vocabulary.words, vectors[1:] / np.sqrt(6), strict=True))
    assert of["genre0"] @ of["mood0"] > 0.99
    assert of["genre0"] @ of["mood1"] < 0
    assert not vectors[0].any()
    assert np.mean(vectors[1:] ** 2) == pytest.approx(1)
    np.testing.assert_array_equal(word_vectors(corpus, TextSettings(word_size=6)), vectors)


@pytest.mark.slow
def test_a_text_model_gives_synonyms_like_vectors_though_no_review_links_them():
    name, words = "sentence-transformers/all-MiniLM-L6-v2", ["superb", "excellent", "violin", "cello", "dog"]
    rows = reviews(users=40).with_columns(text=pl.col("item").mod(5).replace_strict(range(5), words))
    try:
        data = borrow.encode_text(dataset(rows), name)
    except borrow.BorrowError as error:
        if "cannot be reached" not in str(error) and "pip install" not in str(error):
            raise
        pytest.skip(str(error))
    assert "reads reviews only" in str(data.summary())
    assert borrow.fit(data, "rdfm", rounds=1, mapping_epochs=1).model.settings.text_model == name
    state = borrow.fit(data, "acn", epochs=1).model.state
    of = dict(zip(state.vocabulary.words, state.weights["words"][1:], strict=True))
    for word, synonym in (("superb", "excellent"), ("violin", "cello")):
        assert max(set(words) - {word}, key=lambda other: of[word] @ of[other]) == synonym


def test_pooling_takes_each_coordinates_largest_value():
    texts = Texts(np.array([0, 0, 2, 3, 3]), np.array([1, 2, 1], np.int32))
    assert max_pooled(texts, np.array(EXPECTED, np.float32)).tolist() == [[0, 0], [1, 3], [1, -2], [0, 0]]
