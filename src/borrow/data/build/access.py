"""Who may read the tables that a data set was read from."""

import os
from collections.abc import Iterable, Iterator
from functools import reduce
from operator import and_

from borrow.io.databases import Database
from borrow.io.sources import STANDARD_INPUT, files_of
from borrow.data.tables import Table
from borrow._utils.files import PRIVATE, PUBLIC, Access


def access_to(tables: Iterable[Table]) -> Access:
    """Those who may read every table. A database and standard input are private, and a frame is not."""
    return reduce(and_, (access for table in tables for access in _of_each_file(table)), PUBLIC)


def _of_each_file(table: Table) -> Iterator[Access]:
    for source in table.source if isinstance(table.source, list | tuple) else [table.source]:
        if not isinstance(source, str | os.PathLike):
            continue
        name = os.fspath(source)
        if os.path.isdir(path := os.path.expanduser(name)):  # noqa: PTH111, PTH112  (a query may be long)
            yield Access.of(path)
        elif name == STANDARD_INPUT or Database.named_by(name):
            yield PRIVATE
            continue
        yield from map(Access.of, files_of(name))
