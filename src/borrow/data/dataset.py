"""One target and any number of named signals, read and indexed."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from borrow.arrays import Mask
from borrow.data.build.assembly import assemble
from borrow.data.build.indexing import compacted
from borrow.data.build.orders import net_of_returns, once_per_order, returns_in
from borrow.data.ids import Ids
from borrow.data.reading import Conventions, Note, Reading, counted
from borrow.data.signals import Attributes, Signals
from borrow.data.summary import outline, summarise
from borrow.data.tables import Feedback, Orders, Source, Table
from borrow.errors import DataError, choices


class Dataset:
    """The feedback to predict, and everything else that may help.

    >>> import polars as pl
    >>> from borrow.data.tables import Events
    >>> purchases = pl.DataFrame({"user": ["ann", "bo"], "item": ["tea", "jam"]})
    >>> views = pl.DataFrame({"user": ["ann", "cy"], "item": ["jam", "jam"]})
    >>> Dataset(Events(purchases), views=Events(views))
    Dataset of 3 users and 2 items
      target: 2 events, 2 users, 2 items
      views: 2 events, 2 users, 1 item
    """

    signals: Signals
    """The data as integer indices, which is all that models see."""
    ids: Ids
    reading: Reading
    _with_returns: tuple[Signals, Ids] | None = None
    """The lines as they were read, if any is a return: `before` needs the purchases that it cancels."""

    def __init__(self, target: Feedback, /, **tables: Table | Source) -> None:
        self._settle(*assemble(target, tables, is_log=False))._check_target()

    @classmethod
    def from_log(
        cls,
        source: Source,
        target: str | None = None,
        columns: Mapping[str, str | int | None] | None = None,
        where: str | None = None,
        conventions: Conventions | None = None,
        layout: str | None = None,
        orders: Source | Table | None = None,
        **tables: Table | Source,
    ) -> Self:
        """Read a log in which a behaviour or domain column tells the target from the other signals."""
        log = Feedback(source, columns=columns, where=where, conventions=conventions, layout=layout)
        if isinstance(orders, Table) and not isinstance(orders, Orders):
            return cls.read(log, target, tables | {"orders": orders})  # a signal of that name
        return cls.read(replace(log, orders=orders), target, tables)

    @classmethod
    def read(cls, log: Feedback, target: str | None, tables: Mapping[str, Table | Source]) -> Self:
        """As `from_log`, for tables whose names are not known in advance."""
        return cls.settled(*assemble(log, tables, is_log=True, target=target))._check_target()

    @classmethod
    def from_parts(cls, signals: Signals, ids: Ids, reading: Reading) -> Self:
        dataset = cls.__new__(cls)
        dataset.signals, dataset.ids, dataset.reading = signals, ids, reading
        return dataset

    @classmethod
    def settled(cls, signals: Signals, ids: Ids, reading: Reading) -> Self:
        """From lines as they were read, with returns and repeated order lines still in them."""
        return cls.__new__(cls)._settle(signals, ids, reading)

    @property
    def as_read(self) -> tuple[Signals, Ids]:
        """The lines before returns were taken off."""
        return self._with_returns or (self.signals, self.ids)

    def keep(self, rows: Mapping[str, Mask]) -> "Dataset":
        """The chosen rows of the named signals and all of the others, indexed as if no more had been read.

        A signal keeps its name and its columns even if none of its rows is left.
        """
        for name, mask in rows.items():
            _check_known(name, self.signals.interactions)
            if np.shape(mask) != (len(self.signals.interactions[name]),):
                raise DataError(f"the mask for {name!r} has the wrong length; give one value for each row")
        return self.from_parts(
            *compacted(self.signals.keep(dict(rows)), self.ids), self.reading.without_notes()
        )

    def before(self, instant: int) -> "Dataset":
        """The data as it stood before an instant in epoch seconds, when later returns had not yet happened.

        Signals without timestamps stay whole.
        """
        signals, ids = self.as_read
        earlier = {
            name: rows.time < instant for name, rows in signals.interactions.items() if rows.time is not None
        }
        past = Dataset.settled(*compacted(signals.keep(earlier), ids), self.reading)
        past.reading = self.reading.without_notes()
        return past

    def without(self, names: Iterable[str]) -> "Dataset":
        """The same users and catalogue, less the named signals."""
        gone = [names] if isinstance(names, str) else list(names)
        for name in gone:
            if name == self.signals.target_name:
                raise DataError(f"{name!r} is the target and cannot be left out; name another signal")
            _check_known(name, self.signals.kinds)
        signals = self.signals.without(gone)
        in_use = {rows.domain for rows in signals.interactions.values()}
        ids = replace(
            self.ids, domains={name: items for name, items in self.ids.domains.items() if name in in_use}
        )
        tables = {name: table for name, table in self.reading.tables.items() if name not in gone}
        smaller = self.from_parts(signals, ids, replace(self.reading, tables=tables))
        if self._with_returns:
            smaller._with_returns = self._with_returns[0].without(gone), self._with_returns[1]
        return smaller

    def with_attributes(self, tables: dict[str, Attributes], reading: Reading) -> "Dataset":
        """The same rows, with columns added to the same attribute tables."""
        data = self.from_parts(replace(self.signals, attributes=tables), self.ids, reading)
        if self._with_returns:
            signals, ids = self._with_returns
            places = {
                "user": ids.users.index(self.ids.users.ids),
                "item": ids.items.index(self.ids.items.ids),
            }
            own = {name: table.reindexed(places[table.side]) for name, table in tables.items()}
            data._with_returns = replace(signals, attributes=own), ids
        return data

    def summary(self) -> dict[str, Any]:
        """What was read, how the signals overlap the target, and what looks wrong, as JSON data."""
        return summarise(self.signals, self.ids, self.reading)

    def __repr__(self) -> str:
        size = f"{counted(len(self.ids.users), 'user')} and {counted(len(self.ids.items), 'item')}"
        return "\n  ".join([f"Dataset of {size}", *outline(self.signals)])

    def _settle(self, signals: Signals, ids: Ids, reading: Reading) -> Self:
        """Take on lines as they were read, net of returns and with an item once an order."""
        settled, notes = {}, list(reading.notes)
        for name, rows in signals.interactions.items():
            net = net_of_returns(rows)
            settled[name] = once_per_order(net)
            if returns := returns_in(rows):
                self._with_returns = signals, ids
                gone = counted(len(rows) - returns - len(net), "earlier row")
                text = f"{name}: took off {counted(returns, 'return')} (negative weight), cancelling {gone}"
                notes.append(Note("returns", returns, text))
            if merged := len(net) - len(settled[name]):
                text = f"{name}: merged {counted(merged, 'row')} that repeat an item within its order"
                notes.append(Note("merged", merged, text))
        signals = replace(signals, interactions=settled)
        self.signals, self.ids = compacted(signals, ids) if self._with_returns else (signals, ids)
        self.reading = replace(reading, notes=tuple(notes))
        return self

    def _check_target(self) -> Self:
        if not len(self.signals.target):
            fix = "if negative weights are not returns, leave the column out with --column weight="
            raise DataError(f"nothing is left of the target once returns are taken off; {fix}")
        return self


def _check_known(name: str, known: Iterable[str]) -> None:
    if name not in known:
        raise DataError(f"there is no signal {name!r}; {choices(name, known)}")


def require_dataset(data: object, call: str) -> None:
    if not isinstance(data, Dataset):
        raise DataError(
            f"{call} takes a Dataset, not a {type(data).__name__}; make one with Dataset.from_log(...)"
        )
