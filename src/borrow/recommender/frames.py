"""Answers as frames, in the data's own ids."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from borrow.arrays import NONE, Mask
from borrow.data.ids import IdMap, spelling
from borrow.models.queries import Lists
from borrow.recommender.catalogue import Catalogue
from borrow.recommender.explaining import Reason
from borrow.recommender.listing import Listed
from borrow.recommender.predicting import Predicted

SOURCES = ("fallback", "personal")
_SOURCES = pl.Series(SOURCES)
_FEW = 64
_RANKS = pl.Series("rank", np.arange(1, _FEW + 1, dtype=np.int32))


def as_known(asked: pl.Series, known: IdMap) -> pl.Series:
    """The ids in the type that the model has them in, if every one of them survives that."""
    if asked.dtype == known.ids.dtype:
        return asked
    converted = spelling(asked).cast(known.ids.dtype, strict=False)
    return converted if spelling(converted).equals(spelling(asked)) else asked


def taken(name: str, values: pl.Series, indices: np.ndarray) -> pl.Series:
    """A few values are quicker to copy one by one than to have Polars gather."""
    if len(indices) > _FEW:
        return values[indices].alias(name)
    few = indices.tolist()
    if len(set(few)) == 1:
        return values.new_from_index(few[0], len(few)).alias(name)
    return pl.Series(name, list(map(values.item, few)), values.dtype)


def list_frame(users: pl.Series | None, listed: Listed, catalogue: Catalogue) -> pl.DataFrame:
    filled = (listed.lists.items != NONE).nonzero()
    columns = [] if users is None else [taken("user", users, filled[0])]
    columns += _places(listed.lists, filled, _sources(listed.personal[filled[0]]), catalogue)
    if listed.repeats is not None:
        columns.append(pl.Series("is_repeat", listed.repeats[filled]))
    return _frame(columns)


def with_reasons(frame: pl.DataFrame, reasons: Sequence[Reason], signals: Sequence[str]) -> pl.DataFrame:
    because = [[str(cause.item) for cause in reason.because] for reason in reasons]
    return frame.with_columns(
        pl.Series("reason", [reason.text for reason in reasons], pl.String),
        pl.Series("because", because, pl.List(pl.String)),
        *(
            pl.Series(f"from_{name}", [each.signals[name] for each in reasons], pl.Float32)
            for name in signals
        ),
    )


def widened(frame: pl.DataFrame, users: pl.Series | None, listed: Listed) -> pl.DataFrame:
    """One row a list, with numbered columns for each place. A short list ends in gaps."""
    filled = listed.lists.items != NONE
    rows = np.where(filled, filled.cumsum().reshape(filled.shape) - 1, len(frame))
    shown = frame.select(name for name in ("item", "title", "reason") if name in frame.columns)
    padded = pl.concat([shown, shown.clear(1)])
    columns = [] if users is None else [users.alias("user")]
    columns.append(_sources(listed.personal))
    for place, chosen in enumerate(rows.T, start=1):
        columns += [taken(f"{column.name}_{place}", column, chosen) for column in padded]
    return pl.DataFrame(columns)


def similar_frame(seeds: pl.Series | None, lists: Lists, kind: str, catalogue: Catalogue) -> pl.DataFrame:
    filled = (lists.items != NONE).nonzero()
    sources = taken("source", pl.Series([SOURCES[0], kind]), (lists.scores[filled] > 0).astype(np.uint32))
    columns = [] if seeds is None else [taken("similar_to", seeds, filled[0])]
    return _frame(columns + _places(lists, filled, sources, catalogue))


def prediction_frame(pairs: pl.DataFrame, predicted: Predicted) -> pl.DataFrame:
    if "time" in pairs.columns:
        pairs = pairs.with_columns(pl.from_epoch("time")).rename({"time": "timestamp"})
    named = (pl.Series(name, values, nan_to_null=True) for name, values in predicted.columns.items())
    return pairs.with_columns(*named, _sources(predicted.personal))


def _frame(columns: list[pl.Series]) -> pl.DataFrame:
    return columns[0].to_frame().hstack(columns[1:], in_place=True)  # twice as quick as the constructor


def _places(
    lists: Lists, filled: tuple[np.ndarray, ...], sources: pl.Series, catalogue: Catalogue
) -> list[pl.Series]:
    items, is_one_short_list = lists.items[filled], len(lists.items) == 1 and len(filled[1]) <= _FEW
    columns = [
        taken("item", catalogue.data.ids.items.ids, items),
        _RANKS.slice(0, len(items))
        if is_one_short_list
        else pl.Series("rank", filled[1].astype(np.int32) + 1),
        pl.Series("score", lists.scores[filled]),
        sources,
    ]
    return columns if catalogue.titles is None else [*columns, taken("title", catalogue.titles, items)]


def _sources(personal: Mask) -> pl.Series:
    return taken("source", _SOURCES, personal.astype(np.uint32))
