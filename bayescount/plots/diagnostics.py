"""Per-observation diagnostic plots: residuals and influence."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from bayescount.arrays import Array
from bayescount.effects.predictors import get_specification, get_variable
from bayescount.errors import (
    DataError,
    DataWarning,
    emit_warning,
    get_interval_probabilities,
    require_integer,
)
from bayescount.formula.columns import get_missing_mask, select_columns
from bayescount.plots import drawing, observations, scales
from bayescount.progress import show_progress
from bayescount.results import Fit
from bayescount.results.residuals import compute_quantile_residuals
from bayescount.results.simulation import create_generator
from bayescount.samplers.psis import MAX_K

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TAIL_COUNT = 300  # points drawn from each end of a long QQ plot, and from its middle


def qq(
    fit: Fit, *, ci_prob: float = 0.95, random_seed: Any = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw the sorted quantile residuals against standard normal quantiles.

    Under a true model each point lies in the band with probability `ci_prob`, so a few points
    outside it are expected. Tails that are steeper than the line indicate overdispersion.

    Examples
    --------
    >>> fit = bc.Model("Days ~ Eth", bc.datasets.load("quine"), "negbinomial").fit("mle")
    >>> ax = bc.plots.qq(fit, random_seed=1)
    """
    tails = get_interval_probabilities(ci_prob)
    sorted_residuals = np.sort(
        observations.expand_frequencies(fit).residuals("quantile", random_seed)
    )
    n, ranks = len(sorted_residuals), np.arange(len(sorted_residuals))
    if n > 3 * _TAIL_COUNT:
        middle = special.ndtr(np.linspace(-1, 1, _TAIL_COUNT) * special.ndtri(_TAIL_COUNT / n)) * n
        ranks = np.unique(np.r_[ranks[:_TAIL_COUNT], middle.astype(int), ranks[-_TAIL_COUNT:]])
    # The kth of n uniform order statistics is Beta(k, n + 1 - k).
    x, lower, upper = (
        special.ndtri(special.betaincinv(ranks + 1, n - ranks, p)) for p in (0.5, *tails)
    )
    ax = drawing.prepare_axes(ax, "standard normal quantile", "quantile residual")
    band = ax.fill_between(x, lower, upper, color=drawing.GRAY, alpha=0.3, lw=0)
    (line,) = ax.plot(x, x, color=drawing.BLACK, lw=0.8)
    (points,) = ax.plot(x, sorted_residuals[ranks], "o", color=drawing.BLUE, ms=3, mew=0)
    expected_label = f"expected, with pointwise {drawing.format_percent(ci_prob)} band"
    drawing.add_legend(ax, [(points, "observed"), ((band, line), expected_label)])
    return ax


