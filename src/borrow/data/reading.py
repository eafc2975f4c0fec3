"""How tables are to be read, and the record of how they were. Plain data, saved with the model."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from borrow._utils.files import PUBLIC, Access
from borrow.errors import SettingError, choices
from borrow.io.roles import plain_name
from borrow.io.spellings import DISLIKES, IMPRESSIONS, NEGATIVE_BEHAVIOURS

_CHOICES = {
    "dates": ("day-first", "month-first"),
    "decimal": ("point", "comma"),
    "zero": ("rating", "unrated"),
}

Negative = Literal["return", "dislike", "impression"]


def _plain(names: Iterable[str]) -> set[str]:
    return set(map(plain_name, names))


@dataclass(frozen=True)
class Conventions:
    """How to read what a file leaves ambiguous."""

    dates: str | None = None
    """`day-first` or `month-first`: how to read 02/06/2022."""
    decimal: str | None = None
    """`point` or `comma`: how to read 1,234 and 1.234."""
    zero: str | None = None
    """`rating` or `unrated`: what a rating of 0 means."""
    encoding: str | None = None
    """For text files that are not in UTF-8, UTF-16 or Windows-1252."""

    negative: tuple[str, ...] = ()
    """Behaviours or signals that keep an item out of a user's lists, besides those with the usual names."""
    not_negative: tuple[str, ...] = ()
    """Those that have such a name, and are signs of interest like any other."""
    unrated: tuple[float, ...] | None = None
    """The ratings that mean "not rated", such as -1 or 99. If it is empty, every rating is real."""
    dislikes: tuple[str, ...] = ()
    """Negative ones that, unlike returns, more purchases do not outweigh in a log without times."""
    impressions: tuple[str, ...] = ()
    """Negative ones that say what was shown. An item that is often passed over sinks."""

    @property
    def named_negative(self) -> tuple[str, ...]:
        return (*self.negative, *self.dislikes, *self.impressions)

    def negative_kind(self, signal: str) -> Negative:
        own = _plain([signal, *signal.split("/")])
        if own & _plain(self.impressions):
            return "impression"
        if own & (DISLIKES | _plain(self.dislikes)):
            return "dislike"
        return "impression" if own & IMPRESSIONS - _plain(self.negative) else "return"

    @property
    def marks(self) -> tuple[float, ...]:
        """Every rating that means "not rated"."""
        return (*(self.unrated or ()), *([0.0] if self.zero == "unrated" else []))

    def is_negative(self, *names: str) -> bool:
        """Of a signal that goes by any of `names`."""
        own, negative = _plain(names), NEGATIVE_BEHAVIOURS | _plain(self.named_negative)
        return bool(own & negative) and not own & _plain(self.not_negative)

    def __post_init__(self) -> None:
        for option in ("negative", "not_negative", "dislikes", "impressions"):
            names = getattr(self, option)
            object.__setattr__(self, option, (names,) if isinstance(names, str) else tuple(map(str, names)))
        if self.unrated is not None:
            marks = [self.unrated] if isinstance(self.unrated, str | int | float) else self.unrated
            try:
                object.__setattr__(
                    self, "unrated", tuple(float(mark) for mark in marks if str(mark) != "none")
                )
            except (TypeError, ValueError):
                raise SettingError(f"--unrated cannot be {self.unrated!r}; give a number, or none") from None
        for name in _plain(self.named_negative) & _plain(self.not_negative):
            raise SettingError(f"{name!r} is named by both --negative and --not-negative; keep one")
        for name, known in _CHOICES.items():
            if (given := getattr(self, name)) not in (None, *known):
                raise SettingError(f"--{name} cannot be {given!r}; {choices(given, known)}")
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise SettingError(f"there is no encoding {self.encoding!r}; give one such as cp1250") from None


@dataclass(frozen=True)
class Note:
    """Something that was left out, changed or looks wrong."""

    kind: str
    count: int
    text: str


@dataclass(frozen=True)
class TableReading:
    """What one table's columns were taken for."""

    source: str
    """The file's name, without its folder."""
    roles: dict[str, str]
    unused: tuple[str, ...] = ()


@dataclass(frozen=True)
class TextModel:
    """The pretrained model that encoded the items' text."""

    name: str
    """On the Hugging Face Hub, or a folder's absolute path."""
    revision: str
    """The commit, or a digest of the folder's files."""
    columns: dict[str, tuple[str, ...]]
    """What it read of each table of items."""


@dataclass(frozen=True)
class Reading:
    """What was recognised in each table, the target's first, and what deserves a second look."""

    tables: dict[str, TableReading] = field(default_factory=dict)
    notes: tuple[Note, ...] = ()
    domain: str | None = None
    """The name of the target's domain, if it has one."""
    conventions: Conventions = Conventions()
    access: Access = field(default=PUBLIC, compare=False)
    """Who may read every table. A model file is no more readable."""
    text_model: TextModel | None = None

    @property
    def roles(self) -> dict[str, str]:
        """The column that had each role in the target's table."""
        return next((table.roles for table in self.tables.values()), {})

    def without_notes(self) -> "Reading":
        """For a part of the data, which must say nothing about the rest."""
        return replace(self, notes=())


def noted(source: str, kind: str, count: int, text: str) -> list[Note]:
    """A note on a table, or none if `count` is 0. `{rows}` in the text stands for that many rows."""
    text = text.replace("{rows}", counted(count, "row"))
    return [Note(kind, int(count), f"{source}: {text}")] if count else []


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
