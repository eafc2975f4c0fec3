"""Which signals a log's groups of rows become, decided from their statistics alone."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
import polars as pl

from borrow.data.build.logs import Group, GroupStats, Label
from borrow.data.parsing.columns import blamed_as
from borrow.data.parsing.values import clean_name
from borrow.data.reading import Conventions, Note, Reading, noted
from borrow.data.signals import Signals
from borrow.errors import DataError, choices
from borrow.io.roles import plain_name

MAIN = ""
"""The key of the target's table, which has no name until the target is found in it."""
TARGET = "target"
"""The target's name when no behaviour or domain gives it one."""


@dataclass(frozen=True, eq=False)
class SignalPlan:
    """A signal to be made of some groups of one table."""

    groups: tuple[Group, ...]
    stats: GroupStats
    domain: str | None
    negative: bool = False


@dataclass(frozen=True, eq=False)
class LogStats:
    """The statistics of one table's groups, over one part or all, and notes on how they were named."""

    source: str
    roles: dict[str, str]
    own_conventions: Conventions
    by_group: dict[Group, GroupStats]
    conventions: Conventions
    """The target's."""
    notes: list[Note] = field(default_factory=list)

    def __add__(self, other: "LogStats") -> "LogStats":
        for role, name in self.roles.items():
            if name in other.roles.values() and other.roles.get(role) != name:
                raise DataError(
                    f"the files differ on whether {name!r} is the {role}; name its role with --column"
                )
        groups = self.by_group | other.by_group
        by_group = {group: self._stats([group]) + other._stats([group]) for group in groups}
        return replace(
            self if self.roles else other, roles=self.roles | other.roles, by_group=by_group, notes=[]
        )

    @property
    def labels(self) -> list[Label]:
        return sorted({group.label for group in self.by_group})

    def as_log(self, target: str | None) -> dict[str, SignalPlan]:
        """A signal for each behaviour and domain, the target first."""
        kinds = [role for role in Label._fields if role in self.roles]
        if not kinds:
            if target is not None:
                fix = "name the column that holds it with --column behaviour=NAME, or leave --target out"
                raise DataError(f"there is no behaviour or domain column to find {target!r} in; {fix}")
            return self.as_signal(TARGET, None, is_target=True)
        if not (labels := self.labels):
            raise DataError(f"it has no row with a {' and a '.join(kinds)}; give a table with at least one")
        # A column that never varies adds nothing to the names.
        varying = [role for role in kinds if len({getattr(label, role) for label in labels}) > 1]
        names = {label: "/".join(getattr(label, role) for role in varying or kinds[-1:]) for label in labels}
        chosen = self._target_of(names, target, kinds)
        returns = self._returns({label: names[label] for label in labels if label != chosen}, chosen.domain)
        signals = self._signals(names[chosen], [chosen, *returns], chosen.domain, is_target=True)
        for label in labels:
            if label != chosen and self.conventions.is_negative(names[label], label.behaviour):
                signals[names[label]] = self._negative([label], label.domain)
            elif label != chosen and label not in returns:
                signals |= self._signals(names[label], [label], label.domain)
        return signals

    def as_signal(self, name: str, domain: str | None, is_target: bool) -> dict[str, SignalPlan]:
        """A table that the caller says is one signal."""
        if not is_target and self.conventions.is_negative(name):
            return {name: self._negative(self.labels, clean_name(domain or ""))}
        return self._signals(name, self.labels, clean_name(domain or ""), is_target)

    def as_in(
        self, known: Signals, home: str | None, name: str | None, target: str | None
    ) -> dict[str, SignalPlan]:
        """More rows for the `known` signals, under the names that those have. `name` is the whole table's."""
        names = {label: name or _name_among(known, home or "", label) for label in self.labels}
        if target is not None and known.target_name == TARGET and not name:
            names |= {label: TARGET for label in names if label.is_called(clean_name(target))}
        strange = {label: called for label, called in names.items() if called not in known.interactions}
        negative = {
            label: called
            for label, called in names.items()
            if called in known.negative
            or (label in strange and self.conventions.is_negative(called, label.behaviour))
        }
        returns = self._returns({} if name else strange | negative, home or "")
        names |= dict.fromkeys(returns, known.target_name)
        signals: dict[str, SignalPlan] = {}
        for called in dict.fromkeys([name or known.target_name, *names.values()]):
            if called in negative.values():
                continue
            labels = [label for label in names if names[label] == called]
            if (rows := known.interactions.get(called)) is None:
                signals |= self._signals(called, labels, labels[0].domain if labels else home, is_known=True)
            else:
                rated = rows.rating is not None
                signals |= self._signals(called, labels, rows.domain or home, is_known=True, rated=rated)
        for called in dict.fromkeys(negative.values()):
            labels = [label for label in negative if negative[label] == called]
            domain = known.interactions[called].domain if called in known.negative else labels[0].domain
            signals[called] = self._negative(labels, domain or home)
        return signals

    def _negative(self, labels: list[Label], domain: str | None) -> SignalPlan:
        """Only who, what and when count, whatever the rows' weights or ratings."""
        groups = tuple(group for group in sorted(self.by_group) if group.label in labels)
        stats = self._stats(groups)
        return SignalPlan(
            groups, replace(stats, filled=stats.filled & {"time"}), domain or None, negative=True
        )

    def _signals(
        self,
        name: str,
        labels: list[Label],
        domain: str | None,
        is_target: bool = False,
        is_known: bool = False,
        rated: bool = False,
    ) -> dict[str, SignalPlan]:
        """The rows of `labels` under `name`. Beside ratings, those without one are events of their own."""

        def planned(with_rating: bool) -> SignalPlan:
            wanted = (Group(label, with_rating) for label in labels)
            groups = tuple(group for group in wanted if group in self.by_group)
            return SignalPlan(groups, self._stats(groups), domain or None)

        ratings, events = planned(True), planned(False)
        if not is_known:
            _check_marks(ratings.stats, self.own_conventions)
        if is_target and not ratings.stats.rows + events.stats.rows:
            raise DataError("it has no usable rows; give a table with at least one user and item")
        if not (rated or ratings.stats.rows):
            if name == TARGET and "rating" in self.roles:
                self._note("unrated", events.stats.rows, "no row has a rating, so the target is events")
            return {name: replace(events, groups=events.groups + ratings.groups)}
        ratings = replace(ratings, stats=ratings.stats + GroupStats(filled=frozenset({"rating"})))
        if not events.stats.rows:
            return {name: replace(ratings, groups=ratings.groups + events.groups)}
        unrated = "unrated" if name == TARGET else f"{name}-unrated"
        text = f"{{rows}}{of_signal(name)} without a rating became the events {unrated!r}"
        self._note("unrated", events.stats.rows, text)
        return {name: ratings, unrated: events}

    def _returns(self, names: dict[Label, str], domain: str) -> list[Label]:
        """The behaviours on the target's items that have only negative weights."""
        found = []
        for label, name in names.items():
            stats = self._stats(Group(label, rated) for rated in (False, True))
            if label.domain in ("", domain) and stats.rows and stats.only_returns:
                self._note("return-behaviour", stats.rows, f"{name!r} holds the target's returns")
                found.append(label)
        return found

    def _target_of(self, names: dict[Label, str], target: str | None, kinds: list[str]) -> Label:
        known = sorted(names.values())
        if target is None:
            if len(names) == 1:
                return next(iter(names))
            columns = " and ".join(repr(self.roles[role]) for role in kinds)
            fix = f"name the target with --target; {choices('', known)}"
            raise DataError(f"there are several values in {columns}, so {fix}")
        asked = clean_name(str(target))
        matches = [label for label in names if label.is_called(asked)]
        if len(matches) > 1:
            fitting = sorted(names[label] for label in matches)
            raise DataError(f"--target {target!r} fits several signals; {choices('', fitting)}")
        if not matches:
            raise DataError(f"no row has the target {target!r}; {choices(asked, known)}")
        return matches[0]

    def _stats(self, groups: Iterable[Group]) -> GroupStats:
        return sum((self.by_group[group] for group in groups if group in self.by_group), GroupStats())

    def _note(self, kind: str, count: int, text: str) -> None:
        self.notes.extend(noted(self.source, kind, count, text))


