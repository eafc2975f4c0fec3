import numpy as np
import pytest

from borrow._utils.execution import blas_threads
from borrow.evaluation.bootstrap import by_bucket, interval, paired_test, ratio, resample


def mean_draws(user, values):
    user = user.astype(np.int32)
    return ratio(resample(by_bucket(user, values)), resample(by_bucket(user)))


@pytest.mark.parametrize("users", [200, 50_000])
def test_the_interval_of_a_mean_is_the_textbook_one(users):
    values = np.random.default_rng(0).normal(size=users)
    draws = mean_draws(np.arange(users), values)
    low, high = interval(draws)
    assert draws[0] == pytest.approx(values.mean())
    assert high - low == pytest.approx(2 * 1.96 * values.std() / users**0.5, rel=0.1)


def test_seeing_the_same_users_again_makes_nothing_surer():
    user, values = np.arange(300), np.random.default_rng(0).normal(size=300)
    assert interval(mean_draws(np.tile(user, 3), np.tile(values, 3))) == pytest.approx(
        interval(mean_draws(user, values))
    )


def test_pairing_finds_a_small_gain_among_very_different_users():
    random, user = np.random.default_rng(0), np.arange(500)
    before = random.normal(10, 3, 500)
    old, new = mean_draws(user, before), mean_draws(user, before + random.normal(0.05, 0.1, 500))
    assert interval(old)[1] > interval(new)[0]
    assert paired_test(new - old, old[0], ("helps", "hurts"))["verdict"] == "helps"
    assert paired_test(old - new, new[0], ("helps", "hurts"))["verdict"] == "hurts"
    same = paired_test(old - old, old[0], ("helps", "hurts"))
    assert (same["verdict"], same["p"]) == ("no evidence", 1)


def test_about_one_in_forty_differences_of_nothing_is_called_a_gain():
    random, user = np.random.default_rng(0), np.arange(400)
    flips = random.choice([-1.0, 0, 1], (300, 400), p=[0.05, 0.9, 0.05])
    with blas_threads(1):
        verdicts = [paired_test(mean_draws(user, row), 1, ("helps", "hurts"))["verdict"] for row in flips]
    assert 1 <= verdicts.count("helps") <= 15
