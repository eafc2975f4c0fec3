"""Merging new rows into a signal's stored rows, for a request's history and for an update."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from borrow.arrays import NONE, Floats, Mask, Offsets, found_in, gather, offsets, present
from borrow.data.build.logs import NO_POSITION
from borrow.data.build.orders import (
    FIRST_HASH,
    net_of_returns,
    next_number,
    once_per_order,
    returns_in,
    shifted,
)
from borrow.data.end_time import end_of
from borrow.data.parsing.values import CellError
from borrow.data.signals import Interactions, Signals
from borrow.errors import DataError

Lines = dict[str, Any]
"""Rows in any order, by column: `user`, and the fields of `Interactions` that have a value for each row."""


def lines_of(rows: Interactions) -> Lines:
    return {"user": rows.user, **rows.columns()}


def lines_where(lines: Lines, kept: Mask) -> Lines:
    chosen = np.flatnonzero(kept)
    return {name: values[chosen] for name, values in lines.items()}


@dataclass(frozen=True, eq=False)
class Form:
    """The columns and rating scale of a stored signal, which its new rows must have."""

    name: str
    data: Signals

    @property
    def stored(self) -> Interactions:
        return self.data.interactions[self.name]

    @cached_property
    def now(self) -> int:
        """The time of a row that has none: just after the data."""
        own = self.stored.time
        if self.data.end is not None and self.stored.domain is None:
            return self.data.end + 1
        return 1 + max(self.data.end or 0, 0 if own is None else end_of([own]))

    @cached_property
    def _next_order(self) -> int:
        return next_number(self.stored.order)

    @cached_property
    def _scale(self) -> tuple[float, float]:
        ratings = self.stored.rating
        assert ratings is not None
        low, high = float(ratings.min(initial=np.inf)), float(ratings.max(initial=-np.inf))
        if self.stored.two_levels or (ratings * 2 % 1 == 0).all():
            return low, high
        return float(np.floor(low)), float(np.ceil(high))  # a continuous scale need not reach its ends

    def rows(self, lines: Lines, n_users: int, n_items: int) -> Interactions:
        """`lines` in order, with the signal's columns. They keep their weights if any is a return."""
        stored, count = self.stored, len(lines["item"])
        kept = {"user": lines["user"], "item": lines["item"]}
        if stored.time is not None:
            kept["time"] = lines["time"] if "time" in lines else self.now + _steps(lines, "position")
        if stored.position is not None:
            kept["position"] = (
                lines["position"] if "position" in lines else NO_POSITION + _steps(lines, "time")
            )
        if stored.session is not None:
            kept["session"] = lines["session"] if "session" in lines else np.full(count, NONE, np.int32)
        if stored.order is not None:
            orders = lines["order"] if "order" in lines else np.arange(count, dtype=np.int32)
            kept["order"] = shifted(orders, self._next_order)
        if self.name in self.data.negative:
            if stored.weight is not None:
                kept["weight"] = (lines.get("weight", np.ones(count)) != 0).astype(np.float32)
        elif stored.weight is not None:
            kept["weight"] = lines["weight"] if "weight" in lines else np.ones(count, np.float32)
        elif stored.rating is None and "weight" in lines and (lines["weight"] < 0).any():
            kept["weight"] = np.sign(lines["weight"])
        if stored.rating is not None:
            kept["rating"] = self.on_scale(lines.get("rating"), count)
        if stored.text is not None:
            kept["text"] = lines["text"] if "text" in lines else pl.Series("text", [""] * count, pl.String)
        if stored.held_out is not None:
            kept["held_out"] = np.zeros(count, np.bool_)
        return in_order(kept, n_users, n_items, stored.domain)

    def on_scale(self, ratings: Floats | None, count: int) -> Floats:
        if not count:
            return np.empty(0, np.float32)
        if ratings is None:
            raise DataError(f"the rows of {self.name!r} have no rating; give each of them one")
        low, high = self._scale
        if low < high:
            if self.stored.two_levels:
                stray, scale = (ratings != low) & (ratings != high), f"{low:g} or {high:g}"
            else:
                # A few ratings may not have reached the ends of their scale.
                slack = (high - low) * min(0.5, 5 / len(self.stored))
                stray, scale = (ratings < low - slack) | (ratings > high + slack), f"{low:g} to {high:g}"
            if stray.any():
                odd = float(ratings[stray][0])
                found = f"the rating {odd:g} is off the scale of {self.name!r}, which is {scale}"
                raise CellError(f"{found}; convert it, or fit again with it", ("rating", odd), self.name)
        return ratings


