"""The errors that users are meant to read. Each message is one line: the cause, then the fix."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TypeVar

Choice = TypeVar("Choice", bound=str)


class BorrowError(ValueError):
    """Something the caller can put right. The command line prints it without a traceback."""


class DataError(BorrowError):
    """A table cannot be read, or cannot be used as asked."""


class TooLargeError(DataError):
    """The work needs more memory than the process can have."""


class SettingError(BorrowError):
    """An unknown model, or a setting or option that is unknown or out of range."""


class ModelFileError(BorrowError):
    """A file is not a whole model that this version can open."""


class ClusterError(BorrowError):
    """A scheduler does not answer, or its workers cannot do the work."""


def choices(given: str, known: Iterable[str], most: int = 12) -> str:
    """The fix for a name that was not found: the nearest known name, and the others."""
    names = list(known)
    listed = ", ".join(map(repr, names[:most])) + (", ..." if len(names) > most else "")
    nearest = get_close_matches(given, names, n=1)
    return f"did you mean {nearest[0]!r}? Choose from {listed}" if nearest else f"choose from {listed}"


def check_choice(option: str, given: Choice, known: Iterable[str]) -> Choice:
    if given not in (names := list(known)):
        raise SettingError(f"{option} cannot be {given!r}; {choices(str(given), names)}")
    return given


def check_at_least(least: int, **values: int | None) -> None:
    for name, value in values.items():
        if value is not None and value < least:
            raise SettingError(f"{name} is {value}; give {least} or more")


def check_seed(seed: int) -> None:
    check_at_least(0, seed=seed)
