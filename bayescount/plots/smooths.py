"""A smooth on the scale of the link: curves with bands and partial residuals, or a surface."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayescount.arrays import Array
from bayescount.effects.smooths import Smooth, get_smooth
from bayescount.effects.tables import summarize_combinations
from bayescount.errors import (
    ArgumentError,
    format_items,
    get_interval_probabilities,
    require_choice,
)
from bayescount.plots import drawing, observations, scales
from bayescount.plots.working_residuals import compute_working_residuals
from bayescount.results import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_DISTANCE = 0.1  # from a row to a drawn part of a surface, with each axis scaled to length 1
_MAX_RUG_SIZE = 1000
_MAX_DISCRETE_VALUES, _MIN_BIN_SIZE = 24, 10  # for each value, such as a month, to be a bin


def plot_smooth(
    fit: Fit,
    term: str | None = None,
    *,
    observed: str = "means",
    levels: Any = None,
    ci_prob: float = 0.95,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw `effects.compute_smooth`: a curve for each level of `by=`, or the surface of `te`.

    A partial residual is the smooth plus a row's working residual. It is adjusted for the other
    terms, so under a true model the means follow the curve. A surface is hatched where its
    interval includes 0, and is blank far from the data.

    Parameters
    ----------
    fit : Fit
    term : str, optional
        A name from `effects.list_smooths`. It may be omitted if the fit has one smooth.
    observed : {"means", "points", "none"}
        The partial residuals as weighted means in bins, or for every row. On a surface, the first
        two both mark the positions of the rows.
    levels : str or list, optional
        The levels of a factor `by=` to draw. By default all; a surface needs one.
    ci_prob : float
        The probability of the pointwise interval.
    ax : Axes, optional

    Examples
    --------
    >>> data = bc.datasets.load("biochemists")
    >>> fit = bc.Model("art ~ fem + s(ment)", data, "negbinomial").fit("mle")
    >>> bc.plots.plot_smooth(fit).get_ylabel()
    's(ment), on the log scale'
    """
    smooth = get_smooth(fit, term)
    require_choice("value for observed", observed, ("means", "points", "none"))
    get_interval_probabilities(ci_prob)
    selected_levels = _select_levels(smooth, levels)
    label = f"{smooth.label}, on the {observations.get_link(smooth.model, smooth.part).name} scale"
    if len(smooth.arguments) == 1:
        ax = _draw_curves(fit, smooth, selected_levels, label, observed, ci_prob, ax)
    elif len(selected_levels) == 1:
        ax = _draw_surface(fit, smooth, selected_levels[0], label, observed, ci_prob, ax)
    else:
        raise ArgumentError(
            f"A surface shows one level of by=. Give levels= one of {format_items(smooth.levels)}."
        )
    for index, axis_name in enumerate("xy"[: len(smooth.arguments)]):
        if smooth.get_dates(index) is not None:
            drawing.set_date_ticks(ax, axis_name)
        elif index == 0:
            drawing.set_integer_ticks(ax, smooth.columns[0])
    return ax


def _select_levels(smooth: Smooth, levels: Any) -> list[str | None]:
    if levels is None:
        return list(smooth.levels) or [None]
    if not (smooth.by and smooth.levels):
        raise ArgumentError(f"{smooth.syntax.name} has no factor in by=. Leave out levels=.")
    return [*observations.select_levels(smooth.by.name, smooth.levels, levels)]


def _draw_curves(
    fit: Fit,
    smooth: Smooth,
    levels: list[str | None],
    label: str,
    observed: str,
    ci_prob: float,
    ax: "Axes | None",
) -> "Axes":
    styles, entries = drawing.get_styles(len(levels)), []
    ax = drawing.prepare_axes(ax, smooth.arguments[0].name, label)
    ax.axhline(0, color=drawing.GRAY, lw=0.6, zorder=0)
    has_residuals = observed != "none" and fit.method != "prior"
    residuals, weights = _compute_residuals(fit, smooth) if has_residuals else (np.empty(0),) * 2
    for level, style in zip(levels, styles, strict=True):
        (grid,) = smooth.build_axes(level)
        estimate, _, lower, upper = summarize_combinations(
            fit._estimate, smooth.build_matrix([grid], level), ci_prob
        )
        handle = drawing.draw_band(ax, grid, np.array([estimate, lower, upper]), style)
        default_label = f"estimate and {drawing.format_percent(ci_prob)} interval"
        entries.append((handle, default_label if level is None else level))
        if has_residuals and (is_drawn := smooth.get_row_mask(level) & (weights > 0)).any():
            x = smooth.columns[0][is_drawn]
            if "period" in dict(smooth.syntax.options):
                x = grid[0] + (x - grid[0]) % np.ptp(grid)
            y = smooth.build_matrix([x], level) @ fit._estimate.center + residuals[is_drawn]
            frequency = smooth.model.frequency[is_drawn]
            _draw_residuals(ax, x, y, weights[is_drawn], frequency, observed, style)
    if has_residuals:
        color = styles[0].color if levels == [None] else drawing.GRAY
        handle = drawing.create_marker_handle(ax, color, is_hollow=observed == "means")
        entries.append((handle, f"{'mean ' * (observed == 'means')}partial residuals"))
    drawing.add_legend(ax, entries, smooth.by.name if smooth.by and smooth.levels else "")
    return ax


