import numpy as np
import pytest

from borrow.features.svd import randomised_svd


def matrix_with(values, rows=60, columns=40):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(size, len(values)))).Q for size in (rows, columns))
    return (left * values @ right.T).astype(np.float32)


def svd_of(matrix, count):
    return randomised_svd(lambda x: matrix.T @ (matrix @ x), matrix.shape[1], count, np.random.default_rng(1))


def test_agrees_with_the_exact_decomposition():
    matrix = matrix_with(0.8 ** np.arange(30))
    values, vectors = svd_of(matrix, 5)
    exact = np.linalg.svd(matrix)
    np.testing.assert_allclose(values, exact.S[:5], rtol=1e-4)
    np.testing.assert_allclose(np.abs(exact.Vh[:5] @ vectors), np.eye(5), atol=1e-3)


@pytest.mark.parametrize("leading", [[3, 2], [0, 0]])
def test_beyond_the_rank_values_are_zero_and_vectors_stay_orthonormal(leading):
    values, vectors = svd_of(matrix_with(leading, columns=4), 6)
    np.testing.assert_allclose(values, [*leading, 0, 0], atol=3e-3)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(4), atol=1e-5)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_wide_matrix_of_low_rank_is_recovered_at_any_scale(scale):
    leading = scale * np.array([5, 1, 0.05])
    matrix = matrix_with(leading, columns=3_000)
    values, vectors = svd_of(matrix, 10)
    np.testing.assert_allclose(values[:3], leading, rtol=1e-3)
    assert values[3:].max() < 1e-3 * values[0]
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(10), atol=1e-5)
    np.testing.assert_allclose(matrix @ vectors[:, :3] @ vectors[:, :3].T, matrix, atol=1e-5 * scale)
