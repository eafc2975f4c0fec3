"""Scoring lists, a batch at a time. Only sums are kept, so memory does not grow with the users."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from borrow import metrics
from borrow.arrays import NONE, Indices, Mask, owners
from borrow.data.dataset import Dataset
from borrow.data.incremental.merging import lines_of
from borrow.evaluation.bootstrap import BUCKETS, Draws, by_bucket, ratio, resample
from borrow.evaluation.protocols import Replay
from borrow.evaluation.window import EVERYONE, GROUPS, Slice, Window, by_user, popularity_groups, slices
from borrow.metrics import Counts, Values
from borrow.recommender import Recommender
from borrow.recommender.engine import ListRequest
from borrow.recommender.histories import Fresh, People

RANK_METRICS = ("ndcg", "hit_rate", *list(metrics.LIST_MEASURES)[1:], "coverage", "novelty")

_PER_LIST = (*metrics.LIST_MEASURES, "novelty")
_SUMS = (*metrics.LIST_MEASURES, "hits", "novelty", "lists", "wanted", "revenue")


@dataclass
class ListTally:
    sums: dict[Slice, Values]
    """For each of the bootstrap's buckets, the `_SUMS`."""
    coverage: dict[Slice, list[float]]
    """One for each window."""
    places: Counts
    """For each place in a list: how often it was filled, and how often it was right."""
    mix: Counts
    """For each popularity group: how often its items were listed, and how often they were wanted."""
    has_revenue: bool = False
    kept: dict[int, Indices] = field(default_factory=dict)
    """The lists of a few users."""

    @classmethod
    def of(cls, window: Window, batches: Iterable[Indices], n_offered: int, keep: Sequence[int] = ()) -> Self:
        """Judge lists that come in the order of the window's users, drawn from `n_offered` items."""
        pairs = window.judged("rank")
        users, truth = by_user(pairs)
        inside, units = dict(slices(pairs)), pairs["unit"].to_numpy()
        popularity = popularity_groups(window.item_users)
        places, mix = (np.zeros((2, n), np.int64) for n in (window.rules.k, len(GROUPS["popularity"])))
        tally = cls(sums={}, coverage={}, places=places, mix=mix, has_revenue=window.item_values is not None)
        values = np.zeros(len(pairs)) if window.item_values is None else window.item_values[truth.indices]
        mix[1] = np.bincount(pairs["popularity"], minlength=mix.shape[1])
        listed: dict[Slice, Mask] = defaultdict(lambda: np.zeros(len(window.item_users), np.bool_))
        done = 0
        for lists in batches:
            rows = np.arange(done, done + len(lists), dtype=np.int32)
            wanted, entries = truth.take(rows), slice(truth.indptr[done], truth.indptr[done + len(lists)])
            done += len(lists)
            found, owner = metrics.locate(lists, wanted), owners(wanted.indptr)
            novelty = metrics.novelty(lists, window.item_users, window.n_active_users)
            is_hit = np.bincount(found[found != NONE], minlength=len(owner)) > 0
            for part, chosen in inside.items():
                relevant = np.bincount(owner[chosen[entries]], minlength=len(lists))
                if len(judged := np.flatnonzero(relevant)):
                    hits = (found[judged] != NONE) & chosen[entries][found[judged]]
                    unit, hit = units[entries][chosen[entries]], is_hit[chosen[entries]]
                    revenue = by_bucket(unit[hit], values[entries][chosen[entries]][hit])
                    sums = np.column_stack(
                        [_sums(unit, hit, hits, relevant[judged], novelty[judged]), revenue]
                    )
                    tally.sums[part] = tally.sums.get(part, 0) + sums
                    if _is_of_users(part):
                        listed[part] |= metrics.listed_items(lists[judged], len(window.item_users))
            tally.places += np.count_nonzero([lists != NONE, found != NONE], axis=1)
            tally.mix[0] += np.bincount(popularity[lists[lists != NONE]], minlength=tally.mix.shape[1])
            tally.kept |= {
                int(users[rows[n]]): lists[n].copy() for n in np.flatnonzero(np.isin(users[rows], keep))
            }
        tally.coverage = {part: [min(1.0, items[:-1].sum() / n_offered)] for part, items in listed.items()}
        return tally

    def __add__(self, other: "ListTally") -> "ListTally":
        sums = {part: self.sums.get(part, 0) + theirs for part, theirs in other.sums.items()}
        coverage = {part: self.coverage.get(part, []) + theirs for part, theirs in other.coverage.items()}
        places = self.places + other.places
        return ListTally(
            self.sums | sums,
            self.coverage | coverage,
            places,
            self.mix + other.mix,
            self.has_revenue,
            other.kept,
        )

    def draws(self, part: Slice = EVERYONE) -> dict[str, Draws]:
        total = dict(
            zip(_SUMS, resample(self.sums.get(part, np.zeros((BUCKETS, len(_SUMS))))).T, strict=True)
        )
        found = {name: ratio(total[name], total["lists"]) for name in _PER_LIST}
        found["hit_rate"] = ratio(total["hits"], total["wanted"])
        if part in self.coverage:
            found["coverage"] = np.array([np.mean(self.coverage[part])])
        else:
            del found["novelty"]
        if self.has_revenue:
            found["revenue"] = ratio(total["revenue"], total["lists"])
        return {name: found[name] for name in (*RANK_METRICS, "revenue") if name in found}

    def calibration(self) -> dict[str, Any]:
        filled, right = self.places
        listed, wanted = self.mix / np.maximum(self.mix.sum(axis=1, keepdims=True), 1)
        return {
            "places": (right / np.maximum(filled, 1)).tolist(),
            "popularity": [
                {"group": group, "listed": float(listed[code]), "wanted": float(wanted[code])}
                for code, group in enumerate(GROUPS["popularity"])
            ],
        }


