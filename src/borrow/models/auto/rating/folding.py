"""Placing users by their history in every signal, whether or not the sampler saw them."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from borrow.arrays import NONE, Indices, Mask, SparseRows, Times, offsets, owners, stacked
from borrow.data.signals import Interactions, Signals
from borrow.execution import Executor
from borrow.features.blocks import link_block, mutual
from borrow.features.encoders import REVIEWS
from borrow.features.samples import attributes_of
from borrow.features.topics import Writings
from borrow.models.auto.rating.drift import Drift
from borrow.models.auto.rating.observations import Ratings, ratings_in
from borrow.models.auto.rating.placing import Said, Space
from borrow.models.auto.rating.posterior import Posterior, Users
from borrow.models.auto.rating.recipe import Recipe, dense_rows, history_of, name_of, touched
from borrow.models.auto.rating.tasks import balanced
from borrow.models.queries import Queries

_USUAL_PAIRS = 2000
_RATINGS_IN_A_TASK = 200_000
_WORK_OF_A_USER = 20  # in ratings


def needs_folding(queries: Queries) -> Mask:
    """The queries that say something which the stored factors do not."""
    says = np.zeros(len(queries), np.bool_)
    signals: list[Interactions | SparseRows] = [*queries.history.values(), *queries.links.values()]
    for indptr in (rows.indptr for rows in signals):
        says |= indptr[1:] > indptr[:-1]
    for given in queries.attributes.values():
        says[given.index] = True
    says &= queries.user == NONE
    return says if queries.fresh is None else says | queries.fresh


class Folder:
    """For posteriors whose items are those of `data`."""

    def __init__(self, posteriors: Sequence[Posterior], recipe: Recipe, data: Signals) -> None:
        self._posteriors, self._recipe, self._data = posteriors, recipe, data
        user, item = usual_pairs(data.target)
        self._spaces = [Space(each.users, user, each.items.vectors[item]) for each in posteriors]
        self._blocks = {name for each in posteriors for name in each.users.weights}

    def fold(self, queries: Queries, chosen: Indices, executor: Executor) -> list[Users]:
        """For each posterior, the users of the `chosen` queries, of which there is at least one."""
        if len(queries) == 1:
            return self._fold(queries, chosen, queries.history)
        work = sum(np.diff(rows.indptr)[chosen] for rows in queries.history.values()) + _WORK_OF_A_USER

        def fold(part: slice) -> list[Users]:
            history = {name: rows.of_users(chosen[part]) for name, rows in queries.history.items()}
            return self._fold(queries, chosen[part], history)

        parts = executor.map(fold, balanced(offsets(np.asarray(work)), _RATINGS_IN_A_TASK))
        return [first.followed_by(others) for first, *others in zip(*parts, strict=True)]

    def _fold(self, queries: Queries, chosen: Indices, history: Mapping[str, Interactions]) -> list[Users]:
        features = self._given(queries, chosen) | self._described_by(history)
        rated = [each for each in ratings_in(history) if len(each.item)]
        placed = []
        for posterior, space in zip(self._posteriors, self._spaces, strict=True):
            said = [_said(posterior, each) for each in rated if each.signal in posterior.likelihoods]
            placed.append(space.place(features, len(chosen), said, posterior.everyone.drifts))
        return placed

    def _given(self, queries: Queries, chosen: Indices) -> dict[str, SparseRows]:
        """Attributes and links. Those of a query stand in for its user's stored ones."""
        data, encoders, user = self._data, self._recipe.users, queries.user[chosen]
        features: dict[str, SparseRows] = {}
        if queries.attributes:
            blocks = encoders.attribute_blocks(attributes_of(queries.attributes, chosen), len(chosen))
            features = {name_of(block): block.matrix for block in blocks}
        for name, stored in self._attributes.items() if (user != NONE).any() else ():
            features[name] = _unless_given(stored.take(user), features.get(name))
        for signal, stored in self._neighbours.items():
            given = queries.links[signal].take(chosen) if signal in queries.links else None
            block = link_block(signal, _unless_given(stored.take(user), given), user, data.n_users)
            features[name_of(block)] = block.matrix
        return features

    def _described_by(self, history: Mapping[str, Interactions]) -> dict[str, SparseRows]:
        features = {
            history_of(name): touched(rows.pairs, self._recipe.most_touched)
            for name, rows in history.items()
            if len(rows) and history_of(name) in self._blocks
        }
        topics = self._recipe.user_topics
        if topics is not None and any(len(rows) and rows.text is not None for rows in history.values()):
            features[REVIEWS] = dense_rows(topics.encode(Writings.of(history, "user", topics.standards)))
        return features

    @cached_property
    def _attributes(self) -> dict[str, SparseRows]:
        blocks = self._recipe.users.attribute_blocks(self._data.attributes, self._data.n_users)
        return {name_of(block): block.matrix for block in blocks}

    @cached_property
    def _neighbours(self) -> dict[str, SparseRows]:
        return {name: mutual(links) for name, links in self._data.links.items() if links.side == "user"}


def _said(posterior: Posterior, rated: Ratings) -> Said:
    likelihood, items = posterior.likelihoods[rated.signal], posterior.item_sides[rated.domain]
    said = Said(likelihood, owners(rated.indptr), items, rated.item, likelihood.scale.marks(rated.rating))
    return in_time(said, posterior.drifts, True, rated.time) if rated.signal == posterior.target else said


def in_time(said: Said, drifts: Sequence[Drift], of_users: bool, time: Times | None) -> Said:
    """The target's ratings with their partners' paths. Without times, every path is only noise."""
    if time is None:
        return said._replace(wander=sum(drift.variance for drift in drifts))
    known = [drift.at(said.partner, time) for drift in drifts if drift.of_users != of_users]
    return said._replace(
        time=time, drift=sum(mean for mean, _ in known), wander=sum(left for _, left in known)
    )


def usual_pairs(rows: Interactions) -> tuple[Indices, Indices]:
    """The users and the items of some evenly spaced rows."""
    chosen = np.arange(0, len(rows), max(1, len(rows) // _USUAL_PAIRS))
    return (rows.indptr.searchsorted(chosen, side="right") - 1).astype(np.int32), rows.item[chosen]


def _unless_given(stored: SparseRows, given: SparseRows | None) -> SparseRows:
    if given is None:
        return stored
    rows = np.arange(stored.n_rows) + stored.n_rows * (np.diff(given.indptr) > 0)
    return stacked([stored, given]).take(rows.astype(np.int32))
