"""A mode's group effects have independent draws and exact standard errors at any level count."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, special, stats

import bayescount as bc
from bayescount.estimates.effect_resampling import resample_effects
from tests.terms.test_modes import simulate_random_slopes


def simulate_groups(group_count, rows_per_group, family="poisson", intercept=1.0, sd=0.8):
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(group_count), rows_per_group)
    eta = rng.normal(intercept, sd, group_count)[group]
    y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, special.expit(eta))
    return pd.DataFrame({"g": group, "y": y, "x": rng.normal(size=len(y))})


def compute_dense_covariance(fit):
    """Return a Poisson fit's coefficient covariance (p, p) and its dense design matrix (n, p)."""
    model, optimum = fit._specification, fit._estimate.optimum
    design = model.rows.compute_predictors(np.eye(model.layout.size)).main.T
    parameter_count, mu = len(model.parameters), np.exp(design @ optimum.coefficients)
    precisions = []
    for group in model.layout.latent_terms:
        group_parameters = model.layout.to_summary_scale(optimum.coefficients)[
            model.layout.parameter_slices[group]
        ]
        covariance = np.diag(group_parameters[: group.column_count] ** 2)
        if group.column_count == 2:
            covariance[0, 1] = covariance[1, 0] = group_parameters.prod()
        precisions += [np.linalg.inv(covariance)] * group.level_count
    information = design[:, parameter_count:].T * mu @ design[
        :, parameter_count:
    ] + linalg.block_diag(*precisions)
    covariance = optimum.root @ optimum.root.T
    covariance[parameter_count:, parameter_count:] += np.linalg.inv(information)
    return covariance, design


@pytest.mark.parametrize("terms", ["(1 | g)", "(1 + x | g) + (1 | h)"])
def test_standard_errors_equal_dense_delta_method_with_many_levels(terms):
    data = simulate_random_slopes(group_count=450, group_size=4)
    data["y"] *= 1 + data["h"] % 3
    fit = bc.Model(f"y ~ x + {terms}", data, "poisson").fit("mle")
    covariance, design = compute_dense_covariance(fit)
    quantile, parameter_count = stats.norm.ppf(0.975), len(fit._specification.parameters)

    expected = np.sqrt(covariance.diagonal()[parameter_count:])
    np.testing.assert_allclose(fit.group_effects()["se"], expected, rtol=1e-6)

    link = fit.predict(kind="link")
    expected = np.sqrt(np.vecdot(design @ covariance, design))
    np.testing.assert_allclose((link["upper"] - link["estimate"]) / quantile, expected, rtol=1e-6)

    rows = fit._specification.read_new_rows(data.assign(x=1.0)).rows
    design = rows.compute_predictors(np.eye(len(covariance))).main.T
    gradient = special.softmax(design @ fit._estimate.center) @ design
    estimate, _, upper = bc.effects.curve(fit, "x", values=[0.0, 1.0]).iloc[1]
    expected = np.sqrt(gradient @ covariance @ gradient)
    assert np.log(upper / estimate) / quantile == pytest.approx(expected, rel=1e-6)


def test_mle_simulates_independent_group_effects():
    data = simulate_groups(900, 1).assign(y=lambda frame: frame["y"] * 30)
    fit = bc.Model("y ~ (1 | g)", data, "poisson").fit("mle")
    correlation = np.corrcoef(fit.simulate(1000, random_seed=1).T)
    assert np.nanmax(np.abs(correlation - np.eye(900))) < 0.25


@pytest.mark.parametrize("method", ["mle", "posterior"])
@pytest.mark.parametrize(("intercept", "sd"), [(1.0, 0.8), (-1.0, 1.5)])
def test_quantile_residuals_are_standard_normal_with_small_groups(method, intercept, sd):
    data = simulate_groups(300, 2, intercept=intercept, sd=sd)
    fit = bc.Model("y ~ (1 | g)", data, "poisson").fit(method, random_seed=1)
    residuals = np.array([fit.residuals(random_seed=seed) for seed in range(8)])
    assert residuals.std() == pytest.approx(1, abs=0.05)
    assert residuals.mean() == pytest.approx(0, abs=0.05)
    assert stats.kstest(residuals[0], "norm").pvalue > 0.01


@pytest.mark.parametrize("method", ["mle", "posterior"])
def test_quantile_residuals_are_standard_normal_with_small_fixed_levels(method):
    data = simulate_groups(60, 2, intercept=3.0, sd=0.5)
    fit = bc.Model("y ~ C(g)", data, "poisson").fit(method, random_seed=1)
    residuals = [fit.residuals(random_seed=seed) for seed in range(8)]
    assert np.std(residuals) == pytest.approx(1, abs=0.12)


def test_residual_plot_has_no_trend_under_true_model():
    data = simulate_groups(1500, 1, intercept=1.5, sd=0.5)
    fit = bc.Model("y ~ (1 | g)", data, "poisson").fit("mle")
    means, residuals = bc.plots.residuals(fit, random_seed=1).lines[0].get_data()
    assert abs(stats.spearmanr(means, residuals).statistic) < 0.08
    assert residuals.std() == pytest.approx(1, abs=0.06)


def test_mle_replicates_use_exact_conditional_distribution():
    data = simulate_groups(1000, 2, intercept=-1.0, sd=1.5)
    fit = bc.Model("y ~ (1 | g)", data, "poisson").fit("mle")
    effects = np.linspace(-10, 6, 2001)
    mu, sd = np.exp(fit.coef().item() + effects), fit.coef("group").item()
    weights = stats.norm.pdf(effects, 0, sd) * np.exp(-2 * mu)  # for a level with two zeros
    is_all_zero = data.groupby("g")["y"].transform("sum") == 0
    actual = fit.simulate(300, random_seed=1)[:, is_all_zero].mean()
    assert actual == pytest.approx(np.average(mu, weights=weights), rel=0.02)


def test_resampled_effects_of_crossed_terms_match_importance_sampling():
    data = simulate_random_slopes(group_count=3, group_size=3).assign(
        h=lambda frame: frame.index % 2
    )
    data["y"] = [0, 0, 1, 0, 0, 0, 2, 1, 0]
    model = bc.Model("y ~ (1 + x | g) + (1 | h)", data, "poisson")._specification
    rng, mode = np.random.default_rng(0), np.zeros(model.layout.size)
    mode[:4] = -0.5, 0.0, -0.7, 0.5  # the intercept, two log sds and atanh of their correlation
    prior_draws = np.tile(mode, (200_000, 1))
    for group in model.layout.latent_terms:
        root = group.compute_covariance_root(mode[model.layout.parameter_slices[group]])
        effects = rng.standard_normal(model.layout.get_effects(group, prior_draws).shape) @ root.T
        prior_draws[:, model.layout.effect_slices[group]] = effects.reshape(len(effects), -1)
    log_weights = stats.poisson.logpmf(
        model.y, np.exp(model.rows.compute_predictors(prior_draws).main)
    )
    weights = special.softmax(log_weights.sum(axis=1))
    actual = resample_effects(model, mode, prior_draws[:8000], 30, rng)
    np.testing.assert_allclose(actual.mean(axis=0), weights @ prior_draws, atol=0.04)
    np.testing.assert_allclose((actual**2).mean(axis=0), weights @ prior_draws**2, rtol=0.08)
