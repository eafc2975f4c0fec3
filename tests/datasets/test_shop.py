import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from borrow.datasets import shop as shop_module
from borrow.datasets.shop import generate_shop
from borrow.errors import BorrowError


@pytest.fixture(scope="module")
def generated():
    return generate_shop(users=1_000, items=400)


def test_a_seed_fixes_every_table():
    first, again, other = (generate_shop(users=50, items=40, seed=seed) for seed in (1, 1, 2))
    for table in ("events", "items", "reviews", "books"):
        assert_frame_equal(getattr(first, table), getattr(again, table))
    assert not first.events.equals(other.events)


def test_the_funnel_narrows_and_runs_forwards(generated):
    events = generated.events.drop_nulls("user")
    first = events.pivot("behaviour", index=["user", "item"], values="timestamp", aggregate_function="min")
    assert first["view"].count() > 3 * first["cart"].count() > 3 * first["purchase"].count() > 0
    for earlier, later in [("view", "cart"), ("cart", "purchase")]:
        assert first.drop_nulls(later).select((pl.col(earlier) < pl.col(later)).fill_null(False).all()).item()


def test_there_are_repeat_orders_and_guests(generated):
    purchases = generated.events.filter(behaviour="purchase")
    assert purchases["order"].null_count() == 0
    assert purchases.group_by("order").agg(pl.col("user").n_unique())["user"].max() == 1
    assert 0 < purchases["user"].null_count() < len(purchases) / 4
    assert 0.1 < 1 - purchases.drop_nulls().n_unique(["user", "item"]) / purchases["user"].count() < 0.5


def test_nothing_sells_before_its_launch_or_is_reviewed_before_it_is_bought(generated):
    events = generated.events.filter(pl.col("behaviour") != "banner").join(generated.items, on="item")
    assert (events["timestamp"].dt.date() >= events["launched"]).all()
    assert (generated.items["launched"] > events["timestamp"].dt.date().min()).mean() > 0.1
    bought = (
        events.filter(behaviour="purchase").group_by("user", "item").agg(bought=pl.col("timestamp").min())
    )
    reviews = generated.reviews.join(bought, on=["user", "item"], how="left")
    assert (reviews["timestamp"] > reviews["bought"]).fill_null(False).all()


def test_ids_and_banners_say_nothing(generated):
    counts = generated.events.pivot("behaviour", index="item", values="timestamp", aggregate_function="len")
    number = counts["item"].str.slice(1).cast(pl.Int64)
    assert abs(np.corrcoef(number, counts["view"].rank())[0, 1]) < 0.15
    assert abs(np.corrcoef(counts["banner"], counts["view"].rank())[0, 1]) < 0.15
    by_id = generated.items.sort("item")["department"]
    assert (by_id == by_id.shift()).mean() < 0.2


def test_users_and_orders_stay_apart_between_blocks(monkeypatch):
    monkeypatch.setattr(shop_module, "_USERS_AT_ONCE", 40)
    events = generate_shop(users=100, items=50).events
    assert events["user"].drop_nulls().n_unique() == 100
    assert events.drop_nulls("order").group_by("order").agg(pl.col("user").n_unique())["user"].max() == 1


def test_the_smallest_shop_and_a_smaller_one():
    assert len(generate_shop(users=1, items=1, days=1).items) == 1
    with pytest.raises(BorrowError, match="users is 0"):
        generate_shop(users=0)


def test_written_files_hold_the_tables(generated, tmp_path):
    generated.write(tmp_path / "shop")
    for table in ("events", "items", "reviews", "books"):
        assert pl.read_csv(tmp_path / "shop" / f"{table}.csv").shape == getattr(generated, table).shape


def test_the_data_set_holds_every_signal(generated):
    signals = generated.dataset().signals
    assert signals.target_name == "purchase"
    assert signals.kinds == {
        "banner": "events",
        "books": "domains",
        "cart": "events",
        "items": "attributes",
        "reviews": "ratings",
        "view": "events",
    }
