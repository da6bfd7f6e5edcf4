"""`to_pymc()` is an ordinary PyMC model, and the same model as the one that `fit` uses."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import bayescount as bc
from tests import reference

FAST_CASES = ["cbpp_binomial_trials", "biochemists_zip_small"]
SEPARATED = pd.DataFrame({"x": range(1, 7), "y": [0, 0, 0, 1, 1, 1]})
SAMPLE_OPTIONS = {"random_seed": 1, "progressbar": False}
FAMILY_CASES = [
    "birthwt_logistic",
    "birthwt_probit",
    "birthwt_cloglog",
    "cbpp_binomial_trials",
    "fasttrakg_exposure",
    "quine_negbinomial",
    "medpar_truncated_poisson",
    "simulated_truncated_negbinomial",
    "biochemists_hurdle_poisson",
    "biochemists_hurdle_negbinomial",
    "biochemists_zip",
    "biochemists_zinb",
]
EXTRA_MODELS = {
    "separated": lambda: bc.Model("y ~ x", SEPARATED, "binomial"),
    "empty_cell": lambda: bc.Model(
        "Violent ~ Type * Region",
        reference.load_dataset("campus_crime"),
        "poisson",
        exposure="Enrollment",
    ),
    "custom_priors": lambda: reference.build_model(
        "biochemists_negbinomial",
        priors={
            "ment": bc.Prior("Uniform", lower=0, upper=0.025),
            "kid5": bc.Prior("Normal", mu=0.1, sigma=0.05),
            "theta": bc.Prior("Gamma", alpha=20, beta=5),
        },
    ),
}


def find_pymc_map(model):
    with model.to_pymc():
        estimates = pm.find_MAP(return_inferencedata=True, jitter=False, progressbar=False)[
            "posterior"
        ]
    return np.concatenate(
        [estimates[x].to_numpy().ravel() for x in ("main", "zero", "theta") if x in estimates]
    )


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(x, marks=() if x in FAST_CASES else pytest.mark.slow)
        for x in reference.get_case_names("core")
    ],
)
def test_find_map_under_flat_priors_matches_r(name):
    model, expected = reference.build_model(name, priors="flat"), reference.CASES[name]["expected"]
    summary = model.fit("mle").summary()
    for (part, term), value in zip(summary.index, find_pymc_map(model), strict=True):
        if part == "dispersion":
            expected_row = {"estimate": expected["theta"], "se": summary.se[part, term]}
        else:
            expected_row = expected[part][term]
        assert value == pytest.approx(expected_row["estimate"], abs=0.05 * expected_row["se"]), term


@pytest.mark.slow
@pytest.mark.parametrize("name", ["separated", "empty_cell"])
def test_find_map_under_default_priors_matches_map_fit(name):
    model = EXTRA_MODELS[name]()
    summary = model.fit("map").summary()
    np.testing.assert_array_less(abs(find_pymc_map(model) - summary.estimate), 0.05 * summary.se)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*FAMILY_CASES, *EXTRA_MODELS])
def test_default_posterior_matches_long_pymc_run(name):
    model = EXTRA_MODELS[name]() if name in EXTRA_MODELS else reference.build_model(name)
    with model.to_pymc():
        tree = pm.sample(2500, chains=4, cores=1, target_accept=0.95, **SAMPLE_OPTIONS)
    actual, expected = model.fit(random_seed=1).to_arviz()["posterior"], tree["posterior"]
    for variable in {"main", "zero", "theta"} & set(actual):
        for level in (0.025, 0.5, 0.975):
            # Compare on the scale of probability, where the error does not depend on the density.
            is_below = expected[variable] <= actual[variable].quantile(level, ["chain", "draw"])
            ess_values = [
                az.ess(x[variable], method="quantile", prob=level) for x in (actual, expected)
            ]
            error = np.sqrt(level * (1 - level) * sum(1 / ess.to_numpy() for ess in ess_values))
            np.testing.assert_array_less(abs(is_below.mean(["chain", "draw"]) - level), 4.5 * error)


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILY_CASES)
def test_pymc_predictive_and_log_likelihood_match_in_every_family(name):
    model = reference.build_model(name)
    fit = model.fit(random_seed=1)
    tree, response = fit.to_arviz(), model.formula.split()[0]
    with model.to_pymc():
        prior = pm.sample_prior_predictive(200, random_seed=1)["prior_predictive"][response]
        simulated = pm.sample_posterior_predictive(tree, **SAMPLE_OPTIONS)["posterior_predictive"][
            response
        ]
        pm.compute_log_likelihood(tree, progressbar=False)
    assert prior.min() >= model.family.startswith("truncated")
    assert simulated.mean().item() == pytest.approx(fit.simulate(4000, None, 2).mean(), rel=0.02)
    expected = fit.to_arviz(log_likelihood=True)["log_likelihood"][response]
    np.testing.assert_allclose(tree["log_likelihood"][response], expected, rtol=1e-8, atol=1e-10)


@pytest.fixture(scope="module")
def pymc_run():
    """The model, its PyMC model with a user-defined variable, and the draws of one PyMC run."""
    model = bc.Model("Days ~ Eth", bc.datasets.load("quine"), "negbinomial")
    with model.to_pymc() as pymc_model:
        pm.Deterministic("ratio", pm.math.exp(pymc_model["main"][1]))
        tree = pm.sample(cores=1, chains=4, **SAMPLE_OPTIONS)
        pm.compute_log_likelihood(tree, progressbar=False)
    return model, pymc_model, tree


def test_with_draws_matches_native_posterior(pymc_run):
    model, _, tree = pymc_run
    fit, expected = model.with_draws(tree), model.fit(random_seed=1).summary()
    assert fit.sampler == "pymc"
    for column in ("estimate", "lower", "upper"):
        np.testing.assert_array_less(
            abs(fit.summary()[column] - expected[column]), 0.4 * expected.se
        )
    ratio = fit.to_arviz()["posterior"]["ratio"].median().item()
    assert ratio == pytest.approx(fit.summary(exponentiate=True).estimate.iloc[1])


def test_loo_equals_arviz_on_pymc_log_likelihood(pymc_run):
    model, _, tree = pymc_run
    actual, expected = bc.checks.loo(model.with_draws(tree)), az.loo(tree, pointwise=True)
    for attribute in ("elpd", "se", "p", "elpd_i", "pareto_k"):
        np.testing.assert_allclose(
            getattr(actual, attribute), getattr(expected, attribute), atol=1e-6
        )


@pytest.mark.filterwarnings("ignore:.*means were capped")
def test_pymc_prior_and_posterior_predictive_match_simulate(pymc_run):
    model, pymc_model, _ = pymc_run
    fit = model.fit(random_seed=1)
    with pymc_model:
        prior = pm.sample_prior_predictive(1000, random_seed=1)
        replicates = pm.sample_posterior_predictive(fit.to_arviz(), **SAMPLE_OPTIONS)
    for pymc_draws, native_fit in [
        (prior["prior_predictive"], model.sample_prior(random_seed=2)),
        (replicates["posterior_predictive"], fit),
    ]:
        first_row = native_fit.simulate(1000, pd.DataFrame({"Eth": ["A"]}), random_seed=2).ravel()
        assert stats.ks_2samp(pymc_draws["Days"][0, :, 0], first_row, method="asymp").pvalue > 0.001


@pytest.mark.parametrize(
    ("formula", "family", "row_count", "message"),
    [
        ("Days ~ Sex", "negbinomial", 146, "other terms"),
        ("Days ~ Eth", "poisson", 146, "another model"),
        ("Days ~ Eth", "hurdle_negbinomial", 146, "lack 'zero'"),
        ("Days ~ Eth", "negbinomial", 140, "other data"),
    ],
)
def test_draws_of_different_model_raise_argument_error(
    pymc_run, formula, family, row_count, message
):
    with pytest.raises(bc.ArgumentError, match=message):
        bc.Model(formula, bc.datasets.load("quine")[:row_count], family).with_draws(pymc_run[2])


def test_unconverged_draws_emit_convergence_warning(pymc_run):
    model, _, tree = pymc_run
    with pytest.warns(bc.ConvergenceWarning, match="effective sample size"):
        model.with_draws(tree.isel(draw=slice(20)))


@pytest.mark.slow
def test_user_potential_changes_posterior():
    model = bc.Model("Days ~ Eth", bc.datasets.load("quine"), "poisson")
    with model.to_pymc() as pymc_model:
        pm.Potential("earlier_study", pm.logp(pm.Normal.dist(0, 0.04), pymc_model["main"][1]))
        fit = model.with_draws(pm.sample(cores=1, chains=4, **SAMPLE_OPTIONS))
    unpooled = model.fit("mle").summary().iloc[1]
    pooled = np.average([unpooled.estimate, 0], weights=[unpooled.se**-2, 0.04**-2])
    assert fit.coef().iloc[1] == pytest.approx(pooled, abs=0.01)
