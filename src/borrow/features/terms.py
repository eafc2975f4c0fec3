"""Words, categories and list entries as TF-IDF rows."""

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from borrow.arrays import Indices
from borrow.execution import blocks

# Scripts that do not put a space after each word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_MOST_TERMS = 50_000
_TEXTS_AT_ONCE = 10_000


def words(texts: pl.Series) -> pl.Series:
    """A list of tokens for each text: its words or, in unspaced scripts, characters and pairs of them."""
    text = pl.col("text").str.normalize("NFKC").str.to_lowercase()
    unspaced = rf"[\w&&[{_UNSPACED}]]"
    singles = text.str.extract_all(rf"{unspaced}|[\w--[{_UNSPACED}]]+")
    # Matches cannot overlap, so a second pass starts each run one character later.
    starts = (text, text.str.replace_all(rf"{unspaced}({unspaced}*)", " $1"))
    doubles = (start.str.extract_all(rf"{unspaced}{{2}}") for start in starts)
    return texts.to_frame("text").select(pl.concat_list(singles, *doubles)).to_series()


def count_terms(owner: Indices, terms: pl.Series) -> pl.DataFrame:
    """How often each owner has each term, from one list of terms a row."""
    listed = pl.DataFrame({"owner": owner, "term": terms}).explode("term").filter(pl.col("term") != "")
    return listed.group_by("owner", "term").len("count")


def count_words(owner: Indices, texts: pl.Series) -> pl.DataFrame:
    """How often each owner has each word. An owner may have many texts."""
    parts = blocks(max(len(texts), 1), _TEXTS_AT_ONCE)
    counts = pl.concat(count_terms(owner[part], words(texts[part])) for part in parts)
    return counts.group_by("owner", "term").agg(pl.col("count").sum())


def tf_idf(counts: pl.DataFrame, n_owners: int) -> csr_array:
    """Owners by terms. A term of one owner links nobody, and a term of all tells nobody apart."""
    vocabulary = (
        counts.group_by("term")
        .len("owners")
        .filter(pl.col("owners").is_between(2, n_owners - 1))
        .sort("owners", "term", descending=[True, False])
        .head(_MOST_TERMS)
        .with_row_index("column")
    )
    entries = counts.join(vocabulary, on="term")
    rarity = 1 + np.log(counts["owner"].n_unique() / entries["owners"].to_numpy())
    weights = (1 + np.log(entries["count"].to_numpy())) * rarity
    places = (entries["owner"].to_numpy(), entries["column"].to_numpy())
    return csr_array((weights, places), shape=(n_owners, len(vocabulary)))
