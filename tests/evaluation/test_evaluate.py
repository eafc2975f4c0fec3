import json
import re
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sklearn

from borrow._utils.execution import local_executor
from borrow.data.dataset import Dataset
from borrow.data.splits import Split
from borrow.data.tables import Events, Ratings
from borrow.datasets.shop import generate_shop
from borrow.errors import BorrowError
from borrow.evaluation import evaluate
from borrow.recommender import Recommender


def with_split_column(ratings, **signals):
    return Dataset(Ratings(ratings, columns={"split": "part"}), **signals)


@pytest.mark.parametrize(("audit", "fits"), [("none", 1), ("leave-out", 4 + 2), ("full", 2 * 4 + 3)])
def test_an_audit_of_four_idle_signals_costs_six_fits_a_window(small_data, fitted, audit, fits):
    """A full audit has one more, without the order of events."""
    evaluate(small_data, "touched", audit=audit, windows=2, exclude="all")
    assert sum(one.model.name == "touched" for one in fitted) == 2 * fits


def test_a_full_audit_of_two_signals_adds_a_shuffled_control_for_each_gain(small_data, fitted):
    evaluation = evaluate(small_data.without(["banner", "reviews"]), "touched", audit="full", windows=1)
    assert sum(one.model.name == "touched" for one in fitted) == 2 + 2 + 5 + 1
    assert evaluation.signals["alone_verdict"].to_list() == ["helps", "helps"]


def test_a_gain_is_the_difference_of_two_evaluations(small_data):
    options = {"models": "touched", "windows": 2}
    whole, less = (
        evaluate(small_data, **options),
        evaluate(small_data.without("cart"), audit="none", **options),
    )
    signals = {row["name"]: row for row in whole.signals.to_dicts()}
    assert signals["cart"]["gain"] == pytest.approx(whole.models["ndcg"][0] - less.models["ndcg"][0])
    assert 0 < signals["cart"]["low"] < signals["cart"]["gain"] < signals["cart"]["high"]
    assert signals["cart"]["verdict"] == "helps"
    assert whole.result["audit"]["unusable"] == ["books", "items"]
    assert whole.signal_slices.filter(name="cart", by="history")["users"].sum() >= signals["cart"]["users"]


def test_noise_hurts_a_model_that_believes_whatever_it_is_shown(small_data):
    evaluation = evaluate(small_data.without(["cart", "reviews", "view"]), "touched")
    assert evaluation.signals["name", "verdict"].rows() == [("banner", "hurts")]
    assert any(finding.startswith("The banner signal hurts") for finding in evaluation.findings)


def test_leaving_a_signal_out_gives_the_model_of_data_that_never_had_it(small_shop, fitted):
    log = small_shop.events.filter(pl.col("behaviour").is_in(["purchase", "view"]))
    evaluate(Dataset.from_log(log, "purchase"), "ease", cut="2025-06-01")
    evaluate(Dataset.from_log(log.filter(behaviour="purchase")), "ease", cut="2025-06-01")
    with_views, left_out, *_, never_had = (one.recommend() for one in fitted if one.model.name == "ease")
    assert left_out.equals(never_had)
    assert not left_out.equals(with_views)


@pytest.mark.slow
def test_the_default_model_gains_from_views_and_carts_and_not_from_noise():
    data = Dataset.from_log(generate_shop(users=1_200, items=300).events, "purchase")
    evaluation = evaluate(data, effort="quick")
    verdicts = dict(evaluation.signals["name", "verdict"].rows())
    assert verdicts["view"] == verdicts["cart"] == "helps" != verdicts["banner"]
    assert evaluation.comparisons.filter(metric="ndcg")["verdict"].to_list() == ["better"] * 3


def test_a_signals_interval_allows_for_the_luck_of_the_fit(small_data):
    """Without its one signal, `touched` is `trending`: the same lists, compared as a signal and as models."""
    evaluation = evaluate(small_data.without(["banner", "reviews", "view"]), "touched", windows=1)
    signal = evaluation.signals.row(0, named=True)
    models = evaluation.comparisons.filter(against="trending", metric="ndcg").row(0, named=True)
    assert signal["gain"] == pytest.approx(models["gain"])
    assert signal["high"] - signal["low"] == pytest.approx(2.5**0.5 * (models["high"] - models["low"]))


