"""Model checking and comparison: distribution, structure, cross-validation and priors."""

from bayescount.checks.autocorrelation import check_autocorrelation, compute_correlogram
from bayescount.checks.clustering import check_clustering
from bayescount.checks.comparison import compare
from bayescount.checks.crossvalidation import kfold, loo
from bayescount.checks.linearity import check_linearity
from bayescount.checks.predictive import dispersion, statistic, zeros
from bayescount.checks.result import Check
from bayescount.checks.sensitivity import prior_sensitivity
from bayescount.checks.spatial import check_spatial_correlation
from bayescount.checks.standard import run

__all__ = [
    "Check",
    "check_autocorrelation",
    "check_clustering",
    "check_linearity",
    "check_spatial_correlation",
    "compare",
    "compute_correlogram",
    "dispersion",
    "kfold",
    "loo",
    "prior_sensitivity",
    "run",
    "statistic",
    "zeros",
]
