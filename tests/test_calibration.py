"""A fast subset of the calibration study, and posteriors that are difficult to sample."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayescount as bc
from bayescount.density.joint import ParameterDensity
from benchmarks import calibration
from benchmarks.calibration import Case

FAST_CASES = [
    Case(family, 30) for family in ("poisson", "negbinomial", "binomial", "hurdle_poisson")
]


def run_rank_study(cases, replicate_count):
    rows = [
        calibration.simulate_ranks(case, seed) for seed, case in enumerate(cases * replicate_count)
    ]
    return calibration.check_uniformity(pd.DataFrame(rows).drop(columns=["sampler", "warned"]))


def test_ranks_are_uniform():
    assert run_rank_study(FAST_CASES, 25)["inside"].all()


def test_rank_study_detects_underdispersed_sampler(monkeypatch):
    """Draws from the cubed density pass R-hat, ESS and Pareto k. Only the ranks detect them."""
    log_density = ParameterDensity.compute_values
    monkeypatch.setattr(
        ParameterDensity, "compute_values", lambda self, z: 3 * log_density(self, z)
    )
    assert not run_rank_study(FAST_CASES[:1], 50)["inside"].all()


def assert_matches_grid(draws, grid, log_density):
    """Compare the empirical CDF of `draws` with the CDF by quadrature on `grid`."""
    cdf = np.cumsum(np.exp(log_density - log_density.max()))
    assert stats.kstest(draws, lambda x: np.interp(x, grid, cdf / cdf[-1])).statistic < 0.05


@pytest.mark.parametrize("scale", [1e-3, 1e-5])
def test_second_mode_from_heavy_tailed_prior_is_sampled(scale):
    y, grid = (
        np.array([3, 5, 2, 4, 3]),
        np.sort(np.r_[np.linspace(-3, 4, 20001), scale * np.linspace(-300, 300, 20000)]),
    )
    priors = {"Intercept": bc.Prior("Cauchy", alpha=0, beta=scale)}
    fit = bc.Model("y ~ 1", pd.DataFrame({"y": y}), "poisson", priors=priors).fit(random_seed=1)
    log_density = y.sum() * grid - len(y) * np.exp(grid) + stats.cauchy.logpdf(grid, 0, scale)
    assert_matches_grid(fit._estimate.points[:, 0], grid, log_density + np.log(np.gradient(grid)))


def test_heavy_posterior_tail_is_sampled():
    data, grid = pd.DataFrame({"y": [0] * 20}), np.linspace(-400, 3, 400_001)
    fit = bc.Model("y ~ 1", data, "poisson").fit(random_seed=1)
    log_density = -20 * np.exp(grid) + stats.t.logpdf(grid, 4, np.log(0.5 / 20), 2.5)
    assert_matches_grid(fit._estimate.points[:, 0], grid, log_density)


@pytest.mark.parametrize("seed", range(3))
def test_ridge_between_zero_inflation_and_overdispersion_is_sampled(seed):
    """Excess zeros may be structural or due to a small theta, which gives a curved ridge."""
    rng = np.random.default_rng(seed)
    y = rng.negative_binomial(0.6, 0.3, 150) * (rng.random(150) > 0.5)
    fit = bc.Model("y ~ 1", pd.DataFrame({"y": y}), "zero_inflated_negbinomial").fit(random_seed=1)
    zero = np.linspace(-14, 3, 400)
    main, logit, log_theta = np.meshgrid(
        np.linspace(-4, 3, 90), zero, np.linspace(-6, 12, 90), sparse=True
    )
    theta, p = np.exp(log_theta), stats.logistic.cdf(logit)
    log_density = stats.t.logpdf(main, 4, np.log((y.sum() + 0.5) / 150), 2.5)
    log_density = log_density + stats.logistic.logpdf(logit) + stats.norm.logpdf(log_theta, 1, 2.5)
    for value, count in zip(*np.unique(y, return_counts=True), strict=True):
        count_pmf = stats.nbinom.pmf(value, theta, theta / (theta + np.exp(main)))
        log_density += count * np.log((1 - p) * count_pmf + p * (value == 0))
    log_marginal = np.log(np.exp(log_density - log_density.max()).sum(axis=(1, 2)) + 1e-300)
    assert_matches_grid(fit._estimate.points[:, 1], zero + 0.02, log_marginal)
