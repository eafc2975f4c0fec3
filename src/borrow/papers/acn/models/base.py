"""A model that predicts a rating from the user's reviews and the item's."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from borrow._utils.execution import Executor, Serial, blocks
from borrow.arrays import NONE, Floats, Indices, Offsets, check_shape, require
from borrow.data.signals import Side, Signals
from borrow.models.base import Context, Model, Validation
from borrow.models.baselines.offsets import History, RatingOffsets
from borrow.models.footprint import footprint
from borrow.models.live import Change
from borrow.models.queries import Queries, QueryPairs
from borrow.models.training.early_stopping import Trained, TrainingSet, fit_with_early_stopping
from borrow.models.training.extras import require_torch
from borrow.models.training.held_out_ratings import HeldOut
from borrow.models.training.validators import Predict, RmseValidator, predict_pairs
from borrow.papers.acn.models.documents import (
    Lenders,
    borrowed_reviews,
    item_documents,
    padded,
    user_documents,
)
from borrow.papers.acn.models.network import Maths, Network, SettingsT, zeros
from borrow.papers.acn.models.training_set import (
    EncodedReviews,
    ReviewTrainingSet,
    lenders_of,
    target_offsets,
    user_signals,
    users_in,
)
from borrow.papers.common.documents import Texts, Vocabulary

_HELD_USERS = 0.15
_MOST_HELD_USERS = 5_000
_FEWEST_TO_VALIDATE = 10
_DOCUMENTS_AT_ONCE = 32
_PAIRS_AT_ONCE = 8_192


@dataclass(frozen=True, eq=False)
class AspectState:
    vocabulary: Vocabulary
    weights: dict[str, Floats]
    """Those that the forward flow needs. Empty if there were no reviews to learn from."""
    items: Floats
    """Each item's document as a vector."""
    offsets: RatingOffsets
    item_shift: Floats
    """What training added to each item's offset."""
    scale: float
    """The rating points in one unit of the network's output."""
    epochs: int
    validation: tuple[Validation, ...] = ()

    def check(self, data: Signals) -> None:
        require(data.target.rating is not None, "the target has no ratings")
        self.offsets.check(data)
        check_shape(self.item_shift, data.n_items)
        require(self.items.ndim == 2 and len(self.items) == data.n_items, "some items have no vector")
        words = self.vocabulary.words
        require(
            words.dtype == pl.String and words.drop_nulls().n_unique() == len(words), "a word is not distinct"
        )
        if self.weights:
            vectors = self.weights.get("words", zeros(0))
            require(
                vectors.ndim == 2 and len(vectors) == self.vocabulary.n_indices, "some words have no vector"
            )


