"""Fits: their summary, predictions, simulations and ArviZ form."""

from bayescount.results.fit import Fit, load

__all__ = ["Fit", "load"]
