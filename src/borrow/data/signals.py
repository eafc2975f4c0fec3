"""A data set as models see it: integer indices, in one canonical order."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from borrow.arrays import (
    Floats,
    Indices,
    Mask,
    Offsets,
    SparseRows,
    Times,
    check_indices,
    check_offsets,
    gather,
    offsets,
    owners,
    require,
)
from borrow.data.pairs import Pairs as Pairs
from borrow.data.pairs import pair_keys
from borrow.data.present import end_of
from borrow.data.sorting import Arrays, sorted_rows
from borrow.data.totals import Totals

Side = Literal["user", "item"]
Kind = Literal["events", "ratings", "domains", "attributes", "links", "negative"]
"""What a model may say that it uses, besides the target."""

_OPTIONAL_COLUMNS = ("time", "order", "weight", "rating", "text", "held_out")
_TYPES = {"item": np.int32, "time": np.int64, "order": np.int32, "text": np.int64, "held_out": np.bool_}


@dataclass(frozen=True, eq=False)
class Interactions:
    """The rows of one signal of events or ratings, sorted by user, then item, then time.

    A pair may have several rows. `pairs` gives one row a pair, which is what most models want.
    """

    indptr: Offsets
    """User `u` has rows `indptr[u]:indptr[u + 1]`."""
    item: Indices
    n_items: int
    domain: str | None = None
    """The other domain whose items these are; `None` for the target's catalogue."""
    time: Times | None = None
    order: Indices | None = None
    """Rows of one user with the same value were bought together."""
    weight: Floats | None = None
    rating: Floats | None = None
    text: pl.Series | None = None
    held_out: Mask | None = None
    """The test rows of a split that came with the table."""

    @classmethod
    def from_rows(
        cls, rows: pl.DataFrame, n_users: int, n_items: int, domain: str | None = None
    ) -> "Interactions":
        """Sort a frame whose columns are `user` and any of this class's per-row fields."""
        names = ["item", *(name for name in _OPTIONAL_COLUMNS if name in rows.columns)]
        texts = None
        if "text" in names:
            # A text's rank sorts as the text does, and leads back to it.
            texts = rows["text"].fill_null("").sort()
            rows = rows.with_columns(pl.col("text").fill_null("").rank("min") - 1)
        arrays: Arrays = {
            name: np.asarray(rows[name].to_numpy(), _TYPES.get(name, np.float32)) for name in names
        }
        indptr, ordered = sorted_rows(rows["user"].to_numpy().astype(np.int32, copy=False), arrays, n_users)
        columns: dict[str, Any] = (
            ordered if texts is None else ordered | {"text": texts.gather(ordered["text"])}
        )
        return cls(indptr, n_items=n_items, domain=domain, **columns)

    @classmethod
    def stacked(cls, parts: Sequence["Interactions"]) -> "Interactions":
        """The users of one part after another's. All have the same items and columns."""
        columns: dict[str, Any] = {
            name: (pl.concat if name == "text" else np.concatenate)([getattr(part, name) for part in parts])
            for name in parts[0]._columns()
        }
        indptr = offsets(np.concatenate([np.diff(part.indptr) for part in parts]))
        return replace(parts[0], indptr=indptr, **columns)

    def __len__(self) -> int:
        return len(self.item)

    @property
    def n_users(self) -> int:
        return len(self.indptr) - 1

    @property
    def kind(self) -> Kind:
        if self.domain is not None:
            return "domains"
        return "events" if self.rating is None else "ratings"

    @cached_property
    def user(self) -> Indices:
        return owners(self.indptr)

    @cached_property
    def pair_key(self) -> Offsets:
        """One ascending number for each row's (user, item), comparable between signals of a domain."""
        return pair_keys(self.indptr, self.item, self.n_items)

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs.of(self.indptr, self.item, self.time, self.rating)

    @cached_property
    def high_rating(self) -> float | None:
        """The least rating that counts as a like: the mean, so 4 stars of 5 on most sites."""
        if self.pairs.rating is None or not len(self):
            return None
        return float(np.float32(self.pairs.rating.mean(dtype=np.float64)))

    @cached_property
    def two_levels(self) -> tuple[float, float] | None:
        """The values of a dislike and of a like, if the ratings take just two."""
        if self.rating is None or not len(self):
            return None
        low, high = float(self.rating.min()), float(self.rating.max())
        return (low, high) if low < high and ((self.rating == low) | (self.rating == high)).all() else None

    def last_times(self, end: int) -> Times:
        """The time of each item's last row up to `end`; the least integer if it has none."""
        assert self.time is not None
        last, regular = np.full(self.n_items, np.iinfo(np.int64).min), self.time <= end
        rows = slice(None) if regular.all() else regular
        np.maximum.at(last, self.item[rows], self.time[rows])
        return last

    def liked(self, high_rating: float | None) -> "Interactions":
        """Every event, or the ratings that stand and are at least `high_rating`."""
        if self.pairs.rating is None or high_rating is None:
            return self
        return self._standing(self.pairs.rating >= high_rating)

    def disliked(self, high_rating: float | None) -> "Interactions":
        """The ratings that stand and are below `high_rating`."""
        if self.pairs.rating is None or high_rating is None:
            return self.keep(np.zeros(len(self), np.bool_))
        return self._standing(self.pairs.rating < high_rating)

    def _standing(self, pairs: Mask) -> "Interactions":
        if len(pairs) == len(self):
            return self.keep(pairs)
        rows = np.zeros(len(self), np.bool_)
        rows[self.pairs.last_row[pairs]] = True
        return self.keep(rows)

    def keep(self, rows: Mask) -> "Interactions":
        """The chosen rows, with every index unchanged."""
        chosen = np.flatnonzero(rows)
        return self._take(np.searchsorted(chosen, self.indptr).astype(np.int64), chosen)

    def of_users(self, users: Indices) -> "Interactions":
        """The rows of `users`, who become users 0, 1, 2 and so on. `NONE` has no rows."""
        return self._take(*gather(self.indptr, users))

    def between(self, start: int, stop: int) -> "Interactions":
        """The rows of a range of users, who become users 0, 1, 2 and so on. Nothing is copied."""
        indptr = self.indptr[start : stop + 1]
        return self._take(indptr - indptr[0], slice(int(indptr[0]), int(indptr[-1])))

    def _take(self, indptr: Offsets, rows: NDArray[np.integer] | slice) -> "Interactions":
        # Runs once a signal in every request, so it spares itself `replace`.
        columns = (self.time, self.order, self.weight, self.rating, self.text, self.held_out)
        taken: list[Any] = [None if values is None else values[rows] for values in columns]
        return Interactions(indptr, self.item[rows], self.n_items, self.domain, *taken)

    def _columns(self) -> dict[str, Any]:
        named = {name: getattr(self, name) for name in ("item", *_OPTIONAL_COLUMNS)}
        return {name: values for name, values in named.items() if values is not None}

    def check(self, n_users: int) -> None:
        check_offsets(self.indptr, n_users, len(self))
        check_indices(self.item, self.n_items)
        require(all(values.shape == (len(self),) for values in self._columns().values()), "columns differ")


