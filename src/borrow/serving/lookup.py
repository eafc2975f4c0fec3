"""What the server tells of a model's data: its size, users and items by name, and a user's rows."""

import numpy as np
import polars as pl

from borrow.arrays import NONE, Indices
from borrow.data.ids import spelling
from borrow.data.incremental.journal import items_of
from borrow.recommender.adapters.records import checked_id
from borrow.recommender.adapters.requests import Answer
from borrow.recommender.engine import Engine


def describe(engine: Engine) -> Answer:
    signals, ids = engine.data.signals, engine.data.ids
    return {
        "model": engine.model.name,
        "users": len(ids.users),
        "items": len(ids.items),
        "target": signals.target_name,
        "signals": {signals.target_name: signals.target.kind} | signals.kinds,
        "rated": [name for name, rows in signals.interactions.items() if rows.rating is not None],
        "abilities": list(engine.abilities),
        "item_columns": engine.catalogue.column_names,
    }


def find_items(engine: Engine, text: str, limit: int) -> list[Answer]:
    """Items whose id or title holds the text. An exact id comes first, then the best sellers."""
    found = _holding(text, engine.data.ids.items.ids, engine.catalogue.titles)
    found = found[np.argsort(-engine.lister.fallback.state.scores[found], kind="stable")]
    return [_item(engine, item) for item in _exact_first(engine.catalogue.lookup.index([text]), found, limit)]


def find_users(engine: Engine, text: str, limit: int) -> list[str | int]:
    ids = engine.data.ids.users.ids
    found = _holding(text, ids)
    return list(map(ids.item, _exact_first(engine.histories.users.index([text]), found, limit)))


def history(engine: Engine, user: str, limit: int) -> list[Answer]:
    """A stored user's rows, the latest first, or without times the target's first."""
    stored = engine.histories.users.index([checked_id(user, "user")])
    found: list[Answer] = []
    for name, signal in engine.data.signals.interactions.items():
        rows = signal.of_users(stored)
        columns = {"timestamp": rows.time, "rating": rows.rating, "weight": rows.weight}
        for at in (np.arange(len(rows)) if rows.time is None else np.argsort(-rows.time))[:limit]:
            values = {key: column[at].item() for key, column in columns.items() if column is not None}
            found.append(_item(engine, int(rows.item[at]), rows.domain) | {"signal": name} | values)
    return sorted(found, key=lambda row: -row.get("timestamp", -np.inf))[:limit]


def _item(engine: Engine, item: int, domain: str | None = None) -> Answer:
    entry, titles = {"item": items_of(engine.data.ids, domain).ids.item(item)}, engine.catalogue.titles
    return entry if titles is None or domain is not None else entry | {"title": titles.item(item)}


def _holding(text: str, *columns: pl.Series | None) -> np.ndarray:
    wanted = str(checked_id(text, "search")).lower()
    spellings = (spelling(column).str.to_lowercase() for column in columns if column is not None)
    holds = [each.str.contains(wanted, literal=True).fill_null(False).to_numpy() for each in spellings]
    return np.flatnonzero(np.any(holds, axis=0))


def _exact_first(exact: Indices, found: np.ndarray, limit: int) -> list[int]:
    return list(dict.fromkeys([*exact[exact != NONE].tolist(), *found[:limit].tolist()]))[:limit]
