"""Neither noise, nor a baseline that cannot compete, nor a model that has seen the answers is flattered."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest
from planted import GROUPS, group_of, tastes

import borrow
from borrow.evaluation import evaluate, tune
from borrow.models.baselines.heuristics import ItemScores, Trending, TrendSettings, sales

CUT = datetime(2025, 6, 1)


def coins(side, ids, seed):
    tosses = np.random.default_rng(seed).choice(["heads", "tails"], (3, len(ids)))
    table = pl.DataFrame({side: ids, "a": tosses[0], "b": tosses[1], "c": tosses[2]})
    return borrow.UserAttributes(table) if side == "user" else borrow.ItemAttributes(table)


class BestSellers(Trending):
    """Reads nothing of a user, but is asked only about those whom some signal names."""

    name = "best-sellers"
    uses = frozenset({"attributes"})
    personal = True

    @classmethod
    def learn(cls, data, settings: TrendSettings, context) -> ItemScores:
        return ItemScores(sales(data))


def test_a_gain_that_comes_from_avoiding_the_fallback_is_not_the_signals(small_shop, monkeypatch):
    def worst_sellers(lister):
        return Trending(TrendSettings(), ItemScores(-sales(lister.data)), lister.data)

    monkeypatch.setattr("borrow.recommender.lists.listing.Lister.fallback", property(worst_sellers))
    log = small_shop.events.filter(behaviour="purchase").drop_nulls("user")
    data = borrow.Dataset.from_log(log, coins=coins("user", log["user"].unique().sort(), 0))
    evaluation = evaluate(data, BestSellers, split="cold-users")
    ndcg = dict(evaluation.models["model", "ndcg"].rows())
    assert ndcg["best-sellers"] == ndcg["popular"] > 2 * ndcg["best-sellers, target only"]
    assert evaluation.signals["gain", "verdict"].rows() == [(0, "no evidence")]


@pytest.mark.parametrize("task", ["rank", "rate"])
@pytest.mark.parametrize(("split", "side"), [("cold-users", "user"), ("cold-items", "item")])
def test_coin_tosses_do_not_help_the_default_model(small_shop, stars, task, split, side):
    purchases = small_shop.events.filter(behaviour="purchase").drop_nulls("user")
    rows = purchases if task == "rank" else stars.drop("part")
    for seed in range(3):
        data = borrow.Dataset.from_log(rows, coins=coins(side, rows[side].unique().sort(), seed))
        evaluation = evaluate(data, split=split, task=task, effort="quick", seed=seed)
        assert evaluation.result["enough"]
        assert evaluation.signals["verdict"].item() != "helps"


def test_cold_items_are_compared_with_content_and_never_as_a_ratio_to_chance():
    rows = tastes(15, items=600)
    items = rows.select("item").unique().with_columns(shelf=group_of(pl.col("item")))
    data = borrow.Dataset(borrow.Events(rows), items=borrow.ItemAttributes(items))
    evaluation = evaluate(data, ["auto", "ease"], split="cold-items", effort="quick")
    (baseline,) = evaluation.models.filter(role="floor").to_dicts()
    assert baseline["model"] == "content-knn"
    # It lists 10 of the 20 or so cold items on the user's shelf.
    assert baseline["hit_rate"] == pytest.approx(10 / (0.2 * len(items) / GROUPS), abs=0.08)
    tests = evaluation.comparisons.filter(model="auto", metric="ndcg")
    assert dict(tests.select("against", pl.col("relative").is_null()).rows()) == {
        "ease": True,
        "content-knn": False,
    }
    assert evaluation.signals["verdict", "relative"].rows() == [("helps", None)]
    assert evaluation.findings[1].startswith("auto beats ease")
    assert "%" not in evaluation.findings[1]


@pytest.mark.parametrize("rules", [{}, {"exclude": "all"}])
def test_a_signal_that_tells_the_tastes_of_cold_users_still_helps(rules):
    data = borrow.Dataset(borrow.Events(tastes(8)), views=borrow.Events(tastes(8, seed=1)))
    signal = evaluate(data, "ease", split="cold-users", **rules).signals.row(0, named=True)
    assert signal["verdict"] == "helps"
    assert signal["relative"] > 2


def test_a_model_from_before_the_cut_is_judged_as_it_is_and_a_later_one_is_refitted(
    small_shop, fitted, tmp_path
):
    data = borrow.Dataset.from_log(small_shop.events, "purchase")
    past = borrow.Dataset.from_log(small_shop.events.filter(pl.col("timestamp") < CUT), "purchase")
    earlier = borrow.fit(past, "ease", penalty=5)
    borrow.fit(data, "ease", penalty=5).save(tmp_path / "later.borrow")
    fitted.clear()
    evaluation = evaluate(data, [earlier, tmp_path / "later.borrow", ("ease", {"penalty": 5})], cut=CUT)
    ndcg = dict(evaluation.models["model", "ndcg"].rows())
    assert ndcg["fitted ease"] == ndcg["later.borrow (refitted)"] == ndcg["ease (penalty=5)"]
    assert sum(one.model.name == "ease" for one in fitted) == 2
    assert [model["refitted"] for model in evaluation.result["fitted"]] == [False, True]
    assert (
        evaluate(data, earlier, split="random", audit="none").models["model"][0] == "fitted ease (refitted)"
    )


def test_a_model_class_is_tuned_and_evaluated(small_data):
    tuning = tune(small_data, BestSellers, trials=2)
    evaluation = evaluate(small_data, [(tuning.model, {"days": 3}), "popular"], audit="none", windows=1)
    assert evaluation.models["model"][0] == "best-sellers (days=3)"
    assert evaluation.models["hit_rate"][0] > 0.05
