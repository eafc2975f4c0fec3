"""The steps of the four methods, against worked examples and plain dense arithmetic."""

import numpy as np
import polars as pl
import pytest

import borrow
from borrow._utils.execution import Serial
from borrow.arrays import SparseRows, offsets
from borrow.papers.common.observed import Observed, in_lanes
from borrow.papers.common.sgd import MixedFactors, MixedRates, mixed_epoch
from borrow.papers.crcrcf.baselines import csvd, dlscf, ekt, tmf
from borrow.papers.crcrcf.baselines.evidence import Evidence

USERS, ITEMS, RANK = 14, 11, 3
WEIGHTS = (1, 0.4)


def observed(table):
    """NaN is missing."""
    table = np.array(table, np.float32)
    known = ~np.isnan(table)
    entries = SparseRows(offsets(known.sum(axis=1)), known.nonzero()[1].astype(np.int32), table[known])
    return Observed(entries, table.shape[1], Serial())


def dense(matrix):
    return matrix.entries.to_scipy(matrix.n_columns).toarray()


def normal(random, *shape):
    return random.standard_normal(shape, np.float32)


def residuals(tables, estimates):
    return np.nan_to_num(estimates - tables)


def weighted_error(tables, estimates):
    return WEIGHTS @ np.sum(residuals(tables, estimates) ** 2, axis=(1, 2))


