import polars as pl
import pytest
from live_shop import ITEMS, share_on_shelf, shop
from planted import share_in_own_group
from polars.testing import assert_frame_equal

import borrow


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
