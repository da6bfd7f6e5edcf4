"""Products with a compressed matrix equal the dense products."""

import numpy as np
import pandas as pd
import pytest

import bayescount as bc
from bayescount.arrays.compressed import CompressedMatrix
from bayescount.data.row_batch import RowBatch

RNG = np.random.default_rng(1)


def build_centered_dummies(level_count):
    dummies = np.eye(level_count)[RNG.integers(level_count, size=500)]
    return np.column_stack([np.ones(500), RNG.normal(size=500), dummies - dummies.mean(axis=0)])


def test_only_wide_nearly_constant_matrix_is_compressed():
    assert CompressedMatrix.from_dense(build_centered_dummies(80)).deviations.nnz == 2 * 500 - 1
    assert CompressedMatrix.from_dense(build_centered_dummies(10)) is None
    assert CompressedMatrix.from_dense(RNG.normal(size=(500, 80))) is None


@pytest.mark.parametrize("zero_levels", [5, 70])
def test_products_equal_dense_products(zero_levels):
    x = {"main": build_centered_dummies(80), "zero": build_centered_dummies(zero_levels)}
    size = 84 + zero_levels
    layout = {"main": slice(82), "zero": slice(82, size)}
    rows = RowBatch(500, layout, x, {}).compress_matrices().select_rows(slice(100, 400))
    x = {part: matrix[100:400] for part, matrix in x.items()}
    assert ("zero" in rows.compressed) == (zero_levels == 70)
    points, row_weights = RNG.normal(size=(3, size)), RNG.normal(size=(3, 300))
    for coefficients, weights in ((points, row_weights), (points[0], row_weights[0])):
        np.testing.assert_allclose(
            rows.compute_predictors(coefficients).main, coefficients[..., :82] @ x["main"].T
        )
        np.testing.assert_allclose(
            rows.compute_gradient({"main": weights}, size)[..., :82], weights @ x["main"]
        )
    for a in x:
        for b in x:
            expected = x[a].T @ np.diag(row_weights[0]) @ x[b]
            np.testing.assert_allclose(
                rows.compute_hessian({(a, b): row_weights[0]}, size)[layout[a], layout[b]],
                expected,
                atol=1e-11,
            )


def test_many_level_factor_matches_closed_form_mle():
    """Each level's log rate is the log of its mean, with variance 1 / its total."""
    level = np.repeat(np.arange(120), 15)
    data = pd.DataFrame({"y": RNG.poisson(3 + level % 5), "f": pd.Categorical(level)})
    table = bc.Model("y ~ f", data, "poisson").fit("mle").summary()
    totals = data.groupby("f", observed=True)["y"].sum().to_numpy()
    np.testing.assert_allclose(table["estimate"][1:], np.log(totals[1:] / totals[0]), atol=1e-8)
    np.testing.assert_allclose(table["se"][1:], np.sqrt(1 / totals[1:] + 1 / totals[0]), rtol=1e-6)
