"""The zero-inflation bijector changes the sampler's efficiency, not its target distribution."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayescount as bc
from bayescount.optimization.search import find_local_maxima
from bayescount.samplers.bijectors import ZeroInflationBijector, choose_bijector
from tests import reference
from tests.densities import build_densities
from tests.samplers.test_posterior import assert_matches_quadrature


@pytest.mark.parametrize("priors", [None, {("zero", "ment"): bc.Prior("Normal", mu=0, sigma=1)}])
def test_bijector_has_consistent_inverse_and_jacobian(priors):
    (density,) = build_densities(
        reference.build_model("biochemists_zip", priors=priors), has_jacobian=True
    )
    bijector = choose_bijector(density, find_local_maxima(density)[0])
    assert isinstance(bijector, ZeroInflationBijector)
    w = np.random.default_rng(1).normal(size=(5, density.size))
    z, log_jacobian = bijector.transform_points(w)
    np.testing.assert_allclose(bijector.invert_points(z), w, atol=1e-9)
    numerical_jacobians = [
        bijector.compute_secants(x, 1e-5 * np.eye(density.size)) / 1e-5 for x in w
    ]
    np.testing.assert_allclose(np.linalg.slogdet(numerical_jacobians)[1], log_jacobian, atol=1e-6)


@pytest.mark.parametrize("sampler", ["independence", "hmc"])
def test_weak_zero_part_matches_quadrature(sampler):
    x = np.repeat([0, 1], 20)
    y = np.r_[
        np.repeat([0, 1, 2, 3, 5], [3, 6, 5, 4, 2]), np.repeat([0, 1, 2, 3, 4], [6, 4, 5, 3, 2])
    ]
    model = bc.Model("y ~ 1 | x", pd.DataFrame({"x": x, "y": y}), "zero_inflated_poisson")
    fit = model.fit(sampler=sampler, draws=4000, random_seed=1)

    main, zero_intercept, slope = np.ix_(
        np.linspace(-0.3, 1.5, 91), np.linspace(-22, 3, 251), np.linspace(-35, 35, 351)
    )
    density = stats.t.pdf(main, 4, np.log((y.sum() + 0.5) / 40), 2.5)
    density = density * stats.logistic.pdf(zero_intercept) * stats.t.pdf(slope, 4, 0, 2.5)
    for value in (0, 1):
        p, level_counts = special.expit(zero_intercept + slope * (value - 0.5)), y[x == value]
        density *= (p + (1 - p) * np.exp(-np.exp(main))) ** (level_counts == 0).sum()
        density *= (1 - p) ** (level_counts > 0).sum()
        density *= np.exp(
            sum(
                stats.poisson.logpmf(count, np.exp(main))
                for count in level_counts[level_counts > 0]
            )
        )
    assert_matches_quadrature(fit, 0, main.ravel(), density.sum(axis=(1, 2)))
    assert_matches_quadrature(fit, 2, slope.ravel(), density.sum(axis=(0, 1)))


@pytest.mark.parametrize("seed", [0, 9, 11])
def test_biochemists_funnel_uses_independence_sampler(seed):
    assert reference.build_model("biochemists_zinb").fit(random_seed=seed).sampler == "independence"


def test_zero_part_without_intercept_gets_identity_bijector():
    model = bc.Model(
        "art ~ ment | 0 + fem", bc.datasets.load("biochemists"), "zero_inflated_poisson"
    )
    (density,) = build_densities(model, has_jacobian=True)
    assert not isinstance(
        choose_bijector(density, find_local_maxima(density)[0]), ZeroInflationBijector
    )


def test_bounded_zero_part_gets_identity_bijector():
    priors = {("zero", "Intercept"): bc.Prior("Uniform", lower=-3, upper=-2)}
    (density,) = build_densities(
        reference.build_model("biochemists_zip", priors=priors), has_jacobian=True
    )
    assert not isinstance(
        choose_bijector(density, find_local_maxima(density)[0]), ZeroInflationBijector
    )
