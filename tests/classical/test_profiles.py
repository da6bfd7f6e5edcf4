"""Profile-likelihood intervals."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayescount as bc
from bayescount import classical
from tests.classical.cases import DISTRIBUTIONS, fit_mle, simulate_data

CRITICAL_VALUE = stats.chi2.ppf(0.95, 1)


@pytest.mark.filterwarnings("ignore:The hurdle's zero part omits fixed")
@pytest.mark.parametrize("family", DISTRIBUTIONS)
def test_likelihood_ratio_at_limit_equals_critical_value(family):
    data, options = simulate_data(family)
    zero_part = " | x" * family.startswith(("hurdle", "zero"))
    fit = fit_mle(f"y ~ x + g{zero_part}", data, family, **options)
    table = classical.profile_intervals(fit)
    assert table.index.equals(fit.summary().index)
    assert ((table["lower"] < table["estimate"]) & (table["estimate"] < table["upper"])).all()
    for limit in table.loc[("main", "x"), ["lower", "upper"]]:
        offset_data = data.assign(fixed=limit * data["x"])
        small = fit_mle(f"y ~ g{zero_part}", offset_data, family, offset="fixed", **options)
        assert 2 * (fit.loglik - small.loglik) == pytest.approx(CRITICAL_VALUE, abs=1e-3)


def test_theta_matches_glmmtmb():
    table = classical.profile_intervals(fit_mle("Days ~ Eth + Sex", "quine", "negbinomial"))
    expected = [[2.710975, 3.231358], [-0.889660, -0.259689], [-0.101061, 0.531087]]
    expected.append(np.exp([-0.088249, 0.397105]))
    np.testing.assert_allclose(table[["lower", "upper"]], expected, atol=1e-4)


def test_quasi_uses_the_scale_and_f():
    data = bc.datasets.load("biochemists")
    fit = fit_mle("art ~ ment + fem", data, "quasipoisson")
    (limit,) = classical.profile_intervals(fit, 0.9, terms=["ment"])["upper"]
    small = fit_mle(
        "art ~ fem", data.assign(fixed=limit * data["ment"]), "quasipoisson", offset="fixed"
    )
    assert classical.lr_test(small, fit).p_value == pytest.approx(0.1, rel=1e-4)


def test_separation_gives_one_finite_limit():
    data = pd.DataFrame({"x": range(1, 7), "y": [0, 0, 0, 1, 1, 1]})
    with pytest.warns(bc.BoundaryWarning):
        fit = fit_mle("y ~ x", data, "binomial")
    table = classical.profile_intervals(fit).loc["main"]
    assert (table.loc["Intercept", "lower"], table.loc["x", "upper"]) == (-np.inf, np.inf)
    offset_data = data.assign(fixed=table.loc["x", "lower"] * data["x"])
    assert -2 * fit_mle("y ~ 1", offset_data, "binomial", offset="fixed").loglik == pytest.approx(
        CRITICAL_VALUE, abs=1e-3
    )


def test_no_events_give_the_known_upper_limit():
    data = pd.DataFrame({"g": list("aabb"), "y": [3, 5, 0, 0]})
    with pytest.warns(bc.BoundaryWarning):
        fit = fit_mle("y ~ 0 + g", data, "poisson")
    limits = classical.profile_intervals(fit).loc[("main", "g[b]"), ["lower", "upper"]]
    assert np.exp(limits).tolist() == pytest.approx([0, CRITICAL_VALUE / 4], rel=1e-4)


def test_theta_at_poisson_boundary_has_infinite_upper_limit():
    y = np.array([0, 1, 1, 2, 2, 2, 3, 3, 4] * 3)
    with pytest.warns(bc.BoundaryWarning):
        fit = fit_mle("y ~ 1", pd.DataFrame({"y": y}), "negbinomial")
    _, theta, upper = classical.profile_intervals(fit).loc[("dispersion", "theta")]
    assert upper == np.inf
    loglik = stats.nbinom.logpmf(y, theta, theta / (theta + y.mean())).sum()
    assert 2 * (fit.loglik - loglik) == pytest.approx(CRITICAL_VALUE, abs=1e-3)


def test_intervals_are_equivariant_to_predictor_scale():
    data = bc.datasets.load("birthwt")
    unscaled, scaled = (
        classical.profile_intervals(fit_mle("low ~ x", data.assign(x=x), "binomial")).loc[
            ("main", "x")
        ]
        for x in (data["lwt"], 1e6 * data["lwt"] + 1e9)
    )
    assert (1e6 * scaled).tolist() == pytest.approx(unscaled.tolist(), rel=1e-5)
