"""One request at a time, in plain Python values. No string here ever names a file."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np
import polars as pl

from borrow.arrays import NONE, Indices
from borrow.data.ids import Id, spelling
from borrow.data.incremental.journal import items_of
from borrow.data.parsing.values import clean_names
from borrow.models.queries import Lists, Relation
from borrow.recommender import records as plain_rows
from borrow.recommender.explaining import Reason
from borrow.recommender.frames import SOURCES
from borrow.recommender.histories import Fresh, People
from borrow.recommender.limits import Limits
from borrow.recommender.predicting import Asked, predicted
from borrow.recommender.records import Row, checked_id, checked_ids, checked_rows
from borrow.recommender.rules import Rules
from borrow.recommender.spreading import list_blocks

if TYPE_CHECKING:
    from borrow.recommender.recommender import Recommender

Answer = dict[str, Any]
"""Ready for JSON."""

_USUAL = Rules()
_PAIR_KEYS = ("user", "item", "timestamp", "domain")


class Requests:
    """A row of a history is a dict with `item`, and perhaps `signal` (by default the target), `timestamp`,
    `rating`, `weight`, `order` and `text`. `attributes` are the user's, by column, and `links` are the ids of
    their neighbours. Every mistake is a `BorrowError`.
    """

    def __init__(self, recommender: "Recommender") -> None:
        self._recommender = recommender
        self._engine = recommender.engine
        self._data = recommender.data

    def recommend(
        self,
        user: Id | None = None,
        rules: Rules = _USUAL,
        *,
        history: Sequence[Row] = (),
        attributes: Row | None = None,
        links: Sequence[Id] = (),
        explain: bool = False,
    ) -> Answer:
        """`items`, `source` and `unknown_items`. With no user and nothing else, the anonymous list."""
        engine, people = self._engine, None
        if user is not None or history or attributes or links:
            engine.require("recommend")
            people = self._people(
                [None if user is None else checked_id(user, "user")], history, attributes, links
            )
        (answer,) = self._lists(people, self._limits(rules, explain), explain)
        return answer

    def recommend_many(
        self, users: Sequence[Id], rules: Rules = _USUAL, *, explain: bool = False
    ) -> list[Answer]:
        """An answer for each of `users`, in their order."""
        self._engine.require("recommend")
        people = People(self._engine.histories.users.index(checked_ids(users, "user")))
        limits = self._limits(rules, explain)
        batches = list_blocks(len(users), limits.k)
        return [answer for block in batches for answer in self._lists(people.some(block), limits, explain)]

    def similar(self, items: Sequence[Id], rules: Rules = _USUAL, *, kind: Relation = "together") -> Answer:
        """For one item or a cart. The source is the kind, or `fallback` if no item has a tie to it."""
        found = self._engine.catalogue.indices(checked_ids(items, "item"))
        lists = self._engine.similar(kind, self._engine.cart(found), self._limits(rules))
        return {
            "items": self._entries(lists, 0),
            "source": kind if lists.scores[0, 0] > 0 else SOURCES[0],
            "unknown_items": int((found == NONE).sum()),
        }

    def predict(
        self,
        pairs: Sequence[Row],
        *,
        history: Sequence[Row] = (),
        attributes: Row | None = None,
        links: Sequence[Id] = (),
    ) -> Answer:
        """`predictions` and `unknown_items`. A pair has `item`, and perhaps `user`, `timestamp` and `domain`.

        Rows of the history may name their `user`. The rest is said of the pairs without a user, or else of
        the one user whom the pairs name.
        """
        engine, rows = self._engine, checked_rows(pairs, _PAIR_KEYS)
        engine.require("predict")
        users = [checked_id(row["user"], "user") if "user" in row else None for row in rows]
        items = [checked_id(row.get("item"), "item") for row in rows]
        people = self._people(users, history, attributes, links)
        given, domains, time = {key for row in rows for key in row}, None, None
        if "domain" in given:
            domains = clean_names(pl.Series([str(row.get("domain", "")) for row in rows]))
        if "timestamp" in given:
            time = plain_rows.times_of(rows, self._data.signals.end or 0, self._data)
        asked = Asked.of(
            self._data, people, lambda domain: plain_rows.items_in(engine, domain).index(items), domains, time
        )
        columns, personal = predicted(engine.model, engine.histories, asked, 1)
        predictions: list[Answer] = [
            {"user": user, "item": id_} for user, id_ in zip(users, items, strict=True)
        ]
        for name, values in columns.items():
            for prediction, value in zip(predictions, values.tolist(), strict=True):
                if not math.isnan(value):
                    prediction[name] = value
        for prediction, is_personal in zip(predictions, personal.tolist(), strict=True):
            prediction["source"] = SOURCES[is_personal]
        return {"predictions": predictions, "unknown_items": (people.fresh or Fresh()).unknown_items}

    def update(
        self,
        events: Sequence[Row] = (),
        items: Sequence[Row] = (),
        users: Sequence[Row] = (),
        forget: Sequence[Id] = (),
        *,
        key: str | None = None,
        missing_ok: bool = False,
    ) -> "Recommender":
        """`events` are rows of a history with their `user`. `items` and `users` hold an id and attributes.

        Each call is a new update unless it repeats the `key` of an earlier one.
        """
        tables = plain_rows.tables_of(self._engine, checked_rows(events), items, users)
        gone, key = list(map(str, checked_ids(forget, "user"))), uuid4().hex if key is None else key
        return self._recommender.update(tables or None, forget=gone, missing_ok=missing_ok, key=key)

    def describe(self) -> Answer:
        signals = self._data.signals
        return {
            "model": self._engine.model.name,
            "users": len(self._data.ids.users),
            "items": len(self._data.ids.items),
            "target": signals.target_name,
            "signals": {signals.target_name: signals.target.kind} | signals.kinds,
            "rated": [name for name, rows in signals.interactions.items() if rows.rating is not None],
            "abilities": list(self._engine.abilities),
            "item_columns": self._engine.catalogue.column_names,
        }

    def find_items(self, text: str, limit: int) -> list[Answer]:
        """Items whose id or title holds the text. An exact id comes first, then the best sellers."""
        catalogue = self._engine.catalogue
        found = _holding(text, self._data.ids.items.ids, catalogue.titles)
        found = found[np.argsort(-self._engine.lister.fallback.state.scores[found], kind="stable")]
        return [self._item(item) for item in _exact_first(catalogue.lookup.index([text]), found, limit)]

    def find_users(self, text: str, limit: int) -> list[Id]:
        ids = self._data.ids.users.ids
        found = _holding(text, ids)
        return list(map(ids.item, _exact_first(self._engine.histories.users.index([text]), found, limit)))

    def history(self, user: Id, limit: int) -> list[Answer]:
        """A stored user's rows, the latest first, or without times the target's first."""
        queries = self._engine.histories.queries(self._people([checked_id(user, "user")]))
        found: list[Answer] = []
        for name, rows in queries.history.items():
            columns = {"timestamp": rows.time, "rating": rows.rating, "weight": rows.weight}
            for at in (np.arange(len(rows)) if rows.time is None else np.argsort(-rows.time))[:limit]:
                values = {key: column[at].item() for key, column in columns.items() if column is not None}
                found.append(self._item(int(rows.item[at]), rows.domain) | {"signal": name} | values)
        return sorted(found, key=lambda row: -row.get("timestamp", -np.inf))[:limit]

    def warm(self) -> None:
        """Load every kernel and build every lookup, so that no request has to."""
        signals, ids, able = self._data.signals, self._data.ids, self._engine.abilities
        user, item = ids.users.ids[0] if len(ids.users) else "", ids.items.ids[0]
        self._engine.histories.users.index([user])
        history = [
            {"signal": name, "item": items_of(ids, rows.domain).ids[0]}
            | ({} if rows.rating is None else {"rating": float(rows.rating[0])})
            for name, rows in signals.interactions.items()
            if len(rows) and "history" in able
        ]
        self.recommend(explain="explain" in able)
        self.similar([item])
        if "recommend" in able:
            self.recommend_many([user, ""], Rules(exclude="none", max_repeats=1))
            self.recommend(
                user, Rules(exclude="all", allow=[item]), history=history, explain="explain" in able
            )
        if "predict" in able:
            for asked in (user, None):
                self.predict([{"user": asked, "item": item}], history=history)

    def _limits(self, rules: Rules, explain: bool = False) -> Limits:
        if explain:
            self._engine.require("explain")
        for listed in rules.item_lists.values():
            checked_ids(listed, "item")
        return self._engine.limits(rules)

    def _people(
        self,
        users: list[Id | None],
        history: Sequence[Row] = (),
        attributes: Row | None = None,
        links: Sequence[Id] = (),
    ) -> People:
        stored = self._engine.histories.users.index(["" if user is None else user for user in users])
        if None in users:
            stored[[user is None for user in users]] = NONE
        if not (users and (history or attributes or links)):
            return People(stored)
        self._engine.require("history")
        rows, numbers = checked_rows(history), dict[str | None, int]()
        given = [numbers.setdefault(key, len(numbers)) for key in plain_rows.user_keys(users)]
        if len(numbers) == 1:
            numbers[None] = 0
        fresh = plain_rows.fresh_of(self._engine, rows, numbers, attributes, links)
        return People(stored, np.array(given, np.int32), fresh)

    def _lists(self, people: People | None, limits: Limits, explain: bool) -> Iterator[Answer]:
        listed, reasons = self._engine.lists(people, limits, explain)
        unknown, remaining = people.fresh.unknown_items if people and people.fresh else 0, iter(reasons)
        for row, personal in enumerate(listed.personal.tolist()):
            entries = self._entries(listed.lists, row)
            if listed.repeats is not None:
                for entry, is_repeat in zip(entries, listed.repeats[row].tolist(), strict=False):
                    entry["is_repeat"] = is_repeat
            for entry, reason in zip(entries, remaining, strict=False):
                entry |= _explanation(reason)
            yield {"items": entries, "source": SOURCES[personal], "unknown_items": unknown}

    def _entries(self, lists: Lists, row: int) -> list[Answer]:
        id_of, titles = self._data.ids.items.ids.item, self._engine.catalogue.titles
        places = zip(lists.items[row].tolist(), lists.scores[row].tolist(), strict=True)
        if titles is None:
            return [{"item": id_of(item), "score": score} for item, score in places if item != NONE]
        return [
            {"item": id_of(item), "title": titles.item(item), "score": score}
            for item, score in places
            if item != NONE
        ]

    def _item(self, item: int, domain: str | None = None) -> Answer:
        entry, titles = (
            {"item": items_of(self._data.ids, domain).ids.item(item)},
            self._engine.catalogue.titles,
        )
        return entry if titles is None or domain is not None else entry | {"title": titles.item(item)}


def _explanation(reason: Reason) -> Answer:
    because = [
        {"item": cause.item, "signal": cause.signal} | ({"title": cause.title} if cause.title else {})
        for cause in reason.because
    ]
    return {"reason": reason.text, "because": because, "signals": reason.signals}


def _holding(text: str, *columns: pl.Series | None) -> np.ndarray:
    wanted = str(checked_id(text, "search")).lower()
    spellings = (spelling(column).str.to_lowercase() for column in columns if column is not None)
    holds = [each.str.contains(wanted, literal=True).fill_null(False).to_numpy() for each in spellings]
    return np.flatnonzero(np.any(holds, axis=0))


def _exact_first(exact: Indices, found: np.ndarray, limit: int) -> list[int]:
    return list(dict.fromkeys([*exact[exact != NONE].tolist(), *found[:limit].tolist()]))[:limit]
