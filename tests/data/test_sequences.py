"""The roles `position` and `session`."""

import numpy as np
import polars as pl
import pytest
from data.test_aligning import read_apart

import borrow
from borrow import Dataset
from borrow.data.aligning import joined


def read(**columns):
    return Dataset.from_log(pl.DataFrame(columns))


def steps(data, user, rows=None):
    """A user's (position, item), in order."""
    rows = data.signals.target.of_users(data.ids.users.index(pl.Series([user]))) if rows is None else rows
    return sorted(zip(rows.position.tolist(), data.ids.items[rows.item], strict=True))


def test_a_pairs_rows_sort_by_position():
    data = read(user=["a"] * 3, item=["x"] * 3, step=[2**60 + 1, 5, 2**60])
    assert data.signals.target.position.tolist() == [5, 2**60, 2**60 + 1]


def test_an_order_number_is_a_position_only_if_users_share_its_values():
    rows = {"user": list("aabb"), "item": list("xyxy")}
    assert read(**rows, order_number=[1, 2, 1, 1]).reading.roles["position"] == "order_number"
    for ids in ([1001, 1002, 1003, 1003], ["A1", "A2", "A1", "A3"]):
        assert read(**rows, order_number=ids).reading.roles.keys() == {"user", "item", "order"}
    both = read(**rows, order_number=[1, 2, 1, 1], order_id=[7, 8, 9, 9]).reading.roles
    assert (both["order"], both["position"]) == ("order_id", "order_number")


def test_a_step_of_words_is_no_position():
    assert "position" not in read(user=["a"], item=["x"], step=["checkout"]).reading.roles


def test_without_users_a_session_is_a_visitor():
    assert sorted(read(session_id=list("sst"), item=list("xyx")).ids.users.ids) == ["s", "t"]
    named = Dataset.from_log(pl.DataFrame({"trip": ["s"], "item": ["x"]}), columns={"session": "trip"})
    assert named.ids.users.ids.to_list() == ["s"]


def test_guests_are_grouped_by_session():
    data = read(user=["a", None, None, None], session=list("sttu"), item=list("xxyx"))
    assert (data.signals.n_guests, len(set(data.signals.target.session))) == (2, 3)


def test_a_history_carries_positions_and_sessions():
    data = read(user=list("aabb"), item=list("xyyz"), position=[1, 2, 1, 2], session=list("sstt"))
    model = borrow.fit(data, "popular")
    history = pl.DataFrame({"user": "c", "item": ["z", "x"], "position": [8, 3], "session": "s"})
    rows = model.read_history(history).fresh.rows["target"]
    assert steps(data, "c", rows) == [(3, "x"), (8, "z")]
    assert set(rows.session) < set(data.signals.target.session)
    assert model.recommend(["c"], history=history)["item"].to_list() == ["y"]


@pytest.fixture(scope="module")
def model():
    return borrow.fit(read(user=list("aaabb"), item=list("xyzyw"), position=[1, 2, 3, 1, 2]), "popular")


STORED = [(1, "x"), (2, "y"), (3, "z")]


@pytest.mark.parametrize(
    ("items", "positions", "added"),
    [
        ("wx", [4, 9], [(4, "w"), (9, "x")]),
        ("yzw", [2, 3, 4], [(4, "w")]),
        ("xwx", [1, 2, 3], [(4, "x"), (5, "w"), (6, "x")]),
        ("wxy", [None, None, 7], [(7, "y"), (8, "w"), (8, "x")]),
    ],
    ids=["later", "overlap", "restart", "gaps"],
)
def test_new_rows_follow_the_stored_ones_and_a_retry_adds_none(model, items, positions, added):
    rows = pl.DataFrame({"user": "a", "item": list(items), "position": positions})
    updated = model.update(rows)
    assert steps(updated.data, "a") == STORED + added
    assert steps(updated.update(rows).data, "a") == STORED + added
    assert steps(model.requests.update(rows.to_dicts()).data, "a") == STORED + added


def test_times_and_positions_stand_for_each_other(model):
    rows = pl.DataFrame({"user": "a", "item": ["x", "w"], "timestamp": [2 * 10**9, 10**9]})
    updated = model.update(borrow.Events(rows, columns={"position": None}))
    assert steps(updated.data, "a") == [*STORED, (4, "w"), (5, "x")]
    timed = borrow.fit(rows, "popular")
    history = timed.read_history(pl.DataFrame({"user": "b", "item": ["x", "w"], "position": [3, 70]}))
    fresh = history.fresh.rows["target"]
    assert timed.data.ids.items[fresh.item[fresh.time.argsort()]].to_list() == ["x", "w"]
    assert np.ptp(fresh.time) == 1


def test_a_return_cancels_an_earlier_position_and_counts_once():
    rows = pl.DataFrame({"user": "a", "item": list("xyxx"), "step": [1, 2, 3, 4], "qty": [1, 1, -1, 1]})
    fitted = borrow.fit(rows, "popular")
    assert steps(fitted.data, "a") == [(2, "y"), (4, "x")]
    more = pl.concat([rows, rows[1].with_columns(step=pl.lit(5, pl.Int64))])
    assert steps(fitted.update(more).data, "a") == [(2, "y"), (4, "x"), (5, "y")]


def test_the_rating_at_the_last_position_stands():
    data = read(user=["a"] * 2, item=["x"] * 2, rating=[5, 2], position=[1, 2])
    assert data.signals.target.pairs.rating.tolist() == [2]


def test_an_event_names_its_visitor_by_its_session():
    fitted = borrow.fit(read(session_id=list("sst"), item=list("xyx")), "popular")
    assert "u" in fitted.requests.update([{"session": "u", "item": "x"}]).data.ids.users.ids


def test_positions_and_sessions_are_saved_and_summarised(tmp_path):
    data = read(user=list("aaa"), item=list("xyz"), position=[1, 1, 2], session=["s", "s", None])
    borrow.fit(data, "popular").save(tmp_path / "m.borrow")
    loaded = borrow.load(tmp_path / "m.borrow").data
    assert steps(loaded, "a") == [(1, "x"), (1, "y"), (2, "z")]
    assert loaded.summary()["target"].items() >= {"steps": 2, "sessions": 1}.items()


def test_the_default_split_holds_out_the_last_step_and_cuts_other_signals():
    log = pl.DataFrame(
        {
            "user": list("aaabaa"),
            "item": list("xyzxyw"),
            "position": [1, 3, 3, 1, 2, 4],
            "event": ["buy"] * 4 + ["view"] * 2,
        }
    )
    data = Dataset.from_log(log, "buy")
    (fold,) = borrow.Split().divide(data.signals)
    assert steps(data, "a", data.signals.target.keep(fold.test)) == [(3, "y"), (3, "z")]
    assert steps(data, "a", data.signals.interactions["view"].keep(fold.train["view"])) == [(2, "y")]


def test_parts_that_were_read_apart_keep_their_positions():
    parts = [pl.DataFrame({"user": user, "item": ["x", "y"], "step": [2, 1]}) for user in "ab"]
    data = joined(read_apart(parts, None, {}))
    assert steps(data, "b") == [(1, "y"), (2, "x")]