def _steps(lines: Lines, column: str) -> Offsets:
    """Each row's dense rank among its user's, from 0: times and positions can stand for each other."""
    if column not in lines:
        return np.zeros(len(lines["user"]), np.int64)
    values = np.where(lines[column] == NO_POSITION, -NO_POSITION, lines[column])
    order = np.lexsort((values, lines["user"]))
    user, values, steps = lines["user"][order], values[order], np.empty(len(order), np.int64)
    counted = np.cumsum(np.diff(values, prepend=values[:1]) != 0)
    steps[order] = counted - counted[np.searchsorted(user, user)]
    return steps


class Merged(NamedTuple):
    rows: Interactions
    taken: Interactions
    """The new rows that counted, returns included."""
    spent: Interactions
    """Returns, and the rows that they cancelled."""


def on_top(
    stored: Interactions, new: Interactions, spent: Interactions | None = None, timed: bool = True
) -> Merged:
    """A row that is already in `stored` or `spent` counts once. A rating without a time replaces the stored.

    All have the same users. `timed` is false if the times of `new` were filled in. Only the pairs that `new`
    names are sorted again.
    """
    new, timed = merge_order_lines(new), timed and new.time is not None
    if new.position is not None and len(new):
        new = _placed(new, stored, spent, timed)
    if not (len(stored) or spent) and new.rating is None and new.weight is None:  # a new visitor's clicks
        return Merged(new, new, spent_lines(new, new))
    if new.rating is not None and not timed:
        new = _changed_ratings(new, stored.keep(_in_pairs(stored, new.pair_key)))
    named = _in_pairs(stored, new.pair_key)
    own = stored.keep(named)
    if new.rating is not None and not timed:
        own = own.keep(np.zeros(len(own), np.bool_))
    elif timed or new.order is not None:
        match = already_held(new, own, timed)
        new = _in_stored_orders(new, own, match).keep(match == NONE)
        if spent is not None:
            new = new.keep(already_held(new, spent, timed) == NONE)
    if new.weight is not None and own.weight is None:
        own = replace(own, weight=np.ones(len(own), np.float32))
    lines = Interactions.together([own, new])
    net = net_of_returns(lines)
    settled = once_per_order(net) if len(own) else net
    if stored.weight is None:
        settled = replace(settled, weight=None)
    rows = settled if named.all() else _interleaved(stored.keep(~named), settled)
    return Merged(rows, new, spent_lines(lines, net))


def on_top_of_many(
    stored: Interactions, new: Interactions, spent: Interactions | None, timed: bool
) -> Merged:
    """As `on_top`, but the rows of users who have no new ones are only copied."""
    users = np.flatnonzero(named := np.diff(new.indptr) > 0).astype(np.int32)
    theirs = on_top(
        stored.of_users(users), new.of_users(users), None if spent is None else spent.of_users(users), timed
    )
    place = np.where(named, named.cumsum(dtype=np.int32) - 1, NONE)
    rows, taken, spent = (each.of_users(place) for each in theirs)
    after = np.where(named, np.diff(rows.indptr), np.diff(stored.indptr))
    edges = np.flatnonzero(np.diff(named, prepend=False, append=False))
    at, own_at = stored.indptr[edges].tolist(), rows.indptr[edges].tolist()
    others = list(map(slice, [0, *at[1::2]], [*at[::2], None]))
    theirs_between = [*map(slice, own_at[::2], own_at[1::2]), slice(0)]

    def spliced(old: Any, own: Any) -> Any:
        if isinstance(old, pl.Series):
            return pl.concat([old, own]).gather(
                spliced(*np.split(np.arange(len(old) + len(own)), [len(old)]))
            )
        runs = zip(others, theirs_between, strict=True)
        return np.concatenate(
            [run for left, right in runs for run in (old[left], own[right])], dtype=old.dtype
        )

    columns = {name: spliced(old, getattr(rows, name)) for name, old in stored.columns().items()}
    return Merged(replace(stored, indptr=offsets(after), **columns), taken, spent)


