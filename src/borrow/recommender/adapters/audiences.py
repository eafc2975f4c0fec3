"""Audiences as frames and as JSON records."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from borrow._utils.execution import Progress
from borrow.arrays import NONE
from borrow.data.reading import counted
from borrow.recommender.audiences import AudienceRequest, audiences
from borrow.recommender.engine import Engine


def audience_frames(
    engine: Engine, request: AudienceRequest, threads: int | None, progress: Progress
) -> Iterator[pl.DataFrame]:
    ids, found = engine.data.ids, audiences(engine, request, threads, progress)
    if unknown := int((request.items == NONE).sum()):
        warnings.warn(f"left out {counted(unknown, 'item')} that the model does not know", stacklevel=3)
    for items, (users, scores) in found:
        row, place = (users != NONE).nonzero()
        yield pl.DataFrame(
            ({} if request.together else {"item": ids.items[items[row]]})
            | {
                "user": ids.users[users[row, place]],
                "rank": place.astype(np.int32) + 1,
                "score": scores[row, place],
            }
        )


def audience_records(engine: Engine, request: AudienceRequest) -> dict[str, Any]:
    ids, found = engine.data.ids, []
    for items, lists in audiences(engine, request):
        for own, users, scores in zip([items] if request.together else items[:, None], *lists, strict=True):
            places = zip(ids.users[users[users != NONE]], scores.tolist(), strict=False)
            entries = [{"user": user, "score": score} for user, score in places]
            found.append({"items": ids.items[own].to_list(), "users": entries})
    return {"audiences": found, "unknown_items": int((request.items == NONE).sum())}