def test_leaving_a_signal_out_does_not_change_what_is_eligible(small_data):
    """With all touched items excluded, `touched` has nothing to add to what is trending."""
    evaluation = evaluate(small_data, "touched", exclude="all")
    assert evaluation.signals["gain"].to_list() == [0, 0, 0, 0]


def test_the_baselines_are_always_there_and_json_keeps_its_contract(small_data, tmp_path):
    evaluate(small_data, [("ease", {"penalty": 5}), "trending"], windows=1).to_json(tmp_path / "out.json")
    written = json.loads((tmp_path / "out.json").read_text())
    assert [(model["name"], model["role"]) for model in written["models"]] == [
        ("ease (penalty=5)", "model"),
        ("trending", "model"),
        ("repeat", "floor"),
        ("touched", "floor"),
        ("ease (penalty=5), target only", "target only"),
    ]
    assert all(0 < model["metrics"]["ndcg"] < 1 for model in written["models"])
    assert written["signals"]
    for signal in written["signals"]:
        verdict = "helps" if signal["low"] > 0 else "hurts" if signal["high"] < 0 else "no evidence"
        assert (signal["verdict"], signal["low"] <= signal["gain"] <= signal["high"]) == (verdict, True)


@pytest.mark.parametrize(
    "kind", ["leave-last-out", "leave-one-out", "random", "k-fold", "cold-users", "cold-items"]
)
def test_every_split_gives_figures(small_data, kind):
    evaluation = evaluate(small_data, "touched", split=kind, audit="none")
    assert 0 < evaluation.models["ndcg"][0] < 1
    assert evaluation.windows.filter(model="touched").height == (5 if kind == "k-fold" else 1)


def test_without_timestamps_the_notes_say_that_views_stayed(small_shop):
    evaluation = evaluate(Dataset.from_log(small_shop.events.drop("timestamp"), "purchase"), "popular")
    assert any(
        "rows in banner, cart and view stayed in training" in note for note in evaluation.result["notes"]
    )


def test_threads_and_executors_change_nothing(small_data):
    alone = evaluate(small_data, "ease", windows=1, threads=1)
    with local_executor(3) as executor:
        spread = evaluate(small_data, "ease", windows=1, threads=2, executor=executor)
    assert alone.figures.equals(spread.figures)
    assert alone.signals.equals(spread.signals)


def test_too_little_to_judge_gives_no_number(small_data, fitted):
    evaluation = evaluate(small_data, "ease", cut=datetime(2025, 6, 1), horizon="16h")
    assert 0 < evaluation.result["users"] < 30
    assert not fitted
    assert evaluation.findings[0].startswith("There is too little to judge")
    assert evaluation.figures["value"].is_null().all()
    assert set(evaluation.signals["gain", "verdict"].rows()) == {(None, "no evidence")}
    assert not re.search(r"\d\.\d", repr(evaluation))
    assert "<table" not in evaluation.to_html()


def test_a_thin_slice_or_window_gives_its_count_and_no_number(small_data):
    evaluation = evaluate(small_data, "touched", horizon="1d", windows=5, audit="none")
    assert (evaluation.figures["value"].is_null() == (evaluation.figures["users"] < 30)).all()
    assert 0 < evaluation.figures["value"].null_count() < len(evaluation.figures)
    assert (evaluation.windows["ndcg"].is_null() == (evaluation.windows["users"] < 30)).all()


def test_rating_figures_equal_those_of_a_separate_fit(stars):
    train, test = stars.filter(part="train"), stars.filter(part="test")
    separate = Recommender.fit(Dataset(Ratings(train)), "biases").predict(test)
    evaluation = evaluate(with_split_column(stars), "biases")
    actual, predicted = test["rating"], separate["prediction"]
    assert evaluation.result["models"][0]["metrics"] == pytest.approx(
        {
            "rmse": sklearn.root_mean_squared_error(actual, predicted),
            "mse": sklearn.mean_squared_error(actual, predicted),
            "mae": sklearn.mean_absolute_error(actual, predicted),
            "interval_coverage": actual.is_between(separate["low"], separate["high"]).mean(),
        }
    )


