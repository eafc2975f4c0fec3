"""The rules by which tables become signals."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import polars as pl
import pytest
from data.contents import contents, notes_of, rows_of

from borrow.data.dataset import Dataset
from borrow.data.reading import Conventions
from borrow.data.tables import Events, ItemAttributes, ItemLinks, Ratings, UserAttributes, UserLinks
from borrow.errors import DataError


def table(header, *rows):
    return pl.DataFrame(rows, schema=header.split(), orient="row")


SHOP = table(
    "userId sku event ts",
    ("ann", 1, "Purchase ", 10),
    ("ann", 2, "view", 5),
    ("bo", 2, "PURCHASE", 20),
    ("bo", 2, "view", 15),
    ("cy", 3, "cart", None),
)


def test_a_log_becomes_a_target_and_signals_by_name():
    data = Dataset.from_log(SHOP, "purchase")
    assert list(data.signals.interactions) == ["purchase", "cart", "view"]
    assert rows_of(data, "time") == [("ann", 1, 10), ("bo", 2, 20)]
    assert data.signals.interactions["cart"].time is None
    assert data.reading.roles == {"user": "userId", "item": "sku", "timestamp": "ts", "behaviour": "event"}
    assert repr(data).splitlines()[:2] == [
        "Dataset of 3 users and 3 items",
        "  purchase (target): 2 events, 2 users, 2 items",
    ]


def test_every_form_of_input_gives_the_same_data(tmp_path):
    log = SHOP.with_columns(pl.col("sku").cast(pl.String))
    log.write_csv(tmp_path / "log.csv")
    log.write_parquet(tmp_path / "log.parquet")
    log.write_ndjson(tmp_path / "log.jsonl")
    frames = [log.lazy(), log.to_arrow(), log.to_pandas(), log.to_pandas().astype(object), log.reverse()]
    frames += [
        log.to_pandas().set_index("userId"),
        log.to_pandas().convert_dtypes(),
        log.cast({"userId": pl.Categorical}),
    ]
    for source in (*frames, *tmp_path.iterdir()):
        assert contents(Dataset.from_log(source, "purchase")) == contents(Dataset.from_log(log, "purchase"))


def test_a_pandas_column_of_numbers_and_text():
    frame = pd.DataFrame({"user": [17850.0, np.nan], "item": [22423, "85123A"]})
    assert rows_of(Dataset.from_log(frame)) == [(17850, "22423"), (None, "85123A")]


def test_repeats_count_once_for_each_order():
    lines = [
        ("ann", "tea", "A", 2, 7),
        ("ann", "tea", "A", 3, 6),
        ("ann", "tea", "B", 1, 9),
        ("bo", "tea", "A", 1, 6),
    ]
    log = table("user item order weight time", *lines, ("bo", "tea", None, 4, 8), ("bo", "tea", None, 4, 8))
    data = Dataset.from_log(log)
    assert rows_of(data, "time", "weight") == [
        ("ann", "tea", 6, 5),
        ("ann", "tea", 9, 1),
        ("bo", "tea", 6, 1),
        ("bo", "tea", 8, 4),
        ("bo", "tea", 8, 4),
    ]
    assert notes_of(data) == {"merged": 1}
    assert Dataset.from_log(log.drop("order")).signals.target.pairs.count.tolist() == [3, 3]


def test_merged_weights_stay_finite():
    data = Dataset.from_log(table("user item order weight", *[("ann", "tea", 1, 3e38)] * 2))
    assert data.signals.target.weight.tolist() == [np.finfo(np.float32).max]


def test_of_repeated_ratings_all_stay_and_the_latest_stands():
    data = Dataset.from_log(table("user item rating time order", ("a", "x", 1, 9, 1), ("a", "x", 5, 2, 1)))
    assert len(data.signals.target) == 2
    assert data.signals.target.pairs.rating.tolist() == [1]


def test_guests_are_one_user_an_order_or_a_row():
    lines = [("ann", "a", 1), (None, "a", 2), (None, "b", 2), (None, "a", 3), (None, "a", None)]
    data = Dataset.from_log(table("user item order", *lines))
    assert sorted(np.diff(data.signals.target.indptr)[1:]) == [1, 1, 2]
    assert (data.summary()["target"]["rows"], notes_of(data)) == (1, {"guests": 4})
    assert Dataset.from_log(table("user item order", *lines).drop("order")).signals.n_guests == 4


RETURNS = table(
    "user item quantity time",
    ("ann", "tea", 2, 1),
    ("ann", "tea", 3, 2),
    ("ann", "tea", -4, 5),
    ("ann", "tea", 7, 6),
    ("bo", "jam", -1, 1),
    ("bo", "jam", 1, 2),
    ("cy", "pot", 1, 3),
    ("cy", "pot", -1, 3),
    ("di", "mug", -1, 4),
)


def test_a_return_cancels_the_latest_earlier_purchases():
    data = Dataset.from_log(RETURNS)
    assert rows_of(data, "time", "weight") == [
        ("ann", "tea", 1, 1),
        ("ann", "tea", 6, 7),
        ("bo", "jam", 2, 1),
    ]
    assert (sorted(data.ids.users.ids), sorted(data.ids.items.ids)) == (["ann", "bo"], ["jam", "tea"])
    assert notes_of(data) == {"returns": 4}
    assert rows_of(Dataset.from_log(RETURNS.drop("time")), "weight") == [
        ("ann", "tea", 2),
        ("ann", "tea", 3),
        ("ann", "tea", 3),
    ]


@pytest.mark.parametrize("instant", [2, 3, 5, 6, 9])
def test_a_return_counts_only_from_its_own_time(instant):
    past = Dataset.from_log(RETURNS.filter(pl.col("time") < instant))
    assert contents(Dataset.from_log(RETURNS).before(instant)) == contents(past)


def test_returns_may_be_a_behaviour_of_their_own():
    log = RETURNS.with_columns(
        event=pl.when(pl.col("quantity") < 0).then(pl.lit("refund")).otherwise(pl.lit("buy"))
    )
    data = Dataset.from_log(log, "buy")
    assert data.signals.kinds == {"refund": "negative"}
    assert rows_of(data, "weight") == rows_of(Dataset.from_log(RETURNS), "weight")


def test_whatever_is_left_out_or_filled_in_is_counted():
    log = table(
        "user item event weight time",
        ("ann", "tea", "buy", 1, 5),
        ("Ann", "tea", "buy", None, None),
        ("ann", None, "buy", 1, 5),
        ("ann", "jam", None, 1, 5),
        ("ann", "jam", "buy", 0, 5),
        ("ann", "POST", "buy", 1, 5),
    )
    data = Dataset.from_log(log, where="item != 'POST' OR item IS NULL")
    assert rows_of(data, "weight", "time") == [("Ann", "tea", 1, 5), ("ann", "tea", 1, 5)]
    once = ["where", "no-behaviour", "no-item", "zero-weight", "no-weight", "no-time"]
    assert notes_of(data) == dict.fromkeys(once, 1) | {"letter-case": 2}


@pytest.mark.parametrize(
    "where",
    [
        "item = '007'",
        "sku LIKE '0%'",
        '"Unit price" > 9.5',
        "timestamp < '2024-02-01'",
        "action = 'buy' AND qty = 2",
    ],
)
def test_where_sees_typed_columns_by_name_or_role(tmp_path, where):
    lines = ["user;SKU;Unit price;date;qty;Action", "a;007;10,5;13.01.2024;2;Buy", "b;7;9;13.02.2024;1;Buy"]
    (tmp_path / "log.csv").write_text("\n".join(lines))
    assert rows_of(Dataset.from_log(tmp_path / "log.csv", where=where)) == [("a", "007")]


def test_rows_without_a_rating_are_events():
    log = table(
        "domain user item rating text",
        ("films", "a", 7, 4.0, " fine "),
        ("films", "a", 8, None, None),
        ("books", "a", 7, None, None),
        ("music", "a", 7, 1.0, None),
    )
    data = Dataset.from_log(log, "films")
    assert data.signals.kinds == {"books": "domains", "films-unrated": "events", "music": "domains"}
    assert rows_of(data, "rating", "text") == [("a", 7, 4, "fine")]
    assert data.signals.interactions["books"].rating is None
    assert data.signals.interactions["music"].text is None
    assert {name: len(items) for name, items in data.ids.domains.items()} == {"books": 1, "music": 1}


def test_likes_and_dislikes_in_words():
    data = Dataset.from_log(table("user item rating", ("a", 1, "Like"), ("a", 2, "dislike")))
    assert rows_of(data, "rating") == [("a", 1, 1), ("a", 2, 0)]


def test_a_zero_that_may_mean_unrated_is_asked_about():
    def read(ratings, zero=None):
        log = pl.DataFrame({"user": 1, "item": range(len(ratings)), "rating": ratings})
        return Dataset.from_log(log, conventions=Conventions(zero=zero))

    apart = [0] * 40 + [1, 6, 7, 7, 8, 8, 8, 9]
    with pytest.raises(DataError, match="--zero unrated or --zero rating"):
        read(apart)
    assert [len(read(apart, zero).signals.target) for zero in ("rating", "unrated")] == [48, 8]
    for scale in ([0] * 40 + [1] * 5, [0] * 40 + [1] * 15 + [2] * 8 + [3] * 4):
        assert len(read(scale).signals.target) == len(scale)


def test_behaviours_in_several_domains():
    log = table("domain event user item", ("film", "buy", 1, 7), ("film", "see", 1, 8), ("book", "buy", 1, 7))
    data = Dataset.from_log(log, "Film/buy")
    assert data.signals.kinds == {"book/buy": "domains", "film/see": "events"}
    assert data.reading.domain == "film"
    assert Dataset.from_log(log, "see").signals.target_name == "film/see"
    with pytest.raises(DataError, match="fits several signals"):
        Dataset.from_log(log, "buy")


def test_a_split_is_read_only_when_named():
    log = table("user item split", (1, 1, "train"), (1, 2, "Test"))
    assert Dataset.from_log(log).signals.target.held_out is None
    for split in (log["split"], pl.Series([False, True]), pl.Series([0.0, 1.0])):
        data = Dataset.from_log(log.with_columns(split=split), columns={"split": "split"})
        assert rows_of(data, "held_out") == [(1, 1, False), (1, 2, True)]


@pytest.fixture
def everything():
    return Dataset(
        Events(table("Kunde item", ("ann", "tea"), ("bo", "jam")), columns={"user": "Kunde"}, domain="food"),
        views=Events(table("Kunde item", ("ann", "tea"), ("cy", "pot")), domain="Food"),
        books=Ratings(table("user item stars", ("x1", "tea", 5)), domain="books"),
        catalogue=ItemAttributes(table("item colour", ("mug", "red"), ("tea", "green"))),
        people=UserAttributes(table("id age", ("ann", 30))),
        alike=ItemLinks(
            table("item neighbour weight", ("tea", "lid", 2), ("tea", "lid", 3), ("tea", None, 1))
        ),
        friends=UserLinks(table("user friend", ("ann", "di"))),
    )


def test_every_kind_of_table(everything):
    signals, ids = everything.signals, everything.ids
    signals.check()
    assert sorted(ids.items.ids) == ["jam", "lid", "mug", "pot", "tea"]
    assert sorted(ids.users.ids) == ["ann", "bo", "cy", "di", "x1"]
    assert list(ids.domains) == ["books"]
    links = signals.links["alike"].neighbours.take(ids.items.index(pl.Series(["tea"])))
    assert (ids.items[links.indices].to_list(), links.values.tolist()) == (["lid"], [3])


def test_the_summary_gives_overlaps_and_names_strangers(everything):
    summary = json.loads(json.dumps(everything.summary()))
    assert summary["target"]["history"] == {"min": 1, "median": 1, "p90": 1, "max": 1}
    views = summary["signals"]["views"]
    assert [views[f"shared_{unit}"] for unit in ("users", "items", "pairs")] == [1, 1, 1]
    assert summary["signals"]["catalogue"]["columns"] == {"colour": "text"}
    (stranger,) = [note["text"] for note in summary["notes"] if note["kind"] == "no-overlap"]
    assert all(word in stranger for word in ("books", "'x1'", "'ann'"))


def test_the_reading_holds_no_paths_or_ids(tmp_path):
    table("user item", ("ann", "tea"), ("Ann", "tea")).write_csv(tmp_path / "log.csv")
    saved = json.dumps(asdict(Dataset.from_log(tmp_path / "log.csv").reading))
    assert "log.csv" in saved
    assert tmp_path.name not in saved
    assert "ann" not in saved


def test_without_keeps_users_and_catalogue(everything):
    bare = everything.without(everything.signals.kinds)
    assert (bare.signals.kinds, bare.ids.domains) == ({}, {})
    assert contents(bare.signals.target) == contents(everything.signals.target)
    assert bare.ids.items is everything.ids.items


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (
            lambda: Dataset.from_log(SHOP),
            "name the target with --target; choose from 'cart', 'purchase', 'view'",
        ),
        (lambda: Dataset.from_log(SHOP, "purchases"), "did you mean 'purchase'"),
        (lambda: Dataset.from_log(SHOP.drop("event"), "purchase"), "no behaviour or domain column"),
        (
            lambda: Dataset.from_log(SHOP, columns={"user": "usrId"}),
            "no column 'usrId'.*did you mean 'userId'",
        ),
        (lambda: Dataset.from_log(SHOP, columns={"user": "9" * 5000}), "no column '999"),
        (lambda: Dataset.from_log(SHOP, columns={"usr": "userId"}), "no column role 'usr'"),
        (lambda: Dataset.from_log(SHOP, columns={"user": "sku", "item": 2}), "two roles"),
        (lambda: Dataset.from_log(SHOP.clear()), "no rows"),
        (lambda: Dataset.from_log(SHOP, "view", where="ts > 99"), "no row meets"),
        (lambda: Dataset.from_log(SHOP, "view", where="price > 1"), "names no column"),
        (lambda: Dataset.from_log(SHOP, "view", where="ts >"), "cannot be applied"),
        (lambda: Dataset.from_log(SHOP, "view", where="ts"), "cannot be applied"),
        (lambda: Dataset.from_log(SHOP, "view", cart=Events(SHOP)), "already a signal called 'cart'"),
        (lambda: Dataset.from_log(SHOP, "view", more=SHOP), "wrap it"),
        (lambda: Dataset.from_log(RETURNS[-1]), "nothing is left of the target"),
        (lambda: Dataset.from_log([1, 2]), "a list is not a table"),
        (lambda: Dataset(SHOP), "wrap it"),
        (lambda: Dataset(Events(SHOP)), "several values.*from_log"),
        (lambda: Dataset(Ratings(SHOP)), "no rating column"),
        (lambda: Dataset.from_log(SHOP, "view").without(["view"]), "is the target"),
        (lambda: Dataset.from_log(SHOP, "view").without(["carts"]), "did you mean 'cart'"),
        (lambda: Dataset.from_log(SHOP, "view").keep({"view": np.ones(9, bool)}), "wrong length"),
    ],
)
def test_a_mistake_is_named_with_its_fix(attempt, message):
    with pytest.raises(DataError, match=message):
        attempt()


@pytest.mark.parametrize("copies", [1, 400])
def test_categories_are_read_as_their_text_is(copies):
    users = ["7.0", "7", None, "ann"] * copies
    text = pl.DataFrame({"user": users, "item": [f"i{at % 5}" for at in range(len(users))]})
    expected = Dataset.from_log(text.with_columns(pl.col("user").replace("7.0", "7")))
    for kind in (pl.Categorical, pl.Enum(["unused", "ann", "7", "7.0"])):
        data = Dataset.from_log(text.cast({"user": kind}))
        assert data.ids.users.ids.equals(expected.ids.users.ids)
        assert data.signals.target.pair_key.tolist() == expected.signals.target.pair_key.tolist()
