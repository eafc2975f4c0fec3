"""Training rows that are held out to learn from and to validate on. They must look like later use."""

from dataclasses import dataclass, replace

import numpy as np

from borrow.arrays import Indices, Mask, Offsets, SparseRows, Times, found_in
from borrow.data.signals import Signals
from borrow.models.queries import Exclude, Queries

COMMON_REPEATS = 0.1
"""The share of target events that are repeats from which lists allow them by default."""

_LATE_SHARE = 0.1
_OWN_LATE_SHARE = 0.15
_MOST_HELD = 0.2
_MOST_TRACED = 0.8
_COLD_SHARES = (0.02, 0.5)


@dataclass(frozen=True, eq=False)
class Holdout:
    train: Signals
    """What is left, with every index unchanged."""
    truth: SparseRows
    """For each user, the held-out target items that they liked."""
    users: dict[Exclude, Indices]
    """Whose held-out items are a fair test of each rule."""
    time: int | None
    """The instant from which histories are seen."""
    kept: dict[str, Mask]
    """The rows that are left, of the signals that lost any."""
    cut: int | None = None
    """The instant at which everyone's rows were cut, if they were."""

    def queries(self, users: Indices) -> Queries:
        return replace(Queries.of(self.train, users), time=self.time)


def repeat_share(data: Signals) -> float:
    """The share of known users' target events that are repeats; in the later half, if there are times."""
    rows = data.target
    if rows.rating is not None:
        return 0.0
    named = slice(0, rows.indptr[data.n_known_users])
    again = np.diff(rows.pair_key[named], prepend=-1) == 0
    if rows.time is not None and len(again):
        time = rows.time[named]
        # Two lines written at one instant are one purchase, and early on nobody has had time to repeat.
        counted = ~(again & (np.diff(time, prepend=0) == 0)) & (time >= np.median(time))
        again = again[counted]
    return float(again.mean()) if len(again) else 0.0


def default_exclude(data: Signals) -> Exclude:
    return exclude_for(repeat_share(data))


def exclude_for(repeats: float) -> Exclude:
    return "none" if repeats >= COMMON_REPEATS else "target"


def cut_instants(data: Signals, count: int) -> list[int]:
    """The ends of up to `count` consecutive windows, latest first, then the start of the earliest.

    Empty if the target has no times, or too few distinct ones to cut.
    """
    time = data.target.time
    if time is None or not (n_named := data.target.indptr[data.n_known_users]):
        return []
    named = time[:n_named]
    bounds = np.unique(np.quantile(named, 1 - _LATE_SHARE * np.arange(1, count + 1), method="higher"))
    starts = [int(bound) for bound in bounds[::-1] if bound > named.min()]
    return [int(named.max()) + 1, *starts] if starts else []


def hold_out_after(data: Signals, cut: int, end: int) -> Holdout:
    """Cut every signal at one instant, and hold out the target's rows from then until `end`."""
    return replace(_cut(data, cut, end, cut), cut=cut)


def hold_out_own_latest(data: Signals, most_users: int, rng: np.random.Generator) -> Holdout:
    """Cut each of some users' signals where the last part of their own target history begins."""
    rows = data.target
    assert rows.time is not None
    assert data.end is not None
    lengths = np.diff(rows.indptr)
    users = rng.permutation(np.flatnonzero(lengths[: data.n_known_users] > 2))[:most_users]
    in_time_order = rows.time[np.lexsort((rows.time, rows.user))]
    cuts = np.full(data.n_users, data.end + 1)
    cuts[users] = in_time_order[
        rows.indptr[users + 1] - np.ceil(_OWN_LATE_SHARE * lengths[users]).astype(int)
    ]
    return _cut(data, cuts, data.end + 1, data.end)


def rows_before(data: Signals, cuts: Times | int) -> dict[str, Mask]:
    """The rows from before one instant, or before each user's own. An undated rating follows its purchase."""
    kept = {
        name: rows.time < (cuts if isinstance(cuts, int) else cuts[rows.user])
        for name, rows in data.interactions.items()
        if rows.time is not None
    }
    for name, rows in data.in_catalogue.items():
        if rows.time is None and rows.rating is not None:
            kept[name] = ~found_in(data.target.pair_key[~kept[data.target_name]], rows.pair_key)
    return kept


