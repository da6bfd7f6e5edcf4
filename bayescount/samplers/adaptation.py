"""Adapting an independence proposal to a density, by rounds of importance sampling.

The points of all rounds are pooled, each weighted against the mixture of all rounds' proposals,
which limits the weights of the early rounds. They never become draws.
"""

from abc import ABC, abstractmethod

import numpy as np

from bayescount.arrays import Array
from bayescount.arrays.newton import OptimizationResult, compute_inverse_root
from bayescount.arrays.threads import reserve_worker_threads
from bayescount.samplers.diagnostics import diagnose_weights
from bayescount.samplers.mixture import Mixture, StudentT

MIN_EFFICIENCY = 0.15  # below which a gradient sampler is more reliable
_MAX_COMPONENT_COUNT = 8
_CLIPPING_LEVEL = 0.998


class AdaptiveMixture(ABC):
    """A `mixture` over points `w`, whose target density a subclass evaluates."""

    def __init__(self, mixture: Mixture) -> None:
        self.mixture = mixture
        self.efficiency = 0.0
        self._rounds: list[tuple[Mixture, int]] = []  # each with its number of points
        self._w, self._log_density = np.empty((0, len(mixture.envelope.mean))), np.empty(0)
        self._log_proposal = np.empty(0)  # log sum_r n_r q_r(w), over the rounds r

    @reserve_worker_threads()
    def adapt_mixture(self, target_efficiencies: tuple[float, ...]) -> None:
        """Run a round for each target, until the importance sampling efficiency reaches one."""
        efficiency = 0.0
        for target in target_efficiencies:
            w, log_density = self._evaluate_round(len(self._rounds))
            log_weights = log_density - self.mixture.compute_log_density(w)
            # One extreme weight can spoil a round, and the refit that follows covers it.
            efficiency, previous_efficiency = _compute_efficiency(log_weights), efficiency
            self.efficiency = max(efficiency, previous_efficiency)
            self._pool_points(w, log_density)
            if efficiency >= target and diagnose_weights(log_weights).are_reliable:
                return
            # A few extreme weights call for one more component, and are no reason to give up.
            limit = np.quantile(log_weights, _CLIPPING_LEVEL, method="higher")
            clipped_efficiency = _compute_efficiency(np.minimum(log_weights, limit))
            is_inefficient = max(3 * self.efficiency, clipped_efficiency) < MIN_EFFICIENCY
            if len(self._rounds) > 2 and is_inefficient:
                return
            self._fit_mixture(adds_component=len(self._rounds) > 1)

    @reserve_worker_threads()
    def add_points(self, w: Array, log_density: Array) -> None:
        """Refit the mixture, with one more component, to further points that it proposed."""
        self._pool_points(w, log_density)
        self._fit_mixture(adds_component=True)

    @abstractmethod
    def _evaluate_round(self, index: int) -> tuple[Array, Array]:
        """Sample the points of round `index` from the mixture, and compute their log densities."""

    def _fit_mixture(self, *, adds_component: bool) -> None:
        min_ess = 10 * self._w.shape[1]
        weights = _temper_weights(self._log_density - self._log_proposal, min_ess)
        indices = np.flatnonzero(weights > 1e-3 * weights.mean())
        w, weights, log_density = self._w[indices], weights[indices], self._log_density[indices]
        if adds_component and len(self.mixture.components) < _MAX_COMPONENT_COUNT:
            log_ratios = log_density - self.mixture.compute_log_density(w)
            largest = np.argsort(log_ratios)[-max(len(w) // 50, 2) :]
            self.mixture = self.mixture.add_component(w[largest], np.sqrt(weights[largest]))
        for _ in range(3):
            # Upweighting the points where the mixture is too low evens out the largest weights.
            log_ratios = log_density - self.mixture.compute_log_density(w)
            tilted = _temper_weights(np.log(weights) + log_ratios / 2, min_ess)
            self.mixture = self.mixture.fit_points(w, tilted)

    def _pool_points(self, w: Array, log_density: Array) -> None:
        earlier = [np.log(count) + x.compute_log_density(w) for x, count in self._rounds]
        log_proposal = np.logaddexp.reduce(earlier) if earlier else np.full(len(w), -np.inf)
        self._rounds.append((self.mixture, len(w)))
        self._w = np.concatenate([self._w, w])
        self._log_density = np.r_[self._log_density, log_density]
        latest = np.log(len(w)) + self.mixture.compute_log_density(self._w)
        self._log_proposal = np.logaddexp(np.r_[self._log_proposal, log_proposal], latest)


def build_mixture(modes: list[OptimizationResult]) -> Mixture:
    """A t at each mode that has any mass, weighted by Laplace's estimate of that mass."""
    components = [StudentT(x.z, compute_inverse_root(x.information), 10 + len(x.z)) for x in modes]
    log_masses = np.array([mode.value for mode in modes])
    log_masses += [np.linalg.slogdet(component.root)[1] for component in components]
    masses = np.exp(log_masses - log_masses.max())
    indices = np.flatnonzero(masses > 1e-8)
    weights = masses[indices] + 0.1
    return Mixture(tuple(components[k] for k in indices), weights / weights.sum())


def _compute_efficiency(log_weights: Array) -> float:
    """The effective fraction of a weighted sample, mean(weight)^2 / mean(weight^2)."""
    if not np.isfinite(log_weights.max()):
        return 0.0
    weights = np.exp(log_weights - log_weights.max())
    return float(weights.mean() ** 2 / (weights**2).mean())


def _temper_weights(log_weights: Array, min_ess: int) -> Array:
    """Raise the weights to a power below 1, until their ESS is enough to fit a covariance."""
    log_weights = np.maximum(log_weights, -1e300)
    log_weights -= log_weights.max()
    for _ in range(30):
        if _compute_efficiency(log_weights) >= min(min_ess / len(log_weights), 0.25):
            break
        log_weights *= 0.7
    return np.exp(log_weights)
