"""The standard set of checks, adjusted for their number."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import pandas as pd

from bayescount.checks.autocorrelation import assess_row_order
from bayescount.checks.linearity import assess_linearity, has_numeric_predictor
from bayescount.checks.predictive import compute_standard_statistics
from bayescount.checks.result import CheckTable, Evidence
from bayescount.checks.row_order import explain_unusable_order
from bayescount.checks.score_residuals import compute_score_residuals
from bayescount.results import Fit

STRUCTURE_CHECKS = ("linearity", "autocorrelation")  # the rows of `run` that judge the formula


def run(
    fit: Fit, *, n: int = 1000, groups: str = "fitted", random_seed: Any = None
) -> pd.DataFrame:
    """Run the checks of dispersion, zeros, shape, linearity and autocorrelation in row order.

    The first three share `n` replicates. The check of shape is a chi-squared distance between the
    data's frequencies and the replicates', over the small counts and the upper tail. Rows that are
    sorted by the response or have frequencies get no check of autocorrelation. A model without a
    numeric predictor gets none of linearity. The p-values are adjusted by Holm's method for the
    number of checks that the model could have failed.

    With ``groups="new"``, each replicate has new group effects, which tests their distribution
    too. By default the replicates keep the fitted ones.

    Returns
    -------
    DataFrame
        A row for each check, with the fields of `Check` as its columns.

    Examples
    --------
    >>> fit = bc.Model("art ~ ment", bc.datasets.load("biochemists"), "negbinomial").fit("mle")
    >>> bc.checks.run(fit, random_seed=1).loc["linearity", "suggested_formula"]
    'art ~ s(ment)'
    """
    evidence = dict[str, Evidence](compute_standard_statistics(fit, n, random_seed, groups))
    model = fit._specification
    if model.family.min_count > 0:
        del evidence["zeros"]
    if fit.method != "prior":
        evidence |= _assess_structure(fit, random_seed)
    p_values = _adjust_p_values(evidence)
    rows = [asdict(item.build_check(p_values[name])) for name, item in evidence.items()]
    table = CheckTable(rows, index=pd.Index(evidence, name="check"))
    for column in ("passed", "suggested_formula", "suggested_term"):
        table[column] = pd.Series([row[column] for row in rows], table.index, dtype=object)
    return table


def _assess_structure(fit: Fit, random_seed: Any) -> dict[str, Evidence]:
    model, assessors = fit._specification, dict[str, Callable[..., Evidence]]()
    if has_numeric_predictor(model):
        assessors["linearity"] = assess_linearity
    if explain_unusable_order(model) is None:
        assessors["autocorrelation"] = assess_row_order
    residuals = compute_score_residuals(fit, random_seed) if assessors else []
    return {name: assess(model, residuals) for name, assess in assessors.items()}


def _adjust_p_values(evidence: dict[str, Evidence]) -> dict[str, float]:
    """Apply Holm's method, counting only the checks that the model could have failed."""
    remaining_count = sum(item.trivial_pass_reason is None for item in evidence.values())
    p_values, running_max = {}, 0.0
    for name, item in sorted(evidence.items(), key=lambda pair: pair[1].p_value):
        running_max = max(running_max, min(max(remaining_count, 1) * item.p_value, 1.0))
        p_values[name] = running_max
        remaining_count -= item.trivial_pass_reason is None
    return p_values
