"""Writing and opening the file. Its header holds a version, an outline and a checksum."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import IO, Any, TypeVar, cast

import numpy as np
import polars as pl

from borrow._utils.execution import reported
from borrow._utils.files import PUBLIC, Access, PathLike, replacing
from borrow._utils.memory import require_memory
from borrow.arrays import require
from borrow.errors import ModelFileError, TooLargeError
from borrow.storage import container
from borrow.storage.container import Entry
from borrow.storage.migrations import migrated_outline
from borrow.storage.packing import Arrays, Unpacker, narrowest_type, pack

FORMAT = 4
"""Raise this whenever a saved dataclass gains a field. Files of earlier formats take the field's default."""

_KEY = "borrow"
_ATTACHMENTS = "attachments"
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


class ExplainedError(ModelFileError):
    """Its message names the file and the fix already."""


@dataclass(frozen=True)
class Header:
    version: int
    outlines: dict[str, Any]
    checksum: str
    entries: list[Entry]


class ModelFile:
    """The parts of a file whose checksum holds. Each can be taken once."""

    def __init__(self, file: IO[bytes], path: PathLike, header: Header) -> None:
        self.version, self.checksum = header.version, header.checksum
        self._file, self._path = file, path
        with _damage_reported(path):
            self.outlines = dict(header.outlines)
            """Of the parts that are yet to be taken."""
            self._checksums = list(self.outlines.pop(_ATTACHMENTS, ()))
            own = header.entries[: len(header.entries) - len(self._checksums)]
            attached = header.entries[len(own) :]
            require(len(attached) == len(self._checksums), "an attachment is missing")
        require_memory(sum(entry.size for entry in own), f"loading {path}", "use a larger machine")
        with _damage_reported(path):
            self.arrays: Arrays = {
                entry.name: container.read_array(file, entry) for entry in reported("Loading", own, _size)
            }
            """As they are stored, until their part is taken."""
            self._bounds = list(accumulate((entry.size for entry in attached), initial=file.tell()))
            digest = _digest(header.version, header.outlines)
            for entry in reported("Verifying", sorted(own, key=lambda entry: entry.name), _size):
                digest.update(_label(entry))
                digest.update(self.arrays[entry.name].reshape(-1).view(np.uint8).data)
            require(header.checksum == digest.hexdigest(), "its checksum does not match")

    def __contains__(self, name: str) -> bool:
        return name in self.outlines

    def part(self, name: str, kind: type[Part]) -> Part:
        require(name in self, f"its part {name!r} is missing")
        outline = migrated_outline(name, self.outlines.pop(name), self.arrays, self.version)
        value = Unpacker(self.arrays, earlier=self.version < FORMAT).unpack(kind, outline)
        require(bool(self.outlines) or not self.arrays, "it holds an array that belongs to nothing")
        return cast(Part, value)

    @property
    def n_attachments(self) -> int:
        return len(self._checksums)

    @contextmanager
    def attachment(self, number: int) -> Iterator["ModelFile"]:
        """A model file within this one. It is read only now, so this one must still be open."""
        start, end = self._bounds[number : number + 2]
        self._file.seek(start)
        header = _read_header(self._file, self._path, end)
        with _damage_reported(self._path):
            require(header.checksum == self._checksums[number], "an attachment is another file's")
            yield ModelFile(self._file, self._path, header)


def write_model_file(
    path: PathLike, attachments: Sequence[PathLike] = (), access: Access = PUBLIC, **parts: object
) -> str:
    """Save `parts`, and give the checksum. Each of `attachments` is a model file, which is copied in."""
    arrays: Arrays = {}
    outlines = pack(parts, arrays)
    with replacing(path, access) as draft, draft.open("wb") as file:
        return write_contents(file, FORMAT, outlines, arrays, attachments)


def checksum_of(**parts: object) -> str:
    """The checksum that a file of `parts` would have."""
    arrays: Arrays = {}
    with Path(os.devnull).open("wb") as nowhere:
        return write_contents(nowhere, FORMAT, pack(parts, arrays), arrays)


