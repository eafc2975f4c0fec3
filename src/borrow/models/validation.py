"""A model's score on held-out training rows, beside the floors'."""

from dataclasses import replace
from typing import Any

import numpy as np

from borrow.arrays import NONE, Indices, SparseRows, owners
from borrow.data.signals import Signals
from borrow.execution import no_progress
from borrow.models.base import Context, Model, Validation
from borrow.models.classic.floors import Floor, Repeat, Touched, Trending, TrendSettings
from borrow.models.holdout import Holdout, hold_out
from borrow.models.queries import Eligible, Exclude, Queries
from borrow.models.settings import Settings

K = 10
METRIC = f"recall@{K}"
_MOST_USERS = 4_000


def recall(items: Indices, truth: SparseRows) -> np.ndarray:
    """For each list, the share of its row of `truth` that is among its first `K` items."""
    top = items[:, :K]
    query = np.repeat(np.arange(len(top), dtype=np.int32), top.shape[1])
    hits = truth.holds(query, top.ravel()).reshape(top.shape) & (top != NONE)
    return np.asarray(hits.sum(axis=1) / np.diff(truth.indptr))


def judged(holdout: Holdout, exclude: Exclude, users: Indices) -> tuple[Queries, Eligible, SparseRows]:
    """Those of `users` who have a held-out item that the rule allows, and those items."""
    queries = holdout.queries(users)
    eligible = Eligible.under(exclude, queries)
    truth = holdout.truth.take(users)
    truth = truth.keep(eligible.admits(owners(truth.indptr), truth.indices))
    able = np.flatnonzero(np.diff(truth.indptr)).astype(np.int32)
    return queries[able], eligible[able], truth.take(able)


def floors(data: Signals, exclude: Exclude) -> list[Floor[Any]]:
    """The rules of thumb that can differ from one another on this data under this rule."""
    kinds: list[type[Trending]] = [Trending]
    if exclude == "none":
        kinds.append(Repeat)
    if exclude != "all" and len(data.in_catalogue) > 1:
        kinds.append(Touched)
    return [kind.fit(data, TrendSettings(), Context()) for kind in kinds]


def validate_ranking(
    kind: type[Model[Any, Any]], data: Signals, settings: Settings, context: Context
) -> tuple[Validation, ...]:
    """Fit once more without some rows, for a model that holds none out by itself."""
    rng = context.random("validation")
    holdout = hold_out(data, [context.exclude], _MOST_USERS, rng)
    users = rng.permutation(holdout.users[context.exclude])[:_MOST_USERS]
    queries, eligible, truth = judged(holdout, context.exclude, users)
    if not len(queries):
        return ()
    model = kind.fit(holdout.train, settings, replace(context, progress=no_progress))
    scores = {kind.name: 0.0}
    for rival in (*floors(holdout.train, context.exclude), model):
        scores[rival.name] = float(recall(rival.top_k(queries, eligible, K).items, truth).mean())
    return (Validation("rank", METRIC, scores, len(queries)),)