def of_signal(name: str) -> str:
    """What follows a count of rows in a note."""
    return "" if name == TARGET else f" of {name!r}"


def _name_among(known: Signals, home: str, label: Label) -> str:
    """What a label is called among the `known` signals, or would have been had they included it."""
    domain, behaviour = label.domain or home, label.behaviour
    siblings = [name for name, rows in known.interactions.items() if (rows.domain or home) == domain]
    if not behaviour:
        return siblings[0] if siblings else domain
    if found := [name for name in (f"{domain}/{behaviour}", behaviour, domain) if name in siblings]:
        return found[0]
    is_plain = domain == home and not known.target_name.startswith(f"{home}/")
    return behaviour if is_plain else f"{domain}/{behaviour}"


def _check_marks(stats: GroupStats, conventions: Conventions) -> None:
    """Ask about the ratings that may mean "not rated"."""
    if not stats.ratings or conventions.unrated is not None:
        return
    totals = pl.concat(stats.ratings).group_by("rating").sum().sort("rating")
    scale, counts = totals["rating"].to_numpy(), totals["count"].to_numpy()
    is_code = np.isin(scale, (-999, -99, -9, -1, 99, 999, 9999))
    rest = scale[~is_code]
    if len(rest) < 2:
        return
    extent = np.quantile(np.abs(rest), 0.95, weights=counts[~is_code], method="inverted_cdf")
    marks = [
        mark
        for mark in scale[is_code].tolist()
        if abs(mark) > 2 * extent or (mark < 0 <= rest[0] and rest[-1] >= 3)
    ]
    if conventions.zero is None and _zero_stands_apart(rest, counts[~is_code]):
        marks.append(0)
    if marks:
        named = " ".join(f"--unrated={mark:g}" for mark in marks)
        fix = (
            "--zero unrated or --zero rating"
            if marks == [0]
            else f"{named}, or --unrated none if all are real"
        )
        found = f"a rating of {' or '.join(f'{mark:g}' for mark in marks)} lies outside the usual scale"
        raise DataError(f'{found}, so it may mean "not rated"; say which with {fix}')


