"""The rules on probabilities, and on what a list is worth."""

from datetime import timedelta

from borrow.errors import SettingError
from borrow.rules.base import Catalogue, Effect, rule
from borrow.rules.values import Duration, ValueType

_DEPTH = 100


class _Column(ValueType):
    metavar = "COLUMN"

    def check(self, name: str, value: object) -> None:
        if not isinstance(value, str):
            raise SettingError(f"{name} is {value!r}; name an attribute of the items, like 'price'")


@rule(Duration(), "Add each item's probability of being taken within this time, such as 30d.")
def probability(within: str | timedelta, catalogue: Catalogue) -> Effect:
    return Effect()  # it changes no list, and the engine adds the column


@rule(
    _Column(),
    "Rank by probability times this attribute of the items, such as a price or a margin.",
    needs_catalogue=True,
    reads=("probability",),
)
def value(column: str, catalogue: Catalogue, probability: str | timedelta | None) -> Effect:
    return Effect(rescore=catalogue.expected_values(column, probability), depth=_DEPTH)
