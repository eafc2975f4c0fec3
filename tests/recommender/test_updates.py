from pathlib import Path

import numpy as np
import polars as pl
import pytest
from live_shop import DAY, ITEMS, LOG, START, events, share_on_shelf, shop
from planted import starred, tastes
from polars.testing import assert_frame_equal

import borrow


def counted(rows, **options):
    return borrow.fit(borrow.Dataset.from_log(rows, **options), "popular")


def contents(model):
    """The target's rows under their ids, with the size of each row's order."""
    rows, ids = model.data.signals.target, model.data.ids
    users = [*ids.users.ids, *[None] * model.data.signals.n_guests]
    columns = {"user": [users[user] for user in rows.user], "item": ids.items[rows.item]}
    columns |= {
        name: column
        for name in ("time", "weight", "rating", "order")
        if (column := getattr(rows, name)) is not None
    }
    frame = pl.DataFrame(columns)
    return frame.with_columns(pl.col("^order$").len().over("user", "order") if "order" in frame else []).sort(
        pl.all()
    )


def till_roll(seed):
    """Orders with repeated lines, guests and returns."""
    random, size = np.random.default_rng(seed), 400
    order = np.sort(random.integers(150, size=size))
    user = random.integers(9, size=150)[order]
    quantity = random.integers(1, 4, size=size) * np.where(random.random(150)[order] < 0.25, -1, 1)
    rows = pl.DataFrame(
        {"user": user, "item": random.integers(12, size=size), "order": order, "quantity": quantity}
    )
    return rows.with_columns(pl.col("user").replace(0, None), timestamp=START + 3_600 * order)


@pytest.mark.parametrize("seed", range(4))
def test_overlapping_exports_add_up_to_one_reading_of_the_whole_log(seed, tmp_path):
    rows = till_roll(seed)
    model = counted(rows.filter(pl.col("order") < 60))
    for first, last in [(40, 90), (70, 120), (0, 100), (110, 150)]:
        model.save(tmp_path / "model")
        model = borrow.load(tmp_path / "model").update(rows.filter(pl.col("order").is_between(first, last)))
    assert_frame_equal(contents(model), contents(counted(rows)))


def test_without_timestamps_the_same_file_counts_once_in_any_order_or_format(tmp_path):
    fitted, batch = tastes(3), tastes(2, seed=1)
    once = counted(fitted).update(batch)
    assert once.last_update.rows == {"target": len(batch)}
    batch.reverse().write_csv(tmp_path / "again.csv")
    for again in (tmp_path / "again.csv", fitted):
        twice = once.update(again)
        assert not twice.last_update.changed
        assert twice.last_update.repeated_rows in (len(batch), len(fitted))
        assert_frame_equal(contents(twice), contents(counted(pl.concat([fitted, batch]))))


def test_a_new_rating_replaces_the_old_and_two_equal_events_at_one_instant_stay_two():
    rows = starred(tastes(3, loyalty=0.5))
    rated = borrow.fit(borrow.Dataset.from_log(rows), "biases")
    changed = rated.update(rows.head(1).with_columns(rating=3))
    assert contents(changed).filter(rating=3).select("user", "item").rows() == [rows.row(0)[:2]]
    assert len(contents(changed)) == len(contents(rated))
    once = events("ann", ["tea"])
    assert len(contents(counted(once).update(pl.concat([once] * 2)))) == 2


def row(user="ann", item="tea", **columns):
    return pl.DataFrame({"user": [user], "item": [item], **columns})


@pytest.mark.parametrize("fitted", [{}, {"timestamp": START}], ids=["untimed", "timed"])
def test_the_latest_rating_without_a_time_stands(fitted):
    rows = pl.concat([row("bo", "tea", rating=1, **fitted), row("bo", "jam", rating=5, **fitted)])
    model = borrow.fit(borrow.Dataset.from_log(rows), "biases")
    for rating, is_new in [(5, True), (1, True), (5, True), (5, False)]:
        model = model.update(borrow.Ratings(row(rating=rating), columns={"timestamp": None}))
        assert contents(model).filter(user="ann")["rating"].to_list() == [rating]
        assert model.last_update.changed == is_new


