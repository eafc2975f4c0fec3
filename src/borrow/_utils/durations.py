"""Lengths of time as people type them."""

import re
from datetime import timedelta

from borrow.errors import SettingError

DAY = 86_400
_UNITS = {"s": 1, "m": 60, "h": 3_600, "d": DAY, "w": 7 * DAY}


def seconds_in(duration: str | timedelta) -> int:
    """The seconds in a `timedelta`, or in text such as `90m`, `12h`, `30d` or `2w`."""
    if isinstance(duration, timedelta):
        seconds = int(duration.total_seconds())
    else:
        match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", str(duration).strip().lower())
        seconds = int(float(match[1]) * _UNITS[match[2]]) if match else 0
    if seconds <= 0:
        raise SettingError(f"{duration!r} is not a length of time; write it like 12h, 30d or 2w")
    return seconds
