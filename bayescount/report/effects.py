"""The average effect of each predictor, over a step scaled to its units."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayescount.effects import average, variables
from bayescount.effects.predictors import Variable, get_variable
from bayescount.errors import BayescountError, DataWarning
from bayescount.progress import iter_with_progress
from bayescount.results import Fit


class Effects(NamedTuple):
    """Effect tables indexed by (predictor, contrast), and a message per omitted predictor."""

    ratios: pd.DataFrame | None
    differences: pd.DataFrame | None
    omitted: list[str]


def compute_effects(fit: Fit) -> Effects:
    """Compute each predictor's average effect on the overall mean, as ratio and difference."""
    tables, omitted = _compute_averages([(fit, "ratio"), (fit, "difference")])
    if not tables:
        return Effects(None, None, omitted)
    ratios, differences = (pd.concat({x: tables[x][index] for x in tables}) for index in (0, 1))
    return Effects(ratios, differences, omitted)


def compute_ratios(fits: Sequence[Fit]) -> list[pd.DataFrame]:
    """Compute the first fit's ratios under each fit, for the contrasts that all of them support."""
    tables, _ = _compute_averages([(fit, "ratio") for fit in fits])
    if not tables:
        return [pd.DataFrame(columns=["estimate", "lower", "upper"], dtype=float) for _ in fits]
    ratios = (pd.concat({x: tables[x][index] for x in tables}) for index in range(len(fits)))
    return [table.set_axis(format_contrast_labels(table)) for table in ratios]


def format_contrast_labels(table: pd.DataFrame) -> pd.Index:
    """Label each contrast as ``sex: F / M``, or as ``age + 10`` if it includes the predictor."""
    labels = [x if x.startswith(f"{name} + ") else f"{name}: {x}" for name, x in table.index]
    return pd.Index(labels, name="contrast")


def _compute_averages(
    requests: Sequence[tuple[Fit, str]],
) -> tuple[dict[str, list[pd.DataFrame]], list[str]]:
    """Return each predictor's table for each (fit, scale), and a message per omitted predictor."""
    first_fit, tables, omitted = requests[0][0], {}, []
    smooths = (
        x for fit, _ in requests for x in fit._specification.layout.latent_terms if x.is_smooth
    )
    smoothed_columns = {name for x in smooths for y in x.syntax.arguments for name in y.columns}
    for name in iter_with_progress("Averaging effects", variables(first_fit)):
        variable = get_variable(first_fit._specification, name)
        for options in _get_contrast_options(variable, name in smoothed_columns):
            try:
                with warnings.catch_warnings(action="error", category=DataWarning):
                    tables[name] = [average(fit, name, x, **options) for fit, x in requests]
                break
            except (BayescountError, DataWarning) as error:
                cause = error.args[0]
        else:
            omitted.append(f"The effect of {name} could not be computed. {cause}")
    return tables, omitted


def _get_contrast_options(variable: Variable, is_smoothed: bool) -> list[dict[str, Any]]:
    """Return keyword arguments for `average` in order of preference.

    The step is 10^floor(log10(2 sd)). The fallback is for a step that exceeds a spline's range.
    A smooth gets its representative values, as the average of a step along a cycle is always 0.
    """
    if variable.levels:
        return [{}]
    x, weights = variable.numeric_values, variable.frequency
    if len(unique_values := np.unique(x)) <= 2:
        return [{"values": variable.convert_numbers(unique_values)}]
    # A unit step is negligible for an income, and out of range for a proportion.
    sd = np.sqrt(np.cov(x, fweights=weights))
    step = 10 ** np.floor(np.log10(2 * sd))
    typical = (
        variable.get_representative_values()
        if len(variable.get_representative_values()) > 1
        else variable.convert_numbers(unique_values)
    )
    if is_smoothed:
        return [{"values": typical}]
    return [
        {"step": max(step, 1.0) if (x == np.round(x)).all() else step},
        {"values": [typical[0], typical[-1]]},
    ]
