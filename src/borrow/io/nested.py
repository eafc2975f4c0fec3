"""Nested records as a flat table: a field becomes the column `a.b`, and a list of records a row for each."""

from collections.abc import Iterator

import polars as pl

from borrow.errors import DataError
from borrow.io.limits import check_depth, check_width
from borrow.io.roles import Wanted


def flattened(frame: pl.LazyFrame, wanted: Wanted) -> pl.LazyFrame:
    """Only the lists that hold a needed column are expanded, since each multiplies the rows."""
    schema = frame.collect_schema()
    fields = {name: list(_fields(name, dtype)) for name, dtype in schema.items()}
    check_width(sum(map(len, fields.values())))
    if any(dtype == pl.Struct for dtype in schema.values()):
        columns = {
            own: column for name in schema for own, column in _unnested(name, pl.col(name), schema[name])
        }
        if len(columns) < sum(len(list(_unnested(name, pl.col(name), schema[name]))) for name in schema):
            raise DataError("a nested field has the dotted name of another column; rename one of them")
        return flattened(frame.select(**columns), wanted)
    lists = [name for name, dtype in schema.items() if dtype == pl.List and fields[name] != [name]]
    flat = [name for name in schema if name not in lists]
    if needed := [name for name in lists if wanted.needs(fields[name], flat)]:
        if len(needed) > 1:
            found = f"the lists {needed[0]!r} and {needed[1]!r} could both give the rows"
            raise DataError(f"{found}; name fields of one alone, as in --column item={fields[needed[0]][0]}")
        return flattened(frame.explode(needed[0]), wanted)
    for item in wanted.columns_for("item", flat)[:1] if lists else ():
        parent, _, leaf = item.rpartition(".")
        for name in lists:
            if parent and name.rpartition(".")[0] == parent and f"{name}.{leaf}" in fields[name]:
                return _one_or_several(frame, item, name, fields[name])
    return frame


def _one_or_several(frame: pl.LazyFrame, item: str, records: str, fields: list[str]) -> pl.LazyFrame:
    """Trackers put a view's product in `properties.product_id`, and an order's in `properties.products`."""
    parent, present = item.rpartition(".")[0], frame.collect_schema()
    frame = frame.with_columns(pl.when(pl.col(item).is_null()).then(pl.col(records))).explode(records)
    for leaf in (field.removeprefix(f"{records}.") for field in fields):
        if "." not in leaf:
            name, own = f"{parent}.{leaf}", pl.col(records).struct.field(leaf)
            frame = frame.with_columns((pl.coalesce(own, name) if name in present else own).alias(name))
    return frame.drop(records)


def _unnested(name: str, column: pl.Expr, dtype: object) -> Iterator[tuple[str, pl.Expr]]:
    if not isinstance(dtype, pl.Struct):
        yield name, column
        return
    for position, field in enumerate(dtype.fields):
        yield from _unnested(f"{name}.{field.name}", column.struct[position], field.dtype)


def _fields(name: str, dtype: object, depth: int = 1) -> Iterator[str]:
    """The dotted name of every value within a column."""
    check_depth(depth)
    if isinstance(dtype, pl.Struct):
        for field in dtype.fields:
            yield from _fields(f"{name}.{field.name}", field.dtype, depth + 1)
    elif isinstance(dtype, pl.List):
        yield from _fields(name, dtype.inner, depth + 1)
    else:
        yield name


def all_names(frame: pl.LazyFrame) -> list[str]:
    """The columns, with the fields of a list of records in its place."""
    return [field for name, dtype in frame.collect_schema().items() for field in _fields(name, dtype)]
