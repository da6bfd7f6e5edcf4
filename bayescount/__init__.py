"""Bayesian regression on counts and yes/no outcomes."""

from importlib.metadata import version

from bayescount import checks, classical, datasets, effects, plots
from bayescount.analysis import Analysis, analyze
from bayescount.errors import (
    ArgumentError,
    BayescountError,
    BayescountWarning,
    BoundaryWarning,
    ConvergenceWarning,
    DataError,
    DataWarning,
    FileError,
    FitError,
    FormulaError,
)
from bayescount.model import Model
from bayescount.priors.distributions import Prior
from bayescount.results import Fit, load

__version__ = version("bayescount")
__all__ = [
    "Analysis",
    "ArgumentError",
    "BayescountError",
    "BayescountWarning",
    "BoundaryWarning",
    "ConvergenceWarning",
    "DataError",
    "DataWarning",
    "FileError",
    "Fit",
    "FitError",
    "FormulaError",
    "Model",
    "Prior",
    "analyze",
    "checks",
    "classical",
    "datasets",
    "effects",
    "load",
    "plots",
]
