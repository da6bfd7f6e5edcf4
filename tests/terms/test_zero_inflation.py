"""A grouped zero-inflated mode is never a spurious maximum of the Laplace approximation."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import bayescount as bc
from bayescount.density.quadrature import replace_laplace
from tests import reference
from tests.densities import assert_gradient_matches_differences, build_densities


def simulate_inflated_groups(seed):
    rng = np.random.default_rng(seed)
    group_count, group_size = rng.choice([15, 40]), rng.choice([2, 3, 6])
    sd, intercept = rng.choice([0.7, 1.2, 2]), rng.choice([0.5, 1.5, 2.5])
    zero_probability, g = rng.choice([0.15, 0.4]), np.repeat(np.arange(group_count), group_size)
    x = rng.normal(size=len(g))
    counts = rng.poisson(np.exp(intercept + 0.3 * x + sd * rng.normal(size=group_count)[g]))
    return pd.DataFrame({"g": g, "x": x, "y": counts * (rng.random(len(g)) > zero_probability)})


def compute_exact_loglik(parameters, data):
    """Compute the marginal log-likelihood by the rectangle rule on a fine, fixed grid."""
    intercept, slope, zero, log_sd = parameters
    v, step = np.linspace(-6, 6, 1501, retstep=True)
    x, y = data[["x"]].to_numpy(), data[["y"]].to_numpy()
    eta = intercept + slope * x + np.exp(log_sd) * v
    row_loglik = y * eta - np.exp(eta) - special.gammaln(y + 1) + special.log_expit(-zero)
    row_loglik = np.where(y == 0, np.logaddexp(row_loglik, special.log_expit(zero)), row_loglik)
    level_loglik = row_loglik.reshape(data["g"].nunique(), -1, len(v)).sum(axis=1)
    return special.logsumexp(level_loglik - v**2 / 2, axis=1, b=step / np.sqrt(2 * np.pi)).sum()


# The Laplace approximation has a spurious maximum for seeds 12 and 41, and a pole for 24 and 58.
@pytest.mark.parametrize("seed", [12, 41, 24, 58])
def test_mle_is_exact_where_laplace_fails(seed):
    data = simulate_inflated_groups(seed)
    fit = bc.Model("y ~ x + (1 | g) | 1", data, "zero_inflated_poisson").fit("mle")
    estimate, root = fit._estimate.center[:4], fit._estimate.optimum.root[:4]
    exact = optimize.minimize(
        lambda w: -compute_exact_loglik(estimate + root @ w, data), np.zeros(4), tol=1e-3
    )
    assert np.abs(exact.x).max() < 0.02  # in standard errors
    assert fit.loglik == pytest.approx(-exact.fun, abs=0.1 * data["g"].nunique())
    assert "quadrature" in repr(fit)


def test_profile_limit_follows_exact_likelihood():
    data = simulate_inflated_groups(24)
    fit = bc.Model("y ~ x + (1 | g) | 1", data, "zero_inflated_poisson").fit("mle")
    estimate, upper = (
        fit._estimate.center[:4],
        bc.classical.profile_intervals(fit, terms=["x"]).upper,
    )
    profile = optimize.minimize(
        lambda others: -compute_exact_loglik(np.insert(others, 1, upper.item()), data),
        np.delete(estimate, 1),
    )
    assert 2 * (compute_exact_loglik(estimate, data) + profile.fun) == pytest.approx(3.84, abs=0.03)


@pytest.mark.parametrize("formula", ["y ~ x + (1 | g) | x", "y ~ x | (0 + x | g)"])
def test_quadrature_gradient_matches_finite_differences(formula):
    model = bc.Model(formula, simulate_inflated_groups(12), "zero_inflated_negbinomial")
    density = replace_laplace(build_densities(model, has_jacobian=False)[0])
    assert_gradient_matches_differences(density, density.start + 0.3)


@pytest.mark.filterwarnings("ignore::bayescount.BoundaryWarning")
def test_failure_with_two_group_terms_is_reported():
    data = simulate_inflated_groups(12).assign(h=lambda frame: frame.index % 3)
    model = bc.Model("y ~ x + (1 | g) + (1 | h) | 1", data, "zero_inflated_poisson")
    with pytest.warns(bc.ConvergenceWarning, match="Laplace's approximation fails"):
        model.fit("mle")


def test_valid_approximation_with_two_group_terms_matches_glmmtmb():
    """glmmTMB(count ~ mined + (1 | site) + (1 | spp), zi = ~mined, family = poisson)."""
    formula = "count ~ mined + (1 | site) + (1 | spp) | mined"
    fit = bc.Model(formula, reference.load_dataset("salamanders"), "zero_inflated_poisson").fit(
        "mle"
    )
    assert fit.loglik == pytest.approx(-901.6265, abs=1e-3)
    np.testing.assert_allclose(fit.coef("zero"), [-1.021, 1.798], atol=1e-3)
    np.testing.assert_allclose(np.log(fit.coef("group")), [-1.032, -0.499], atol=1e-3)