def write_contents(
    file: IO[bytes],
    version: int,
    outlines: dict[str, Any],
    arrays: Arrays,
    attachments: Sequence[PathLike] = (),
) -> str:
    entries = [Entry(name, narrowest_type(array), array.shape) for name, array in sorted(arrays.items())]
    attached = [
        Entry(f"attachment {number}", np.dtype(np.uint8), (Path(path).stat().st_size,))
        for number, path in enumerate(attachments)
    ]
    if attachments:
        outlines = outlines | {_ATTACHMENTS: list(map(checksum_in, attachments))}
    digest = _digest(version, outlines)

    def write_header() -> None:
        header = {"format": version, "parts": outlines, "checksum": digest.hexdigest()}
        file.seek(0)
        file.write(container.header_bytes({_KEY: json.dumps(header)}, entries + attached))

    write_header()  # holds the place until the checksum is known
    for entry in reported("Saving", entries, _size):
        digest.update(_label(entry))
        for piece in container.pieces(arrays[entry.name], entry.dtype):
            digest.update(piece.data)
            file.write(piece.data)
    for path in attachments:
        with Path(path).open("rb") as attachment:
            shutil.copyfileobj(attachment, file)
    write_header()
    return digest.hexdigest()


@contextmanager
def open_model_file(path: PathLike, called: str | None = None) -> Iterator[ModelFile]:
    """The file's checked contents. Whatever goes wrong while the block unpacks them counts as damage.

    Messages name the file by its path, or as `called`.
    """
    if not Path(path).is_file():
        raise ModelFileError(f"there is no model file {path}; check the path, or make one with `borrow fit`")
    with _opened(path) as file:
        name = called or path
        if not _starts_as_model(file):
            raise ModelFileError(f"{name} is not a borrow model; make one with `borrow fit`")
        contents = ModelFile(file, name, _read_header(file, name, os.fstat(file.fileno()).st_size))
        with _damage_reported(name):
            yield contents


def _read_header(file: IO[bytes], path: PathLike, end: int) -> Header:
    with _damage_reported(path):
        metadata, listed = container.read_header(file, end)
        ours = json.loads(metadata[_KEY])
        version = ours["format"]
        require(type(version) is int and version > 0, "it names no format")
        if version <= FORMAT:
            entries = container.entries_of(listed, end - file.tell())
            return Header(version, ours["parts"], ours["checksum"], entries)
    raise ExplainedError(f"{path} was saved by a newer borrow (format {version}); upgrade borrow")


def checksum_in(path: PathLike) -> str:
    """The checksum that a model file states, which tells one version of it from another."""
    with _opened(path) as file:
        return _read_header(file, path, Path(path).stat().st_size).checksum


@contextmanager
def read_headers(path: PathLike) -> Iterator[list[Header]]:
    """A file's header, then those of its attachments. No array is read, so the checksum is not verified."""
    with _opened(path) as file, _damage_reported(path):
        own = _read_header(file, path, os.fstat(file.fileno()).st_size)
        bounds = list(accumulate((entry.size for entry in own.entries), initial=file.tell()))
        headers = [own]
        for start, end in pairwise(bounds[-len(own.outlines.get(_ATTACHMENTS, ())) - 1 :]):
            file.seek(start)
            headers.append(_read_header(file, path, end))
        yield headers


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
    except (ExplainedError, TooLargeError):
        raise
    except _SIGNS_OF_DAMAGE as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise ExplainedError(
            f"{path} is damaged ({cause[:200]}); restore it from a copy, or fit it again"
        ) from error


def _size(entry: Entry) -> int:
    return entry.size


def _digest(version: int, outlines: object) -> "hashlib._Hash":
    # From format 2 it covers the version, so that a file cannot pass for one that may lack fields.
    return hashlib.sha256(json.dumps(outlines if version == 1 else [version, outlines]).encode())


def _label(entry: Entry) -> bytes:
    return f"{entry.name} {entry.dtype.str} {entry.shape}".encode()
