"""Smooths, series and areas reproduce mgcv and glmmTMB."""

import numpy as np
import pytest
from scipy import stats

from bayescount.results.smooths import compute_smooth_sizes
from tests import reference


def assert_matches(actual, expected, tolerance, se_ratios):
    """`tolerance` is in R's standard errors, and `se_ratios` bounds ours over R's."""
    estimate, se = np.array(actual)
    np.testing.assert_array_less(
        np.abs(estimate - expected["estimate"]) / expected["se"], tolerance
    )
    np.testing.assert_array_less(se_ratios[0], se / expected["se"])
    np.testing.assert_array_less(se / expected["se"], se_ratios[1])


def predict_link(fit, rows):
    table = fit.predict(kind="link").iloc[rows]
    return table["estimate"], (table["upper"] - table["estimate"]) / stats.norm.ppf(0.975)


@pytest.mark.parametrize("name", reference.get_case_names("smooths"))
def test_mle_matches_mgcv(name):
    """mgcv's standard errors leave out the uncertainty of the smoothing parameters."""
    fit, expected = reference.build_model(name).fit("mle"), reference.CASES[name]["expected"]
    table = fit.summary().loc["main", ["estimate", "se"]]
    assert list(table.index) == list(expected["main"])
    for term, row in expected["main"].items():
        assert_matches(table.loc[term], row, 0.2, (0.85, 2))
    assert_matches(predict_link(fit, expected["link"]["rows"]), expected["link"], 0.2, (0.85, 2))
    if "theta" in expected:
        assert fit.coef("dispersion")["theta"] == pytest.approx(expected["theta"], rel=0.02)
    if "|" not in fit.formula:  # mgcv's total includes the groups
        total = len(table) + sum(compute_smooth_sizes(fit._estimate).values())
        assert total == pytest.approx(expected["total_edf"], rel=0.03)


@pytest.mark.parametrize("name", reference.get_case_names("time"))
def test_mle_matches_glmmtmb(name):
    fit, expected = reference.build_model(name).fit("mle"), reference.CASES[name]["expected"]
    reference.assert_matches_r(fit, name)
    assert fit.coef("group").tolist() == pytest.approx([expected["sd"], expected["rho"]], rel=0.005)
    if "link" in expected:
        assert_matches(
            predict_link(fit, expected["link"]["rows"]), expected["link"], 0.02, (0.97, 1.03)
        )


def test_icar_matches_glmmtmb_and_but_for_its_intercept_mgcv():
    """mgcv reports the joint mode of coefficients and effects, not the maximum of the marginal.

    Its intercept is 0.23 standard errors from glmmTMB's, which is from `homdiag(0 + Z | one)` with
    Z Z' the pseudo-inverse of the graph's Laplacian.
    """
    fit = reference.build_model("scotland_icar").fit("mle")
    table = fit.summary().loc["main", ["estimate", "se"]]
    np.testing.assert_allclose(table, [[-0.2058600, 0.1183605], [0.0356959, 0.0125232]], rtol=1e-4)
    assert fit.loglik == pytest.approx(-157.48885, abs=1e-4)
    expected = reference.CASES["scotland_icar"]["expected"]
    assert_matches(table.loc["aff"], expected["main"]["aff"], 0.2, (0.85, 2))
    assert_matches(predict_link(fit, expected["link"]["rows"]), expected["link"], 0.2, (0.85, 2))
