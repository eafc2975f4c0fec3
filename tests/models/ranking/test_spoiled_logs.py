"""However a log was exported, `auto` is no worse than its best baseline, and its validation says how good."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import borrow
from borrow.datasets.shop import generate_shop

TIME = pl.col("timestamp")
LATER_SHARE = 0.1
"""Of the purchases, as in validation."""


def cut_to(grain):
    return lambda log: log.with_columns(TIME.dt.truncate(grain))


def undated_views(log):
    views = log.filter(behaviour="view").select("user", "item")
    return log.filter(pl.col("behaviour") != "view"), {"view": borrow.Events(views)}


def stray_date(log):
    return pl.concat([log, log.filter(behaviour="purchase").head(1).with_columns(TIME + timedelta(days=600))])


def pause(log):
    return log.with_columns(
        pl.when(TIME.quantile(0.95) < TIME).then(TIME + timedelta(days=45)).otherwise(TIME)
    )


def part_day(log):
    days = cut_to("1d")(log)
    return pl.concat([days.filter(TIME.max() > TIME), days.filter(TIME.max() == TIME).head(12)])


def huge_user(log):
    rows = log.sample(len(log) // 3, seed=0)
    return pl.concat([log, rows.with_columns(pl.col("item").shuffle(1), user=pl.lit("crawler"))])


SPOILINGS = {
    "as it is": lambda log: log,
    "hours": cut_to("1h"),
    "days": cut_to("1d"),
    "weeks": cut_to("1w"),
    "months": cut_to("1mo"),
    "no times": lambda log: log.drop("timestamp"),
    "views without times": undated_views,
    "a stray date": stray_date,
    "a pause": pause,
    "a part day": part_day,
    "one huge user": huge_user,
    "rows doubled": lambda log: pl.concat([log, log]),
}


@pytest.fixture(
    scope="module", params=[pytest.param((1, "normal"), marks=pytest.mark.slow), (2, "quick")], ids=str
)
def past_and_future(request):
    seed, effort = request.param
    events = generate_shop(users=2_000, items=500, seed=seed).events
    cut = events.filter(behaviour="purchase").drop_nulls("user")["timestamp"].quantile(1 - LATER_SHARE)
    past = events.filter(cut > TIME)
    future = events.filter(cut <= TIME, behaviour="purchase").join(past, on="user", how="semi")
    return past, future.select("user", "item").unique(), effort


def recalls(model, future, exclude):
    lists = model.recommend(future["user"].unique(), exclude=exclude).select("user", "item", hit=1)
    found = future.join(lists, on=["user", "item"], how="left")
    return found.group_by("user").agg(pl.col("hit").fill_null(0).mean()).sort("user")["hit"].to_numpy()


def standard_error(values):
    return values.std() / np.sqrt(len(values))


@pytest.mark.parametrize("spoiling", SPOILINGS)
def test_auto_holds_and_its_validation_score_foretells_later_rows(past_and_future, spoiling):
    past, future, effort = past_and_future
    spoiled = SPOILINGS[spoiling](past)
    log, signals = spoiled if isinstance(spoiled, tuple) else (spoiled, {})
    data = borrow.Dataset.from_log(log, target="purchase", **signals)
    model = borrow.fit(data, effort=effort)
    if model.exclude == "target":
        future = future.join(past.filter(behaviour="purchase"), on=["user", "item"], how="anti")
    own = recalls(model, future, model.exclude)
    for baseline in ("popular", "trending", "repeat", "touched"):
        lead = own - recalls(borrow.Recommender.fit(data, baseline, validate=False), future, model.exclude)
        assert lead.mean() > -2 * standard_error(lead), baseline
    (validation,) = model.fitting.validation
    error, score = 3 * np.hypot(validation.margin / 2, standard_error(own)), validation.scores["auto"]
    assert (validation.untouched is not None) == ("times" in spoiling)
    assert (validation.untouched or score) - error < own.mean() < score + error


def test_repeats_lead_where_nothing_says_which_rows_came_together():
    """Each basket is of one theme, so a held-out row is given away by the rest. Only staples come back."""
    random, rows = np.random.default_rng(0), []
    for user in range(400):
        staples = 200 + random.choice(100, 3, replace=False)
        for theme in random.choice(20, 4, replace=False):
            rows += [
                (user, item)
                for item in [
                    *staples[random.random(3) < 0.7],
                    *10 * theme + random.choice(10, 8, replace=False),
                ]
            ]
    log = pl.DataFrame(rows, ["user", "item"], orient="row")
    assert (borrow.fit(borrow.Dataset.from_log(log)).recommend(k=2)["item"] >= 200).mean() > 0.9
