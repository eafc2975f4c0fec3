"""One run of the ACN study: some methods on one split, each with the settings that validate best."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from borrow.arrays import Mask
from borrow.data.signals import Interactions, Pairs, Side, Signals
from borrow.models.base import Model
from borrow.models.registry import model_type
from borrow.models.training.held_out_ratings import HeldOut
from borrow.papers.acn.models.acn import Acn, AcnNetwork
from borrow.papers.acn.models.base import AspectModel
from borrow.papers.acn.models.documents import Documents, item_documents, padded
from borrow.papers.acn.models.offsets import RatingOffsets, mean_of_others, shrunken_means
from borrow.papers.acn.models.training_set import EncodedReviews, ReviewTrainingSet
from borrow.papers.acn.splits import Cell, Divided, divided
from borrow.papers.common.documents import Texts
from borrow.papers.common.lab import Bench
from borrow.papers.common.scoring import Errors, asked, errors_of, fitted, predicted
from borrow.papers.common.search import as_text, least_rmse
from borrow.papers.common.text_settings import TextSettings

ITEM_MEAN, SOURCE_OFFSET = "item mean", "source offset"

_SHRINKAGES = (1, 2, 4, 8, 16, 32, 64)
_USERS_PROBED = 64

Values = Mapping[str, object]


@dataclass(frozen=True)
class Method:
    model: str
    """A registered model, or one of the two controls."""
    candidates: Sequence[Values] = ({},)
    leaky: bool = False


@dataclass(frozen=True)
class Run:
    cell: Cell
    methods: Mapping[str, Method]
    """Those of one run share their reading of the reviews, so they must agree in their `TextSettings`."""
    vector_file: str = ""
    """A digest of the file of word vectors, whose name alone would not tell a new file from the old."""


@dataclass(frozen=True, eq=False)
class Outcome:
    errors: Errors
    chosen: str
    capsule_length: float | None = None
    capsule_cosine: float | None = None
    """The mean, between two capsules of one user."""


@dataclass(frozen=True, eq=False)
class LeakyTrainingSet(ReviewTrainingSet[Any]):
    """An item's document holds the reviews of the very ratings that are predicted, test ratings too."""

    whole_target: Interactions

    def items(self) -> Texts:
        reviews = self.encoded.corpus.vocabulary.encode(self.whole_target)
        return item_documents(self.whole_target, reviews, self.settings.length)

    def of_pairs(self, name: str, side: Side, chosen: Mask) -> Documents:
        if side == "user":
            return super().of_pairs(name, side, chosen)
        rows, reviews = self.encoded.data.interactions[name], self.encoded.corpus.reviews[name]
        is_target = rows is self.encoded.data.target
        documents = self.items() if is_target else item_documents(rows, reviews, self.settings.length)
        return Documents.of_owners([documents], rows.pairs.item[chosen])


def split_of(bench: Bench, cell: Cell) -> Divided:
    return divided(bench.data, cell, bench.context(cell.repeat).random("overlapping users"))


def evaluate_run(bench: Bench, run: Run) -> dict[str, Outcome]:
    split, context = split_of(bench, run.cell), bench.context(run.cell.repeat)
    held_out = split.validation
    assert held_out.rating is not None
    held = HeldOut(np.zeros(0, np.bool_), held_out.user, held_out.item, None, held_out.rating)

    @cache
    def encoded(reading: TextSettings) -> EncodedReviews:
        return EncodedReviews.of(split.train, reading)

    def fit(method: Method, values: Values) -> Model[Any, Any]:
        kind = model_type(method.model)
        if not issubclass(kind, AspectModel):
            return fitted(method.model, values, split.train, context)
        settings = kind.settings_type().parse(method.model, values)
        reading = TextSettings(**settings.model_dump(include=set(TextSettings.model_fields)))
        parts = encoded(reading), kind.network_type, settings
        return kind.trained_on(
            LeakyTrainingSet(*parts, split.whole_target) if method.leaky else ReviewTrainingSet(*parts),
            held,
            context,
        )

    def outcome(method: Method) -> Outcome:
        if method.model in (ITEM_MEAN, SOURCE_OFFSET):
            return _control(method.model, split)
        model, values = least_rmse(partial(fit, method), method.candidates, held_out)
        varied = {
            key: value
            for key, value in values.items()
            if any(value != other[key] for other in method.candidates)
        }
        return Outcome(
            errors_of(split.test, predicted(model, split.test)), as_text(varied), *_capsules(model, held_out)
        )

    return {name: outcome(method) for name, method in run.methods.items()}


def _control(name: str, split: Divided) -> Outcome:
    """The item's shrunken mean, to which the second control adds how generous the user is in the sources."""
    offsets = RatingOffsets.of(split.train.target)
    if name == ITEM_MEAN:
        return Outcome(errors_of(split.test, offsets.on_scale(offsets.expected(split.test.item))), "")
    user, left = (np.concatenate(column) for column in zip(*_departures(split.train), strict=True))

    def errors(shrinkage: float, pairs: Pairs) -> Errors:
        generosity = offsets.deviation * shrunken_means(user, left, shrinkage, split.train.n_users)
        return errors_of(pairs, offsets.on_scale(offsets.expected(pairs.item) + generosity[pairs.user]))

    best = min(_SHRINKAGES, key=lambda shrinkage: errors(shrinkage, split.validation)["rmse"])
    return Outcome(errors(best, split.test), as_text({"shrinkage": best}))


def _departures(train: Signals) -> Iterable[tuple[Any, Any]]:
    """Each source's users, and how far their ratings are above the others', in standard deviations."""
    for rows in train.interactions.values():
        if rows is not train.target:
            offsets, pairs = RatingOffsets.of(rows), rows.pairs
            assert pairs.rating is not None
            centred = pairs.rating - offsets.mean
            yield (
                pairs.user,
                (centred - mean_of_others(pairs.item, centred, offsets.item_shrinkage)) / offsets.deviation,
            )


def _capsules(model: Model[Any, Any], pairs: Pairs) -> tuple[float, float] | tuple[()]:
    """The mean length of some users' capsules, and the mean cosine between two of one user's."""
    if not isinstance(model, Acn) or not model.state.weights or (count := model.settings.aspects) < 2:
        return ()
    assert isinstance(model.network, AcnNetwork)
    queries, _ = asked(model.data, pairs)
    words = padded(model.documents(queries[:_USERS_PROBED]))[:, 0]
    if not words.any():
        return ()
    capsules = model.network.capsules("forward_user", words[words.any(axis=1)])
    lengths = np.linalg.norm(capsules, axis=-1, keepdims=True)
    directions = capsules / np.maximum(lengths, 1e-12)
    return float(lengths.mean()), float(((directions @ directions.mT).mean() * count - 1) / (count - 1))
