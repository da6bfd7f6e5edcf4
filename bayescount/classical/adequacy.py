"""Goodness-of-fit and dispersion tests for a single fit."""

import math

import numpy as np
from scipy import special

from bayescount.classical.classification import calibration
from bayescount.classical.result import Result
from bayescount.errors import ArgumentError, require_choice, require_integer
from bayescount.families.poisson import Poisson
from bayescount.results import Fit
from bayescount.results.deviance import compute_pearson_statistic
from bayescount.results.fit import require_mle
from bayescount.results.scores import require_independent_rows

_SIMULATION_HINT = "Use checks.run, which simulates the null distribution."


def goodness_of_fit(fit: Fit, kind: str = "deviance") -> Result:
    """Refer the deviance, or Pearson's statistic, to chi-squared on the residual df.

    `estimate` is statistic / df. The reference needs a Poisson or binomial model whose expected
    counts are mostly 5 or more; for any other fit the result has a `caveat`.

    Parameters
    ----------
    kind : {"deviance", "pearson"}
        Only a GLM has a deviance.

    Examples
    --------
    >>> fit = bc.Model("y ~ log(Bark)", bc.datasets.load("possums"), "poisson").fit("mle")
    >>> test = bc.classical.goodness_of_fit(fit)
    >>> round(test.p_value, 4), test.caveat
    (0.1425, 'The means are too small for the chi-squared reference: ...')
    """
    mode, model = require_mle(fit, "goodness_of_fit"), fit._specification
    require_choice("kind of statistic", kind, ("deviance", "pearson"))
    require_independent_rows(model, "A goodness-of-fit test", _SIMULATION_HINT)
    if model.family.full_likelihood_family:
        raise ArgumentError(
            f"A {fit.family} model sets its scale so that Pearson's statistic equals its df, which "
            "leaves nothing to test. Test the same model without 'quasi'."
        )
    if kind == "deviance" and not model.is_glm:
        raise ArgumentError(
            "kind='deviance' requires a GLM, and this model is not one. Use kind='pearson'."
        )
    if (df := fit.df_resid) < 1:
        raise ArgumentError(f"The model is saturated (df_resid={df}), so its fit cannot be tested.")
    statistic = (
        fit.deviance if kind == "deviance" else compute_pearson_statistic(model, mode.center)
    )
    p_value = float(special.chdtrc(df, statistic))
    name = f"{kind.title()} goodness of fit, chi-squared"
    return Result(
        name,
        statistic,
        df,
        p_value,
        statistic / df,
        "statistic / df",
        _get_goodness_of_fit_caveat(fit),
    )


def _get_goodness_of_fit_caveat(fit: Fit) -> str | None:
    model = fit._specification
    family, eta = model.family, model.rows.compute_predictors(fit._estimate.center)
    if family.has_trials and np.all(eta.trials == 1):
        return (
            "With 0/1 responses the statistic is not chi-squared, so the p-value is invalid. "
            "Use hosmer_lemeshow, or checks.run."
        )
    if "dispersion" in family.parts:
        return (
            "theta was estimated from the dispersion under test, so the chi-squared "
            f"reference is not valid. {_SIMULATION_HINT}"
        )
    if not model.is_glm:
        return (
            f"The chi-squared reference is not valid for a {family.name} model. {_SIMULATION_HINT}"
        )
    expected = family.mean(eta)
    if family.has_trials:
        expected = np.minimum(expected, eta.trials - expected)
    sparse_fraction = np.average(expected < 5, weights=model.frequency)
    if sparse_fraction > 0.2:  # Cochran's rule
        return (
            f"The means are too small for the chi-squared reference: {sparse_fraction:.0%} of the "
            "expected counts are below 5. Use checks.dispersion, which simulates the null "
            "distribution."
        )
    return None