@pytest.mark.parametrize("user", ["ann", None], ids=["known", "guest"])
@pytest.mark.parametrize("when", [{}, {"timestamp": START}], ids=["untimed", "timed"])
def test_the_same_purchase_counts_under_each_new_order_id_and_under_no_old_one(user, when, tmp_path):
    def orders(*ids):
        return pl.concat(row(user, order=id_, **when).cast({"user": pl.String}) for id_ in ids)

    model = counted(pl.concat([orders("A1"), row("bo", "jam", order="B", **when)]))
    for ids, total in [(["A2"], 2), (["A2"], 2), (["A3"], 3), (["A1", "A3", "A4"], 4)]:
        model.save(tmp_path / "model")
        model = borrow.load(tmp_path / "model").update(orders(*ids))
        assert len(contents(model).filter(item="tea")) == total


@pytest.mark.parametrize("when", [{}, {"timestamp": START}], ids=["untimed", "timed"])
def test_a_returned_order_stays_returned_and_a_new_one_counts(when):
    def lines(*given):
        return pl.concat(row(item=item, order=id_, quantity=count, **when) for item, id_, count in given)

    returned = ("tea", "A1", 1), ("tea", "C1", -1)
    fitted = pl.concat([lines(("jam", "A0", 1), *returned), row("bo", order="B", quantity=1, **when)])
    model = counted(fitted).update(lines(*returned, ("tea", "A2", 3)))
    assert contents(model).filter(user="ann", item="tea")["weight"].to_list() == [3]


def test_requests_count_under_each_order_id():
    model = counted(row(order="A1", timestamp=START))
    for order, total in [("A1", 1), ("A2", 2), ("A3", 3), ("A2", 3)]:
        model = model.requests.update([{"user": "ann", "item": "tea", "order": order, "timestamp": START}])
        assert len(contents(model)) == total


@pytest.mark.parametrize("when", [{}, {"timestamp": START}], ids=["untimed", "timed"])
def test_each_request_counts_unless_it_repeats_a_key(when, tmp_path):
    model, event = counted(row("bo", **when)), [{"user": "ann", "item": "tea"}]
    for key, total in [(None, 1), (None, 2), ("a", 3), ("b", 4), ("a", 4)]:
        model.requests.update(event, key=key).save(tmp_path / "model")
        model = borrow.load(tmp_path / "model")
        assert len(contents(model).filter(user="ann")) == total
    with pytest.raises(borrow.DataError, match="used for another update"):
        model.requests.update([{"user": "ann", "item": "jam"}], key="a")


def test_a_key_tells_a_new_table_from_an_equal_old_one():
    model = counted(row())
    assert "give a key" in model.update(row()).last_update.notes[0]
    assert len(contents(model.update(row(), key="monday").update(row(), key="monday"))) == 2


def test_a_purchase_that_recurs_after_another_counts_and_a_replayed_export_does_not(tmp_path):
    export = pl.concat(row("bo", f"item-{n}") for n in range(10))
    model = counted(row("cy"))
    for table in (export, row(), row(item="jam"), row(), row(), export):
        model.update(table).save(tmp_path / "model", overwrite=True)
        model = borrow.load(tmp_path / "model")
    assert sorted(contents(model).filter(user="ann")["item"]) == ["jam", "tea", "tea"]
    assert len(contents(model).filter(user="bo")) == 10


def test_a_forgotten_user_starts_again_while_the_others_rows_stay_held():
    both = pl.concat([row("ann"), row("bo")])
    model = counted(row("cy")).update(both).update(forget="ann").update(both)
    assert contents(model)["user"].to_list() == ["ann", "bo", "cy"]


@pytest.mark.parametrize("form", [lambda rows: rows, borrow.Dataset.from_log], ids=["table", "dataset"])
@pytest.mark.parametrize("role", ["behaviour", "timestamp", "order", "weight"])
def test_a_table_that_lacks_a_role_of_the_fit_is_refused_unless_it_says_so(role, form):
    new = row(behaviour="buy", timestamp=START, order="A2", weight=1)
    old = new.with_columns(user=pl.lit("bo"))
    model = counted(pl.concat([old, old.with_columns(behaviour=pl.lit("view"))]), target="buy")
    renamed = new.rename({role: "other"})
    with pytest.raises(borrow.DataError, match=f"no {role} column, and the fit had one"):
        model.update(form(renamed))
    for column in ("other", None):
        assert model.update(borrow.Events(renamed, columns={role: column})).last_update.rows == {"buy": 1}


def test_a_table_given_under_its_signals_name_needs_no_behaviour():
    views = events("u1", ["i1"]).drop("behaviour")
    assert shop().update({"view": views}).last_update.rows == {"view": 1}
    with pytest.raises(borrow.DataError, match=r"--column view\.timestamp="):
        shop().update({"view": views.drop("timestamp")})


