"""Rules in terms of indices, and lists that keep within their caps."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from borrow.arrays import NONE, Indices, Mask, SparseRows, owners
from borrow.data.codes import present
from borrow.kernels.caps import take_within_caps
from borrow.kernels.rows import union
from borrow.models.queries import Eligible, Exclude, Lists
from borrow.recommender.catalogue import Catalogue
from borrow.recommender.rules import ALL, Rules

Best = Callable[[Indices, Eligible, int], Lists]
"""The best eligible items, up to a number, for some rows of a batch."""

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
    def of(cls, max_per: Mapping[str, int], catalogue: Catalogue) -> Self:
        matrices, most = [], np.empty(0, np.int32)
        for column, cap in max_per.items():
            groups = catalogue.groups(column)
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
    k: int
    exclude: Exclude
    allowed: Mask
    max_repeats: int | None
    """`None` also where `exclude` admits no repeat."""
    caps: Caps

    @classmethod
    def of(cls, rules: Rules, catalogue: Catalogue, usual: Exclude) -> Self:
        allowed, exclude, max_per = rules.allowed(catalogue), rules.exclude or usual, rules.max_per or {}
        eligible = len(catalogue) if allowed is catalogue.everything else np.count_nonzero(allowed)
        caps = catalogue.remembered(tuple(max_per.items()), lambda: Caps.of(max_per, catalogue))
        repeats = None if rules.max_repeats is None or exclude != "none" else min(rules.max_repeats, ALL)
        return cls(max(int(min(rules.k, eligible)), 1), exclude, allowed, repeats, caps)

    @property
    def are_capped(self) -> bool:
        return self.max_repeats is not None or len(self.caps.most) > 0

    def lists(self, best: Best, eligible: Eligible, own: SparseRows) -> Lists:
        """Go down the ranking in rounds, passing over what would break a cap. `own` holds the repeats.

        No round depends on `k`, so a short list starts a long one. Each round rules out the groups that are
        full, so none has to search the catalogue for the few items that still fit.
        """
        everyone = np.arange(own.n_rows, dtype=np.int32)
        lists = Lists.empty(len(everyone), self.k)
        repeats_left = np.full(len(everyone), ALL if self.max_repeats is None else self.max_repeats, np.int32)
        if self.max_repeats is not None and not len(self.caps.most):
            eligible = self._without_spare_repeats(best, eligible, own)
        rounds = [_Round(everyone, (), eligible.barred, _FIRST_DEPTH)]
        while rounds:
            rows, full, barred, depth = rounds.pop()
            eligible = Eligible(self.exclude, self.caps.outside(full, self.allowed), barred)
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