def lists_of(recommender: Recommender, window: Window, threads: int | None) -> Iterator[Indices]:
    """What `recommend` would give the window's users, under the whole data set's indices."""
    whole, trained = window.data.ids, recommender.data.ids
    users, _ = by_user(window.judged("rank"))
    renumbered = np.append(whole.items.index(trained.items.ids), np.int32(NONE))
    ids = whole.users[users]
    people = People(trained.users.index(ids))
    if isinstance(window.fold, Replay) and "history" in recommender.abilities:
        people = People(people.stored, users, _fresh(recommender, window.data, window.fold))
    request = ListRequest(people, window.rules, ids=ids)
    for lists in recommender.engine.recommend(request, lambda result: result.listed.lists, threads):
        missing = window.rules.k - lists.items.shape[1]
        yield np.pad(renumbered[lists.items], [(0, 0), (0, missing)], constant_values=NONE)


def _fresh(recommender: Recommender, data: Dataset, fold: Replay) -> Fresh:
    """The rows that come with the requests, under the recommender's indices of items."""
    items, logs = recommender.data.ids.items.index(data.ids.items.ids), {}
    for name, given in fold.given.items():
        if name in recommender.data.signals.interactions:
            rows = data.signals.interactions[name].keep(given)
            logs[name] = lines_of(rows) | {"item": items[rows.item]}
    return recommender.engine.histories.fresh(logs, data.signals.n_users, {}, {})


def _is_of_users(part: Slice) -> bool:
    """Coverage and novelty describe whole lists, so they have no value for some of a user's items."""
    return part.by in ("all", "history")


def _sums(unit: Indices, is_hit: Mask, hits: Mask, relevant: Counts, novelty: Values) -> Values:
    """`unit` and `is_hit` are by pair, the rest by list. A list's measures are shared among its hits."""
    n_hits = hits.sum(axis=1)
    scoring = np.flatnonzero(n_hits)
    measures = [measure(hits[scoring], relevant[scoring]) for measure in metrics.LIST_MEASURES.values()]
    of_hits = [(values / n_hits[scoring]).repeat(n_hits[scoring]) for values in measures]
    of_pairs = [(values / relevant).repeat(relevant) for values in (novelty, 1)]
    columns = [by_bucket(unit[is_hit], values) for values in (*of_hits, None)]
    return np.column_stack(columns + [by_bucket(unit, values) for values in (*of_pairs, None)])
