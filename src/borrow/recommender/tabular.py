"""Calls that take tables and give frames, a batch at a time."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
import polars as pl

from borrow._utils.execution import Progress
from borrow.arrays import NONE
from borrow.data.dataset import Dataset
from borrow.data.ids import are_plain
from borrow.data.incremental.journal import items_of
from borrow.data.parsing.requests import read_ids
from borrow.data.reading import counted
from borrow.data.signals import Side
from borrow.data.tables import Source
from borrow.models.queries import Relation
from borrow.recommender import frames
from borrow.recommender.engine import Engine
from borrow.recommender.histories import History, People
from borrow.recommender.predicting import Asked, predicted
from borrow.recommender.rules import Rules
from borrow.recommender.spreading import list_blocks, spread

Named: TypeAlias = Source | Iterable[Any] | int
"""One id, several, or a table of them. A string is an id, so a file is given as a `Path`."""

_FEW_IDS = 64


class AskedUsers(NamedTuple):
    ids: pl.Series
    people: People


def named_ids(named: Named, role: Side, data: Dataset) -> pl.Series:
    """Each of them once, in order."""
    ids = read_ids(_several(named), role, data.reading.roles, data.reading.conventions)
    return ids.drop_nulls().unique(maintain_order=True)


def asked_users(engine: Engine, users: Named | None, history: History | None) -> AskedUsers:
    known = engine.data.ids.users
    if users is None and history is None:
        order = known.ids.arg_sort()
        return AskedUsers(known.ids.gather(order), People(order.to_numpy().astype(np.int32)))
    if users is None:
        assert history is not None
        ids = frames.as_known(history.users.ids, known).sort()
        return AskedUsers(ids, engine.histories.people(ids, history))
    if history is None and are_plain(few := cast(list[Any], _several(users))) and len(few) <= _FEW_IDS:
        found = engine.histories.users.index(few)
        if len({NONE, *found.tolist()}) > len(found):  # all known, and none twice
            return AskedUsers(frames.taken("user", known.ids, found), People(found))
    ids = frames.as_known(named_ids(users, "user", engine.data), known)
    return AskedUsers(ids, engine.histories.people(ids, history))


def list_frames(
    engine: Engine,
    asked: AskedUsers | None,
    rules: Rules,
    explain: bool,
    wide: bool,
    threads: int | None,
    progress: Progress,
) -> Iterator[pl.DataFrame]:
    """For nobody, the anonymous list."""
    limits, total = engine.limits(rules), 1 if asked is None else len(asked.ids)

    def frame_of(block: slice) -> pl.DataFrame:
        ids = None if asked is None else asked.ids.slice(block.start, block.stop - block.start)
        people = None if asked is None else asked.people.some(block)
        listed, reasons = engine.lists(people, limits, explain, ids)
        frame = frames.list_frame(ids, listed, engine.catalogue)
        if explain:
            frame = frames.with_reasons(frame, reasons, engine.explainer.signal_names)
        return frames.widened(frame, ids, listed) if wide else frame

    batches = list_blocks(total, limits.k)
    for block, frame in zip(batches, spread(frame_of, batches, threads), strict=True):
        yield frame
        progress("Making lists", block.stop, total)


def similar_frames(
    engine: Engine,
    items: Named | None,
    rules: Rules,
    kind: Relation,
    each: bool,
    threads: int | None,
    progress: Progress,
) -> Iterator[pl.DataFrame]:
    known, limits = engine.data.ids.items, engine.limits(rules)
    if items is None:
        each, found = True, known.ids.arg_sort().to_numpy().astype(np.int32)
    else:
        found = engine.catalogue.indices(_several(items))
    cart = engine.cart(found)
    if unknown := int((found == NONE).sum()):
        warnings.warn(f"left out {counted(unknown, 'item')} that the model does not know", stacklevel=2)
    found = found[np.sort(np.unique(found, return_index=True)[1])]
    carts = found[found != NONE, None] if each else cart

    def frame_of(block: slice) -> pl.DataFrame:
        seeds = frames.taken("item", known.ids, carts[block, 0]) if each else None
        return frames.similar_frame(seeds, engine.similar(kind, carts[block], limits), kind, engine.catalogue)

    batches = list_blocks(len(carts), limits.k)
    for block, frame in zip(batches, spread(frame_of, batches, threads), strict=True):
        yield frame
        progress("Finding similar items", block.stop, len(carts))


def predictions(
    engine: Engine, asked: pl.DataFrame, history: History | None, threads: int | None
) -> pl.DataFrame:
    """For the pairs that `read_pairs` gave."""
    data, people = engine.data, engine.histories.people(asked["user"], history)
    time = asked["time"].fill_null(data.signals.end or 0).to_numpy(writable=True) if "time" in asked else None
    domains = asked.get_column("domain", default=None)
    question = Asked.of(
        data, people, lambda name: items_of(data.ids, name).index(asked["item"]), domains, time
    )
    return frames.prediction_frame(asked, predicted(engine.model, engine.histories, question, threads))


def _several(named: Named) -> Source | Iterable[Any]:
    return [named] if isinstance(named, str | int | np.integer) else named
