"""Rules that name items, or select them by their attributes."""

from borrow.rules.base import Catalogue, Effect, rule
from borrow.rules.values import Condition, Items

_NEEDS_KNOWN_ITEMS = {"admits_unknown": False, "needs_catalogue": True}


@rule(Items(), "Only these items.", **_NEEDS_KNOWN_ITEMS)
def allow(items: object, catalogue: Catalogue) -> Effect:
    return _only(items, catalogue, "the allow list")


@rule(Items(), "Rank just these items, even those that the user has.", **_NEEDS_KNOWN_ITEMS)
def candidates(items: object, catalogue: Catalogue) -> Effect:
    return _only(items, catalogue, "the list of candidates")


@rule(Items(), "Never these items.")
def deny(items: object, catalogue: Catalogue) -> Effect:
    lists = catalogue.listed(items)
    return Effect(mask=~lists.shared, barred=(lambda users: lists.own(users.ids())) if lists.users else None)


@rule(Condition(), "Only items whose attributes meet an SQL condition: stock > 0.", **_NEEDS_KNOWN_ITEMS)
def item_where(condition: str, catalogue: Catalogue) -> Effect:
    return Effect(mask=catalogue.meeting(condition))


def _only(items: object, catalogue: Catalogue, what: str) -> Effect:
    lists = catalogue.listed(items, needed=what)
    if not lists.users:
        return Effect(mask=lists.shared)
    return Effect(mask=lists.named, only=lambda users: lists.whole(users.ids()), max_length=lists.longest)
