"""The length of a list, and how much of it may be of one kind."""

from collections.abc import Mapping

from borrow.rules.base import Catalogue, Effect, Grouping, rule
from borrow.rules.values import ByColumn, Choice, Count


@rule(Count(least=1), "The length of a list. Default: 10, or as many as there are candidates.")
def k(length: int, catalogue: Catalogue) -> Effect:
    return Effect(max_length=length)


@rule(
    Choice("target", "all", "none"),
    "Leave out what a user has in the target, in all signals, or nothing. Default: follows the data.",
)
def exclude(signals: str, catalogue: Catalogue) -> Effect:
    return Effect()  # models apply it, as they may rank differently under each value


@rule(Count(least=0), "The most items in a list that the user already has.")
def max_repeats(most: int, catalogue: Catalogue) -> Effect:
    return Effect(max_repeats=most)


@rule(
    ByColumn(Count(least=1)),
    "The most items in a list that share a value of an attribute.",
    needs_catalogue=True,
)
def max_per(most: Mapping[Grouping, int], catalogue: Catalogue) -> Effect:
    return Effect(caps=most)
