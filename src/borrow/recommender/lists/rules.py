"""The values of the list rules that `borrow.rules` declares."""

from dataclasses import field, make_dataclass, replace
from functools import cached_property
from typing import Any, Self

from borrow.data.parsing.requests import read_item_list
from borrow.data.reading import Reading
from borrow.errors import SettingError, choices
from borrow.models.queries import Exclude
from borrow.rules import RULES
from borrow.rules.base import Rule
from borrow.rules.values import Items

ALL = 2**31 - 1
"""A length that no list reaches."""

_Fields: Any = make_dataclass(
    "_Fields",
    [("k", int, 10), *((name, Any, field(default=None, kw_only=name != "exclude")) for name in [*RULES][1:])],
    frozen=True,
    namespace={"__post_init__": lambda self: self._check()},
)


class Rules(_Fields):  # type: ignore[misc]
    """What a list may hold. Every call that makes or judges lists takes these as keywords."""

    k: int
    exclude: Exclude | None

    __doc__ = "\n".join([__doc__ or "", "", *(f"{name}: {rule.help}" for name, rule in RULES.items())])

    def _check(self) -> None:
        for name, rule in RULES.items():
            if (value := getattr(self, name)) is not None or name == "k":
                rule.type.check(name, value)
                if rule.needs and getattr(self, rule.needs) is None:
                    raise SettingError(f"{name} means nothing without {rule.needs}; give both, or neither")
        if self.exclude is None and self.candidates is not None:
            object.__setattr__(self, "exclude", "none")

    @classmethod
    def of(cls, k: int | None = None, **named: Any) -> Self:
        """From a call's keywords. Without `k`, a list holds 10 items, or all of the `candidates`."""
        for name in named.keys() - RULES.keys():
            raise SettingError(f"there is no option or rule {name!r}; {choices(name, RULES)}")
        if k is None:
            k = cls.k if named.get("candidates") is None else ALL
        return cls(k, **named)

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)

    @property
    def skipped(self) -> int:
        """The places of the pages before this one."""
        return min((int(self.page or 1) - 1) * int(self.k), ALL - 1)

    @cached_property
    def applied(self) -> list[tuple[Rule, Any]]:
        """The rules that are on, with their values."""
        values = ((rule, getattr(self, name)) for name, rule in RULES.items())
        filled = ((rule, rule.default if value is None else value) for rule, value in values)
        return [(rule, value) for rule, value in filled if value is not None]

    @property
    def item_lists(self) -> dict[str, Any]:
        """The values that are ids or tables, by their rule's name."""
        return {rule.name: value for rule, value in self.applied if isinstance(rule.type, Items)}

    def with_ids_read(self, reading: Reading) -> Self:
        """With its lists of items in memory, for rules that are used again or elsewhere."""
        how = reading.roles, reading.conventions
        return self.but(**{name: read_item_list(items, *how) for name, items in self.item_lists.items()})

    @property
    def need_catalogue(self) -> bool:
        return any(rule.needs_catalogue for rule, _ in self.applied)

    def fingerprint(self) -> dict[str, Any]:
        """Values that JSON can hold with `repr`, once the lists of items have been read."""
        tables = {name: table.sort(table.columns).write_csv() for name, table in self.item_lists.items()}
        return {rule.name: value for rule, value in self.applied} | tables

    def for_held_out(self) -> Self:
        """The rules that decide which held-out items are judged. What the others rule out is a miss."""
        return self.but(**{name: None for name, rule in RULES.items() if not rule.hides_held_out})