def test_a_misdated_row_is_noted_and_does_not_move_the_time_of_untimed_ones():
    model = counted(LOG, target="purchase").update(events("u1", ["i1"], day=500))
    assert "1 row dated far after" in model.last_update.notes[0]
    later = model.requests.update([{"user": "new", "item": "i1"}])
    assert contents(later).filter(user="new")["time"].to_list() == [LOG["timestamp"].max() + 1]
    assert later.last_update.notes == ()


@pytest.mark.parametrize("rating", [0, -1, 7])
def test_a_rating_off_the_scale_is_refused(rating):
    model = borrow.fit(
        borrow.Dataset.from_log(tastes(1).with_columns(rating=pl.int_range(pl.len()) % 5 + 1)), "biases"
    )
    with pytest.raises(borrow.DataError, match="off the scale"):
        model.update(row(rating=rating))


def test_ids_keep_their_type_until_one_does_not_fit_it():
    model = counted(pl.DataFrame({"user": [1, 2], "item": [7, 8]}))
    assert model.update(pl.DataFrame({"user": ["3"], "item": ["7"]})).recommend().schema["user"] == pl.Int64
    mixed = model.update(pl.DataFrame({"user": ["3"], "item": ["007"]}))
    assert set(mixed.recommend(1)["item"]) == {"8", "007"}


def test_the_columns_of_the_fit_are_found_again():
    rows = pl.DataFrame({"Kunde": ["a", "b"], "Ware": ["x", "y"], "quantity": [-1, 2]})
    model = counted(rows, columns={"user": "Kunde", "item": "Ware", "weight": None})
    assert len(contents(model.update(rows.head(1)))) == 3


def test_new_users_and_items_are_served_and_trends_move():
    fans = pl.concat(events(f"u{user}", ["hit"], day=100) for user in range(2, 200, 6))
    model = shop().update(pl.concat([fans, events("new", ["i3", "i9"])]))
    assert (model.last_update.new_users, model.last_update.new_items) == (1, 1)
    assert share_on_shelf(model.recommend("new", deny=["hit"]), 3) >= 0.8
    others = model.recommend([f"u{user}" for user in range(200, 300, 6)], k=20)
    assert others.filter(item="hit").height >= 15
    assert "hit" not in model.recommend("u1", k=5)["item"]
    assert model.recommend(anonymous=True)["item"][0] == model.recommend("stranger")["item"][0] == "hit"
    assert share_on_shelf(model.recommend(history=events("newer", ["hit"])), 2) >= 0.8
    assert "hit" not in shop().data.ids.items.ids


def test_an_item_with_only_attributes_is_ranked_for_those_who_like_its_kind():
    new = pl.DataFrame({"item": ["n1", "n4"], "shelf": ["s1", "s4"]})
    model = shop().update(borrow.ItemAttributes(new))
    assert model.recommend(["u1", "u4"], k=1, allow=["n1", "n4"])["item"].to_list() == ["n1", "n4"]
    assert share_on_shelf(model.similar("n4", kind="alike"), 4) == 1


def test_changed_attributes_replace_only_the_values_that_are_given():
    model = shop().update(
        {"items": pl.DataFrame({"item": ["i1", "i2"], "stock": [0, 2], "colour": ["red", None]})}
    )
    assert model.last_update.redescribed_items == 1
    assert model.recommend(anonymous=True, item_where="stock = 0 AND colour = 'red'")["title"].to_list() == [
        "Thing1"
    ]
    assert not shop().update(borrow.ItemAttributes(ITEMS)).last_update.changed
    with pytest.raises(borrow.DataError, match="'stock' holds numbers, not 'plenty'"):
        shop().requests.update(items=[{"item": "i1", "stock": "plenty"}])


def test_a_vector_stays_a_vector():
    items = borrow.ItemAttributes(pl.DataFrame({"item": ["tea"], "embedding": [[0.5, 1.5]]}))
    model = counted(row(), items=items).requests.update(items=[{"item": "jam", "embedding": "[2.5, 0.25]"}])
    assert model.data.signals.attributes["items"].table["embedding"].to_list() == [[0.5, 1.5], [2.5, 0.25]]


