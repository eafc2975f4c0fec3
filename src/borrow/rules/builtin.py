"""The built-in rules: on a list's length and variety, and on which items it may hold."""

from collections.abc import Mapping
from datetime import timedelta

from borrow._utils.durations import seconds_in
from borrow.errors import SettingError
from borrow.rules.base import Catalogue, Effect, Grouping, rule
from borrow.rules.values import ByColumn, Choice, Condition, Count, Duration, Items

_NEEDS_KNOWN_ITEMS = {"admits_unknown": False, "needs_catalogue": True}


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


@rule(Items(), "Only these items.", **_NEEDS_KNOWN_ITEMS)
def allow(items: object, catalogue: Catalogue) -> Effect:
    return only(items, catalogue, "the allow list")


@rule(Items(), "Never these items.")
def deny(items: object, catalogue: Catalogue) -> Effect:
    lists = catalogue.listed(items)
    return Effect(mask=~lists.shared, barred=(lambda users: lists.own(users.ids())) if lists.users else None)


@rule(Condition(), "Only items whose attributes meet an SQL condition: stock > 0.", **_NEEDS_KNOWN_ITEMS)
def item_where(condition: str, catalogue: Catalogue) -> Effect:
    return Effect(mask=catalogue.meeting(condition))


def only(items: object, catalogue: Catalogue, what: str | None) -> Effect:
    lists = catalogue.listed(items, needed=what)
    if not lists.users:
        return Effect(mask=lists.shared)
    return Effect(mask=lists.named, only=lambda users: lists.whole(users.ids()), max_length=lists.longest)


@rule(
    Duration(),
    "Only items taken this close to the end of the data, such as 30d.",
    admits_unknown=False,
    hides_held_out=False,
)
def active_within(duration: str | timedelta, catalogue: Catalogue) -> Effect:
    last, end, seconds = catalogue.data.signals.last_taken, catalogue.data.signals.end, seconds_in(duration)
    if last is None or end is None:
        raise SettingError("active_within needs timestamps, and the target has none; leave it out")
    return Effect(mask=catalogue.remembered(("active", seconds), lambda: last > end - seconds))


@rule(
    Choice("last", "anywhere", "never"),
    "Where a list may hold items that have plainly stopped selling. Default: last.",
    default="last",
    hides_held_out=False,
)
def discontinued(place: str, catalogue: Catalogue) -> Effect:
    if place == "anywhere" or (stopped := catalogue.discontinued) is None:
        return Effect()
    return Effect(last=stopped) if place == "last" else Effect(mask=~stopped)
