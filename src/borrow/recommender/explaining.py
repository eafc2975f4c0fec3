"""Why each item is in a list, found by scoring it again without each signal and each likely item."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from borrow.arrays import NONE, Floats, Indices, Mask
from borrow.data.journal import items_of
from borrow.data.lookup import Id
from borrow.data.naming import TARGET
from borrow.data.signals import Side
from borrow.models.base import Model
from borrow.models.classic.floors import sales
from borrow.models.live import Describes, Traces
from borrow.models.queries import Exclude, Queries
from borrow.recommender.catalogue import Catalogue

_LIKELIEST = 4
"""How many of a user's items are tried for each listed item, where the model can say which are likely."""
_LATEST = 60
"""How many are tried where it cannot."""
_NAMED = 3
_ROUNDING = 1e-4
_TELLING = 0.1
"""What descriptions must add to a score to be its reason."""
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
    """The user's own items without which the score is lower, the strongest first."""
    signals: dict[str, float]
    """How much lower the score is without each signal."""


class _Own(NamedTuple):
    domain: str | None
    item: int


class Explainer:
    def __init__(self, model: Model[Any, Any], catalogue: Catalogue) -> None:
        self.model = model
        self.catalogue = catalogue
        self._traces = model if isinstance(model, Traces) else None
        self._describes = model if isinstance(model, Describes) else None
        self._sides = self._describes.describing if self._describes else {}
        self._logs = list(model.data.interactions) if model.personal else []

    @property
    def signal_names(self) -> list[str]:
        return [*self._logs, *self._sides.values()]

    def reasons(self, query: Queries | None, listed: Indices, exclude: Exclude) -> list[Reason]:
        """For one user's list, whose `query` is `None` if the list is not personal."""
        items = listed[listed != NONE]
        if query is None or not len(items):
            return [
                Reason(self._popularity(item), [], dict.fromkeys(self.signal_names, 0.0)) for item in items
            ]
        tried, likely = self._likely(query, items)
        scores = self.model.score_among(self._variants(query, tried), items, exclude)
        drops = np.where(np.abs(scores[0] - scores) > _ROUNDING * np.abs(scores[0]), scores[0] - scores, 0)[
            1:
        ]
        by_signal, by_item = dict(zip(self._logs, drops, strict=False)), drops[len(self._logs) :] * likely
        described = self._descriptions(query, items, exclude)
        by_signal |= {self._sides[side]: drop for side, drop in described.items()}

        reasons = []
        for at, item in enumerate(items):
            strongest = np.argsort(-by_item[:, at], kind="stable")[:_NAMED]
            because = [self._cause(query, tried[own]) for own in strongest if by_item[own, at] > 0]
            side = max(described, key=lambda side: described[side][at], default=None)
            if because:
                text = f"Because of {'; '.join(map(str, because))}"
            elif side is not None and described[side][at] > _TELLING:
                text = _DESCRIBED[side]
            else:
                text = self._popularity(item)
            reasons.append(Reason(text, because, {name: float(drop[at]) for name, drop in by_signal.items()}))
        return reasons

    def _likely(self, query: Queries, items: Indices) -> tuple[list[_Own], Mask]:
        """The user's items that are worth rescoring without, and for which of `items` each one is."""
        logs = [query.history[name] for name in self._logs]
        own, leads = [], []
        for domain in dict.fromkeys(rows.domain for rows in logs):
            rows = [each for each in logs if each.domain == domain]
            distinct = np.unique(np.concatenate([each.item for each in rows]))
            if self._traces is not None:
                lead = self._traces.leads(query, domain, distinct, items).astype(np.float64)
            else:
                lead = np.ones((len(distinct), len(items)))
                for each in rows:
                    if each.time is not None and len(each):
                        np.maximum.at(lead, np.searchsorted(distinct, each.item), each.time[:, None])
            if domain is None:
                lead[distinct[:, None] == items] = np.inf
            own += [_Own(domain, item) for item in distinct.tolist()]
            leads.append(lead)
        lead = np.concatenate(leads)
        places = np.argsort(-lead, axis=0, kind="stable").argsort(axis=0)
        likely = (lead > 0) & (places < (_LIKELIEST if self._traces else _LATEST))
        tried = np.flatnonzero(likely.any(axis=1))
        return [own[at] for at in tried], likely[tried]

    def _variants(self, query: Queries, tried: list[_Own]) -> Queries:
        """The whole history, then without each signal, then without each of `tried` in any signal."""
        first_item = 1 + len(self._logs)
        copies = query[np.zeros(first_item + len(tried), np.int32)]
        history = dict(copies.history)
        for number, name in enumerate(self._logs, start=1):
            rows = history[name]
            gone = [NONE] * first_item + [own.item if own.domain == rows.domain else NONE for own in tried]
            history[name] = rows.keep((rows.user != number) & (rows.item != np.array(gone)[rows.user]))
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
        places = {text: int(place[item]) for text, place in self._places.items() if place[item]}
        if not places:
            return "Nothing better is eligible"
        text = min(places, key=places.__getitem__)
        return text.format(places[text])

    @cached_property
    def _places(self) -> dict[str, np.ndarray]:
        """Each item's place among the best sellers, or 0 if it has not sold."""
        data = self.catalogue.data.signals
        counts = {"Popular: number {:,} of all time": sales(data)}
        if data.end is not None:
            counts["Popular: number {:,} this week"] = np.floor(sales(data, 7))
        return {
            text: np.where(sold > 0, np.searchsorted(np.sort(-sold), -sold) + 1, 0)
            for text, sold in counts.items()
        }
