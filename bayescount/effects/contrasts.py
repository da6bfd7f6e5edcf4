"""Average effects, as ratios and differences."""

from typing import Any

import numpy as np
import pandas as pd

from bayescount.effects.averaging import compute_averages
from bayescount.effects.measures import build_measure, require_variable_in_part
from bayescount.effects.predictors import (
    Intervention,
    Variable,
    build_index,
    build_strata,
    format_label,
    get_focal_variable,
    get_specification,
    require_number,
)
from bayescount.effects.tables import tabulate_interval
from bayescount.errors import ArgumentError, get_interval_probabilities, require_choice
from bayescount.families.links import LOG
from bayescount.results import Fit

_OPERATORS = {"ratio": "/", "difference": "-"}


def average(
    fit: Fit,
    variable: str,
    scale: str = "ratio",
    *,
    values: Any = None,
    step: float | None = None,
    by: Any = None,
    kind: str = "mean",
    rate: bool = True,
    newdata: Any = None,
    ci_prob: float = 0.95,
) -> pd.DataFrame:
    """Estimate the change in the average prediction when `variable` is changed in every row.

    The other predictors keep their values. Each level of a factor is compared with its baseline,
    and a number with one unit more; a 0/1 column goes from 0 to 1.

    Parameters
    ----------
    fit : Fit
    variable : str
        A column of the data. Every term that is built from it follows the change.
    scale : {"ratio", "difference"}
        Of the two average predictions.
    values : list, optional
        Levels or numbers, each of which is compared with the first.
    step : float, optional
        The increment of a numeric variable, instead of 1.
    by : str or dict, optional
        Repeat with another predictor set to each of its levels, or to given values:
        ``{"age": [20, 60]}``.
    kind : {"mean", "mu", "zero"}
        The overall mean, the main part's alone, or the zero part's probability.
    rate : bool
        With an exposure or offset, divide the total count by the total exposure and not by the
        number of rows. Rows keep their own exposure either way.
    newdata : DataFrame, optional
        The rows to average over, such as one subgroup. By default, those of the fit.
    ci_prob : float
        The probability of the interval.

    Returns
    -------
    DataFrame
        `estimate`, `lower` and `upper` for each contrast. A posterior is averaged within each
        draw. A mode's limits come from the delta method, on the log scale for a ratio.

    Examples
    --------
    >>> data = bc.datasets.load("biochemists")
    >>> fit = bc.Model("art ~ fem + kid5 + ment | ment", data, "zero_inflated_poisson").fit("mle")
    >>> bc.effects.average(fit, "fem")["estimate"].round(3).to_dict()
    {'Women / Men': 0.791}
    >>> bc.effects.average(fit, "ment")["estimate"].round(3).to_dict()
    {'ment + 1': 1.037}
    """
    model = get_specification(fit)
    require_choice("scale", scale, _OPERATORS)
    get_interval_probabilities(ci_prob)
    interventions = _build_contrast_interventions(get_focal_variable(model, variable), values, step)
    effect_measure = build_measure(model, kind, rate)
    stratum_list = build_strata(model, by, variable)
    require_variable_in_part(model, variable, kind)
    scenarios = [
        (*stratum, intervention) for stratum in stratum_list for intervention in interventions
    ]
    means = compute_averages(fit, effect_measure, scenarios, newdata).reshape(
        -1, len(stratum_list), len(interventions)
    )
    with np.errstate(divide="ignore", invalid="ignore"):  # a prior's means can be 0 or infinite
        scaled = np.log(means) if scale == "ratio" else means
        contrasts = (scaled[..., 1:] - scaled[..., :1]).reshape(len(means), -1)
    reference_label, *other_labels = (
        format_label(intervention.label) for intervention in interventions
    )
    labels = (
        [f"{x} {_OPERATORS[scale]} {reference_label}" for x in other_labels]
        if interventions[0].is_constant
        else other_labels
    )
    return tabulate_interval(
        fit._estimate.compute_interval(contrasts, ci_prob),
        LOG.inverse if scale == "ratio" else np.asarray,
        build_index(stratum_list, labels, "contrast"),
        f"{scale} of {effect_measure.name}"
        if scale == "ratio"
        else f"{scale} in {effect_measure.name}",
    )


def _build_contrast_interventions(
    variable: Variable, values: Any, step: float | None
) -> list[Intervention]:
    """Return the reference intervention, followed by those to compare with it."""
    if step is not None:
        if variable.levels or values is not None:
            raise ArgumentError(
                f"step adds to a number, so it cannot be used with a factor or values=. For "
                f"{variable.name!r}, give values alone."
            )
        require_number("step", step)
    elif values is not None:
        if len(interventions := variable.build_interventions(values)) < 2:
            raise ArgumentError("values needs a reference and at least one other: [from, to].")
        return interventions
    elif variable.levels:
        return variable.build_interventions(variable.levels)
    elif (
        len(unique_values := np.unique(variable.numeric_values)) == 2
        and unique_values[1] - unique_values[0] == 1
    ):
        # A binary variable cannot be incremented from its upper value.
        return variable.build_interventions(variable.convert_numbers(unique_values))
    return [variable.build_shift(0), variable.build_shift(1 if step is None else step)]