@pytest.mark.parametrize("values", [(0, 1), (-1, 1)])
def test_likes_are_judged_as_probabilities(stars, values):
    likes = stars.with_columns(rating=(pl.col("rating") > 3).cast(pl.Int8))
    train, test = likes.filter(part="train"), likes.filter(part="test")
    chance = Recommender.fit(Dataset(Ratings(train)), "biases").predict(test)["prediction"]
    written = likes.with_columns(pl.col("rating").replace([0, 1], list(values)))
    evaluation = evaluate(with_split_column(written), "biases")
    model = evaluation.result["models"][0]
    assert evaluation.result["metric"] == "log_loss"
    assert model["metrics"]["auc"] == pytest.approx(sklearn.roc_auc_score(test["rating"], chance))
    assert model["metrics"]["mse"] == pytest.approx(sklearn.brier_score_loss(test["rating"], chance))
    assert model["intervals"]["auc"][0] < model["metrics"]["auc"] < model["intervals"]["auc"][1] < 1


def test_a_lower_error_is_better_and_each_model_does_what_it_can(stars):
    blunt = ("biases", {"user_shrinkage": 1e6, "item_shrinkage": 1e6})
    evaluation = evaluate(with_split_column(stars), [blunt, "ease"], task="both")
    assert evaluation.comparisons.filter(against="biases")["verdict"].unique().to_list() == ["worse"]
    assert evaluation.models.filter(model="ease").select(pl.col("rmse", "ndcg").is_null()).row(0) == (
        True,
        False,
    )
    assert "loses to the best baseline, biases" in evaluation.findings[0]
    assert "Predictions against outcomes" in evaluation.to_html()


def test_a_list_should_hold_only_high_ratings(stars):
    mean = stars.filter(part="train")["rating"].mean()
    evaluation = evaluate(with_split_column(stars), "popular")
    assert evaluation.result["tasks"]["rank"]["pairs"] == len(
        stars.filter(pl.col("rating") >= mean, part="test")
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": "eas"}, "did you mean 'ease'"),
        ({"models": []}, "no model to evaluate"),
        ({"models": ("ease", {"penalty": 1})}, "settings go with their model"),
        ({"models": [("ease", {"penalti": 1})]}, "has no setting"),
        ({"metric": "rmse"}, "metric cannot be 'rmse'"),
        ({"metric": "coverage"}, "metric cannot be"),
        ({"task": "both"}, "needs a target with ratings"),
        ({"audit": "all"}, "audit cannot be"),
        ({"k": 0}, "k is 0"),
        ({"seed": -1}, "seed is -1"),
        ({"min_users": 0}, "min_users is 0"),
        ({"split": Split("random", share=0.99999)}, "no target rows to train on"),
    ],
)
def test_bad_arguments_are_refused_before_any_fit(small_shop, fitted, options, message):
    data = Dataset.from_log(small_shop.events.drop_nulls("user"), "purchase")
    with pytest.raises(BorrowError, match=message):
        evaluate(data, **({"models": "ease"} | options))
    assert not fitted


def test_cold_items_need_attributes_and_a_frame_is_not_a_data_set(small_shop):
    with pytest.raises(BorrowError, match="attributes"):
        evaluate(Dataset.from_log(small_shop.events, "purchase"), "popular", split="cold-items")
    with pytest.raises(BorrowError, match="takes a Dataset"):
        evaluate(small_shop.events)


def test_a_window_without_rows_is_passed_over():
    random = np.random.default_rng(0)
    log = pl.DataFrame({"user": random.integers(60, size=900), "item": random.integers(30, size=900)})
    log = log.with_columns(timestamp=pl.datetime(2025, 1, pl.Series(random.choice([1, 2, 4], 900))))
    for target in (Events(log), Ratings(log.with_columns(rating=pl.col("item") % 5))):
        models = ["ease"] if isinstance(target, Events) else ["biases", "ease"]
        evaluation = evaluate(Dataset(target), models, cut="2025-01-02", horizon="1d", windows=3)
        assert evaluation.windows.filter(model="ease")["ndcg"].is_null().to_list() == [False, True, False]
        assert "n/a" in evaluation.to_html()
