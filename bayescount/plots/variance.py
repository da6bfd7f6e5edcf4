"""The mean-variance plot."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from bayescount.errors import ArgumentError
from bayescount.plots import drawing, observations, scales
from bayescount.progress import show_progress
from bayescount.results import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def mean_variance(fits: Fit | Mapping[str, Fit], *, ax: "Axes | None" = None) -> "Axes":
    """Draw the data's variance against their mean, with the curve that each fit implies.

    Rows are binned by the first fit's mean, and a point is a bin's mean squared residual from that
    fit. A curve joins one fit's average mean and average variance in the same bins.

    Parameters
    ----------
    fits : Fit or dict
        One fit, or several of the same data by name. Quasi families are supported.
    ax : Axes, optional

    Examples
    --------
    >>> quine, families = bc.datasets.load("quine"), ("poisson", "quasipoisson", "negbinomial")
    >>> fits = {f: bc.Model("Days ~ Eth + Age", quine, f).fit("mle") for f in families}
    >>> ax = bc.plots.mean_variance(fits)
    """
    fits = observations.to_fit_dict(fits)
    model, *others = (fit._specification for fit in fits.values())
    for other in others:
        if not (
            np.array_equal(model.y, other.y) and np.array_equal(model.frequency, other.frequency)
        ):
            raise ArgumentError("The fits must have the same response, on the same rows.")
    styles = drawing.get_styles(len(fits))
    with show_progress():
        moments = [observations.compute_moments(fit) for fit in fits.values()]
    fitted, weights = moments[0][0], model.frequency
    bin_indices = observations.assign_bins(fitted, weights)
    ax = drawing.prepare_axes(ax, f"fitted mean of {model.response.name}", "variance")
    x, mean_squares = (
        observations.compute_bin_means(values, bin_indices, weights)
        for values in (fitted, (model.y - fitted) ** 2)
    )
    entries = [(ax.plot(x, mean_squares, "o", color=drawing.BLACK, ms=5, zorder=3)[0], "observed")]
    for name, style, fit_moments in zip(fits, styles, moments, strict=True):
        mean, variance = (
            observations.compute_bin_means(values, bin_indices, weights) for values in fit_moments
        )
        marker = "_" if len(mean) == 1 else ""  # a line through one point is invisible
        (line,) = ax.plot(
            mean, variance, ls=style.linestyle, marker=marker, ms=16, color=style.color, lw=1.8
        )
        entries.append((line, name))
    if (
        mean_squares.min() > 1e-6 * mean_squares.max()
    ):  # an exactly fitted bin of zeros has variance 0
        scales.set_log_scale(ax, "x")
        scales.set_log_scale(ax, "y")
    drawing.add_legend(ax, entries)
    return ax
