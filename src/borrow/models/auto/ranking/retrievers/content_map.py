"""A learned map from an item's description to who takes it, by reduced-rank regression.

With items' features F and users' rows R, it keeps the directions of F along which users' sums RF differ
most, relative to how much items do. Two items are then close if the same people take what is described like
them, whether or not either has a row.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from borrow.arrays import Floats, Indices, Mask, SparseRows, check_indices, check_shape, owners, require
from borrow.data.parsing.attributes import VECTOR
from borrow.data.signals import Signals
from borrow.features.columns import Vector
from borrow.features.embeddings import MOST_TO_FIT, Embeddings, ridge_whitening, unit_rows
from borrow.features.encoders import attributes_of
from borrow.features.feature_encoder import FeatureEncoder
from borrow.features.svd import randomised_svd
from borrow.kernels.dense import times_dense
from borrow.kernels.patches import column_counts
from borrow.kernels.rows import union
from borrow.models.auto.ranking.history import History
from borrow.models.auto.ranking.knn import SHRINK, rarity
from borrow.models.auto.ranking.retrievers.base import Input, by_order, check_range
from borrow.models.auto.ranking.retrievers.vector import VectorRetriever
from borrow.models.auto.ranking.sharded_matrix import user_weights
from borrow.models.auto.ranking.sources import Sources
from borrow.models.auto.ranking.training_data import TrainingData
from borrow.models.auto.ranking.update import Update
from borrow.models.queries import Eligible, best_of

_FEWEST_DIMENSIONS = 32
_MOST_CELLS = 1 << 24
_FEW_USERS = 3
_MOST_SEARCHED = 4_096
_OF_CANDIDATES = 12


@dataclass(eq=False, kw_only=True)
class ContentMap(VectorRetriever):
    """It scores every candidate, and proposes only items with too few rows for item-kNN to reach."""

    describes = "item"
    scores_are_features = False

    projection: Floats
    """From features to `vectors`, before those are scaled."""
    cold: Indices
    """The items that it may propose, those that an update brought first."""
    n_new: int = 0
    """How many of them have no rows. Those come before the others."""

    @abstractmethod
    def mapped(self, data: Signals, items: Indices) -> Floats:
        """The features of some items, times `projection`."""

    def retrieve(self, history: History, eligible: Eligible, n: int) -> list[SparseRows]:
        pool = self.cold
        if np.count_nonzero(eligible.allowed) > len(pool) + n:
            # Known items will take most places, and the rest are for those that nothing else can reach.
            pool, n = pool[: self.n_new], -(-n // _OF_CANDIDATES)
        items = pool[:_MOST_SEARCHED]
        vectors = self._first_cold[: len(items)]
        if len(items) < len(pool) and eligible.allowed[items].mean() < 0.5:
            items = pool[eligible.allowed[pool]][:_MOST_SEARCHED]
            vectors = self.vectors[items]
        nothing = union([], len(history))
        if not len(items):
            return [nothing] * len(self.proposing)
        # A user's own items are barred later, with every other retriever's.
        among, found = Eligible(eligible.exclude, eligible.allowed[items], nothing), []
        for each in self.proposing:
            sums = unit_rows(times_dense(history.weights(each.weighting), self.vectors))
            best = best_of(lambda block, sums=sums: sums[block] @ vectors.T, among, n).positive()  # type: ignore[misc]
            found.append(best._replace(indices=items[best.indices]))
        return found

    def redescribed(self, update: Update) -> Mask:
        """The items to map again, among them every new one."""
        return update.redescribed

    def update(self, update: Update) -> Self:
        items = np.flatnonzero(self.redescribed(update)).astype(np.int32)
        vectors = self.vectors
        if len(items):
            vectors = np.pad(vectors, ((0, update.data.n_items - len(vectors)), (0, 0)))
            vectors[items] = unit_rows(self.mapped(update.data, items))
        added = np.arange(len(self.vectors), len(vectors), dtype=np.int32)
        cold = np.concatenate([added, self.cold])
        users = update.total("users", _users)
        new = cold[users[cold] == 0]
        cold = np.concatenate([new, cold[(users[cold] > 0) & (users[cold] < _FEW_USERS)]])
        return replace(self, vectors=vectors, cold=cold, n_new=len(new))

    def check(self, data: Signals, sources: Sources) -> None:
        super().check(data, sources)
        require(all(each.source == 0 for each in self.inputs), "a content map reads another source")
        check_shape(self.cold, self.cold.size)
        check_indices(self.cold, data.n_items)
        require(0 <= self.n_new <= len(self.cold), "too many items are new")
        check_range(self.projection)

    @cached_property
    def _first_cold(self) -> Floats:
        return self.vectors[self.cold[:_MOST_SEARCHED]]


@dataclass(eq=False, kw_only=True)
class AttributeMap(ContentMap):
    """From words, categories and numbers."""

    name = "attribute-map"

    encoder: FeatureEncoder

    @classmethod
    def fit(cls, train: TrainingData) -> list[Self]:
        encoder = train.feature_encoder("item").of_attributes()
        if not encoder.parts:
            return []
        features = encoder.joined(train.item_blocks.values(), train.n_items).to_scipy(encoder.n_columns)
        scale = np.asarray(
            (features.power(2).T @ (train.pooled.column_sums > 0) + SHRINK) ** -0.5, np.float32
        )
        features = features.multiply(scale).tocsr()
        weight = rarity(train.pooled)[:, None]

        def gram(right: Floats) -> Floats:
            return np.asarray(
                features.T @ (weight * train.pooled.gram_times(weight * (features @ right), True))
            )

        directions, weights = _directions(train, gram, encoder.n_columns, cls.name)
        # Words that occur together are still correlated, which a ridge regression undoes.
        sample = features[:: train.n_items // MOST_TO_FIT + 1] @ directions
        directions = directions @ ridge_whitening(sample) * weights
        return [
            cls(
                inputs=_inputs(train),
                vectors=unit_rows(features @ directions),
                projection=directions * scale[:, None],
                cold=train.once(_cold),
                n_new=int(np.count_nonzero(train.pooled.column_sums == 0)),
                encoder=encoder,
            )
        ]

    def mapped(self, data: Signals, items: Indices) -> Floats:
        tables = attributes_of(data.attributes, items, "item")
        features = self.encoder.joined(self.encoder.encoders.attribute_blocks(tables, len(items)), len(items))
        return np.asarray(features.to_scipy(self.encoder.n_columns) @ self.projection)

    def check(self, data: Signals, sources: Sources) -> None:
        super().check(data, sources)
        self.encoder.check("item", data)
        check_shape(self.projection, self.encoder.n_columns, self.vectors.shape[1])


@dataclass(eq=False, kw_only=True)
class DenseMap(ContentMap):
    """From embeddings, at their full width."""

    mean: Floats

    @abstractmethod
    def embedded(self, data: Signals, items: Indices) -> Embeddings:
        """Of some items, which become numbers 0, 1, 2 and so on."""

    @classmethod
    def of(cls, train: TrainingData, given: Embeddings, **fields: Any) -> Self:
        mean, white = given.whitening
        sums = given.sums(mean, _some_users(train, _MOST_CELLS // len(white)))
        directions, weights = _directions(
            train, lambda right: white.T @ (sums.T @ (sums @ (white @ right))), len(white), cls.name
        )
        projection = white @ directions * weights
        return cls(
            inputs=_inputs(train),
            vectors=unit_rows(given.times(mean, projection)),
            projection=projection,
            cold=train.once(_cold),
            n_new=int(np.count_nonzero(train.pooled.column_sums == 0)),
            mean=mean,
            **fields,
        )

    def mapped(self, data: Signals, items: Indices) -> Floats:
        return self.embedded(data, items).times(self.mean, self.projection)

    def check(self, data: Signals, sources: Sources) -> None:
        super().check(data, sources)
        check_shape(self.mean, self.mean.size)
        check_shape(self.projection, len(self.mean), self.vectors.shape[1])
        check_range(self.mean)


@dataclass(eq=False, kw_only=True)
class EmbeddingMap(DenseMap):
    """From one column of embeddings."""

    name = "embedding-map"

    signal: str
    column: str

    @classmethod
    def fit(cls, train: TrainingData) -> list[Self]:
        return [cls._of_column(train, *each) for each in embedding_columns(train)]

    @classmethod
    def _of_column(cls, train: TrainingData, signal: str, column: str) -> Self:
        given = train.once_a_fit(embeddings, signal, column)
        return cls.of(train, given, part=f"{signal}/{column}", signal=signal, column=column)

    def embedded(self, data: Signals, items: Indices) -> Embeddings:
        given = attributes_of(data.attributes, items, "item")[self.signal]
        return Embeddings.of(given, self.column, len(items))

    def check(self, data: Signals, sources: Sources) -> None:
        super().check(data, sources)
        require_embeddings(data, self.signal, self.column)


def embedding_columns(train: TrainingData) -> list[tuple[str, str]]:
    """Each with its signal first."""
    encoders = train.feature_encoder("item").encoders.attributes
    return [(each.signal, each.name) for each in encoders if each.kind == Vector.kind]


def require_embeddings(data: Signals, signal: str, column: str) -> None:
    given = data.attributes[signal]
    require(given.side == "item" and given.table.schema.get(column) == VECTOR, "embeddings are missing")


def embeddings(train: TrainingData, signal: str, column: str) -> Embeddings:
    return Embeddings.of(train.data.attributes[signal], column, train.n_items)


def _some_users(train: TrainingData, most: int) -> SparseRows:
    """Rows of R, weighted. An embedding has so few features that a sample of users gives their covariance."""
    rows = train.sample.rows_of(train.pooled.parts)
    users = np.flatnonzero(np.diff(rows.indptr)).astype(np.int32)
    rows = rows.take(users[:: len(users) // most + 1])
    weights = user_weights(rows, rows)[owners(rows.indptr)] * rarity(train.pooled)[rows.indices]
    return rows._replace(values=rows.values * weights)


def _directions(
    train: TrainingData, gram: Callable[[Floats], Floats], n_features: int, name: str
) -> tuple[Floats, Floats]:
    """The leading right singular vectors of RF, in which busy users and popular items count for less.

    Also a weight for each. Where few features leave few directions to drop, the weak ones are damped instead.
    """
    count = max(_FEWEST_DIMENSIONS, min(2 * train.budget.dimensions, _MOST_CELLS // train.n_items))
    rng = train.context.random(name)
    values, directions = randomised_svd(gram, n_features, count, rng, iterations=2, oversampling=0)
    return directions, (values / (values[0] + np.float32(1e-12))) ** np.float32(len(values) / n_features) ** 2


def _inputs(train: TrainingData) -> tuple[Input, ...]:
    return (Input("pooled", weight=1.0), *by_order(train, "latest", weight=0.0))


def _cold(train: TrainingData) -> Indices:
    users = train.pooled.column_sums
    return np.argsort(users, kind="stable")[: np.count_nonzero(users < _FEW_USERS)].astype(np.int32)


def _users(history: History) -> Floats:
    return column_counts(history.weights("pooled").indices, history.rows[0].n_items)
