"""Whatever is held out can be changed at will, and the saved model stays the same to the byte."""

from dataclasses import replace
from datetime import datetime

import polars as pl
import pytest

from borrow.data.dataset import Dataset
from borrow.data.tables import Ratings
from borrow.evaluation import evaluate

CUT = datetime(2025, 6, 1)


def saved(recommender, path):
    recommender.save(path)
    return path.read_bytes()


def with_another_future(table):
    """After the cut, rows are dropped, given to other users and items, or given to unheard-of ones."""
    past, future = table.filter(pl.col("timestamp") < CUT), table.filter(pl.col("timestamp") >= CUT)
    shuffled = future.gather_every(2).with_columns(pl.col("user").shuffle(1), pl.col("item").shuffle(2))
    strangers = future.gather_every(3).with_columns(
        ("new " + pl.col(name)).alias(name) for name in ("user", "item")
    )
    future = pl.concat([shuffled, strangers])
    if "rating" in table.columns:
        future = future.with_columns(rating=6 - pl.col("rating"), text=pl.lit("Words never written before."))
    return pl.concat([future, past])


@pytest.mark.parametrize("model", ["auto", "ease"])
def test_nothing_after_a_cut_reaches_the_model(small_shop, fitted, tmp_path, model):
    other = replace(
        small_shop,
        **{name: with_another_future(getattr(small_shop, name)) for name in ("events", "reviews", "books")},
    )
    scores = [
        evaluate(shop.dataset(), model, cut=CUT, audit="none").models["ndcg"][0]
        for shop in (small_shop, other)
    ]
    first, second = (one for one in fitted if one.model.name == model)
    assert scores[0] > 2 * scores[1]
    assert saved(first, tmp_path / "first") == saved(second, tmp_path / "second")


@pytest.mark.parametrize("model", ["auto", "biases"])
def test_no_held_out_rating_review_or_like_reaches_the_model(stars, fitted, tmp_path, model):
    flipped = stars.with_columns(rating=pl.when(part="test").then(6 - pl.col("rating")).otherwise("rating"))
    for ratings in (stars, flipped):
        reviewed = ratings.with_columns(text=pl.format("worth {} stars", "rating"))
        likes = ratings.select("user", "item", pl.col("rating") > 3)
        data = Dataset(Ratings(reviewed, columns={"split": "part"}), likes=Ratings(likes))
        evaluate(data, model, task="rate", audit="none", effort="quick")
    first, second = (one for one in fitted if one.model.name == model)
    assert saved(first, tmp_path / "first") == saved(second, tmp_path / "second")
