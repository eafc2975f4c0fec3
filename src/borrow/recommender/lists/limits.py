"""Rules in terms of indices, and lists that keep within their caps."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple, Self

import numpy as np

from borrow.arrays import NONE, Indices, Mask, SparseRows, owners
from borrow.data.dataset import Dataset
from borrow.data.parsing.codes import present
from borrow.data.signals import Interactions, Signals
from borrow.kernels.caps import take_within_caps
from borrow.kernels.rows import union
from borrow.models.queries import Eligible, Exclude, Lists, Queries
from borrow.recommender.lists.catalogue import Catalogue
from borrow.recommender.lists.rules import ALL, Rules
from borrow.rules.base import Effect, Grouping, Users

Best = Callable[[Indices, Eligible, int], Lists]
"""The best eligible items, up to a number, for some rows of a batch."""

_RETURNS = re.compile("return|refund|cancel|chargeback", re.IGNORECASE)
"""The negative signals whose rows each undo one purchase. A dislike stands however many there are."""
_FIRST_DEPTH = 64
_GREATEST_DEPTH = 4_096


class _Round(NamedTuple):
    rows: Indices
    full_groups: tuple[int, ...]
    barred: SparseRows
    depth: int


@dataclass(frozen=True, eq=False)
class Caps:
    groups: SparseRows
    """Items by the values of every capped attribute."""
    most: Indices
    """For each group."""

    @classmethod
    def of(cls, caps: Mapping[Grouping, int], catalogue: Catalogue) -> Self:
        matrices, most = [], np.empty(0, np.int32)
        for grouping, cap in caps.items():
            groups = catalogue.groups(grouping) if isinstance(grouping, str) else grouping(catalogue)
            matrices.append(groups._replace(indices=groups.indices + np.int32(len(most))))
            most = np.append(most, np.full(groups.indices.max(initial=-1) + 1, min(cap, ALL), np.int32))
        return cls(union(matrices, len(catalogue)), most)

    def full(self, listed: Indices) -> tuple[int, ...]:
        """The groups that a list can take no more of."""
        if not len(self.most):
            return ()
        groups, counts = np.unique(self.groups.take(listed).indices, return_counts=True)
        return tuple(groups[counts >= self.most[groups]].tolist())

    def outside(self, groups: tuple[int, ...], allowed: Mask) -> Mask:
        if not groups:
            return allowed
        closed = present([np.array(groups, np.int32)], len(self.most))
        return allowed & ~present([self._members[closed[self.groups.indices]]], len(allowed))

    @cached_property
    def _members(self) -> Indices:
        return owners(self.groups.indptr)


@dataclass(frozen=True, eq=False)
class Limits:
    """The combined effect of a call's rules."""

    k: int
    exclude: Exclude
    allowed: Mask
    max_repeats: int | None
    """`None` also where `exclude` admits no repeat."""
    caps: Caps
    last: Mask | None
    """The items that come after all others."""
    barred: list[Callable[[Users], SparseRows]]
    only: list[Callable[[Users], SparseRows]]

    @classmethod
    def of(cls, rules: Rules, catalogue: Catalogue, usual: Exclude) -> Self:
        effects = [rule.effect(value, catalogue) for rule, value in rules.applied]
        effects.append(Effect(barred=lambda users: rejected(catalogue.data.signals, users.queries)))

        def every(part: str) -> list[Any]:
            return [value for effect in effects if (value := getattr(effect, part)) is not None]

        allowed = reduce(np.logical_and, every("mask") or [catalogue.everything])
        exclude = rules.exclude or usual
        eligible = len(catalogue) if allowed is catalogue.everything else np.count_nonzero(allowed)
        most = dict(sorted((cap for caps in every("caps") for cap in caps.items()), key=lambda cap: -cap[1]))
        return cls(
            k=max(int(min(eligible, *every("max_length"))), 1),
            exclude=exclude,
            allowed=allowed,
            max_repeats=min(ALL, *repeats)
            if (repeats := every("max_repeats")) and exclude == "none"
            else None,
            caps=catalogue.remembered(tuple(most.items()), lambda: Caps.of(most, catalogue)),
            last=reduce(np.logical_or, last) if (last := every("last")) else None,
            barred=every("barred"),
            only=every("only"),
        )

    def eligible(self, users: Users) -> Eligible:
        """With `only`, memory grows with the square of the batch, so keep that small."""
        n_users, allowed = len(users.queries), self.allowed
        barred = [Eligible.under(self.exclude, users.queries, allowed).barred]
        barred += [own for rows in self.barred if len((own := rows(users)).indices)]
        for only in (rows(users) for rows in self.only):
            allowed = allowed & present([only.indices], len(allowed))
            anyones = SparseRows.of_lists(np.tile(np.flatnonzero(allowed).astype(np.int32), (n_users, 1)))
            barred.append(anyones.keep(~only.holds(owners(anyones.indptr), anyones.indices)))
        return Eligible(self.exclude, allowed, union(barred, n_users))

    @property
    def are_capped(self) -> bool:
        return self.max_repeats is not None or len(self.caps.most) > 0

    def lists(self, best: Best, eligible: Eligible, own: SparseRows) -> Lists:
        """Go down the ranking in rounds, passing over what would break a cap. `own` holds the repeats.

        No round depends on `k`, so a short list starts a long one. Each round rules out the groups that are
        full, so none has to search the catalogue for the few items that still fit.
        """
        everyone, allowed, best = np.arange(own.n_rows, dtype=np.int32), eligible.allowed, self.in_order(best)
        lists = Lists.empty(len(everyone), self.k)
        repeats_left = np.full(len(everyone), ALL if self.max_repeats is None else self.max_repeats, np.int32)
        if self.max_repeats is not None and not len(self.caps.most):
            eligible = self._without_spare_repeats(best, eligible, own)
        rounds = [_Round(everyone, (), eligible.barred, _FIRST_DEPTH)]
        while rounds:
            rows, full, barred, depth = rounds.pop()
            eligible = Eligible(self.exclude, self.caps.outside(full, allowed), barred)
            offered = best(rows, eligible, min(depth, len(self.allowed)))
            repeats = own.holds(rows[:, None], offered.items)
            groups, most = self.caps.groups, self.caps.most
            take_within_caps(*offered, repeats, groups, most, rows, repeats_left, lists.items, lists.scores)
            short = np.flatnonzero((lists.items[rows, -1] == NONE) & (offered.items[:, -1] != NONE))
            if len(short):
                no_more = own.take(np.where(repeats_left[rows] > 0, NONE, rows))
                barred = union([barred, SparseRows.of_lists(offered.items), no_more], len(rows))
                alike = defaultdict(list)
                for place in short:
                    alike[self.caps.full(lists.items[rows[place]])].append(place)
                for full, places in alike.items():
                    at = np.array(places, np.int32)
                    rounds.append(_Round(rows[at], full, barred.take(at), min(2 * depth, _GREATEST_DEPTH)))
        return lists

    def in_order(self, best: Best) -> Best:
        """As `best`, with the `last` items only where the others run out."""
        if (last := self.last) is None:
            return best

        def ordered(rows: Indices, eligible: Eligible, k: int) -> Lists:
            lists = best(rows, replace(eligible, allowed=eligible.allowed > last), k)
            short = np.flatnonzero(lists.items[:, -1] == NONE).astype(np.int32)
            if len(short) and (allowed := eligible.allowed & last).any():
                more = best(rows[short], replace(eligible[short], allowed=allowed), k)
                items, scores = lists.items[short], lists.scores[short]
                lowest = np.where(items == NONE, np.inf, scores).min(axis=1, keepdims=True)
                both = np.hstack([items, more.items]), np.hstack([scores, np.minimum(more.scores, lowest)])
                lists.items[short], lists.scores[short] = Lists(*both).best(k)
            return lists

        return ordered

    def _without_spare_repeats(self, best: Best, eligible: Eligible, own: SparseRows) -> Eligible:
        """Where a user's best items already hold enough repeats, their others need no place as candidates."""
        everyone = np.arange(own.n_rows, dtype=np.int32)
        staying, enough = np.full((len(everyone), 0), NONE, np.int32), np.ones(len(everyone), np.bool_)
        if self.max_repeats:
            items = best(everyone, eligible, min(_FIRST_DEPTH, len(self.allowed))).items
            repeats = own.holds(everyone[:, None], items)
            staying = np.where(repeats & (repeats.cumsum(axis=1) <= self.max_repeats), items, NONE)
            enough = repeats.sum(axis=1) >= self.max_repeats
        user = owners(own.indptr)
        leaving = own.keep(enough[user] & ~SparseRows.of_lists(staying).holds(user, own.indices))
        return replace(eligible, barred=union([eligible.barred, leaving], len(everyone)))


