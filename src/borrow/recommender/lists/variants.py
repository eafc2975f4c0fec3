"""Which items are variants of one product, such as its colours and sizes."""

import polars as pl

from borrow.features.terms import words

PARENT_COLUMNS = (
    *("parent", "parentid", "parentsku", "parentasin", "parentitem", "parentproduct", "parentproductid"),
    *("itemgroupid", "variantof", "styleid", "stylecode", "mastersku"),
)
_COLOURS = (
    "black white grey gray red pink orange yellow green blue purple brown beige cream ivory gold silver navy "
    "teal turquoise aqua lilac violet mint lime khaki olive burgundy maroon coral peach charcoal taupe tan "
    "natural amber bronze magenta fuchsia multicolour multicolor light dark pale"
)
_SIZES = "small medium large mini xxs xs s m l xl xxl xxxl 2xl 3xl"
_OPTIONS = f"{_COLOURS} {_SIZES}".split()
_MINOR_SHARE = 0.2
"""The most of a title's IDF weight that a word may have, if variants can differ in it."""


def by_title(titles: pl.Series) -> pl.DataFrame:
    """Rows of `item` and `value`. Items share a value if their titles are near-identical.

    That is, they have the same words in any order but for colours and sizes, or but for one minor word.
    """
    rows = words(titles).list.unique().to_frame("word").with_row_index("item").explode("word").drop_nulls()
    word, code = pl.col("word"), pl.col("code")
    # Sums of hashes stand for sets of words. They are short, so that no sum overflows.
    rows = rows.with_columns(
        code=(word.hash() // 2**14).cast(pl.Int64), idf=(len(titles) / pl.len().over("word")).log1p()
    )
    is_minor = pl.col("idf") <= _MINOR_SHARE * pl.col("idf").sum().over("item")
    keys = [
        rows.group_by("item").agg(value=code.sum()),
        rows.filter(~word.is_in(_OPTIONS)).group_by("item").agg(value=code.sum()),
        rows.with_columns(value=code.sum().over("item") - code).filter(is_minor).select("item", "value"),
    ]
    return pl.concat(keys).unique().filter(pl.len().over("value") > 1)
