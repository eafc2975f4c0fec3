"""Dividing a data set into rows to train on and target rows to test on. A split cuts every signal."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise
from typing import Any, Literal, get_args

import numpy as np

from borrow._utils.durations import DAY, seconds_in
from borrow.arrays import Mask, Times, found_in
from borrow.data.dataset import Dataset
from borrow.data.signals import Interactions, Signals
from borrow.errors import DataError, SettingError, check_choice

SplitKind = Literal[
    "time", "leave-last-out", "leave-one-out", "random", "k-fold", "cold-users", "cold-items", "column"
]

_NEVER = np.iinfo(np.int64).max
_MONTH = 30 * DAY
_AMPLE_ROWS = 2_000
_WINDOWS = 3
_MOST_WINDOWS = 100
_FEW_PERIODS = 5
_OPTIONS: dict[str, tuple[SplitKind, ...]] = {
    "cut": ("time",),
    "horizon": ("time",),
    "windows": ("time",),
    "folds": ("k-fold",),
    "share": ("random", "cold-users", "cold-items"),
}


@dataclass(frozen=True, eq=False)
class Fold:
    name: str
    train: dict[str, Mask]
    """The rows of each signal that a model may see."""
    test: Mask
    """The target's held-out rows. No guest's are among them."""
    cut: Literal["instant", "user", "pair"]
    """Whether signals end at one instant, at one for each user, or only for the held-out pairs."""
    start: int | None = None
    """When a window of a split by time starts."""

    def training_data(self, data: Dataset) -> Dataset:
        """Indexed afresh, so that not even the id of a held-out row is in it."""
        if self.start is None:
            return data.keep(self.train)
        # Rows alone do not tell how things stood: a later return has removed its purchase.
        signals = data.signals.interactions
        return data.before(self.start).keep(
            {name: kept for name, kept in self.train.items() if signals[name].time is None}
        )


@dataclass(frozen=True)
class Split:
    """How to split. Whatever is left out follows the data."""

    kind: SplitKind | None = None
    """By default the table's own `column`, or else `time` with timestamps, `leave-last-out` with positions,
    and `random` with neither."""
    cut: str | date | None = None
    """When the first window starts, in UTC. By default the windows end with the data."""
    horizon: str | timedelta | None = None
    """The length of a window, such as `30d`."""
    windows: int | None = None
    """How many consecutive windows: by default three, or one if `cut` is given."""
    folds: int | None = None
    """For `k-fold`: five by default."""
    share: float | None = None
    """The share of pairs, users or items to hold out: 0.2 by default."""

    def __post_init__(self) -> None:
        if self.kind is not None:
            check_choice("split", self.kind, get_args(SplitKind))
        for name, value, least in (("windows", self.windows, 1), ("folds", self.folds, 2)):
            if value is not None and not least <= value <= _MOST_WINDOWS:
                raise SettingError(f"{name} is {value}; give {least} to {_MOST_WINDOWS}")
        if self.share is not None and not 0 < self.share < 1:
            raise SettingError(f"share is {self.share}; give a number between 0 and 1")
        if self.cut is not None:
            _instant(self.cut)
        if self.horizon is not None:
            seconds_in(self.horizon)

    @classmethod
    def of(
        cls,
        split: "Split | SplitKind | None",
        cut: str | date | None,
        horizon: str | timedelta | None,
        windows: int | None,
    ) -> "Split":
        """A split, or one of a kind, with whichever of the other arguments are given."""
        base = split if isinstance(split, Split) else cls(split)
        given: dict[str, Any] = {"cut": cut, "horizon": horizon, "windows": windows}
        return replace(base, **{name: value for name, value in given.items() if value is not None})

    def kind_for(self, data: Signals) -> SplitKind:
        target = data.target
        given = [name for name in _OPTIONS if getattr(self, name)]
        usual: SplitKind = "random"
        if target.time is not None and np.ptp(_times(data)):
            usual = "time"
        elif target.position is not None and _last_orders(data).any():
            usual = "leave-last-out"
        kind = self.kind or (
            _OPTIONS[given[0]][0] if given else usual if target.held_out is None else "column"
        )
        for name in given:
            if kind not in _OPTIONS[name]:
                raise SettingError(f"the split {kind!r} takes no {name}; that is for {_OPTIONS[name][0]!r}")
        if target.time is None and (kind == "time" or (kind == "leave-last-out" and target.position is None)):
            raise DataError(
                f"the split {kind!r} needs timestamps, and {data.target_name!r} has none; "
                "name their column, or use 'random' or 'leave-one-out'"
            )
        if kind == "column" and target.held_out is None:
            raise DataError(f"{data.target_name!r} has no split column; add one that holds train and test")
        return kind

    def divide(self, data: Signals, seed: int = 0, discovery: bool = False) -> Iterator[Fold]:
        """Each window or fold. For `discovery`, a split of pairs hides them from every signal."""
        kind, target = self.kind_for(data), data.target
        if kind == "time":
            yield from (_window(data, start, end) for start, end in self._bounds(data))
        elif kind == "leave-last-out":
            yield _fold(data, "last orders", _last_orders(data), by_user=True)
        elif kind == "column":
            yield _own_split(data, discovery)
        else:
            random = np.random.default_rng([seed, *b"split"])
            for name, held in self._random_folds(kind, data, random):
                fold = _fold(data, name, held & _of_known_users(data), discovery=discovery)
                if kind == "cold-items":
                    cold = np.bincount(target.item[held], minlength=data.n_items) > 0
                    for signal, rows in data.in_catalogue.items():
                        fold.train[signal] &= ~cold[rows.item]
                yield fold

    def _random_folds(
        self, kind: SplitKind, data: Signals, random: np.random.Generator
    ) -> Iterator[tuple[str, Mask]]:
        """Target rows chosen at random. The rows of one pair always go together."""
        target = data.target
        pair = np.repeat(np.arange(len(target.pairs)), np.diff(target.pairs.last_row, prepend=-1))
        if kind == "leave-one-out":
            size = np.diff(target.pairs.indptr)
            chosen = target.pairs.indptr[:-1] + random.integers(np.maximum(size, 1))
            yield "one pair a user", (pair == chosen[target.user]) & (size[target.user] > 1)
            return
        unit = {"cold-users": target.user, "cold-items": target.item}.get(kind, pair)
        units, unit = np.unique(unit, return_inverse=True)
        lot = random.permutation(len(units))[unit]
        if kind == "k-fold":
            folds = self.folds or 5
            yield from ((f"fold {fold + 1}", lot % folds == fold) for fold in range(folds))
        else:
            yield kind.replace("-", " "), lot < round((self.share or 0.2) * len(units))

    def _bounds(self, data: Signals) -> list[tuple[int, int]]:
        times = _times(data)
        first, end = int(times.min()), int(times.max()) + 1
        windows = self.windows or (1 if self.cut else _WINDOWS)
        horizon = seconds_in(self.horizon) if self.horizon else None
        if self.cut:
            start = _instant(self.cut)
            horizon = horizon or -((start - end) // windows)
        else:
            if not horizon:
                horizon = _usual_horizon(times, windows)
                if periods := _whole_periods(times, horizon, self.windows):
                    return periods
            start = (end if horizon % DAY else end + -end % DAY) - windows * horizon
        span = f"{data.target_name!r} runs from {_written(first)} to {_written(end - 1)}"
        if start <= first:
            raise DataError(
                f"the split leaves nothing to train on: {span}; cut later, or shorten the windows"
            )
        if max(start, start + (windows - 1) * horizon) >= end:
            raise DataError(f"a window starts after the data ends: {span}; cut earlier, or use fewer windows")
        return [(start + n * horizon, start + (n + 1) * horizon) for n in range(windows)]


def _times(data: Signals) -> Times:
    """The target's times, without those of misdated rows beyond the end of the data."""
    times = data.target.time
    assert times is not None
    assert data.end is not None
    regular = times[times <= data.end]
    return regular if len(regular) else times


