"""Why each item is in a list: from scoring it without each signal, and from what each own item adds."""

import math
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from borrow._utils.execution import blocks
from borrow.arrays import NONE, Floats, Indices, Mask, SparseRows, owners, present
from borrow.data.build.naming import TARGET
from borrow.data.ids import Id
from borrow.data.incremental.journal import items_of
from borrow.data.signals import Side
from borrow.kernels.attribution import keep_strongest
from borrow.kernels.rows import union
from borrow.models.live import Describes, GivesAttribution, scores_one_by_one
from borrow.models.queries import Exclude, Queries
from borrow.models.trends import popularity, sales
from borrow.recommender.lists.catalogue import Catalogue
from borrow.recommender.lists.listing import Lister

_CELLS_AT_ONCE = 1 << 22
_LATEST = 60
"""How many of a user's items are rescored without, for a model that gives no attribution."""
NAMED = 3
_REMEMBERED = 1 << 16
_ROUNDING = 1e-4
_TYPICAL = 5
"""How many items of middling popularity mark the score of an item unrelated to the history."""
_BEST_SELLERS = 20
_TOP = 10
_ALWAYS_POPULAR = 3
_NEARLY_ALL = 0.85
"""Popularity's least share of an item's margin. Half will do for the `_TOP`, which anyone might be shown."""
_PERIODS = {1: " today", 7: " this week", 30: " this month", 365: " this year", None: " of all time"}
_OFTEN = 3
_NEW, _POPULAR = "New in the catalogue", "Popular: number"
_FILLER, _UNKNOWN = "Nothing better is eligible", "A candidate that the model does not know"
_BUYING = {
    TARGET,
    "purchase",
    "purchases",
    "buy",
    "bought",
    "order",
    "orders",
    "sale",
    "sales",
    "transaction",
}
_DESCRIBED: dict[Side, str] = {
    "item": "Described like items in the history",
    "user": "Taken by users who are described alike",
}


class Cause(NamedTuple):
    item: Id
    title: str | None
    signal: str
    rating: float | None

    def __str__(self) -> str:
        how = [] if self.signal == TARGET else [self.signal]
        how += [] if self.rating is None else [f"rated {self.rating:g}"]
        return f"{self.title or self.item}" + (f" ({', '.join(how)})" if how else "")


class Reasons(NamedTuple):
    """A row for each listed item, list by list."""

    text: list[str]
    because: np.ndarray
    """`NAMED` places in `causes`, or `NONE`: the user's items that the text names, the strongest first."""
    causes: list[Cause]
    signals: dict[str, Floats]
    """How much lower the score is without each signal."""


class _Own(NamedTuple):
    """The distinct items of a batch's histories, one domain after another."""

    item: Indices
    signal: Indices
    """The target if that has the item, and else the rarest signal that does."""
    rating: Floats
    strongest: np.ndarray
    """Queries by places by `NAMED`: the other items that add most to the listed one, or `NONE`."""
    itself: np.ndarray
    """Queries by places: the listed item, or `NONE`."""


