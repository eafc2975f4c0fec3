"""The check that keeps a fit on a cut-off export from replacing the model in service."""

from contextlib import suppress
from typing import NamedTuple, Self

from borrow._utils.files import PathLike
from borrow.arrays import NONE
from borrow.data.dataset import Dataset
from borrow.data.ids import Ids
from borrow.data.reading import Reading
from borrow.errors import BorrowError, ModelFileError
from borrow.storage import is_model_file, open_model_file, read_headers

_UNNAMED = ("the frame", "standard input")


class Size(NamedTuple):
    rows: int
    """Of the target."""
    users: int
    """With an id."""

    @classmethod
    def of(cls, data: Dataset) -> Self:
        return cls(len(data.signals.target), data.signals.n_known_users)

    @classmethod
    def in_file(cls, path: PathLike) -> Self:
        """From the headers alone, so that the old model need not fit in memory beside the new."""
        rows = users = 0
        with read_headers(path) as headers:
            for header in headers:
                signals = header.outlines["signals"]
                items = signals["interactions"][signals["target_name"]]["item"]
                rows += {entry.name: entry.shape for entry in header.entries}[items][0]
                users += signals["n_users"] - signals["n_guests"]
        return cls(rows, users)


def lost_most(before: float, now: float) -> bool:
    return now < before / 2


def check_replacement(path: PathLike, data: Dataset, size: Size | None = None) -> None:
    """Refuse to replace a model of the same source that has over twice the rows or users.

    `size` is that of the whole data, if `data` lacks its users.
    """
    if not is_model_file(path):
        return
    with suppress(ModelFileError):  # a damaged model is not worth keeping
        sizes = zip(Size._fields, Size.in_file(path), size or Size.of(data), strict=True)
        lost = [f"{now:,} {what} against {before:,}" for what, before, now in sizes if lost_most(before, now)]
        if lost and _same_source(path, data):
            raise BorrowError(
                f"{path} was not replaced, as most of that model's data is missing ({', '.join(lost)}); "
                "check the export, or replace it anyway with --force (overwrite=True in Python)"
            )


def _same_source(path: PathLike, data: Dataset) -> bool:
    """Whether the log has the same name, or, since exports are often named by date, mostly the same items."""
    with open_model_file(path) as file:
        reading, ids = file.part("reading", Reading), file.part("ids", Ids)
    before, now = ([table.source for table in each.tables.values()][:1] for each in (reading, data.reading))
    if before == now and now and now[0] not in _UNNAMED:
        return True
    return bool((ids.items.index(data.ids.items.ids) != NONE).mean() > 0.5)
