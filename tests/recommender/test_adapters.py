"""A history means the same as a frame, as records and over HTTP."""

import polars as pl
import pytest
from live_shop import stamped
from planted import log_of, starred, tastes
from served import client_of

import borrow


def served(model, folder):
    model.save(folder / "model.borrow")
    return model, client_of(folder / "model.borrow")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    log = stamped(
        log_of(purchase=tastes(6, users=120, items=60), add_to_cart=tastes(6, users=120, items=60, seed=1))
    )
    log = log.with_columns(pl.col("item").str.slice(1).cast(pl.Int64))
    model = borrow.fit(borrow.Dataset.from_log(log, target="purchase"), effort="quick", threads=1)
    return served(model, tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="module", params=[stamped, pl.DataFrame.clone], ids=["timed", "untimed"])
def stars(request, tmp_path_factory):
    rows = request.param(starred(tastes(12, users=120, items=60, loyalty=0.5)))
    model = borrow.fit(borrow.Dataset.from_log(rows), task="rate", effort="quick", threads=1)
    return served(model, tmp_path_factory.mktemp("stars"))


def frame_of(user, history):
    return pl.DataFrame(history).with_columns(user=pl.lit(user)).rename({"signal": "event"}, strict=False)


def listed(shop, user, history):
    model, client = shop
    lists = model.recommend(history=frame_of(user, history)).select("item", "score").rows()
    over_http = client.post("/recommend", json={"user": user, "history": history}).json()
    for answer in (model.requests.recommend(user, history=history), over_http):
        assert [(each["item"], each["score"]) for each in answer["items"]] == lists
    return lists


def predicted(stars, user, *history):
    (model, client), pairs = stars, [{"user": user, "item": f"i{number}"} for number in range(4)]
    ratings = model.predict(pl.DataFrame(pairs), history=frame_of(user, history))["prediction"].to_list()
    over_http = client.post("/predict", json={"pairs": pairs, "history": history}).json()
    for answer in (model.requests.predict(pairs, history=history), over_http):
        assert [each["prediction"] for each in answer["predictions"]] == ratings
    return ratings


PLAIN = {"item": [2, 9], "signal": ["purchase", "add_to_cart"], "timestamp": [1_707_523_200, 1_709_596_800]}


def rows_of(**columns):
    return pl.DataFrame(PLAIN | columns).to_dicts()


@pytest.mark.parametrize("user", ["new", "u1"])
@pytest.mark.parametrize(
    "spelling",
    [
        {"timestamp": [20240210, 20240305]},
        {"timestamp": ["10 Feb 2024", "2024-03-05T01:00:00+01:00"]},
        {"timestamp": [2460350.5, 2460374.5]},
        {"item": ["2.0", "9"]},
        {"signal": [" Purchase", "Add to cart"]},
    ],
    ids=str,
)
def test_a_spelling_changes_no_list(shop, user, spelling):
    assert listed(shop, user, rows_of(**spelling)) == listed(shop, user, rows_of())


def test_a_whole_float_is_an_id_in_records_as_in_a_frame(shop):
    recommend = shop[0].requests.recommend
    assert recommend(history=rows_of(item=[2.0, 9.0])) == recommend(history=rows_of())


def test_a_row_without_a_time_is_now(shop):
    now, early = shop[0].data.signals.end + 1, 1_700_000_000
    gap, filled = (rows_of(signal=["purchase"] * 2, timestamp=[early, last]) for last in (None, now))
    assert listed(shop, "new", gap) == listed(shop, "new", filled)


@pytest.mark.parametrize("user", ["new", "u1"])
@pytest.mark.parametrize(("first", "second"), [(1, 5), (5, 1)])
def test_a_second_rating_replaces_the_first(stars, user, first, second):
    one, two = ({"item": "i2", "rating": rating} for rating in (first, second))
    assert predicted(stars, user, one, two) == predicted(stars, user, two) != predicted(stars, user, one)


def test_of_two_dated_ratings_the_later_stands(stars):
    early, late = ({"item": "i2", "rating": n, "timestamp": 1_710_000_000 + n} for n in (1, 5))
    assert predicted(stars, "new", late, early) == predicted(stars, "new", late)


@pytest.mark.parametrize("rating", [0, -1, 7])
def test_a_rating_off_the_scale_is_refused(stars, rating):
    (model, client), pairs, history = (
        stars,
        [{"user": "new", "item": "i1"}],
        [{"item": "i2", "rating": rating}],
    )
    with pytest.raises(borrow.DataError, match="off the scale"):
        model.predict(pl.DataFrame(pairs), history=frame_of("new", history))
    with pytest.raises(borrow.DataError, match="off the scale"):
        model.requests.predict(pairs, history=history)
    refused = client.post("/predict", json={"pairs": pairs, "history": history})
    assert (refused.status_code, "off the scale" in refused.text) == (422, True)
