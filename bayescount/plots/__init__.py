"""Figures. Each function takes `ax=`, returns the axes that it drew on, and never calls `show`."""

from bayescount.plots.correlograms import plot_correlogram
from bayescount.plots.curves import curve
from bayescount.plots.diagnostics import influence, qq, residuals
from bayescount.plots.exploration import log_counts
from bayescount.plots.forest import coefficients, comparison, contrasts
from bayescount.plots.maps import plot_map
from bayescount.plots.predictive_checks import predictive
from bayescount.plots.reliability import calibration
from bayescount.plots.rootograms import rootogram
from bayescount.plots.series import plot_series
from bayescount.plots.smooths import plot_smooth
from bayescount.plots.variance import mean_variance

__all__ = [
    "calibration",
    "coefficients",
    "comparison",
    "contrasts",
    "curve",
    "influence",
    "log_counts",
    "mean_variance",
    "plot_correlogram",
    "plot_map",
    "plot_series",
    "plot_smooth",
    "predictive",
    "qq",
    "residuals",
    "rootogram",
]
