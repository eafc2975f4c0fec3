"""Candidate generation: every retriever's proposals for a batch of queries, and their features."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from borrow._utils.execution import Progress, no_progress
from borrow.arrays import NONE, Floats, Indices, Mask, Offsets, SparseRows, offsets, require
from borrow.data.signals import Side, Signals
from borrow.kernels.matrices import identity, row_range
from borrow.kernels.retrieval import MOST_PINNED, retrieve
from borrow.kernels.rows import union
from borrow.kernels.selection import fill_in_order
from borrow.models.auto.ranking.history import History
from borrow.models.auto.ranking.item_counts import ItemCounts
from borrow.models.auto.ranking.retrievers import RETRIEVERS, Candidates, Retriever, SparseRetriever
from borrow.models.auto.ranking.retrievers.base import check_range
from borrow.models.auto.ranking.retrievers.item_knn import TargetKnn
from borrow.models.auto.ranking.retrievers.trending import Trending
from borrow.models.auto.ranking.sources import Sources
from borrow.models.auto.ranking.training_data import TrainingData
from borrow.models.auto.ranking.update import Update
from borrow.models.queries import Eligible, Queries

RETRIEVAL_SCORE = "retrieval score"
"""The feature by which the candidates were chosen."""
_PINNED = 2.0**45


class _Stack(NamedTuple):
    """The retrievers as the kernel takes them."""

    matrices: SparseRows
    """One below another. The last is the identity, for retrievers that score items themselves."""
    first_row: Offsets
    weights: Floats
    """Like `first_row`, one for each proposing input."""
    columns: dict[str, int]
    own_columns: list[tuple[Retriever, slice]]
    unused_columns: list[int]


@dataclass(frozen=True, eq=False)
class CandidateGenerator:
    sources: Sources
    retrievers: tuple[Retriever, ...]
    totals: ItemCounts = field(default_factory=dict)
    """What an update would otherwise count from all rows."""

    @classmethod
    def fit(cls, train: TrainingData, progress: Progress = no_progress) -> Self:
        retrievers: list[Retriever] = []
        for done, kind in enumerate(RETRIEVERS):
            progress(kind.name, done, len(RETRIEVERS))
            retrievers += kind.fit(train)
        return cls(train.sources, tuple(retrievers), train.totals)

    def updated(self, update: Update) -> Self:
        """Side by side, but each after those that it builds on."""
        waiting, done = list(self.retrievers), dict[str, Retriever]()
        while waiting:
            ready = [
                each for each in waiting if not any(isinstance(other, each.builds_on) for other in waiting)
            ]
            # One of each kind first, as the others of a kind wait for the work that it shares with them.
            firsts = list({type(each): each for each in reversed(ready)}.values())
            ready.sort(key=firsts.__contains__, reverse=True)
            for each in update.context.executor.map(lambda each: each.update(update), ready):
                done[each.label] = each
                update.context.progress("Updating the retrievers", len(done), len(self.retrievers))
                if isinstance(each, SparseRetriever):
                    update.matrices[each.label] = each.matrix
            waiting = [each for each in waiting if each not in ready]
        totals = dict(sorted(update.totals.items()))  # in whatever order the threads came to them
        return replace(self, retrievers=tuple(done[each.label] for each in self.retrievers), totals=totals)

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(self._stack.columns)

    @property
    def priors(self) -> dict[str, float]:
        return {name: weight for each in self.retrievers for name, weight in each.priors.items()}

    def candidates(
        self,
        queries: Queries,
        eligible: Eligible,
        count: int,
        fillers: Indices | None = None,
        undescribed: Side | None = None,
        given: Indices | None = None,
        only_given: bool = False,
    ) -> Candidates:
        """`count` eligible items for each query, ending in `NONE` if there are fewer.

        What no retriever reaches is taken from `fillers`, by default the trending items. The attributes,
        links and reviews of the side `undescribed` are passed over. A row of `given` items follows.
        """
        history, stack, weights = History(self.sources, queries), self._stack, []
        for each in self.retrievers:
            if undescribed is not None and each.describes == undescribed:
                weights += [union([], len(queries))] * len(each.proposing)
            elif isinstance(each, SparseRetriever):
                weights += each.query_weights(history)
            else:
                weights += each.retrieve(history, eligible, count)

        items = np.full((len(queries), 0 if only_given else count), NONE, np.int32)
        if given is not None:
            items = np.hstack([items, np.maximum(given, 0)])
        features = np.zeros((*items.shape, len(stack.columns)), np.float32)
        allowed, barred = eligible.allowed, eligible.barred
        priorities: Mask | Floats = allowed
        if (pinned := eligible.pinned) is not None:
            # The first input reaches them through the identity, scoring 0. Their priority is scaled up.
            identity_rows = pinned[:MOST_PINNED] + int(
                stack.matrices.n_rows - len(allowed) - stack.first_row[0]
            )
            reached = SparseRows.of_lists(np.tile(identity_rows, (len(queries), 1)))
            weights[0] = union([weights[0], reached._replace(values=0 * reached.values)], len(queries))
            priorities = allowed.astype(np.float32)
            priorities[pinned] *= _PINNED**2
        retrieve(
            _stacked(weights),
            stack.matrices,
            stack.first_row,
            stack.weights,
            priorities,  # type: ignore[arg-type]
            barred,
            items,
            features,
        )
        if pinned is not None:
            features[np.isin(items, pinned), 0] /= _PINNED
        if given is None and NONE in items[:, -1].tolist():
            fill_in_order(self._trending.order if fillers is None else fillers, allowed, barred, items)
        for column in stack.unused_columns:
            features[..., column] = 0
        found = Candidates(items, features, stack.columns)
        for each, columns in stack.own_columns:
            if undescribed is None or each.describes != undescribed:
                features[..., columns] = each.features(history, found)
        return found

    def attribution(self, queries: Queries, domain: str | None, own: SparseRows, items: Indices) -> Floats:
        history = History(self.sources, queries)
        added = np.zeros((len(own.indices), items.shape[1]), np.float32)
        for each in self.retrievers:
            each.attribute(history, domain, own, items, added)
        return added

    def check(self, data: Signals) -> None:
        require(bool(self.sources) and self.sources[0].signal == data.target_name, "the target is no source")
        check_range([source.weight for source in self.sources], 0)
        for sums in self.totals.values():
            check_range(sums, 0)
        for source in self.sources:
            own, *alike = (data.interactions[name] for name in source.signals)
            require(source.in_catalogue == (own.domain is None), "domains differ")
            same = (rows.domain == own.domain and [*rows.columns()] == [*own.columns()] for rows in alike)
            require(all(same), "merged signals differ")
        kinds = {type(each) for each in self.retrievers}
        needed = {Trending, *(kind for each in self.retrievers for kind in each.builds_on)} - {TargetKnn}
        require(needed <= kinds, "a retriever is missing")
        require(
            len({each.label for each in self.retrievers}) == len(self.retrievers), "a retriever is repeated"
        )
        for each in self.retrievers:
            each.check(data, self.sources)
        require(len(set(names := list(self._names()))) == len(names), "a feature is repeated")

    @cached_property
    def _trending(self) -> Trending:
        return next(each for each in self.retrievers if isinstance(each, Trending))

    def _names(self) -> Iterable[str]:
        """In the order in which the kernel, and then each retriever, writes them."""
        yield RETRIEVAL_SCORE
        for form in ("share", "score"):
            for each in self.retrievers:
                yield from (f"{each.input_name(own, self.sources)}, {form}" for own in each.proposing)
        for each in self.retrievers:
            yield from each.feature_names(self.sources)

    @cached_property
    def _stack(self) -> _Stack:
        sparse = [each for each in self.retrievers if isinstance(each, SparseRetriever)]
        matrices, starts = _gathered(sparse, identity(len(self._trending.order)))
        start_of = dict(zip(sparse, starts, strict=False))
        inputs = [(each, own.weight) for each in self.retrievers for own in each.proposing]
        others = sum(weight for each, weight in inputs if not each.dominant)
        own_columns, column = [], 1 + 2 * len(inputs)
        for each in self.retrievers:
            if width := len(each.feature_names(self.sources)):
                own_columns.append((each, slice(column, column := column + width)))
        return _Stack(
            matrices,
            np.array([start_of.get(each, starts[-1]) for each, _ in inputs], np.int64),  # type: ignore[call-overload]
            np.array([weight * (others if each.dominant else 1) for each, weight in inputs], np.float32),
            {name: at for at, name in enumerate(self._names())},
            own_columns,
            [1 + at for at, (each, _) in enumerate(2 * inputs) if not each.scores_are_features],
        )


def _gathered(retrievers: list[SparseRetriever], last: SparseRows) -> tuple[SparseRows, list[int]]:
    """The stacked matrices and each one's first row. Each retriever is left a view, so none is held twice."""
    lengths = [np.diff(each.matrix.indptr) for each in retrievers] + [np.diff(last.indptr)]
    indptr, starts = offsets(np.concatenate(lengths)), [0, *accumulate(map(len, lengths))]
    stack = SparseRows(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32))
    for at, each in enumerate([*retrievers, None]):
        view, matrix = row_range(stack, starts[at], starts[at + 1]), last if each is None else each.matrix
        view.indices[:], view.values[:] = matrix.indices, matrix.values
        if each is not None:
            each.matrix = matrix._replace(indices=view.indices, values=view.values)
    return stack, starts[:-1]


def _stacked(matrices: list[SparseRows]) -> SparseRows:
    """As `arrays.stacked` for matrices with the same rows, in a few calls however many they are."""
    indptr, indices, values = zip(*matrices, strict=True)
    if len(indptr[0]) == 2:  # one query
        ends = np.array([0, *accumulate(map(len, indices))])
    else:
        ends = offsets(np.diff(indptr).ravel())
    return SparseRows(ends, np.concatenate(indices), np.concatenate(values))
