"""The exact posterior of grouped models, and their PyMC form."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayescount as bc
from bayescount.density.reparameterized import ReparameterizedDensity
from bayescount.optimization.search import find_local_maxima
from bayescount.samplers.gibbs import GibbsSampler
from tests import reference
from tests.densities import assert_gradient_matches_differences, build_densities
from tests.samplers.test_posterior import assert_matches_quadrature
from tests.terms.test_modes import simulate_random_slopes


def assert_same_quantiles(actual_fit, reference_fit):
    """Assert that the two fits have equal quantiles, within Monte Carlo error."""
    fits, specification = (actual_fit, reference_fit), actual_fit._specification
    ess = [fit.summary()["ess_tail"].to_numpy() for fit in fits]
    draws, reference_draws = (
        specification.layout.to_summary_scale(fit._estimate.points) for fit in fits
    )
    for p in (0.025, 0.5, 0.975):
        error = np.sqrt(p * (1 - p) * (1 / ess[0] + 1 / ess[1]))
        reference_cdf = (reference_draws < np.quantile(draws, p, axis=0)).mean(axis=0)
        assert (abs(reference_cdf - p) < 4.5 * error).all()


@pytest.mark.parametrize("sampler", ["independence", "gibbs", "hmc"])
def test_posterior_matches_quadrature(sampler):
    y = np.array([0, 3, 9, 1, 14])
    data = pd.DataFrame({"y": y, "g": range(5)})
    priors = {"Intercept": bc.Prior("Normal", mu=1, sigma=1)}
    fit = bc.Model("y ~ (1 | g)", data, "poisson", priors=priors).fit(
        sampler=sampler, draws=3000, random_seed=1
    )
    eta, intercept = np.linspace(-20, 6, 1500), np.linspace(-4, 6, 120)
    sd = np.linspace(0.02, 10, 500)
    likelihood = stats.poisson.pmf(y, np.exp(eta)[:, None])
    prior = stats.norm.pdf(intercept, 1)
    mass = [prior @ (stats.norm.pdf(eta, intercept[:, None], s) @ likelihood).prod(1) for s in sd]
    cdf = np.cumsum(mass * stats.t.pdf(sd, 4))
    row = fit.summary().loc[("group", "sd(Intercept | g)")]
    for column, p in (("lower", 0.025), ("estimate", 0.5), ("upper", 0.975)):
        actual = np.interp(row[column], sd + 0.01, cdf / cdf[-1])
        assert actual == pytest.approx(p, abs=4 * np.sqrt(p * (1 - p) / row["ess_tail"]))


def test_joint_gradient_matches_finite_differences():
    formula = "y ~ x + (1 + x + I(x^2) | g) + (1 | h) | (1 | h)"
    model = bc.Model(formula, simulate_random_slopes(group_count=8), "zero_inflated_negbinomial")
    (density,) = build_densities(model, has_jacobian=True)
    joint = ReparameterizedDensity(density, find_local_maxima(density)[0])
    z = 0.4 * np.random.default_rng(1).normal(size=joint.size)
    assert_gradient_matches_differences(joint, z, step=1e-6, atol=1e-5)


def test_effect_of_largest_term_changes_only_its_level_log_density():
    data = simulate_random_slopes(group_count=8).assign(frequency=lambda d: 1 + d.index % 3)
    formula = "y ~ x + (1 + x | g) + (1 | h) | (1 | h)"
    model = bc.Model(formula, data, "zero_inflated_negbinomial", frequency="frequency")
    (density,) = build_densities(model, has_jacobian=True)
    joint = ReparameterizedDensity(density, find_local_maxima(density)[0])
    z = np.tile(0.4 * np.random.default_rng(1).normal(size=joint.size), (2, 1))
    z[1, joint.factor.layout.effect_slices[joint.first_term].start + 2 * 3 + 1] += (
        1.0  # the slope of the fourth level
    )
    level_log_densities, remainder = joint.compute_level_values(z)
    np.testing.assert_allclose(level_log_densities.sum(axis=1) + remainder, joint.compute_values(z))
    assert np.flatnonzero(~np.isclose(*level_log_densities, rtol=1e-12)).tolist() == [3]
    assert remainder[0] == pytest.approx(remainder[1], rel=1e-12)


def test_gibbs_samples_flat_tail_of_sd_near_zero():
    rng = np.random.default_rng(5)
    y = rng.poisson(12 * np.exp(0.12 * rng.normal(size=200)))
    priors = {"Intercept": bc.Prior("Normal", mu=2.5, sigma=1)}
    model = bc.Model(
        "y ~ (1 | g)", pd.DataFrame({"y": y, "g": range(200)}), "poisson", priors=priors
    )
    fit = model.fit(draws=4000, random_seed=1)
    assert fit.sampler == "gibbs"

    nodes, weights = special.roots_hermitenorm(30)
    intercept, sd = np.linspace(2.3, 2.65, 71), np.arange(0.001, 0.35, 0.002)
    mu = np.exp(intercept[:, None, None] + sd[:, None] * nodes)
    log_density = stats.norm.logpdf(intercept, 2.5)[:, None] + stats.t.logpdf(sd, 4)
    for count, frequency in zip(*np.unique(y, return_counts=True), strict=True):
        log_density += frequency * np.log(stats.poisson.pmf(count, mu) @ weights)
    mass = special.softmax(log_density).sum(axis=0)
    assert 0.01 < mass[sd < 0.04].sum() < 0.2  # the tail has small but nonzero mass
    assert_matches_quadrature(fit, 1, sd, mass)


def test_gibbs_requires_group_term_in_some_part():
    data = simulate_random_slopes(group_count=8)
    with pytest.raises(bc.ArgumentError, match=r"group term.*has none"):
        bc.Model("y ~ x", data, "poisson").fit(sampler="gibbs")
    model = bc.Model("y ~ x + (1 | g) | x", data, "hurdle_poisson")
    fit = model.fit(sampler="gibbs", random_seed=1)
    assert fit.sampler == "gibbs"
    assert_same_quantiles(fit, model.fit(sampler="hmc", random_seed=2))


def test_samplers_agree_on_crossed_terms():
    model = bc.Model("y ~ x + (1 | g) + (1 | h)", simulate_random_slopes(group_count=8), "poisson")
    first, *others = (model.fit(sampler=x, random_seed=1) for x in ("hmc", "independence", "gibbs"))
    for other in others:
        assert_same_quantiles(first, other)


@pytest.mark.parametrize(
    ("group_count", "group_size", "sd"), [(3, 300, 1.0), (3, 2, 1.0), (300, 1, 0.7), (50, 100, 0.0)]
)
def test_default_fit_converges_for_any_group_count_and_size(group_count, group_size, sd):
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(group_count), group_size)
    data = pd.DataFrame(
        {"g": g, "y": rng.poisson(np.exp(1 + sd * rng.normal(size=group_count)[g]))}
    )
    fit = bc.Model("y ~ (1 | g)", data, "poisson").fit(random_seed=1)
    row = fit.summary(ci_prob=0.999).loc[("group", "sd(Intercept | g)")]
    assert fit.notes == []
    assert row["lower"] - 0.001 < sd < row["upper"]


def test_correlations_have_lkj_prior():
    model = bc.Model("y ~ (1 + x + h | g)", simulate_random_slopes(group_count=8), "poisson")
    data = model._specification.data
    centered = bc.Model(
        model.formula,
        data.assign(x=data.x - data.x.median(), h=data.h - data.h.median()),
        "poisson",
    )
    draws = centered.sample_prior(4000, random_seed=1).to_arviz()["prior"]["group"][0]
    for correlation in draws.to_numpy().T[3:]:  # LKJ(2) in three dimensions has these marginals
        assert stats.kstest((correlation + 1) / 2, stats.beta(2.5, 2.5).cdf).pvalue > 0.001


def test_pymc_log_likelihood_matches_and_draws_round_trip():
    import pymc as pm

    model = bc.Model(
        "y ~ x + (1 + x | g) | (1 | h)", simulate_random_slopes(group_count=8), "hurdle_poisson"
    )
    fit = model.fit(random_seed=1)
    tree = fit.to_arviz(log_likelihood=True).isel(draw=slice(5), missing_dims="ignore")
    pymc_log_likelihood = pm.compute_log_likelihood(
        tree,
        model=model.to_pymc(),
        extend_inferencedata=False,
        progressbar=False,
        compile_kwargs={"mode": "FAST_COMPILE"},
    )
    np.testing.assert_allclose(pymc_log_likelihood["y"], tree["log_likelihood"]["y"], rtol=1e-6)
    restored = model.with_draws(fit.to_arviz())
    np.testing.assert_allclose(restored.group_effects(), fit.group_effects())
    np.testing.assert_allclose(restored.summary(), fit.summary())


def test_flat_prior_on_group_sd_raises_fit_error():
    with pytest.raises(bc.FitError, match="improper"):
        bc.Model(
            "y ~ (1 | g)", simulate_random_slopes(group_count=8), "poisson", priors="flat"
        ).fit()


def test_user_prior_applies_to_reported_sd():
    priors = {"sd(x | g)": bc.Prior("LogNormal", mu=-3, sigma=0.01)}
    data = simulate_random_slopes(group_count=8).assign(x=lambda d: 5 + 10 * d["x"])
    fit = bc.Model("y ~ x + (1 + x | g)", data, "poisson", priors=priors).fit("map")
    assert fit.coef("group")["sd(x | g)"] == pytest.approx(np.exp(-3), rel=0.01)


def test_population_average_equals_integral_over_effects():
    fit = reference.build_model("cbpp_groups").fit("mle")
    effects = fit.coef("group").iloc[0] * stats.norm.ppf((np.arange(100_000) + 0.5) / 100_000)
    average = fit.predict(pd.DataFrame({"period": [1], "size": [10]}), groups="average")
    expected = 10 * special.expit(fit.coef()["Intercept"] + effects).mean()
    assert average["estimate"].item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*reference.get_case_names("groups"), "quine_dispersion_formula"])
def test_default_posterior_matches_long_pymc_run(name):
    import pymc as pm

    model = reference.build_model(name)
    with model.to_pymc():
        tree = pm.sample(4000, chains=4, target_accept=0.95, random_seed=1, progressbar=False)
    assert_same_quantiles(model.fit(random_seed=1), model.with_draws(tree))


def build_model_with_all_zero_level():
    """Level 0's zeros may be structural, as at the mode, or due to a very negative effect."""
    rng, g = np.random.default_rng(1), np.repeat(np.arange(120), 5)
    x = rng.normal(size=600)
    y = rng.poisson(np.exp(3 + 0.3 * x + rng.normal(size=120)[g])) * (rng.random(600) > 0.03)
    data = pd.DataFrame({"g": g, "x": x, "y": y * (g > 0)})
    return bc.Model("y ~ x + (1 | g) | 1", data, "zero_inflated_poisson"), x[:5]


