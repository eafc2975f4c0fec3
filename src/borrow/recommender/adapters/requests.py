"""The adapter for JSON records: one request at a time, in plain values. No string names a file."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Generic, TypeVar
from uuid import uuid4

import numpy as np
import polars as pl

from borrow.arrays import NONE
from borrow.data.ids import Id
from borrow.data.incremental.journal import items_of
from borrow.data.parsing.values import clean_names
from borrow.models.queries import Exclude, Lists, Relation
from borrow.recommender.adapters import records
from borrow.recommender.adapters.audiences import audience_records
from borrow.recommender.adapters.pending import Pending
from borrow.recommender.adapters.records import Row, checked_id, checked_ids, checked_rows
from borrow.recommender.audiences import USERS, AudienceRequest
from borrow.recommender.engine import Engine, ListRequest, ListResult, SimilarRequest
from borrow.recommender.histories import Fresh, People
from borrow.recommender.lists.explaining import Reasons
from borrow.recommender.lists.listing import SOURCES
from borrow.recommender.lists.rules import Rules
from borrow.recommender.lists.unknown import ids_and_titles
from borrow.recommender.predicting import PairRequest, predict
from borrow.recommender.probabilities import Duration

Answer = dict[str, Any]
"""Ready for JSON."""

Updated = TypeVar("Updated")
"""What an update returns: a new `Recommender`."""

_DEFAULT_RULES, _VISIT_RULES = Rules(), Rules(on_screen="drop")
_PAIR_KEYS = ("user", "item", "timestamp", "domain")


class Requests(Generic[Updated]):
    """What `Recommender.requests` returns.

    A row of a history is a dict with `item`, and perhaps `signal` (by default the target), `timestamp`,
    `rating`, `weight`, `order` and `text`. `attributes` are the user's, by column, and `links` are the ids of
    their neighbours. Every answer has the `model_id`, and every mistake is a `BorrowError`.
    """

    def __init__(
        self, engine: Engine, update: Callable[..., Updated], model_id: str, pending: Pending | None = None
    ) -> None:
        self._engine = engine
        self._data = engine.data
        self._update = update
        self._pending = pending
        self._named = {"model_id": model_id}

    def recommend(
        self,
        user: Id | None = None,
        rules: Rules = _DEFAULT_RULES,
        *,
        history: Sequence[Row] = (),
        attributes: Row | None = None,
        links: Sequence[Id] = (),
        explain: bool = False,
    ) -> Answer:
        """`items`, `source` and `unknown_items`. With no user and nothing else, the anonymous list."""
        people = None
        if user is None and history and rules.on_screen is None and rules.candidates is None:
            rules = _VISIT_RULES if rules is _DEFAULT_RULES else rules.but(on_screen="drop")
        if user is not None or history or attributes or links:
            people = self._people(
                [None if user is None else checked_id(user, "user")], history, attributes, links
            )
        return self._lists(people, rules, explain)[0]

    def recommend_many(
        self, users: Sequence[Id], rules: Rules = _DEFAULT_RULES, *, explain: bool = False
    ) -> list[Answer]:
        """An answer for each of `users`, in their order."""
        return self._lists(self._people([*checked_ids(users, "user")]), rules, explain)

    def similar(
        self,
        items: Sequence[Id],
        rules: Rules = _DEFAULT_RULES,
        *,
        kind: Relation = "together",
        user: Id | None = None,
    ) -> Answer:
        """For one item or a cart. The source is the kind, or `fallback` if no item has a tie to it."""
        found = self._engine.catalogue.indices(checked_ids(items, "item"))
        named = None if user is None else pl.Series([str(checked_id(user, "user"))])
        people = None if named is None else self._people([named[0]])
        request = SimilarRequest(items=found, rules=_checked(rules), kind=kind, user=named, people=people)
        (lists,) = self._engine.similar(request, lambda _, lists: lists)
        return {
            "items": _entries(lists, 0, *ids_and_titles(self._engine.catalogue, None)),
            "source": kind if lists.scores[0, 0] > 0 else SOURCES[0],
            "unknown_items": int((found == NONE).sum()),
        } | self._named

    def audience(
        self,
        items: Sequence[Id],
        k: int = USERS,
        *,
        together: bool = False,
        within: Duration | None = None,
        exclude: Exclude | None = None,
        not_within: Duration | None = None,
    ) -> Answer:
        """`audiences`, each with its `items` and `users`, and `unknown_items`."""
        found = self._engine.catalogue.indices(checked_ids(items, "item"))
        request = AudienceRequest.of(found, k, together, within, exclude, not_within)
        return audience_records(self._engine, request) | self._named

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
            time = records.times_of(rows, self._data.signals.end or 0, self._data)
        request = PairRequest(
            people=people,
            items_in=lambda domain: records.items_in(engine, domain).index(items),
            domains=domains,
            time=time,
        )
        columns, personal = predict(engine.model, engine.histories, request, 1)
        predictions: list[Answer] = [
            {"user": user, "item": id_} for user, id_ in zip(users, items, strict=True)
        ]
        for name, values in columns.items():
            for prediction, value in zip(predictions, values.tolist(), strict=True):
                if not math.isnan(value):
                    prediction[name] = value
        for prediction, is_personal in zip(predictions, personal.tolist(), strict=True):
            prediction["source"] = SOURCES[is_personal]
        unknown = (people.fresh or Fresh()).unknown_items
        return {"predictions": predictions, "unknown_items": unknown} | self._named

    def update(
        self,
        events: Sequence[Row] = (),
        items: Sequence[Row] = (),
        users: Sequence[Row] = (),
        forget: Sequence[Id] = (),
        *,
        key: str | None = None,
        missing_ok: bool = False,
    ) -> Updated:
        """`events` are rows of a history with their `user`. `items` and `users` hold an id and attributes.

        Each call is a new update unless it repeats the `key` of an earlier one.
        """
        tables = records.tables_of(self._engine, checked_rows(events), items, users)
        gone, key = list(map(str, checked_ids(forget, "user"))), uuid4().hex if key is None else key
        return self._update(tables or None, forget=gone, missing_ok=missing_ok, key=key)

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
            return self._with_pending(users, People(stored))
        self._engine.require("history")
        rows, numbers = checked_rows(history), dict[str | None, int]()
        given = [numbers.setdefault(key, len(numbers)) for key in records.user_keys(users)]
        if len(numbers) == 1:
            numbers[None] = 0
        fresh = records.fresh_of(self._engine, rows, numbers, attributes, links)
        return self._with_pending(users, People(stored, np.array(given, np.int32), fresh))

    def _with_pending(self, users: list[Id | None], people: People) -> People:
        return people if self._pending is None else self._pending.people(users, people)

    def _lists(self, people: People | None, rules: Rules, explain: bool) -> list[Answer]:
        request = ListRequest(people=people, rules=_checked(rules), explain=explain)
        unknown = people.fresh.unknown_items if people and people.fresh else 0
        return [
            answer
            for batch in self._engine.recommend(request, partial(self._answers, unknown))
            for answer in batch
        ]

    def _answers(self, unknown: int, result: ListResult) -> Iterator[Answer]:
        listed, remaining = result.listed, _explanations(result.reasons) if result.reasons else ()
        names = ids_and_titles(self._engine.catalogue, result.unknown)
        for row, personal in enumerate(listed.personal.tolist()):
            entries = _entries(listed.lists, row, *names)
            if listed.repeats is not None:
                for entry, is_repeat in zip(entries, listed.repeats[row].tolist(), strict=False):
                    entry["is_repeat"] = is_repeat
            if result.probabilities is not None:
                for entry, chance in zip(entries, result.probabilities[row].tolist(), strict=False):
                    entry["probability"] = None if math.isnan(chance) else chance
            for entry, explanation in zip(entries, remaining, strict=False):
                entry |= explanation
            yield {"items": entries, "source": SOURCES[personal], "unknown_items": unknown} | self._named


def _entries(lists: Lists, row: int, ids: pl.Series, titles: pl.Series | None) -> list[Answer]:
    id_of, places = ids.item, zip(lists.items[row].tolist(), lists.scores[row].tolist(), strict=True)
    if titles is None:
        return [{"item": id_of(item), "score": score} for item, score in places if item != NONE]
    return [
        {"item": id_of(item), "title": titles.item(item), "score": score}
        for item, score in places
        if item != NONE
    ]


def _checked(rules: Rules) -> Rules:
    """Lists of items must be ids, so that no string is taken for a file."""
    for listed in rules.item_lists.values():
        checked_ids(list(listed) if isinstance(listed, Mapping) else listed, "item")
    return rules


def _explanations(reasons: Reasons) -> Iterator[Answer]:
    causes = [
        {"item": cause.item, "signal": cause.signal} | ({"title": cause.title} if cause.title else {})
        for cause in reasons.causes
    ]
    signals = {name: drops.tolist() for name, drops in reasons.signals.items()}
    for row, (text, because) in enumerate(zip(reasons.text, reasons.because.tolist(), strict=True)):
        yield {
            "reason": text,
            "because": [dict(causes[at]) for at in because if at != NONE],
            "signals": {name: drops[row] for name, drops in signals.items()},
        }
