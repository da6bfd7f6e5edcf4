"""The negative binomial distribution with linear variance."""

import numpy as np

from bayescount.arrays import Array, Namespace, Tensor
from bayescount.families.base import MAX_ETA, CountFamily, Predictors
from bayescount.families.gamma import log_rising_excess
from bayescount.families.links import log_softplus
from bayescount.families.negbinomial import sample_gamma_poisson, sample_positive_gamma_poisson


class NegativeBinomial1(CountFamily):
    """Mean mu and variance mu (1 + 1 / theta): the gamma rate has shape mu theta."""

    name = "negbinomial1"
    parts = ("main", "dispersion")
    wider = alternative = "negbinomial"

    def describe(self) -> str:
        return "NegativeBinomial1(mu, theta)"

    def log_free(self, xp: Namespace, y: Tensor, eta: Predictors) -> Tensor:
        return -y * xp.softplus(-eta.dispersion) - xp.gammaln(y + 1)

    def log_kernel(self, xp: Namespace, y: Tensor, eta: Predictors) -> Tensor:
        excess = log_rising_excess(xp, y, eta.main + eta.dispersion)
        return y * eta.main + excess + self.log_zero(xp, eta)

    def log_hazard(self, xp: Namespace, eta: Predictors) -> Tensor:
        return eta.main + (eta.dispersion + log_softplus(xp, -eta.dispersion))

    def variance(self, eta: Predictors) -> Array:
        return self.mean(eta) * (1 + np.exp(-eta.dispersion))

    def sample(self, rng: np.random.Generator, eta: Predictors) -> Array:
        return sample_gamma_poisson(rng, np.minimum(eta.main, MAX_ETA), _compute_log_shape(eta))

    def sample_positive(self, rng: np.random.Generator, eta: Predictors) -> Array:
        return sample_positive_gamma_poisson(
            rng, np.minimum(eta.main, MAX_ETA), _compute_log_shape(eta)
        )


def _compute_log_shape(eta: Predictors) -> Array:
    return np.minimum(eta.main, MAX_ETA) + eta.dispersion
