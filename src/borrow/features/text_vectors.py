"""The items' text as one more attribute column: an embedding from a pretrained model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from borrow._utils.execution import Progress, no_progress
from borrow.data.dataset import Dataset, require_dataset
from borrow.data.incremental.batches import Batch
from borrow.data.incremental.revisions import revised
from borrow.data.parsing.attributes import VECTOR
from borrow.data.reading import TextModel, noted
from borrow.data.signals import Attributes, Signals
from borrow.errors import DataError
from borrow.features.columns import Text, encoder_for
from borrow.features.pretrained import TextEncoder

TEXT_VECTOR = "text vector"
"""The column that the embedding gets."""

_NOT_A_CODE = r"\p{L}\s+\S|\S\s+\p{L}|[\p{L}--\p{ASCII}]"
_REVIEWS_ONLY = "no item has text to encode, so it reads reviews only"
_LONGEST_TEXT = 20_000
_SAMPLE = 5_000
_FEW_ROWS = 5
_MANY_ITEMS = 0.25


def encode_text(data: Dataset, model: str | Path, progress: Progress = no_progress) -> Dataset:
    """The data, with its items' titles and descriptions encoded by a sentence-transformers model.

    `auto` encodes reviews with it for lists, and models of ratings, such as `acn`, take its word vectors.

    Args:
        model: A name on the Hugging Face Hub, or a folder.
        progress: Called with a step's name, the work done and the total.
    """
    require_dataset(data, "encode_text")
    reviews = any(rows.text is not None for rows in data.signals.interactions.values())
    if not (columns := _text_columns(data.signals)) and not reviews:
        raise DataError("a text model needs text to encode; give --items with a title or a description")
    encoder, tables = TextEncoder.named(model), dict(data.signals.attributes)
    for name, own in columns.items():
        vectors = _vectors(encoder, _texts(tables[name].table, own), progress)
        tables[name] = _with_column(tables[name], vectors)
    record = TextModel(encoder.name, encoder.revision, columns)
    notes = (*data.reading.notes, *noted(encoder.name, "text_model", not columns, _REVIEWS_ONLY))
    return data.with_attributes(tables, replace(data.reading, text_model=record, notes=notes))


def with_text_vectors(batch: Batch, stored: Dataset) -> Batch:
    """With an embedding for each item whose text is new or changed. Nothing else needs the model."""
    if (record := stored.reading.text_model) is None:
        return batch
    encoder, tables = TextEncoder(record.name, record.revision), dict(batch.signals.attributes)
    for name in record.columns.keys() & tables.keys():
        given, known, columns = tables[name], stored.signals.attributes[name], record.columns[name]
        items = stored.ids.items.index(batch.ids.items.ids)[given.index]
        before = _texts(revised(known, items, pl.DataFrame()), columns)
        after = _texts(
            revised(known, items, given.table.select(set(columns) & set(given.table.columns))), columns
        )
        if (changed := after.ne_missing(before)).any():
            tables[name] = _with_column(given, _vectors(encoder, after.set(~changed, None), no_progress))
    return replace(batch, signals=replace(batch.signals, attributes=tables))


def would_gain_from_text_model(data: Dataset) -> bool:
    """Whether the catalogue has text but no embedding, and many items have few rows."""
    signals = data.signals
    if any(VECTOR in each.table.dtypes for each in signals.attributes.values() if each.side == "item"):
        return False
    rows = sum(np.bincount(each.item, minlength=signals.n_items) for each in signals.in_catalogue.values())
    return bool(np.mean(rows < _FEW_ROWS) >= _MANY_ITEMS and _text_columns(signals))


def _text_columns(data: Signals) -> dict[str, tuple[str, ...]]:
    """Of each table of items, the shortest first: a model reads only the start of a long text."""
    found = {}
    for name, given in sorted(data.attributes.items()):
        lengths = {}
        for column in given.table.select(pl.col(pl.String)) if given.side == "item" else ():
            sample = column.drop_nulls().gather_every(len(column) // _SAMPLE + 1)
            is_prose = sample.str.contains(_NOT_A_CODE).sum() > len(sample) / 2
            if is_prose and column.name not in given.rules_only and encoder_for(sample) is Text:
                lengths[column.name] = float(sample.str.len_chars().to_numpy().mean())
        if lengths:
            found[name] = tuple(sorted(sorted(lengths), key=lengths.__getitem__))
    return found


def _texts(table: pl.DataFrame, columns: tuple[str, ...]) -> pl.Series:
    joined = pl.concat_str(columns, separator=". ", ignore_nulls=True).str.strip_chars()
    return table.select(joined.str.head(_LONGEST_TEXT).replace("", None)).to_series()


def _vectors(encoder: TextEncoder, texts: pl.Series, progress: Progress) -> pl.Series:
    """Null where there is no text."""
    vectors = pl.Series(TEXT_VECTOR, encoder.encode(texts.drop_nulls(), progress)).arr.to_list()
    if not texts.null_count():
        return vectors
    place = texts.is_not_null().cum_sum().cast(pl.Int64) - 1
    return vectors.gather(place.set(texts.is_null(), None))


def _with_column(given: Attributes, vectors: pl.Series) -> Attributes:
    return replace(given, table=given.table.with_columns(vectors))