class AspectModel(Model[SettingsT, AspectState]):
    """The offsets, plus how well the two documents match. A user is read from the history in the query."""

    tasks = frozenset({"rate"})
    folds_in = True
    network_type: ClassVar[type[Network[Any]]]

    def __init__(self, settings: SettingsT, state: AspectState, data: Signals) -> None:
        if state.weights and settings.text_offsets and "forward_item_offset" not in state.weights:
            # A file of format 2 names none of these settings, and must not take their defaults.
            absent = {"aspect_length", "text_offsets", "source_offsets"} & settings.as_published.keys()
            settings = settings.model_copy(update={name: settings.as_published[name] for name in absent})
        super().__init__(settings, state, data)
        if state.weights:  # their shapes follow from the settings, which `AspectState.check` is not given
            word_size = state.weights["words"].shape[1]
            usual = self.network_type.start(settings, ["forward"], word_size, np.random.default_rng(0))
            require(state.weights.keys() == {"words", *usual}, "the weights are not this network's")
            for name, values in usual.items():
                check_shape(state.weights[name], *values.shape)
            check_shape(state.items, data.n_items, self.network.width)
            require(bool(user_signals(data, self.network_type)), "no signal has reviews")

    @classmethod
    def memory_needed(cls, data: Signals, settings: SettingsT, context: Context) -> int:
        """Each review's words, and a document for each item."""
        texts = [rows.text for rows in data.interactions.values() if rows.text is not None]
        letters = sum(int(text.str.len_bytes().cast(pl.Int64).sum()) for text in texts)
        return footprint(data, per_item=4 * settings.length if letters else 16) + letters

    @classmethod
    def learn_from_reviews(cls, data: Signals, settings: SettingsT, context: Context) -> AspectState:
        require_torch(cls.name)

        def train(training: TrainingSet[RmseValidator]) -> Trained[AspectState, Predict]:
            held = training.validator.held if training.validator else None
            training_set = ReviewTrainingSet(
                EncodedReviews.of(training.data, settings), cls.network_type, settings
            )
            model = cls.trained_on(training_set, held, context)
            # The network is not trained again: the held-out reviews only join their items' documents.
            state = model._state_of(data, np.unique(held.item), context) if held else model.state
            return Trained(state, partial(predict_pairs, model), lambda: state)

        state, validation = fit_with_early_stopping(
            cls.name, train, data, cls._validator, context, stopping="validate", fewest=_FEWEST_TO_VALIDATE
        )
        if not state.weights:
            where = "the target and in another domain" if cls.network_type.crosses_domains else "the target"
            warnings.warn(
                f"{cls.name} found no reviews to learn from, so it predicts from mean ratings alone; "
                f"it needs review text in {where} by the same users, and items with several reviews",
                stacklevel=2,
            )
        return replace(state, validation=validation)

    @classmethod
    def trained_on(
        cls, training_set: ReviewTrainingSet[SettingsT], held: HeldOut | None, context: Context
    ) -> Self:
        """A model that stops early on `held`, whose ratings are not in the training set."""
        encoded, settings, offsets = training_set.encoded, training_set.settings, training_set.offsets
        data, vocabulary = encoded.data, encoded.corpus.vocabulary
        if not (flows := training_set.flows()):
            state = AspectState(vocabulary, {}, zeros(data.n_items, 0), offsets, zeros(data.n_items), 1, 0)
            return cls(settings, state, data)
        require_torch(cls.name)
        from borrow.papers.acn.models.training import train_network

        trained = train_network(
            f"{cls.name.upper()} on {data.target_name}", training_set, flows, held, context
        )
        network = cls.network_type(settings, trained.weights, Maths())
        items = described(network, "item", [training_set.items()], context.executor)
        shift, scale = trained.item_shift * np.float32(offsets.deviation), offsets.deviation
        state = AspectState(vocabulary, trained.weights, items, offsets, shift, scale, trained.epochs)
        return cls(settings, state, data)

    @classmethod
    def _validator(cls, data: Signals, context: Context) -> RmseValidator:
        """Across domains, every target rating of some users, who are then cold."""
        if not cls.network_type.crosses_domains:
            return RmseValidator.of(data, context)
        pairs, rng = data.target.pairs, context.random("held-out ratings")
        assert pairs.rating is not None
        shared = np.flatnonzero(
            users_in(data, user_signals(data, cls.network_type)) & (np.diff(pairs.indptr) > 0)
        )
        users = rng.permutation(shared)[: min(int(_HELD_USERS * len(shared)), _MOST_HELD_USERS)]
        cold = np.isin(pairs.user, users)
        held = HeldOut(cold, pairs.user[cold], pairs.item[cold], None, pairs.rating[cold])
        return RmseValidator(held.hidden_from(data), held, context)

    @property
    def validation(self) -> tuple[Validation, ...]:
        return self.state.validation

    def updated(self, data: Signals, change: Change, context: Context) -> Self:
        """The same network, with the offsets solved and the items' documents read again."""
        every_item = np.arange(data.n_items, dtype=np.int32)
        return type(self)(self.settings, self._state_of(data, every_item, context), data)

    def _state_of(self, data: Signals, changed_items: Indices, context: Context) -> AspectState:
        state, added = self.state, (0, data.n_items - self.data.n_items)
        items = np.pad(state.items, (added, (0, 0)))
        if state.weights:
            rows = data.target.keep(np.isin(data.target.item, changed_items))
            documents = item_documents(rows, state.vocabulary.encode(rows), self.settings.length)
            items[changed_items] = described(
                self.network, "item", [documents.take(changed_items)], context.executor
            )
        offsets = target_offsets(data, self.settings)
        return replace(state, items=items, offsets=offsets, item_shift=np.pad(state.item_shift, added))

    @cached_property
    def network(self) -> Network[SettingsT]:
        return self.network_type(self.settings, self.state.weights, Maths())

    def score_pairs(self, queries: Queries, pairs: QueryPairs) -> Floats:
        users = (
            described(self.network, "user", self.documents(queries), Serial()) if self.state.weights else None
        )
        expected = partial(self._without_user_offset, users)
        return self.state.offsets.predict(queries.history, pairs.query, pairs.item, expected)

    def documents(self, queries: Queries) -> tuple[Texts, ...]:
        """What the network reads of each query's user."""
        encode, borrowed = self.state.vocabulary.encode, None
        history = {name: queries.history[name] for name in user_signals(self.data, self.network_type)}
        if self.network.borrows_reviews(self.settings):
            stored = self.data.interactions
            borrowed = borrowed_reviews(
                history, queries.user, self._lenders, lambda name, rows: encode(stored[name], rows)
            )
        reviews = {name: encode(rows) for name, rows in history.items()}
        return user_documents(history, reviews, self.settings.length, borrowed)

    @cached_property
    def _lenders(self) -> dict[str, Lenders]:
        return lenders_of(self.data, user_signals(self.data, self.network_type), [self.data.target_name])

    def _without_user_offset(
        self, users: Floats | None, history: History, query: Indices, item: Indices
    ) -> Floats:
        state, known = self.state, np.flatnonzero(item != NONE)
        ratings = state.offsets.expected(history, query, item)
        ratings[known] += state.item_shift[item[known]]
        if users is not None:
            for block in blocks(len(known), _PAIRS_AT_ONCE):
                pair = known[block]
                ratings[pair] += state.scale * self.network.score(users[query[pair]], state.items[item[pair]])
        return ratings


def described(network: Network[Any], side: Side, documents: Sequence[Texts], executor: Executor) -> Floats:
    """The forward flow's vector for each owner. Documents of like length are read together."""
    lengths = documents[0].lengths
    order = np.argsort(lengths, kind="stable")[np.count_nonzero(lengths == 0) :]
    groups = [order[block] for block in blocks(len(order), _DOCUMENTS_AT_ONCE)]

    def describe(group: Offsets) -> Floats:
        return np.asarray(network.describe("forward", side, padded([part.take(group) for part in documents])))

    vectors = np.zeros((len(lengths), network.width), np.float32)
    for group, found in zip(groups, executor.map(describe, groups), strict=True):
        vectors[group] = found
    return vectors
