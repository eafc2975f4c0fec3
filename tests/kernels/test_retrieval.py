"""Each kernel against the plain dense computation."""

import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.sparse import csr_array

from borrow._utils.execution import Serial, no_progress
from borrow._utils.shards import Held
from borrow.arrays import NONE, SparseRows, stacked
from borrow.kernels.columns import weighted_sums, weighted_transpose
from borrow.kernels.inverse import invert_in_place
from borrow.kernels.matrices import thinned
from borrow.kernels.retrieval import NO_LAGS, affinity, pruned_product, regress_on_neighbours, retrieve
from borrow.kernels.rows import shared_entries, union
from borrow.kernels.selection import best_eligible
from borrow.kernels.sequences import windows_of
from borrow.models.auto.ranking.knn import KnnBuilder
from borrow.models.auto.ranking.settings import RankingSettings, budget_for
from borrow.models.auto.ranking.sharded_matrix import ShardedMatrix

SEEDS = range(8)


def sparse(dense):
    return SparseRows.from_scipy(csr_array(np.asarray(dense, np.float32)))


def dense(rows, n_columns):
    return rows.to_scipy(n_columns).toarray()


def counts(random, *shape, density=0.3):
    """Small whole numbers, so that sums are exact and ties are common."""
    return (random.integers(1, 4, shape) * (random.random(shape) < density)).astype(np.float32)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_pruned_product_keeps_the_largest_entries(seed):
    random = np.random.default_rng(seed)
    left, right, keep = counts(random, 30, 12), counts(random, 12, 30), int(random.integers(1, 35))
    merit = random.choice(np.float32([0.5, 1, 2]), 30)
    exact = left @ right * (1 - np.eye(30))
    got = dense(pruned_product(sparse(left), sparse(right), merit, keep, True, 0, 30, NO_LAGS), 30)
    assert ((got == 0) | (got == exact)).all()
    np.testing.assert_array_equal(np.sort(got * merit)[:, -keep:], np.sort(exact * merit)[:, -keep:])
    assert ((got > 0).sum(axis=1) <= keep).all()


def test_a_walk_by_hand():
    # Two users viewed item 0. One bought item 1; the other bought items 1 and 2.
    views, bought = sparse([[1, 0, 0], [1, 0, 0]]), sparse([[0, 1, 0], [0, 1, 1]])
    walk = KnnBuilder(3, budget_for("normal", RankingSettings(damping=0.5)), Serial()).knn(
        ShardedMatrix.of(views, 3, Serial()), ShardedMatrix.of(bought, 3, Serial()), zero_diagonal=True
    )
    expected = [0, (3**-0.5 + 4**-0.5) / (5 * 5) ** 0.5, 4**-0.5 / (5 * 4) ** 0.5]
    np.testing.assert_allclose(dense(walk, 3), [expected, [0] * 3, [0] * 3], rtol=1e-6)


def in_shards(matrix, ends):
    parts = [sparse(part) for part in np.split(matrix, ends)]
    return ShardedMatrix(Held(parts), matrix.shape[1], Held([Serial()] * len(parts)))


@pytest.mark.parametrize("seed", SEEDS)
def test_shards_are_merged_before_a_walk_is_cut(seed, monkeypatch):
    monkeypatch.setattr("borrow.models.auto.ranking.sharded_matrix._STEPS_A_MERGE", 500)
    random = np.random.default_rng(seed)
    start, end = (counts(random, 60, width) * random.random((60, width)) for width in (25, 30))
    graphs = KnnBuilder(30, budget_for("normal", RankingSettings(neighbours=4)), Serial())
    whole, cut = (
        dense(graphs.knn(in_shards(start, ends), in_shards(end, ends), zero_diagonal=True), 30)
        for ends in ([], np.sort(random.integers(61, size=3)))
    )
    np.testing.assert_allclose(cut, whole, rtol=1e-5)


@pytest.mark.parametrize("seed", SEEDS)
def test_sums_and_products_by_column(seed):
    random = np.random.default_rng(seed)
    matrix, weights = counts(random, 20, 9), counts(random, 20, density=0.7)
    np.testing.assert_array_equal(weighted_sums(sparse(matrix), weights, 9), weights @ matrix)
    np.testing.assert_array_equal(
        dense(weighted_transpose(sparse(matrix), weights, 9), 20), matrix.T * weights
    )
    vectors = counts(random, 9, 21, density=1)
    there_and_back = in_shards(matrix, [7, 7]).gram_times(vectors, weigh_users=False)
    np.testing.assert_array_equal(there_and_back, matrix.T @ matrix @ vectors)


@pytest.mark.parametrize("seed", SEEDS)
def test_shared_entries(seed):
    left, right = counts(np.random.default_rng(seed), 2, 12, 6)
    shared = shared_entries(*sparse(left)[:2], *sparse(right)[:2])
    np.testing.assert_array_equal(shared, right[left > 0] > 0)


