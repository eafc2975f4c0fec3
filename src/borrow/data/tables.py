"""The kinds of table that make up a data set. Nothing is read until a `Dataset` is built from them."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar, TypeAlias

from borrow.data.reading import Conventions
from borrow.data.signals import Side
from borrow.errors import SettingError, check_choice
from borrow.io.sources import Source as Source

_Roles: TypeAlias = tuple[str, ...]
_TELLING_APART = ("behaviour", "domain", "split")
_SEQUENCE = ("position", "session")


@dataclass(frozen=True, eq=False)
class Table:
    """Where a table comes from, and what its columns mean."""

    source: Source = field(repr=False)
    _: KW_ONLY
    columns: Mapping[str, str | int | None] | None = None
    """The column for a role, by name or by position from 1, as in `{"user": "Kunde"}`. `None` for none."""
    conventions: Conventions | None = None
    """The target's, unless given."""

    required: ClassVar[_Roles] = ()
    optional: ClassVar[_Roles] = ()


class Orders(Table):
    """An order column, then what holds for all of an order's lines, such as its user and its time."""

    required = ("order",)


@dataclass(frozen=True, eq=False, kw_only=True)
class Feedback(Table):
    """Ratings if there is a rating column, and events if not."""

    domain: str | None = None
    """The catalogue that the items belong to, if it is not the target's."""
    where: str | None = None
    """An SQL condition on the columns. Only rows that meet it are read."""
    layout: str | None = None
    """`matrix` for a row for each user and a column for each item, or `baskets` for a basket on each line."""
    orders: Source | Orders | None = field(default=None, repr=False)
    """A row for each order, whose columns hold for each of the order's lines in `source`."""

    required: ClassVar[_Roles] = ("user", "item")
    optional: ClassVar[_Roles] = (
        "rating",
        "timestamp",
        "order",
        "weight",
        "text",
        *_SEQUENCE,
        *_TELLING_APART,
    )

    def __post_init__(self) -> None:
        if self.layout is not None:
            check_choice("--layout", self.layout, ("matrix", "baskets"))
            if self.orders is not None:
                raise SettingError("--orders goes with a table of order lines; leave it or --layout out")

    @property
    def order_table(self) -> Orders | None:
        return self.orders if self.orders is None or isinstance(self.orders, Orders) else Orders(self.orders)


class Events(Feedback):
    """Purchases, views and the like: user, item, and optionally timestamp, order, weight and so on."""

    optional = ("timestamp", "order", "weight", *_SEQUENCE, *_TELLING_APART)


class Ratings(Feedback):
    """Ratings on any scale: user, item, rating, and optionally timestamp and text."""

    required = ("user", "item", "rating")
    optional = ("timestamp", "text", *_SEQUENCE, *_TELLING_APART)


class AttributeTable(Table):
    side: ClassVar[Side]


@dataclass(frozen=True, eq=False, kw_only=True)
class ItemAttributes(AttributeTable):
    """An item column, then any others: categories, `a|b|c` lists, numbers, dates or free text."""

    rules_only: Sequence[str] = ()
    """Columns that rules may read, and no model learns from."""

    side = "item"
    required = ("item",)


class UserAttributes(AttributeTable):
    """A user column, then any others: categories, `a|b|c` lists, numbers, dates or free text."""

    side = "user"
    required = ("user",)


class LinkTable(Table):
    side: ClassVar[Side]
    optional = ("weight",)


class ItemLinks(LinkTable):
    """Related items: item, neighbour, and optionally weight."""

    side = "item"
    required = ("item", "neighbour")


class UserLinks(LinkTable):
    """Friends or followers: user, neighbour, and optionally weight."""

    side = "user"
    required = ("user", "neighbour")
