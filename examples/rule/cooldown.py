"""A list rule: do not recommend again what a user has just taken. It belongs in src/borrow/rules/."""

from __future__ import annotations

from datetime import timedelta
from typing import TYPE_CHECKING

from borrow._utils.durations import seconds_in
from borrow.errors import SettingError
from borrow.rules.base import Catalogue, Effect, Users, rule
from borrow.rules.values import Duration

if TYPE_CHECKING:  # `--help` imports every rule, and must not wait for NumPy
    from borrow.arrays import SparseRows


@rule(Duration(), "Leave out what a user took in the target this recently, such as 7d.")
def cooldown(duration: str | timedelta, catalogue: Catalogue) -> Effect:
    if catalogue.data.signals.end is None:
        raise SettingError("cooldown needs timestamps, and the target has none; leave it out")

    def recent(users: Users) -> SparseRows:
        rows = users.queries.target
        return rows.keep(rows.time > users.queries.time - seconds_in(duration)).pairs.matrix()

    return Effect(barred=recent)
