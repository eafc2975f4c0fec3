"""Dataclasses of arrays to a small JSON outline plus named arrays, and back again by their type hints.

A file never names a class or a function: what is built is decided by the type that the caller asks for.
A base class with a classmethod `variants` stands for any of the dataclasses that it returns, by their `name`.
"""

import io
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from itertools import count
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
import polars as pl
from numpy.typing import NDArray

from borrow.arrays import require
from borrow.errors import ModelFileError
from borrow.storage.container import pieces

Arrays = dict[str, NDArray[Any]]


def pack(value: Any, arrays: Arrays) -> Any:
    """The outline of `value`, in which a name stands for each array that was added to `arrays`."""
    if isinstance(value, np.ndarray):
        name = next(name for name in map(str, count(len(arrays))) if name not in arrays)
        arrays[name] = value
        return name
    if isinstance(value, pl.Series | pl.DataFrame):
        buffer = io.BytesIO()
        pl.DataFrame(value).rechunk().write_parquet(buffer, statistics=False)
        return pack(np.frombuffer(buffer.getbuffer(), np.uint8), arrays)
    if names := _field_names(type(value)):
        outline = {name: pack(getattr(value, name), arrays) for name in names}
        return [value.name, outline] if hasattr(value, "variants") else outline
    if isinstance(value, dict):
        return {key: pack(entry, arrays) for key, entry in value.items()}
    if isinstance(value, tuple):
        return [pack(entry, arrays) for entry in value]
    return value.item() if isinstance(value, np.generic) else value


def narrowest_type(array: NDArray[Any]) -> np.dtype[Any]:
    """The type to store the array in: its own, or a narrower one that holds its values exactly."""
    if array.dtype.kind == "i" and array.size and array.min() >= 0:
        narrow = np.min_scalar_type(array.max())
        return narrow if narrow.itemsize < array.itemsize else array.dtype
    if array.dtype == np.float32 and all(map(_fits_half, pieces(array, array.dtype))):
        return np.dtype(np.float16)
    return array.dtype


def _fits_half(values: NDArray[np.float32]) -> bool:
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        return bool((values.astype(np.float16) == values).all())


@dataclass(frozen=True)
class Unpacker:
    arrays: Arrays
    """Each leaves as it is used, so that a widened array replaces the stored one in memory."""
    earlier: bool
    """Whether the file has an earlier format, and so may lack the fields that have a default."""

    def unpack(self, kind: Any, outline: Any) -> Any:
        kind = getattr(kind, "__value__", kind) if get_origin(kind) is None else kind
        origin, arguments = get_origin(kind), get_args(kind)
        if origin in (Union, UnionType):
            if outline is None and NoneType in arguments:
                return None
            (kind,) = (argument for argument in arguments if argument is not NoneType)
            return self.unpack(kind, outline)
        if origin in (np.ndarray, get_origin(NDArray[Any])):
            dtype = (get_args(arguments[-1]) or arguments)[0]
            return self._array(outline).astype(dtype, casting="safe", copy=False)
        if kind in (pl.Series, pl.DataFrame):
            table = pl.read_parquet(self._array(outline).tobytes())
            return table.to_series() if kind is pl.Series else table
        if origin is dict:
            keys, values = arguments
            return {
                self.unpack(keys, key): self.unpack(values, entry)
                for key, entry in _as(dict, outline).items()
            }
        if origin is tuple:
            kinds = [arguments[0]] * len(_as(list, outline)) if arguments[-1] is ... else arguments
            return tuple(self.unpack(*entry) for entry in zip(kinds, _as(list, outline), strict=True))
        if hasattr(kind, "variants"):
            name, outline = _as(list, outline)
            known = {each.name: each for each in kind.variants() if issubclass(each, kind)}
            require(name in known, f"it needs the {kind.__name__} {name!r}, which is not registered")
            kind = known[name]
        if origin is None and _field_names(kind):
            return self._record(kind, _as(dict, outline))
        if origin is Literal:
            require(outline in arguments, f"{outline!r} is not a value that it can hold")
            return outline
        return float(_as(int | float, outline)) if kind is float else _as(kind, outline)

    def _record(self, kind: type, outline: dict[str, Any]) -> Any:
        hints = _field_types(kind)
        for name in outline.keys() ^ hints.keys():
            require(name in hints, f"it has an unknown field {name!r}")
            require(self.earlier, f"its field {name!r} is missing")
        return kind(**{name: self.unpack(hints[name], entry) for name, entry in outline.items()})

    def _array(self, name: Any) -> NDArray[Any]:
        require(_as(str, name) in self.arrays, "an array is missing")
        return self.arrays.pop(name)


def _as(kind: Any, outline: Any) -> Any:
    if not isinstance(outline, kind):
        raise ModelFileError(f"{outline!r} is not a value that it can hold")
    return outline


def _field_names(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind)) if is_dataclass(kind) else getattr(kind, "_fields", ())


@cache
def _field_types(kind: type) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {name: hints[name] for name in _field_names(kind)}
