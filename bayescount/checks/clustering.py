"""The check that the rows of a group are independent."""

from typing import Any

from bayescount.checks.correlation import Units, compute_cluster_correlation
from bayescount.checks.result import Check
from bayescount.checks.score_residuals import compute_score_residuals, require_fitted_distribution
from bayescount.checks.structure import (
    ScoreTest,
    StructureEvidence,
    describe_residuals,
    read_model_column,
)
from bayescount.checks.suggestions import suggest_term
from bayescount.errors import DataError
from bayescount.formula.columns import convert_to_factor
from bayescount.formula.expression import quote_column_name
from bayescount.results import Fit
from bayescount.specification import Specification


def check_clustering(fit: Fit, column: str, *, data: Any = None, random_seed: Any = None) -> Check:
    """Check whether rows with the same label in `column` have correlated residuals.

    This is a score test for the variance of a group intercept, in the main part and in any zero
    part. The statistic is the correlation between two observations of one group.

    Parameters
    ----------
    fit : Fit
        A mode or a posterior.
    column : str
        The column of group labels.
    data : DataFrame, optional
        The data of the fit, if the fit lacks that column.
    random_seed : int or Generator, optional

    Returns
    -------
    Check

    Examples
    --------
    >>> fit = bc.Model("y ~ lbase + trt", bc.datasets.load("epil"), "negbinomial").fit("mle")
    >>> bc.checks.check_clustering(fit, "subject", random_seed=1).suggested_formula
    'y ~ lbase + trt + (1 | subject)'
    """
    model = require_fitted_distribution(fit)
    groups = convert_to_factor(read_model_column(model, column, data, "column"))
    if not 1 < (group_count := len(groups.categories)) < model.nobs:
        raise DataError(
            f"{column!r} has {group_count} label(s) in {model.nobs} observations. Clustering needs "
            "two or more groups, and a group with several observations."
        )
    tests = []
    for residuals in compute_score_residuals(fit, random_seed):
        if _has_group_intercept(model, part := residuals.part, column):
            continue
        units = Units.from_indices(residuals, groups.codes, group_count)
        if statistic := compute_cluster_correlation(residuals, units):
            subject = f"the correlation of the {describe_residuals(part)} within {column!r}"
            suggestion = suggest_term(model, part, f"(1 | {quote_column_name(column)})")
            tests.append(ScoreTest(statistic, subject, "Clustering", suggestion))
    reason = f"the model already fits each level of {column!r}, or has too few events"
    return StructureEvidence(tests, reason).build_check()


def _has_group_intercept(model: Specification, part: str, column: str) -> bool:
    return any(
        () in group.side.terms and [x.name for x in group.factors] == [column]
        for group in model.designs[part].side.groups
    )
