from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from data.contents import random_log

from borrow.data.dataset import Dataset
from borrow.data.splits import Split
from borrow.data.tables import Events, Ratings
from borrow.datasets.shop import generate_shop
from borrow.errors import BorrowError

BY_PAIR = ["leave-one-out", "random", "k-fold", "cold-users", "cold-items"]
KINDS = ["time", "leave-last-out", *BY_PAIR]


@pytest.fixture(scope="module")
def small_shop():
    return generate_shop(users=200, items=80)


@pytest.fixture(scope="module")
def data(small_shop):
    return small_shop.dataset()


def day(number):
    return datetime(2025, 1, number)


def table(columns, *rows):
    return pl.DataFrame(list(rows), schema=columns.split(), orient="row")


def pairs(data, name, rows=None):
    """The (user, item) ids of a signal's rows, guests' left out."""
    signal = data.signals.interactions[name]
    named = signal.user < data.signals.n_known_users
    chosen = named if rows is None else named & rows
    return sorted(zip(data.ids.users[signal.user[chosen]], data.ids.items[signal.item[chosen]], strict=True))


def only_fold(data, split, **options):
    (fold,) = split.divide(data.signals, **options)
    return fold.training_data(data), pairs(data, data.signals.target_name, fold.test)


def test_the_default_follows_the_data(small_shop):
    events = small_shop.events.with_columns(part=pl.lit("train"))
    kinds = [
        Split().kind_for(Dataset.from_log(log, "purchase", columns).signals)
        for log, columns in [(events, None), (events.drop("timestamp"), None), (events, {"split": "part"})]
    ]
    assert kinds == ["time", "random", "column"]


def test_windows_follow_one_another_to_the_end_and_cut_every_signal(data):
    signals, folds = data.signals, list(Split().divide(data.signals))
    assert len(folds) == 3
    for fold in folds:
        for rows in fold.training_data(data).signals.interactions.values():
            assert 0 < rows.time.max() < fold.start <= signals.target.time[fold.test].min()
    later = (signals.target.time >= folds[0].start) & (signals.target.user < signals.n_known_users)
    assert (np.sum([fold.test for fold in folds], axis=0) == later).all()


@pytest.mark.parametrize("cut", ["2025-01-03", date(2025, 1, 3), "2025-01-03T01:00+01:00"])
def test_a_window_holds_its_start_and_not_its_end(cut):
    log = table("user item timestamp", *(("ann", f"on {n}", day(n)) for n in range(1, 8)))
    train, test = only_fold(Dataset(Events(log)), Split(cut=cut, horizon="2d"))
    assert sorted(train.ids.items.ids) == ["on 1", "on 2"]
    assert test == [("ann", "on 3"), ("ann", "on 4")]


def test_a_return_after_the_cut_has_not_yet_cancelled_its_purchase():
    log = table(
        "user item timestamp quantity",
        ("ann", "tea", day(1), 1),
        ("ann", "jam", day(2), 1),
        ("ann", "tea", day(5), -1),
        ("ann", "mug", day(6), 1),
    )
    train, _ = only_fold(Dataset(Events(log)), Split(cut="2025-01-04"))
    assert pairs(train, "target") == [("ann", "jam"), ("ann", "tea")]


def test_the_last_order_is_held_out_whole_and_its_user_is_cut_there():
    orders = table(
        "user item timestamp order",
        ("ann", "tea", day(1), "a"),
        ("ann", "jam", day(4), "b"),
        ("ann", "tea", day(5), "b"),
        ("bo", "jam", day(7), "c"),
    )
    views = table(
        "user item timestamp", ("ann", "jam", day(3)), ("ann", "mug", day(4)), ("bo", "mug", day(9))
    )
    train, test = only_fold(Dataset(Events(orders), views=Events(views)), Split("leave-last-out"))
    assert test == [("ann", "jam"), ("ann", "tea")]
    assert pairs(train, "target") == [("ann", "tea"), ("bo", "jam")]
    assert pairs(train, "views") == [("ann", "jam"), ("bo", "mug")]


