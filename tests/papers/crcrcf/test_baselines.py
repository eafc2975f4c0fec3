"""What the methods that learn stars from thumbs do with planted tastes."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from planted_ratings import World, as_stars, as_thumbs, fit, predict, rmse

import borrow
from borrow.models.base import Context
from borrow.models.training.held_out_ratings import HeldOut
from borrow.papers.crcrcf.baselines.evidence import Evidence
from borrow.papers.crcrcf.baselines.tmf import Tmf, TmfSettings

NAMES = ["csvd", "tmf", "dlscf", "ekt"]
ITCF = {"variant": "itcf", "learning_rate": 0.01, "thumb_weight": 1}
VARIANTS = [*((name, {}) for name in NAMES), ("csvd", {"variant": "cmtf"}), ("tmf", ITCF)]

OPINIONS = World(users=200, items=100).opinions(14_000)
TRAIN, TEST = as_stars(OPINIONS[:1_600]), as_stars(OPINIONS[1_600:3_000])
THUMBS = as_thumbs(pl.concat([OPINIONS[:800], OPINIONS[3_000:]]))


def with_thumbs(name, train=TRAIN, thumbs=THUMBS, **options):
    return fit(train, name, options, thumbs=borrow.Ratings(thumbs))


@cache
def by_default(name):
    return with_thumbs(name)


@pytest.mark.parametrize(("name", "options"), VARIANTS)
def test_gains_from_thumbs_and_loses_the_gain_when_they_are_scrambled(name, options):
    scrambled = THUMBS.with_columns(pl.col("rating").shuffle(seed=0))
    helped = rmse(with_thumbs(name, **options), TEST)
    alone = rmse(fit(TRAIN, name, options), TEST)
    misled = rmse(with_thumbs(name, thumbs=scrambled, **options), TEST)
    assert helped < 0.85 * min(alone, misled, rmse(fit(TRAIN, "biases"), TEST))


@pytest.mark.parametrize("name", NAMES)
class TestEachMethod:
    def test_the_scale_of_the_ratings_changes_nothing(self, name):
        percent = with_thumbs(name, TRAIN.with_columns(rating=25 * pl.col("rating") - 130))
        expected = 25 * predict(by_default(name), TEST)["prediction"] - 130
        np.testing.assert_allclose(predict(percent, TEST)["prediction"], expected, atol=1e-3)

    def test_serves_users_who_have_only_thumbs(self, name):
        cold = pl.col("user") < 40
        model = with_thumbs(name, TRAIN.filter(~cold))
        assert rmse(model, TEST.filter(cold)) < 0.9 * rmse(
            fit(TRAIN.filter(~cold), "biases"), TEST.filter(cold)
        )

    def test_a_stranger_gets_the_average_users_answer(self, name):
        everyone = pl.DataFrame({"user": range(200), "item": 7, "rating": 0})
        stranger = predict(by_default(name), everyone[:1].with_columns(user=-5))["prediction"].item()
        assert stranger == pytest.approx(predict(by_default(name), everyone)["prediction"].mean(), abs=0.1)

    def test_can_be_tuned(self, name):
        pytest.importorskip("optuna")
        data = borrow.Dataset(borrow.Ratings(TRAIN), thumbs=borrow.Ratings(THUMBS))
        tuning = borrow.tune(data, name, {"rounds": 3}, trials=3, threads=1)
        assert tuning.trials[tuning.metric].n_unique() == 3


def test_the_thumbs_on_validation_pairs_are_hidden():
    data = borrow.Dataset(borrow.Ratings(TRAIN), thumbs=borrow.Ratings(as_thumbs(OPINIONS[:1_600]))).signals
    held = HeldOut.of(data, Context().random("held-out ratings")).pairs
    thumbs = data.interactions["thumbs"]

    def validation_with_flipped(rows):
        flipped = replace(thumbs, rating=np.where(rows, 1 - thumbs.rating, thumbs.rating))
        changed = replace(data, interactions=data.interactions | {"thumbs": flipped})
        return Tmf.fit(changed, TmfSettings(rounds=5), Context()).validation

    assert validation_with_flipped(held) == validation_with_flipped(False) != validation_with_flipped(~held)


def test_the_final_model_runs_the_validated_number_of_rounds_on_every_rating():
    validated = by_default("dlscf")
    rounds = validated.model.state.rounds
    assert 1 < rounds < validated.model.settings.rounds
    fixed = with_thumbs("dlscf", patience=0, rounds=rounds)
    assert not fixed.fitting.validation
    assert predict(fixed, TEST).equals(predict(validated, TEST))
    assert not predict(with_thumbs("dlscf", effort="quick"), TEST).equals(predict(validated, TEST))


def test_validation_is_reported_beside_the_baseline():
    (validation,) = by_default("tmf").fitting.validation
    assert validation.scores["tmf"] < validation.scores["biases"]


def test_a_run_that_diverges_is_refused():
    with pytest.raises(
        borrow.SettingError, match="tmf: training diverged by epoch 1; lower the learning rate"
    ):
        with_thumbs("tmf", learning_rate=1)


def test_factors_of_the_wrong_shape_are_refused():
    model = by_default("csvd").model
    factors = replace(model.state.factors, items=model.state.factors.items[:, 1:])
    with pytest.raises(borrow.ModelFileError, match="shape"):
        factors.check(model.data)


def test_the_default_rank_grows_with_the_data():
    data = by_default("csvd").model.data
    assert Evidence.of(data.without(["thumbs"]), None).affordable_rank == 2
    assert Evidence.of(data, None).affordable_rank == 6