def _placed(new: Interactions, stored: Interactions, spent: Interactions | None, timed: bool) -> Interactions:
    """Put rows without a position after their user's others, and likewise positions that restart.

    Without times, positions that a user already has are an overlap of exports if most of those rows are held.
    """
    assert new.position is not None
    assert stored.position is not None
    position, kept = new.position.copy(), np.ones(len(new), np.bool_)
    given, last = position > NO_POSITION // 2, np.full(new.n_users, NO_POSITION)
    if not len(stored) and given.all():
        return new
    np.maximum.at(last, stored.user, stored.position)
    if not timed and (early := given & (position <= last[new.user])).any():
        held = _at_same_position(new, stored.keep(_in_pairs(stored, new.pair_key)))
        if spent is not None and spent.position is not None:
            held |= _at_same_position(new, spent)
        restarts = (2 * np.bincount(new.user, held) <= (n_early := np.bincount(new.user, early))) & (
            n_early > 0
        )
        moved, first = given & restarts[new.user], last.copy()
        np.minimum.at(first, new.user[moved], position[moved])
        position[moved] += (last + 1 - first)[new.user[moved]]
        kept = moved | ~held | (new.rating is not None)
    elif given.all():
        return new
    np.maximum.at(last, new.user[given], position[given])
    position[~given] += np.where(last == NO_POSITION, 0, last + 1)[new.user[~given]] - NO_POSITION
    lines = lines_where(lines_of(new) | {"position": position}, kept)
    return in_order(lines, new.n_users, new.n_items, new.domain)


def _at_same_position(new: Interactions, old: Interactions) -> Mask:
    """The new rows that `old` has at that position, and in that order and session if they name any."""
    has_orders, has_sessions = order_hashes(new).any(), new.session is not None and new.session.max() != NONE

    def keys(rows: Interactions) -> list[NDArray[Any]]:
        columns = (rows.position, rows.session if has_sessions else None, order_hashes(rows) * has_orders)
        return [*_identities(rows, False), *(own for own in columns if own is not None), rows.pair_key]

    return np.asarray(_matches(keys(new), keys(old)) != NONE)


def merge_order_lines(rows: Interactions) -> Interactions:
    """Lines as they were read, with an item once an order. Returns stay lines of their own."""
    if rows.order is None or (rows.pair_key[1:] != rows.pair_key[:-1]).all():
        return rows
    if rows.weight is None or not returns_in(rows):
        return once_per_order(rows)
    return Interactions.together([once_per_order(rows.keep(rows.weight >= 0)), rows.keep(rows.weight < 0)])


def spent_lines(lines: Interactions, net: Interactions) -> Interactions:
    """What tells apart each of `lines` that returns kept out of `net`: its time, position and order."""
    if not lines.tells_rows_apart or len(lines) == len(net):
        nothing = np.zeros_like(lines.indptr), lines.item[:0], lines.n_items, lines.domain
        return Interactions(*nothing, time=np.empty(0, np.int64), weight=np.empty(0, np.float32))
    timed = lines.time is not None
    bare = replace(lines, time=lines.time if timed else np.zeros(len(lines), np.int64), held_out=None)
    keys = [[*_identities(rows, timed), rows.pair_key, order_hashes(rows)] for rows in (lines, net)]
    if lines.position is not None and net.position is not None:
        keys = [[*keys[0], lines.position], [*keys[1], net.position]]
    return bare.keep(_matches(*keys) == NONE)


def already_held(
    new: Interactions, old: Interactions, timed: bool, pairs: tuple[NDArray[Any], NDArray[Any]] | None = None
) -> Offsets:
    """For each new row, the old row that it repeats, or `NONE`.

    A row is known by its pair, time and order id, and needs one of the last two. Where either row lacks an
    order id, the time decides. `pairs` stands in for the pair keys of both.
    """
    new_pairs, old_pairs = pairs or (new.pair_key, old.pair_key)
    new_keys, old_keys = [*_identities(new, timed), new_pairs], [*_identities(old, timed), old_pairs]
    new_orders, old_orders = order_hashes(new), order_hashes(old)
    match = _matches([*new_keys, new_orders], [*old_keys, old_orders])
    if not timed:
        return np.where(new_orders == 0, NONE, match)
    for may_match, may_be_matched in ((new_orders == 0, old_orders != 0), (new_orders != 0, old_orders == 0)):
        if may_match.any() and may_be_matched.any():
            left = np.flatnonzero(may_match & (match == NONE))
            right = np.flatnonzero(may_be_matched & ~present([match.astype(np.int32)], len(old)))
            found = _matches([key[left] for key in new_keys], [key[right] for key in old_keys])
            match[left] = np.append(right, NONE)[found]
    return match


