"""Hamiltonian Monte Carlo on many walkers at once.

One gradient through Python costs little more for thirty points than for one. So, unlike NUTS,
all walkers take the same random number of leapfrog steps, and they share their warm-up, which
makes it short (Hoffman, Radul and Sountsov, 2021).
"""

import math

import numpy as np

from bayescount.arrays import Array
from bayescount.progress import start_stage
from bayescount.samplers.base import Chains, Sampler, SamplingResult
from bayescount.samplers.task import SamplingTask

TARGET_ACCEPTANCES, THINNING = (0.9, 0.98), (1, 2)  # by attempt
RETRY_LEAPFROG_RATIO = 1.5  # the higher target acceptance takes about this many times the steps
_WARMUP_WINDOWS = (15, 25, 40, 30)  # the mass matrix is refitted after each but the last
_MAX_LEAPFROG_COUNT = 128
DIVERGENT_ENERGY_ERROR = 1000.0  # as in Stan


class HamiltonianSampler(Sampler):
    """The walkers' positions `z` (walkers, size), with the log density and its gradient there."""

    name, label = "hmc", "HMC"

    @classmethod
    def supports_density(cls, task: SamplingTask) -> bool:
        return task.has_independent_levels

    def estimate_cost(self, attempt: int) -> float:
        """A first run is the fallback of the other samplers, and is free."""
        task = self.task
        transition_count = sum(_WARMUP_WINDOWS) + THINNING[attempt] * task.walker_length
        gradient_count = transition_count * RETRY_LEAPFROG_RATIO * task.leapfrog_count
        return gradient_count * task.estimate_gradient_cost(task.walker_count)

    def run_warmup(self, attempt: int, previous: SamplingResult | None) -> None:
        """Adapt the step size by stochastic approximation, and the mass matrix by windows."""
        self._mass_matrix, self._z, self._jump = self.task.initial_state
        self._log_density, self._gradient = self.task.density.compute_gradient(self._z)
        advance = start_stage("Tuning the sampler", total=sum(_WARMUP_WINDOWS))
        log_step = math.log(0.7 * self._z.shape[1] ** -0.25)
        for index, window in enumerate(_WARMUP_WINDOWS, start=1):
            positions, log_steps = [], []
            for iteration in range(window):
                acceptance, _, _ = self._run_transition(math.exp(log_step))
                error = acceptance.mean() - TARGET_ACCEPTANCES[attempt]
                log_step += 3 * error / math.sqrt(2 + iteration)
                positions.append(self._z)
                log_steps.append(log_step)
                advance(1)
            log_step = float(np.mean(log_steps[window // 2 :]))
            if index < len(_WARMUP_WINDOWS):
                points = np.concatenate(positions[window // 3 :])
                self._mass_matrix = self._mass_matrix.fit_points(points)
        self._step_size = math.exp(log_step)

    def draw_samples(self, attempt: int) -> Chains:
        task, thin = self.task, THINNING[attempt]
        z = np.empty((task.walker_count, task.walker_length, task.density.size))
        diverging, leapfrog_counts = np.zeros(z.shape[:2], dtype=bool), []
        advance = start_stage("Sampling with HMC", total=task.walker_length * thin)
        for iteration in range(task.walker_length * thin):
            _, is_divergent, leapfrog_count = self._run_transition(self._step_size)
            z[:, iteration // thin] = self._z
            diverging[:, iteration // thin] |= is_divergent
            leapfrog_counts.append(leapfrog_count)
            advance(1)
        task.leapfrog_count = float(np.mean(leapfrog_counts))
        return Chains(task.join_walkers(z), diverging=task.join_walkers(diverging))

    def _run_transition(self, step_size: float) -> tuple[Array, Array, int]:
        """Move every walker. Returns acceptance probabilities, divergences and the step count."""
        density, rng, mass_matrix = self.task.density, self.task.rng, self._mass_matrix
        if self._jump:
            self._z = self._jump(self._z, self._log_density)
            self._log_density, self._gradient = density.compute_gradient(self._z)
        # A path of length pi / 2 gives an independent draw of a standard normal. Random lengths
        # suit the other scales, and random step sizes let a walker escape high curvature.
        leapfrog_count = min(math.ceil(rng.uniform(1.0, 3.0) / step_size), _MAX_LEAPFROG_COUNT)
        steps = step_size * rng.uniform(0.6, 1.2, (len(self._z), 1))
        momentum = rng.standard_normal(self._z.shape)
        initial_energy = 0.5 * (momentum**2).sum(axis=1) - self._log_density
        z, force = self._z, mass_matrix.transform_gradient(self._gradient)
        with np.errstate(all="ignore"):
            for index in range(leapfrog_count):
                momentum = momentum + steps * (1.0 if index else 0.5) * force
                z = z + mass_matrix.transform_step(steps * momentum)
                log_density, gradient = density.compute_gradient(z)
                force = mass_matrix.transform_gradient(gradient)
            energy = 0.5 * ((momentum + 0.5 * steps * force) ** 2).sum(axis=1) - log_density
            errors = np.where(np.isfinite(energy - initial_energy), energy - initial_energy, np.inf)
        is_accepted = errors < rng.standard_exponential(len(z))
        self._z = np.where(is_accepted[:, None], z, self._z)
        self._gradient = np.where(is_accepted[:, None], gradient, self._gradient)
        self._log_density = np.where(is_accepted, log_density, self._log_density)
        return np.exp(-np.maximum(errors, 0.0)), errors > DIVERGENT_ENERGY_ERROR, leapfrog_count
