"""One attribute column as a sparse matrix, whatever its type."""

from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from borrow.arrays import Indices
from borrow.features.terms import Entries, count_terms, count_words, words

Kind = Literal["quantity", "category", "list", "text"]

_MOST_INTEGER_CATEGORIES = 32
_MOST_WORDS_IN_A_CATEGORY = 4
_KNOTS = 9


def kind_of(column: pl.Series) -> Kind:
    """What a column without nulls is made of."""
    if isinstance(column.dtype, pl.List):
        return "list"
    if _is_quantity(column):
        return "quantity"
    return "text" if _is_free_text(column.cast(pl.String)) else "category"


def count(kind: Kind, owner: Indices, column: pl.Series) -> pl.DataFrame:
    """How often each owner has each term. The type of a few new values may differ from their column's."""
    if kind == "list" and isinstance(column.dtype, pl.List):
        return count_terms(owner, column.cast(pl.List(pl.String)))
    if kind == "list":
        return count_terms(owner, as_text(column).str.split("|"))
    if kind == "text":
        return count_words(owner, as_text(column))
    return count_terms(owner, as_text(column).reshape((-1, 1)).arr.to_list())


def knots_of(column: pl.Series) -> NDArray[np.float64]:
    """Distinct quantiles; none if all numbers are equal."""
    values = _as_numbers(column)
    values = values[np.isfinite(values)]
    if len(values) == 0 or values.min() == values.max():
        return np.empty(0)
    return np.unique(np.quantile(values, np.linspace(0, 1, _KNOTS), method="nearest"))


def ranges(owner: Indices, column: pl.Series, knots: NDArray[np.float64]) -> Entries:
    """Share each number between the two knots around it: units, skew and outliers stop mattering."""
    values = _as_numbers(column)
    owner, values = owner[np.isfinite(values)], values[np.isfinite(values)]
    place = np.interp(values, knots, np.arange(len(knots)))
    below = np.minimum(place.astype(np.int32), len(knots) - 2)
    rows, columns = np.concatenate([owner, owner]), np.concatenate([below, below + 1])
    return Entries(rows, columns, np.concatenate([below + 1 - place, place - below]))


def _as_numbers(column: pl.Series) -> NDArray[np.float64]:
    """NaN where a value is not a number."""
    if isinstance(column.dtype, pl.List):
        return np.full(len(column), np.nan)
    numbers = column.to_physical() if column.dtype.is_temporal() else column
    return numbers.cast(pl.Float64, strict=False).to_numpy()


def as_text(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.List):
        return column.cast(pl.List(pl.String)).list.join("|")
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def _is_quantity(column: pl.Series) -> bool:
    if column.dtype.is_integer():
        return column.n_unique() > min(_MOST_INTEGER_CATEGORIES, len(column) // 2)
    return column.dtype.is_numeric() or column.dtype.is_temporal()


def _is_free_text(column: pl.Series) -> bool:
    distinct = column.unique()
    if len(distinct) > len(column) / 2:
        return True
    return bool(np.mean(words(distinct).list.len().to_numpy()) > _MOST_WORDS_IN_A_CATEGORY)
