"""Tests of one fit against another, or against the null model."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from bayescount.arrays import numeric
from bayescount.classical.nesting import check_nesting
from bayescount.classical.refitting import MaxLikelihood, Refitter
from bayescount.classical.result import Result, compute_ratio_test
from bayescount.classical.terms import get_null_terms, get_terms, is_smooth
from bayescount.classical.validation import get_max_loglik
from bayescount.errors import ArgumentError, format_items
from bayescount.progress import show_progress
from bayescount.results import Fit
from bayescount.results.fit import require_mle
from bayescount.results.scores import require_independent_rows
from bayescount.specification.agreement import require_same_observations, select_model_rows

_CHECK_BY_PART = {"zero": "checks.zeros", "dispersion": "checks.dispersion"}


def lr_test(small: Fit, large: Fit | None = None) -> Result:
    """Test a fit against a larger one that contains it, or one fit against the null model.

    The statistic is twice the log-likelihood difference; for quasi families it is F, with the
    larger fit's scale. Where the smaller model lies on a boundary of the larger (Poisson in
    negative binomial, no zero inflation, a group SD of 0), the reference is the equal mixture of
    chi-squared on df - 1 and on df (Self and Liang, 1987).

    Parameters
    ----------
    small, large : Fit
        Maximum-likelihood fits to the same rows. Given one, it is tested against its intercepts,
        offsets, groups, times, areas and dispersion formula, and `estimate` is McFadden's R².

    Examples
    --------
    >>> data = bc.datasets.load("biochemists")
    >>> fits = [bc.Model("art ~ ment", data, f).fit("mle") for f in ("poisson", "negbinomial")]
    >>> test = bc.classical.lr_test(*fits)
    >>> test.df, test.p_value < 0.001
    (1, True)
    """
    if large is None:
        return _test_against_null(small)
    loglik_difference = -get_max_loglik(small, "lr_test") + get_max_loglik(large, "lr_test")
    small_model, large_model = small._specification, large._specification
    require_same_observations(small_model, large_model)
    violation, boundary_parts, unidentified = check_nesting(small_model, large_model)
    if violation:
        hint = (
            "Compare them by vuong or checks.compare."
            if check_nesting(large_model, small_model).violation
            else "Give the smaller model first."
        )
        raise ArgumentError(f"The first fit is not nested in the second: {violation}. {hint}")
    if not (df := len(large_model.parameters) - len(small_model.parameters)):
        raise ArgumentError("The two fits are the same model, so there is nothing to test.")
    return replace(
        compute_ratio_test(loglik_difference, df, large, bool(boundary_parts)),
        caveat=_get_lr_test_caveat(small, large, boundary_parts, unidentified),
    )


def _get_lr_test_caveat(
    small: Fit, large: Fit, boundary_parts: tuple[str, ...], unidentified: tuple[str, ...]
) -> str | None:
    for part in boundary_parts:
        if part in _CHECK_BY_PART and len(large._specification.layout.names[part]) > 1:
            return (
                f"Under the smaller model the slopes of the {part} part are unidentified, so no "
                f"chi-squared reference is valid. Give that part an intercept alone, or run "
                f"{_CHECK_BY_PART[part]} on the smaller fit."
            )
    if unidentified:
        return (
            f"Under the smaller model {format_items(unidentified)} is unidentified, so the "
            "chi-squared reference is approximate. Compare the posteriors by checks.compare."
        )
    if len(boundary_parts) > 1:
        return "Several parameters lie on a boundary, so the p-value is an upper bound."
    if require_mle(small, "lr_test").optimum.boundaries:
        return (
            "The smaller fit has an estimate at a boundary, so the chi-squared reference is "
            "inaccurate. Run checks.run on the posterior of that model."
        )
    return None


def _fit_null_model(fit: Fit) -> MaxLikelihood:
    model = fit._specification
    with show_progress():
        return Refitter(fit, select_model_rows(model, None)).maximize_likelihood(
            get_null_terms(model)
        )


def _test_against_null(fit: Fit) -> Result:
    loglik, null = get_max_loglik(fit, "lr_test"), _fit_null_model(fit)
    if not (df := len(fit._specification.parameters) - null.parameter_count):
        raise ArgumentError("This fit is the null model. Pass a larger one to test it against.")
    has_smooths = any(is_smooth(x) for part in get_terms(fit._specification).values() for x in part)
    test = compute_ratio_test(loglik - null.loglik, df, fit, on_boundary=has_smooths)
    test = replace(test, name=f"{test.name}, against the null model")
    if fit._specification.family.full_likelihood_family:
        return test
    return replace(test, estimate=1 - loglik / null.loglik, estimand="McFadden's pseudo-R2")


def pseudo_r2(fit: Fit) -> pd.Series:
    """Measure a fit's improvement over the null model of `lr_test`, from 0 to 1.

    Returns
    -------
    Series
        With log-likelihoods l and l0: `mcfadden`, 1 - l / l0; `cox_snell`,
        1 - exp(2 (l0 - l) / n); `nagelkerke`, `cox_snell` / (1 - exp(2 l0 / n)). A GLM also has
        `deviance`, the fraction of the null deviance explained; a quasi family has only that.

    Examples
    --------
    >>> fit = bc.Model("low ~ lwt + smoke", bc.datasets.load("birthwt"), "binomial").fit("mle")
    >>> bc.classical.pseudo_r2(fit).round(3)["mcfadden"].item()
    0.044
    """
    require_mle(fit, "pseudo_r2")
    model, metrics = fit._specification, {}
    if not model.family.full_likelihood_family:
        null = _fit_null_model(fit).loglik
        cox_snell = -math.expm1(2 * (null - fit.loglik) / fit.nobs)
        metrics["mcfadden"], metrics["cox_snell"] = 1 - fit.loglik / null, cox_snell
        metrics["nagelkerke"] = cox_snell / -math.expm1(2 * null / fit.nobs)
    if model.is_glm:
        metrics["deviance"] = 1 - fit.deviance / fit.null_deviance
    return pd.Series(metrics, name="pseudo_r2")


def vuong(a: Fit, b: Fit) -> pd.DataFrame:
    """Vuong's (1989) test of which of two non-nested models is closer to the true one.

    Returns
    -------
    DataFrame
        By correction for the number of parameters (`raw`, `aic`, `bic`): the normal `statistic`,
        positive where `a` is better; the one-sided `p_value` for the model that it `favours`; and,
        where the normal reference is not valid, a `caveat`.

    Examples
    --------
    >>> data, families = bc.datasets.load("biochemists"), ("negbinomial", "hurdle_poisson")
    >>> a, b = (bc.Model("art ~ ment", data, family).fit("mle") for family in families)
    >>> bc.classical.vuong(a, b).loc["bic", "favours"]
    'a'
    """
    pointwise_logliks = []
    for fit in (a, b):
        get_max_loglik(fit, "vuong")
        model = fit._specification
        model.family.require_distribution("Vuong's test")
        require_independent_rows(model, "Vuong's test", "Use checks.compare.")
        eta = model.rows.compute_predictors(fit._estimate.center)
        pointwise_logliks.append(model.family.logpmf(numeric, model.y, eta))
    require_same_observations(a._specification, b._specification)
    log_ratios = pointwise_logliks[0] - pointwise_logliks[1]
    weights = a._specification.frequency
    n = a.nobs
    loglik_difference = weights @ log_ratios
    log_ratio_sd = math.sqrt(weights @ (log_ratios - loglik_difference / n) ** 2 / max(n - 1, 1))
    if log_ratio_sd < 1e-6:
        raise ArgumentError(
            "The two fits give every row the same probability, so Vuong's statistic is 0 / 0. "
            "Prefer the simpler model."
        )
    extra_parameter_count = len(a._specification.parameters) - len(b._specification.parameters)
    statistic = (loglik_difference - extra_parameter_count * np.array([0, 1, math.log(n) / 2])) / (
        log_ratio_sd * math.sqrt(n)
    )
    columns = {
        "statistic": statistic,
        "p_value": special.ndtr(-np.abs(statistic)),
        "favours": np.where(statistic > 0, "a", "b"),
    }
    table = pd.DataFrame(columns, pd.Index(["raw", "aic", "bic"], name="correction"))
    return table.assign(caveat=caveat) if (caveat := _get_vuong_caveat(a, b)) else table


def _get_vuong_caveat(a: Fit, b: Fit) -> str | None:
    for small, large in (
        (a._specification, b._specification),
        (b._specification, a._specification),
    ):
        if large.family.is_mixture and small.family.name == large.family.base_family.name:
            return "Invalid for zero inflation: use checks.zeros"
        if not check_nesting(small, large).violation:
            return "Invalid for nested models: use lr_test"
    return None
