"""Writing and opening the file. Its header holds a version, an outline and a checksum."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar, cast

import numpy as np
import polars as pl

from borrow.arrays import require
from borrow.errors import ModelFileError
from borrow.files import PathLike, replacing
from borrow.memory import require_memory
from borrow.storage import container
from borrow.storage.container import Entry
from borrow.storage.packing import Arrays, Unpacker, narrowest_type, pack

FORMAT = 2
"""Raise this whenever a saved dataclass gains a field. Files of earlier formats take the field's default."""

_KEY = "borrow"
_SIGNS_OF_DAMAGE = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
    pl.exceptions.PanicException,
    pl.exceptions.PolarsError,
)
Part = TypeVar("Part")


class ModelFile:
    """The parts of a file whose checksum holds. Each can be taken once."""

    def __init__(self, version: int, outlines: dict[str, Any], arrays: Arrays) -> None:
        self.version = version
        self._outlines = outlines
        self._unpacker = Unpacker(arrays, earlier=version < FORMAT)

    def __contains__(self, name: str) -> bool:
        return name in self._outlines

    def part(self, name: str, kind: type[Part]) -> Part:
        require(name in self, f"its part {name!r} is missing")
        value = self._unpacker.unpack(kind, self._outlines.pop(name))
        require(
            bool(self._outlines) or not self._unpacker.arrays, "it holds an array that belongs to nothing"
        )
        return cast(Part, value)


def write_model_file(path: PathLike, **parts: object) -> None:
    arrays: Arrays = {}
    outlines = pack(parts, arrays)
    with replacing(path) as draft, draft.open("wb") as file:
        write_contents(file, FORMAT, outlines, arrays)


def write_contents(file: IO[bytes], version: int, outlines: object, arrays: Arrays) -> None:
    entries = [Entry(name, narrowest_type(array), array.shape) for name, array in sorted(arrays.items())]
    digest = _digest(version, outlines)

    def write_header() -> None:
        header = {"format": version, "parts": outlines, "checksum": digest.hexdigest()}
        file.seek(0)
        file.write(container.header_bytes({_KEY: json.dumps(header)}, entries))

    write_header()  # holds the place until the checksum is known
    for entry in entries:
        digest.update(_label(entry))
        for piece in container.pieces(arrays[entry.name], entry.dtype):
            digest.update(piece.data)
            file.write(piece.data)
    write_header()


@contextmanager
def open_model_file(path: PathLike) -> Iterator[ModelFile]:
    """The file's checked contents. Whatever goes wrong while the block unpacks them counts as damage."""
    contents = ModelFile(*read_contents(path))
    with _damage_reported(path):
        yield contents


def read_contents(path: PathLike) -> tuple[int, dict[str, Any], Arrays]:
    """The format, the outline of each part, and the arrays as they are stored."""
    if not Path(path).is_file():
        raise ModelFileError(f"there is no model file {path}; check the path, or make one with `borrow fit`")
    with _opened(path) as file:
        if not _starts_as_model(file):
            raise ModelFileError(f"{path} is not a borrow model; make one with `borrow fit`")
        require_memory(container.bytes_left(file), f"loading {path}", "use a larger machine")
        with _damage_reported(path):
            metadata, listed = container.read_header(file)
            header = json.loads(metadata[_KEY])
            version = header["format"]
            require(type(version) is int and version > 0, "it names no format")
        if version > FORMAT:
            raise ModelFileError(f"{path} was saved by a newer borrow (format {version}); upgrade borrow")
        with _damage_reported(path):
            arrays = container.read_arrays(file, listed)
            digest = _digest(version, header["parts"])
            for name, array in sorted(arrays.items()):
                digest.update(_label(Entry(name, array.dtype, array.shape)))
                digest.update(array.reshape(-1).view(np.uint8).data)
            require(header["checksum"] == digest.hexdigest(), "its checksum does not match")
            return version, dict(header["parts"]), arrays


def is_model_file(path: PathLike) -> bool:
    """Whether the file starts as a model does. It may still be damaged."""
    if not Path(path).is_file():
        return False
    with _opened(path) as file:
        return _starts_as_model(file)


def _starts_as_model(file: IO[bytes]) -> bool:
    start = file.read(64)
    file.seek(0)
    return start.startswith(container.header_opening(_KEY), 8)


@contextmanager
def _opened(path: PathLike) -> Iterator[IO[bytes]]:
    try:
        with Path(path).open("rb") as file:
            yield file
    except OSError as error:
        raise ModelFileError(f"cannot read {path}: {error.strerror}") from error


@contextmanager
def _damage_reported(path: PathLike) -> Iterator[None]:
    try:
        yield
    except _SIGNS_OF_DAMAGE as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise ModelFileError(
            f"{path} is damaged ({cause[:200]}); restore it from a copy, or fit it again"
        ) from error


def _digest(version: int, outlines: object) -> "hashlib._Hash":
    # From format 2 it covers the version, so that a file cannot pass for one that may lack fields.
    return hashlib.sha256(json.dumps(outlines if version == 1 else [version, outlines]).encode())


def _label(entry: Entry) -> bytes:
    return f"{entry.name} {entry.dtype.str} {entry.shape}".encode()