def test_gibbs_samples_effect_far_from_its_approximation():
    model, x = build_model_with_all_zero_level()
    fit = model.fit(random_seed=1)
    assert fit.sampler == "gibbs"
    intercept, slope, zero, sd = model._specification.layout.to_summary_scale(
        fit._estimate.points
    ).T[:, ::10, None]
    grid, p = np.linspace(-12, 6, 901), special.expit(zero)
    density = stats.norm.pdf(grid, 0, sd)
    for value in x:
        density *= p + (1 - p) * np.exp(-np.exp(intercept + slope * value + grid))
    cdf = np.cumsum((density / density.sum(axis=1, keepdims=True)).mean(axis=0))
    effect = fit._estimate.points[:, model._specification.layout.parameter_count]
    assert stats.kstest(effect, lambda b: np.interp(b, grid + 0.01, cdf)).statistic < 0.045


def test_unconverged_effect_warns_and_auto_discards_run(monkeypatch):
    monkeypatch.setattr(GibbsSampler, "_fit_proposals", lambda self, positions: None)
    model = build_model_with_all_zero_level()[0]
    with pytest.warns(bc.ConvergenceWarning, match=r"group effects.*'g', '0', 'Intercept'"):
        model.fit(sampler="gibbs", random_seed=1)
    assert model.fit(random_seed=1).sampler != "gibbs"


@pytest.mark.parametrize("method", ["posterior", "mle"])
def test_points_are_c_contiguous(method):
    """Otherwise, indexing the effects copies the whole array."""
    fit = bc.Model("y ~ x + (1 | g)", simulate_random_slopes(group_count=8), "poisson").fit(
        method, random_seed=1
    )
    assert fit._estimate.points.flags.c_contiguous
