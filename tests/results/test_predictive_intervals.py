"""A mode's interval for a new observation includes the uncertainty of its parameters."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayescount as bc

pytestmark = pytest.mark.filterwarnings("ignore::bayescount.BoundaryWarning")
LONG_EXPOSURE = pd.DataFrame({"t": [500.0]})


def predict_observation(fit, newdata, **options):
    return fit.predict(newdata, kind="observation", **options).iloc[0]


@pytest.mark.parametrize("method", ["mle", "map"])
def test_poisson_interval_is_near_conjugate_predictive(method):
    data = pd.DataFrame({"y": [2] * 20, "t": 1.0})
    fit = bc.Model("y ~ 1", data, "poisson", exposure="t").fit(method)
    expected = stats.nbinom(40.5, 20 / 520).ppf([0.5, 0.025, 0.975])  # under Jeffreys's prior
    np.testing.assert_allclose(predict_observation(fit, LONG_EXPOSURE), expected, rtol=0.03)


@pytest.mark.parametrize(
    ("formula", "family"),
    [("y ~ 1", "negbinomial"), ("y ~ 1", "zero_inflated_poisson"), ("y ~ (1 | g)", "poisson")],
)
def test_boundary_estimate_predicts_as_limiting_model(formula, family):
    data = pd.DataFrame({"y": [1, 2, 3, 2] * 5, "g": np.repeat(range(5), 4), "t": 1.0})
    fit = bc.Model(formula, data, family, exposure="t").fit("mle")
    assert fit._estimate.optimum.boundaries
    expected = stats.nbinom(40.5, 20 / 520).ppf([0.5, 0.025, 0.975])
    actual = predict_observation(fit, LONG_EXPOSURE, groups="new")
    np.testing.assert_allclose(actual, expected, rtol=0.03)


def test_separated_level_leaves_other_level_unaffected():
    data = pd.DataFrame({"y": [0] * 20 + [2] * 20, "arm": np.repeat(["a", "b"], 20), "t": 1.0})
    fit = bc.Model("y ~ arm", data, "poisson", exposure="t").fit("mle")
    expected = stats.nbinom(40.5, 20 / 520).ppf([0.5, 0.025, 0.975])
    actual = predict_observation(fit, LONG_EXPOSURE.assign(arm="b"))
    np.testing.assert_allclose(actual, expected, rtol=0.03)
    assert predict_observation(fit, LONG_EXPOSURE.assign(arm="a"))["upper"] < 100


def test_interval_with_weakly_identified_theta_matches_quadrature():
    y = np.array([14, 26, 15, 25, 16, 24, 20, 20, 13, 27, 19, 21] * 2)  # variance 21.2, mean 20
    fit = bc.Model("y ~ 1", pd.DataFrame({"y": y}), "negbinomial").fit("mle")
    theta, theta_se = fit.summary().loc[("dispersion", "theta"), ["estimate", "se"]]
    assert theta_se / theta > 4
    # The predictive distribution by quadrature, under flat priors on log(mu) and 1 / sqrt(theta).
    mu, thetas = np.geomspace(12, 33, 60)[:, None, None], np.linspace(0.005, 0.6, 60)[:, None] ** -2
    distribution = stats.nbinom(thetas, thetas / (thetas + mu))
    weights = special.softmax(distribution.logpmf(y).sum(axis=2))
    cdf = np.einsum("ij,ijk", weights, distribution.cdf(np.arange(80)))
    expected = np.searchsorted(cdf, [0.5, 0.025, 0.975])
    np.testing.assert_allclose(predict_observation(fit, pd.DataFrame({"a": [0]})), expected, atol=1)


def test_interval_covers_new_observations():
    rng, is_covered = np.random.default_rng(0), []
    x, newdata = np.linspace(-1, 1, 15), pd.DataFrame({"x": [3.0]})
    for _ in range(150):
        data = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(2 + 0.7 * x))})
        _, lower, upper = predict_observation(
            bc.Model("y ~ x", data, "poisson").fit("mle"), newdata
        )
        is_covered.append(lower <= rng.poisson(np.exp(4.1)) <= upper)
    assert np.mean(is_covered) == pytest.approx(0.95, abs=0.04)
