"""Words, categories and list entries as TF-IDF rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from borrow._utils.execution import blocks
from borrow.arrays import NONE, Indices, check_shape, require

# Scripts that do not put a space after each word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_MOST_TERMS = 50_000
_TEXTS_AT_ONCE = 10_000
_FEW_TERMS = 1000


class Entries(NamedTuple):
    """The cells of a sparse matrix, each once, in any order."""

    row: NDArray[np.integer]
    column: NDArray[np.integer]
    value: NDArray[np.float64]

    @classmethod
    def empty(cls) -> "Entries":
        return cls(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))


def words(texts: pl.Series) -> pl.Series:
    """A list of tokens for each text: its words or, in unspaced scripts, characters and pairs of them."""
    text = texts.str.normalize("NFKC").str.to_lowercase()
    if not text.str.contains(rf"[{_UNSPACED}]").any():
        return text.str.extract_all(r"\w+")
    unspaced = rf"[\w&&[{_UNSPACED}]]"
    singles = text.str.extract_all(rf"{unspaced}|[\w--[{_UNSPACED}]]+")
    # Matches cannot overlap, so a second pass starts each run one character later.
    starts = (text, text.str.replace_all(rf"{unspaced}({unspaced}*)", " $1"))
    doubles = (start.str.extract_all(rf"{unspaced}{{2}}") for start in starts)
    return pl.select(pl.concat_list(singles, *doubles)).to_series()


def count_terms(owner: Indices, terms: pl.Series) -> pl.DataFrame:
    """How often each owner has each term, from one list of terms a row."""
    listed = pl.DataFrame({"owner": owner, "term": terms}).explode("term").filter(pl.col("term") != "")
    return listed.group_by("owner", "term").len("count")


def count_words(owner: Indices, texts: pl.Series) -> pl.DataFrame:
    """How often each owner has each word. An owner may have many texts."""
    if len(texts) <= _TEXTS_AT_ONCE:
        return count_terms(owner, words(texts))
    counts = pl.concat(count_words(owner[part], texts[part]) for part in blocks(len(texts), _TEXTS_AT_ONCE))
    return counts.group_by("owner", "term").agg(pl.col("count").sum())


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The terms that have a column, commonest first."""

    terms: pl.Series
    rarity: NDArray[np.float64]

    @classmethod
    def of(cls, counts: pl.DataFrame, n_owners: int) -> Self:
        """Without the terms that only one owner has, or that all have."""
        kept = (
            counts.group_by("term")
            .len("owners")
            .filter(pl.col("owners").is_between(2, n_owners - 1))
            .sort("owners", "term", descending=[True, False])
            .head(_MOST_TERMS)
        )
        return cls(kept["term"], 1 + np.log(counts["owner"].n_unique() / kept["owners"].to_numpy()))

    def __len__(self) -> int:
        return len(self.terms)

    def keeping(self, used: pl.Series) -> Self:
        """Any other term gives way to a placeholder, so that every column stays where it is."""
        placeholders = "\0" + pl.int_range(len(self), eager=True).cast(pl.String)
        return type(self)(self.terms.zip_with(self.terms.is_in(used.implode()), placeholders), self.rarity)

    def tf_idf(self, counts: pl.DataFrame) -> Entries:
        """Terms that it lacks are left out."""
        return self.weigh(counts["owner"].to_numpy(), counts["term"], counts["count"].to_numpy())

    def weigh(self, owner: NDArray[np.integer], terms: pl.Series, count: NDArray[np.integer]) -> Entries:
        # For a single request, calling Polars takes far longer than the look-up itself.
        if len(terms) <= _FEW_TERMS:
            column = np.array([self._columns.get(term, NONE) for term in terms.to_list()], np.int32)
        else:
            codes = terms.cast(self._as_type, strict=False).to_physical()
            column = codes.cast(pl.Int32).fill_null(NONE).to_numpy()
        known = column != NONE
        return Entries(owner[known], column[known], (1 + np.log(count[known])) * self.rarity[column[known]])

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {term: column for column, term in enumerate(self.terms.to_list())}

    @cached_property
    def _as_type(self) -> pl.Enum:
        return pl.Enum(self.terms)

    def __reduce__(self) -> tuple[type, tuple[pl.Series, NDArray[np.float64]]]:
        return Vocabulary, (self.terms, self.rarity)

    def check(self) -> None:
        distinct = self.terms.dtype == pl.String and self.terms.drop_nulls().n_unique() == len(self)
        require(distinct, "a vocabulary's terms are not distinct words")
        check_shape(self.rarity, len(self))
