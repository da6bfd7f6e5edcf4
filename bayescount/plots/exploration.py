"""Exploratory plots of the data, which need no fit."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayescount.arrays import Array
from bayescount.errors import ArgumentError, DataWarning, emit_warning
from bayescount.families import get_family
from bayescount.formula.columns import convert_to_frame, get_missing_mask, select_columns
from bayescount.formula.expression import quote_column_name
from bayescount.plots import drawing, observations, scales
from bayescount.specification import build_specification
from bayescount.specification.definition import Roles

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def log_counts(
    data: Any,
    response: str,
    predictor: str,
    by: str | None = None,
    *,
    exposure: str | None = None,
    frequency: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw counts against a predictor on a log scale, with their means in bins.

    A log link takes the log of the mean to be linear in the predictor, so the means should lie near
    a straight line. The axis is log(count + c), with c small enough to preserve that linearity.

    Parameters
    ----------
    data : DataFrame
        From pandas or polars. Rows with missing values are dropped, with a warning.
    response, predictor, by : str
        Columns. Each value of `by` gets its own colour.
    exposure, frequency : str, optional
        Columns, as in `Model`. With an exposure, rates are drawn.
    ax : Axes, optional

    Examples
    --------
    >>> ax = bc.plots.log_counts(bc.datasets.load("biochemists"), "art", "ment", by="fem")
    """
    frame, y, exposures, frequencies = _prepare_data(
        data,
        response,
        [predictor, *([] if by is None else [by])],
        Roles(exposure=exposure, frequency=frequency),
    )
    x, levels = observations.get_positions(
        frame[predictor], as_levels=frame[predictor].nunique() == 2
    )
    group, names = np.zeros(len(x)), [""]
    if by is not None:
        group, names = observations.get_positions(frame[by], as_levels=True)
    styles = drawing.get_styles(len(names))
    unit = f"{response} per unit of {exposure}" if exposure else response
    ax = drawing.prepare_axes(ax, predictor, f"{unit} (log scale)")
    shifts = drawing.get_dodge_offsets(len(names), 0.8) * bool(levels)
    entries, min_mean = [], np.inf
    for group_index, (name, style, shift) in enumerate(zip(names, styles, shifts, strict=True)):
        in_group = group == group_index
        jittered_x = drawing.add_jitter(x[in_group] + shift, 0.3 / len(names) * bool(levels))
        drawing.draw_points(
            ax, jittered_x, y[in_group], style.color if by else drawing.GRAY, style.marker
        )
        bin_indices = observations.assign_bins(
            x[in_group], frequencies[in_group], len(levels) or None
        )
        weights = (frequencies * exposures)[in_group]
        bin_x = observations.compute_bin_means(x[in_group], bin_indices, weights)
        mean = observations.compute_bin_means(y[in_group], bin_indices, weights)
        linestyle = "none" if levels else style.linestyle
        (line,) = ax.plot(
            bin_x + shift,
            mean,
            marker=style.marker,
            ls=linestyle,
            color=style.color,
            mec=drawing.BLACK,
            ms=6,
        )
        entries.append((line, name or ("mean" if levels else "mean in each bin")))
        min_mean = min(min_mean, mean[mean > 0].min(initial=np.inf))
    if y.min() > 0:
        scales.set_log_scale(ax, "y")
    else:
        scales.set_log1p_scale(
            ax, "y", y.max(), 10 ** np.floor(np.log10(min(min_mean, y.max() or 3) / 3))
        )
    if levels:
        drawing.set_x_labels(ax, levels)
    elif observations.is_date_column(frame[predictor]):
        drawing.set_date_ticks(ax)
    else:
        drawing.set_integer_ticks(ax, x)
    drawing.add_legend(ax, entries, f"means by {by}" if by else "")
    return ax


def _prepare_data(
    data: Any, response: str, predictors: list[str], roles: Roles
) -> tuple[pd.DataFrame, Array, Array, Array]:
    """Return the complete rows, with their rates, exposures and frequencies."""
    names = [response, *predictors, *filter(None, roles)]
    if not all(isinstance(name, str) for name in names):
        raise ArgumentError("log_counts takes a data frame followed by column names as strings.")
    frame = select_columns(convert_to_frame(data), list(dict.fromkeys(names)))
    if (
        is_missing := get_missing_mask(frame[list(dict.fromkeys(predictors))]).any(axis="columns")
    ).any():
        column_list = " or ".join(map(repr, predictors))
        count_text = f"{is_missing.sum()} of {len(frame)} rows"
        emit_warning(f"Dropped {count_text} with missing values in {column_list}.", DataWarning)
    # An intercept-only model validates the counts, the exposure and the frequencies.
    formula = f"{quote_column_name(response)} ~ 1"
    model = build_specification(
        formula, frame[~is_missing], get_family("poisson"), roles, None, "drop"
    )
    exposures = np.exp(model.rows.offsets.get("main", np.zeros(len(model.y))))
    return model.data.iloc[model.row_indices], model.y / exposures, exposures, model.frequency
