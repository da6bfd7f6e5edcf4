"""Quasi families: GLM point estimates, with the variance multiplied by an estimated scale."""

from bayescount.families.binomial import Binomial
from bayescount.families.poisson import Poisson


class QuasiPoisson(Poisson):
    """Mean mu and variance scale * mu."""

    name = "quasipoisson"
    full_likelihood_family = "negbinomial"

    def describe(self) -> str:
        return "mean mu, variance scale * mu"


class QuasiBinomial(Binomial):
    """The binomial's mean, and its variance times a scale."""

    name = "quasibinomial"
    full_likelihood_family = "betabinomial"

    def describe(self) -> str:
        return "mean trials * mu, variance scale * trials * mu * (1 - mu)"