def hosmer_lemeshow(fit: Fit, groups: int = 10) -> Result:
    """Compare observed and expected successes within quantiles of the fitted probability.

    The groups are those of `calibration`. The reference is chi-squared, with df = groups - 2.

    Examples
    --------
    >>> formula = "low ~ age + lwt + C(race) + smoke + ptl + ht + ui + ftv"
    >>> fit = bc.Model(formula, bc.datasets.load("birthwt"), "binomial").fit("mle")
    >>> bc.classical.hosmer_lemeshow(fit)
    Hosmer-Lemeshow test, chi-squared
      Statistic  3.913 on 8 df
      p-value    0.8649
    """
    require_mle(fit, "hosmer_lemeshow")
    require_integer("groups", groups, minimum=3)
    model = fit._specification
    require_independent_rows(model, "The Hosmer-Lemeshow test", _SIMULATION_HINT)
    table = calibration(fit, groups=groups)
    if (df := len(table) - 2) < 1:
        raise ArgumentError(
            f"The fitted probabilities fall into only {len(table)} group(s), and the test needs 3. "
            "Use lr_test against a model with more terms."
        )
    n, predicted, observed = table[["n", "predicted", "observed"]].to_numpy().T
    variance = np.maximum(predicted * (1 - predicted), 1e-300)
    statistic, caveat = float(n @ ((observed - predicted) ** 2 / variance)), None
    if model.family.full_likelihood_family or "dispersion" in model.family.parts:
        caveat = (
            f"The reference assumes binomial variance, which a {fit.family} model does not, so the "
            "p-value is not valid. Use checks.run on a betabinomial fit."
        )
    elif (n * np.minimum(predicted, 1 - predicted)).min() < 1:
        caveat = (
            "A group expects less than one success or failure, too few for the chi-squared "
            "reference. Use fewer groups, or checks.run."
        )
    p_value = float(special.chdtrc(df, statistic))
    return Result("Hosmer-Lemeshow test, chi-squared", statistic, df, p_value, caveat=caveat)


def dispersion_test(fit: Fit, variance: str = "linear", alternative: str = "greater") -> Result:
    """Cameron and Trivedi's (1990) regression test of a Poisson model's variance.

    It regresses ((y - mu)^2 - y) / mu on 1, or on mu, and refers the slope's t ratio to the normal.

    Parameters
    ----------
    variance : {"linear", "quadratic"}
        Against a variance of `estimate` * mu, or of mu + `estimate` * mu^2.
    alternative : {"greater", "less", "two-sided"}
        Overdispersion, underdispersion or either.

    Examples
    --------
    >>> fit = bc.Model("art ~ ment", bc.datasets.load("biochemists"), "poisson").fit("mle")
    >>> bc.classical.dispersion_test(fit).p_value < 0.001
    True
    """
    mode, model = require_mle(fit, "dispersion_test"), fit._specification
    require_choice("variance", variance, ("linear", "quadratic"))
    require_choice("alternative", alternative, ("greater", "less", "two-sided"))
    hint = "Use checks.dispersion, or lr_test against an overdispersed family."
    require_independent_rows(model, "The Cameron-Trivedi test", hint)
    if not isinstance(model.family, Poisson):
        raise ArgumentError(
            "The Cameron-Trivedi test tests whether the variance equals the mean, which a "
            f"{fit.family} model does not assume. {hint}"
        )
    y, weights = model.y, model.frequency
    mu = np.maximum(model.family.mean(model.rows.compute_predictors(mode.center)), 1e-300)
    excess, x = ((y - mu) ** 2 - y) / mu, np.ones(len(y)) if variance == "linear" else mu
    slope = float(weights @ (x * excess) / (weights @ x**2))
    residual_sum_of_squares = weights @ (excess - slope * x) ** 2
    if fit.df_resid < 1 or residual_sum_of_squares < 1e-12:
        raise ArgumentError("The residuals have zero variance, so dispersion cannot be tested.")
    z = slope / math.sqrt(residual_sum_of_squares / (fit.nobs - 1) / (weights @ x**2))
    tail_probabilities = {"greater": special.ndtr(-z), "less": special.ndtr(z)}
    p_value = float(tail_probabilities.get(alternative, 2 * min(tail_probabilities.values())))
    caveat = None
    if fit.df_resid < 30 or fit.df_resid < 0.9 * fit.nobs:
        caveat = (
            "With few observations per parameter, the residuals understate the variance and "
            "the normal reference is inaccurate. Use checks.dispersion on the posterior."
        )
    estimate, estimand = (
        (1 + slope, "variance / mean") if variance == "linear" else (slope, "alpha, or 1 / theta")
    )
    name = f"Cameron-Trivedi test of {variance} variance ({alternative}), normal"
    return Result(name, z, None, p_value, estimate, estimand, caveat)
