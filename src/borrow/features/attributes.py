"""One attribute column as a sparse matrix, whatever its type."""

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from borrow.arrays import Indices
from borrow.features.terms import count_terms, count_words, tf_idf, words

_MOST_INTEGER_CATEGORIES = 32
_MOST_WORDS_IN_A_CATEGORY = 4
_KNOTS = 9


def encode(owner: Indices, column: pl.Series, n_owners: int) -> csr_array:
    """Owners by whatever the column is made of: ranges, categories, list entries or words."""
    owner, column = owner[column.is_not_null().to_numpy()], column.drop_nulls()
    if column.is_empty():
        return csr_array((n_owners, 0))
    if isinstance(column.dtype, pl.List):
        return tf_idf(count_terms(owner, column.cast(pl.List(pl.String))), n_owners)
    if _is_quantity(column):
        return ranges(owner, column.to_physical() if column.dtype.is_temporal() else column, n_owners)
    column = column.cast(pl.String)
    if _is_free_text(column):
        return tf_idf(count_words(owner, column), n_owners)
    return tf_idf(count_terms(owner, column.reshape((-1, 1)).arr.to_list()), n_owners)


def ranges(owner: Indices, numbers: pl.Series, n_owners: int) -> csr_array:
    """Share each number between the two quantiles around it: units, skew and outliers stop mattering."""
    values = numbers.cast(pl.Float64).to_numpy()
    owner, values = owner[np.isfinite(values)], values[np.isfinite(values)]
    if len(values) == 0 or values.min() == values.max():
        return csr_array((n_owners, 0))
    knots = np.unique(np.quantile(values, np.linspace(0, 1, _KNOTS), method="nearest"))
    place = np.interp(values, knots, np.arange(len(knots)))
    below = np.minimum(place.astype(np.int32), len(knots) - 2)
    shares = np.r_[below + 1 - place, place - below]
    return csr_array((shares, (np.r_[owner, owner], np.r_[below, below + 1])), shape=(n_owners, len(knots)))


def _is_quantity(column: pl.Series) -> bool:
    if column.dtype.is_integer():
        return column.n_unique() > min(_MOST_INTEGER_CATEGORIES, len(column) // 2)
    return column.dtype.is_numeric() or column.dtype.is_temporal()


def _is_free_text(column: pl.Series) -> bool:
    distinct = column.unique()
    if len(distinct) > len(column) / 2:
        return True
    return bool(np.mean(words(distinct).list.len().to_numpy()) > _MOST_WORDS_IN_A_CATEGORY)