def residuals(
    fit: Fit,
    against: str | None = None,
    *,
    kind: str | None = None,
    random_seed: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw residuals against the fitted mean or a column, with their mean and spread in bins.

    Under a true model, quantile residuals have mean 0 and standard deviation 1 everywhere, as do
    Pearson's without group terms. A trend indicates a missing term, and a changing spread a
    misspecified variance function.

    Parameters
    ----------
    fit : Fit
    against : str, optional
        Any column of the data, whether or not it is in the model.
    kind : {"quantile", "pearson", "deviance", "response"}, optional
        By default quantile residuals; for a quasi family, Pearson's. A quasi family's Pearson and
        deviance residuals are divided by the square root of its scale.
    random_seed : int or Generator, optional
    ax : Axes, optional

    Examples
    --------
    >>> fit = bc.Model("art ~ fem", bc.datasets.load("biochemists"), "negbinomial").fit("mle")
    >>> ax = bc.plots.residuals(fit, "ment", random_seed=1)
    """
    fit = observations.expand_frequencies(fit)
    model = fit._specification
    kind = kind or ("pearson" if model.family.full_likelihood_family else "quantile")
    x, levels, is_present = _get_x_positions(fit, against)
    if kind == "quantile":
        with show_progress():
            y, draw = compute_quantile_residuals(fit._estimate, create_generator(random_seed))
        if against is None and draw is not None:
            # These residuals are independent of their own draw's means, but not of the estimate's.
            x = model.family.mean(model.rows.compute_predictors(draw))
    else:
        y = fit.residuals(kind, random_seed).to_numpy()
    y = y[is_present]
    is_standardized = kind != "response"
    y = y / np.sqrt(fit.scale) if is_standardized else y
    prefix = "scaled " * bool(model.family.full_likelihood_family and is_standardized)
    ylabel = f"{prefix}{kind.replace('pearson', 'Pearson')} residual"
    ax = drawing.prepare_axes(ax, against or f"fitted mean of {model.response.name}", ylabel)
    drawing.draw_points(ax, drawing.add_jitter(x, 0.25 * bool(levels)), y)
    ax.axhline(0, color=drawing.BLACK, lw=0.8)
    for level in (-1, 1) if is_standardized else ():
        ax.axhline(level, color=drawing.BLACK, lw=0.6, ls=":")
    ones = np.ones(len(x))
    bin_indices = observations.assign_bins(x, ones, len(levels) or None)
    bin_x, mean = (observations.compute_bin_means(values, bin_indices, ones) for values in (x, y))
    bin_x = bin_x.clip(x.min(), x.max())  # for constant x, rounding error would set the scale
    sd = np.sqrt(observations.compute_bin_means((y - mean[bin_indices]) ** 2, bin_indices, ones))
    (mean_line,) = ax.plot(bin_x, mean, "o" if levels else "o-", color=drawing.RED, ms=4)
    sd_lines = ax.plot(
        bin_x,
        np.c_[mean - sd, mean + sd],
        "_" if levels or len(bin_x) == 1 else "--",
        color=drawing.BLUE,
        ms=14,
        mew=2,
    )
    if levels:
        drawing.set_x_labels(ax, levels)
    elif against and observations.is_date_column(model.data[against]):
        drawing.set_date_ticks(ax)
    elif against is not None:
        drawing.set_integer_ticks(ax, x)
    elif 0 < 8 * x.min() < x.max():
        scales.set_log_scale(ax, "x")
    drawing.add_legend(ax, [(mean_line, "mean"), (sd_lines[0], "one standard deviation each way")])
    return ax


def influence(fit: Fit, *, label: int = 3, ax: "Axes | None" = None) -> "Axes":
    """Draw Cook's distance against leverage for a mode, or each row's Pareto k for a posterior.

    The `label` most influential rows are labelled with the index of the data.

    Examples
    --------
    >>> fit = bc.Model("y ~ log(Bark)", bc.datasets.load("possums"), "poisson").fit("mle")
    >>> bc.plots.influence(fit).get_ylabel()
    "Cook's distance"
    """
    get_specification(fit)
    require_integer("label", label, minimum=0)
    table = fit.influence()
    if "pareto_k" in table:
        x, y = np.arange(len(table)), table["pareto_k"].to_numpy()
        ax = drawing.prepare_axes(ax, "position among the rows used", "Pareto k")
        line = ax.axhline(MAX_K, color=drawing.BLACK, lw=0.8, ls="--")
        entries = [(line, f"k = {MAX_K}: a row above it sways the fit")]
    else:
        x, y = table[["leverage", "cooks_distance"]].to_numpy().T
        ax = drawing.prepare_axes(ax, "leverage", "Cook's distance")
        threshold = 2 * np.average(x, weights=fit._specification.frequency)
        line = ax.axvline(threshold, color=drawing.BLACK, lw=0.8, ls="--")
        entries = [(line, "twice the mean leverage")]
    drawing.draw_points(ax, x, y, drawing.BLUE)
    if (is_unbounded := ~np.isfinite(y)).any():
        # A row that alone determines a coefficient has no distance, and is the most influential.
        y = np.where(is_unbounded, 1.1 * y[~is_unbounded].max(initial=1e-3), y)
        (markers,) = ax.plot(x[is_unbounded], y[is_unbounded], "^", color=drawing.RED)
        entries.append((markers, "unbounded"))
    top_indices = np.argsort(-y, kind="stable")[:label]
    ax.plot(x[top_indices], y[top_indices], "o", color=drawing.RED, ms=4)
    drawing.add_legend(ax, entries)
    drawing.annotate_points(ax, x[top_indices], y[top_indices], table.index[top_indices])
    return ax


def _get_x_positions(fit: Fit, against: str | None) -> tuple[Array, list[str], Array | slice]:
    """Return the x positions, the level names (if any) and a mask of the non-missing rows."""
    model = fit._specification
    if against is None:
        with show_progress():
            return observations.compute_moments(fit)[0], [], slice(None)
    frame = select_columns(model.data, [against]).iloc[model.row_indices]
    if not (is_present := ~get_missing_mask(frame)[against].to_numpy()).any():
        raise DataError(f"Column {against!r} is missing in every row that the fit used.")
    if not is_present.all():
        emit_warning(
            f"Omitted {(~is_present).sum()} rows in which {against!r} is missing.", DataWarning
        )
    variable = get_variable(model, against) if against in model.predictor_columns else None
    levels = variable.levels if variable and variable.recoded is None else ()
    column = frame[against][is_present]
    return *observations.get_positions(column, levels, as_levels=column.nunique() == 2), is_present