class Explainer:
    def __init__(self, lister: Lister, catalogue: Catalogue) -> None:
        self.model = model = lister.model
        self.catalogue = catalogue
        self._lister = lister
        self._attribution = model if isinstance(model, GivesAttribution) else None
        self._describes = model if isinstance(model, Describes) else None
        self._sides = self._describes.describing if self._describes else {}
        self._logs = list(model.data.interactions) if model.personal else []
        self._cause = lru_cache(_REMEMBERED)(self._described_cause)
        self._popularity = lru_cache(_REMEMBERED)(self._described_popularity)

    @property
    def _signal_names(self) -> list[str]:
        return [*self._logs, *self._sides.values()]

    def reasons(
        self, queries: Queries, personal: Mask, listed: Indices, exclude: Exclude, new: Mask | None = None
    ) -> Reasons:
        """`new` items say so."""
        items, filled = np.where(listed < len(self.catalogue), listed, NONE), listed != NONE
        text, because = np.full(items.shape, None), np.full((*items.shape, NAMED), NONE)
        drops, causes = np.zeros((*items.shape, len(self._signal_names)), np.float32), list[Cause]()
        explained = np.flatnonzero(personal & (items[:, 0] != NONE)).astype(np.int32)
        cells = sum(len(queries.history[name]) for name in self._logs) * items.shape[1]
        cells *= 1 + len(self._logs)  # each history is copied for each signal
        for block in blocks(len(explained), len(explained) * _CELLS_AT_ONCE // (cells + _CELLS_AT_ONCE) + 1):
            rows = explained[block]
            text[rows], because[rows], drops[rows] = self._personal(
                queries[rows], items[rows], exclude, causes
            )
        is_unknown = items == NONE
        text[is_unknown], because[is_unknown], drops[is_unknown] = _UNKNOWN, NONE, 0
        is_popular = ~text.astype(np.bool_)
        text[is_popular] = list(map(self._popularity, items[is_popular].tolist()))
        if new is not None:
            is_new = new[items] & ~is_unknown
            text[is_new] = [
                _NEW if said.startswith((_POPULAR, _FILLER)) else f"{_NEW}. {said}" for said in text[is_new]
            ]
        signals = dict(zip(self._signal_names, drops[filled].T, strict=True))
        return Reasons(text[filled].tolist(), because[filled], causes, signals)

    def _personal(
        self, queries: Queries, items: Indices, exclude: Exclude, causes: list[Cause]
    ) -> tuple[np.ndarray, np.ndarray, Floats]:
        """By place: its text, `None` for popularity; what it names, added to `causes`; each signal's drop."""
        drops, is_popular, side = self._effects(queries, items, exclude)
        own, pairs, text = (
            self._own(queries, items, exclude),
            queries.target.pairs,
            np.full(items.shape, None),
        )
        often = (
            pairs.matrix(pairs.count).at(np.arange(len(items), dtype=np.int32)[:, None], items, 0) >= _OFTEN
        )
        is_repeat = (own.itself != NONE) & (often | ~is_popular)
        itself = own.itself[is_repeat]
        repeats = own.signal[itself].tolist(), own.rating[itself].tolist(), often[is_repeat].tolist()
        text[is_repeat] = list(map(self._repeat, *repeats))

        is_personal, has_cause = ~is_repeat & ~is_popular, own.strongest[..., 0] != NONE
        is_described = is_personal & ~has_cause & (side != NONE)
        text[is_described] = np.array([_DESCRIBED[each] for each in self._sides], object)[side[is_described]]

        has_cause &= is_personal
        strongest = np.where(has_cause[..., None], own.strongest, NONE)
        named = np.flatnonzero(present([strongest.ravel()], len(own.item)))
        ratings = [None if rating != rating else rating for rating in own.rating[named].tolist()]
        found = list(map(self._cause, own.item[named].tolist(), own.signal[named].tolist(), ratings))
        # The spare last place is where `NONE` points.
        words, places = np.full(len(own.item) + 1, "", object), np.full(len(own.item) + 1, NONE)
        words[named], places[named] = [said for _, said in found], len(causes) + np.arange(len(named))
        causes += [cause for cause, _ in found]
        # By columns, as a list for each place would keep the garbage collector busy.
        named_words = zip(*words[strongest[has_cause].T].tolist(), strict=True)
        text[has_cause] = ["Because of " + "; ".join(filter(None, each)) for each in named_words]
        return text, places[strongest], drops

    def _effects(self, queries: Queries, items: Indices, exclude: Exclude) -> tuple[Floats, Mask, np.ndarray]:
        """By place: what each signal adds, whether it is popularity, and any side that adds more."""
        k, typical = items.shape[1], np.tile(self._typical, (len(items), 1))
        scored = np.hstack([np.where(items == NONE, items[:, :1], items), typical])

        whole, *versions = self._without_signals(queries, scored, exclude)
        nothing, versions = versions[-1], versions[: len(self._logs)]
        if self._describes:
            versions += [self._describes.score_lists(queries, scored, exclude, side) for side in self._sides]
        drops = (whole - np.array(versions))[..., :k]
        drops[np.abs(drops) <= _ROUNDING * np.abs(whole[:, :k])] = 0
        described = dict(zip(self._sides, drops[len(self._logs) :], strict=True))
        # Two queries' scores may differ by any offset, so each is taken as a margin over typical items.
        margin, without_history = (
            each[:, :k] - np.median(each[:, k:], axis=1, keepdims=True) for each in (whole, nothing)
        )
        from_popularity = without_history - described.get("user", 0)
        place = self._fallback_places[items]
        is_top = place <= min(_TOP, len(self.catalogue) // 10)
        is_popular = from_popularity > np.maximum(margin * np.where(is_top, 0.5, _NEARLY_ALL), 0)
        # A top seller goes with everything, so any history seems to explain it; but a stranger gets it too.
        is_popular |= is_top & (place <= np.arange(1, k + 1).clip(_ALWAYS_POPULAR))
        side = np.argmax([np.maximum(from_popularity, 0), *described.values()], axis=0) - 1
        return drops.transpose(1, 2, 0), is_popular, side

    def _without_signals(self, queries: Queries, items: Indices, exclude: Exclude) -> Floats:
        """Scores with the whole history, without each signal, and last without any. All are one batch."""
        n, last = len(items), len(self._logs) + (len(self._logs) > 1)
        copies, items = (
            queries[np.tile(np.arange(n, dtype=np.int32), 1 + last)],
            np.tile(items, (1 + last, 1)),
        )
        history = dict(copies.history)
        for number, name in enumerate(self._logs, start=1):
            version = history[name].user // n
            history[name] = history[name].keep((version != number) & (version != last))
        copies = replace(copies, history=history, fresh=np.ones(len(items), np.bool_))
        if self._describes is None:
            return scores_one_by_one(self.model, copies, items, exclude).reshape(1 + last, n, -1)
        return self._describes.score_lists(copies, items, exclude, None).reshape(1 + last, n, -1)

    def _own(self, queries: Queries, items: Indices, exclude: Exclude) -> _Own:
        data, logs = self.model.data, {name: queries.history[name] for name in self._logs}
        commonest_first = sorted(
            logs, key=lambda name: (name == data.target_name, -len(data.interactions[name]))
        )
        strongest, itself = np.full((*items.shape, NAMED), NONE), np.full(items.shape, NONE)
        strengths, parts, start = np.zeros(strongest.shape, np.float32), [], 0
        for domain in dict.fromkeys(rows.domain for rows in logs.values()):
            names = [name for name in commonest_first if logs[name].domain == domain]
            own = union([logs[name].pairs.matrix() for name in names], len(items))
            query = owners(own.indptr)
            signal, rating = np.empty(len(query), np.int32), np.empty(len(query), np.float32)
            for name in names:
                pairs = logs[name].pairs
                holds = pairs.matrix().holds(query, own.indices)
                signal[holds] = self._logs.index(name)
                rating[holds] = np.nan if pairs.rating is None else pairs.rating
            if self._attribution is None:
                added = self._ablation(queries, domain, own, items, exclude)
            else:
                added = self._attribution.attribution(queries, domain, own, items)
            if domain is None:
                entry, place = np.nonzero(own.indices[:, None] == items[query])
                itself[query[entry], place], added[entry, place] = start + entry, 0
            keep_strongest(added, own, start, strongest, strengths)
            parts.append((own.indices, signal, rating))
            start += len(query)
        item, signal, rating = map(np.concatenate, zip(*parts, strict=True))
        return _Own(item, signal, rating, strongest, itself)

    def _ablation(
        self, queries: Queries, domain: str | None, own: SparseRows, items: Indices, exclude: Exclude
    ) -> Floats:
        """As an attribution: how much lower each score is without each of the user's latest items."""
        added, latest = np.zeros((len(own.indices), items.shape[1]), np.float32), np.zeros(len(own.indices))
        logs = [name for name in self._logs if queries.history[name].domain == domain]
        for pairs in (queries.history[name].pairs for name in logs):
            if pairs.time is not None:
                times = pairs.matrix(pairs.time.astype(np.float32))
                latest = np.maximum(latest, times.at(owners(own.indptr), own.indices, 0))
        for row in np.flatnonzero(np.diff(own.indptr)):
            start, end = own.indptr[row : row + 2]
            tried = start + np.argsort(-latest[start:end], kind="stable")[:_LATEST]
            gone = np.append(NONE, own.indices[tried])
            copies = queries[np.full(len(gone), row, np.int32)]
            history = {
                name: rows.keep(rows.item != gone[rows.user]) if name in logs else rows
                for name, rows in copies.history.items()
            }
            copies = replace(copies, history=history, fresh=np.ones(len(gone), np.bool_))
            listed = items[row][items[row] != NONE]
            scores = self.model.score_among(copies, listed, exclude)
            drops = scores[0] - scores[1:]
            added[tried, : len(listed)] = drops * (drops > _ROUNDING * np.abs(scores[0]))
        return added

    def _repeat(self, log: int, rating: float, often: bool) -> str:
        if not math.isnan(rating):
            return f"You rated this {rating:g}"
        signal = self._logs[log]
        if signal == self.model.data.target_name and signal in _BUYING:
            return "You buy this often" if often else "You bought this before"
        return f"{'Often' if often else 'Already'} in your history ({signal})"

    def _described_cause(self, item: int, signal: int, rating: float | None) -> tuple[Cause, str]:
        name, titles = self._logs[signal], self.catalogue.titles
        domain = self.model.data.interactions[name].domain
        title = titles.item(item) if titles is not None and domain is None else None
        cause = Cause(items_of(self.catalogue.data.ids, domain).ids.item(item), title, name, rating)
        return cause, str(cause)

    def _described_popularity(self, item: int) -> str:
        places = {period: int(place[item]) for period, place in self._places.items() if place[item]}
        if not places:
            return _FILLER
        for period, place in places.items():
            if place <= min(_BEST_SELLERS, len(self.catalogue) // 10 + 1):
                return f"A best seller{period}"
        period = min(places, key=places.__getitem__)
        return f"{_POPULAR} {places[period]:,}{period}"

    @cached_property
    def _places(self) -> dict[str, np.ndarray]:
        """Each item's place among the best sellers of each period, or 0 if it did not sell."""
        data = self.catalogue.data.signals
        # A shard of a cluster's fit knows only the totals of the fallback's window.
        others = [] if data.whole is not None else [None] if data.end is None else [7, None]
        counts = {
            _PERIODS.get(days, f" of the last {days} days"): np.floor(sales(data, days))
            if days
            else popularity(data)
            for days in sorted({self._lister.recent_days, *others}, key=lambda days: days or np.inf)
        }
        return {
            period: np.where(sold > 0, np.searchsorted(np.sort(-sold), -sold) + 1, 0)
            for period, sold in counts.items()
        }

    @cached_property
    def _fallback_places(self) -> np.ndarray:
        """From 1. Items that tie all have the last of their places."""
        return np.searchsorted(np.sort(-self._fallback), -self._fallback, side="right")

    @cached_property
    def _typical(self) -> Indices:
        order = np.argsort(self._fallback, kind="stable").astype(np.int32)
        return order[len(order) // 2 :: -1][:_TYPICAL]

    @cached_property
    def _fallback(self) -> Floats:
        return self._lister.fallback.state.scores
