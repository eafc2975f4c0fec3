"""A vector for each word of a vocabulary: learned from the reviews, or read from a file."""

import gzip
import io
import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np

from borrow.arrays import Floats
from borrow.errors import DataError
from borrow.execution import blocks
from borrow.features.blocks import Block
from borrow.features.topics import topics
from borrow.papers.common.documents import Corpus, Texts, Vocabulary

_MOST_REVIEWS = 200_000
_TEXTS_AT_ONCE = 256
_LONGEST_HEADER = 100
_WIDEST = 100_000
_FORMATS = "name a word2vec or GloVe file in UTF-8, or a binary one that ends in .bin"
_SEPARATOR = re.compile(r"[ \t]+")
_STARTS_NUMBER = re.compile(r"[-+]?\.?\d")

# A word, where it stands, and a way to get its numbers, which is only worth calling for a wanted word.
_Entry = tuple[str, str, Callable[[], Floats]]


def word_vectors(corpus: Corpus, size: int, path: str | None = None) -> Floats:
    """A row for each index of the vocabulary, whose entries have a mean square of 1. Padding has zeros.

    A file sets its own size, and the words that it lacks have zeros too.
    """
    vocabulary = corpus.vocabulary
    vectors = learn_vectors(corpus, size) if path is None else read_vectors(Path(path), vocabulary)
    filled = vectors[vectors.any(axis=1)].astype(np.float64)
    return np.asarray(vectors / np.sqrt(np.mean(filled**2)) if len(filled) else vectors, np.float32)


def learn_vectors(corpus: Corpus, size: int) -> Floats:
    """Latent semantic analysis: each word points towards the topics of the reviews that use it.

    A whole review is the context. A narrow window would put "superb" next to "dreadful".
    """
    reviews = Texts.stacked(list(corpus.reviews.values()))
    written = np.flatnonzero(reviews.lengths)
    vectors = np.zeros((corpus.vocabulary.n_indices, size), np.float32)
    if not len(written):
        return vectors
    weights = reviews.take(written[:: -(-len(written) // _MOST_REVIEWS)]).counts(len(vectors))
    rarity = 1 + np.log(weights.shape[0] / np.bincount(weights.indices)[weights.indices])
    weights.data = (1 + np.log(weights.data)) * rarity
    block = Block.of("", "reviews", weights)
    loadings = block.to_scipy().T @ topics(block, size)
    lengths = np.linalg.norm(loadings, axis=1, keepdims=True)
    vectors[:, : loadings.shape[1]] = loadings / np.maximum(lengths, 1e-12)
    return vectors


def max_pooled(texts: Texts, vectors: Floats) -> Floats:
    """The largest value of each coordinate among each text's words; zeros for an empty text."""
    pooled = np.zeros((texts.n_texts, vectors.shape[1]), np.float32)
    written = np.flatnonzero(texts.lengths)
    for block in blocks(len(written), _TEXTS_AT_ONCE):
        part = texts.take(written[block])
        pooled[written[block]] = np.maximum.reduceat(vectors[part.words], part.indptr[:-1])
    return pooled


def read_vectors(path: Path, vocabulary: Vocabulary) -> Floats:
    """Stream a word2vec, fastText or GloVe text file, or a word2vec `.bin` file. Either may end in `.gz`.

    The vocabulary is in lower case, so "Paris" stands in for "paris" if the file has only that.
    """
    index = {word: place for place, word in enumerate(vocabulary.words, 1)}
    found: dict[int, Floats] = {}
    exact: set[int] = set()
    width = 0
    for word, where, numbers in _entries(path):
        place = index.get(unicodedata.normalize("NFKC", word).lower())
        wanted = place is not None and place not in exact and (word in index or place not in found)
        if width and not wanted:
            continue
        vector = _parsed(numbers, f"{path}, {where}", width)
        width = len(vector)
        if place is not None:
            found[place] = vector
            if word in index:
                exact.add(place)
    if not width:
        raise DataError(f"{path} is empty; {_FORMATS}")
    if index and not found:
        raise DataError(f"{path} has no vector for any word of the reviews; name a file in their language")
    vectors = np.zeros((vocabulary.n_indices, width), np.float32)
    for place, vector in found.items():
        vectors[place] = vector
    return vectors


def _parsed(numbers: Callable[[], Floats], where: str, width: int) -> Floats:
    try:
        with np.errstate(over="ignore"):
            vector = numbers()
    except ValueError:
        vector = np.zeros(0, np.float32)
    if not len(vector) or (width and len(vector) != width) or not np.isfinite(vector).all():
        raise DataError(
            f"{where} is not a word and {width or 'some'} finite numbers such as 0.25, with spaces between; "
            f"{_FORMATS}"
        )
    return vector


def _entries(path: Path) -> Iterator[_Entry]:
    name = path.name.lower()
    opened: Callable[..., Any] = gzip.open if name.endswith(".gz") else open
    try:
        with opened(path.expanduser(), "rb") as stream:
            if name.removesuffix(".gz").endswith(".bin"):
                yield from _binary_entries(stream, path)
            else:
                yield from _text_entries(io.TextIOWrapper(stream, "utf-8-sig"), path)
    except UnicodeDecodeError:
        raise DataError(f"{path} is not text in UTF-8; {_FORMATS}") from None
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise DataError(f"cannot read word vectors from {path} ({cause}); name a whole file") from None


def _header(line: str) -> tuple[int, int] | None:
    """The number of words and their size, if that is what the line holds."""
    fields = line.split()
    given = len(fields) == 2 and all(field.isdecimal() for field in fields)
    return (int(fields[0]), int(fields[1])) if given else None


def _text_entries(stream: IO[str], path: Path) -> Iterator[_Entry]:
    lines = ((number, line) for number, line in enumerate(stream, 1) if not line.isspace())
    first = next(lines, None)
    if first is None:
        return
    promised, width = _header(first[1]) or (None, len(first[1].split()) - 1)
    count = 0
    for number, line in chain([first] if promised is None else [], lines):
        word, *rest = _SEPARATOR.split(line.strip(" \t\n"), maxsplit=1)
        numbers = "".join(rest)
        # A few of GloVe's words have spaces in them.
        if not _STARTS_NUMBER.match(numbers) and len(numbers.split()) > width:
            word = line.rsplit(None, width)[0]
        count += 1
        yield word, f"line {number}", partial(_numbers, numbers)
    if promised is not None and count < promised:
        raise _cut_short(path, count, promised)


def _numbers(text: str) -> Floats:
    return np.array(text.split(), np.float32)


def _binary_entries(stream: IO[bytes], path: Path) -> Iterator[_Entry]:
    header = _header(stream.readline(_LONGEST_HEADER).decode(errors="replace"))
    if header is None or header[1] > _WIDEST:
        raise DataError(f"{path} is not in word2vec's binary format; for fastText, name the .vec file")
    promised, width = header
    for count in range(promised):
        word = b"".join(iter(lambda: stream.read(1).strip(b" "), b""))
        values = stream.read(4 * width)
        if len(values) < 4 * width:
            raise _cut_short(path, count, promised)
        numbers: Callable[[], Any] = partial(np.frombuffer, values, "<f4")
        yield word.lstrip(b"\n").decode(errors="replace"), f"word {count + 1}", numbers


def _cut_short(path: Path, count: int, promised: int) -> DataError:
    return DataError(f"{path} ends after {count:,} of its {promised:,} words; fetch it again")
