"""Dataclasses of arrays to a small JSON outline plus named arrays, and back again by their type hints.

A file never names a class or a function: what is built is decided by the type that the caller asks for.
"""

import io
from dataclasses import fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
import polars as pl
from numpy.typing import NDArray

from borrow.arrays import require

Arrays = dict[str, NDArray[Any]]


def pack(value: Any, arrays: Arrays) -> Any:
    """The outline of `value`, in which a name stands for each array that was added to `arrays`."""
    if isinstance(value, np.ndarray):
        name = str(len(arrays))
        arrays[name] = np.ascontiguousarray(_narrowed(value))
        return name
    if isinstance(value, pl.Series | pl.DataFrame):
        buffer = io.BytesIO()
        pl.DataFrame(value).rechunk().write_parquet(buffer, statistics=False)
        return pack(np.frombuffer(buffer.getbuffer(), np.uint8), arrays)
    if names := _field_names(type(value)):
        return {name: pack(getattr(value, name), arrays) for name in names}
    if isinstance(value, dict):
        return {key: pack(entry, arrays) for key, entry in value.items()}
    if isinstance(value, tuple):
        return [pack(entry, arrays) for entry in value]
    return value.item() if isinstance(value, np.generic) else value


def unpack(kind: Any, outline: Any, arrays: Arrays) -> Any:
    kind = getattr(kind, "__value__", kind) if get_origin(kind) is None else kind
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        if outline is None and NoneType in arguments:
            return None
        (kind,) = (argument for argument in arguments if argument is not NoneType)
        return unpack(kind, outline, arrays)
    if origin in (np.ndarray, get_origin(NDArray[Any])):
        dtype = (get_args(arguments[-1]) or arguments)[0]
        return arrays[outline].astype(dtype, casting="safe", copy=False)
    if kind in (pl.Series, pl.DataFrame):
        table = pl.read_parquet(arrays[outline].tobytes())
        return table.to_series() if kind is pl.Series else table
    if origin is dict:
        return {key: unpack(arguments[1], entry, arrays) for key, entry in outline.items()}
    if origin is tuple:
        kinds = [arguments[0]] * len(outline) if arguments[-1] is ... else arguments
        return tuple(unpack(*entry, arrays) for entry in zip(kinds, outline, strict=True))
    if origin is None and (names := _field_names(kind)):
        hints = get_type_hints(kind)
        # A field that an earlier format lacked takes its default.
        return kind(**{name: unpack(hints[name], outline[name], arrays) for name in names if name in outline})
    fits = (
        outline in arguments
        if origin is Literal
        else isinstance(outline, int | float if kind is float else kind)
    )
    require(fits, f"{outline!r} is not a value that it can hold")
    return float(outline) if kind is float else outline


def _field_names(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind)) if is_dataclass(kind) else getattr(kind, "_fields", ())


def _narrowed(array: NDArray[Any]) -> NDArray[Any]:
    """The same values in a narrower type, where one holds them exactly."""
    if array.dtype.kind == "i" and array.size and array.min() >= 0:
        narrow = np.min_scalar_type(array.max())
        return array.astype(narrow) if narrow.itemsize < array.itemsize else array
    if array.dtype == np.float32 and _fits_half(array.ravel()[:1024]) and _fits_half(array):
        return array.astype(np.float16)
    return array


def _fits_half(array: NDArray[np.float32]) -> bool:
    with np.errstate(over="ignore"):
        return bool((array.astype(np.float16) == array).all())
