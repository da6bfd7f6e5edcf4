"""Goodness of fit and the dispersion test."""

import pytest

import bayescount as bc
from bayescount import classical
from tests.classical.cases import fit_mle, fit_r_dataset


def test_quadratic_variance_matches_the_regression_in_r():
    test = classical.dispersion_test(fit_r_dataset("poisson"), "quadratic")
    assert (test.estimate, test.statistic) == pytest.approx((0.11159515, 5.2436772), rel=1e-6)


def test_one_sided_p_values_are_consistent_with_two_sided():
    fit = fit_mle("y ~ log(Bark)", "possums", "poisson")
    greater, less, two_sided = (
        classical.dispersion_test(fit, alternative=side).p_value
        for side in ("greater", "less", "two-sided")
    )
    assert (greater + less, two_sided) == pytest.approx((1, 2 * min(greater, less)))


def test_pearson_matches_r():
    test = classical.goodness_of_fit(fit_r_dataset("poisson"), "pearson")
    assert (test.statistic, test.df, test.caveat) == (pytest.approx(213.0761), 50, None)


@pytest.mark.parametrize(
    ("formula", "data", "family", "reason"),
    [
        ("low ~ age", "birthwt", "binomial", "0/1"),
        ("Days ~ Eth", "quine", "negbinomial", "theta"),
        ("Days ~ Eth", "quine", "hurdle_poisson", "not valid"),
    ],
)
def test_invalid_reference_distribution_sets_caveat(formula, data, family, reason):
    caveat = classical.goodness_of_fit(fit_mle(formula, data, family), "pearson").caveat
    assert reason in caveat
    assert "checks.run" in caveat


@pytest.mark.parametrize(
    ("test", "family", "message"),
    [
        (classical.goodness_of_fit, "quasipoisson", "nothing to test"),
        (classical.goodness_of_fit, "hurdle_poisson", "kind='pearson'"),
        (classical.dispersion_test, "negbinomial", "checks.dispersion"),
        (classical.hosmer_lemeshow, "poisson", "yes/no"),
    ],
)
def test_unsupported_family_raises_argument_error(test, family, message):
    with pytest.raises(bc.ArgumentError, match=message):
        test(fit_mle("Days ~ Eth", "quine", family))


def test_hosmer_lemeshow_needs_three_groups():
    with pytest.raises(bc.ArgumentError, match="only 2 group"):
        classical.hosmer_lemeshow(fit_mle("low ~ smoke", "birthwt", "binomial"))
