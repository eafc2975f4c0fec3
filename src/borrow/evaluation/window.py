"""One window or fold: its training rows and its held-out pairs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from borrow.arrays import Floats, Indices, Mask, SparseRows, found_in, offsets
from borrow.data.dataset import Dataset
from borrow.data.signals import Signals
from borrow.data.splits import Fold
from borrow.metrics import Counts
from borrow.models.base import Task
from borrow.recommender import Rules
from borrow.recommender.lists.limits import admitted

GROUPS = {
    "history": ("none", "1 to 2", "3 to 10", "more than 10"),
    "popularity": ("top 10%", "next 40%", "bottom half", "never taken"),
    "familiarity": ("repeat", "touched", "new"),
}
"""The ways to slice held-out pairs. Each is decided by training rows alone."""


class Slice(NamedTuple):
    by: str
    group: str


EVERYONE = Slice("all", "all")


def slices(pairs: pl.DataFrame) -> Iterator[tuple[Slice, Mask]]:
    """Each slice, and which of the held-out pairs are in it."""
    yield EVERYONE, np.ones(len(pairs), np.bool_)
    for by, groups in GROUPS.items():
        codes = pairs[by].to_numpy()
        yield from ((Slice(by, group), codes == code) for code, group in enumerate(groups))


@dataclass(frozen=True, eq=False)
class Window:
    """Indices are those of the whole data set, which knows the users and items that training does not."""

    data: Dataset
    fold: Fold
    rules: Rules
    pairs: pl.DataFrame
    """Held out, in order: user, item, a code for each of `GROUPS`, any rating and time, and these: the
    `unit` that is resampled, `liked`, `eligible` under the rules, and `covered` by every table of lists.
    """
    item_users: Counts
    """How many users took each item in training; then 0, for any item that the data does not know."""
    n_active_users: int
    item_values: Floats | None = None
    """What each item earns when it is taken, if revenue is measured."""

    @classmethod
    def of(cls, data: Dataset, fold: Fold, rules: Rules, covered: Mask | None = None) -> Self:
        signals = data.signals
        seen, tested = signals.target.keep(fold.train[signals.target_name]), signals.target.keep(fold.test)
        held, keys = tested.pairs, tested.pair_key[tested.pairs.last_row]
        history = np.diff(seen.pairs.indptr)
        item_users = np.bincount(seen.pairs.item, minlength=seen.n_items + 1)
        has = [found_in(rows.pair_key[fold.train[name]], keys) for name, rows in signals.in_catalogue.items()]
        familiarity = np.select([has[0], np.any(has, axis=0)], [0, 1], 2)
        # An item that has gone quiet and is then taken is a miss: that is what `active_within` costs.
        past = Dataset.from_parts(signals.keep(fold.train).without(signals.negative), data.ids, data.reading)
        allowed = admitted(rules.for_held_out(), past, held.user, held.item)
        least_familiarity = {"none": 0, "target": 1, "all": 2}[rules.exclude or "none"]
        high = seen.high_rating
        columns = {
            "user": held.user,
            "item": held.item,
            "history": np.digitize(history[held.user], [1, 3, 11]).astype(np.int8),
            "popularity": popularity_groups(item_users)[held.item],
            "familiarity": familiarity.astype(np.int8),
            "liked": np.ones(len(held), np.bool_) if held.rating is None else held.rating >= (high or 0),
            "eligible": allowed & (familiarity >= least_familiarity),
            "covered": np.ones(len(held), np.bool_) if covered is None else covered[held.user],
            "unit": held.user,
            "rating": held.rating,
            "time": held.time,
        }
        pairs = pl.DataFrame({name: values for name, values in columns.items() if values is not None})
        return cls(data, fold, rules, pairs, item_users, int(np.count_nonzero(history)))

    def judged(self, task: Task) -> pl.DataFrame:
        """Every held-out rating is predicted. A list should hold the liked items that its rules allow."""
        return self.pairs if task == "rate" else self.pairs.filter("liked", "eligible", "covered")

    def seen(self) -> Signals:
        """The training rows, under the whole data set's indices."""
        return self.data.signals.keep(self.fold.train)


def popularity_groups(item_users: Counts) -> Counts:
    """Each item's place in `GROUPS["popularity"]`. Items with equal counts are in the same group."""
    taken = item_users[item_users > 0]
    bounds = np.quantile(taken, [0.5, 0.9], method="lower") if len(taken) else np.zeros(2)
    return (3 - np.digitize(item_users, [0, *bounds], right=True)).astype(np.int8)


def by_user(pairs: pl.DataFrame) -> tuple[Indices, SparseRows]:
    """The users of some held-out pairs, and a row of items for each."""
    users, counts = np.unique(pairs["user"].to_numpy(), return_counts=True)
    return users, SparseRows(offsets(counts), pairs["item"].to_numpy(), np.ones(len(pairs), np.float32))
