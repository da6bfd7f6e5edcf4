"""Likelihood-ratio tests of whole terms, one table row per term."""

import math

import pandas as pd

from bayescount.classical.refitting import MaxLikelihood, Refitter
from bayescount.classical.result import compute_ratio_test
from bayescount.classical.terms import (
    add_term,
    drop_term,
    format_term_label,
    get_null_terms,
    get_terms,
    is_smooth,
    list_removable_terms,
    subtract_terms,
)
from bayescount.classical.validation import get_max_loglik
from bayescount.formula.parsing import FormulaTerm
from bayescount.progress import show_progress
from bayescount.results import Fit
from bayescount.specification.agreement import select_model_rows


def anova(fit: Fit) -> pd.DataFrame:
    """Test each term given those before it: the sequential analysis of deviance.

    Terms are added to the null model in the formula's order, those of the main part first, and
    smooths after the others. Every parameter, theta included, is re-estimated each time.

    Returns
    -------
    DataFrame
        By term (``"x"``, or ``"zero: x"``): `df`, `statistic` and `p_value`. The statistic is the
        likelihood ratio or, for a quasi family, F with the scale of the full fit.

    Examples
    --------
    >>> fit = bc.Model("Days ~ Eth + Age", bc.datasets.load("quine"), "negbinomial").fit("mle")
    >>> bc.classical.anova(fit)["df"].to_dict()
    {'Eth': 1, 'Age': 3}
    """
    get_max_loglik(fit, "anova")
    model, nested_pairs = fit._specification, {}
    terms = get_null_terms(model)
    with show_progress():
        refitter = Refitter(fit, select_model_rows(model, None))
        for part, term in subtract_terms(get_terms(model), get_null_terms(model)):
            smaller, terms = refitter.maximize_likelihood(terms), add_term(terms, part, term)
            nested_pairs[part, term] = smaller, refitter.maximize_likelihood(terms)
    return _tabulate_tests(fit, nested_pairs)


def drop1(fit: Fit) -> pd.DataFrame:
    """Test each term given all the others. A term within an interaction is not tested.

    A smooth's `df` counts its line and its sd, whose null value is on a boundary: see `lr_test`.

    Returns
    -------
    DataFrame
        By term (``"x"``, or ``"zero: x"``): `df`, `statistic`, `p_value`, and the `aic` without
        it. The statistic is the likelihood ratio; a quasi family has F, and no `aic`.

    Examples
    --------
    >>> formula = "low ~ age + lwt + C(race) + smoke + ptl + ht + ui + ftv"
    >>> fit = bc.Model(formula, bc.datasets.load("birthwt"), "binomial").fit("mle")
    >>> bc.classical.drop1(fit).loc["C(race)"].round(3).to_dict()
    {'df': 2.0, 'statistic': 6.028, 'p_value': 0.049, 'aic': ...}
    """
    loglik = get_max_loglik(fit, "drop1")
    model = fit._specification
    terms, full = get_terms(model), MaxLikelihood(loglik, len(model.parameters))
    with show_progress():
        refitter = Refitter(fit, select_model_rows(model, None))
        nested_pairs = {
            (part, term): (refitter.maximize_likelihood(drop_term(terms, part, term)), full)
            for part, term in list_removable_terms(terms, get_null_terms(model))
        }
    table = _tabulate_tests(fit, nested_pairs)
    if not model.family.full_likelihood_family:
        table["aic"] = [
            2 * (smaller.parameter_count - smaller.loglik) for smaller, _ in nested_pairs.values()
        ]
    return table


def _tabulate_tests(
    fit: Fit, nested_pairs: dict[tuple[str, FormulaTerm], tuple[MaxLikelihood, MaxLikelihood]]
) -> pd.DataFrame:
    rows = []
    for (_, term), (smaller, larger) in nested_pairs.items():
        if df := larger.parameter_count - smaller.parameter_count:
            test = compute_ratio_test(larger.loglik - smaller.loglik, df, fit, is_smooth(term))
            rows.append((df, test.statistic, test.p_value))
        else:
            rows.append((0, 0.0, math.nan))
    index = pd.Index([format_term_label(*key) for key in nested_pairs], name="term")
    return pd.DataFrame(rows, index, ["df", "statistic", "p_value"])
