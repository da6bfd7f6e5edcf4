"""The negative binomial distribution with quadratic variance."""

import numpy as np

from bayescount.arrays import Array, Namespace, Tensor, numeric
from bayescount.families.base import MAX_ETA, MAX_RATE, CountFamily, Predictors
from bayescount.families.gamma import log_rising_excess
from bayescount.families.links import compute_log_complement, log_softplus
from bayescount.families.poisson import sample_remaining_fraction

_MAX_LOG = 600.0  # keeps the gamma shape, scale and their product from overflowing


class NegativeBinomial(CountFamily):
    """Mean mu and variance mu + mu^2 / theta: a Poisson whose rate is gamma distributed."""

    name = "negbinomial"
    parts = ("main", "dispersion")
    alternative = "negbinomial1"
    is_glm = True

    def describe(self) -> str:
        return "NegativeBinomial(mu, theta)"

    def log_free(self, xp: Namespace, y: Tensor, eta: Predictors) -> Tensor:
        return log_rising_excess(xp, y, eta.dispersion) - xp.gammaln(y + 1)

    def log_kernel(self, xp: Namespace, y: Tensor, eta: Predictors) -> Tensor:
        log_theta = xp.clip(eta.dispersion, -np.inf, _MAX_LOG)  # numerically the Poisson limit
        return y * eta.main - (y + xp.exp(log_theta)) * xp.softplus(eta.main - log_theta)

    def log_hazard(self, xp: Namespace, eta: Predictors) -> Tensor:
        return eta.dispersion + log_softplus(xp, eta.main - eta.dispersion)

    def log_zero(self, xp: Namespace, eta: Predictors) -> Tensor:
        log_theta = xp.clip(eta.dispersion, -np.inf, _MAX_LOG)
        return -xp.exp(log_theta) * xp.softplus(eta.main - log_theta)

    def log_positive(self, xp: Namespace, eta: Predictors) -> Tensor:
        def compute_directly() -> Tensor:
            return compute_log_complement(
                xp, eta.main, lambda m: self.log_zero(xp, eta._replace(main=m))
            )

        # The direct form saves a log and an exp, but assumes that a very small mu is << theta.
        is_moderate_theta = xp.absolute(eta.dispersion) < 60
        return xp.branch(
            is_moderate_theta, compute_directly, lambda: CountFamily.log_positive(self, xp, eta)
        )

    def variance(self, eta: Predictors) -> Array:
        return self.mean(eta) * (1 + np.exp(eta.main - eta.dispersion))

    def compute_expected_information(self, eta: Predictors) -> Array:
        return np.exp(eta.main - numeric.softplus(eta.main - eta.dispersion))

    def sample(self, rng: np.random.Generator, eta: Predictors) -> Array:
        return sample_gamma_poisson(rng, np.minimum(eta.main, MAX_ETA), eta.dispersion)

    def sample_positive(self, rng: np.random.Generator, eta: Predictors) -> Array:
        return sample_positive_gamma_poisson(rng, np.minimum(eta.main, MAX_ETA), eta.dispersion)


def sample_gamma_poisson(rng: np.random.Generator, log_mean: Array, log_shape: Array) -> Array:
    """Sample Poisson counts whose rates are gamma distributed."""
    shape, log_scale = _compute_gamma_parameters(log_mean, log_shape)
    return rng.poisson(np.minimum(rng.gamma(shape, np.exp(log_scale)), MAX_RATE))


def sample_positive_gamma_poisson(
    rng: np.random.Generator, log_mean: Array, log_shape: Array
) -> Array:
    """Sample gamma-Poisson counts conditional on y > 0."""
    # In the Poisson process, conditioning on the first event adds 1 to the shape of the gamma rate.
    shape, log_scale = _compute_gamma_parameters(log_mean, log_shape)
    hazard_per_shape = numeric.softplus(log_scale)
    scale = np.expm1(hazard_per_shape * sample_remaining_fraction(rng, shape * hazard_per_shape))
    return 1 + rng.poisson(np.minimum(rng.gamma(shape + 1, scale), MAX_RATE))


def _compute_gamma_parameters(log_mean: Array, log_shape: Array) -> tuple[Array, Array]:
    log_shape = np.minimum(log_shape, _MAX_LOG)
    return np.exp(log_shape), np.minimum(log_mean - log_shape, _MAX_LOG)
