"""The term of docs/adding-a-term.md, which has a sparse precision, works in every interface."""

import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize, special, stats

import bayescount as bc
from bayescount.density.reparameterized import ReparameterizedDensity
from bayescount.formula.parsing import LATENT_FUNCTIONS
from bayescount.optimization.search import find_local_maxima
from bayescount.terms.latent import TERM_TYPES, TermDesign
from tests.densities import assert_gradient_matches_differences, build_densities
from tests.test_docs import ROOT, find_examples

PERIOD = 8
FORMULA = f"y ~ x + season(t, period={PERIOD})"


@pytest.fixture(autouse=True, scope="module")
def register_example():
    exec(find_examples(ROOT / "docs" / "adding-a-term.md")[0][1], globals())
    yield
    del TERM_TYPES["season"], LATENT_FUNCTIONS["season"]


def simulate_data(row_count=96):
    rng, t = np.random.default_rng(0), np.arange(row_count)
    data = pd.DataFrame({"t": t, "x": rng.normal(size=row_count), "g": t // 16})
    eta = 1 + 0.3 * data["x"] + 0.7 * np.sin(2 * np.pi * t / PERIOD) + 0.3 * (t % PERIOD == 3)
    return data.assign(y=rng.poisson(np.exp(eta)))


def build_covariance(sd, rho):
    """The autocovariance of an AR(1) process, wrapped around the ring."""
    lags = np.arange(PERIOD)
    return sd**2 * linalg.circulant((rho**lags + rho ** (PERIOD - lags)) / (1 - rho**PERIOD))


def compute_dense_laplace(parameters, data):
    """Return Laplace's log-likelihood, and the effects' mode and conditional covariance."""
    intercept, slope, log_sd, atanh_rho = parameters
    covariance = build_covariance(np.exp(log_sd), np.tanh(atanh_rho))
    design, effects = np.eye(PERIOD)[data["t"] % PERIOD], np.zeros(PERIOD)
    for _ in range(30):
        mu = np.exp(intercept + slope * data["x"].to_numpy() + design @ effects)
        information = design.T * mu @ design + np.linalg.inv(covariance)
        gradient = (data["y"].to_numpy() - mu) @ design - np.linalg.solve(covariance, effects)
        effects += np.linalg.solve(information, gradient)
    value = stats.poisson.logpmf(data["y"], mu).sum() + stats.multivariate_normal.logpdf(
        effects, cov=covariance
    )
    return (
        value - np.linalg.slogdet(information / (2 * np.pi))[1] / 2,
        effects,
        np.linalg.inv(information),
    )


def test_mle_matches_dense_laplace_approximation():
    data = simulate_data()
    fit = bc.Model(FORMULA, data, "poisson").fit("mle")
    expected = optimize.minimize(
        lambda x: -compute_dense_laplace(x, data)[0],
        [1, 0.3, -1, 0.5],
        method="Nelder-Mead",
        tol=1e-7,
    )
    assert fit.loglik == pytest.approx(-expected.fun, abs=1e-6)
    assert fit.coef("group").to_dict() == pytest.approx(
        {"sd(season(t))": np.exp(expected.x[2]), "rho(season(t))": np.tanh(expected.x[3])}, abs=1e-4
    )
    _, effects, covariance = compute_dense_laplace(expected.x, data)
    table, root = fit.group_effects(), fit._estimate.optimum.root[4:]
    np.testing.assert_allclose(table["estimate"], effects, atol=1e-4)
    np.testing.assert_allclose(table["se"] ** 2, np.diag(covariance + root @ root.T), rtol=1e-4)


@pytest.mark.parametrize("has_jacobian", [False, True])
def test_gradients_match_finite_differences_beside_groups(has_jacobian):
    formula = f"{FORMULA} + (1 + x | g) | season(t, period=3)"
    model = bc.Model(formula, simulate_data(), "zero_inflated_negbinomial")
    (density,), rng = build_densities(model, has_jacobian), np.random.default_rng(1)
    assert_gradient_matches_differences(
        density, density.start + 0.3 * rng.normal(size=density.size)
    )
    if has_jacobian:
        joint = ReparameterizedDensity(density, find_local_maxima(density)[0])
        assert_gradient_matches_differences(joint, 0.4 * rng.normal(size=joint.size), step=1e-6)


def test_two_levels_in_a_row_and_two_columns_match_dense_algebra(monkeypatch):
    @dataclass(frozen=True, eq=False)
    class PairTerm(TERM_TYPES["season"]):
        column_names = ("a", "b")

        def build_design(self, data, level_policy):
            t = data.frame["t"].to_numpy()  # the two levels coincide in some rows
            values = np.cos(np.arange(4 * len(t))).reshape(2, 2, -1)
            return TermDesign(np.array([t, t // 3]) % PERIOD, values)

        def compute_scale(self, xp, working):
            return [[xp.exp(working[0])], [0.5 * working[1], xp.exp(2 * working[0])]]

    monkeypatch.setitem(TERM_TYPES, "season", PairTerm)
    model = bc.Model(FORMULA, simulate_data(), "poisson")
    (density,), rng = build_densities(model, has_jacobian=True), np.random.default_rng(1)
    z = density.start + 0.3 * rng.normal(size=density.size)
    assert_gradient_matches_differences(density, z)
    joint = ReparameterizedDensity(density, find_local_maxima(density)[0])
    assert_gradient_matches_differences(joint, 0.4 * rng.normal(size=joint.size), step=1e-6)

    point, rows = density.constrain_points(z[None])[0], density.factor.rows
    design, mu = (
        rows.compute_predictors(np.eye(len(point))).main[4:],
        np.exp(rows.compute_predictors(point).main),
    )
    scale = np.array([[np.exp(point[2]), 0], [0.5 * point[3], np.exp(2 * point[2])]])
    covariance = np.kron(build_covariance(1, point[3]), scale @ scale.T)
    information = design * mu @ design.T + np.linalg.inv(covariance)
    expected = stats.poisson.logpmf(rows.response, mu).sum()
    expected += stats.multivariate_normal.logpdf(point[4:], cov=covariance)
    expected -= np.linalg.slogdet(information / (2 * np.pi))[1] / 2
    assert density.compute_log_likelihoods(point[None, :4])[0] == pytest.approx(expected)


def test_prior_draws_have_the_stated_covariance():
    priors = {
        "sd(season(t))": bc.Prior("Uniform", lower=1.999, upper=2.001),
        "rho(season(t))": bc.Prior("Uniform", lower=0.599, upper=0.601),
    }
    prior = bc.Model(FORMULA, simulate_data(), "poisson", priors=priors).sample_prior(8000, 1)
    effects = prior._estimate.points[:, 4:]
    np.testing.assert_allclose(np.cov(effects.T), build_covariance(2, 0.6), atol=0.25)


@pytest.mark.parametrize("sampler", ["auto", "hmc"])
def test_posterior_matches_importance_sampling_from_the_prior(sampler):
    data = pd.DataFrame({"t": np.arange(PERIOD), "y": [1, 1, 1, 1, 0, 0, 0, 0]})
    priors = {
        "Intercept": bc.Prior("Normal", mu=0, sigma=1),
        "group": bc.Prior("HalfNormal", sigma=2),
    }
    priors["rho(season(t))"] = bc.Prior("Uniform", lower=-0.8, upper=0.8)
    model = bc.Model(f"y ~ season(t, period={PERIOD})", data, "binomial", priors=priors)
    fit = model.fit(sampler=sampler, draws=8000 if sampler == "auto" else 3000, random_seed=1)

    rng, count = np.random.default_rng(2), 600_000
    intercept, sd, rho = (
        rng.normal(size=count),
        np.abs(rng.normal(0, 2, count)),
        rng.uniform(-0.8, 0.8, count),
    )
    lags, column = np.arange(PERIOD), rho[:, None]
    spectra = np.fft.fft((column**lags + column ** (PERIOD - lags)) / (1 - column**PERIOD)).real
    noise = np.fft.fft(rng.normal(size=(count, PERIOD)))
    effects = sd[:, None] * np.fft.ifft(np.sqrt(spectra) * noise).real
    signs = 2 * data["y"].to_numpy() - 1
    weights = special.softmax(special.log_expit(signs * (intercept[:, None] + effects)).sum(axis=1))
    actual = model._specification.layout.to_summary_scale(fit._estimate.points).mean(axis=0)
    np.testing.assert_allclose(actual, weights @ np.c_[intercept, sd, rho], atol=0.05)
    np.testing.assert_allclose(
        fit._estimate.points[:, 3:].mean(axis=0), weights @ effects, atol=0.12
    )


def test_pymc_model_has_the_same_density_and_round_trips():
    import pymc as pm

    model = bc.Model(FORMULA, simulate_data(), "poisson")
    fit, pymc_model = model.fit(random_seed=1), model.to_pymc()
    tree = fit.to_arviz(log_likelihood=True).isel(draw=slice(5), missing_dims="ignore")
    options = {
        "extend_inferencedata": False,
        "progressbar": False,
        "compile_kwargs": {"mode": "FAST_COMPILE"},
    }
    log_likelihood = pm.compute_log_likelihood(tree, model=pymc_model, **options)
    np.testing.assert_allclose(log_likelihood["y"], tree["log_likelihood"]["y"], rtol=1e-6)
    draw, name = tree["posterior"].isel(chain=0, draw=0), "main_season(t)_score"
    log_prior = pm.stats.compute_log_prior(tree, model=pymc_model, var_names=[name], **options)
    expected = stats.multivariate_normal.logpdf(
        draw[name][:, 0], cov=build_covariance(1, draw["group"][1].item())
    )
    assert log_prior[name][0, 0].item() == pytest.approx(expected)
    assert pm.draw(pymc_model[name], mode="FAST_COMPILE").shape == (PERIOD, 1)
    np.testing.assert_allclose(model.with_draws(fit.to_arviz()).summary(), fit.summary())


@pytest.mark.parametrize("method", ["mle", "posterior"])
def test_predictions_effects_checks_and_copies(method, tmp_path):
    data = simulate_data()
    data["y"] += np.random.default_rng(3).poisson(2.0 * (data["g"] % 2))
    fit = bc.Model(f"{FORMULA} + (1 | g)", data, "poisson").fit(method, random_seed=1)
    later = data.assign(t=data["t"] + 10 * PERIOD)
    pd.testing.assert_frame_equal(fit.predict(later), fit.predict())
    for groups in ("new", "average", "typical"):  # none of these removes the seasonal effects
        new = pd.DataFrame({"x": 0.0, "t": [2, 6]})
        high, low = fit.predict(new, groups=groups)["estimate"]
        assert high > 1.5 * low
    assert bc.effects.average(fit, "x")["lower"].min() > 0
    assert bc.checks.run(fit, random_seed=1)["passed"].all()
    fit.save(tmp_path / "fit.nc")
    for copy in (bc.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_frame_equal(copy.predict(later), fit.predict())
        assert repr(copy) == repr(fit)


def test_term_is_kept_by_refits_and_shown_with_its_priors():
    model = bc.Model(FORMULA, simulate_data(), "poisson")
    assert "rho(season(t)) ~ Uniform(lower=-1, upper=1)" in " ".join(repr(model).split())
    smaller = bc.Model(FORMULA.replace("x + ", ""), simulate_data(), "poisson").fit("mle")
    assert bc.classical.drop1(model.fit("mle")).loc["x", "aic"] == pytest.approx(smaller.aic)


def test_loading_without_the_term_names_it(tmp_path, monkeypatch):
    bc.Model(FORMULA, simulate_data(), "poisson").fit("mle").save(tmp_path / "fit.nc")
    monkeypatch.delitem(TERM_TYPES, "season")
    with pytest.raises(bc.FileError, match="'SeasonTerm', which is not registered"):
        bc.load(tmp_path / "fit.nc")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x:season(t, period=4)", {}, "term of its own"),
        ("y ~ (season(t, period=4) | g)", {}, "Cannot read a group term"),
        (FORMULA, {"priors": {"rho(season(t))": bc.Prior("Normal")}}, "lies between -1 and 1"),
    ],
)
def test_invalid_use_raises_error_naming_cause(formula, options, message):
    with pytest.raises(bc.BayescountError, match=message):
        bc.Model(formula, simulate_data(), "poisson", **options)