@pytest.mark.parametrize("kind", BY_PAIR)
def test_no_repeated_pair_and_no_review_of_it_is_on_both_sides(data, kind):
    assert len(data.signals.target.pairs) < len(data.signals.target)
    for fold in Split(kind).divide(data.signals):
        held = set(pairs(data, "purchase", fold.test))
        assert held & set(pairs(data, "reviews"))
        for name in ("purchase", "reviews"):
            assert not held & set(pairs(data, name, fold.train[name]))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", KINDS)
def test_on_any_log_a_held_out_row_is_a_known_users_and_is_tested_once_and_never_trained_on(kind, seed):
    signals = Dataset.from_log(random_log(seed, n=400), "shop/buy").signals
    folds = list(Split(kind).divide(signals, seed))
    assert np.sum([fold.test for fold in folds], axis=0).max() == 1
    for fold in folds:
        assert not (fold.test & fold.train[signals.target_name]).any()
        assert (signals.target.user[fold.test] < signals.n_known_users).all()


def test_each_kind_holds_out_what_it_says(data):
    target, everything = data.signals.target, pairs(data, "purchase")
    folds = list(Split(folds=4).divide(data.signals))
    assert sorted(pair for fold in folds for pair in pairs(data, "purchase", fold.test)) == everything

    _, test = only_fold(data, Split("random", share=0.3))
    assert len(set(test)) / len(set(everything)) == pytest.approx(0.3, abs=0.02)

    train, test = only_fold(data, Split("leave-one-out"))
    assert len(set(test)) == len(dict(test)) == (np.diff(target.pairs.indptr)[:200] > 1).sum()

    train, test = only_fold(data, Split("cold-users"))
    assert not dict(test).keys() & dict(pairs(train, "purchase")).keys()
    assert dict(test).keys() & dict(pairs(train, "view")).keys()

    train, test = only_fold(data, Split("cold-items"))
    cold = train.ids.items.index(pl.Series([item for _, item in test]))
    assert cold.min() >= 0
    assert not any(np.isin(rows.item, cold).any() for rows in train.signals.in_catalogue.values())


@pytest.mark.parametrize(
    ("timed", "rated", "discovery", "left"),
    [
        (True, False, False, ["before", "other"]),
        (True, False, True, ["other"]),
        (False, False, False, ["after", "before", "other"]),
        (False, True, False, ["other"]),
    ],
)
def test_which_events_on_a_held_out_pair_stay(timed, rated, discovery, left):
    target = table(
        "user item timestamp rating part",
        ("ann", "before", day(5), 1, "test"),
        ("ann", "after", day(5), 3, "test"),
        ("ann", "other", day(8), 5, "train"),
    )
    views = table(
        "user item timestamp", ("ann", "before", day(4)), ("ann", "after", day(5)), ("ann", "other", day(9))
    )
    if not timed:
        target, views = target.drop("timestamp"), views.drop("timestamp")
    kind, target = (Ratings, target) if rated else (Events, target.drop("rating"))
    data = Dataset(kind(target, columns={"split": "part"}), views=Events(views))
    train, _ = only_fold(data, Split(), discovery=discovery)
    assert [item for _, item in pairs(train, "views")] == left


def test_a_split_column_that_runs_by_time_cuts_the_other_signals_too():
    target = table(
        "user item timestamp part", ("ann", "tea", day(1), "train"), ("ann", "jam", day(5), "test")
    )
    views = table("user item timestamp", ("bo", "tea", day(2)), ("bo", "jam", day(6)))
    train, test = only_fold(Dataset(Events(target, columns={"split": "part"}), views=Events(views)), Split())
    assert (test, pairs(train, "views")) == ([("ann", "jam")], [("bo", "tea")])


def test_an_untimed_like_goes_with_its_later_rating():
    stars = table("user item rating timestamp", ("ann", "tea", 4, day(1)), ("ann", "jam", 1, day(5)))
    likes = table("user item rating", ("ann", "jam", 0), ("bo", "jam", 1))
    train, _ = only_fold(Dataset(Ratings(stars), likes=Ratings(likes)), Split(cut="2025-01-03"))
    assert pairs(train, "likes") == [("bo", "jam")]


