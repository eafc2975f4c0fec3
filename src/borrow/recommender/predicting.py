"""Ratings for pairs of a user and an item, in the target's domain or in another."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self, cast

import numpy as np
import polars as pl

from borrow._utils.execution import blocks
from borrow.arrays import NONE, Floats, Indices, Mask, Times
from borrow.data.dataset import Dataset
from borrow.errors import DataError
from borrow.models.base import GivesIntervals, Model
from borrow.models.live import PredictsDomains
from borrow.models.queries import QueryPairs
from borrow.recommender.histories import Histories, People
from borrow.recommender.listing import is_personal
from borrow.recommender.spreading import spread

_PAIRS_AT_ONCE = 1 << 15


class Asked(NamedTuple):
    """One entry for each pair."""

    people: People
    item: Indices
    """In the pair's domain."""
    time: Times | None
    abroad: dict[str, Mask]
    """The pairs of each other domain."""

    @classmethod
    def of(
        cls,
        data: Dataset,
        people: People,
        items_in: Callable[[str | None], Indices],
        domains: pl.Series | None,
        time: Times | None,
    ) -> Self:
        """`items_in` finds every pair's item in a domain. A pair that names no other is the target's."""
        item, abroad = items_in(None), {}
        for domain in data.ids.domains:
            if domains is not None and (rows := domains.eq_missing(domain).to_numpy()).any():
                item, abroad[domain] = np.where(rows, items_in(domain), item), rows
        return cls(people, item, None if data.signals.end is None else time, abroad)


class Predicted(NamedTuple):
    columns: dict[str, Floats]
    """`prediction`, then `low` and `high` if the model gives intervals. Another domain's are NaN."""
    personal: Mask


def predicted(model: Model[Any, Any], histories: Histories, asked: Asked, threads: int | None) -> Predicted:
    signals: dict[str | None, str] = {None: model.data.target_name}
    if asked.abroad and isinstance(model, PredictsDomains):
        signals.update(model.predicted_domains)
    for other in sorted(asked.abroad.keys() - signals.keys()):
        raise DataError(
            f"the model predicts its target, not {other!r}; fit one with that as the target, "
            "or a model that predicts every domain with ratings, such as cmf or dml-a"
        )
    names = ("prediction", "low", "high") if isinstance(model, GivesIntervals) else ("prediction",)
    answers = np.full((len(names), len(asked.item)), np.nan, np.float32)
    personal = asked.item != NONE
    stored, given, _ = asked.people
    person = stored if given is None else np.where(given == NONE, stored, NONE - 1 - given)

    def answer(domain: str | None, rows: np.ndarray) -> None:
        _, first, query = np.unique(person[rows], return_index=True, return_inverse=True)
        queries = histories.queries(asked.people.some(rows[first]))
        time = None if asked.time is None else asked.time[rows]
        pairs = QueryPairs(query.astype(np.int32), asked.item[rows], time)
        personal[rows] &= is_personal(model, queries)[query]
        if domain is not None:
            answers[0, rows] = cast(PredictsDomains, model).score_domain_pairs(domain, queries, pairs)
        else:
            answers[0, rows] = model.score_pairs(queries, pairs)
            if len(names) > 1:
                answers[1:, rows] = cast(GivesIntervals, model).intervals(queries, pairs)
        if (levels := model.data.interactions[signals[domain]].two_levels) is not None:
            answers[:, rows] = np.clip((answers[:, rows] - levels[0]) / (levels[1] - levels[0]), 0, 1)

    at_home = ~np.any([np.zeros(len(person), np.bool_), *asked.abroad.values()], axis=0)
    for domain, chosen in [(None, at_home), *asked.abroad.items()]:
        # Sorted by user, so that a history is gathered about once.
        rows = np.flatnonzero(chosen)
        rows = rows[np.argsort(person[rows], kind="stable")]
        batches = [rows[block] for block in blocks(len(rows), _PAIRS_AT_ONCE)]
        list(spread(partial(answer, domain), batches, threads))
    return Predicted(dict(zip(names, answers, strict=True)), personal)
