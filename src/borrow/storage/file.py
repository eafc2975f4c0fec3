"""Writing and opening the file. Its header holds a version, an outline and a checksum."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

import polars as pl
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from borrow.errors import ModelFileError
from borrow.files import PathLike, replacing
from borrow.storage.packing import Arrays, pack, unpack

FORMAT = 2
"""Raise this, and migrate in `open_model_file`, whenever a saved dataclass changes."""

_KEY = "borrow"
Part = TypeVar("Part")


@dataclass(frozen=True)
class ModelFile:
    outlines: dict[str, Any]
    arrays: Arrays

    def part(self, name: str, kind: type[Part]) -> Part:
        return cast(Part, unpack(kind, self.outlines[name], self.arrays))


def write_model_file(path: PathLike, **parts: object) -> None:
    arrays: Arrays = {}
    outlines = pack(parts, arrays)
    header = {"format": FORMAT, "parts": outlines, "checksum": _checksum(outlines, arrays)}
    with replacing(path) as draft:
        try:
            save_file(arrays, draft, metadata={_KEY: json.dumps(header)})
        except SafetensorError as error:
            raise OSError(str(error)) from error


@contextmanager
def open_model_file(path: PathLike) -> Iterator[ModelFile]:
    """The file's checked contents. Whatever goes wrong while the block unpacks them counts as damage."""
    if not Path(path).is_file():
        raise ModelFileError(f"there is no model file {path}; check the path, or make one with `borrow fit`")
    if not is_model_file(path):
        raise ModelFileError(f"{path} is not a borrow model; make one with `borrow fit`")
    with _damage_reported(path), safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()[_KEY])
        newer = header["format"] > FORMAT
        arrays = {} if newer else {name: file.get_tensor(name) for name in file.offset_keys()}
    if newer:
        raise ModelFileError(
            f"{path} was saved by a newer borrow (format {header['format']}); upgrade borrow"
        )
    with _damage_reported(path):
        if header["checksum"] != _checksum(header["parts"], arrays):
            raise ModelFileError("its checksum does not match")
        yield ModelFile(header["parts"], arrays)


def is_model_file(path: PathLike) -> bool:
    """Whether the file starts as a model does. It may still be damaged."""
    if not Path(path).is_file():
        return False
    try:
        with Path(path).open("rb") as file:
            return file.read(64)[8:].startswith(b'{"__metadata__":{"%s"' % _KEY.encode())
    except OSError as error:
        raise ModelFileError(f"cannot read {path}: {error.strerror}") from error


@contextmanager
def _damage_reported(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (
        SafetensorError,
        pl.exceptions.PolarsError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
    ) as error:
        raise ModelFileError(
            f"{path} is damaged ({error}); restore it from a copy, or fit it again"
        ) from error


def _checksum(outlines: object, arrays: Arrays) -> str:
    digest = hashlib.sha256(json.dumps(outlines).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.data)
    return digest.hexdigest()
