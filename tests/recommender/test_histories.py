import live_shop
import polars as pl
import pytest
from live_shop import BOOKS, FRIENDS, LOG, USERS, events, share_on_shelf, shop
from planted import starred, tastes
from polars.testing import assert_frame_equal

import borrow

OF_GROUP_2 = {
    "purchases": (events("new", ["i2", "i8", "i14"]), {"history": [{"item": f"i{n}"} for n in (2, 8, 14)]}),
    "views": (
        events("new", ["i2", "i8"], "view"),
        {"history": [{"item": f"i{n}", "signal": "view"} for n in (2, 8)]},
    ),
    "books": (
        borrow.Events(pl.DataFrame({"user": "new", "item": ["b2", "b8"]}), domain="books"),
        {"history": [{"item": f"b{n}", "signal": "books"} for n in (2, 8)]},
    ),
    "attributes": (
        borrow.UserAttributes(pl.DataFrame({"user": ["new"], "club": ["c2"]})),
        {"attributes": {"Club": "c2"}},
    ),
    "links": (
        {"friends": pl.DataFrame({"user": "new", "neighbour": ["u2", "u8", "u20"]})},
        {"links": ["u2", "u8", "u20"]},
    ),
}


@pytest.mark.parametrize("signal", OF_GROUP_2)
def test_any_one_signal_serves_a_new_user_alike_as_a_table_and_as_a_request(signal):
    tables, request = OF_GROUP_2[signal]
    lists, answer = shop().recommend(history=tables), shop().requests.recommend(**request)
    assert set(lists["user"]) == {"new"}
    assert set(lists["source"]) == {answer["source"]} == {"personal"}
    assert share_on_shelf(lists, 2) >= 0.8
    assert [(each["item"], each["score"]) for each in answer["items"]] == lists.select("item", "score").rows()


def test_a_stored_history_under_a_new_name_gives_the_same_list():
    data = borrow.Dataset.from_log(
        LOG,
        target="purchase",
        books=borrow.Events(BOOKS, domain="books"),
        people=borrow.UserAttributes(USERS),
    )
    model = borrow.fit(data, effort="quick")
    twins = [rows.with_columns(user="twin " + pl.col("user")) for rows in (LOG, BOOKS, USERS)]
    served = model.recommend(history=dict(zip([None, "books", "people"], twins, strict=True)))
    assert_frame_equal(served.drop("user"), model.recommend().drop("user"))


def test_what_the_model_already_holds_counts_once():
    tables = {None: LOG, "people": USERS, "friends": FRIENDS}
    assert_frame_equal(shop().recommend(history=tables), shop().recommend())


def test_fresh_events_go_on_top_and_leave_the_model_as_it_was():
    before = shop().recommend(["u1", "u2"])
    bought = before["item"][0]
    after = shop().recommend(["u1", "u2"], k=200, history=events("u1", [bought]))
    had = LOG.filter(user="u1", behaviour="purchase")["item"]
    assert set(after.filter(user="u1")["item"]) == set(live_shop.ITEMS["item"]) - {bought, *had}
    assert_frame_equal(after.filter(user="u2").head(10), before.filter(user="u2"))
    assert_frame_equal(shop().recommend(["u1", "u2"]), before)


def test_a_user_is_seen_from_their_own_last_event_whoever_else_is_in_the_batch():
    def visits(user, day):
        return pl.concat([events(user, ["i2"], "view", day - 30), events(user, ["i3"], "view", day)])

    lists = shop().recommend(history=pl.concat([visits("soon", 140), visits("late", 400)]))
    assert_frame_equal(lists.filter(user="soon").drop("user"), lists.filter(user="late").drop("user"))


def test_a_return_in_a_history_cancels_the_purchase():
    item = LOG.filter(user="u1", behaviour="purchase")["item"][0]
    returned = events("u1", [item]).with_columns(quantity=-1)
    assert item not in shop().recommend("u1", k=200)["item"]
    assert item in shop().recommend(k=200, history=returned)["item"]


def test_unknown_items_and_signals_are_counted_and_reported():
    rows = pl.concat(
        [events("new", ["i2", "gone", "lost"]), events("new", ["i2"], "wish"), events("other", ["gone"])]
    )
    history = shop().read_history(rows)
    assert history.unknown_items == 3
    assert shop().recommend(history=history, k=1)["source"].to_list() == ["personal", "fallback"]
    with pytest.warns(UserWarning, match="3 rows of the history|'wish' was left out") as notes:
        shop().recommend(history=rows)
    assert len(notes) == 2
    assert shop().requests.recommend(history=[{"item": "gone"}, {"item": "i2"}])["unknown_items"] == 1


def test_a_history_of_no_known_signal_or_of_another_model_is_refused():
    with pytest.raises(borrow.DataError, match="no signal 'veiw'; did you mean 'view'"):
        shop().recommend(history=events("new", ["i2"], "veiw"))
    other = borrow.fit(borrow.Dataset.from_log(tastes(3)), "popular")
    with pytest.raises(borrow.SettingError, match="another model"):
        shop().recommend(history=other.read_history(tastes(1)))


@pytest.fixture(scope="module")
def rater():
    return borrow.fit(borrow.Dataset.from_log(starred(tastes(10, loyalty=0.5))), "biases")


def test_a_fresh_rating_takes_the_place_of_the_stored_one(rater):
    own = starred(tastes(10, loyalty=0.5)).filter(user="u1")
    pairs = pl.DataFrame({"user": ["u1", "new"], "item": "i5"})
    history = pl.concat([own, own.with_columns(user=pl.lit("new"))]).with_columns(rating=5)
    again, newcomer = rater.predict(pairs, history=history)["prediction"]
    assert again == newcomer > rater.predict(pairs)["prediction"][0]


@pytest.mark.parametrize(("columns", "message"), [({"rating": 10}, "off the scale"), ({}, "rating")])
def test_a_rating_that_is_off_the_scale_or_missing_is_refused(rater, columns, message):
    pairs = pl.DataFrame({"user": ["new"], "item": "i5"})
    with pytest.raises(borrow.DataError, match=message):
        rater.predict(pairs, history=pairs.with_columns(**columns))
    with pytest.raises(borrow.DataError, match=message):
        rater.requests.predict([{"item": "i5"}], history=[{"item": "i5", **columns}])


def test_a_new_user_is_served_from_the_words_of_their_reviews():
    def reviews(rows):
        words = pl.format("topic{}", pl.col("user").str.slice(1).cast(pl.Int64) % 6)
        return rows.with_columns(item=pl.lit("manual"), rating=4, text=words).unique()

    data = borrow.Dataset(
        borrow.Events(tastes(5)), notes=borrow.Ratings(reviews(tastes(1)), domain="manuals")
    )
    written = pl.DataFrame({"user": ["new"], "item": "manual", "rating": 4, "text": "topic3"})
    assert share_on_shelf(borrow.fit(data, effort="quick").recommend(history={"notes": written}), 3) >= 0.8
