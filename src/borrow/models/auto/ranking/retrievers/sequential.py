"""First-order Markov chains over items: what comes next, soon after and just before."""

from dataclasses import dataclass
from typing import Self

from borrow.arrays import Mask, SparseRows, present, require
from borrow.data.signals import Signals
from borrow.kernels.matrices import only_rows
from borrow.models.auto.ranking.knn import KnnBuilder
from borrow.models.auto.ranking.retrievers.base import by_order
from borrow.models.auto.ranking.retrievers.content import ContentKnn, content_knn, sparse_encoder
from borrow.models.auto.ranking.retrievers.sparse import SparseRetriever
from borrow.models.auto.ranking.sources import Sources
from borrow.models.auto.ranking.training_data import TrainingData
from borrow.models.auto.ranking.transitions import Lookahead, transitions, transitions_patch
from borrow.models.auto.ranking.update import Update
from borrow.models.timeline import is_ordered

_KINDS = {
    "next": (Lookahead(1), ("last",)),
    "just after": (Lookahead(3), ()),  # the only one at the quick effort
    "soon after": (Lookahead(8), ("last", "last few", "recent")),
    "soon before": (Lookahead(8, direction=-1), ("last", "last few")),
    "to target": (Lookahead(10, to_target=True), ("last few",)),
}
_BOTH_WAYS = ("soon after", "soon before")
_FIRST_HOPS = 16
_ALIKE = 10
_WEIGHT = 0.5


@dataclass(eq=False, kw_only=True)
class Transitions(SparseRetriever):
    """`to target` is for several behaviours: what is bought after this view."""

    name = "transitions"

    @classmethod
    def fit(cls, train: TrainingData) -> list[Self]:
        if not is_ordered(train.data.target):
            return []
        if not train.budget.regressors:
            (matrix,) = transitions(train, [_KINDS["just after"][0]]).values()
            return [cls(part="just after", inputs=by_order(train, "last few"), matrix=matrix)]
        return [
            cls(part=part, inputs=by_order(train, *_KINDS[part][1], weight=_WEIGHT), matrix=matrix)
            for part, matrix in train.once(_by_kind).items()
        ]

    def update(self, update: Update) -> Self:
        return self.patched(transitions_patch(update, self.matrix, _KINDS[self.part][0]))

    def check(self, data: Signals, sources: Sources) -> None:
        super().check(data, sources)
        require(self.part in _KINDS and is_ordered(data.target), "a kind of transition is unknown")


@dataclass(eq=False, kw_only=True)
class TwoHopTransitions(SparseRetriever):
    """What comes soon after an item's neighbours in time, for items whose own counts are thin."""

    name = "two-hop transitions"
    builds_on = (Transitions,)

    @classmethod
    def fit(cls, train: TrainingData) -> list[Self]:
        if not is_ordered(train.data.target) or not train.budget.regressors:
            return []
        both = [train.once(_by_kind)[part] for part in _BOTH_WAYS]
        return [
            cls(
                inputs=by_order(train, "last", "last few", weight=_WEIGHT),
                matrix=_two_hops(train.builder, both),
            )
        ]

    def update(self, update: Update) -> Self:
        both = [update.matrices[f"{Transitions.name} {part}"] for part in _BOTH_WAYS]
        return self.with_rows(update.stale, _two_hops(update.builder, both, update.stale))


@dataclass(eq=False, kw_only=True)
class ContentTransitions(SparseRetriever):
    """What follows items that are described alike, and what is described like the items that follow."""

    name = "content transitions"
    describes = "item"
    builds_on = (Transitions, ContentKnn)

    @classmethod
    def fit(cls, train: TrainingData) -> list[Self]:
        if (
            not is_ordered(train.data.target)
            or not sparse_encoder(train).parts
            or not train.budget.regressors
        ):
            return []
        both = [train.once(_by_kind)[part] for part in _BOTH_WAYS]
        matrix = _through_content(train.builder, both, train.once(content_knn))
        return [cls(inputs=by_order(train, "last", "last few", weight=_WEIGHT), matrix=matrix)]

    def update(self, update: Update) -> Self:
        both, stale = (
            [update.matrices[f"{Transitions.name} {part}"] for part in _BOTH_WAYS],
            update.stale | update.redescribed,
        )
        return self.with_rows(
            stale, _through_content(update.builder, both, update.matrices[ContentKnn.name], stale)
        )


def _by_kind(train: TrainingData) -> dict[str, SparseRows]:
    several = sum(source.in_catalogue for source in train.sources) > 1
    looks = {
        part: look
        for part, (look, weightings) in _KINDS.items()
        if weightings and (several or not look.to_target)
    }
    matrices = transitions(train, looks.values())
    return {part: matrices[look] for part, look in looks.items()}


def _near(builder: KnnBuilder, both_ways: list[SparseRows], rows: Mask | None) -> SparseRows:
    return builder.summed([only_rows(matrix, rows) for matrix in both_ways])


def _two_hops(builder: KnnBuilder, both_ways: list[SparseRows], rows: Mask | None = None) -> SparseRows:
    first = builder.pruned(near := _near(builder, both_ways, rows), _FIRST_HOPS)
    if rows is not None:
        near = _near(builder, both_ways, present([first.indices], len(rows)))
    return builder.product(first, near, zero_diagonal=True)


def _through_content(
    builder: KnnBuilder, both_ways: list[SparseRows], content: SparseRows, rows: Mask | None = None
) -> SparseRows:
    alike = builder.pruned(content, _ALIKE)
    needed = None if rows is None else rows | present([only_rows(alike, rows).indices], len(rows))
    near = _near(builder, both_ways, needed)
    paths = (alike, near), (near, alike)
    return builder.summed(
        [builder.product(only_rows(first, rows), second, zero_diagonal=True) for first, second in paths]
    )
