"""The adapter for tables: from ids and tables to the engine's requests, and from its results to frames."""

import warnings
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from borrow._utils.execution import Progress, no_progress
from borrow.arrays import NONE, Indices, Mask
from borrow.data.dataset import Dataset
from borrow.data.ids import IdMap, are_plain, spelling
from borrow.data.incremental.journal import items_of
from borrow.data.parsing.requests import read_ids
from borrow.data.reading import counted
from borrow.data.signals import Side
from borrow.data.tables import Source
from borrow.errors import SettingError
from borrow.models.queries import Lists, Relation
from borrow.recommender.engine import Engine, ListRequest, ListResult, SimilarRequest
from borrow.recommender.histories import History, People
from borrow.recommender.lists.explaining import Reasons
from borrow.recommender.lists.listing import SOURCES, Listed
from borrow.recommender.lists.rules import Rules
from borrow.recommender.lists.unknown import ids_and_titles
from borrow.recommender.predicting import PairRequest, predict

Named: TypeAlias = Source | Iterable[Any] | int
"""One id, several, or a table of them. A string is an id, so a file is given as a `Path`."""

_SOURCES = pl.Series(SOURCES)
_FEW = 64
_RANKS = pl.Series("rank", np.arange(1, _FEW + 1, dtype=np.int32))


def named_ids(named: Named, role: Side, data: Dataset) -> pl.Series:
    """Each of them once, in order."""
    ids = read_ids(_several(named), role, data.reading.roles, data.reading.conventions)
    return ids.drop_nulls().unique(maintain_order=True)


def list_request(
    engine: Engine, users: Named | None, history: History | None, rules: Rules, explain: bool
) -> ListRequest:
    """For the users named, or else those of the history, or else everyone."""
    known, stored = engine.data.ids.users, None
    if users is None and history is not None:
        ids = _as_known(history.users.ids, known).sort()
    elif users is None:
        stored = known.ids.arg_sort().to_numpy().astype(np.int32)
        ids = known.ids.gather(stored)
    elif history is None and (stored := _few_known(engine, _several(users))) is not None:
        ids = _taken("user", known.ids, stored)
    else:
        ids = _as_known(named_ids(users, "user", engine.data), known)
    people = engine.histories.people(ids, history) if stored is None else People(stored)
    return ListRequest(people=people, rules=rules, explain=explain, ids=ids)


def list_frame(engine: Engine, wide: bool, result: ListResult) -> pl.DataFrame:
    users, listed = result.ids, result.listed
    filled = (listed.lists.items != NONE).nonzero()
    columns = [] if users is None else [_taken("user", users, filled[0])]
    names = ids_and_titles(engine.catalogue, result.unknown)
    columns += _places(listed.lists, filled, _sources(listed.personal[filled[0]]), result.skipped, *names)
    if listed.repeats is not None:
        columns.append(pl.Series("is_repeat", listed.repeats[filled]))
    if result.probabilities is not None:
        columns.append(pl.Series("probability", result.probabilities[filled], nan_to_null=True))
    if result.reasons is not None:
        columns += _reasons(result.reasons)
    return _widened(_frame(columns), users, listed) if wide else _frame(columns)


def similar_request(
    engine: Engine, items: Named | None, rules: Rules, kind: Relation, each: bool, user: str | int | None
) -> SimilarRequest:
    if items is None:
        each, found = True, engine.data.ids.items.ids.arg_sort().to_numpy().astype(np.int32)
    else:
        found = engine.catalogue.indices(_several(items))
    if 0 < (unknown := int((found == NONE).sum())) < len(found):  # with none known, the engine refuses
        warnings.warn(f"left out {counted(unknown, 'item')} that the model does not know", stacklevel=3)
    named = None if user is None else named_ids(user, "user", engine.data)
    if named is not None and len(named) != 1:
        raise SettingError("similar takes one user; give one id")
    return SimilarRequest(items=found, rules=rules, kind=kind, each=each, user=named)


def similar_frame(engine: Engine, request: SimilarRequest, carts: Indices, lists: Lists) -> pl.DataFrame:
    filled = (lists.items != NONE).nonzero()
    sources = _taken(
        "source", pl.Series([SOURCES[0], request.kind]), (lists.scores[filled] > 0).astype(np.uint32)
    )
    seeds = [_taken("similar_to", engine.data.ids.items.ids, carts[filled[0], 0])] if request.each else []
    names = ids_and_titles(engine.catalogue, None)
    return _frame(seeds + _places(lists, filled, sources, request.rules.skipped, *names))


