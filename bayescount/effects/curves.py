"""The average prediction along a predictor."""

from typing import Any

import numpy as np
import pandas as pd

from bayescount.effects.averaging import compute_averages
from bayescount.effects.measures import build_measure
from bayescount.effects.predictors import (
    Variable,
    build_index,
    build_strata,
    get_focal_variable,
    get_specification,
)
from bayescount.effects.tables import tabulate_interval
from bayescount.errors import get_interval_probabilities
from bayescount.results import Fit

_GRID_SIZE = 41


def curve(
    fit: Fit,
    variable: str,
    by: Any = None,
    *,
    values: Any = None,
    kind: str = "mean",
    rate: bool = True,
    newdata: Any = None,
    ci_prob: float = 0.95,
) -> pd.DataFrame:
    """Compute the average prediction with `variable` set to each of `values` in every row.

    Parameters
    ----------
    fit : Fit
    variable : str
        A column of the data: a number or a factor.
    by : str or dict, optional
        A curve for each level of another predictor, or for given values: ``{"age": [20, 60]}``.
        All curves average over the same rows, so they differ by that predictor's effect alone.
    values : list, optional
        By default a factor's levels, or an evenly spaced grid over a number's range.
    kind, rate, newdata, ci_prob
        As in `average`. With one row of `newdata`, the other predictors are held at its values.

    Returns
    -------
    DataFrame
        `estimate`, `lower` and `upper`, indexed by the values, within those of `by`.

    Examples
    --------
    >>> fit = bc.Model("y ~ log(Bark)", bc.datasets.load("possums"), "poisson").fit("mle")
    >>> bc.effects.curve(fit, "Bark", values=[10, 20])["estimate"].round(2).to_dict()
    {10: 1.63, 20: 2.46}
    """
    model = get_specification(fit)
    get_interval_probabilities(ci_prob)
    predictor = get_focal_variable(model, variable)
    interventions = predictor.build_interventions(
        _build_grid(predictor) if values is None else values
    )
    effect_measure = build_measure(model, kind, rate)
    stratum_list = build_strata(model, by, variable)
    scenarios = [
        (*stratum, intervention) for stratum in stratum_list for intervention in interventions
    ]
    link_averages = effect_measure.apply_link(
        compute_averages(fit, effect_measure, scenarios, newdata)
    )
    index = build_index(
        stratum_list, [intervention.label for intervention in interventions], variable
    )
    return tabulate_interval(
        fit._estimate.compute_interval(link_averages, ci_prob),
        effect_measure.link.inverse,
        index,
        effect_measure.name,
    )


def _build_grid(variable: Variable) -> list[Any]:
    if variable.levels:
        return list(variable.levels)
    x = variable.numeric_values
    grid, is_integer = np.linspace(x.min(), x.max(), _GRID_SIZE), (x == np.round(x)).all()
    if is_integer and (np.ptp(x) < _GRID_SIZE or variable.is_date):
        grid = np.round(grid).astype(np.int64)
    return variable.convert_numbers(np.unique(grid))