@pytest.fixture(params=range(3))
def random(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def tables(random):
    """Stars and thumbs from 0 to 1, with observed zeros."""
    values = np.stack([random.integers(levels + 1, size=(USERS, ITEMS)) / levels for levels in (4, 1)])
    return np.where(random.random(values.shape) < [[[0.4]], [[0.8]]], values, np.nan)


def test_singular_vectors_are_those_of_the_matrix_with_zeros_filled_in(tables, random):
    left, right = observed(tables[1]).singular_vectors(RANK, random)
    exact_left, _, exact_right = np.linalg.svd(np.nan_to_num(tables[1]))
    np.testing.assert_allclose(abs(left.T @ exact_left[:, :RANK]), np.eye(RANK), atol=1e-3)
    np.testing.assert_allclose(abs(exact_right[:RANK] @ right), np.eye(RANK), atol=1e-3)


class TestCsvd:
    def test_the_lowest_rating_is_an_observation(self):
        rows = pl.DataFrame({"user": ["a", "b"], "item": ["x", "y"], "rating": [5, 1]})
        evidence = Evidence.of(borrow.Dataset(borrow.Ratings(rows)).signals, Serial())
        unit = np.full((2, 1), 0.5**0.5, np.float32)
        core = evidence.stars.squared_error(unit).best_core(unit, penalty=0.5)
        assert core.item() == pytest.approx(0.5, abs=1e-6)
        pairs = np.divmod(np.arange(4, dtype=np.int32), 2)
        np.testing.assert_allclose(evidence.factors(unit @ core, unit).predict(*pairs), 2, atol=1e-6)
        without_it = observed([[1, np.nan], [np.nan, np.nan]]).squared_error(unit).best_core(unit, 0.5)
        assert without_it.item() == pytest.approx(0.666667, abs=1e-6)

    def test_the_core_is_a_ridge_regression_on_products_of_factors(self, tables, random):
        users, items = normal(random, USERS, RANK), normal(random, ITEMS, RANK)
        known = ~np.isnan(tables[0])
        design = np.kron(users, items)[known.ravel()]
        expected = np.linalg.solve(design.T @ design + 0.3 * np.eye(RANK**2), design.T @ tables[0][known])
        core = observed(tables[0]).squared_error(items).best_core(users, 0.3)
        np.testing.assert_allclose(core.ravel(), expected, atol=1e-5)

    def test_a_step_is_the_published_one_lowers_the_error_and_stays_orthonormal(self, tables, random):
        users, items = (np.linalg.qr(normal(random, size, RANK))[0] for size in (USERS, ITEMS))
        cores = normal(random, 2, RANK, RANK)
        errors = [observed(table).squared_error(items) for table in tables]
        weights = np.reshape(WEIGHTS, (2, 1, 1))
        for _ in range(5):
            before = users @ cores @ items.T
            off = residuals(tables, before)
            gradient = (weights * off @ items @ cores.mT).sum(axis=0)
            change = (gradient - users @ users.T @ gradient) @ cores @ items.T
            seen = change * ~np.isnan(tables)
            step = np.sum(weights * off * seen) / np.sum(weights * seen**2)
            users, cores = csvd.orthonormal_step(users, cores, errors, WEIGHTS)
            np.testing.assert_allclose(users @ cores @ items.T, before - step * change, atol=1e-4)
            assert weighted_error(tables, users @ cores @ items.T) < weighted_error(tables, before)
            np.testing.assert_allclose(users.T @ users, np.eye(RANK), atol=1e-6)

    def test_cmtf_rows_are_at_the_minimum(self, tables, random):
        items, cores = normal(random, ITEMS, RANK), normal(random, 2, RANK, RANK)
        penalties = random.uniform(0.1, 1, USERS)
        errors = [observed(table).squared_error(items) for table in tables]
        users = csvd.ridge_rows(cores, errors, WEIGHTS, penalties)
        slopes = residuals(tables, users @ cores @ items.T) @ items @ cores.mT
        np.testing.assert_allclose(np.tensordot(WEIGHTS, slopes, 1), -penalties[:, None] * users, atol=1e-4)


def mixed(mean, **tables):
    biases = (np.zeros(len(tables[side]), np.float32) for side in ("users", "items"))
    wide = {name: in_lanes(np.array(table, np.float32)) for name, table in tables.items()}
    return MixedFactors(np.float32([mean]), *biases, **wide)


def run_epoch(model, stars, thumbs, pools, *rates):
    """With every draw just below 1, each user's stars and then their thumbs come in order."""
    draws = np.full(len(stars) + len(thumbs), 0.9999, np.float32)
    order = np.arange(len(model.users), dtype=np.int32)
    rates = MixedRates(*np.float32(rates))
    mixed_epoch(model, stars.entries, thumbs.entries, pools.entries, rates, order, draws)


class TestTmf:
    def test_the_worked_estimate_and_step(self):
        pools = tmf.pooling(observed([[1, 1, 1, 1, 0, np.nan]]), weights=(1, 2))
        model = mixed(3, users=[[0.5]], thumb_users=[[1]], items=[[2]] * 6, pooled=[[-0.3], [0.1]] * 6)
        users, items = tmf.as_product(model, pools, rank=1)
        assert users[0] @ items[5] == pytest.approx(4.2, abs=1e-6)
        run_epoch(model, observed([[np.nan] * 5 + [5]]), observed([[np.nan] * 6]), pools, 0.1, 0, 1, 0.5)
        assert (model.users[0, 0], model.items[5, 0]) == pytest.approx((0.66, 2.068), abs=1e-6)
        assert model.pooled[1::2, 0] == pytest.approx([0.26] * 4 + [0.1] * 2, abs=1e-6)
        assert model.pooled[::2, 0] == pytest.approx([-0.3] * 4 + [-0.14, -0.3], abs=1e-6)

    @pytest.mark.parametrize(("rank", "weights"), [(3, (1, 2)), (20, (1, 2)), (3, (0, 0))])
    def test_an_epoch_equals_updating_every_row_at_every_sample(self, tables, random, rank, weights):
        sizes = {"users": USERS, "thumb_users": USERS, "items": ITEMS, "pooled": 2 * ITEMS}
        model = mixed(0.5, **{name: 0.2 * normal(random, size, rank) for name, size in sizes.items()})
        plain = MixedFactors(*(array.astype(np.float64) for array in model))
        rates = step, penalty, thumb_weight, own = 0.05, 0.1, 0.7, 0.6
        for user in range(USERS):
            u, w, thumbs = plain.users[user], plain.thumb_users[user], tables[1, user]
            share = np.zeros((ITEMS, 2))
            for like in (0, 1):
                share[thumbs == like, like] = weights[like] / np.sqrt(max(np.sum(thumbs == like), 1))
            share = share.reshape(-1, 1)
            for item in np.flatnonzero(~np.isnan(tables[0, user])):
                old, v, z = u.copy(), plain.items[item].copy(), np.sum(share * plain.pooled, axis=0)
                biases = plain.mean[0] + plain.user_bias[user] + plain.item_bias[item]
                error = tables[0, user, item] - biases - (u + z) @ v
                plain.mean[0] += step * error
                plain.user_bias[user] += step * (error - penalty * plain.user_bias[user])
                plain.item_bias[item] += step * (error - penalty * plain.item_bias[item])
                u += step * (error * v - penalty * u)
                plain.items[item] += step * (error * (own * old + (1 - own) * w + z) - penalty * v)
                plain.pooled[:] += step * (error * share * v - penalty * (share > 0) * plain.pooled)
            for item in np.flatnonzero(~np.isnan(thumbs)):
                old, v = w.copy(), plain.items[item].copy()
                error = thumbs[item] - w @ v
                w += step * thumb_weight * (error * v - penalty * w)
                plain.items[item] += step * thumb_weight * (error * (own * old + (1 - own) * u) - penalty * v)
        stars, thumbs = map(observed, tables)
        run_epoch(model, stars, thumbs, tmf.pooling(thumbs, weights), *rates)
        for ours, theirs in zip(model, plain, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-5)


class TestDlscf:
    def test_the_worked_shrinkages(self):
        np.testing.assert_allclose(dlscf.shrink_singular_values(np.diag([3.0, 1]), 2), np.diag([1, 0]))
        columns = np.array([[3, 0.3, 0], [4, 0.4, 0]])
        np.testing.assert_allclose(dlscf.shrink_columns(columns, 1), [[2.4, 0, 0], [3.2, 0, 0]])

    def test_the_gradient_matches_finite_differences(self, tables, random):
        shapes = [(USERS, 5), (5, RANK), (ITEMS, 5), (5, RANK), (RANK, RANK), (2, RANK, RANK)]
        layers = dlscf.Layers(*(0.5 * normal(random, *shape) for shape in shapes))

        def loss(name, change):
            moved = layers._replace(**{name: getattr(layers, name) + change})
            moved = dlscf.Layers(*(array.astype(np.float64) for array in moved))
            users, cores, items = moved.products()
            ridge = sum(np.sum(array**2) for array in moved[:4])
            return (weighted_error(tables, users @ cores @ items.T) + 0.3 * ridge) / 2

        slopes = dlscf.gradient(layers, list(map(observed, tables)), WEIGHTS, ridge=0.3)
        for name, slope in slopes._asdict().items():
            change = 1e-5 * random.standard_normal(slope.shape)
            measured = (loss(name, change) - loss(name, -change)) / 2
            assert np.vdot(slope, change) == pytest.approx(measured, rel=1e-3)


class TestEkt:
    def test_the_graph_links_the_nearest_rows_both_ways(self, random):
        table = np.where(random.random((USERS, ITEMS)) < 0.7, random.random((USERS, ITEMS)), np.nan)
        filled = np.nan_to_num(table)
        unit = filled / np.linalg.norm(filled, axis=1, keepdims=True)
        cosine = unit @ unit.T - 2 * np.eye(USERS)
        nearest = cosine >= np.sort(cosine)[:, [-3]]
        np.testing.assert_array_equal(dense(ekt.nearest_neighbours(observed(table), 3)), nearest | nearest.T)

    def test_factors_stay_positive_and_the_objective_never_rises(self, tables, random):
        smoothing = (0.2, 0.1)
        settings = ekt.EktSettings(
            thumb_weight=WEIGHTS[1], tie=0.5, star_smoothing=0.2, thumb_smoothing=0.1, steps=1
        )
        users, items = (
            ekt.Side.of(list(map(observed, both)), abs(normal(random, both.shape[1], RANK)), neighbours=3)
            for both in (tables, tables.mT)
        )
        cores = abs(normal(random, 3, RANK, RANK))

        def objective():
            estimates = np.array(users.factors) @ (cores[0] + cores[1:]) @ np.array(items.factors).mT
            total = weighted_error(tables, estimates) + settings.core_penalty * np.sum(cores**2)
            for side in (users, items):
                total += settings.tie * np.sum(np.subtract(*side.factors) ** 2)
                for weight, graph, rows in zip(smoothing, map(dense, side.graphs), side.factors, strict=True):
                    total += weight * np.trace(rows.T @ (np.diag(graph.sum(axis=1)) - graph) @ rows)
            return total

        history = [objective()]
        for _ in range(25):
            cores = ekt.improve(users, items, cores, settings)
            history.append(objective())
            cores = ekt.improve(items, users, cores.mT, settings).mT
            history.append(objective())
        assert (np.diff(history) < 0).all()
        assert all(array.min() > 0 for array in (cores, *users.factors, *items.factors))
