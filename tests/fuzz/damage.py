"""Ways to alter a model file that keep its layout, for a forger who then makes the checksum match."""

import copy
import io
import json
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from borrow.storage.file import open_model_file, write_contents

GONE = "(gone)"


def with_one(array, value):
    changed = array.astype(np.result_type(array, np.int32) if array.dtype.kind in "iu" else array.dtype)
    changed.flat[changed.size // 2] = value
    return changed


SHAPES = {
    "empty": lambda array: array[:0],
    "one row": lambda array: array[:1],
    "a row less": lambda array: array[:-1],
    "twice the rows": lambda array: np.concatenate([array, array]),
    "a column less": lambda array: array[..., :-1],
    "an axis more": lambda array: array[..., None],
    "an axis less": lambda array: array[0, ...],
    "reversed": lambda array: array[::-1],
    "zeros": np.zeros_like,
}
INTEGERS = {
    "one is -1": lambda array: with_one(array, -1),
    "one is far below": lambda array: with_one(array, -(2**31)),
    "one is just above": lambda array: with_one(array, int(array.max()) + 1),
    "one is far above": lambda array: with_one(array, 2**31 - 1),
    "all are huge": lambda array: array.astype(np.int64) + 2**62,
    "all are the greatest": lambda array: np.full_like(array, array.max()),
}
FLOATS = {
    "one is NaN": lambda array: with_one(array, np.nan),
    "all are NaN": lambda array: np.full_like(array, np.nan),
    "one is infinite": lambda array: with_one(array, np.inf),
    "negated": np.negative,
    "huge": lambda array: np.full(array.shape, 3e38, np.float32),
}
TABLES = {
    "no rows": lambda table: table.clear(),
    "a row less": lambda table: table[1:],
    "a row more": lambda table: pl.concat([table, table[:1]]),
    "a row twice": lambda table: pl.concat([table[:1], table[:-1]]),
    "a gap": lambda table: table.shift(1),
    "a column less": lambda table: table.drop(table.columns[-1]),
    "flags": lambda table: table.select(pl.all().is_null()),
    "lists": lambda table: pl.DataFrame({name: [[1]] * len(table) for name in table.columns}),
}


@dataclass
class Contents:
    version: int
    parts: dict
    arrays: dict

    @classmethod
    def of(cls, path):
        with open_model_file(path) as file:
            return cls(
                file.version, file.outlines | {"settings": json.loads(file.outlines["settings"])}, file.arrays
            )

    def forge(self, change, path):
        forged = Contents(self.version, copy.deepcopy(self.parts), dict(self.arrays))
        change(forged)
        # An array that has lost its place would give the forgery away too easily.
        named = {value for _, value in nodes(forged.parts) if isinstance(value, str)}
        arrays = {name: array for name, array in forged.arrays.items() if name in named}
        with path.open("wb") as file:
            parts = forged.parts | {"settings": json.dumps(forged.parts.get("settings"))}
            write_contents(file, forged.version, parts, arrays)

    def changes(self):
        """Every change by name: one value at a time, then one length wherever the state has it."""
        found, texts = {}, list(self.parts["signals"]["interactions"])
        for place, value in nodes(self.parts):
            label = ".".join(map(str, place))
            if self._is_array(place, value):
                for name, array in _other_arrays(self.arrays[value]):
                    found[f"{label}: {name}"] = partial(_set_arrays, {value: array})
                others = [None]
            else:
                others = _other_values(value, texts)
            for other in others:
                if repr(other) != repr(value):
                    name = f"{len(other)} entries" if isinstance(other, list | dict) else other
                    found[f"{label}: {name}"] = partial(_set_value, place, other)
        held = {
            value: self.arrays[value]
            for place, value in nodes(self.parts["state"])
            if self._is_array(place, value)
        }
        for length in sorted({length for array in held.values() for length in array.shape}):
            for new in {0, max(length - 1, 0), length + 1} - {length}:
                resized = {name: partial(_resized, array, length, new) for name, array in held.items()}
                found[f"state: every length {length} is {new}"] = partial(_set_arrays, resized)
        return found

    def _is_array(self, place, value):
        return isinstance(value, str) and value in self.arrays and "reading" not in place


def nodes(outline, place=()):
    if not isinstance(outline, dict | list):
        return
    for key, entry in outline.items() if isinstance(outline, dict) else enumerate(outline):
        yield (*place, key), entry
        yield from nodes(entry, (*place, key))


def _other_arrays(array):
    if array.dtype == np.uint8 and array.ravel()[:4].tobytes() == b"PAR1":
        return [(name, partial(_changed_table, array, change)) for name, change in TABLES.items()]
    if not array.size or not array.ndim:
        return [("filled", partial(np.ones, [length + 1 for length in array.shape], array.dtype))]
    changes = SHAPES | {"f": FLOATS, "b": {}}.get(array.dtype.kind, INTEGERS)
    return [(name, partial(change, array)) for name, change in changes.items()]


def _changed_table(array, change):
    buffer = io.BytesIO()
    change(pl.read_parquet(array.tobytes())).write_parquet(buffer)
    return np.frombuffer(buffer.getvalue(), np.uint8)


def _other_values(value, texts):
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [None, 0, -1, value - 1, value + 1, 2**31 - 1, 2**63, -(2**40)]
    if isinstance(value, float):
        return [None, 0.0, -1.0, 1e300, float("nan")]
    if isinstance(value, list):
        return [[], value[:-1], value[1:] + value[:1], None]
    if isinstance(value, dict):
        return [None, GONE, dict(reversed(value.items()))]
    return [None, "other", 1, "user", "item", *texts]


def _resized(array, length, new):
    for axis in np.flatnonzero(np.array(array.shape) == length):
        if array.size:
            array = array.take(range(new), axis, mode="clip")
    return array


def _set_arrays(makers, contents):
    contents.arrays.update({name: np.asarray(make()) for name, make in makers.items()})


def _set_value(place, value, contents):
    holder = contents.parts
    for key in place[:-1]:
        holder = holder[key]
    if value is GONE:
        del holder[place[-1]]
    else:
        holder[place[-1]] = value
