"""Putting new rows on top of a signal's stored rows. A request's history and an update both do it here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from borrow.arrays import NONE, Floats, Mask, Offsets, gather, offsets
from borrow.data.order_ids import next_number, shifted
from borrow.data.orders import net_of_returns, once_per_order, returns_in
from borrow.data.signals import Interactions, Signals
from borrow.errors import DataError

Lines = dict[str, Any]
"""Rows in any order, by column: `user`, and the fields of `Interactions` that have a value for each row."""

_COLUMNS = ("item", "time", "order", "weight", "rating", "text", "held_out")
_SLACK = 0.5
"""How far beyond the stored ratings a new one may lie, as a share of their range."""


def lines_of(rows: Interactions) -> Lines:
    columns = {name: getattr(rows, name) for name in ("user", *_COLUMNS)}
    return {name: values for name, values in columns.items() if values is not None}


def lines_where(lines: Lines, kept: Mask) -> Lines:
    chosen = np.flatnonzero(kept)
    return {name: values[chosen] for name, values in lines.items()}


@dataclass(frozen=True, eq=False)
class Form:
    """What new rows of one signal must look like."""

    name: str
    data: Signals

    @property
    def stored(self) -> Interactions:
        return self.data.interactions[self.name]

    @cached_property
    def now(self) -> int:
        """The time of a row that has none: just after the data."""
        own = self.stored.time
        return 1 + max(self.data.end or 0, 0 if own is None else int(own.max(initial=0)))

    @cached_property
    def _next_order(self) -> int:
        return next_number(self.stored.order)

    @cached_property
    def _scale(self) -> tuple[float, float]:
        ratings = self.stored.rating
        assert ratings is not None
        return float(ratings.min(initial=np.inf)), float(ratings.max(initial=-np.inf))

    def rows(self, lines: Lines, n_users: int, n_items: int) -> Interactions:
        """`lines` in order, with the signal's columns. They keep their weights if any is a return."""
        stored, count = self.stored, len(lines["item"])
        kept = {"user": lines["user"], "item": lines["item"]}
        if stored.time is not None:
            kept["time"] = lines["time"] if "time" in lines else np.full(count, self.now, np.int64)
        if stored.order is not None:
            orders = lines["order"] if "order" in lines else np.arange(count, dtype=np.int32)
            kept["order"] = shifted(orders, self._next_order)
        if stored.weight is not None:
            kept["weight"] = lines["weight"] if "weight" in lines else np.ones(count, np.float32)
        elif stored.rating is None and "weight" in lines and (lines["weight"] < 0).any():
            kept["weight"] = np.sign(lines["weight"])
        if stored.rating is not None:
            kept["rating"] = self._on_scale(lines.get("rating"), count)
        if stored.text is not None:
            kept["text"] = lines["text"] if "text" in lines else pl.Series("text", [""] * count, pl.String)
        if stored.held_out is not None:
            kept["held_out"] = np.zeros(count, np.bool_)
        return in_order(kept, n_users, n_items, stored.domain)

    def _on_scale(self, ratings: Floats | None, count: int) -> Floats:
        if ratings is None or not count:
            if count:
                raise DataError(f"the rows of {self.name!r} have no rating; give each of them one")
            return np.empty(0, np.float32)
        low, high = self._scale
        if low < high:
            if self.stored.two_levels:
                stray, scale = (ratings != low) & (ratings != high), f"{low:g} or {high:g}"
            else:
                slack = _SLACK * (high - low)
                stray, scale = (ratings < low - slack) | (ratings > high + slack), f"{low:g} to {high:g}"
            if stray.any():
                raise DataError(
                    f"the rating {ratings[stray][0]:g} is off the scale of {self.name!r}, which is {scale}; "
                    "convert it, or fit again with it"
                )
        return ratings


class Merged(NamedTuple):
    rows: Interactions
    taken: Interactions
    """The new rows that counted, returns included."""
    spent: Interactions
    """Returns, and the rows that they cancelled."""


def on_top(stored: Interactions, new: Interactions, spent: Interactions | None = None) -> Merged:
    """With times, a row that is already in `stored` or `spent` counts once. Without, a new rating stands.

    All have the same users. Only the pairs that `new` names are sorted again.
    """
    new = by_the_order(new)
    named = _in_pairs(stored, new.pair_key)
    own = stored.keep(named)
    if new.time is not None:
        twin = twins(identities(new), identities(own))
        new = _in_stored_orders(new, own, twin).keep(twin == NONE)
        if spent is not None:
            new = new.keep(twins(identities(new), identities(spent)) == NONE)
    elif new.rating is not None:
        own = own.keep(np.zeros(len(own), np.bool_))
    if new.weight is not None and own.weight is None:
        own = replace(own, weight=np.ones(len(own), np.float32))
    lines = together(own, new)
    net = net_of_returns(lines)
    settled = once_per_order(net) if len(own) else net
    if stored.weight is None:
        settled = replace(settled, weight=None)
    rows = settled if named.all() else _interleaved(stored.keep(~named), settled)
    return Merged(rows, new, spent_lines(lines, net))


