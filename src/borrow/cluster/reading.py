"""A folder of files, each read by one worker alone."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import cast

import polars as pl

from borrow._utils.execution import Executor
from borrow._utils.shards import Shards, each
from borrow.data.aligning import aligned, read_part
from borrow.data.build.assembly import Part
from borrow.data.dataset import Dataset
from borrow.data.ids import comparable
from borrow.data.reading import counted
from borrow.data.tables import Feedback, Orders, Table
from borrow.errors import DataError
from borrow.io.sources import files_of

_LOG = ""


class Files:
    """A data set's tables. Those with a row for each event must be cut into files by user, all alike."""

    def __init__(self, log: Feedback, tables: Mapping[str, Table]) -> None:
        self._tables = {
            _LOG: _from_anywhere(log) if log.orders is not None else log,
            **{name: _from_anywhere(table) for name, table in tables.items()},
        }
        self._files = {
            name: _files(table) for name, table in self._tables.items() if isinstance(table, Feedback)
        }
        for name, files in self._files.items():
            if len(files) != len(self):
                raise DataError(
                    f"{name!r} has {counted(len(files), 'file')} and the log has {len(self):,}; "
                    "cut both by user in the same way, or put its rows in the log with a behaviour column"
                )

    def __len__(self) -> int:
        return len(self._files[_LOG])

    def read(self, workers: Shards[Executor], target: str | None) -> Shards[Dataset]:
        shares = [
            self._tables
            | {
                name: replace(self._tables[name], source=[files[number] for number in numbers])
                for name, files in self._files.items()
            }
            for numbers in self._assignment(len(workers))
        ]
        parts = aligned(workers.derive(_read, each(shares)), target)
        buckets = [(bucket, len(parts)) for bucket in range(len(parts))]
        for user in filter(None, parts.merge(_some_users, _one_that_repeats, buckets)):
            raise DataError(
                f"the user {user!r} has rows in several files; for a cluster, keep each user's rows in one"
            )
        return parts

    def _assignment(self, n_shards: int) -> list[list[int]]:
        """The largest files first, each to the shard that has least so far."""
        sizes = [
            sum(file.stat().st_size for file in alike) for alike in zip(*self._files.values(), strict=True)
        ]
        shards: list[list[int]] = [[] for _ in range(n_shards)]
        for number in sorted(range(len(sizes)), key=lambda number: -sizes[number]):
            min(shards, key=lambda shard: sum(sizes[held] for held in shard)).append(number)
        return [sorted(shard) for shard in shards]


def _files(table: Table) -> list[Path]:
    if not isinstance(table.source, str | PathLike) or table.source == "-":
        raise DataError("a cluster reads events and ratings from a folder of files; name one")
    return [file.absolute() for file in files_of(table.source)]


def _from_anywhere(table: Table) -> Table:
    """Workers have working folders of their own."""
    if isinstance(table, Feedback) and table.order_table is not None:
        table = replace(table, orders=cast(Orders, _from_anywhere(table.order_table)))
    if isinstance(table.source, str | PathLike) and "://" not in str(table.source):
        if table.source == "-":
            raise DataError("workers cannot read standard input; name a file")
        return replace(table, source=Path(table.source).expanduser().absolute())
    return table


def _read(_: Executor, tables: dict[str, Table]) -> Part:
    log = tables[_LOG]
    assert isinstance(log, Feedback)
    return read_part(log, {name: table for name, table in tables.items() if name != _LOG})


def _some_users(data: Dataset, bucket: tuple[int, int]) -> pl.Series:
    ids = comparable(data.ids.users.ids)
    return ids.filter(ids.hash() % bucket[1] == bucket[0])


def _one_that_repeats(_: Dataset, parts: list[pl.Series]) -> str | None:
    ids = pl.concat(parts)
    return next(iter(ids.filter(ids.is_duplicated()).sort()), None)
