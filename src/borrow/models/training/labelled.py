"""Held-out queries with their answers, of each kind that a fitted model is asked."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from borrow.arrays import Indices, Mask, SparseRows, owners
from borrow.data.parsing.codes import present
from borrow.data.signals import Signals
from borrow.models.queries import Eligible, Exclude, Queries
from borrow.models.training.holdout import Holdout

_MOMENTS_A_USER = 4


class Labelled(NamedTuple):
    queries: Queries
    eligible: Eligible
    truth: SparseRows
    """For each query, the eligible items that its user went on to take. There is at least one."""

    @classmethod
    def of(cls, queries: Queries, truth: SparseRows, exclude: Exclude, allowed: Mask | None = None) -> Self:
        eligible = Eligible.under(exclude, queries, allowed)
        truth = truth.keep(eligible.admits(owners(truth.indptr), truth.indices))
        able = np.flatnonzero(np.diff(truth.indptr)).astype(np.int32)
        return cls(queries[able], eligible[able], truth.take(able))


def at_end(holdout: Holdout, exclude: Exclude, users: Indices) -> Labelled:
    """Stored users, at the end of the training rows."""
    return Labelled.of(Queries.of(holdout.train, users), holdout.truth.take(users), exclude, _listed(holdout))


def among_new_items(holdout: Holdout, exclude: Exclude, users: Indices) -> Labelled:
    """The same, where only the items with no rows are eligible."""
    train = holdout.train
    new = ~present([rows.item for rows in train.in_catalogue.values()], train.n_items)
    return Labelled.of(Queries.of(train, users), holdout.truth.take(users), exclude, new)


def without_rows(holdout: Holdout, exclude: Exclude, users: Indices) -> Labelled:
    """The same users, as if only their attributes and links were known."""
    queries = Queries.of(holdout.train, users)
    history = {name: rows.keep(np.zeros(len(rows), np.bool_)) for name, rows in queries.history.items()}
    return Labelled.of(
        replace(queries, history=history), holdout.truth.take(users), exclude, _listed(holdout)
    )


def untouched(asked: Labelled) -> Labelled:
    """The same queries, without the answers' rows in the catalogue's other signals that have no times."""
    queries, history = asked.queries, dict(asked.queries.history)
    for name, rows in history.items():
        if rows is not queries.target and rows.domain is None and rows.time is None:
            history[name] = rows.keep(~asked.truth.holds(rows.user, rows.item))
    return asked._replace(queries=replace(queries, history=history))


def moments_in(holdout: Holdout, data: Signals, rng: np.random.Generator) -> np.ndarray:
    """(user, time) of held-out events that a target row follows, a few of each user's, in random order."""
    assert holdout.window is not None
    (start, end), target = holdout.window, data.target.liked(data.target.high_rating)
    assert target.time is not None
    last = np.full(data.n_users, start)
    later = (target.time > start) & (target.time < end) & (target.user < data.n_known_users)
    np.maximum.at(last, target.user[later], target.time[later])
    keys = []
    for rows in data.in_catalogue.values():
        if rows.time is not None:
            followed = (rows.time >= start) & (rows.time < last[rows.user])
            keys.append(rows.user[followed] * np.int64(end - start) + rows.time[followed] - start)
    user, time = np.divmod(rng.permutation(np.unique(np.concatenate(keys))), end - start)
    by_user = np.argsort(user, kind="stable")
    few = np.sort(
        by_user[np.arange(len(user)) - np.searchsorted(user[by_user], user[by_user]) < _MOMENTS_A_USER]
    )
    return np.stack([user[few], time[few] + start], axis=1)


def after_event(holdout: Holdout, data: Signals, exclude: Exclude, moments: np.ndarray) -> Labelled:
    """Users and new visitors who bring their events up to a moment. The answer is what they took next."""
    users, time = moments[:, 0].astype(np.int32), moments[:, 1]
    stored = Queries.of(holdout.train, users)
    history, whole = dict(stored.history), Queries.of(data, users)
    for name, rows in whole.history.items():
        if rows.time is not None:
            history[name] = rows.keep(rows.time <= time[rows.user])
    target = whole.target
    assert target.time is not None
    later = target.keep(target.time > time[target.user]).liked(data.target.high_rating)
    assert later.time is not None
    first = np.full(len(users), np.iinfo(np.int64).max)
    np.minimum.at(first, later.user, later.time)
    queries = replace(stored, history=history, fresh=np.ones(len(users), np.bool_))
    return Labelled.of(queries, later.keep(later.time == first[later.user]).pairs.matrix(), exclude)


def _listed(holdout: Holdout) -> Mask | None:
    return None if holdout.hidden_items is None else ~holdout.hidden_items
