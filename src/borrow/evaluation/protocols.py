"""Protocols for the order of events: the rows just before the answer come with the request."""

from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from borrow.arrays import Mask, Offsets
from borrow.data.dataset import Dataset
from borrow.data.signals import Signals
from borrow.data.splits import Fold, Split, leaks
from borrow.errors import DataError, SettingError, check_choice
from borrow.models.timeline import Timeline, is_ordered, steps_back

Protocol = Literal["next-item", "session"]

_SHARE = 0.2


@dataclass(frozen=True, eq=False, kw_only=True)
class Replay(Fold):
    given: dict[str, Mask]
    """The rows of `train` that no model is fitted on, and that come with the request."""

    def training_data(self, data: Dataset) -> Dataset:
        fitted = self.train | {name: self.train[name] & ~rows for name, rows in self.given.items()}
        return Fold(self.name, fitted, self.test, self.cut).training_data(data)


def replay(protocol: Protocol, split: Split, data: Signals, seed: int) -> Replay:
    check_choice("protocol", protocol, get_args(Protocol))
    if replace(split, share=None if protocol == "session" else split.share) != Split():
        raise SettingError(f"the protocol {protocol!r} makes its own split; leave out the split's options")
    if not is_ordered(data.target):
        raise DataError(
            f"the protocol {protocol!r} needs timestamps or positions, and {data.target_name!r} has none; "
            "name their column"
        )
    back, target = steps_back(data.interactions), data.target
    own = back[data.target_name]
    if protocol == "next-item":
        answer = _least(data, target.user, own)
        start = answer + 1
        tested = start < _oldest(data, back)
    else:
        rng = np.random.default_rng([seed, *b"sessions"])
        start = _start_of_last_session(data, back)
        rows = rng.permutation(np.flatnonzero(own < start[target.user]))
        users, first = np.unique(target.user[rows], return_index=True)
        answer, tested = np.zeros(data.n_users, np.int64), np.zeros(data.n_users, np.bool_)
        answer[users], tested[users] = own[rows[first]], rng.random(len(users)) < (split.share or _SHARE)
    tested[data.n_known_users :] = False
    test = tested[target.user] & (own == answer[target.user])
    train, given = {name: ~leaks(rows, target, test) for name, rows in data.interactions.items()}, {}
    for name, steps in back.items():
        user = data.interactions[name].user
        train[name] = ~tested[user] | (steps > answer[user])
        given[name] = train[name] & tested[user] & (steps <= start[user])
    return Replay(protocol.replace("-", " "), train, test, "user", given=given)


def out_of_order(data: Signals, seed: int) -> Signals:
    """Each user's steps change places at random. A basket stays whole."""
    names = list(steps_back(data.interactions))
    signals = [data.interactions[name] for name in names]
    line = Timeline.of(signals)
    first = line.step_indptr[:-1]
    draw = np.random.default_rng([seed, *b"order"]).random(len(first))
    source = np.empty_like(line.row)
    source[line.row] = line.row[first[np.lexsort((draw, line.user[first]))][line.step]]
    parts, changed = np.split(source, np.cumsum([len(rows) for rows in signals])[:-1]), {}
    for name, rows, own in zip(names, signals, parts, strict=True):
        moved: dict[str, Any] = {
            column: np.concatenate([getattr(each, column) for each in signals])[own]
            for column in ("session", "position", "time")
            if all(getattr(each, column) is not None for each in signals)
        }
        order = np.lexsort([*moved.values(), rows.item, rows.user])
        changed[name] = replace(rows, **moved).take(rows.indptr, order)
    return replace(data, interactions=data.interactions | changed)


def _least(data: Signals, user: np.ndarray, steps: Offsets) -> Offsets:
    least = np.full(data.n_users, np.iinfo(np.int32).max, np.int64)
    np.minimum.at(least, user, steps)
    return least


def _oldest(data: Signals, back: dict[str, Offsets]) -> Offsets:
    """How many steps before their last each user's first is."""
    oldest = np.zeros(data.n_users, np.int64)
    for name, steps in back.items():
        np.maximum.at(oldest, data.interactions[name].user, steps)
    return oldest


def _start_of_last_session(data: Signals, back: dict[str, Offsets]) -> Offsets:
    """In steps before each user's last. Without sessions, all of a user's rows are one."""
    target, own = data.target, back[data.target_name]
    if target.session is None:
        return _oldest(data, back)
    last = np.zeros(data.n_users, np.int32)
    latest = own == _least(data, target.user, own)[target.user]
    last[target.user[latest]] = target.session[latest]
    start = np.zeros(data.n_users, np.int64)
    for name, steps in back.items():
        if (rows := data.interactions[name]).session is not None:
            np.maximum.at(start, rows.user, np.where(rows.session == last[rows.user], steps, 0))
    return start
