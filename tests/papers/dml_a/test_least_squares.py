"""The factorisation under CMF, EMCDR and R-DFM, against its objective written out in full."""

import numpy as np
import polars as pl
import pytest
from planted_domains import BOOKS, TRAIN, WARM_TEST, domains
from planted_ratings import fit, predict
from scipy.sparse import csr_array

from borrow.arrays import SparseRows
from borrow.models.base import Context
from borrow.papers.dml_a.baselines.least_squares import FactorSettings, LeastSquares, Pull, folded_in

SETTINGS = FactorSettings(rank=3, penalty=0.7, offset_penalty=2, rounds=4)
PENALTIES = np.array([0.7, 0.7, 0.7, 2])


def problem(seed, settings=SETTINGS):
    random = np.random.default_rng(seed)
    labels = random.normal(size=(20, 9)) * (random.random((20, 9)) < 0.4)
    labels[0] = labels[:, 0] = 0
    weights = (labels != 0) * random.uniform(0.5, 2, labels.shape)
    rows = SparseRows.from_scipy(csr_array(labels))
    return (
        LeastSquares(rows, 9, settings, weights=weights[labels != 0].astype(np.float32)),
        labels,
        weights,
    )


def errors(users, items, labels):
    return users[:, :-1] @ items[:, :-1].T + users[:, -1:] + items[:, -1] - labels


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("side", ["user", "item"])
def test_a_solve_leaves_no_gradient(seed, side):
    squares, labels, weights = problem(seed)
    if side == "item":
        labels, weights = labels.T, weights.T
    random = np.random.default_rng(seed)
    others = random.standard_normal((labels.shape[1], 4), np.float32)
    anchors, centres = random.standard_normal((2, len(labels), 4), np.float32)
    best = squares.best(side, others, Pull(anchors, 1.5), centres)
    design = np.column_stack([others[:, :-1], np.ones(len(others))])
    gradient = (weights * errors(best, others, labels)) @ design
    np.testing.assert_allclose(gradient + PENALTIES * (best - centres) + 1.5 * (best - anchors), 0, atol=1e-4)


def test_more_rounds_never_raise_the_loss():
    losses = []
    for rounds in range(1, 6):
        squares, labels, weights = problem(0, SETTINGS.model_copy(update={"rounds": rounds}))
        users, items = squares.factorise("", Context())
        size = np.sum(PENALTIES * np.vstack([users, items]) ** 2)
        losses.append(np.sum(weights * errors(users, items, labels) ** 2) + size)
    assert (np.diff(losses) < 0).all()


def test_folding_in_gives_the_fitted_users():
    squares, _, _ = problem(1)
    users, items = squares.factorise("", Context())
    np.testing.assert_array_equal(folded_in(squares.labels, items, SETTINGS, squares.weights), users)


def test_the_published_form_has_no_user_offsets():
    squares, _, _ = problem(2, SETTINGS.model_copy(update={"user_offsets": False}))
    users, items = squares.factorise("", Context())
    assert np.abs(users[:, -1]).max() < 1e-9 < np.abs(items[1:, -1]).min()


def test_cmf_with_no_share_for_the_source_ignores_its_ratings():
    upside_down = BOOKS.with_columns(rating=6 - pl.col("rating"))
    settings = {"rank": 3, "source_share": 0}
    first, second = (fit(TRAIN, "cmf", settings, **domains(books=rows)) for rows in (BOOKS, upside_down))
    assert predict(first, WARM_TEST).equals(predict(second, WARM_TEST))
