"""Limiting cases and identities, for parameters at which no reference series can be summed."""

import numpy as np
import pytest
from scipy import stats

from bayescount.arrays import numeric
from bayescount.families import Predictors, genpoisson, get_family

COMPOISSON = get_family("compoisson")


def build_predictors(mu, log_theta):
    return Predictors(np.log(mu), None, np.float64(log_theta))


@pytest.mark.parametrize("mu", [1e-8, 0.3, 1.0, 7.0, 49.9, 50.1, 3000.0])
def test_compoisson_reduces_to_poisson_and_geometric(mu):
    y = np.round(mu) + np.arange(5.0)
    for log_theta, reference in ((0, stats.poisson(mu)), (-300, stats.geom(1 / (1 + mu), loc=-1))):
        actual = COMPOISSON.logpmf(numeric, y, build_predictors(mu, log_theta))
        np.testing.assert_allclose(
            actual, reference.logpmf(y), rtol=1e-8 if mu < 1e-3 else 1e-11, atol=1e-14
        )


@pytest.mark.parametrize("log_theta", [10, 23, 300])
@pytest.mark.parametrize("mu", [0.2, 1.0, 3.75, 20.5])
def test_compoisson_concentrates_on_two_counts_at_large_theta(mu, log_theta):
    y = np.arange(30.0)
    pmf = np.exp(COMPOISSON.logpmf(numeric, y, build_predictors(mu, log_theta)))
    np.testing.assert_allclose(pmf, np.maximum(1 - np.abs(y - mu), 0), atol=1e-7)


def test_compoisson_is_normalized_with_mean_mu_at_any_dispersion():
    rng = np.random.default_rng(1)
    for log_mu, log_theta in rng.uniform([-5, -12], [7.5, 5], size=(200, 2)):
        mu = np.exp(log_mu)
        y = np.arange(50 * mu + 60)
        pmf = np.exp(COMPOISSON.logpmf(numeric, y, build_predictors(mu, log_theta)))
        tolerance = 2e-14 * (1 + mu * np.exp(log_theta) * (1 + abs(log_mu)))
        assert pmf.sum() == pytest.approx(1, abs=tolerance)
        assert pmf @ y == pytest.approx(mu, rel=tolerance)


@pytest.mark.parametrize("log_theta", [-40.0, -30.0, -10.0, 0.0, 10.0])
def test_compoisson_draws_match_moments_at_large_mean(log_theta):
    eta = Predictors(np.full(4000, 30.0), None, log_theta)
    z = COMPOISSON.sample(np.random.default_rng(2), eta) - COMPOISSON.mean(eta)
    z /= np.sqrt(COMPOISSON.variance(eta))
    assert z.mean() == pytest.approx(0, abs=0.07)
    assert z.std() == pytest.approx(1, abs=0.1)


def test_genpoisson_draws_match_cdf_beyond_generation_limit(monkeypatch):
    monkeypatch.setattr(genpoisson, "_MAX_GENERATIONS", 100)
    family, eta = get_family("genpoisson"), build_predictors(2000.0, -9.0)
    draws = family.sample(np.random.default_rng(3), eta._replace(main=np.full(20_000, eta.main)))
    y = np.arange(200_000.0)
    empirical_cdf = np.searchsorted(np.sort(draws), y, side="right") / len(draws)
    assert np.abs(empirical_cdf - np.cumsum(np.exp(family.logpmf(numeric, y, eta)))).max() < 0.015


def test_truncated_negbinomial_tends_to_log_series():
    family, eta, reference = (
        get_family("truncated_negbinomial"),
        build_predictors(3 * np.exp(-200), -200),
        stats.logser(0.75),
    )
    y = np.arange(1.0, 20)
    np.testing.assert_allclose(family.logpmf(numeric, y, eta), reference.logpmf(y), rtol=1e-10)
    assert family.variance(eta) == pytest.approx(reference.var())
