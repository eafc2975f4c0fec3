"""From queries to lists: the model's for users of whom it knows something, and a fallback for the rest."""

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from borrow._utils.execution import blocks
from borrow.arrays import NONE, Indices, Mask, SparseRows
from borrow.data.signals import Signals
from borrow.errors import SettingError
from borrow.kernels.rows import union
from borrow.models.base import Context, Model
from borrow.models.baselines.heuristics import Popular, Trending, TrendSettings
from borrow.models.queries import Eligible, Lists, Queries, Relation
from borrow.models.settings import Settings
from borrow.recommender.lists.limits import Limits
from borrow.rules.base import Users

if TYPE_CHECKING:
    from borrow.models.similarity import Similarity

SOURCES = ("fallback", "personal")
_OWN_LISTS_AT_ONCE = 32
"""Users with allow lists of their own, each of whom must be barred from the items of the others."""


class Listed(NamedTuple):
    lists: Lists
    personal: Mask
    """For each query."""
    repeats: Mask | None
    """For each place, where the rule admits repeats."""


def is_personal(model: Model[Any, Any], queries: Queries) -> Mask:
    """Whether a signal that the model takes says anything of each query's user."""
    data, users = model.data, queries.user
    known = (users != NONE) & data.described_users[users]
    if queries.fresh is not None:
        indptrs = [queries.history[name].indptr for name in data.interactions]
        indptrs += [links.indptr for name, links in queries.links.items() if name in data.links]
        for indptr in indptrs:
            known |= indptr[1:] > indptr[:-1]
        for name in queries.attributes.keys() & data.attributes.keys():
            known[queries.attributes[name].index] = True
    return np.asarray(known & model.personal)


class Lister:
    """Ranks items within `Limits`, with the model or with the popularity fallback."""

    def __init__(self, model: Model[Any, Any], data: Signals, recent_days: int | None) -> None:
        self.model = model
        self.recent_days = recent_days
        self.data = data

    def for_users(self, users: Users, limits: Limits) -> Listed:
        queries = users.queries
        personal = is_personal(self.model, queries)
        served = personal | (not self.model.personal)
        if limits.only and len(queries):
            ids = users.ids()
            parts = [
                self._lists(Users(queries[block], partial(ids.__getitem__, block)), served[block], limits)
                for block in blocks(len(queries), _OWN_LISTS_AT_ONCE)
            ]
            lists = Lists(*map(np.vstack, zip(*parts, strict=True)))
        else:
            lists = self._lists(users, served, limits)
        if limits.exclude != "none":
            return Listed(lists, personal, None)
        everyone = np.arange(len(queries), dtype=np.int32)[:, None]
        return Listed(lists, personal, queries.target.pairs.matrix().holds(everyone, lists.items))

    def for_nobody(self, limits: Limits) -> Listed:
        """The one list of a home page, which is also that of an unknown user."""
        _check_shared(limits)
        nobody = Users(
            Queries.of(self.data, np.array([NONE], np.int32)), lambda: pl.Series([None], dtype=pl.String)
        )
        return Listed(self._lists(nobody, np.zeros(1, np.bool_), limits), np.zeros(1, np.bool_), None)

    def for_carts(self, kind: Relation, carts: SparseRows, limits: Limits) -> Lists:
        def best(rows: Indices, eligible: Eligible, k: int) -> Lists:
            return self._similarity.top_k(kind, carts.take(rows), eligible, k)

        _check_shared(limits)
        return limits.lists(best, Eligible(limits.exclude, limits.allowed, carts), union([], carts.n_rows))

    def _lists(self, users: Users, served: Mask, limits: Limits) -> Lists:
        queries, eligible = users.queries, limits.eligible(users)

        def best(rows: Indices, eligible: Eligible, k: int) -> Lists:
            return self._top_k(
                queries if len(rows) == len(queries) else queries[rows], served[rows], eligible, k
            )

        if limits.are_capped:
            return limits.lists(best, eligible, queries.target.pairs.matrix())
        return limits.in_order(best)(np.arange(len(queries), dtype=np.int32), eligible, limits.k)

    def _top_k(self, queries: Queries, served: Mask, eligible: Eligible, k: int) -> Lists:
        if len(queries) and served.all():
            return self.model.top_k(queries, eligible, k)
        lists = Lists.empty(len(queries), k)
        for model, theirs in ((self.model, served), (self.fallback, ~served)):
            if len(chosen := np.flatnonzero(theirs).astype(np.int32)):
                lists.items[chosen], lists.scores[chosen] = model.top_k(queries[chosen], eligible[chosen], k)
        return lists

    @cached_property
    def fallback(self) -> Popular | Trending:
        if self.recent_days is None:
            return Popular.fit(self.data, Settings(), Context())
        return Trending.fit(self.data, TrendSettings(days=self.recent_days), Context())

    @cached_property
    def _similarity(self) -> "Similarity":
        from borrow.models.similarity import Similarity  # not on the way to a user's list

        return Similarity(self.data, self.model.signal_weights)


def _check_shared(limits: Limits) -> None:
    if limits.only:
        fix = "give a table without a user column"
        raise SettingError(f"the allowed items or candidates are per user, and this list has no user; {fix}")