def _whole_periods(times: Times, horizon: int, windows: int | None) -> list[tuple[int, int]]:
    """Where times are coarse beside `horizon`, windows that each hold the same number of distinct times."""
    instants = np.unique(times)
    period = int(np.median(np.diff(instants))) if len(instants) > 1 else 0
    if _FEW_PERIODS * period <= horizon:
        return []
    each = max(1, round(horizon / period))
    windows = windows or min(_WINDOWS, max(1, len(instants) // 2 // each))
    if windows * each >= len(instants):
        raise DataError(
            f"the split leaves nothing to train on: the target has {len(instants)} distinct times; "
            "use fewer windows"
        )
    return list(pairwise([*instants[-windows * each :: each].tolist(), int(instants[-1]) + period]))


def _usual_horizon(times: Times, windows: int) -> int:
    """A month, unless that would hold over a tenth of the rows, or too few of them to judge by."""
    end = int(times.max()) + 1
    start = int(np.quantile(times, max(0.5, 1 - windows / 10), method="higher"))
    horizon = max(1, (end - start) // windows)
    if horizon > _MONTH and (times >= end - windows * _MONTH).sum() >= windows * _AMPLE_ROWS:
        return _MONTH
    return horizon - horizon % DAY if horizon > 2 * DAY else horizon


def _window(data: Signals, start: int, end: int) -> Fold:
    target = data.target
    assert target.time is not None
    later = target.time >= start
    train = {
        name: ~leaks(rows, target, later) if rows.time is None else rows.time < start
        for name, rows in data.interactions.items()
    }
    test = later & (target.time < end) & _of_known_users(data)
    last = _written(end - DAY if start % DAY == end % DAY == 0 else end - 1)
    return Fold(f"{_written(start)} to {last}", train, test, "instant", start)


def _last_orders(data: Signals) -> Mask:
    """Each user's last order, or else their rows of the last instant or position, if any came before."""
    target = data.target
    when = getattr(target, _clock(data))
    latest = np.full(data.n_users, np.iinfo(np.int64).min)
    np.maximum.at(latest, target.user, when)
    last = when == latest[target.user]
    if target.order is not None:
        order = (target.user.astype(np.int64) << 32) + target.order
        last = found_in(np.unique(order[last]), order)
    has_earlier = when < _first_times(data, last)[target.user]
    keeps_some = np.bincount(target.user, has_earlier) > 0
    return np.asarray(last & keeps_some[target.user] & _of_known_users(data))


def _own_split(data: Signals, discovery: bool) -> Fold:
    """The table's own test rows. If they all come after the others, the split is by time, and cuts as one."""
    target = data.target
    assert target.held_out is not None
    held = target.held_out & _of_known_users(data)
    if (when := getattr(target, _clock(data))) is None or not held.any():
        fold = _fold(data, "test rows", held, discovery=discovery)
    elif (
        _clock(data) == "time"
        and (when[~target.held_out & (when <= data.end)] < (start := int(when[held].min()))).all()
    ):
        fold = Fold("test rows", _window(data, start, start + 1).train, held, "instant")
    else:
        in_order = (when < _first_times(data, held)[target.user])[~held].all()
        fold = _fold(data, "test rows", held, by_user=bool(in_order), discovery=discovery and not in_order)
    for name, rows in data.interactions.items():
        if rows.held_out is not None:
            fold.train[name] &= ~rows.held_out
    return fold


def _fold(data: Signals, name: str, held: Mask, by_user: bool = False, discovery: bool = False) -> Fold:
    """Hold out target rows, and hide what would leak them: if `by_user`, all that their users did since."""
    target, clock = data.target, _clock(data)
    deadline = _first_times(data, held) if by_user else None
    train = {}
    for signal, rows in data.interactions.items():
        if deadline is not None and (when := getattr(rows, clock)) is not None:
            train[signal] = when < deadline[rows.user]
        else:
            train[signal] = ~leaks(rows, target, held, always=discovery or rows is target)
    return Fold(name, train, held, "user" if by_user else "pair")


def leaks(rows: Interactions, target: Interactions, held: Mask, always: bool = False) -> Mask:
    """The rows that are about a held-out pair and may follow from it.

    A like or review does. An event does unless it is known to be earlier; but where nothing tells, views and
    carts of a purchase are taken to have led to it.
    """
    if rows.domain is not None:
        return np.zeros(len(rows), np.bool_)
    keys = target.pair_key[held]
    same_pair = found_in(keys, rows.pair_key)
    if always or rows.rating is not None:
        return same_pair
    if rows.time is None or target.time is None:
        return same_pair & (target.rating is not None)
    first_held = np.searchsorted(keys, rows.pair_key[same_pair])
    same_pair[same_pair] = rows.time[same_pair] >= target.time[held][first_held]
    return same_pair


def _first_times(data: Signals, held: Mask) -> Times:
    """When each user's first held-out row happened."""
    target, first = data.target, np.full(data.n_users, _NEVER)
    np.minimum.at(first, target.user[held], getattr(target, _clock(data))[held])
    return first


def _clock(data: Signals) -> Literal["time", "position"]:
    """The column that orders a user's rows: positions, where times are missing or all equal."""
    target = data.target
    is_timed = target.position is None or (target.time is not None and np.ptp(_times(data)))
    return "time" if is_timed else "position"


def _of_known_users(data: Signals) -> Mask:
    return np.asarray(np.arange(len(data.target)) < data.target.indptr[data.n_known_users])


def _instant(cut: str | date) -> int:
    try:
        moment = datetime.fromisoformat(cut) if isinstance(cut, str) else cut
    except ValueError:
        raise SettingError(
            f"the cut {cut!r} is not a date; write it like 2025-06-01 or 2025-06-01T12:00"
        ) from None
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    return int((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp())


def _written(instant: int) -> str:
    return str(np.datetime64(instant, "s")).replace("T", " ").removesuffix(" 00:00:00")
