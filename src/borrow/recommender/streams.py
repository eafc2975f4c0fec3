"""Models in file objects. They pass through a private scratch file, so a stream need not seek."""

import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from borrow._utils.files import scratch_folder
from borrow.errors import ModelFileError


@contextmanager
def copied_to(stream: IO[bytes]) -> Iterator[Path]:
    """A path to write. Nothing reaches the stream unless the block finishes."""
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