def predictions(
    engine: Engine,
    pairs: pl.DataFrame,
    history: History | None,
    threads: int | None,
    progress: Progress = no_progress,
) -> pl.DataFrame:
    """`pairs`, as `read_pairs` gave them, with their predictions."""
    data, time = engine.data, pairs.get_column("time", default=None)
    filled = time.fill_null(data.signals.end or 0) if time is not None and time.has_nulls() else time
    request = PairRequest(
        people=engine.histories.people(pairs["user"], history),
        items_in=lambda domain: items_of(data.ids, domain).index(pairs["item"]),
        domains=pairs.get_column("domain", default=None),
        time=None if filled is None else filled.to_numpy(writable=True),
    )
    columns, personal = predict(engine.model, engine.histories, request, threads, progress)
    asked = [
        (column * 1_000_000).cast(pl.Datetime("us")).alias("timestamp") if column.name == "time" else column
        for column in pairs
    ]
    named = [pl.Series(name, values, nan_to_null=True) for name, values in columns.items()]
    return _frame([*asked, *named, _sources(personal)])


def _few_known(engine: Engine, users: Any) -> Indices | None:
    """A fast path for a few plain ids that are all known and distinct."""
    if not are_plain(users) or len(users) > _FEW:
        return None
    found = engine.histories.users.index(users)
    return found if len({NONE, *found.tolist()}) > len(found) else None


def _several(named: Named) -> Source | Iterable[Any]:
    return [named] if isinstance(named, str | int | np.integer) else named


def _as_known(asked: pl.Series, known: IdMap) -> pl.Series:
    """The ids in the type that the model has them in, if every one of them survives that."""
    if asked.dtype == known.ids.dtype:
        return asked
    converted = spelling(asked).cast(known.ids.dtype, strict=False)
    return converted if spelling(converted).equals(spelling(asked)) else asked


def _taken(name: str, values: pl.Series, indices: np.ndarray) -> pl.Series:
    """A few values are quicker to copy one by one than to have Polars gather."""
    if len(indices) > _FEW:
        return values[indices].alias(name)
    few = indices.tolist()
    if len(set(few)) == 1:
        return values.new_from_index(few[0], len(few)).alias(name)
    return pl.Series(name, list(map(values.item, few)), values.dtype)


def _reasons(reasons: Reasons) -> list[pl.Series]:
    # Polars makes a series of each Python list, so the lists are gathered from columns instead.
    items = pl.Series([*(str(cause.item) for cause in reasons.causes), None], dtype=pl.String)
    because = [items.gather(places % len(items)) for places in reasons.because.T]
    return [
        pl.Series("reason", reasons.text, pl.String),
        pl.select(because=pl.concat_list(because).list.drop_nulls()).to_series(),
        *(pl.Series(f"from_{name}", drops) for name, drops in reasons.signals.items()),
    ]


def _widened(frame: pl.DataFrame, users: pl.Series | None, listed: Listed) -> pl.DataFrame:
    """One row a list, with numbered columns for each place. A short list ends in gaps."""
    filled = listed.lists.items != NONE
    rows = np.where(filled, filled.cumsum().reshape(filled.shape) - 1, len(frame))
    shown = frame.select(name for name in ("item", "title", "probability", "reason") if name in frame.columns)
    padded = pl.concat([shown, shown.clear(1)])
    columns = [] if users is None else [users.alias("user")]
    columns.append(_sources(listed.personal))
    for place, chosen in enumerate(rows.T, start=1):
        columns += [_taken(f"{column.name}_{place}", column, chosen) for column in padded]
    return pl.DataFrame(columns)


def _frame(columns: list[pl.Series]) -> pl.DataFrame:
    return columns[0].to_frame().hstack(columns[1:], in_place=True)  # twice as quick as the constructor


def _places(
    lists: Lists,
    filled: tuple[np.ndarray, ...],
    sources: pl.Series,
    skipped: int,
    ids: pl.Series,
    titles: pl.Series | None,
) -> list[pl.Series]:
    items, is_one_short_list = lists.items[filled], len(lists.items) == 1 and len(filled[1]) <= _FEW
    columns = [
        _taken("item", ids, items),
        _RANKS.slice(0, len(items))
        if is_one_short_list and not skipped
        else pl.Series("rank", filled[1].astype(np.int32) + 1 + skipped),
        pl.Series("score", lists.scores[filled]),
        sources,
    ]
    return columns if titles is None else [*columns, _taken("title", titles, items)]


def _sources(personal: Mask) -> pl.Series:
    return _taken("source", _SOURCES, personal.astype(np.uint32))
