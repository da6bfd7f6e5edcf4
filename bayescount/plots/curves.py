"""Effect curves with interval bands, drawn over the data."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayescount import effects
from bayescount.arrays import Array
from bayescount.effects.measures import build_measure
from bayescount.effects.predictors import build_strata, get_specification, get_variable
from bayescount.effects.tables import INTERVAL_COLUMNS
from bayescount.errors import require_choice
from bayescount.formula.columns import convert_to_numbers
from bayescount.plots import drawing, observations, scales
from bayescount.results import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def curve(
    fit: Fit,
    variable: str,
    by: Any = None,
    *,
    observed: str = "means",
    values: Any = None,
    kind: str = "mean",
    rate: bool = True,
    newdata: Any = None,
    ci_prob: float = 0.95,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw `effects.curve` over the data.

    The curve is adjusted for the other predictors and the data are not, so the two can differ
    under a true model.

    Parameters
    ----------
    fit, variable, by, values, kind, rate, newdata, ci_prob
        As in `effects.curve`.
    observed : {"means", "points", "none"}
        The data as means in bins, or as every row. They are omitted for a single part and for
        `newdata`, which they do not estimate. If `by` is numeric, each row is assigned to the
        nearest curve.
    ax : Axes, optional

    Examples
    --------
    >>> fit = bc.Model("art ~ fem + ment", bc.datasets.load("biochemists"), "poisson").fit("mle")
    >>> bc.plots.curve(fit, "ment", by="fem").get_ylabel()
    'mean art'
    """
    require_choice("value for observed", observed, ("means", "points", "none"))
    groups = build_strata(get_specification(fit), by, variable)
    styles = drawing.get_styles(len(groups))
    options = {"values": values, "kind": kind, "rate": rate, "newdata": newdata, "ci_prob": ci_prob}
    table = effects.curve(fit, variable, by, **options)
    grid = table.index.get_level_values(-1)[: len(table) // len(groups)]
    predictor = get_variable(fit._specification, variable)
    is_factor = bool(predictor.levels)
    is_discrete = is_factor or len(grid) <= 2
    x = np.arange(len(grid)) if is_factor else convert_to_numbers(grid)
    order, spacing = np.argsort(x), (np.ptp(x) or 1.0) / max(len(x) - 1, 1)
    shifts = drawing.get_dodge_offsets(len(groups)) * spacing * is_discrete
    limits = table[list(INTERVAL_COLUMNS)].to_numpy().reshape(len(groups), len(grid), 3)[:, order]
    x = x[order]

    data = _get_observed_data(fit, table, rate)
    data = data[data["x"].between(x[0], x[-1]) & (data["group"] >= 0)]
    if observed == "none" or kind != "mean" or newdata is not None:
        data = data.iloc[:0]
    ax = drawing.prepare_axes(ax, variable, table.columns.name)
    entries, data_max = [], 0.0
    for group_index, (group, style, shift) in enumerate(zip(groups, styles, shifts, strict=True)):
        fit_handle = _draw_fit(ax, x + shift, limits[group_index], style, is_discrete)
        label = f"estimate and {drawing.format_percent(ci_prob)} interval"
        entries.append((fit_handle, drawing.format_value(group[0].label) if group else label))
        if len(group_data := data[data["group"] == group_index]):
            data_shift = shift + 0.2 * spacing / len(groups) * is_discrete
            jitter_width = 0.08 * spacing / len(groups) * is_discrete
            data_max = max(
                data_max,
                _draw_data(ax, group_data, observed, style, data_shift, jitter_width, is_factor),
            )
    if len(data):
        color = drawing.GRAY if groups[0] else styles[0].color
        handle = drawing.create_marker_handle(ax, color, is_hollow=observed == "means")
        entries.append((handle, "observed means" if observed == "means" else "observed"))
    _configure_y_axis(ax, limits, data_max)
    if is_factor:
        drawing.set_x_labels(ax, list(grid))
    elif is_discrete:
        ax.set(xticks=x, xlim=(x[0] - 0.6 * spacing, x[-1] + 0.6 * spacing))
    if predictor.is_date:
        drawing.set_date_ticks(ax)
    drawing.add_legend(ax, entries, table.index.names[0] if groups[0] else "")
    return ax


def _get_observed_data(fit: Fit, table: pd.DataFrame, rate: bool) -> pd.DataFrame:
    """Return each row's x position, curve index (or -1) and response on the scale of `table`."""
    model = fit._specification

    def get_level_positions(level: int) -> tuple[Array, Any]:
        variable = get_variable(model, table.index.names[level])
        labels = table.index.unique(level % table.index.nlevels)
        levels = tuple(labels) if variable.levels else ()
        positions, _ = observations.get_positions(variable.labeled_column, levels)
        return positions, None if levels else labels

    group: Array = np.zeros(len(model.y))
    if table.index.nlevels > 1:
        group, group_values = get_level_positions(0)
        if group_values is not None:
            group = np.abs(group[:, None] - convert_to_numbers(group_values)).argmin(axis=1)
    sizes = build_measure(model, "mean", rate).get_denominators(model.rows)
    columns = {
        "x": get_level_positions(-1)[0],
        "y": model.y / sizes,
        "size": sizes,
        "n": model.frequency,
    }
    return pd.DataFrame(columns | {"group": group})


def _draw_fit(ax: "Axes", x: Array, limits: Array, style: drawing.Style, is_discrete: bool) -> Any:
    if not is_discrete:
        return drawing.draw_band(ax, x, limits.T, style)
    estimate, lower, upper = np.minimum(limits, drawing.MAX_COORDINATE).T
    ax.vlines(x, lower, upper, color=style.color, lw=1.8)
    return ax.plot(x, estimate, style.marker, color=style.color, ms=6, zorder=3)[0]


def _draw_data(
    ax: "Axes",
    data: pd.DataFrame,
    observed: str,
    style: drawing.Style,
    shift: float,
    jitter_width: float,
    is_factor: bool,
) -> float:
    """Draw the observations of one curve, and return the maximum y value drawn."""
    x, y, size, n = (data[name].to_numpy() for name in ("x", "y", "size", "n"))
    if observed == "points":
        drawing.draw_points(
            ax, drawing.add_jitter(x + shift, jitter_width), y, style.color, style.marker
        )
        return y.max()
    bin_indices = observations.assign_bins(x, n, len(x) if is_factor else None)
    x, y = (observations.compute_bin_means(values, bin_indices, n * size) for values in (x, y))
    ax.plot(x + shift, y, style.marker, color=style.color, mfc="white", ms=4, zorder=4)
    return y.max()


def _configure_y_axis(ax: "Axes", limits: Array, data_max: float) -> None:
    """Set the y scale and limits so that outliers and very wide bands do not flatten the curve.

    `limits` is (groups, grid points, 3): estimate, lower, upper.
    """
    estimate, upper = limits[..., 0], limits[..., 2]
    y_max = max(data_max, upper[upper <= 10 * estimate.max()].max(initial=estimate.max()))
    if y_max > 8 * (median := np.median(estimate)) > 0 and y_max > 1:
        unit = 10 ** np.floor(np.log10(max(estimate.min(), median / 100)))
        ax.set_ylabel(f"{ax.get_ylabel()} (log scale)")
        scales.set_log1p_scale(ax, "y", y_max, unit)
    elif upper.max() > y_max:
        ax.set_ylim(-0.04 * y_max, 1.2 * y_max)
