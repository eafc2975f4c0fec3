"""Why each item is in a list, found by scoring it again with less of the history, and with none."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from borrow.arrays import NONE, Floats, Indices, Mask
from borrow.data.build.naming import TARGET
from borrow.data.ids import Id
from borrow.data.incremental.journal import items_of
from borrow.data.signals import Side
from borrow.models.live import Describes, GivesAttribution
from borrow.models.queries import Exclude, Queries
from borrow.models.trends import popularity, sales
from borrow.recommender.lists.catalogue import Catalogue
from borrow.recommender.lists.listing import Lister

_MOST_ATTRIBUTED = 4
"""How many of a user's items are tried for each listed item, where the model can say which are likely."""
_LATEST = 60
"""How many are tried where it cannot."""
_NAMED = 3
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


@dataclass(frozen=True)
class Reason:
    text: str
    because: list[Cause]
    """The user's other items that the text names, the one whose absence lowers the score most first."""
    signals: dict[str, float]
    """How much lower the score is without each signal."""


class _Own(NamedTuple):
    domain: str | None
    item: int


class Explainer:
    def __init__(self, lister: Lister, catalogue: Catalogue) -> None:
        self.model = model = lister.model
        self.catalogue = catalogue
        self._lister = lister
        self._attribution = model if isinstance(model, GivesAttribution) else None
        self._describes = model if isinstance(model, Describes) else None
        self._sides = self._describes.describing if self._describes else {}
        self._logs = list(model.data.interactions) if model.personal else []

    @property
    def signal_names(self) -> list[str]:
        return [*self._logs, *self._sides.values()]

    def reasons(
        self, query: Queries | None, listed: Indices, exclude: Exclude, new: Mask | None = None
    ) -> list[Reason]:
        """For one user's list, whose `query` is `None` if the list is not personal. `new` items say so."""
        items = listed[(listed != NONE) & (listed < len(self.catalogue))]
        if query is None or not len(items):
            reasons = [self._plain(self._popularity(item)) for item in items]
        else:
            reasons = self._personal(query, items, exclude)
        for at in np.flatnonzero(new[items]) if new is not None else ():
            text = reasons[at].text
            is_weak = text.startswith((_POPULAR, _FILLER))
            reasons[at] = replace(reasons[at], text=_NEW if is_weak else f"{_NEW}. {text}")
        return reasons + [self._plain(_UNKNOWN)] * int((listed >= len(self.catalogue)).sum())

    def _plain(self, text: str) -> Reason:
        return Reason(text, [], dict.fromkeys(self.signal_names, 0.0))

    def _personal(self, query: Queries, items: Indices, exclude: Exclude) -> list[Reason]:
        tried, likely = self._likely(query, items)
        typical = np.setdiff1d(self._typical, items)
        scored = np.append(items, typical)
        scores = self.model.score_among(self._variants(query, tried), scored, exclude)
        whole, versions = scores[0, : len(items)], scores[2:, : len(items)]
        drops = np.where(np.abs(whole - versions) > _ROUNDING * np.abs(whole), whole - versions, 0)
        by_signal, by_item = dict(zip(self._logs, drops, strict=False)), drops[len(self._logs) :] * likely
        described = self._descriptions(query, items, exclude)
        by_signal |= {self._sides[side]: drop for side, drop in described.items()}
        # Two queries' scores may differ by any offset, so each is taken as a margin over typical items.
        base = np.median(scores[:2, len(items) :], axis=1, keepdims=True) if len(typical) else 0
        margin, without_history = scores[:2, : len(items)] - base
        from_profile = described.get("user", np.zeros(len(items)))
        from_popularity = without_history - from_profile
        place = self._fallback_places[items]
        is_top = place <= min(_TOP, len(self.catalogue) // 10)
        is_popular = from_popularity > np.maximum(margin * np.where(is_top, 0.5, _NEARLY_ALL), 0)
        # A top seller goes with everything, so any history seems to explain it; but a stranger gets it too.
        is_popular |= is_top & (place <= np.arange(1, len(items) + 1).clip(_ALWAYS_POPULAR))

        reasons = []
        for at, item in enumerate(items.tolist()):
            strongest = [
                tried[own] for own in np.argsort(-by_item[:, at], kind="stable") if by_item[own, at] > 0
            ]
            side, because = max(described, key=lambda side: described[side][at], default=None), []
            itself = _Own(None, item)
            if strongest[:1] == [itself] and not (is_popular[at] and self._times(query, item) < _OFTEN):
                text = self._repeat(query, item)
            elif is_popular[at]:
                text = self._popularity(item)
            elif strongest:
                because = [self._cause(query, own) for own in strongest if own != itself][:_NAMED]
                text = f"Because of {'; '.join(map(str, because))}"
            elif side is not None and described[side][at] > max(from_popularity[at], 0):
                text = _DESCRIBED[side]
            else:
                text = self._popularity(item)
            reasons.append(Reason(text, because, {name: float(drop[at]) for name, drop in by_signal.items()}))
        return reasons

    def _times(self, query: Queries, item: int) -> int:
        return int(np.count_nonzero(query.target.item == item))

    def _repeat(self, query: Queries, item: int) -> str:
        cause, often = self._cause(query, _Own(None, item)), self._times(query, item) >= _OFTEN
        if cause.rating is not None:
            return f"You rated this {cause.rating:g}"
        if cause.signal == self.model.data.target_name and cause.signal in _BUYING:
            return "You buy this often" if often else "You bought this before"
        return f"{'Often' if often else 'Already'} in your history ({cause.signal})"

    def _likely(self, query: Queries, items: Indices) -> tuple[list[_Own], Mask]:
        """The user's items that are worth rescoring without, and for which of `items` each one is."""
        logs = [query.history[name] for name in self._logs]
        own, weights = [], []
        for domain in dict.fromkeys(rows.domain for rows in logs):
            rows = [each for each in logs if each.domain == domain]
            distinct = np.unique(np.concatenate([each.item for each in rows]))
            if self._attribution is not None:
                weight = self._attribution.attribution(query, domain, distinct, items).astype(np.float64)
            else:
                weight = np.ones((len(distinct), len(items)))
                for each in rows:
                    if each.time is not None and len(each):
                        np.maximum.at(weight, np.searchsorted(distinct, each.item), each.time[:, None])
            if domain is None:
                weight[distinct[:, None] == items] = np.inf
            own += [_Own(domain, item) for item in distinct.tolist()]
            weights.append(weight)
        weight = np.concatenate(weights)
        places = np.argsort(-weight, axis=0, kind="stable").argsort(axis=0)
        likely = (weight > 0) & (places < (_MOST_ATTRIBUTED if self._attribution else _LATEST))
        tried = np.flatnonzero(likely.any(axis=1))
        return [own[at] for at in tried], likely[tried]

    def _variants(self, query: Queries, tried: list[_Own]) -> Queries:
        """The whole history, none, then without each signal, then without each of `tried` in any signal."""
        first_item = 2 + len(self._logs)
        copies = query[np.zeros(first_item + len(tried), np.int32)]
        history = dict(copies.history)
        for number, name in enumerate(self._logs, start=2):
            rows = history[name]
            gone = [NONE] * first_item + [own.item if own.domain == rows.domain else NONE for own in tried]
            emptied = (rows.user == 1) | (rows.user == number)
            history[name] = rows.keep(~emptied & (rows.item != np.array(gone)[rows.user]))
        return replace(copies, history=history, fresh=np.ones(len(copies), np.bool_))

    def _descriptions(self, query: Queries, items: Indices, exclude: Exclude) -> dict[Side, Floats]:
        if self._describes is None or not self._sides:
            return {}
        whole = self.model.score_among(query, items, exclude)[0]
        return {
            side: whole - self._describes.score_undescribed(query, items, exclude, side)[0]
            for side in self._sides
        }

    def _cause(self, query: Queries, own: _Own) -> Cause:
        """Named after the target if that has it, and else after the rarest signal that does."""
        data, titles = self.model.data, self.catalogue.titles
        holding = [
            name
            for name in self._logs
            if query.history[name].domain == own.domain and own.item in query.history[name].item
        ]
        signal = min(holding, key=lambda name: (name != data.target_name, len(data.interactions[name])))
        pairs = query.history[signal].pairs
        return Cause(
            items_of(self.catalogue.data.ids, own.domain).ids.item(own.item),
            titles.item(own.item) if titles is not None and own.domain is None else None,
            signal,
            None if pairs.rating is None else float(pairs.rating[np.searchsorted(pairs.item, own.item)]),
        )

    def _popularity(self, item: int) -> str:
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
