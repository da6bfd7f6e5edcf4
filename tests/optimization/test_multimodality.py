"""The search finds the modes with most posterior mass, and every sampler mixes between them."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayescount as bc
from tests.samplers.test_posterior import assert_matches_quadrature

# For each case: the formula, the family, and the part that holds x.
OUTLIER_CASES = {
    "logistic": ("event ~ x", "binomial", "main"),
    "groups": ("event ~ x + (1 | g)", "binomial", "main"),
    "poisson": ("decay ~ x", "poisson", "main"),
    "negbinomial": ("decay ~ x", "negbinomial", "main"),
    "hurdle zero part": ("inflated ~ 1 | x", "hurdle_poisson", "zero"),
    "inflated zero part": ("inflated ~ 1 | x", "zero_inflated_poisson", "zero"),
    "structural zero": ("growth ~ x | 1", "zero_inflated_poisson", "main"),
}


def simulate_outlier(value, row_count=400):
    """Row 0 has x = `value`, and responses that are certain there, so it carries no information."""
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=row_count), np.arange(row_count) % 10
    event = rng.binomial(1, special.expit(x + np.linspace(-1, 1, 10)[g]))
    data = pd.DataFrame({"x": x, "g": g, "event": event}).assign(
        decay=rng.negative_binomial(3, 3 / (3 + np.exp(1 - 0.5 * x))),
        inflated=rng.poisson(5, row_count) * (1 - event),
        growth=rng.poisson(np.exp(1 + 0.5 * x)) * (rng.random(row_count) > 0.3),
    )
    data.loc[0, ["x", "event", "decay", "inflated", "growth"]] = value, 1, 0, 0, 0
    return data


def test_posterior_finds_dominant_mode_with_outlying_predictor():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    y = rng.binomial(1, special.expit(x))
    x[0], y[0] = 99_999, 1
    model = bc.Model("y ~ x", pd.DataFrame({"x": x, "y": y}), "binomial")
    assert model.fit("map").coef()["x"] == pytest.approx(0.9, abs=0.1)
    assert model.fit(random_seed=1).coef()["x"] == pytest.approx(0.9, abs=0.1)


@pytest.mark.parametrize(
    ("method", "value"),
    [*itertools.product(["mle", "map"], [1e3, 1e7, 1e12]), ("posterior", 1e12)],
)
@pytest.mark.parametrize("case", OUTLIER_CASES)
def test_uninformative_outlier_leaves_slope_unchanged(case, method, value):
    (formula, family, part), data = OUTLIER_CASES[case], simulate_outlier(value)
    actual = bc.Model(formula, data, family).fit(method, random_seed=1).summary().loc[(part, "x")]
    expected = bc.Model(formula, data[1:], family).fit("mle").summary().loc[(part, "x")]
    tolerance = 0.02 if method == "mle" else 0.25
    assert actual["estimate"] == pytest.approx(expected["estimate"], abs=tolerance * expected["se"])
    assert actual["se"] == pytest.approx(expected["se"], rel=tolerance / 2)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_classical_results_ignore_uninformative_outlier(link):
    data = simulate_outlier(1e12)
    actual, expected = (
        bc.Model("event ~ x + g", frame, "binomial", link=link).fit("mle")
        for frame in (data, data[1:])
    )
    for compute_table in (
        bc.classical.profile_intervals,
        lambda fit: bc.classical.robust(fit).summary()["se"],
        lambda fit: bc.classical.drop1(fit).loc["g"].iloc[-1],
    ):
        np.testing.assert_allclose(compute_table(actual), compute_table(expected), rtol=1e-3)


@pytest.mark.parametrize("value", [1e3, 1e12])
def test_slope_bounded_by_outlier_matches_quadrature(value):
    data = simulate_outlier(value)
    data.loc[0, "event"] = 0  # rules out a positive slope
    fit = bc.Model("event ~ 0 + x", data, "binomial", priors="flat").fit(random_seed=1)
    grid, signs = np.linspace(-0.2, 0.02, 8800), 2 * data["event"] - 1
    log_density = special.log_expit(np.outer(grid, signs * data["x"])).sum(axis=1)
    assert_matches_quadrature(fit, 0, grid, special.softmax(log_density))


def test_map_leaves_narrow_prior_mode_that_has_little_mass():
    data = pd.DataFrame({"x": [1.0], "y": [75], "n": [100]})
    prior = bc.Prior("Cauchy", alpha=0, beta=1e-3)
    model = bc.Model("y ~ 0 + x", data, "binomial", trials="n", priors={"x": prior})
    grid = np.linspace(-0.5, 2.5, 30_001)
    density = stats.binom.pmf(75, 100, special.expit(grid)) * stats.cauchy.pdf(grid, 0, 1e-3)
    assert abs(grid[density.argmax()]) < 0.01
    assert density[grid > 0.3].sum() > 0.95 * density.sum()
    expected = grid[(density * (grid > 0.3)).argmax()]
    assert model.fit("map").coef()["x"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("sampler", "group_count"),
    [("independence", 0), ("hmc", 0), ("nuts", 0), ("auto", 5), ("hmc", 45), ("gibbs", 45)],
)
def test_sampler_mixes_between_two_modes(sampler, group_count):
    """The groups' rows have x = 0 and there is no intercept, so they do not inform the slope."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(max(group_count, 1)), "x": 0.0, "n": 100, "w": 1.0})
    data["y"] = rng.binomial(100, special.expit(rng.normal(size=len(data))))
    data.loc[len(data)] = {"g": 0, "x": 1.0, "n": 1000, "w": 0.0, "y": 700}
    priors = {"x": bc.Prior("StudentT", nu=28, mu=0, sigma=0.008)}
    formula = "y ~ 0 + x" + " + (0 + w | g)" * bool(group_count)
    model = bc.Model(formula, data, "binomial", trials="n", priors=priors)
    fit = model.fit(sampler=sampler, random_seed=1)
    grid = np.linspace(-0.5, 1.5, 8001)
    density = stats.binom.pmf(700, 1000, special.expit(grid)) * stats.t.pdf(grid, 28, 0, 0.008)
    expected = density[grid > 0.35].sum() / density.sum()
    assert 0.2 < expected < 0.8
    assert np.mean(fit._estimate.points[:, 0] > 0.35) == pytest.approx(expected, abs=0.06)
    assert_matches_quadrature(fit, 0, grid, density)


@pytest.mark.parametrize("method", ["mle", "posterior"])
def test_outlier_in_dispersion_part_leaves_slope_unchanged(method):
    rng = np.random.default_rng(0)
    theta = np.exp(1 + 0.5 * (x := rng.normal(size=600)))
    data = pd.DataFrame({"x": x, "y": rng.negative_binomial(theta, theta / (theta + 5))})
    expected = bc.Model("y ~ 1", data[1:], "negbinomial", dispersion="~ x").fit("mle")
    data.loc[0, ["x", "y"]] = 1e9, 5
    actual = bc.Model("y ~ 1", data, "negbinomial", dispersion="~ x").fit(method, random_seed=1)
    np.testing.assert_allclose(actual.coef("dispersion"), expected.coef("dispersion"), atol=0.02)