def admitted(rules: Rules, data: Dataset, user: Indices, item: Indices) -> Mask:
    """Whether the rules, but for `exclude` and caps, let each known `user` have each `item`.

    An item that the data does not know is one past its last.
    """
    limits = Limits.of(rules, Catalogue(data), "none")
    allowed = np.append(limits.allowed, all(rule.admits_unknown for rule, _ in rules.applied))[item]
    distinct, place = np.unique(user, return_inverse=True)
    users = Users(Queries.of(data.signals, distinct), lambda: data.ids.users[distinct])
    for wanted, effects in ((False, limits.barred), (True, limits.only)):
        for rows in effects:
            allowed &= rows(users).holds(place.astype(np.int32), item) == wanted
    return np.asarray(allowed)


def rejected(data: Signals, queries: Queries) -> SparseRows:
    """Each user's items in a negative signal, but for those that they have taken since.

    Without times, that is an item with more purchases than returns.
    """
    found = []
    for name, rows in queries.history.items():
        # A history can bring only negative signals that the data lacks.
        if (name in data.interactions and name not in data.negative) or rows.domain or not len(rows):
            continue
        liked = queries.target.liked(data.high_rating(data.target_name))
        pairs, stands = rows.pairs, np.ones(len(rows.pairs), np.bool_)
        keys = pairs.key(data.n_items), liked.pairs.key(data.n_items)
        _, own, theirs = np.intersect1d(*keys, assume_unique=True, return_indices=True)
        if pairs.time is not None and liked.pairs.time is not None:
            stands[own] = liked.pairs.time[theirs] <= pairs.time[own]
        elif _RETURNS.search(name):
            stands[own] = _rows_per_pair(liked)[theirs] <= _rows_per_pair(rows)[own]
        found.append(pairs.matrix().keep(stands))
    return union(found, len(queries))


def _rows_per_pair(rows: Interactions) -> np.ndarray:
    return np.unique(rows.user.astype(np.int64) * rows.n_items + rows.item, return_counts=True)[1]
