import math
from functools import partial

import pytest
from planted_ratings import World

import borrow
from borrow._utils.execution import no_progress
from borrow.models.base import Context
from borrow.models.training.early_stopping import Schedule, Trained, fit_with_early_stopping, run_epochs
from borrow.models.training.validators import RmseValidator


def run(errors, **schedule):
    """Each epoch's snapshot is its error."""
    epochs = (partial(float, error) for error in errors)
    return run_epochs("Training", epochs, Schedule(100, **schedule), no_progress, lambda error: error)


def test_a_gain_below_the_least_does_not_count():
    assert run([2, 1, 0.999, 0.998, 0.1], patience=2, least_gain=0.01).epochs == 2
    assert run([2, 1, 0.999, 0.998, 0.1], patience=2).epochs == 5


def test_a_run_to_the_end_chooses_the_same_epoch():
    best = run([2, 1, 3, 3, 0, 0], patience=2, to_the_end=True)
    assert (best.epochs, best.state, len(best.errors)) == (2, 1, 6)


def test_checks_thin_out_and_include_the_last_epoch():
    assert list(run([1] * 20, check_every=2, check_growth=0.5).errors) == [2, 4, 6, 9, 13, 19, 20]


def test_an_error_that_is_not_finite_is_divergence():
    with pytest.raises(borrow.SettingError, match="Training: training diverged by epoch 2"):
        run([1, math.nan])


@pytest.mark.parametrize(
    ("stopping", "effort", "fewest", "expected"),
    [
        ("refit", "normal", 10, "refitted"),
        ("refit", "quick", 10, (180, True, False)),
        ("validate", "normal", 10, (180, True, False)),
        ("none", "normal", 10, (200, False, False)),
        ("refit", "normal", 21, (200, False, True)),
    ],
)
def test_what_is_trained_on_and_what_is_kept(stopping, effort, fewest, expected):
    def train(training):
        state = len(training.data.target), training.validator is not None, training.most_epochs == 7
        return Trained(state, lambda user, item: user * 0.0 + 100, lambda: "refitted")

    data = borrow.Dataset(borrow.Ratings(World().stars(200))).signals
    options = {"stopping": stopping, "fewest": fewest, "epochs_unvalidated": 7}
    state, validation = fit_with_early_stopping(
        "mine", train, data, RmseValidator.of, Context(effort=effort), **options
    )
    assert state == expected
    validated = stopping != "none" and fewest == 10
    assert [each.scores["biases"] < 2 < 95 < each.scores["mine"] for each in validation] == [True] * validated
