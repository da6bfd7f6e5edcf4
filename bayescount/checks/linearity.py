"""The check that each number enters a linear predictor in the right form."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayescount.arrays import Array
from bayescount.checks.result import Check
from bayescount.checks.score_residuals import (
    CHECKED_PARTS,
    ScoreResiduals,
    compute_score_residuals,
    compute_weighted_ranks,
    require_fitted_distribution,
)
from bayescount.checks.structure import (
    ScoreTest,
    Statistic,
    StructureEvidence,
    describe_residuals,
    read_model_column,
)
from bayescount.checks.suggestions import Suggestion, list_calls, suggest_term
from bayescount.errors import DataError
from bayescount.formula.columns import ColumnValues, convert_to_numbers
from bayescount.formula.expression import Expression, get_function_name, quote_column_name
from bayescount.formula.functions import SPLINES
from bayescount.formula.parsing import format_term_source
from bayescount.results import Fit
from bayescount.specification import Specification

_BASIS_SIZE = 8
_MIN_DISTINCT_COUNT = 3
_MIN_RESIDUAL_FRACTION = 1e-3  # of the basis's variance; with less, the model spans the basis
_KEPT_TRANSFORMS = ("log", "log1p", "log2", "log10", "sqrt")  # a smooth takes these as its argument


def check_linearity(
    fit: Fit, variable: str | None = None, *, data: Any = None, random_seed: Any = None
) -> Check:
    """Check for a curve in the residuals along a number.

    This is a score test against a smooth function of the number's ranks, in the main part and in
    any zero part. The statistic is the variance of the curve in the residuals, as a multiple of its
    expectation. A number that already has a smooth, a spline or a time term is skipped.

    Parameters
    ----------
    fit : Fit
        A mode or a posterior.
    variable : str, optional
        A column of numbers or dates, which need not be in the model. By default every numeric
        predictor with three or more values is tested, and the worst is reported.
    data : DataFrame, optional
        The data of the fit, if the fit lacks that column.
    random_seed : int or Generator, optional

    Returns
    -------
    Check

    Examples
    --------
    >>> fit = bc.Model("art ~ ment", bc.datasets.load("biochemists"), "negbinomial").fit("mle")
    >>> bc.checks.check_linearity(fit, random_seed=1).suggested_formula
    'art ~ s(ment)'
    """
    model, columns = require_fitted_distribution(fit), None
    if variable is not None:
        values = read_model_column(model, variable, data, "variable")
        if not _is_continuous(values):
            raise DataError(
                f"Linearity needs numbers or dates with at least {_MIN_DISTINCT_COUNT} distinct "
                f"values, which {variable!r} does not hold. For groups, use check_clustering."
            )
        columns = {variable: values}
    return assess_linearity(model, compute_score_residuals(fit, random_seed), columns).build_check()


def assess_linearity(
    model: Specification,
    part_residuals: Sequence[ScoreResiduals],
    columns: Mapping[str, ColumnValues] | None = None,
) -> StructureEvidence:
    """Test each part along `columns`, or by default along its own numeric predictors."""
    tests = []
    for residuals in part_residuals:
        part = residuals.part
        for name, values in (columns or _read_numeric_predictors(model, part)).items():
            if _has_curve(model, part, name):
                continue
            if statistic := _compute_curvature(residuals, convert_to_numbers(values)):
                subject = f"the relative curvature of the {describe_residuals(part)} along {name!r}"
                suggestion = _suggest_smooth(model, part, name)
                tests.append(ScoreTest(statistic, subject, "A missing curve", suggestion))
    reason = "no number is left to test, as each has a curve already or too few values or events"
    return StructureEvidence(tests, reason)


def has_numeric_predictor(model: Specification) -> bool:
    """Whether the main or zero part has a number with enough values for a curve."""
    parts = (part for part in CHECKED_PARTS if part in model.designs)
    return any(_read_numeric_predictors(model, part) for part in parts)


def _compute_curvature(residuals: ScoreResiduals, x: Array) -> Statistic | None:
    """Compute |B' e|^2 over its expectation, for cosines B of the ranks of `x`.

    Ranks that are weighted by information give no few rows a high leverage, which keeps the null
    distribution accurate with outliers and rare events. Cosine k has a variance of 1 / k.
    """
    projection, frequency = residuals.projection, residuals.model.frequency
    information, variance = frequency * residuals.information, frequency * residuals.variance
    degrees = np.arange(1, _BASIS_SIZE + 1)[:, None]
    basis = np.cos(np.pi * degrees * compute_weighted_ranks(x, information)) / np.sqrt(degrees)
    steps = projection.compute_steps(projection.compute_gradients((basis * information)[None]))
    remainder = basis - projection.compute_shifts(steps)[0]
    covariance = (remainder * variance) @ remainder.T + projection.compute_prior_covariance(steps)
    mean = np.trace(covariance)
    if mean <= _MIN_RESIDUAL_FRACTION * (basis**2 @ variance).sum():
        return None
    eigenvalues = np.linalg.eigvalsh(covariance / mean)
    leverages = (remainder**2).sum(axis=0) / mean
    normal_variance = 2 * (eigenvalues**2).sum()
    excess_variance = max((frequency * residuals.fourth_cumulant) @ leverages**2, 0.0)
    observed = ((basis @ (frequency * residuals.values)) ** 2).sum() / mean
    skewness = 8 * (eigenvalues**3).sum() / normal_variance**1.5
    return Statistic(float(observed), 1.0, (normal_variance + excess_variance) ** 0.5, skewness)


def _is_continuous(values: ColumnValues) -> bool:
    return not isinstance(values, pd.Categorical) and len(pd.unique(values)) >= _MIN_DISTINCT_COUNT


def _list_expressions(model: Specification, part: str) -> list[Expression]:
    return list(dict.fromkeys(x for term in model.designs[part].side.terms for x in term))


def _read_numeric_predictors(model: Specification, part: str) -> dict[str, ColumnValues]:
    expressions = (x for x in _list_expressions(model, part) if x not in model.designs[part].levels)
    names = dict.fromkeys(name for x in expressions for name in x.columns)
    columns = {name: read_model_column(model, name, None, "variable") for name in names}
    return {name: values for name, values in columns.items() if _is_continuous(values)}


def _has_curve(model: Specification, part: str, name: str) -> bool:
    """Whether a spline or a latent term of `part` already takes the column `name`."""
    trees = (x.tree for x in _list_expressions(model, part) if name in x.columns)
    functions = {get_function_name(node) for tree in trees for node in ast.walk(tree)}
    return bool(functions & set(SPLINES) or list_calls(model, part, name))


def _suggest_smooth(model: Specification, part: str, name: str) -> Suggestion:
    """Suggest a smooth in place of the numeric terms of the column `name` alone."""
    design = model.designs[part]
    expressions = [term[0] for term in design.side.terms if len(term) == 1]
    expressions = [x for x in expressions if x.columns == [name] and x not in design.levels]
    sources = [format_term_source((x,)) for x in expressions]
    keeps_transform = len(expressions) == 1 and expressions[0].function in _KEPT_TRANSFORMS
    argument = sources[0] if keeps_transform else quote_column_name(name)
    return suggest_term(model, part, f"s({argument})", sources)
