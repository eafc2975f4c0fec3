"""Answers as frames, in the data's own ids."""

import numpy as np
import polars as pl

from borrow.arrays import NONE, Floats, Mask
from borrow.data.ids import IdMap, Ids, spelling
from borrow.data.signals import Signals
from borrow.models.queries import Lists

_SOURCES = pl.Series("source", ["fallback", "personal"])
_TITLE_COLUMNS = ("title", "name", "product_name", "item_name", "description")


def as_known(asked: pl.Series, known: IdMap) -> pl.Series:
    """The ids in the type that the model has them in, if every one of them survives that."""
    if asked.dtype == known.ids.dtype:
        return asked
    converted = spelling(asked).cast(known.ids.dtype, strict=False)
    return converted if spelling(converted).equals(spelling(asked)) else asked


def item_titles(data: Signals) -> pl.Series | None:
    """Each item's name, if the attributes have a column of names."""
    tables = [table for table in data.attributes.values() if table.side == "item"]
    for wanted in _TITLE_COLUMNS:
        for attributes in tables:
            for column in attributes.table.iter_columns():
                if column.name.lower().replace(" ", "_") == wanted and column.dtype == pl.String:
                    titles = pl.repeat(None, data.n_items, dtype=pl.String, eager=True)
                    return titles.scatter(attributes.index, column)
    return None


def list_frame(
    users: pl.Series, lists: Lists, personal: Mask, repeats: Mask | None, ids: Ids, titles: pl.Series | None
) -> pl.DataFrame:
    filled = lists.items != NONE
    row, place = np.nonzero(filled)
    items = lists.items[filled]
    columns = {
        "user": users.gather(row),
        "item": ids.items[items],
        "rank": pl.Series((place + 1).astype(np.int32)),
        "score": pl.Series(lists.scores[filled]),
        "source": _sources(personal[row]),
    }
    if titles is not None:
        columns["title"] = titles.gather(items)
    if repeats is not None:
        columns["is_repeat"] = pl.Series(repeats[filled])
    return pl.DataFrame(columns)


def prediction_frame(pairs: pl.DataFrame, answers: Floats, personal: Mask) -> pl.DataFrame:
    """`answers` holds the predictions, then the interval's two ends if the model gives them."""
    if "time" in pairs.columns:
        pairs = pairs.with_columns(pl.from_epoch("time")).rename({"time": "timestamp"})
    named = (
        pl.Series(name, values) for name, values in zip(("prediction", "low", "high"), answers, strict=False)
    )
    return pairs.with_columns(*named, _sources(personal))


def _sources(personal: Mask) -> pl.Series:
    return _SOURCES.gather(personal.astype(np.uint32))
