"""The sparse factorisation agrees with dense linear algebra."""

import numpy as np
import pytest
from scipy import sparse

from bayescount.arrays.cholesky import SparseCholesky, SparsityPattern


def factorize_matrix(matrix):
    entries = sparse.coo_array(matrix)
    return SparseCholesky(SparsityPattern(np.array(entries.coords), len(matrix)), entries.data)


def build_crossed_matrix(size):
    rng = np.random.default_rng(size)
    design = np.zeros((2 * size, size))
    for columns in rng.integers(size, size=(3, len(design))):
        design[np.arange(len(design)), columns] = rng.normal(size=len(design))
    return design.T @ design + np.eye(size)


MATRICES = {
    "diagonal": np.diag([1.0, 2.0, 3.0]),
    "interpreted": build_crossed_matrix(10),
    "compiled": build_crossed_matrix(150),
    "tridiagonal": 2.1 * np.eye(400) - np.eye(400, k=1) - np.eye(400, k=-1),
}


@pytest.mark.parametrize("matrix", MATRICES.values(), ids=MATRICES)
def test_results_match_dense_algebra(matrix):
    cholesky, inverse = factorize_matrix(matrix), np.linalg.inv(matrix)
    assert cholesky.compute_log_determinant() == pytest.approx(np.linalg.slogdet(matrix)[1])
    np.testing.assert_allclose(cholesky.solve(matrix[0]), np.eye(len(matrix))[0], atol=1e-12)
    np.testing.assert_allclose(cholesky.compute_selected_inverse(), inverse[matrix != 0])
    root = cholesky.whiten_gradients(np.eye(len(matrix)))
    np.testing.assert_allclose(root.T @ root, inverse, atol=1e-12)


def test_samples_have_the_inverse_as_covariance():
    matrix = MATRICES["interpreted"]
    samples = factorize_matrix(matrix).sample_normal(200_000, np.random.default_rng(0))
    np.testing.assert_allclose(np.cov(samples), np.linalg.inv(matrix), atol=0.01)


def test_repeated_entries_add_up_and_explicit_zeros_are_inverted():
    rows, columns = [0, 0, 1, 2, 0, 1, 1, 2, 0, 2], [0, 0, 1, 2, 1, 0, 2, 1, 2, 0]
    values = np.array([1.0, 2, 3, 3, 1, 1, 1, 1, 0, 0])
    inverse = SparseCholesky(
        SparsityPattern(np.array([rows, columns]), 3), values
    ).compute_selected_inverse()
    np.testing.assert_allclose(
        inverse, np.linalg.inv([[3, 1, 0], [1, 3, 1], [0, 1, 3]])[rows, columns]
    )


@pytest.mark.parametrize("matrix", [[[1, 2], [2, 1]], [[1, 1], [1, 1]], [[np.nan, 1], [1, 1]]])
def test_matrix_that_is_not_definite_is_flagged(matrix):
    assert not factorize_matrix(np.array(matrix, dtype=float)).is_definite