@pytest.mark.parametrize("kind", KINDS)
def test_every_column_stays_with_its_row(kind):
    number = np.random.default_rng(0).permutation(600)[:400]
    log = pl.DataFrame(
        {"user": number // 20, "item": number % 20, "rating": number + 1, "weight": number + 2}
    )
    log = log.with_columns(
        timestamp=pl.from_epoch(10**9 + pl.Series(number % 97) * 1000 + number),
        text=pl.col("rating").cast(str),
    )
    data = Dataset(
        Ratings(log.drop("weight")),
        plays=Events(log.drop("rating", "text").with_columns(pl.col("user") + 30)),
    )
    train = next(Split(kind).divide(data.signals)).training_data(data)
    for name, first_user in [("target", 0), ("plays", 30)]:
        rows = train.signals.interactions[name]
        number = ((train.ids.users[rows.user] - first_user) * 20 + train.ids.items[rows.item]).to_numpy()
        assert 0 < len(rows) <= 400
        assert (rows.time == 10**9 + number % 97 * 1000 + number).all()
        if name == "plays":
            assert (rows.weight == number + 2).all()
        else:
            assert (rows.rating == number + 1).all()
            assert rows.text.to_list() == list(map(str, number + 1))


@pytest.mark.parametrize("kind", KINDS)
def test_the_seed_decides_and_the_order_of_rows_does_not(small_shop, kind):
    def held(events, seed):
        data = Dataset.from_log(events, "purchase")
        return pairs(data, "purchase", next(Split(kind).divide(data.signals, seed)).test)

    assert held(small_shop.events, 1) == held(small_shop.events.reverse(), 1)
    assert (held(small_shop.events, 1) != held(small_shop.events, 2)) == (kind in BY_PAIR)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "randon"}, "did you mean 'random'"),
        ({"kind": "random", "horizon": "7d"}, "takes no horizon"),
        ({"kind": "column"}, "no split column"),
        ({"cut": "last week"}, "not a date"),
        ({"cut": "2020-01-01"}, "nothing to train on: 'purchase' runs from 2025-01-06"),
        ({"cut": "2030-01-01"}, "starts after the data ends"),
        ({"horizon": "90d"}, "nothing to train on"),
        ({"horizon": "soon"}, "not a length of time"),
        ({"windows": 0}, "windows is 0"),
        ({"folds": 1}, "folds is 1"),
        ({"share": 1.0}, "between 0 and 1"),
    ],
)
def test_a_split_that_cannot_work_says_why(data, options, message):
    with pytest.raises(BorrowError, match=message):
        list(Split(**options).divide(data.signals))


def test_a_split_by_time_needs_times(small_shop):
    with pytest.raises(BorrowError, match="needs timestamps"):
        Split("time").kind_for(Dataset.from_log(small_shop.events.drop("timestamp"), "purchase").signals)


@pytest.mark.parametrize("split", [Split(), Split(horizon="7d"), Split(cut="2025-06-01", windows=2)])
def test_a_row_dated_a_year_ahead_moves_no_window(small_shop, split):
    log = small_shop.events
    stray = log.filter(behaviour="purchase").drop_nulls("user").tail(1)
    spoilt = pl.concat([log, stray.with_columns(pl.col("timestamp").dt.offset_by("1y"))])
    clean, found = (
        [(fold.name, fold.test.sum()) for fold in split.divide(Dataset.from_log(rows, "purchase").signals)]
        for rows in (log, spoilt)
    )
    assert found == clean


@pytest.mark.parametrize(("grain", "periods"), [("1d", 5), ("1w", 8), ("1w", 26), ("1mo", 7), ("1q", 2)])
def test_windows_on_coarse_times_hold_equally_many_whole_periods(grain, periods):
    times = pl.datetime_range(day(1), datetime(2027, 1, 1), grain, eager=True)[:periods]
    log = pl.DataFrame({"timestamp": times}).join(pl.DataFrame({"user": range(50)}), how="cross")
    signals = Dataset(Events(log.with_row_index("item"))).signals
    folds = list(Split().divide(signals))
    assert len(folds) == min(3, periods // 2)
    assert len({fold.test.sum() for fold in folds}) == 1
    assert folds[0].train["target"].sum() >= len(log) / 2
    assert folds[0].train["target"].sum() + sum(fold.test.sum() for fold in folds) == len(log)
