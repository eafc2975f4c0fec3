"""Recognising which column has which role."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from borrow.errors import DataError, choices


def _with_id(nouns: str) -> set[str]:
    endings = ("", "id", "no", "number", "code", "key")
    return {noun + ending for noun in nouns.split() for ending in endings}


_SPELLINGS = {
    "user": _with_id("user customer cust visitor member client reviewer buyer shopper") | {"uid"},
    "item": _with_id("item product sku article movie book game track song video stock") - {"stock"}
    | {"iid", "asin", "isbn"},
    "rating": {"rating", "ratings", "stars", "starrating", "bookrating", "userrating", "overall"},
    "timestamp": {"timestamp", "time", "date", "datetime", "ts", "createdat", "unixreviewtime"}
    | {noun + when for noun in ("event", "order", "invoice", "purchase") for when in ("time", "date")},
    "order": (_with_id("order invoice basket receipt") | {"transactionid"}) - {"ordernumber"},
    "position": {"position"},
    "session": {"session", "sessionid", "sessionkey", "visitid", "visitkey"},
    "weight": {"weight", "quantity", "qty", "count", "plays", "playcount"},
    "text": {"text", "review", "reviewtext", "reviewbody", "comment"},
    "behaviour": {
        noun + ending
        for noun in ("behaviour", "behavior", "event", "action", "interaction")
        for ending in ("", "type", "name")
    },
    "domain": {"domain"},
    "neighbour": _with_id("neighbour neighbor friend followee relateditem similaritem"),
    "split": set(),
}
# Too vague to compete with a usual spelling, but right when there is none.
_VAGUE = {"user": {"username"}, "rating": {"score"}, "behaviour": {"type"}, "position": {"ordernumber"}}

_LAST_RESORT = {
    "user": _SPELLINGS["session"],  # without users, a session is its own visitor
    "item": {"stock"},  # nearly always how many there are, beside the item's own column
    "position": {"sequence", "sequencenumber", "seq", "step"},
    "session": {"visit", "sessionno", "sessionnumber", "visitno", "visitnumber"},
}

_PRODUCTS = {"article", "book", "game", "movie", "song", "stock", "track", "video"}
"""Names of an item column that could as well be an item."""

ROLES = tuple(_SPELLINGS)


def plain_name(name: str) -> str:
    """A column's name without letter case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name.strip()


def names_session(column: str) -> bool:
    return plain_name(column) in _SPELLINGS["session"]


def named_roles(columns: Mapping[str, str | int | None] | None) -> dict[str, str]:
    """The caller's choice of columns as text, in which "" means that no column has the role."""
    named = {}
    for given, column in (columns or {}).items():
        usual = (role for role in ROLES if plain_name(given) in {role, *_SPELLINGS[role]})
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

    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether a row of a text file names the columns that are needed."""
        named = {role: name for role, name in self.named.items() if name and not name.isdecimal()}
        if "user" not in named and "session" in named and _called(named["session"], cells):
            named["user"] = named["session"]
        return all(
            _called(named[role], cells) if role in named else self._candidates(role, cells)
            for role in self.required
        )

    def heads_list(self, cell: str) -> bool:
        """Whether the first cell of a lone column is its header. In doubt it is an id."""
        return self.is_header([cell]) and (plain_name(cell) not in _PRODUCTS or cell in self.hints.values())

    def needs_no_header(self, width: int) -> bool:
        return (self.bare_list and width == 1) or all(role in self._positions() for role in self.required)

    def match(self, names: Sequence[str], headed: bool) -> dict[str, str]:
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
            candidates = self._candidates(role, [name for name in names if name not in taken])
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
            option = self._option(role)
            fix = f"name it with {option}NAME, or {option}POSITION if there is no header"
            raise DataError(f"there is no {role} column; {fix}: {choices('', names)}")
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

    def _candidates(self, role: str, names: Sequence[str]) -> list[str]:
        hint = self.hints.get(role, "")
        only_id = {"id"} if len(self.required) == 1 and role in self.required else set()
        hinted = set() if not hint or hint.isdecimal() else {plain_name(hint)}
        vague = _VAGUE.get(role, set()) | only_id
        for spellings in (hinted, _SPELLINGS[role], vague, _LAST_RESORT.get(role, set())):
            if found := [name for name in names if plain_name(name) in spellings]:
                return found
        return []


def _called(name: str, names: Sequence[str]) -> list[str]:
    return [other for other in names if plain_name(other) == plain_name(name)]
