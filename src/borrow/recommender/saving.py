"""Writing and reading the parts of a model file, by path or through a file object."""

import io
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from borrow._utils.files import PUBLIC, Access, PathLike, scratch_folder
from borrow.arrays import require
from borrow.data.dataset import Dataset
from borrow.data.ids import Ids
from borrow.data.incremental.journal import Journal
from borrow.data.reading import Reading
from borrow.data.signals import Signals
from borrow.errors import ModelFileError, SettingError
from borrow.models.base import Model
from borrow.models.registry import is_model, model_type
from borrow.recommender.fitting import Fitting
from borrow.storage import check_data, checksum_in, open_model_file, write_model_file
from borrow.storage.file import ExplainedError
from borrow.storage.migrations import migrated_state


def write(
    path: PathLike,
    model: Model[Any, Any],
    data: Dataset,
    fitting: Fitting,
    journal: Journal | None,
    attachments: Sequence[PathLike] = (),
) -> str:
    """Gives the file's checksum."""
    return write_model_file(path, attachments, data.reading.access, **parts(model, data, fitting, journal))


def parts(model: Model[Any, Any], data: Dataset, fitting: Fitting, journal: Journal | None) -> dict[str, Any]:
    return {
        "fitting": fitting,
        "settings": model.settings.model_dump_json(),
        "reading": replace(data.reading, access=PUBLIC),  # the file's own permissions say it
        "ids": data.ids,
        "signals": data.signals,
        "state": model.state,
        **({} if journal is None else {"journal": journal}),
    }


def model_id(checksum: str) -> str:
    return checksum[:12]


def versions(path: PathLike) -> dict[str, str | None]:
    """The file's checksum, or `None` if it has none, under its name and that of what it links to."""
    try:
        checksum = checksum_in(path) if os.path.isfile(path) else None  # noqa: PTH113
    except ModelFileError:
        checksum = None
    return dict.fromkeys((os.path.abspath(path), os.path.realpath(path)), checksum)  # noqa: PTH100


def read(
    path: PathLike, part: int | None = None, called: str | None = None
) -> tuple[Model[Any, Any], Dataset, Fitting, Journal | None, str]:
    """With `part`, only the users of one shard of a cluster's fit. Those and format 1 keep no journal."""
    with open_model_file(path, called) as file:
        fitting = file.part("fitting", Fitting)
        signals, ids = file.part("signals", Signals), file.part("ids", Ids)
        check_data(signals, ids)
        try:
            kind = model_type(fitting.model)
        except SettingError as error:
            fix = "install its package, or call borrow.register with its class"
            cause = (
                error if is_model(fitting.model) else f"its model {fitting.model!r} is not installed; {fix}"
            )
            raise ExplainedError(f"cannot load {called or path}: {cause}") from error
        require(
            bool(fitting.tasks) and set(fitting.tasks) <= kind.tasks, "it names a task that its model lacks"
        )
        settings = kind.settings_type().model_validate_json(file.part("settings", str))
        state = file.part("state", kind.state_type())
        reading = replace(file.part("reading", Reading), access=Access.of(path))
        data = Dataset.from_parts(signals, ids, reading)
        if file.n_attachments:
            from borrow.recommender.parts import with_users  # as heavy to import as a fit

            data, state = with_users(file, data, state, part)
        usable = kind.usable(data.signals)
        state = migrated_state(state, usable, file.version)
        state.check(usable)
        journal = file.part("journal", Journal) if "journal" in file else None
        if journal is not None:
            journal.check(data.signals)
        return kind(settings, state, usable), data, fitting, journal, file.checksum


@contextmanager
def copied_to(stream: IO[bytes]) -> Iterator[Path]:
    """A scratch file to write, so that the stream need not seek. Nothing is copied if the block fails."""
    _check(stream, "write", "wb")
    with scratch_folder() as folder:
        yield folder / "model"
        with (folder / "model").open("rb") as file:
            shutil.copyfileobj(file, stream)


@contextmanager
def copied_from(stream: IO[bytes]) -> Iterator[Path]:
    """A path that holds the rest of the stream."""
    _check(stream, "read", "rb")
    with scratch_folder() as folder:
        (path := folder / "model").touch(0o600)
        with path.open("wb") as file:
            shutil.copyfileobj(stream, file)
        if not path.stat().st_size:
            raise ModelFileError("the file object has nothing left to read; rewind it with seek(0)")
        yield path


def _check(stream: object, method: str, mode: str) -> None:
    if isinstance(stream, io.TextIOBase) or not hasattr(stream, method):
        raise ModelFileError(
            f"a {type(stream).__name__} cannot hold a model; give a path, or a file opened with {mode!r}"
        )
