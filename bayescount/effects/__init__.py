"""Effects of predictors on the response: average effects, pairwise comparisons and curves."""

from bayescount.effects.comparisons import pairwise
from bayescount.effects.contrasts import average
from bayescount.effects.curves import curve
from bayescount.effects.predictors import variables
from bayescount.effects.smooths import compute_smooth, list_smooths

__all__ = ["average", "compute_smooth", "curve", "list_smooths", "pairwise", "variables"]
