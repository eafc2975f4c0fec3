import numpy as np
import polars as pl
import pytest
from planted import share_in_own_group, shop_of, tastes

import borrow

DAY = 86_400
LOG = pl.DataFrame(
    [
        *[(user, "classic", "purchase", 0) for user in ("ann", "bo", "cy", "di")],
        *[("ann", "tea", "purchase", day) for day in (1, 2, 3)],
        ("bo", "fad", "purchase", 99),
        (None, "fad", "purchase", 100),
        ("cy", "lamp", "view", 50),
        ("di", "lamp", "view", 50),
        ("cy", "rug", "cart", 50),
    ],
    schema=["user", "item", "behaviour", "timestamp"],
    orient="row",
).with_columns(pl.col("timestamp") * DAY + 1_700_000_000)


def listed(model, user, **settings):
    fitted = borrow.fit(borrow.Dataset.from_log(LOG, target="purchase"), model, **settings)
    return fitted.recommend(user, k=3, exclude="none")


def test_popular_is_a_direct_count_of_events_guests_included():
    assert listed("popular", "ann").select("item", "score").rows() == [("classic", 4), ("tea", 3), ("fad", 2)]


def test_trending_counts_the_last_days_and_older_sales_break_ties():
    assert listed("trending", "ann", days=7)["item"].to_list() == ["fad", "classic", "tea"]
    assert listed("trending", "ann", days=200)["item"].to_list() == ["classic", "tea", "fad"]


@pytest.mark.parametrize(("fashions", "best"), [(True, "i9"), (False, "i0")])
def test_trending_chooses_its_window_on_the_last_rows(fashions, best):
    random = np.random.default_rng(0)
    day = random.integers(200, size=20_000)
    place = np.minimum(random.geometric(0.2, len(day)) - 1, 29)
    item = day // 20 + 10 * place if fashions else np.where(day > 197, 1, place)
    log = pl.DataFrame(
        {"user": day * 7 + place, "item": [f"i{n}" for n in item], "timestamp": (day + 20_000) * DAY}
    )
    assert borrow.fit(borrow.Dataset.from_log(log), "trending").recommend("new")["item"][0] == best


def test_a_misdated_row_is_not_a_trend():
    log = tastes(5).with_columns(timestamp=1_700_000_000 + 600 * pl.int_range(pl.len()).shuffle(0))
    stray = log.head(1).with_columns(item=pl.lit("dead"), timestamp=pl.col("timestamp") + 365 * DAY)
    model = borrow.fit(borrow.Dataset.from_log(pl.concat([log, stray])), "trending", days=7)
    assert model.data.signals.rows_after_end == 1
    assert "dead" not in model.recommend()["item"]
    assert len(model.recommend("new", active_within="30d")) == 10


def test_repeat_puts_the_most_frequent_own_item_first():
    assert listed("repeat", "ann")["item"].to_list() == ["tea", "classic", "fad"]


def test_touched_puts_carts_before_views_before_trends():
    assert listed("touched", "cy", days=7)["item"].to_list() == ["rug", "lamp", "fad"]


def test_a_disliked_item_is_not_popular():
    rows = pl.DataFrame({"user": list("abcab"), "item": list("xxxyy"), "rating": [1, 1, 2, 5, 4]})
    lists = borrow.fit(borrow.Dataset.from_log(rows), "popular").recommend("c", exclude="none")
    assert lists.select("item", "score").rows() == [("y", 2), ("x", 0)]


def test_ease_is_a_ridge_regression_of_each_item_on_the_others():
    model = borrow.fit(shop_of(purchase=tastes(5, users=40, items=12, loyalty=0.5)), "ease", penalty=3).model
    taken = model.data.target.pairs.matrix().to_scipy(12).toarray().astype(float)
    for item in range(12):
        others = np.delete(taken, item, axis=1)
        ridge = np.linalg.solve(others.T @ others + 3 * np.eye(11), others.T @ taken[:, item])
        np.testing.assert_allclose(model.state.weights[:, item], np.insert(ridge, item, 0), atol=1e-5)


def test_ease_finds_planted_tastes():
    assert share_in_own_group(borrow.fit(shop_of(purchase=tastes(6)), "ease").recommend()) > 0.99


def test_ease_refuses_a_large_catalogue_with_an_estimate():
    rows = pl.DataFrame({"user": np.arange(100_000) % 50, "item": np.arange(100_000)})
    with pytest.raises(borrow.DataError, match=r"37\.3 GiB for 100,000 items; use the default model"):
        borrow.fit(borrow.Dataset.from_log(rows), "ease")
