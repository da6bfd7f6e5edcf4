"""Each sampler draws reproducibly from the exact posterior, or warns of non-convergence."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayescount as bc
from tests import reference

QUANTILE_LEVELS = np.array([0.025, 0.5, 0.975])
SAMPLERS = ["auto", "independence", "hmc", "nuts"]
SEPARATED = pd.DataFrame({"x": range(1, 7), "y": [0, 0, 0, 1, 1, 1]})


def assert_matches_quadrature(fit, row, grid, density):
    """Assert that the exact CDF at each reported quantile is within 4 MCSE of its level."""
    actual = fit.summary().iloc[row]
    cdf = (np.cumsum(density) - density / 2) / density.sum()
    levels = np.interp(actual[["lower", "estimate", "upper"]].to_numpy(), grid, cdf)
    error = np.sqrt(QUANTILE_LEVELS * (1 - QUANTILE_LEVELS) / min(actual.ess_bulk, actual.ess_tail))
    np.testing.assert_array_less(abs(levels - QUANTILE_LEVELS), 4 * error)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_skewed_intercept_matches_quadrature(sampler):
    y, grid = np.array([0, 0, 1, 0, 0]), np.linspace(-25, 5, 6001)
    fit = bc.Model("y ~ 1", pd.DataFrame({"y": y}), "poisson").fit(sampler=sampler, random_seed=1)
    likelihood = stats.poisson.pmf(y[:, None], np.exp(grid)).prod(axis=0)
    assert_matches_quadrature(fit, 0, grid, likelihood * stats.t.pdf(grid, 4, np.log(0.3), 2.5))
    assert fit.sampler == sampler or sampler == "auto"


@pytest.mark.parametrize("sampler", SAMPLERS[:3])
def test_theta_posterior_includes_jacobian(sampler):
    y = np.array([0, 0, 1, 7, 2, 0, 12, 3, 1, 0, 5, 2])
    model = bc.Model("y ~ 1", pd.DataFrame({"y": y}), "negbinomial")
    fit = model.fit(sampler=sampler, random_seed=1)
    intercept, log_theta = np.linspace(-4, 9, 400)[:, None], np.linspace(-5, 10, 400)
    theta = np.exp(log_theta)
    density = stats.t.pdf(intercept, 4, np.log((y.sum() + 0.5) / len(y)), 2.5)
    density = density * stats.norm.pdf(log_theta, 1, 2.5)
    for count in y:
        density *= stats.nbinom.pmf(count, theta, theta / (theta + np.exp(intercept)))
    assert_matches_quadrature(fit, 0, intercept.ravel(), density.sum(axis=1))
    assert_matches_quadrature(fit, 1, theta, density.sum(axis=0))


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        (bc.Prior("Uniform", lower=-0.5, upper=2), stats.uniform(-0.5, 2.5)),
        (bc.Prior("HalfNormal"), stats.halfnorm()),
        (bc.Prior("TruncatedNormal", upper=-1), stats.truncnorm(-np.inf, -1)),
        (bc.Prior("Laplace", mu=0, b=0.3), stats.laplace(0, 0.3)),
    ],
    ids=["two bounds", "lower bound", "upper bound", "kink"],
)
def test_user_prior_matches_quadrature(prior, expected):
    y, grid = np.array([0, 0, 1, 0, 2]), np.linspace(-8, 4, 12001)
    model = bc.Model("y ~ 1", pd.DataFrame({"y": y}), "poisson", priors={"Intercept": prior})
    density = stats.poisson.pmf(y[:, None], np.exp(grid)).prod(axis=0) * expected.pdf(grid)
    assert_matches_quadrature(model.fit(random_seed=1), 0, grid, density)


@pytest.mark.parametrize("seed", range(3))
def test_separated_slope_matches_quadrature(seed):
    x = (SEPARATED.x - SEPARATED.x.mean()) / SEPARATED.x.std()
    intercept, slope = np.linspace(-40, 40, 401)[:, None], np.linspace(-10, 200, 2101)
    density = stats.t.pdf(intercept, 4, 0, 2.5) * stats.t.pdf(slope, 4, 0, 2.5)
    for value, sign in zip(x, 2 * SEPARATED.y - 1, strict=True):
        density *= special.expit(sign * (intercept + slope * value))
    fit = bc.Model("y ~ x", SEPARATED, "binomial").fit(random_seed=seed)
    assert_matches_quadrature(fit, 1, slope / SEPARATED.x.std(), density.sum(axis=0))


def test_flat_prior_gives_conjugate_gamma():
    model = bc.Model("y ~ 1", pd.DataFrame({"y": [1, 0, 3]}), "poisson", priors="flat")
    grid = np.linspace(-8, 4, 4001)
    density = stats.gamma.pdf(np.exp(grid), 4, scale=1 / 3) * np.exp(grid)
    assert_matches_quadrature(model.fit(random_seed=1), 0, grid, density)


@pytest.mark.parametrize(
    ("family", "parameter"),
    [("binomial", "'x'"), ("negbinomial", "'theta'"), ("zero_inflated_poisson", "'zero'")],
)
def test_improper_posterior_raises_fit_error(family, parameter):
    with pytest.raises(bc.FitError, match=f"{parameter}.*improper"):
        bc.Model("y ~ x", SEPARATED, family, priors="flat").fit(random_seed=1)


@pytest.mark.slow
@pytest.mark.parametrize("name", reference.get_case_names("core"))
def test_every_default_posterior_meets_convergence_thresholds(name):
    table = reference.build_model(name).fit(random_seed=1).summary()
    assert table.r_hat.max() <= 1.01
    assert table[["ess_bulk", "ess_tail"]].min(axis=None) >= 400


@pytest.mark.filterwarnings("ignore::bayescount.ConvergenceWarning")
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_seed_reproduces_fit(sampler):
    model = bc.Model("Days ~ Eth", bc.datasets.load("quine"), "poisson")
    first, same_seed, other_seed = (
        model.fit(sampler=sampler, draws=50, chains=1, random_seed=seed).summary()
        for seed in (1, 1, 2)
    )
    assert first.equals(same_seed)
    assert not first.equals(other_seed)


@pytest.mark.parametrize("seed", [None, np.random.default_rng(1)], ids=["none", "generator"])
def test_fit_records_the_seed_that_reproduces_it(seed):
    model = reference.build_model("possums_poisson")
    fit = model.fit(random_seed=seed)
    assert fit.summary().equals(model.fit(random_seed=fit.random_seed).summary())


def test_short_run_emits_one_convergence_warning():
    with pytest.warns(bc.ConvergenceWarning, match="'main'.*R-hat.*more draws") as caught:
        fit = reference.build_model("possums_poisson").fit(draws=30, chains=3, random_seed=1)
    assert len(caught) == 1
    assert fit.to_arviz()["posterior"]["main"].shape == (3, 30, 2)
    assert fit.notes == [str(caught[0].message)]


def test_auto_falls_back_to_gradient_sampler():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"g": np.repeat(range(50), 2), "y": rng.poisson(0.7, 100)})
    fit = bc.Model("y ~ 0 + C(g)", data, "poisson").fit(random_seed=1)
    assert fit.sampler in ("hmc", "nuts")
    assert "independence sampler" in fit.sampler_reason
    # The levels are independent, so one with no events has a posterior in one dimension.
    grid = np.linspace(-150, 5, 15001)
    prior = stats.t.pdf(grid, 4, np.log((data.y.sum() + 0.5) / 100), 2.5)
    all_zero_level = data.groupby("g").y.sum().idxmin()
    assert_matches_quadrature(fit, all_zero_level, grid, prior * np.exp(-2 * np.exp(grid)))
