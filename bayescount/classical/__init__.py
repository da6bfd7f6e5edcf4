"""Classical tests, intervals and model selection for maximum-likelihood fits."""

from bayescount.classical.adequacy import dispersion_test, goodness_of_fit, hosmer_lemeshow
from bayescount.classical.classification import calibration, confusion, scores
from bayescount.classical.comparison import lr_test, pseudo_r2, vuong
from bayescount.classical.profiles import profile_intervals
from bayescount.classical.result import Result
from bayescount.classical.stepwise import step
from bayescount.classical.tables import anova, drop1
from bayescount.classical.wald import hauck_donner, robust

__all__ = [
    "Result",
    "anova",
    "calibration",
    "confusion",
    "dispersion_test",
    "drop1",
    "goodness_of_fit",
    "hauck_donner",
    "hosmer_lemeshow",
    "lr_test",
    "profile_intervals",
    "pseudo_r2",
    "robust",
    "scores",
    "step",
    "vuong",
]
