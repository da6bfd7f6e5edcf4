"""The generalised Poisson distribution."""

import numpy as np

from bayescount.arrays import Array, Namespace, Tensor, numeric
from bayescount.families.base import MAX_ETA, MAX_RATE, CountFamily, Predictors
from bayescount.families.poisson import Poisson

_MAX_GENERATIONS = 2000


class GeneralizedPoisson(CountFamily):
    """Mean mu and variance mu (1 + 1 / theta), with a heavier tail than `negbinomial1`.

    It is the total progeny of a branching process with Poisson(a) initial size and Poisson(b)
    offspring: P(y) = a (a + b y)^(y - 1) exp(-a - b y) / y!, where (1 - b)^2 = theta / (1 + theta)
    and a = mu (1 - b).
    """

    name = "genpoisson"
    parts = ("main", "dispersion")
    wider = "negbinomial"

    def describe(self) -> str:
        return "GeneralisedPoisson(mu, theta)"

    def log_free(self, xp: Namespace, y: Tensor, eta: Predictors) -> Tensor:
        return -y * xp.exp(_compute_log_offspring_mean(xp, eta)) - xp.gammaln(y + 1)

    def log_kernel(self, xp: Namespace, y: Tensor, eta: Predictors) -> Tensor:
        log_a, count = self.log_hazard(xp, eta), xp.clip(y, 1.0, np.inf)
        log_ratio = _compute_log_offspring_mean(xp, eta) + xp.log(count) - log_a
        return y * log_a + (count - 1) * xp.softplus(log_ratio) - xp.exp(log_a)

    def log_hazard(self, xp: Namespace, eta: Predictors) -> Tensor:
        return eta.main + _compute_log_initial_fraction(xp, eta)

    def variance(self, eta: Predictors) -> Array:
        return self.mean(eta) * (1 + np.exp(-eta.dispersion))

    def sample(self, rng: np.random.Generator, eta: Predictors) -> Array:
        initial_counts = Poisson().sample(rng, self._build_initial_predictors(eta))
        return _sample_total_progeny(rng, initial_counts, eta)

    def sample_positive(self, rng: np.random.Generator, eta: Predictors) -> Array:
        initial_counts = Poisson().sample_positive(rng, self._build_initial_predictors(eta))
        return _sample_total_progeny(rng, initial_counts, eta)

    def _build_initial_predictors(self, eta: Predictors) -> Predictors:
        clipped = eta._replace(main=np.minimum(eta.main, MAX_ETA))
        return Predictors(self.log_hazard(numeric, clipped))


def _compute_log_initial_fraction(xp: Namespace, eta: Predictors) -> Tensor:
    """log(1 - b)."""
    return -0.5 * xp.softplus(-eta.dispersion)


def _compute_log_offspring_mean(xp: Namespace, eta: Predictors) -> Tensor:
    """log(b), from b (2 - b) = 1 / (1 + theta), which stays accurate for large theta."""
    return -xp.softplus(eta.dispersion) - xp.softplus(_compute_log_initial_fraction(xp, eta))


def _sample_total_progeny(
    rng: np.random.Generator, initial_counts: Array, eta: Predictors
) -> Array:
    """Simulate the branching process from `initial_counts`, one generation at a time."""
    shape = np.shape(initial_counts)
    initial_fraction = np.broadcast_to(
        np.exp(_compute_log_initial_fraction(numeric, eta)), shape
    ).ravel()
    total = np.array(initial_counts, dtype=np.int64).ravel()
    active_indices = np.flatnonzero(total)
    generation_sizes = total[active_indices]
    for _ in range(_MAX_GENERATIONS):
        generation_sizes = rng.poisson(generation_sizes * (1 - initial_fraction[active_indices]))
        is_active = generation_sizes > 0
        active_indices, generation_sizes = active_indices[is_active], generation_sizes[is_active]
        if not len(active_indices):
            return total.reshape(shape)
        total[active_indices] += generation_sizes
    # A process survives this long only if theta < 0.001, and its count is then very large. The
    # remaining progeny is drawn from the diffusion limit, which bounds the run time.
    mean = generation_sizes / np.maximum(initial_fraction[active_indices], 1 / MAX_RATE)
    remaining_progeny = rng.wald(mean, np.square(generation_sizes, dtype=float)) - generation_sizes
    total[active_indices] += np.clip(remaining_progeny, 0, MAX_RATE).astype(np.int64)
    return total.reshape(shape)
