import gc
import json
import weakref
from contextlib import suppress
from datetime import UTC, date, datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from live_shop import shop
from planted import starred, tastes

import borrow
from borrow.data.ids import IdMap, Lookup
from borrow.data.parsing.timestamps import seconds, seconds_of


def test_requests_give_the_frames_lists_in_plain_values():
    rules = {"k": 5, "exclude": "none", "max_per": {"shelf": 3}}
    answers = shop().requests.recommend_many(["u1", "stranger", "u1"], borrow.Rules(**rules))
    for user, answer in zip(["u1", "stranger", "u1"], answers, strict=True):
        lists = shop().recommend(user, **rules)
        assert (
            json.loads(json.dumps(answer))["items"]
            == lists.select("item", "title", "score", "is_repeat").to_dicts()
        )
        assert answer == shop().requests.recommend(user, borrow.Rules(**rules))
    assert [each["item"] for each in shop().requests.recommend()["items"]] == shop().recommend(
        anonymous=True
    )["item"].to_list()


@settings(max_examples=30, deadline=None)
@given(st.lists(st.text("017.,e\u0301é ", max_size=5) | st.integers(0, 1_100), max_size=5), st.booleans())
def test_a_lookup_answers_as_the_id_map_does(asked, as_text):
    known = IdMap.of(pl.Series(["7", "007", "1,000", "é", "1.7", ""] if as_text else [7, 0, 1_000]))
    expected = known.index(pl.Series(list(map(str, asked)), dtype=pl.String))
    assert Lookup(known).index(asked).tolist() == expected.tolist()


@pytest.mark.parametrize(
    "when",
    [
        *(1_709_596_800, 1_709_596_800.5, 1.7095968e12, 1_709_596_800_000_000, "1709596800", 2460374.5),
        *(20240305, "20240305", 202403050000, 20240305000000, "2024-03-05T01:00:00+01:00", "5 March 2024"),
        *(date(2024, 3, 5), datetime(2024, 3, 5), datetime(2024, 3, 5, tzinfo=UTC)),
    ],
)
def test_a_time_is_the_same_in_a_record_and_in_a_column(when):
    assert seconds_of([when, None], None) == seconds(pl.Series([when, None]), None).to_list()
    assert seconds_of([when], None) == [1_709_596_800]


def test_a_compact_date_may_stand_beside_epoch_seconds_but_not_in_a_run_of_counts():
    assert seconds_of([20240305, 1_709_596_800, "2024-03-05"], None) == [1_709_596_800] * 3
    for counts in ([5, 20240305], [20240305, 30_000_000]):
        assert seconds_of(counts, None) == counts


@settings(max_examples=100, deadline=None)
@given(st.integers(0, 19).flatmap(lambda digits: st.lists(st.integers(0, 9 * 10**digits // 10), min_size=1)))
def test_the_quick_way_for_records_agrees_with_a_column(counts):
    with suppress(borrow.DataError):
        assert seconds_of(counts, None) == seconds(pl.Series(counts), None).to_list()


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"user": 1.5}, "give an id"),
        ({"user": "\ud800"}, "valid text"),
        ({"history": "events.csv"}, "list of dicts"),
        ({"history": [{}]}, "the item is None"),
        ({"history": [{"item": "i1", "itme": 1}]}, "no field 'itme'"),
        ({"history": [{"item": "i1", "signal": "wish"}]}, "no signal 'wish'"),
        ({"history": [{"item": "i1", "timestamp": "soon"}]}, "cannot be read"),
        ({"history": [{"item": "i1", "weight": float("nan")}]}, "finite"),
        ({"attributes": {"age": 3}}, "no attribute 'age'"),
        ({"rules": borrow.Rules(allow="items.csv")}, "list of ids"),
    ],
)
def test_a_bad_request_names_its_fix(request_, message):
    with pytest.raises(borrow.BorrowError, match=message):
        shop().requests.recommend(**request_)


def test_a_model_that_has_served_is_freed_without_the_collector():
    model = borrow.fit(borrow.Dataset.from_log(tastes(3)), "ease")
    model.requests.warm()
    engine = weakref.ref(model.engine)
    gc.disable()
    try:
        del model
        assert engine() is None
    finally:
        gc.enable()


def test_pairs_of_several_domains_are_each_predicted_on_their_own_scale():
    books = starred(tastes(8, loyalty=0.5, prefix="b")).with_columns(pl.col("rating") * 20)
    data = borrow.Dataset(
        borrow.Ratings(starred(tastes(8, loyalty=0.5))), books=borrow.Ratings(books, domain="books")
    )
    model = borrow.fit(data, "cmf", rank=4, rounds=3)
    pairs = pl.DataFrame({"user": "u1", "item": ["i1", "b1", "i1"], "domain": [None, "Books", "books"]})
    predicted = model.predict(pairs)
    assert predicted["source"].to_list() == ["personal", "personal", "fallback"]
    assert predicted["prediction"][0] <= 5 < 20 <= predicted["prediction"][1]
    assert model.requests.predict(pairs.to_dicts())["predictions"] == predicted.drop("domain").to_dicts()
    with pytest.raises(borrow.DataError, match=r"not 'books'.*cmf or dml-a"):
        borrow.fit(data, "biases").predict(pairs)
