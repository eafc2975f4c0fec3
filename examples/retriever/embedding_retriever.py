"""A retriever for `auto`: the nearest neighbours of a user's items in a column of pretrained embeddings."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from borrow.arrays import Floats, Indices
from borrow.models.auto.ranking.retrievers import RETRIEVERS, Input, VectorRetriever
from borrow.models.auto.ranking.training_data import TrainingData


@dataclass(eq=False, kw_only=True)
class Embedding(VectorRetriever):
    """The base class searches, gives the re-ranker cosines, explains, checks a file and updates."""

    name = "embedding"
    describes = "item"

    @classmethod
    def fit(cls, train: TrainingData) -> list[Self]:
        """One retriever for each item column of vectors."""
        # The query is the sum of the vectors of all that a user touched. A weight makes it propose.
        inputs = (Input("pooled", weight=1.0),)
        return [
            cls(
                part=f"{signal} {column.name}",
                inputs=inputs,
                vectors=unit_vectors(column, attributes.index, train.n_items),
            )
            for signal, attributes in train.data.attributes.items()
            for column in attributes.table.drop(attributes.rules_only)
            if attributes.side == "item" and column.dtype == pl.List(pl.Float32)
        ]


def unit_vectors(column: pl.Series, items: Indices, n_items: int) -> Floats:
    """A row for every item of the catalogue: zeros for one that has no embedding."""
    given = column.drop_nulls()
    vectors = np.zeros((n_items, len(given[0])), np.float32)
    vectors[items[column.is_not_null().to_numpy()]] = given.list.to_array(vectors.shape[1]).to_numpy()
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


RETRIEVERS.append(Embedding)
