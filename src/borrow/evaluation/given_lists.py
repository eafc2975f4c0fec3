"""The lists of another system, judged on the same split and under the same rules as the models'."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from borrow.arrays import NONE, Indices, SparseRows, offsets, owners
from borrow.data.columns import Columns, blamed_on
from borrow.data.dataset import Dataset
from borrow.data.reading import Conventions
from borrow.data.roles import Wanted, named_roles, plain_name
from borrow.data.tables import Source
from borrow.errors import DataError
from borrow.evaluation.ranking import ListTally
from borrow.evaluation.trial import Trial
from borrow.evaluation.window import Window, by_user

_ORDER_COLUMNS = {"rank": 1, "position": 1, "score": -1}
"""With the sign that puts the best first."""


@dataclass(frozen=True, eq=False)
class GivenLists:
    lists: SparseRows
    """For each user, best first. An item that the data does not know is one past its last."""
    n_items: int

    @classmethod
    def read(cls, source: Source, data: Dataset) -> Self:
        """A list runs by its rank or else its score, or else in the order of the rows."""
        wanted = Wanted(("user", "item"), hints=named_roles(data.reading.roles))
        with blamed_on(source):
            table = Columns.read(source, wanted, Conventions())
            user, item = (table.ids(role).decoded() for role in wanted.required)
            rows = pl.DataFrame(
                {
                    "user": data.ids.users.index(user),
                    "item": data.ids.items.index(item),
                    "id": item,
                    "place": _places(table, len(user)),
                }
            )
            for role, known in (("user", data.ids.users), ("item", data.ids.items)):
                if (rows[role] == NONE).all():
                    raise DataError(f"it names no {role} of the data, whose ids look like {known.ids[0]!r}")
        n_items = data.signals.n_items
        # Ties go by index, which says nothing; the order of the rows might.
        rows = rows.filter(pl.col("user") != NONE, pl.col("id").is_not_null()).sort(
            "user", "place", "item", nulls_last=True
        )
        rows = rows.unique(["user", "id"], keep="first", maintain_order=True)
        lengths = np.bincount(rows["user"].to_numpy(), minlength=data.signals.n_users)
        items = rows["item"].replace(NONE, n_items).to_numpy()
        return cls(SparseRows(offsets(lengths), items, np.ones(len(items), np.float32)), n_items)

    def judge(self, window: Window) -> ListTally:
        return ListTally.of(window, [self._within_rules(window)], self.n_items)

    def _within_rules(self, window: Window) -> Indices:
        """Items that the rules forbid are dropped, and the rest move up. An unknown item keeps its place."""
        rules, (users, _) = window.rules, by_user(window.judged("rank"))
        queries, eligible = window.eligible(users)
        given = self.lists.take(users)
        open_to_all = np.append(eligible.allowed, rules.allow is None and rules.active_within is None)
        given = given.keep(
            open_to_all[given.indices] & ~eligible.barred.holds(owners(given.indptr), given.indices)
        )
        if rules.max_repeats is not None:
            user = owners(given.indptr)
            repeat = queries.target.pairs.matrix().holds(user, given.indices)
            so_far = offsets(repeat)
            given = given.keep(~repeat | (so_far[1:] - so_far[given.indptr[user]] <= rules.max_repeats))
        user = owners(given.indptr)
        place = np.arange(len(user)) - given.indptr[user]
        lists = np.full((len(users), rules.k), NONE, np.int32)
        lists[user[place < rules.k], place[place < rules.k]] = given.indices[place < rules.k]
        return lists

    def facts(self, trial: Trial) -> dict[str, Any]:
        users = np.unique(np.concatenate([window.judged("rank")["user"] for window in trial.windows]))
        return {
            "users_without": int(np.count_nonzero(np.diff(self.lists.indptr)[users] == 0)),
            "unknown_items": int(np.count_nonzero(self.lists.indices == self.n_items)),
        }


def _places(table: Columns, n_rows: int) -> pl.Series:
    columns = {plain_name(name): name for name in table.others}
    for name, sign in _ORDER_COLUMNS.items():
        if name in columns:
            return sign * table.numbers(table.column(columns[name])).cast(pl.Float64)
    return pl.int_range(n_rows, eager=True)
