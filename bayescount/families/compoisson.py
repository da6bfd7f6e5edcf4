"""The Conway-Maxwell-Poisson distribution, parameterised by its mean."""

import numpy as np

from bayescount.arrays import Array, Namespace, Tensor, numeric
from bayescount.arrays.jet import Jet
from bayescount.families.base import MAX_ETA, CountFamily, Predictors
from bayescount.families.links import log_inv_cloglog


class ComPoisson(CountFamily):
    """P(y) = rate^y / (y!^theta Z), where the rate makes the mean mu and Z makes the sum 1.

    The variance is near mu / theta. theta = 1 is the Poisson, and theta = 0 the geometric.
    """

    name = "compoisson"
    parts = ("main", "dispersion")
    wider = "negbinomial"
    narrower = None
    limit = "two-valued"
    theta_prior = (0.0, 1.5)

    def describe(self) -> str:
        return "ConwayMaxwellPoisson(mu, theta)"

    def log_free(self, xp: Namespace, y: Tensor, eta: Predictors) -> Tensor:
        return -xp.exp(_clip_log_theta(xp, eta)) * xp.gammaln(y + 1)

    def log_kernel(self, xp: Namespace, y: Tensor, eta: Predictors) -> Tensor:
        log_rate, log_hazard = _solve_log_constants(xp, eta)
        return y * log_rate - xp.exp(log_hazard)

    def log_kernel_positive(self, xp: Namespace, y: Tensor, eta: Predictors) -> Tensor:
        log_rate, log_hazard = _solve_log_constants(xp, eta)  # the default would solve twice
        return y * log_rate - xp.exp(log_hazard) - log_inv_cloglog(xp, log_hazard)

    def log_hazard(self, xp: Namespace, eta: Predictors) -> Tensor:
        return _solve_log_constants(xp, eta)[1]

    def variance(self, eta: Predictors) -> Array:
        # In an exponential family, the variance is d mean / d log(rate).
        log_rate, _ = _solve_log_constants(
            numeric, eta._replace(main=Jet.create_variable("main", eta.main, order=1))
        )
        return self.mean(eta) / log_rate.first["main"]

    def sample(self, rng: np.random.Generator, eta: Predictors) -> Array:
        return _sample_counts(rng, eta, min_count=0)

    def sample_positive(self, rng: np.random.Generator, eta: Predictors) -> Array:
        return _sample_counts(rng, eta, min_count=1)


def _clip_log_theta(xp: Namespace, eta: Predictors) -> Tensor:
    # Below -60, the distribution is geometric to machine precision. Above 14, its mass is on the
    # two integers adjacent to any mean up to 30,000, and rounding error would grow with theta.
    return xp.clip(eta.dispersion, -60.0, 14.0)


def _solve_log_constants(xp: Namespace, eta: Predictors) -> tuple[Tensor, Tensor]:
    """log(rate) and log(log(Z))."""
    from bayescount.families.compoisson_series import solve_log_constants  # slow: imports Numba

    # Both are linear in `main` when mu is very small, or mu and mu theta are both very large.
    log_theta = _clip_log_theta(xp, eta)
    upper_excess = xp.clip(eta.main + (xp.clip(log_theta, -np.inf, 0.0) - 30.0), 0.0, np.inf)
    clipped = xp.clip(eta.main - upper_excess, -40.0, np.inf)
    log_rate, log_hazard = xp.compiled(solve_log_constants, clipped, log_theta)
    total_excess = eta.main - clipped
    log_rate = log_rate + total_excess + (xp.exp(log_theta) - 1) * upper_excess
    return log_rate, log_hazard + total_excess


def _sample_counts(rng: np.random.Generator, eta: Predictors, min_count: int) -> Array:
    from bayescount.families.compoisson_series import sample_counts

    log_rate, _ = _solve_log_constants(numeric, eta._replace(main=np.minimum(eta.main, MAX_ETA)))
    theta = np.broadcast_to(np.exp(_clip_log_theta(numeric, eta)), log_rate.shape)
    counts = sample_counts(rng, log_rate.flatten(), theta.flatten(), min_count)
    return counts.reshape(log_rate.shape)