def test_new_users_attributes_links_and_other_domains_are_kept(tmp_path):
    tables = {
        "people": pl.DataFrame({"user": ["joiner"], "club": ["c4"]}),
        "friends": pl.DataFrame({"user": "friend", "neighbour": ["u5", "u11"]}),
        "books": pl.DataFrame({"user": ["reader", "u3", "u9", "u15"], "item": "sequel"}),
    }
    shop().update(tables).save(tmp_path / "model")
    model = borrow.load(tmp_path / "model")
    for user, group in (("joiner", 4), ("friend", 5), ("reader", 3)):
        assert share_on_shelf(model.recommend(user), group) >= 0.8


def test_a_forgotten_user_leaves_nothing_behind_and_the_others_keep_their_lists(tmp_path):
    shop().update(events("u7", ["i1"]), forget=["u7"]).save(tmp_path / "model")
    model = borrow.load(tmp_path / "model")
    before, after = shop().data.signals, model.data.signals
    assert "u7" not in model.data.ids.users.ids
    assert len(after.interactions["view"]) == len(LOG.filter(pl.col("user") != "u7", behaviour="view"))
    assert len(after.attributes["people"].table) == 299
    assert (
        len(after.links["friends"].neighbours.indices) == len(before.links["friends"].neighbours.indices) - 6
    )
    assert set(model.recommend("u7")["source"]) == {"fallback"}
    kept = model.recommend().join(shop().recommend(), on=["user", "item"], how="semi")
    assert len(kept) > 0.95 * 2_990
    friends = {"friends": pl.DataFrame({"user": "new", "neighbour": ["u2", "u8"]})}
    assert share_on_shelf(model.recommend(history=friends), 2) >= 0.8


def test_a_user_to_forget_must_be_there_unless_the_forgetting_is_a_retry():
    model = counted(tastes(2)).update(forget="u1", key="ticket 7")
    for forget in ("u1", ["u2", "uu3"]):
        with pytest.raises(borrow.DataError, match="has no user 'u"):
            model.update(forget=forget)
    assert not model.update(forget="u1", key="ticket 7").last_update.changed
    assert model.update(forget=["u1", "u2"], missing_ok=True).last_update.forgotten_users == 1
    with pytest.raises(borrow.DataError, match="used for another update"):
        model.update(forget="u2", key="ticket 7")


def test_it_says_when_a_refit_is_due(tmp_path):
    model = counted(tastes(10))
    for seed, is_due in [(1, False), (2, True)]:
        model.update(tastes(1, seed=seed)).save(tmp_path / "model")
        model = borrow.load(tmp_path / "model")
        assert (model.refit_due is not None) == is_due
    assert "rows have changed by 2" in model.refit_due


def test_an_update_may_not_empty_the_target():
    with pytest.raises(borrow.DataError, match="no row of the target"):
        counted(events("ann", ["tea"])).update(forget="ann")


def test_a_request_updates_as_a_table_does():
    row = {"user": "new", "item": "i3", "signal": "view", "timestamp": START + 101 * DAY}
    by_request = shop().requests.update([row], users=[{"user": "new", "club": "c3"}], forget=["u1"])
    tables = [
        events("new", ["i3"], "view"),
        borrow.UserAttributes(pl.DataFrame({"user": ["new"], "club": "c3"})),
    ]
    assert_frame_equal(by_request.recommend(), shop().update(tables, forget="u1").recommend())


def test_a_model_of_format_1_takes_an_update(tmp_path):
    old = borrow.load(Path(__file__).parents[1] / "formats/1/auto.borrow")
    item, target = old.data.ids.items.ids[0], old.data.signals.target_name
    rating = {"rating": float(old.data.signals.target.rating.max())}
    rows = [{"user": "new", "item": each, "signal": target, **rating} for each in (item, "novelty")]
    old.requests.update(rows).save(tmp_path / "model")
    assert set(borrow.load(tmp_path / "model").recommend("new")["source"]) == {"personal"}


@pytest.mark.parametrize("form", [lambda rows: rows.to_pandas(), borrow.Events, borrow.Dataset.from_log])
def test_new_rows_may_come_in_any_form(form):
    rows = tastes(2, seed=1)
    assert_frame_equal(
        contents(counted(tastes(3)).update(form(rows))), contents(counted(pl.concat([tastes(3), rows])))
    )


def test_a_day_without_rows_changes_nothing_and_serves_nobody(tmp_path):
    LOG.clear().write_csv(tmp_path / "quiet.csv")
    assert not shop().update(tmp_path / "quiet.csv").last_update.changed
    assert shop().recommend(history=tmp_path / "quiet.csv").schema == shop().recommend("u1").schema