@dataclass(frozen=True, eq=False)
class Attributes:
    """What is known about some users or items: row `r` of `table` describes `index[r]`, ascending.

    Columns are typed when read: numbers, booleans, datetimes, text, or lists of text.
    """

    side: Side
    index: Indices
    table: pl.DataFrame
    rules_only: tuple[str, ...] = ()
    """Columns that rules may read, and no model learns from."""


@dataclass(frozen=True, eq=False)
class Links:
    """Weighted links from users to users, or from items to items, as given."""

    side: Side
    neighbours: SparseRows


@dataclass(frozen=True, eq=False)
class Signals:
    """The target and every other signal, over one set of users and one catalogue.

    Users with an id come first. Guests follow as users of their own, one for each order (or each row,
    without orders), so that they count towards popularity and what sells together.
    """

    n_users: int
    """Guests included."""
    n_guests: int
    target_name: str
    interactions: dict[str, Interactions]
    """The target first, then the others by name."""
    attributes: dict[str, Attributes] = field(default_factory=dict)
    links: dict[str, Links] = field(default_factory=dict)
    whole: Totals | None = None
    """What all users add up to, where these are only some."""
    negative: tuple[str, ...] = ()
    """The signals, such as returns, that keep an item out of a user's lists. No model learns from them."""

    @property
    def target(self) -> Interactions:
        return self.interactions[self.target_name]

    @property
    def n_items(self) -> int:
        return self.target.n_items

    @property
    def n_known_users(self) -> int:
        return self.n_users - self.n_guests

    def size(self, side: Side) -> int:
        return self.n_users if side == "user" else self.n_items

    @property
    def kinds(self) -> dict[str, Kind]:
        """The kind of every signal but the target."""
        kinds = {name: rows.kind for name, rows in self.interactions.items() if name != self.target_name}
        kinds.update(dict.fromkeys(self.attributes, "attributes"))
        kinds.update(dict.fromkeys(self.links, "links"))
        kinds.update(dict.fromkeys(self.negative, "negative"))
        return kinds

    @property
    def in_catalogue(self) -> dict[str, Interactions]:
        """The target and the signals of interest in the same items."""
        logs = self.interactions.items()
        return {name: rows for name, rows in logs if rows.domain is None and name not in self.negative}

    @property
    def times(self) -> list[Times]:
        """The time column of each signal on the catalogue that has one."""
        return [rows.time for rows in self.in_catalogue.values() if rows.time is not None]

    @cached_property
    def end(self) -> int | None:
        """The time of the last row on the catalogue, misdated ones aside; `None` if the target has none."""
        if self.whole is not None:
            return self.whole.end
        return None if self.target.time is None else end_of(self.times)

    @property
    def rows_after_end(self) -> int:
        """How many rows are dated too far ahead of the rest to count as recent."""
        return 0 if self.end is None else sum(int((times > self.end).sum()) for times in self.times)

    @cached_property
    def last_taken(self) -> Times | None:
        """The time of each item's last row in the target, up to `end`; the least integer if it has none."""
        if self.whole is not None:
            return self.whole.last_taken
        return None if self.end is None else self.target.last_times(self.end)

    def high_rating(self, name: str) -> float | None:
        """The least rating of a signal that counts as a like, judged over all users."""
        return self.interactions[name].high_rating if self.whole is None else self.whole.high_ratings[name]

    def n_rows(self, name: str) -> int:
        """The rows of a signal that all users have."""
        return len(self.interactions[name]) if self.whole is None else self.whole.rows[name]

    @cached_property
    def described_users(self) -> Mask:
        """The users of whom any signal says anything."""
        return (np.diff(self.target.indptr) > 0) | self.known_from_signals

    @cached_property
    def known_from_signals(self) -> Mask:
        """The users of whom a signal other than the target says anything."""
        known = np.zeros(self.n_users, np.bool_)
        for name, rows in self.interactions.items():
            if name != self.target_name:
                known |= np.diff(rows.indptr) > 0
        for table in self.attributes.values():
            if table.side == "user":
                known[table.index] = True
        for links in self.links.values():
            if links.side == "user":
                known |= np.diff(links.neighbours.indptr) > 0
                known[links.neighbours.indices] = True
        return known

    def keep(self, rows: dict[str, Mask]) -> "Signals":
        """The chosen rows of the named signals and all of the others, with every index unchanged."""
        kept = {name: self.interactions[name].keep(mask) for name, mask in rows.items()}
        return replace(self, interactions=self.interactions | kept)

    def with_negative(self, names: Iterable[str]) -> "Signals":
        """With an empty negative signal for each name that is new. No model has to be fitted for one."""
        if not (new := sorted(set(names) - self.interactions.keys())):
            return self
        time = None if self.target.time is None else np.empty(0, np.int64)
        empty = Interactions(
            np.zeros(self.n_users + 1, np.int64), np.empty(0, np.int32), self.n_items, time=time
        )
        interactions = self.interactions | dict.fromkeys(new, empty)
        return replace(self, interactions=interactions, negative=(*self.negative, *new))

    def without(self, names: Iterable[str]) -> "Signals":
        """The same users and catalogue, less the named signals."""
        gone = set(names)
        return replace(
            self,
            interactions={name: rows for name, rows in self.interactions.items() if name not in gone},
            attributes={name: table for name, table in self.attributes.items() if name not in gone},
            links={name: links for name, links in self.links.items() if name not in gone},
            negative=tuple(name for name in self.negative if name not in gone),
        )

    def check(self) -> None:
        require(self.target_name in self.interactions, "the target is missing")
        require({*self.negative} <= self.interactions.keys() - {self.target_name}, "a signal is missing")
        require(0 <= self.n_guests <= self.n_users, "there are more guests than users")
        for rows in self.interactions.values():
            rows.check(self.n_users)
            require(rows.domain is not None or rows.n_items == self.n_items, "catalogues differ")
        for table in self.attributes.values():
            check_indices(table.index, self.size(table.side))
        for links in self.links.values():
            links.neighbours.check(self.size(links.side), self.size(links.side))
        if self.whole is not None:
            self.whole.check(set(self.interactions), self.n_items)
