"""The Poisson distribution."""

import numpy as np

from bayescount.arrays import Array, Namespace, Tensor
from bayescount.families.base import MAX_ETA, CountFamily, Predictors


class Poisson(CountFamily):
    """Mean and variance mu."""

    name = "poisson"
    is_glm = True
    wider = "negbinomial"

    def describe(self) -> str:
        return "Poisson(mu)"

    def log_free(self, xp: Namespace, y: Tensor, eta: Predictors) -> Tensor:
        return -xp.gammaln(y + 1)

    def log_kernel(self, xp: Namespace, y: Tensor, eta: Predictors) -> Tensor:
        return y * eta.main - xp.exp(eta.main)

    def log_hazard(self, xp: Namespace, eta: Predictors) -> Tensor:
        return eta.main

    def variance(self, eta: Predictors) -> Array:
        return self.mean(eta)

    def compute_expected_information(self, eta: Predictors) -> Array:
        return self.mean(eta)

    def sample(self, rng: np.random.Generator, eta: Predictors) -> Array:
        return np.asarray(rng.poisson(np.exp(np.minimum(eta.main, MAX_ETA))))

    def sample_positive(self, rng: np.random.Generator, eta: Predictors) -> Array:
        hazard = np.exp(np.minimum(eta.main, MAX_ETA))
        return np.add(1, rng.poisson(hazard * sample_remaining_fraction(rng, hazard)))


def sample_remaining_fraction(rng: np.random.Generator, hazard: Array) -> Array:
    """Sample the fraction of `hazard` that remains after the first event, given that one occurs.

    The cumulative hazard at that event is exponential, truncated at `hazard`.
    """
    hazard = np.maximum(hazard, 1e-100)  # the fraction is uniform well before hazard underflows
    elapsed_hazard = -np.log1p(rng.random(hazard.shape) * np.expm1(-hazard))
    return np.maximum(1 - elapsed_hazard / hazard, 0.0)
