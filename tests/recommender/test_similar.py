import numpy as np
import polars as pl
import pytest
from live_shop import ITEMS, LOG, share_on_shelf, shop
from planted import GROUPS, share_in_own_group
from polars.testing import assert_frame_equal

import borrow
from borrow.cli.data_options import DataOptions


@pytest.mark.parametrize("kind", ["together", "alike"])
def test_every_item_has_a_full_list_from_its_group_even_one_with_only_attributes(kind):
    lists = shop().similar(kind=kind, k=5)
    assert len(lists) == 5 * len(ITEMS)
    assert (lists["similar_to"] != lists["item"]).all()
    assert share_in_own_group(lists.rename({"similar_to": "user"})) > 0.9
    assert share_on_shelf(lists.filter(similar_to="i123"), 3) >= 0.8
    assert_frame_equal(shop().similar("i4", 5, kind=kind), lists.filter(similar_to="i4").drop("similar_to"))
    assert_frame_equal(shop().similar(["i4"], 5, kind=kind, each=True), lists.filter(similar_to="i4"))


def test_a_cart_draws_on_all_its_items_and_follows_the_rules():
    lists = shop().similar(["i1", "i2"], 30, item_where="stock > 0", deny=["i7"])
    assert min(share_on_shelf(lists, 1), share_on_shelf(lists, 2)) > 0.4
    assert not {"i1", "i2", "i7", "i25"} & set(lists["item"])
    answer = shop().requests.similar(
        ["i2", "i1", "gone"], borrow.Rules(5, item_where="stock > 0", deny=["i7"])
    )
    assert [each["item"] for each in answer["items"]] == lists["item"][:5].to_list()
    assert answer["unknown_items"] == 1


def test_together_goes_by_orders_and_what_has_no_tie_is_marked():
    orders = [
        (user, item, f"{user}-{item in ('tea', 'milk')}")
        for user in range(9)
        for item in ("tea", "milk", "nails")
    ]
    rows = pl.DataFrame([*orders, (99, "rope", "x")], ["user", "item", "order"], orient="row")
    lists = borrow.fit(borrow.Dataset.from_log(rows), "popular").similar("tea")
    assert lists.select("item", "source").rows() == [
        ("milk", "together"),
        ("nails", "together"),
        ("rope", "fallback"),
    ]
    by_order, by_user = 9 * 2**-0.5, 9 * 3**-0.5
    expected = by_order / (by_order + 2) + 0.2 * by_user / (by_user + 2)
    assert lists["score"][0] == pytest.approx(expected, rel=2e-3)


def test_an_unknown_item_or_kind_is_refused():
    with pytest.raises(borrow.DataError, match="no item that the model knows"):
        shop().similar("sku-1")
    with pytest.raises(borrow.SettingError, match="'together', 'alike'"):
        shop().similar("i1", kind="near")


def shifting(seed):
    random, count = np.random.default_rng(seed), len(ITEMS)
    return ITEMS.select("item").with_columns(
        stock=random.integers(50, size=count),
        price=np.arange(count) % GROUPS + random.random(count) / 2,
        lager=random.integers(3, size=count),
        score=random.random(count),
        bay=random.choice(["north", "south"], count),
    )


def test_columns_that_change_or_say_nothing_of_likeness_change_no_list():
    def fitted(items):
        data = borrow.Dataset.from_log(LOG, target="purchase", items=borrow.ItemAttributes(items))
        return borrow.fit(data, "popular")

    plain = ITEMS.drop("stock")
    expected, model = fitted(plain).similar(kind="alike"), fitted(plain.join(shifting(0), on="item"))
    assert_frame_equal(model.similar(kind="alike"), expected)
    updated = model.update({"items": borrow.ItemAttributes(shifting(1))})
    assert updated.last_update.redescribed_items == len(ITEMS)
    assert_frame_equal(updated.similar(kind="alike"), expected)


@pytest.mark.parametrize("kind", ["number", "vector"])
def test_a_column_that_goes_with_taste_finds_the_likes_of_an_unsold_item(kind):
    group = np.arange(len(ITEMS)) % GROUPS
    noise = np.random.default_rng(0).random((len(ITEMS), GROUPS)) / 5
    column = group + noise[:, 0] if kind == "number" else np.eye(GROUPS)[group] + noise
    items = borrow.ItemAttributes(ITEMS.select("item", about=column))
    model = borrow.fit(borrow.Dataset.from_log(LOG, target="purchase", items=items), "popular")
    assert share_on_shelf(model.similar("i123", 5, kind="alike"), 3) == 1


def test_a_column_for_rules_only_is_read_by_rules_and_by_no_model(tmp_path):
    LOG.write_parquet(tmp_path / "log.parquet")
    ITEMS.write_parquet(tmp_path / "items.parquet")
    options = {"log": str(tmp_path / "log.parquet"), "items": str(tmp_path / "items.parquet")}
    data = DataOptions(**options, target="purchase", rules_only=["Shelf"]).load()
    borrow.fit(data, "popular").save(tmp_path / "model")
    moved = borrow.ItemAttributes(ITEMS.select("item", pl.col("shelf").reverse()))
    model = borrow.load(tmp_path / "model")
    assert set(model.similar("i123", kind="alike")["source"]) == {"fallback"}
    assert share_on_shelf(model.similar("i4", item_where="shelf = 's3'"), 3) == 1
    assert_frame_equal(model.update({"items": moved}).similar(kind="alike"), model.similar(kind="alike"))
    with pytest.raises(borrow.DataError, match=r"no column 'shelve'.*shelf"):
        DataOptions(**options, target="purchase", rules_only=["shelve"]).load()
