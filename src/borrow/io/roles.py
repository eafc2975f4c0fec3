"""Recognising which column has which role."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeAlias

import polars as pl

from borrow.errors import DataError, choices
from borrow.io.limits import ShapeError
from borrow.io.spellings import PLATFORMS, PRODUCTS, SPELLINGS

ROLES = tuple(SPELLINGS)

Lines: TypeAlias = Iterator[tuple[int, Sequence[Any]]]
"""The number and the cells of each line."""


@lru_cache(1 << 14)
def plain_name(name: str) -> str:
    """A column's name without letter case, spaces, punctuation, or a type as in RecBole's `user_id:token`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.casefold()) or name.strip()


def names_session(column: str) -> bool:
    return plain_name(column) in SPELLINGS["session"][0]


def named_roles(columns: Mapping[str, str | int | None] | None) -> dict[str, str]:
    """The caller's choice of columns as text, in which "" means that no column has the role."""
    named = {}
    for given, column in (columns or {}).items():
        usual = (role for role in ROLES if plain_name(given) in {role, *SPELLINGS[role][0]})
        if (role := next(usual, None)) is None:
            raise DataError(f"there is no column role {given!r}; {choices(given, ROLES)}")
        named[role] = "" if column is None else str(column)
    return named


@dataclass(frozen=True)
class Wanted:
    """The roles to look for in one table."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    named: dict[str, str] = field(default_factory=dict)
    """Columns that must be there."""
    hints: dict[str, str] = field(default_factory=dict)
    """Columns that had a role in another table, and have it here too if they are present."""
    prefix: str = ""
    """What comes before a role in this table's `--column` option."""
    bare_list: bool = False
    """Whether a single column will do, with or without a header."""
    ignored: tuple[str, ...] = ()
    """Columns that get no optional role by their name alone."""
    sole_user: str | None = None
    """Whose rows they are, if the table has no user column."""
    order_numbers: bool = False
    """Whether an `order_number` is an order's id, whatever its values."""
    reshape: Callable[[Lines, Sequence[str] | None], pl.DataFrame] | None = None
    """Makes rows of a table in another layout, given its lines and the names of its columns if it has any."""

    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether a row of a text file names the columns that are needed."""
        named = {role: name for role, name in self.named.items() if name and not name.isdecimal()}
        if "user" not in named and "session" in named and _called(named["session"], cells):
            named["user"] = named["session"]
        return all(
            _called(named[role], cells) if role in named else self._candidates(role, cells)
            for role in self.required
            if role != "user" or self.sole_user is None
        )

    def columns_for(self, role: str, names: Sequence[str]) -> list[str]:
        return _called(self.named[role], names) if self.named.get(role) else self._candidates(role, names)

    def needs(self, more: Sequence[str], names: Sequence[str]) -> bool:
        """Whether `more` has a column that `names` lack, and that is required or was named."""
        roles = (*self.required, *(role for role, name in self.named.items() if name))
        if any(
            name in more
            for role, name in self.hints.items()
            if role in self.required and role not in self.named
        ):
            return True
        return any(self.columns_for(role, more) and not self.columns_for(role, names) for role in roles)

    def heads_list(self, cell: str) -> bool:
        """Whether the first cell of a lone column is its header. In doubt it is an id."""
        return self.is_header([cell]) and (
            plain_name(cell) not in (*PRODUCTS.split(), "stock") or cell in self.hints.values()
        )

    def needs_no_header(self, width: int) -> bool:
        return (self.bare_list and width == 1) or all(role in self._positions() for role in self.required)

    def match(self, names: Sequence[str], headed: bool, is_empty: Callable[[str], bool]) -> dict[str, str]:
        """The column for each role that has one."""
        if self.bare_list and len(names) == 1:
            return {self.required[0]: names[0]}
        roles = (*self.required, *self.optional)
        if stray := [role for role, name in self.named.items() if name and role not in roles]:
            raise DataError(f"this kind of table has no {stray[0]} column; {choices('', roles)}")
        hinted = {} if headed else {role: at for role, at in self._positions().items() if at in names}
        given = hinted | self.named
        found = {role: self._find(role, given[role], names) for role in roles if given.get(role)}
        if len(set(found.values())) < len(found):
            raise DataError(f"one column is given two roles in {found}; name another for one of them")
        for role in (role for role in roles if role not in given):
            taken = (*found.values(), *(() if role in self.required else self.ignored))
            candidates = self._candidates(role, names, taken, is_empty, found.get("item", ""))
            if not candidates and role in self.required:
                candidates = self._candidates(role, names, taken)
            if len(candidates) > 1:
                first, second = candidates[:2]
                raise DataError(
                    f"both {first!r} and {second!r} could be the {role}; choose with {self._option(role)}NAME"
                )
            if candidates:
                found[role] = candidates[0]
        if "user" not in found and "session" in found:
            found["user"] = found.pop("session")
        for role in (role for role in self.required if role not in found):
            if role == "user" and self.sole_user is not None:
                continue
            option = self._option(role)
            fix = f"name it with {option}NAME, or {option}POSITION if there is no header"
            kind = DataError if "item" in found else ShapeError
            raise kind(f"there is no {role} column; {fix}: {choices('', names)}")
        return {role: found[role] for role in roles if role in found}

    def _option(self, role: str) -> str:
        return f"--column {self.prefix}{role}="

    def _positions(self) -> dict[str, str]:
        return {role: name for role, name in (self.hints | self.named).items() if name.isdecimal()}

    def _find(self, role: str, name: str, names: Sequence[str]) -> str:
        matches = [name] if name in names else _called(name, names)
        if len(matches) == 1:
            return matches[0]
        if column := {str(position): own for position, own in enumerate(names, start=1)}.get(
            name.lstrip("0")
        ):
            return column
        raise DataError(f"there is no column {name!r} for the {role}; {choices(name, names)}")

    def _candidates(
        self,
        role: str,
        names: Sequence[str],
        taken: Collection[str] = (),
        is_empty: Callable[[str], bool] = lambda _: False,
        item: str = "",
    ) -> list[str]:
        """The columns with the best spelling of a role that any has. `item` is the item's column."""
        hint, free = self.hints.get(role, ""), [name for name in names if name not in taken]
        if hint and not hint.isdecimal() and (found := _called(hint, free)):
            return found
        plain = set(map(plain_name, names))
        exported = {own[role] for own in PLATFORMS.values() if role in own and plain >= {*own.values()}}
        tiers = [exported, *SPELLINGS[role]]
        tiers += [{"ordernumber"}] if role == "order" and self.order_numbers else []
        tiers.insert(3, {"id"} if self.required == (role,) else set())
        # A nested field goes by the end of its name too: anywhere if it is required, or else beside the item.
        nested = [
            name
            for name in free
            if "." in name and (role in self.required or item.startswith(name[: name.rfind(".") + 1]))
        ]
        for spellings in tiers:
            for found in (
                [name for name in free if plain_name(name) in spellings],
                [name for name in nested if spellings & _endings(name)],
            ):
                if found := [name for name in found if not is_empty(name)]:
                    return found
        return []


def _endings(name: str) -> set[str]:
    """Of `data.user.id`: `id` and `userid`."""
    parts = name.split(".")
    return {plain_name("".join(parts[-count:])) for count in (1, 2)}


def _called(name: str, names: Sequence[str]) -> list[str]:
    return [other for other in names if plain_name(other) == plain_name(name)]
