"""The roles `position` and `session`."""

import polars as pl

import borrow
from borrow import Dataset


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