def _zero_stands_apart(scale: np.ndarray, counts: np.ndarray) -> bool:
    """Below the stars of a usual scale, beyond a gap, or far commoner than the ratings next to it."""
    if len(scale) < 4 or scale[0] != 0:
        return False
    are_stars = scale[-1] in (5, 10) and not (2 * scale % 1).any()
    is_peak = counts[0] >= max(10, 2 * counts[1]) and 2 * counts[1] < counts[2:].max()
    return bool(are_stars or is_peak or scale[1] > 1.5 * np.diff(scale[1:]).max())


class Stored(Protocol):
    """The data set that new rows are to join."""

    signals: Signals
    reading: Reading


@dataclass(frozen=True, eq=False)
class Plan:
    """The signals that each table of feedback becomes. The target's come first."""

    signals: dict[str, dict[str, SignalPlan]]
    notes: dict[str, list[Note]]


@dataclass(frozen=True, eq=False)
class PartStats:
    """The statistics of a part's tables of feedback. Those of several parts add up."""

    tables: dict[str, LogStats]
    domains: dict[str, str | None]
    """Of each table that is one signal, as given."""
    side_tables: tuple[str, ...]

    def __add__(self, other: "PartStats") -> "PartStats":
        return replace(self, tables={name: own + other.tables[name] for name, own in self.tables.items()})

    def plan(self, target: str | None) -> Plan:
        signals = {}
        for name, stats in self.tables.items():
            with blamed_as(stats.source):
                if name in self.domains:
                    signals[name] = stats.as_signal(name or TARGET, self.domains[name], name == MAIN)
                else:
                    signals[name] = stats.as_log(target)
        planned = {name: own for table in signals.values() for name, own in table.items()}
        self._check_negative(planned, [name for name, own in planned.items() if own.negative])
        return self._checked(signals)

    def _check_negative(self, signals: Iterable[str], negative: Collection[str]) -> None:
        """Refuse a `--negative` or `--not-negative` that cannot be followed."""
        conventions, others = self.tables[MAIN].conventions, list(signals)[1:]
        found = {plain_name(part) for name in negative for part in (name, *name.split("/"))}
        for name in conventions.named_negative:
            if plain_name(name) not in found:
                fix = choices(name, others) if others else "leave it out"
                raise DataError(f"{name!r} is no signal besides the target, so it cannot be negative; {fix}")
        for name in conventions.not_negative:
            if plain_name(name) in found:
                raise DataError(f"the model has {name!r} as a negative signal; fit it again to change that")

    def plan_like(self, data: Stored, target: str | None) -> Plan:
        known, home = data.signals, data.reading.domain
        signals = {
            name: stats.as_in(
                known, home, name or (known.target_name if name in self.domains else None), target
            )
            if name == MAIN or name in known.interactions
            else stats.as_signal(name, self.domains[name], is_target=False)
            for name, stats in self.tables.items()
        }
        # A signal that the log lacks may come from a table of its own.
        given = {name for table, planned in signals.items() if table != MAIN for name in planned}
        signals[MAIN] = {
            name: plan for name, plan in signals[MAIN].items() if plan.groups or name not in given
        }
        if self.tables[MAIN].conventions != data.reading.conventions:
            new = [name for table in signals.values() for name, own in table.items() if own.negative]
            self._check_negative(known.interactions, [*known.negative, *new])
        first = next(table for table, planned in signals.items() if known.target_name in planned)
        return self._checked({first: signals[first]} | signals)

    def _checked(self, signals: dict[str, dict[str, SignalPlan]]) -> Plan:
        names = [*self.side_tables, *(name for planned in signals.values() for name in planned)]
        if clashes := {name for name in names if names.count(name) > 1}:
            raise DataError(f"there is already a signal called {min(clashes)!r}; give this one another name")
        return Plan(signals, {name: stats.notes for name, stats in self.tables.items()})