def _compute_residuals(fit: Fit, smooth: Smooth) -> tuple[Array, Array]:
    """Return the working residuals and their weights, per unit of any numeric `by`."""
    residuals, weights = compute_working_residuals(fit, smooth.part)
    if smooth.by is None or smooth.levels:
        return residuals, weights
    multiplier = smooth.data.evaluate_numeric(smooth.by, "predictor")
    return residuals / np.where(multiplier == 0, 1, multiplier), weights * multiplier**2


def _draw_residuals(
    ax: "Axes",
    x: Array,
    y: Array,
    weights: Array,
    frequency: Array,
    observed: str,
    style: drawing.Style,
) -> None:
    if observed == "points":
        drawing.draw_points(ax, x, y, style.color, style.marker)
        return
    rug = np.unique(x)
    has_few_values = len(rug) <= min(_MAX_DISCRETE_VALUES, frequency.sum() / _MIN_BIN_SIZE)
    bin_indices = observations.assign_bins(x, frequency, len(rug) if has_few_values else None)
    means = (observations.compute_bin_means(values, bin_indices, weights) for values in (x, y))
    ax.plot(*means, style.marker, color=style.color, mfc="white", ms=4, zorder=4)
    rug = np.r_[rug[: -1 : -(-len(rug) // _MAX_RUG_SIZE)], rug[-1]]
    transform = ax.get_xaxis_transform()
    ax.plot(rug, np.zeros(len(rug)), "|", color=style.color, ms=8, alpha=0.5, transform=transform)


def _draw_surface(
    fit: Fit,
    smooth: Smooth,
    level: str | None,
    label: str,
    observed: str,
    ci_prob: float,
    ax: "Axes | None",
) -> "Axes":
    from matplotlib.patches import Patch
    from matplotlib.ticker import MaxNLocator
    from scipy.spatial import KDTree

    x, y = np.meshgrid(*smooth.build_axes())
    matrix = smooth.build_matrix([x.ravel(), y.ravel()], level)
    interval = summarize_combinations(fit._estimate, matrix, ci_prob)
    positions = np.unique(np.transpose(smooth.columns)[smooth.get_row_mask(level)], axis=0)
    lengths = np.array([np.ptp(x), np.ptp(y)])
    distances, _ = KDTree(positions / lengths).query(np.dstack([x, y]) / lengths)
    # A variable with few values leaves gaps that are no sign of extrapolation.
    gaps = [np.median(np.diff(np.unique(column))) for column in smooth.columns]
    is_blank = distances > max(_MAX_DISTANCE, 0.55 * np.hypot(*(gaps / lengths)))
    estimate, _, lower, upper = (np.ma.array(z.reshape(x.shape), mask=is_blank) for z in interval)

    ax = drawing.prepare_axes(ax, smooth.arguments[0].name, smooth.arguments[1].name)
    limit = max(np.abs(estimate).max(), 1e-6)
    boundaries = MaxNLocator(14, steps=[1, 2, 5, 10], symmetric=True).tick_values(-limit, limit)
    surface = ax.contourf(x, y, estimate, boundaries, cmap=scales.DIVERGING_COLORMAP)
    hatching = ax.contourf(
        x, y, np.maximum(lower, -upper), [-1e100, 0], colors="none", hatches=["//"]
    )
    hatching.set(edgecolor=drawing.GRAY, linewidth=0)
    hatch_label = f"{drawing.format_percent(ci_prob)} interval includes 0"
    entries: list[tuple[Any, str]] = [(Patch(fc="none", ec=drawing.GRAY, hatch="//"), hatch_label)]
    if observed != "none":
        points = drawing.draw_points(ax, positions[:, 0], positions[:, 1], drawing.BLACK)
        points.set(markersize=2, zorder=3, clip_on=False)
        entries.append((points, "rows"))
    drawing.add_colorbar(ax, surface, label)
    drawing.add_legend(ax, entries, f"{smooth.by.name} = {level}" if smooth.by and level else "")
    return ax
