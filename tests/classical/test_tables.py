"""anova and drop1 agree with R, and with separate fits of each model."""

import numpy as np
import pandas as pd
import pytest

import bayescount as bc
from bayescount import classical
from tests.classical.cases import DISTRIBUTIONS, fit_mle, load_warpbreaks, simulate_data


@pytest.mark.parametrize("family", DISTRIBUTIONS)
def test_every_family_matches_separate_fits(family):
    data, options = simulate_data(family)
    zero_part = " | x" * family.startswith(("hurdle", "zero"))
    fit = fit_mle(f"y ~ x + g{zero_part}", data, family, **options)
    reduced = fit_mle(f"y ~ x{zero_part}", data, family, **options)
    table = classical.drop1(fit)
    assert table.index.tolist() == ["x", "g", *(["zero: x"] if zero_part else [])]
    expected = [2, 2 * (fit.loglik - reduced.loglik), reduced.aic]
    assert table.loc["g", ["df", "statistic", "aic"]].tolist() == pytest.approx(expected, abs=1e-4)
    lr_statistic = 2 * (fit.loglik - fit_mle("y ~ 1", data, family, **options).loglik)
    assert classical.anova(fit)["statistic"].sum() == pytest.approx(lr_statistic, abs=1e-4)
    assert classical.lr_test(fit).statistic == pytest.approx(lr_statistic, abs=1e-4)


def test_quasi_anova_matches_r():
    table = classical.anova(fit_mle("breaks ~ wool * tension", load_warpbreaks(), "quasipoisson"))
    assert table["statistic"].tolist() == pytest.approx([4.26122, 9.42397, 3.73108], rel=1e-4)
    assert table["p_value"].tolist() == pytest.approx(
        [0.04441888, 0.00035292, 0.03117933], rel=2e-4
    )


@pytest.mark.parametrize(
    ("full_terms", "term", "reduced_terms"),
    [
        ("Age / Sex", "Age:Sex", "Age"),
        ("0 + Age + Sex", "Age", "0 + Sex"),
        ("Eth + Age:Sex", "Age:Sex", "Eth"),
        ("Eth * Sex * Lrn", "Eth:Sex:Lrn", "(Eth + Sex + Lrn)^2"),
        ("Eth + poly(year, 2):Sex", "poly(year, 2):Sex", "Eth"),
        ("year + I(year^2) + Sex", "Sex", "year + I(year^2)"),
    ],
)
def test_drop1_matches_separate_fits_for_each_coding(full_terms, term, reduced_terms):
    data = bc.datasets.load("quine").assign(year=2000 + np.arange(146) % 7)
    large, small = (
        fit_mle(f"Days ~ {terms}", data, "poisson") for terms in (full_terms, reduced_terms)
    )
    expected = [len(large.coef()) - len(small.coef()), 2 * (large.loglik - small.loglik)]
    assert classical.drop1(large).loc[term, ["df", "statistic"]].tolist() == pytest.approx(expected)


def test_null_model_without_intercept_has_no_parameters():
    fit = fit_mle("low ~ 0 + smoke", "birthwt", "binomial")
    assert classical.anova(fit)["statistic"].item() == pytest.approx(
        2 * (fit.loglik + 189 * np.log(2))
    )


def test_refit_reestimates_theta_from_boundary():
    data = pd.DataFrame({"g": ["a", "b"] * 30, "y": [2, 20, 3, 21, 4, 22] * 10})
    with pytest.warns(bc.BoundaryWarning):
        fit = fit_mle("y ~ g", data, "negbinomial")
    assert classical.drop1(fit)["aic"].item() == pytest.approx(
        fit_mle("y ~ 1", data, "negbinomial").aic
    )


def test_refits_exclude_rows_with_missing_values():
    data = bc.datasets.load("birthwt")
    data["age"] = data["age"].mask(data.index % 5 == 0)
    with pytest.warns(bc.DataWarning):
        fit = fit_mle("low ~ age + lwt", data, "binomial")
    expected = fit_mle("low ~ lwt", data.dropna(), "binomial").aic
    assert classical.drop1(fit).loc["age", "aic"] == pytest.approx(expected)


def test_ignoring_robust_errors_emits_warning():
    with pytest.warns(bc.DataWarning, match="ignores this fit's robust errors"):
        classical.drop1(classical.robust(fit_mle("Days ~ Eth", "quine", "poisson")))
