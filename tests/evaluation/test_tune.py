import sys
from datetime import datetime

import polars as pl
import pytest

from borrow.data.dataset import Dataset
from borrow.data.tables import Ratings
from borrow.errors import BorrowError
from borrow.evaluation import tune


@pytest.fixture
def rated(stars):
    return Dataset(Ratings(stars, columns={"split": "part"}))


def test_the_best_is_within_range_and_no_worse_than_the_defaults(rated):
    found = tune(rated, "biases", {"item_shrinkage": 3}, trials=8)
    assert found.score == found.trials["rmse"].min() < found.default_score
    assert found.settings == {"item_shrinkage": 3, "user_shrinkage": found.trials["user_shrinkage"][0]}
    assert found.trials["user_shrinkage"].drop_nulls().is_between(0.5, 50).all()
    assert found.trials.filter(pl.col("user_shrinkage").is_null())["rmse"].item() == found.default_score


@pytest.mark.parametrize(
    ("metric", "searched", "idle"),
    [("rmse", "rating_factors", "damping"), ("ndcg", "damping", "rating_factors")],
)
def test_only_the_half_of_auto_that_is_judged_is_searched(rated, metric, searched, idle):
    tried = tune(rated, "auto", {"rating_sweeps": 10}, trials=2, metric=metric, effort="quick").trials
    assert searched in tried.columns
    assert idle not in tried.columns


def test_a_study_resumes_with_new_tries_unless_the_search_has_changed(rated, stars, fitted, tmp_path):
    study = tmp_path / "study"
    first = tune(rated, "biases", trials=3, study=study)
    second = tune(rated, "biases", trials=5, study=study)
    assert (first.resumed, second.resumed, len(fitted)) == (0, 3, 5)
    assert second.trials["user_shrinkage"].n_unique() == 5
    assert tune(rated, "biases", trials=1, study=study, metric="mae").resumed == 0
    assert tune(Dataset(Ratings(stars)), "biases", trials=1, study=study).resumed == 0


def test_the_budget_ends_the_search(rated, monkeypatch):
    clock = iter(range(0, 10_000, 10))
    monkeypatch.setattr("borrow.evaluation.tuning.monotonic", lambda: next(clock))
    assert 1 < len(tune(rated, "biases", budget="1m").trials) < 6


def test_test_rows_are_never_seen(small_shop, stars, fitted):
    cut = datetime(2025, 6, 1)
    future = pl.col("timestamp") >= cut
    other = small_shop.events.with_columns(
        item=pl.when(future).then("new " + pl.col("item")).otherwise("item")
    )
    first, second = (
        tune(Dataset.from_log(log, "purchase"), "ease", trials=3, cut=cut)
        for log in (small_shop.events, other)
    )
    assert first.trials.equals(second.trials)

    flipped = stars.with_columns(rating=pl.when(part="test").then(1).otherwise("rating"))
    first, second = (
        tune(Dataset(Ratings(log, columns={"split": "part"})), "biases", trials=3) for log in (stars, flipped)
    )
    assert first.trials.equals(second.trials)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "popular"}, "no settings left to search"),
        ({"split": "k-fold"}, "tests on every row"),
        ({"budget": "a while"}, "not a length of time"),
        ({"trials": 0}, "trials is 0"),
        ({"horizon": "5h", "windows": 1}, "too few to tune by"),
    ],
)
def test_a_search_that_cannot_work_says_why(small_data, options, message):
    with pytest.raises(BorrowError, match=message):
        tune(small_data, **({"model": "ease"} | options))


def test_another_file_is_not_taken_for_a_study(rated, tmp_path):
    (log := tmp_path / "events.csv").write_text("user,item\n")
    with pytest.raises(BorrowError, match="is not a study"):
        tune(rated, "biases", trials=1, study=log)
    assert log.read_text() == "user,item\n"


def test_the_missing_extra_is_named(rated, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(BorrowError, match=r"\.\[tune\]"):
        tune(rated, "biases")
