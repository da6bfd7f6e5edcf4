"""Pairwise comparisons of a factor's levels."""

from typing import Any

import numpy as np
import pandas as pd

from bayescount.arrays import Array
from bayescount.effects.averaging import compute_averages
from bayescount.effects.measures import build_measure, require_variable_in_part
from bayescount.effects.predictors import (
    build_index,
    build_strata,
    format_label,
    get_focal_variable,
    get_specification,
)
from bayescount.effects.simultaneous import MaxTDistribution
from bayescount.effects.tables import INTERVAL_COLUMNS
from bayescount.errors import ArgumentError, get_interval_probabilities, require_choice
from bayescount.families.links import LOG
from bayescount.results import Fit


def pairwise(
    fit: Fit,
    factor: str,
    by: Any = None,
    exponentiate: bool = False,
    *,
    kind: str = "mu",
    adjust: str = "tukey",
    newdata: Any = None,
    ci_prob: float = 0.95,
) -> pd.DataFrame:
    """Compare each level of a factor with each earlier one, on the scale of the link.

    Where the factor interacts with other predictors, a difference is averaged over their values
    in the data.

    Parameters
    ----------
    fit : Fit
    factor : str
        A column of text or categories, or one that the formula wraps in ``C()``.
    by : str or dict, optional
        Compare within each level of another predictor. Each level is adjusted on its own.
    exponentiate : bool
        Give rate or odds ratios, and omit `se`.
    kind : {"mu", "zero", "mean"}
        The main part's linear predictor, the zero part's, or the link of the average overall mean.
    adjust : {"tukey", "none"}
        For a mode, "tukey" makes the p-values and intervals hold for all pairs at once, by the
        single-step method of Hothorn, Bretz and Westfall (2008). Draws are not adjusted.
    newdata, ci_prob
        As in `average`.

    Returns
    -------
    DataFrame
        `estimate`, `se`, `lower` and `upper` for each pair, such as ``"W - NE"``; for a mode also
        `statistic` and `p_value`.

    Examples
    --------
    >>> fit = bc.Model("Days ~ Age", bc.datasets.load("quine"), "negbinomial").fit("mle")
    >>> bc.effects.pairwise(fit, "Age").index.tolist()
    ['F1 - F0', 'F2 - F0', 'F3 - F0', 'F2 - F1', 'F3 - F1', 'F3 - F2']
    """
    model, estimate = get_specification(fit), fit._estimate
    require_choice("adjustment", adjust, ("tukey", "none"))
    get_interval_probabilities(ci_prob)
    variable = get_focal_variable(model, factor)
    if not (levels := variable.levels) and len(np.unique(variable.numeric_values)) > 2:
        raise ArgumentError(
            f"{factor!r} is a number in this model, so it has no levels to compare. Use "
            f"effects.average, or write C({factor}) in the formula."
        )
    interventions = variable.build_interventions(levels or variable.get_representative_values())
    level_names = levels or [format_label(intervention.label) for intervention in interventions]
    effect_measure, stratum_list = build_measure(model, kind), build_strata(model, by, factor)
    require_variable_in_part(model, factor, kind)
    link = effect_measure.link
    if exponentiate and link.ratio_name is None:
        raise ArgumentError(
            f"The exponential of a {link.name} difference is not a ratio of anything. Use "
            "effects.average for a ratio of probabilities."
        )
    effect_measure = effect_measure if kind == "mean" else effect_measure.to_linear_predictor()
    scenarios = [
        (*stratum, intervention) for stratum in stratum_list for intervention in interventions
    ]
    link_averages = effect_measure.apply_link(
        compute_averages(fit, effect_measure, scenarios, newdata)
    )

    earlier_indices, later_indices = np.triu_indices(len(level_names), 1)

    def build_null(slopes: Array, df: float) -> MaxTDistribution:
        return MaxTDistribution.from_slopes(slopes, len(level_names) - 1, df)

    tables = []
    for values in np.split(link_averages, len(stratum_list), axis=1):
        differences = values[:, later_indices] - values[:, earlier_indices]
        columns = estimate.compute_interval(differences, ci_prob)._asdict()
        columns |= estimate.compute_tests(
            differences, ci_prob, None if adjust == "none" else build_null
        )
        tables.append(pd.DataFrame(columns))
    labels = [
        f"{level_names[j]} - {level_names[i]}"
        for i, j in zip(earlier_indices, later_indices, strict=True)
    ]
    table = pd.concat(tables).set_axis(build_index(stratum_list, labels, "contrast"))
    if not exponentiate:
        return table.rename_axis(columns=f"difference on the {link.name} scale")
    ratios = {name: LOG.inverse(table[name]) for name in INTERVAL_COLUMNS}
    return table.drop(columns="se").assign(**ratios).rename_axis(columns=link.ratio_name)