@pytest.mark.parametrize(("length", "shift"), [(4, 0), (4, 2), (12, 0)])
def test_windows_of_a_visit_keep_each_item_once_and_need_two(length, shift):
    random = np.random.default_rng(0)
    item, gaps = random.integers(6, size=400, dtype=np.int32), random.choice([0, 1, 1, 1, 1, 1, 9], 400)
    restarts = np.arange(400) % 50 == 0
    step, visit = np.cumsum((gaps > 0) | restarts), np.cumsum((gaps > 5) | restarts)
    window = 400 * visit + (step - step[np.searchsorted(visit, visit)] + shift) // length
    expected = np.array([np.isin(range(6), item[window == each]) for each in np.unique(window)])
    rows = windows_of(item, gaps.cumsum(), step, restarts, 5, length, shift)
    np.testing.assert_array_equal(dense(rows, 6), expected[expected.sum(axis=1) > 1])


def test_with_every_neighbour_the_regression_is_non_negative_ridge():
    taken = counts(np.random.default_rng(0), 60, 9).clip(max=1)
    gram = taken.T @ taken
    weights = dense(
        regress_on_neighbours(sparse(gram * (1 - np.eye(9))), gram.diagonal().copy(), 10.0, 8, 0, 9), 9
    )
    for item in range(9):
        design = np.vstack([np.delete(taken, item, axis=1), 10**0.5 * np.eye(8)])
        exact = nnls(design, np.append(taken[:, item], np.zeros(8)))[0]
        np.testing.assert_allclose(np.delete(weights[item], item), exact, atol=1e-3)


@pytest.mark.parametrize("seed", SEEDS)
def test_retrieval_takes_the_eligible_items_with_most_priority(seed):
    random = np.random.default_rng(seed)
    seeds, walks = counts(random, 2, 6, 10), counts(random, 2, 10, 40, density=0.15)
    allowed, barred, trust = random.random(40) < 0.8, counts(random, 6, 40), np.float32([1, 0.3])
    items, features = np.full((6, 12), NONE, np.int32), np.zeros((6, 12, 5), np.float32)
    first_rows = np.array([0, 10])
    seed_rows, walk_rows = (stacked([sparse(part) for part in parts]) for parts in (seeds, walks))
    retrieve(seed_rows, walk_rows, first_rows, trust, allowed, sparse(barred), items, features)

    scores = seeds @ walks
    shares = scores / np.maximum(scores.max(axis=2, keepdims=True), 1e-9)
    priority = np.sqrt(np.tensordot(trust, shares**2, 1)) * allowed * (barred == 0)
    np.testing.assert_allclose(np.sort(features[..., 0]), np.sort(priority)[:, -12:], atol=1e-5)
    for query, place in zip(*np.nonzero(items != NONE), strict=True):
        at = np.s_[:, query, items[query, place]]
        np.testing.assert_allclose(features[query, place, 1:], [*shares[at], *scores[at] ** 0.25], rtol=1e-5)


def test_affinity_is_a_cosine():
    vectors, cosines = np.float32([[1, 0], [0, 1], [0.6, 0.8]]), np.empty((2, 2), np.float32)
    affinity(sparse([[3, 4, 0], [0, 0, 0]]), vectors, vectors, np.int32([[2, 0], [2, 0]]), cosines)
    np.testing.assert_allclose(cosines, [[1, 0.6], [0, 0]], rtol=1e-6)


def test_thinning_shortens_only_long_rows():
    lengths = np.diff(thinned(sparse([[1] * 100, [1] * 7 + [0] * 93]), 10).indptr)
    assert lengths.tolist() == [10, 7]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("n", [20, 300])
def test_selection_is_a_stable_sort_of_the_eligible_items(seed, n):
    random = np.random.default_rng(seed)
    scores, allowed, barred = counts(random, 5, n) - 1, random.random(n) < 0.7, counts(random, 5, n)
    scores[:, random.integers(n, size=4)] = 9
    items, best = np.full((5, 10), NONE, np.int32), np.full((5, 10), -np.inf, np.float32)
    best_eligible(scores, allowed, sparse(barred), items, best)
    for row in range(5):
        expected = [
            item
            for item in np.argsort(-scores[row], kind="stable")
            if allowed[item] and not barred[row, item]
        ]
        assert items[row].tolist() == (expected + [NONE] * 10)[:10]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("n_parts", [3, 21])
def test_a_union_is_a_sum(seed, n_parts):
    parts = counts(np.random.default_rng(seed), n_parts, 7, 9)
    np.testing.assert_array_equal(dense(union([sparse(part) for part in parts], 7), 9), parts.sum(axis=0))


def test_the_inverse_across_several_tiles(monkeypatch):
    monkeypatch.setattr("borrow.kernels.inverse._TILE", 16)
    taken = counts(np.random.default_rng(0), 80, 50)
    matrix = taken.T @ taken + 5 * np.eye(50, dtype=np.float32)
    exact = np.linalg.inv(matrix.astype(float))
    invert_in_place(matrix, Serial(), no_progress)
    np.testing.assert_allclose(matrix, exact, atol=1e-6)