def order_hashes(rows: Interactions) -> NDArray[np.int32]:
    """0 for a row that has no order id."""
    return np.zeros(len(rows), np.int32) if rows.order is None else rows.order * (rows.order >= FIRST_HASH)


def _identities(rows: Interactions, timed: bool) -> list[NDArray[Any]]:
    """What two rows of a pair must share to be the same row. Not their weight, as returns change it."""
    is_return = np.zeros(len(rows), np.bool_) if rows.weight is None else rows.weight < 0
    kind = is_return if rows.rating is None else rows.rating
    return [kind, rows.time] if timed and rows.time is not None else [kind]


def _changed_ratings(new: Interactions, own: Interactions) -> Interactions:
    """The new rows of the pairs whose ratings or reviews differ from the stored ones."""

    def keys(rows: Interactions) -> list[NDArray[Any]]:
        text = [] if rows.text is None else [rows.text.hash().to_numpy()]
        return [*_identities(rows, False), *text, rows.pair_key]

    new_keys, own_keys = keys(new), keys(own)
    changed = np.union1d(
        new.pair_key[_matches(new_keys, own_keys) == NONE], own.pair_key[_matches(own_keys, new_keys) == NONE]
    )
    return new.keep(found_in(changed, new.pair_key))


def _matches(new: Sequence[NDArray[Any]], old: Sequence[NDArray[Any]]) -> Offsets:
    """For each new row, an old row with the same keys, or `NONE`. An old row matches at most one."""
    n_old, found = len(old[0]), np.full(len(new[0]), NONE, np.int64)
    if not n_old or not len(found):
        return found
    keys = [np.concatenate(both) for both in zip(old, new, strict=True)]
    order = np.lexsort(keys)  # stable, so a run of equal keys starts with its old rows
    starts = np.append(True, np.any([key[order[1:]] != key[order[:-1]] for key in keys], axis=0))
    run = starts.cumsum() - 1
    olds_in_run = np.bincount(run[order < n_old], minlength=run[-1] + 1)[run]
    place = np.arange(len(order))
    matched = (order >= n_old) & (place - np.flatnonzero(starts)[run] < 2 * olds_in_run)
    found[order[matched] - n_old] = order[(place - olds_in_run)[matched]]
    return found


def _in_pairs(rows: Interactions, keys: Offsets) -> Mask:
    """Searches for the few keys among the many rows, and not the other way round."""
    first, last = (rows.pair_key.searchsorted(keys, side) for side in ("left", "right"))
    ends = np.stack([first, last], axis=1).ravel()
    named = np.zeros(len(rows), np.bool_)
    named[gather(ends, 2 * np.flatnonzero(np.diff(keys, prepend=NONE)).astype(np.int32))[1]] = True
    return named


def _in_stored_orders(new: Interactions, own: Interactions, match: Offsets) -> Interactions:
    """An order that two exports share stays one order."""
    if new.order is None or own.order is None or not (match != NONE).any():
        return new
    given, first = np.unique(new.order[match != NONE], return_index=True)
    stored = own.order[match[match != NONE][first]]
    place = np.minimum(np.searchsorted(given, new.order), len(given) - 1)
    return replace(new, order=np.where(given[place] == new.order, stored[place], new.order))


def _interleaved(left: Interactions, right: Interactions) -> Interactions:
    """As `Interactions.together` for rows that share no pair, in one pass."""
    order = np.argsort(np.concatenate([left.pair_key, right.pair_key]), kind="stable")
    return Interactions.stacked([left, right]).take(left.indptr + right.indptr, order)


def in_order(lines: Lines, n_users: int, n_items: int, domain: str | None) -> Interactions:
    keys = [
        lines[name] for name in ("rating", "weight", "session", "order", "position", "time") if name in lines
    ]
    order = np.lexsort([*keys, lines["user"].astype(np.int64) * n_items + lines["item"]])
    indptr = offsets(np.bincount(lines["user"], minlength=n_users))
    columns = {name: values[order] for name, values in lines.items() if name != "user"}
    return Interactions(indptr, n_items=n_items, domain=domain, **columns)
