import numpy as np
import polars as pl
import pytest
from planted import shop_of, starred, tastes

import borrow
from borrow.arrays import owners
from borrow.datasets.shop import generate_shop
from borrow.models.training import labelled
from borrow.models.training.holdout import (
    cut_instants,
    default_exclude,
    hold_out_after,
    hold_out_at_random,
    with_new_items,
)
from borrow.models.training.validation import BaselineComparison


def held_pairs(holdout, rule):
    truth = holdout.truth.take(holdout.users[rule])
    return holdout.users[rule][owners(truth.indptr)], truth.indices


def share_left(holdout, signal, rule):
    return holdout.train.interactions[signal].pairs.matrix().holds(*held_pairs(holdout, rule)).mean()


def test_a_cut_leaves_nothing_later_in_any_signal():
    data = generate_shop(users=200, items=80).dataset().signals
    end, cut = cut_instants(data, 1)
    holdout = hold_out_after(data, cut, end)
    assert all(rows.time.max() < cut for rows in holdout.train.interactions.values())
    later = data.target.keep(data.target.time >= cut).pairs
    np.testing.assert_array_equal(holdout.truth.indices, later.item)


def test_each_rule_hides_what_would_give_its_answer_away():
    bought = tastes(6, users=900)
    data = borrow.Dataset(
        borrow.Events(pl.concat([bought, bought, bought.head(9)])),
        views=borrow.Events(bought),
        stars=borrow.Ratings(starred(bought)),
    ).signals
    holdout = hold_out_at_random(data, {"none": 1, "target": 1, "all": 1}, 900, 0.0, np.random.default_rng(0))
    target = data.target_name
    assert share_left(holdout, target, "none") > 0.8
    assert share_left(holdout, target, "target") == share_left(holdout, target, "all") == 0
    assert 0.7 < share_left(holdout, "views", "target") < 0.9
    assert share_left(holdout, "views", "all") == 0
    assert all(share_left(holdout, "stars", rule) == 0 for rule in holdout.users)


@pytest.mark.parametrize(("again", "rule"), [(0, "target"), (20, "target"), (600, "none")])
def test_the_default_rule_follows_how_often_items_are_taken_again(again, rule):
    bought = tastes(5)
    assert default_exclude(shop_of(purchase=pl.concat([bought, bought.head(again)])).signals) == rule


@pytest.mark.parametrize("dated", [True, False])
def test_a_row_exported_twice_is_not_a_repeat(dated):
    bought = tastes(5)
    if dated:
        bought = bought.with_columns(timestamp=1_700_000_000 + pl.int_range(pl.len()))
    assert default_exclude(shop_of(purchase=pl.concat([bought, bought])).signals) == "target"


@pytest.mark.parametrize(("wins", "losses", "winner"), [(30, 5, "touched"), (12, 10, None), (0, 9, None)])
def test_a_baseline_takes_over_only_when_it_clearly_wins(wins, losses, winner):
    baseline = np.repeat([1.0, 0.0], [wins, losses])
    assert BaselineComparison({"auto": 1 - baseline, "touched": baseline}).clear_winner() == winner


@pytest.fixture(scope="module")
def shop():
    return generate_shop(users=400, items=120)


def signals_of(events):
    return borrow.Dataset.from_log(events, target="purchase").signals


def latest_window(data):
    return hold_out_after(data, *cut_instants(data, 1)[::-1])


def test_with_coarse_times_held_out_queries_have_rows_of_age_zero_as_real_ones_do(shop):
    holdout = latest_window(signals_of(shop.events.with_columns(pl.col("timestamp").dt.truncate("1w"))))
    queries = labelled.at_end(holdout, "none", holdout.users["none"]).queries
    assert queries.time == queries.target.time.max()


def test_without_times_whole_orders_are_held_out(shop):
    data = signals_of(shop.events.drop("timestamp"))
    holdout = hold_out_at_random(data, {"none": 1}, 400, 0.0, np.random.default_rng(0))
    rows, kept = data.target, holdout.kept[data.target_name]
    gone, left = (set(zip(rows.user[part], rows.order[part], strict=True)) for part in (~kept, kept))
    assert len(gone) >= len(holdout.users["none"]) > 50
    assert not gone & left


def test_undated_views_do_not_show_the_later_purchases(shop):
    views = borrow.Events(shop.events.filter(behaviour="view").select("user", "item").drop_nulls())
    data = borrow.Dataset.from_log(
        shop.events.filter(behaviour="purchase"), target="purchase", view=views
    ).signals
    holdout = latest_window(data)
    queries, _, truth = labelled.at_end(holdout, "target", holdout.users["target"])
    assert 0 < queries.history["view"].pairs.matrix().holds(owners(truth.indptr), truth.indices).mean() < 0.3


def test_a_query_after_an_event_has_the_rows_up_to_it_and_the_next_purchase_as_its_answer():
    rows = [("ann", "a", 0), ("ann", "b", 10), ("ann", "c", 11), ("ann", "d", 12), ("bo", "a", 1)]
    log = pl.DataFrame(rows, ["user", "item", "timestamp"], orient="row")
    dataset = borrow.Dataset.from_log(log.with_columns(pl.col("timestamp") + 10**9))
    holdout = hold_out_after(dataset.signals, 10**9 + 10, 10**9 + 13)
    steps = labelled.held_steps(holdout, dataset.signals, np.random.default_rng(0))
    assert sorted(steps[:, 1]) == [1, 2]
    queries, _, truth = labelled.after_step(holdout, dataset.signals, "target", steps[steps[:, 1] == 2])
    assert sorted(dataset.ids.items[queries.target.item]) == ["a", "b"]
    assert list(dataset.ids.items[truth.indices]) == ["c"]


def test_items_that_stand_for_new_ones_have_no_rows_and_are_asked_about_apart():
    data, rng = (
        shop_of(purchase=tastes(6, items=300), view=tastes(6, items=300, seed=1)).signals,
        np.random.default_rng(0),
    )
    holdout = with_new_items(hold_out_at_random(data, {"target": 1}, 900, 0.0, rng), data, rng)
    hidden, users = holdout.hidden_items, holdout.users["target"]
    assert not any(hidden[rows.item].any() for rows in holdout.train.interactions.values())
    assert not hidden[labelled.at_end(holdout, "target", users).truth.indices].any()
    assert hidden[labelled.among_new_items(holdout, "target", users).truth.indices].mean() > 0.8
