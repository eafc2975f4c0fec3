"""From queries to lists: the model's for users of whom it knows something, and a fallback for the rest."""

from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from borrow._utils.execution import blocks
from borrow.arrays import NONE, Floats, Indices, Mask, SparseRows
from borrow.data.signals import Signals
from borrow.errors import SettingError
from borrow.kernels.rows import union
from borrow.models.base import Context, Model
from borrow.models.baselines.heuristics import Popular, Trending, TrendSettings
from borrow.models.queries import Eligible, Exclude, Lists, Queries, Relation
from borrow.models.settings import Settings
from borrow.recommender.lists.limits import Best, Limits
from borrow.recommender.lists.selecting import FIRST_DEPTH, Copies, Selection
from borrow.rules.base import Users

if TYPE_CHECKING:
    from borrow.models.similarity import Similarity

SOURCES = ("fallback", "personal")
_SIMILAR_FOR_USER = 0.25
"""A similar item's score is divided by this power of its rank for the user."""
_OWN_LISTS_AT_ONCE = 32
"""Users with allow lists of their own, each of whom must be barred from the items of the others."""


class Listed(NamedTuple):
    lists: Lists
    personal: Mask
    """For each query."""
    repeats: Mask | None
    """For each place, where the rule admits repeats."""
    scores: Floats
    """Each place's own score. That in `lists` is lowered where needed, so that a list descends."""

    @classmethod
    def of(cls, lists: Lists, personal: Mask, repeats: Mask | None = None) -> "Listed":
        return cls(descending(lists), personal, repeats, lists.scores)

    def after(self, skipped: int) -> "Listed":
        """Without the first places."""
        if not skipped:
            return self
        repeats = None if self.repeats is None else _from(self.repeats, skipped, False)
        return Listed(
            later(self.lists, skipped), self.personal, repeats, _from(self.scores, skipped, -np.inf)
        )


def descending(lists: Lists) -> Lists:
    return Lists(lists.items, np.minimum.accumulate(lists.scores, axis=1))


def later(lists: Lists, skipped: int) -> Lists:
    return Lists(_from(lists.items, skipped, NONE), _from(lists.scores, skipped, -np.inf))


def _from(places: np.ndarray, start: int, empty: float) -> np.ndarray:
    """At least one column."""
    return places[:, start:] if start < places.shape[1] else np.full_like(places[:, :1], empty)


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

    def for_users(self, users: Users, limits: Limits, copies: Copies | None = None) -> Listed:
        queries = users.queries
        personal = is_personal(self.model, queries)
        served = personal | (not self.model.personal)
        if limits.only and len(queries):
            ids = users.ids()
            parts = [
                self._lists(
                    Users(queries[block], partial(ids.__getitem__, block)), served[block], limits, copies
                )
                for block in blocks(len(queries), _OWN_LISTS_AT_ONCE)
            ]
            lists = Lists(*map(np.vstack, zip(*parts, strict=True)))
        else:
            lists = self._lists(users, served, limits, copies)
        if limits.exclude != "none":
            return Listed.of(lists, personal)
        everyone = np.arange(len(queries), dtype=np.int32)[:, None]
        return Listed.of(lists, personal, queries.target.pairs.matrix().holds(everyone, lists.items))

    def for_nobody(self, nobody: Users, limits: Limits) -> Listed:
        """The one list of a home page, which is also that of an unknown user."""
        _check_shared(limits)
        personal = np.zeros(1, np.bool_)
        return Listed.of(self._lists(nobody, personal, limits, None), personal)

    def for_carts(
        self, kind: Relation, carts: SparseRows, limits: Limits, user: Users | None, copies: Copies | None
    ) -> Lists:
        """With one `user`, the lists follow their rules and lean towards their taste."""

        def best(rows: Indices, eligible: Eligible, k: int) -> Lists:
            return self.similarity.top_k(kind, carts.take(rows), eligible, max(k, FIRST_DEPTH)).best(k)

        # The order depends on how many items are retrieved. In rounds, a short list starts a long one.
        limits = replace(limits, depth=max(limits.depth, FIRST_DEPTH)) if limits.k > FIRST_DEPTH else limits

        if user is None:
            _check_shared(limits)
            eligible, users = Eligible(limits.exclude, limits.allowed, carts), self.nobody(carts.n_rows)
            return descending(_selected(best, eligible, users, replace(limits, max_repeats=None), copies))
        same = np.zeros(carts.n_rows, np.int32)
        eligible, users = (
            limits.eligible(user)[same],
            Users(user.queries[same], lambda: user.ids().gather(same)),
        )
        eligible = replace(eligible, barred=union([eligible.barred, carts], carts.n_rows))
        if is_personal(self.model, user.queries)[0]:
            limits = replace(limits, rescore=[partial(self._for_taste, limits.exclude), *limits.rescore])
        return descending(_selected(best, eligible, users, limits, copies))

    def _for_taste(self, exclude: Exclude, users: Users, offered: Lists) -> Floats:
        scores = offered.scores.copy()
        for row, listed in enumerate(offered.items):
            if len(items := listed[listed != NONE]):
                taste = self.model.score_among(users.queries[row : row + 1], items, exclude)[0]
                rank = 1 + np.searchsorted(np.sort(-taste), -taste)
                scores[row, : len(items)] /= rank**_SIMILAR_FOR_USER
        return scores

    def nobody(self, count: int) -> Users:
        queries = Queries.of(self.data, np.full(count, NONE, np.int32))
        return Users(queries, lambda: pl.Series([None] * count, dtype=pl.String))

    def _lists(self, users: Users, served: Mask, limits: Limits, copies: Copies | None) -> Lists:
        queries = users.queries

        def best(rows: Indices, eligible: Eligible, k: int) -> Lists:
            return self._top_k(
                queries if len(rows) == len(queries) else queries[rows], served[rows], eligible, k
            )

        return _selected(best, limits.eligible(users), users, limits, copies)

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
    def similarity(self) -> "Similarity":
        from borrow.models.similarity import Similarity  # not on the way to a user's list

        return Similarity(self.data, self.model.signal_weights)


def _selected(best: Best, eligible: Eligible, users: Users, limits: Limits, copies: Copies | None) -> Lists:
    if limits.max_repeats is not None or limits.arrange(users):
        return Selection(limits, best, eligible, users, copies).lists()
    return limits.in_order(best)(np.arange(len(users.queries), dtype=np.int32), eligible, limits.k)


def _check_shared(limits: Limits) -> None:
    if limits.only:
        fix = "give a table without a user column"
        raise SettingError(f"the allowed items or candidates are per user, and this list has no user; {fix}")
