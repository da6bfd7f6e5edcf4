"""The latent sampler and its linear algebra, against dense matrices, calibration and NUTS."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, sparse

import bayescount as bc
from bayescount.arrays import stacked_cholesky
from bayescount.arrays.cholesky import SparseCholesky, SparsityPattern
from benchmarks import calibration, latent, revision
from benchmarks.calibration import Case

SIZE = 6


def build_precisions(count, rng):
    """Tridiagonal matrices, the pattern with a sum-to-0 constraint, and their covariances."""
    template = sparse.coo_array(np.eye(SIZE) + np.eye(SIZE, k=1) + np.eye(SIZE, k=-1))
    pattern = SparsityPattern(np.array(template.coords), SIZE, np.full((1, SIZE), SIZE**-0.5))
    roots = rng.uniform(0.5, 2, (count, SIZE, SIZE)) * (np.eye(SIZE) + np.eye(SIZE, k=1))
    precisions, basis = roots @ roots.mT, linalg.null_space(pattern.constraints)
    covariances = basis @ np.linalg.inv(basis.T @ precisions @ basis) @ basis.T
    return precisions[:, template.row, template.col], pattern, covariances


@pytest.mark.parametrize("min_separate_entries", [1, 1000])
def test_stack_keeps_the_accepted_factors(min_separate_entries, monkeypatch):
    monkeypatch.setattr(stacked_cholesky, "_MIN_SEPARATE_ENTRIES", min_separate_entries)
    rng, is_taken = np.random.default_rng(0), np.array([True, False, True])
    values, pattern, covariances = build_precisions(6, rng)
    upper_values = np.array([pattern.sum_upper_entries(x) for x in values])
    stack, other = (stacked_cholesky.StackedCholesky(pattern, 3) for _ in range(2))
    log_determinants = stack.factorize_matrices(upper_values[:3])
    expected = -np.log(np.linalg.eigvalsh(covariances[:3])[:, 1:]).sum(axis=1)
    np.testing.assert_allclose(log_determinants, expected)

    other.factorize_matrices(upper_values[3:])
    stack.take_factors(other, is_taken)
    roots = np.stack([stack.color_noise(np.tile(u, (3, 1))) for u in np.eye(SIZE)], axis=2)
    np.testing.assert_allclose(roots @ roots.mT, covariances[[3, 1, 5]], atol=1e-10)
    x = stack.color_noise(rng.normal(size=(3, SIZE)))
    np.testing.assert_allclose(stack.color_noise(stack.whiten_points(x, rng)), x)


def test_factors_in_use_are_not_overwritten_by_later_ones():
    values, pattern, covariances = build_precisions(4, np.random.default_rng(0))
    first = SparseCholesky(pattern, values[0])
    assert not SparseCholesky(pattern, 0 * values[0]).is_definite
    for entries, covariance in zip(values, covariances, strict=True):
        actual = SparseCholesky(pattern, entries).solve(np.eye(SIZE)[0])
        np.testing.assert_allclose(actual, covariance[0])
    assert not SparseCholesky(pattern, 0 * values[0]).is_definite
    np.testing.assert_allclose(first.solve(np.eye(SIZE)[0]), covariances[0, 0])


@pytest.mark.parametrize("method", ["mle", "posterior"])
def test_cycles_are_found_although_a_line_is_a_local_maximum(method):
    rng, t = np.random.default_rng(1), np.arange(114)
    truth = 6 + 1.5 * np.sin(2 * np.pi * t / 9.6)
    data = pd.DataFrame({"t": t, "y": rng.poisson(rng.gamma(10, np.exp(truth) / 10))})
    fit = bc.Model("y ~ s(t, k=40)", data, "negbinomial").fit(method, random_seed=1)
    assert np.std(fit.predict(kind="link")["estimate"] - truth) < 0.3


@pytest.mark.slow
def test_ranks_are_uniform_with_a_smooth_a_series_and_areas():
    cases = [Case("poisson", 48, "s(x, k=5) + ar1(g)"), Case("binomial", 48, "x + bym2(g)")]
    rows = [calibration.simulate_ranks(case, seed) for seed, case in enumerate(cases * 12)]
    ranks = pd.DataFrame(rows).drop(columns=["sampler", "warned"])
    assert calibration.check_uniformity(ranks)["inside"].all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_bym2_agrees_with_nuts_on_a_model_written_by_hand():
    (row,) = latent.compare_posteriors("scotland_bym2", None, draw_count=1000)
    assert row["In Monte Carlo errors"] < 4.5


def test_false_maximum_of_a_binary_series_gives_a_warning():
    """The data are Poisson, yet Laplace's value for this hurdle is 60 higher, at an sd of 49."""
    data = revision.simulate_data("counts", "series", 1)
    with pytest.warns(bc.ConvergenceWarning, match="cannot be trusted"):
        bc.Model("y ~ x + treated + ar1(t)", data, "hurdle_poisson").fit("mle")
