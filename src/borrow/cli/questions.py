"""Reading the tables that a fitted model is asked about, under the command line's columns and conventions."""

from dataclasses import replace
from typing import TYPE_CHECKING

from borrow.cli import options
from borrow.cli.console import say
from borrow.cli.data_options import History
from borrow.errors import SettingError

if TYPE_CHECKING:
    import polars as pl

    from borrow import recommender
    from borrow.data.signals import Side


class Questions:
    """`--column` binds the history if there is one, and is then only a hint for the other tables."""

    def __init__(self, fitted: "recommender.Recommender", data: History) -> None:
        from borrow.io.roles import named_roles

        if data.where and not data.log:
            raise SettingError("--where filters the rows of --history; to filter items, use --item-where")
        log, named = replace(data, log=data.log or "unread").tables()
        assert log is not None
        reading, chosen = fitted.data.reading, named_roles(log.columns)
        self._fitted, self._target = fitted, data.target
        self._tables = options.by_signal(log if data.log else None, named)
        self._how = reading.roles | chosen, log.conventions or reading.conventions, {} if data.log else chosen

    def history(self) -> "recommender.History | None":
        if not self._tables:
            return None
        history = self._fitted.read_history(self._tables, self._target)
        for note in history.notes:
            say(f"Note: {note}")
        return history

    def ids(self, source: str, role: "Side") -> "pl.Series":
        from borrow.data.parsing.requests import read_ids

        return read_ids(source, role, *self._how)

    def pairs(self, source: str) -> "pl.DataFrame":
        from borrow.data.parsing.requests import read_pairs

        return read_pairs(source, *self._how)

    def with_lists_read(self, rules: "recommender.Rules") -> "recommender.Rules":
        from borrow.arrays import NONE
        from borrow.data.parsing.requests import read_item_list

        tables = {name: read_item_list(source, *self._how) for name, source in rules.item_lists.items()}
        for name, table in tables.items():
            for role in table.columns:
                ids = table[role].drop_nulls().unique(maintain_order=True)
                known = getattr(self._fitted.data.ids, f"{role}s")
                if len(known) and len(unknown := ids.filter(known.index(ids) == NONE)):
                    like = f"such as {unknown[0]!r}; its own look like {known.ids[0]!r}"
                    say(f"Note: the model lacks {len(unknown):,} of {len(ids):,} {role}s of --{name}, {like}")
        return rules.but(**tables)
