"""Rules on items that have not been taken lately."""

from datetime import timedelta

from borrow._utils.durations import seconds_in
from borrow.errors import SettingError
from borrow.rules.base import Catalogue, Effect, rule
from borrow.rules.values import Choice, Duration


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
