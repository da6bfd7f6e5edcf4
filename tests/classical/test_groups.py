"""Models with group effects or a dispersion formula, against glmmTMB."""

import numpy as np
import pytest
from scipy import stats

import bayescount as bc
from bayescount import classical
from tests.classical.cases import fit_mle, simulate_data

FULL_LOGLIK, NO_PERIOD_LOGLIK, NO_HERD_LOGLIK = -92.02628, -104.8313, -99.0292  # from glmmTMB


def fit_cbpp(terms):
    return fit_mle(f"incidence ~ {terms}", "cbpp", "binomial", trials="size")


@pytest.fixture(scope="module")
def herd_fit():
    return fit_cbpp("C(period) + (1 | herd)")


def test_term_tests_retain_group_effects(herd_fit):
    statistics = [
        classical.drop1(herd_fit)["statistic"].item(),
        classical.anova(herd_fit)["statistic"].item(),
        classical.lr_test(herd_fit).statistic,
    ]
    assert statistics == pytest.approx([2 * (FULL_LOGLIK - NO_PERIOD_LOGLIK)] * 3, abs=1e-3)
    assert classical.pseudo_r2(herd_fit)["mcfadden"] == pytest.approx(
        1 - FULL_LOGLIK / NO_PERIOD_LOGLIK, rel=1e-4
    )
    selected = classical.step(fit_cbpp("(1 | herd)"), "~ C(period)")
    assert selected.formula == herd_fit.formula


def test_zero_group_sd_is_a_boundary(herd_fit):
    test = classical.lr_test(fit_cbpp("C(period)"), herd_fit)
    assert test.p_value == pytest.approx(
        stats.chi2.sf(2 * (FULL_LOGLIK - NO_HERD_LOGLIK), 1) / 2, rel=1e-3
    )
    with pytest.raises(bc.ArgumentError, match="only it has"):
        classical.lr_test(fit_cbpp("(1 | herd)"), fit_cbpp("C(period)"))


def test_profile_intervals_match_glmmtmb(herd_fit):
    limits = classical.profile_intervals(herd_fit)[["lower", "upper"]].iloc[[0, 3, 4]]
    expected = [[-1.901187, -0.947791], [-2.500749, -0.800758], np.exp([-1.061051, 0.095258])]
    np.testing.assert_allclose(limits, expected, atol=1e-4)


def test_correlated_effects_use_boundary_mixture_and_have_no_profile():
    small, large = (
        fit_mle(f"y ~ lbase + period + ({terms} | subject)", "epil", "poisson")
        for terms in ("1", "1 + period")
    )
    test = classical.lr_test(small, large)
    assert test.p_value / stats.chi2.sf(test.statistic, [1, 2]).mean() == pytest.approx(1)
    with pytest.warns(bc.DataWarning, match="no profile"):
        table = classical.profile_intervals(large, terms=["period", "sd(period | subject)"])
    assert table["lower"].isna().tolist() == [False, True]


def test_residuals_are_conditional_on_group_effects(herd_fit):
    pearson = herd_fit.residuals("pearson").iloc[[0, 12, 49]]
    assert pearson.tolist() == pytest.approx([-1.3398614, -0.9757966, -0.6952384], rel=1e-4)
    assert (
        np.corrcoef(herd_fit.residuals(random_seed=1), herd_fit.residuals("deviance"))[0, 1] > 0.8
    )
    data = bc.datasets.load("cbpp")
    assert classical.scores(herd_fit, data).equals(classical.scores(herd_fit))


@pytest.mark.parametrize(
    "function",
    [
        *(classical.robust, classical.goodness_of_fit, classical.hosmer_lemeshow),
        *(classical.hauck_donner, classical.dispersion_test, bc.Fit.influence),
        lambda fit: classical.vuong(fit, fit),
    ],
)
def test_functions_requiring_independent_rows_raise_argument_error(herd_fit, function):
    with pytest.raises(bc.ArgumentError, match="group effects tie the rows"):
        function(herd_fit)


@pytest.mark.filterwarnings("ignore::bayescount.BoundaryWarning")
def test_drop1_retains_inherited_groups_and_exposure_in_hurdle_zero_part():
    data, _ = simulate_data("hurdle_poisson", size=200)
    fit = fit_mle("y ~ x + (1 | g)", data, "hurdle_poisson", exposure="n")
    small = fit_mle("y ~ x + (1 | g) | log(n) + (1 | g)", data, "hurdle_poisson", exposure="n")
    assert classical.drop1(fit).loc["zero: x", "aic"] == pytest.approx(small.aic)


def test_refits_retain_dispersion_formula():
    fit = fit_mle("Days ~ Eth + Sex + Age", "quine", "negbinomial", dispersion="~ Eth")
    statistics = classical.drop1(fit)["statistic"].tolist()
    assert statistics == pytest.approx([10.284921, 0.022355, 9.217847], abs=1e-5)
    selected = classical.step(fit)
    assert selected.aic == pytest.approx(1106.235, abs=1e-3)
    assert selected.coef("dispersion").index.tolist() == ["Intercept", "Eth[T.N]"]
    limits = classical.profile_intervals(fit).loc["dispersion", ["lower", "upper"]]
    np.testing.assert_allclose(limits, [[0.115661, 0.840170], [-1.031698, 0.028880]], atol=1e-4)
    test = classical.lr_test(fit_mle(fit.formula, "quine", "negbinomial"), fit)
    assert (test.df, test.p_value) == pytest.approx((1, stats.chi2.sf(test.statistic, 1)))
    assert fit.influence()["leverage"].sum() == pytest.approx(8)
    wald = classical.hauck_donner(fit)["statistic"]
    assert wald.tolist() == pytest.approx(fit.summary()["statistic"].tolist(), rel=1e-4)
