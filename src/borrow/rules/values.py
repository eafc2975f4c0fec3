"""The types of value that a rule can take, with their bounds and their form on the command line."""

from collections.abc import Mapping
from numbers import Integral, Real
from shlex import quote
from typing import Any, Literal

from borrow._utils.durations import seconds_in
from borrow.errors import SettingError, check_choice


class ValueType:
    annotation: Any = str
    """As an option, and in JSON unless it is a collection."""
    metavar: str | None = None
    bounds: Mapping[str, float] = {}
    """As keywords of a Pydantic field."""

    def check(self, name: str, value: Any) -> None:
        """Raise `SettingError` unless a value from Python is of this type."""

    def parse(self, option: str, typed: Any) -> Any:
        """From the option's value to Python's."""
        return typed


class Count(ValueType):
    annotation, metavar = int, "N"

    def __init__(self, least: int) -> None:
        self.bounds = {"ge": least}

    def check(self, name: str, value: Any) -> None:
        least = self.bounds["ge"]
        if not isinstance(value, Integral):
            raise SettingError(f"{name} is {value!r}; give a whole number from {least} up")
        if value < least:
            raise SettingError(f"{name} is {value}; give {least} or more")


class Number(ValueType):
    annotation, metavar = float, "X"

    def __init__(self, least: float, most: float) -> None:
        self.bounds = {"ge": least, "le": most}

    def check(self, name: str, value: Any) -> None:
        least, most = self.bounds.values()
        if not (isinstance(value, Real) and least <= float(value) <= most):
            raise SettingError(f"{name} is {value!r}; give a number from {least:g} to {most:g}")


class Column(ValueType):
    """The name of an attribute."""

    def __init__(self, metavar: str = "COLUMN") -> None:
        self.metavar = metavar

    def check(self, name: str, value: Any) -> None:
        if not isinstance(value, str):
            raise SettingError(f"{name} is {value!r}; give the name of a column")


class Choice(ValueType):
    def __init__(self, *names: str) -> None:
        self.names, self.annotation = names, Literal[names]

    def check(self, name: str, value: Any) -> None:
        check_choice(name, value, self.names)


class Duration(ValueType):
    """Text such as `30d`, or a `timedelta`."""

    metavar = "30d"

    def check(self, name: str, value: Any) -> None:
        seconds_in(value)


class Condition(ValueType):
    """SQL on the items' attributes."""

    metavar = "SQL"

    def check(self, name: str, value: Any) -> None:
        if not isinstance(value, str):
            raise SettingError(f"{name} is {value!r}; write it as text, like 'stock > 0'")


class Items(ValueType):
    """Ids, or a table of them. A table with a user column holds each user's own."""

    metavar = "FILE"


class ScoredItems(Items):
    """Also a score for each id, as a mapping or in a table's column `score`."""


class ByColumn(ValueType):
    """A value for each of some attributes."""

    annotation = list[str]

    def __init__(self, each: ValueType, key: str = "COLUMN", sign: str = "=", like: str = "category") -> None:
        self.each, self.sign, self.like, self.metavar = each, sign, like, f"{key}{sign}{each.metavar}"

    def check(self, name: str, value: Any) -> None:
        if not isinstance(value, Mapping) or any(type(key) is not str for key in value):
            raise SettingError(f"{name} is {value!r}; write it like {{{self.like!r}: 2}}")
        for column, own in value.items():
            self.each.check(f"{name} for {column!r}", own)

    def parse(self, option: str, typed: Any) -> Any:
        values = {}
        for assignment in typed:
            try:
                column, value = assignment.rsplit(self.sign, 1)
                values[column.strip()] = self.each.annotation(value)
            except ValueError:
                fix = f"write it like {option} {quote(f'{self.like}{self.sign}2')}"
                raise SettingError(f"{option} {assignment} is incomplete; {fix}") from None
        return values or None
