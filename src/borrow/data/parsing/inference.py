"""The roles that a column's values decide, where its name is not enough."""

import polars as pl

from borrow.data.parsing import values
from borrow.data.parsing.columns import Columns
from borrow.errors import DataError
from borrow.io.roles import Wanted, plain_name


def infer_roles(table: Columns, wanted: Wanted) -> None:
    """Correct the roles of a table of feedback. Those that the caller or the fit named stand."""
    given = wanted.hints | wanted.named
    if (
        "position" in table
        and given.get("position") != table.roles["position"]
        and "position" not in wanted.named
    ):
        _check_position(table, may_be_order="order" in wanted.optional and "order" not in wanted.named)


def _check_position(table: Columns, may_be_order: bool) -> None:
    """A `step` may hold words, and an `order_number` may be an order's id."""
    is_order_number = plain_name(table.roles["position"]) == "ordernumber"
    try:
        positions = values.whole_numbers(table["position"])
    except DataError:
        pass
    else:
        if not is_order_number or _shared_between_users(positions, table):
            return
    column = table.roles.pop("position")
    if is_order_number and may_be_order:
        table.roles.setdefault("order", column)


def _shared_between_users(numbers: pl.Series, table: Columns) -> bool:
    """Whether most users' numbers start where another user's do. A lone user's must start at 0 or 1."""
    rows = pl.DataFrame({"user": table.ids("user").codes, "number": numbers}).filter(pl.col("user") >= 0)
    first = rows.drop_nulls().group_by("user").min()["number"]
    return bool(first[0] <= 1) if len(first) == 1 else 2 * first.is_duplicated().sum() > len(first)
