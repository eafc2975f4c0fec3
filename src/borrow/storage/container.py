"""The safetensors layout: a length, a JSON header, then each array's bytes.

Arrays pass through a piece at a time. The library would want every narrowed array at once, maps the file,
which crashes if the file is overwritten meanwhile, and holds the GIL while it copies, which stalls a server
and Ctrl-C.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from borrow._utils.execution import blocks
from borrow.arrays import require

_METADATA = "__metadata__"
_LONGEST_HEADER = 100_000_000
_VALUES_AT_ONCE = 1 << 18
_TYPES: dict[str, np.dtype[Any]] = {"BOOL": np.dtype(np.bool_)} | {
    f"{kind.upper()}{8 * size}": np.dtype(f"<{kind}{size}")
    for kind, sizes in {"u": (1, 2, 4, 8), "i": (1, 2, 4, 8), "f": (2, 4, 8)}.items()
    for size in sizes
}
_TYPE_NAMES = {dtype: name for name, dtype in _TYPES.items()}


@dataclass(frozen=True)
class Entry:
    """An array as the file holds it."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape)


def header_bytes(metadata: dict[str, str], entries: list[Entry]) -> bytes:
    """The start of a file whose arrays follow in the order of `entries`."""
    header: dict[str, Any] = {_METADATA: metadata}
    end = 0
    for entry in entries:
        start, end = end, end + entry.size
        header[entry.name] = {
            "dtype": _TYPE_NAMES[entry.dtype],
            "shape": entry.shape,
            "data_offsets": (start, end),
        }
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def header_opening(key: str) -> bytes:
    """What follows the length in a file whose metadata begins with `key`."""
    return f'{{"{_METADATA}":{{"{key}"'.encode()


def pieces(array: NDArray[Any], dtype: np.dtype[Any]) -> Iterator[NDArray[Any]]:
    """The values in row order, as `dtype`."""
    if array.size <= _VALUES_AT_ONCE:
        yield np.ascontiguousarray(array, dtype).reshape(-1)
    elif len(array) == 1:
        yield from pieces(array[0], dtype)
    else:
        for rows in blocks(len(array), max(1, _VALUES_AT_ONCE * len(array) // array.size)):
            yield from pieces(array[rows], dtype)


def read_header(file: IO[bytes], end: int) -> tuple[dict[str, str], dict[str, Any]]:
    """The metadata, and the list of arrays, of what lies between the file's position and `end`."""
    length = int.from_bytes(file.read(8), "little")
    require(length <= min(end - file.tell(), _LONGEST_HEADER), "it ends within its header")
    listed = json.loads(file.read(length))
    return listed.pop(_METADATA), listed


def entries_of(listed: dict[str, Any], room: int) -> list[Entry]:
    """The arrays in their order. They must fill the room exactly, so none can claim more than there is."""
    entries, end = [], 0
    for name, facts in sorted(listed.items(), key=lambda named: named[1]["data_offsets"]):
        shape = tuple(facts["shape"])
        require(all(type(length) is int and length >= 0 for length in shape), "an array has no shape")
        entries.append(Entry(name, _TYPES[facts["dtype"]], shape))
        start, end = end, end + entries[-1].size
        require(facts["data_offsets"] == [start, end], "its arrays are out of place")
    require(end <= room, f"its last {end - room:,} bytes are missing")
    require(end == room, "something follows its end")
    return entries


def read_array(file: Any, entry: Entry) -> NDArray[Any]:
    array = np.empty(entry.shape, entry.dtype)
    raw = array.reshape(-1).view(np.uint8)
    require(file.readinto(raw) == entry.size, "it was cut short while it was read")
    require(entry.dtype != np.bool_ or raw.max(initial=0) <= 1, "a flag is neither true nor false")
    return array