def by_the_order(rows: Interactions) -> Interactions:
    """Lines as they were read, with an item once an order. Returns stay lines of their own."""
    if rows.order is None or (rows.pair_key[1:] != rows.pair_key[:-1]).all():
        return rows
    if rows.weight is None or not returns_in(rows):
        return once_per_order(rows)
    return together(once_per_order(rows.keep(rows.weight >= 0)), rows.keep(rows.weight < 0))


def spent_lines(lines: Interactions, net: Interactions) -> Interactions:
    """What tells apart each of `lines` that returns kept out of `net`. Without times, nothing does."""
    if lines.time is None or len(lines) == len(net):
        nothing = np.zeros_like(lines.indptr), lines.item[:0], lines.n_items, lines.domain
        return Interactions(*nothing, time=np.empty(0, np.int64), weight=np.empty(0, np.float32))
    bare = Interactions(
        lines.indptr, lines.item, lines.n_items, lines.domain, lines.time, weight=lines.weight
    )
    return bare.keep(twins(identities(lines), identities(net)) == NONE)


def identities(rows: Interactions, pair: NDArray[Any] | None = None) -> list[NDArray[Any]]:
    """What makes two timed rows the same row of an export. A weight does not, as returns change it."""
    assert rows.time is not None
    is_return = np.zeros(len(rows), np.bool_) if rows.weight is None else rows.weight < 0
    return [
        is_return if rows.rating is None else rows.rating,
        rows.time,
        rows.pair_key if pair is None else pair,
    ]


def twins(new: Sequence[NDArray[Any]], old: Sequence[NDArray[Any]]) -> Offsets:
    """For each new row, an old row with the same keys, or `NONE`. An old row is the twin of just one."""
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


def together(left: Interactions, right: Interactions) -> Interactions:
    """The rows of both, which have the same users and columns."""
    if not len(left) or not len(right):
        return left if len(left) else right
    return in_order(_concatenated(left, right), left.n_users, left.n_items, left.domain)


def _in_pairs(rows: Interactions, keys: Offsets) -> Mask:
    """Searches for the few keys among the many rows, and not the other way round."""
    first, last = (rows.pair_key.searchsorted(keys, side) for side in ("left", "right"))
    ends = np.stack([first, last], axis=1).ravel()
    named = np.zeros(len(rows), np.bool_)
    named[gather(ends, 2 * np.flatnonzero(np.diff(keys, prepend=NONE)).astype(np.int32))[1]] = True
    return named


def _in_stored_orders(new: Interactions, own: Interactions, twin: Offsets) -> Interactions:
    """An order that two exports share stays one order."""
    if new.order is None or own.order is None or not (twin != NONE).any():
        return new
    given, first = np.unique(new.order[twin != NONE], return_index=True)
    stored = own.order[twin[twin != NONE][first]]
    place = np.minimum(np.searchsorted(given, new.order), len(given) - 1)
    return replace(new, order=np.where(given[place] == new.order, stored[place], new.order))


def _interleaved(left: Interactions, right: Interactions) -> Interactions:
    """As `together` for rows that share no pair, in one pass."""
    lines = _concatenated(left, right)
    order = np.argsort(np.concatenate([left.pair_key, right.pair_key]), kind="stable")
    return Interactions(
        left.indptr + right.indptr, n_items=left.n_items, domain=left.domain, **_at(lines, order)
    )


def in_order(lines: Lines, n_users: int, n_items: int, domain: str | None) -> Interactions:
    keys = [lines[name] for name in ("rating", "weight", "order", "time") if name in lines]
    order = np.lexsort([*keys, lines["user"].astype(np.int64) * n_items + lines["item"]])
    indptr = offsets(np.bincount(lines["user"], minlength=n_users))
    return Interactions(indptr, n_items=n_items, domain=domain, **_at(lines, order))


def _at(lines: Mapping[str, Any], rows: NDArray[np.integer]) -> Lines:
    return {name: values[rows] for name, values in lines.items() if name != "user"}


def _concatenated(left: Interactions, right: Interactions) -> Lines:
    others = lines_of(right)
    return {
        name: pl.concat([values, others[name]]) if name == "text" else np.concatenate([values, others[name]])
        for name, values in lines_of(left).items()
    }
