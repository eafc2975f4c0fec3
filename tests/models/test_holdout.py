import numpy as np
import polars as pl
import pytest
from planted import shop_of, starred, tastes

import borrow
from borrow.arrays import owners
from borrow.datasets.shop import generate_shop
from borrow.models.holdout import cut_instants, default_exclude, hold_out_after, hold_out_at_random
from borrow.models.validation import Contest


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
        borrow.Events(pl.concat([bought, bought])),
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


def test_a_row_exported_twice_is_not_a_repeat():
    bought = tastes(5).with_columns(timestamp=1_700_000_000 + pl.int_range(pl.len()))
    assert default_exclude(shop_of(purchase=pl.concat([bought, bought])).signals) == "target"


@pytest.mark.parametrize(("wins", "losses", "winner"), [(30, 5, "touched"), (12, 10, None), (0, 9, None)])
def test_a_floor_takes_over_only_when_it_clearly_wins(wins, losses, winner):
    floor = np.repeat([1.0, 0.0], [wins, losses])
    assert Contest({"auto": 1 - floor, "touched": floor}).clear_winner() == winner
