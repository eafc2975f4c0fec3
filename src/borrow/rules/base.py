"""What a rule declares, and what it may do to a list."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias, TypeVar

from borrow.rules.values import ValueType

if TYPE_CHECKING:
    import polars as pl

    from borrow.arrays import Floats, Mask, SparseRows
    from borrow.data.dataset import Dataset
    from borrow.data.item_lists import ItemLists
    from borrow.models.queries import Lists, Queries

Value = TypeVar("Value")


class Catalogue(Protocol):
    """The items, as a rule sees them."""

    data: Dataset

    @property
    def discontinued(self) -> Mask | None: ...
    @property
    def column_names(self) -> list[str]: ...
    def column(self, name: str) -> pl.Series: ...
    def meeting(self, condition: str) -> Mask: ...
    def new_within(self, seconds: int | None) -> Mask: ...
    def variants(self, parent: str | None) -> SparseRows: ...
    def given_scores(self, items: Any) -> Callable[[Users, Lists], Floats] | None: ...
    def expected_values(self, name: str, within: Any) -> Callable[[Users, Lists], Floats]: ...
    def listed(self, items: Any, needed: str | None = None) -> ItemLists: ...
    def remembered(self, key: Hashable, make: Callable[[], Value]) -> Value: ...


class Users(NamedTuple):
    """A batch of users who are to get lists."""

    queries: Queries
    ids: Callable[[], pl.Series]
    """Null for a user without one. Few rules need them, so they are gathered on demand."""


Grouping: TypeAlias = "str | Callable[[Catalogue], SparseRows]"
"""An attribute, or a function that gives the groups of each item."""


@dataclass(frozen=True)
class Effect:
    """What a rule with a value does to lists."""

    mask: Mask | None = None
    """The items that any list may hold."""
    last: Mask | None = None
    """The items that come after all others."""
    barred: Callable[[Users], SparseRows] | None = None
    """For each user, items that their list may not hold, ascending."""
    only: Callable[[Users], SparseRows] | None = None
    """For each user, the items that their list is drawn from, ascending."""
    caps: Mapping[Grouping, int] = field(default_factory=dict)
    """The most items in a list that share a group."""
    max_repeats: int | None = None
    max_length: int | None = None
    rescore: Callable[[Users, Lists], Floats] | None = None
    """New scores for each user's best items, which are then put in that order."""
    depth: int = 0
    """How many of each user's best items `rescore` and `weights` must see."""
    weights: Floats | None = None
    """For each item, what its rank is divided by."""
    user_weights: Callable[[Users], SparseRows] | None = None
    """The same for some items of each user, ascending."""
    diversity: float | None = None
    reserved: tuple[Mask, int] | None = None
    """Some items, and how many places of a page are kept for them."""
    max_per_item: int | None = None
    """The most lists of one call that may hold an item."""


@dataclass(frozen=True)
class Rule:
    name: str
    effect: Callable[..., Effect]
    type: ValueType
    help: str
    default: object = None
    """The value that applies if none is given. Without one, the rule is off."""
    admits_unknown: bool = True
    """Whether another system's list may keep an item that the data does not know."""
    hides_held_out: bool = True
    """Whether evaluation sets aside the held-out items that it rules out. If not, they count as misses."""
    needs_catalogue: bool = False
    """Whether it reads the items' ids or attributes, which must then stay when a signal is left out."""
    reads: tuple[str, ...] = ()
    """Other rules, whose values its effect takes as keywords."""
    needs: str | None = None
    """The rule without which it means nothing."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _declared, (self.name,)


def _declared(name: str) -> Rule:
    return DECLARED[name]


DECLARED: dict[str, Rule] = {}


def rule(type_: ValueType, help_: str, **facts: Any) -> Callable[[Callable[..., Effect]], Rule]:
    """Declare a rule, named after the function that gives its effect. `facts` are the fields of `Rule`."""

    def declare(effect: Callable[..., Effect]) -> Rule:
        DECLARED[effect.__name__] = Rule(effect.__name__, effect, type_, help_, **facts)
        return DECLARED[effect.__name__]

    return declare