def _cut(data: Signals, cuts: Times | int, end: int, seen_from: int) -> Holdout:
    assert data.target.time is not None
    kept = rows_before(data, cuts)
    truth = _truth(data, ~kept[data.target_name] & (data.target.time < end))
    train = data.keep(kept)
    served = (np.diff(truth.indptr) > 0) & train.described_users
    users = np.flatnonzero(served[: data.n_known_users]).astype(np.int32)
    return Holdout(train, truth, {"none": users, "target": users, "all": users}, seen_from, kept)


def hold_out_at_random(
    data: Signals, shares: dict[Exclude, float], most_users: int, cold_share: float, rng: np.random.Generator
) -> Holdout:
    """Hold out one target row of each of some users, who are shared out among the rules.

    Under `none` earlier purchases of the item stay, under `target` only its other signals, and under `all`
    nothing. About `cold_share` of them lose their whole target history, as if they were known from other
    signals alone.
    """
    target = data.target
    liked = target.liked(target.high_rating)
    able = (np.diff(liked.indptr) > 0) & ((np.diff(target.indptr) > 1) | data.known_from_signals)
    # Held out of very short histories all at once, the rows would leave nothing like the whole data behind.
    most_users = min(most_users, int(_MOST_HELD * len(target)))
    users = rng.permutation(np.flatnonzero(able[: data.n_known_users]))[:most_users].astype(np.int32)
    row = liked.indptr[users] + rng.integers(np.diff(liked.indptr)[users])
    keys = liked.pair_key[row]
    rules = list(shares)
    rule_of = rng.choice(len(rules), len(users), p=np.divide(list(shares.values()), sum(shares.values())))

    def under(*wanted: Exclude) -> Mask:
        return np.isin(rule_of, [rules.index(rule) for rule in wanted if rule in rules])

    held = np.zeros(len(target), np.bool_)
    held[np.searchsorted(target.pair_key, keys, side="right") - 1] = True
    cold = np.zeros(data.n_users, np.bool_)
    cold[users] = data.known_from_signals[users] & (
        rng.random(len(users)) < np.clip(cold_share, *_COLD_SHARES)
    )
    held |= cold[target.user]
    kept = {data.target_name: ~(held | found_in(np.sort(keys[under("target", "all")]), target.pair_key))}
    unseen = np.zeros(data.n_users, np.bool_)
    unseen[users] = under("all") | (rng.random(len(users)) < _excess_of_traces(data, keys))
    traceless = target.pair_key[held & unseen[target.user]]
    for name, rows in data.in_catalogue.items():
        if name != data.target_name:
            # A rating or review of an item gives its purchase away; a view of it is fair evidence.
            gone = target.pair_key[held] if rows.rating is not None else traceless
            kept[name] = ~found_in(gone, rows.pair_key)
    by_rule = {rule: users[under(rule)] for rule in rules}
    return Holdout(data.keep(kept), _truth(data, held), by_rule, data.end, kept)


def hold_out(data: Signals, rule: Exclude, most_users: int, rng: np.random.Generator) -> Holdout:
    """The latest window if the target has times, and else one row a user."""
    if instants := cut_instants(data, 1):
        return hold_out_after(data, instants[1], instants[0])
    cold, known = count_cold(data)
    return hold_out_at_random(data, {rule: 1.0}, most_users, cold / max(known, 1), rng)


def _excess_of_traces(data: Signals, keys: Offsets) -> float:
    """The share of held-out pairs to hide from every signal, so that some always come out of the blue.

    Exports often write a cart for every purchase. Without exceptions a model would learn nothing about the
    items that fill the rest of a list.
    """
    others = [rows for rows in data.in_catalogue.values() if rows is not data.target and rows.rating is None]
    traced = np.sum(np.any([found_in(rows.pair_key, keys) for rows in others], axis=0))
    return float(1 - _MOST_TRACED * len(keys) / max(traced, 1))


def count_cold(data: Signals) -> tuple[int, int]:
    """How many users are known from other signals alone, and how many from them at all."""
    known = data.known_from_signals[: data.n_known_users]
    cold = known & (np.diff(data.target.indptr[: data.n_known_users + 1]) == 0)
    return int(cold.sum()), int(known.sum())


def _truth(data: Signals, held: Mask) -> SparseRows:
    return data.target.keep(held).liked(data.target.high_rating).pairs.matrix()
