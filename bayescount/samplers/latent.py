"""A sampler for any latent terms, in the coordinates of a `GaussianApproximation`.

Write x = m(h) + H(h)^-1/2 u. The posterior is then M(h) N(u; 0, I) exp(r(x)), in which h and u are
nearly independent, however many effects there are. An iteration has two exact steps:

- a Metropolis step on h with u fixed, so that x follows h;
- split Hamiltonian Monte Carlo on x, which solves the Gaussian dynamics as a rotation, and needs
  leapfrog steps only for the small remainder r (Shahbaba et al., 2014).

No factorisation is differentiated.
"""

import math

import numpy as np

from bayescount.arrays import Array
from bayescount.arrays.stacked_cholesky import StackedCholesky
from bayescount.arrays.threads import reserve_worker_threads
from bayescount.density.gaussian import Conditional, GaussianApproximation
from bayescount.progress import start_stage
from bayescount.samplers import hyperparameters
from bayescount.samplers.base import Chains, Sampler, SamplingResult
from bayescount.samplers.hmc import DIVERGENT_ENERGY_ERROR
from bayescount.samplers.task import SamplingTask

_WARMUP_FRACTIONS = (0.2, 0.4, 0.4)  # the approximation is refitted between these windows
_MIN_WARMUP_LENGTH, _MIN_WARMUP_DRAWS = 35, 400
_EXPANSION_CELL_COUNT = 2**19  # points times rows, over which the quadratic is averaged
_TARGET_ACCEPTANCES = (0.88, 0.96)  # of HMC, by attempt
_MIN_LOCAL_FRACTION, _POOR_ACCEPTANCE = 0.06, 0.35  # below which half the steps on h are local
_TURN = 1.9  # radians; a little over a quarter of a turn, since the remainder can slow the motion
_MAX_STEP_COUNT = 40
_MAX_THINNING = 8
_RETRY_ESS = 1200  # what a second run aims at, for 4,000 draws


class LatentSampler(Sampler):
    """Walkers at hyperparameters `h` and coefficients `x`."""

    name, label = "latent", "latent Gaussian"
    _x: Array
    _cholesky: StackedCholesky
    _conditional: Conditional

    def __init__(self, task: SamplingTask) -> None:
        super().__init__(task)
        self._rng, self._layout, self._thinning = task.rng, task.marginal.factor.layout, 1
        hyper = self._layout.part_slices["group"]
        self._mixture = hyperparameters.build_initial_mixture(task.modes, hyper)
        self._angle, self._local_fraction = 0.8, 0.3

    @classmethod
    def supports_density(cls, task: SamplingTask) -> bool:
        """Whether some latent term is not a group term, which the other samplers are built for."""
        layout = task.marginal.factor.layout
        return len(layout.latent_terms) > len(layout.group_terms)

    @reserve_worker_threads()
    @np.errstate(all="ignore")
    def run_warmup(self, attempt: int, previous: SamplingResult | None) -> None:
        task = self.task
        if previous is None:
            self._initialize_walkers()
        else:
            sizes = [*previous.diagnostics[:2], *previous.diagnose_effects().diagnostics[:2]]
            ess = np.nan_to_num(np.concatenate(sizes).min(), nan=1.0)
            self._thinning = min(max(math.ceil(_RETRY_ESS / ess), 2), _MAX_THINNING)
        length = max(_MIN_WARMUP_LENGTH, _MIN_WARMUP_DRAWS // task.walker_count) * self._thinning
        windows = [math.ceil(length * fraction) for fraction in _WARMUP_FRACTIONS]
        advance = start_stage("Tuning the sampler", total=sum(windows))
        for index, window in enumerate(windows, start=1):
            positions, acceptances = [], []
            for iteration in range(window):
                acceptances.append(self._update_hyperparameters())
                change = self._update_coefficients()[0] - _TARGET_ACCEPTANCES[attempt]
                self._angle = min(self._angle * math.exp(2 * change / math.sqrt(4 + iteration)), 2)
                positions.append(self._approximation.join_points(self._h, self._x))
                advance(1)
            if index < len(windows):
                self._refit_approximation(np.concatenate(positions[window // 4 :]))
            if index == len(windows) - 1:
                self._mixture = hyperparameters.HyperparameterMixture(
                    self._mixture, self._approximation, positions[-1], self._rng
                ).mixture
        is_poor = np.mean(acceptances) < _POOR_ACCEPTANCE
        self._local_fraction = 0.5 if is_poor else _MIN_LOCAL_FRACTION

    @reserve_worker_threads()
    @np.errstate(all="ignore")
    def draw_samples(self, attempt: int) -> Chains:
        task, thin, size = self.task, self._thinning, self._layout.parameter_count
        z = np.empty((task.walker_count, task.walker_length, self._layout.size))
        diverging, acceptances = np.zeros(z.shape[:2], dtype=bool), []
        advance = start_stage("Sampling", total=task.walker_length * thin)
        for iteration in range(task.walker_length * thin):
            hyper_acceptance = self._update_hyperparameters()
            acceptance, is_divergent = self._update_coefficients()
            acceptances.append((hyper_acceptance, acceptance))
            z[:, iteration // thin] = self._approximation.join_points(self._h, self._x)
            diverging[:, iteration // thin] |= is_divergent
            advance(1)
        z[..., :size] = task.marginal.evaluate_priors(z[..., :size])[0]
        rates = np.mean(acceptances, axis=0)
        description = (
            f"{rates[0]:.0%} of hyperparameters and {rates[1]:.0%} of coefficients accepted"
        )
        return Chains(
            task.join_walkers(z), description, None, task.join_walkers(diverging), is_working=True
        )

    def _initialize_walkers(self) -> None:
        """Start from Laplace's approximation at the modes, which share the walkers."""
        task, size = self.task, self._layout.parameter_count
        modes = np.array([mode.z for mode in task.modes])
        centers = np.hstack([modes, task.marginal.constrain_points(modes)[:, size:]])
        mode_indices = task.mode_jumps.allocate_modes(task.walker_count)
        z, root = centers[mode_indices], self._mixture.components[0].root
        steps = self._rng.standard_normal((len(z), len(root))) @ root.T
        z[:, self._layout.part_slices["group"]] += 0.7 * steps
        self._set_approximation(GaussianApproximation(task.marginal, centers[:1]), z)
        noise = self._cholesky.color_noise(self._rng.standard_normal(self._x.shape))
        starts = self._conditional.means + 0.8 * noise
        is_used = np.isfinite(self._approximation.compute_remainders(starts)[0])
        is_used &= mode_indices == 0
        self._x = np.where(is_used[:, None], starts, self._x)
        self._remainders, self._gradients = self._approximation.compute_remainders(self._x)

    def _refit_approximation(self, positions: Array) -> None:
        count = min(max(_EXPANSION_CELL_COUNT // self.task.marginal.cost, 8), 200, len(positions))
        points = positions[self._rng.choice(len(positions), count, replace=False)]
        z = self._approximation.join_points(self._h, self._x)
        self._set_approximation(GaussianApproximation(self.task.marginal, points), z)

    def _set_approximation(self, approximation: GaussianApproximation, z: Array) -> None:
        self._approximation, (self._h, self._x) = approximation, approximation.split_points(z)
        self._cholesky = StackedCholesky(approximation.pattern, len(z))
        self._proposed_cholesky = StackedCholesky(approximation.pattern, len(z))
        self._conditional = approximation.condition_on(self._h, self._cholesky)
        self._remainders, self._gradients = approximation.compute_remainders(self._x)

    def _update_hyperparameters(self) -> float:
        """Move h and x with u fixed. Returns the acceptance rate."""
        current = self._conditional
        u = self._cholesky.whiten_points(self._x - current.means, self._rng)
        is_local = self._rng.uniform() < self._local_fraction
        h, log_ratios = hyperparameters.propose_hyperparameters(
            self._mixture, self._h, is_local, self._rng
        )
        proposed = self._approximation.condition_on(h, self._proposed_cholesky)
        x = proposed.means + self._proposed_cholesky.color_noise(u)
        remainders, gradients = self._approximation.compute_remainders(x)
        log_ratios += proposed.log_marginals + remainders - current.log_marginals - self._remainders
        is_accepted = self._accept_points(log_ratios, x, remainders, gradients)
        self._h = np.where(is_accepted[:, None], h, self._h)
        pairs = zip(proposed, current, strict=True)
        self._conditional = Conditional(*(np.where(is_accepted, a.T, b.T).T for a, b in pairs))
        self._cholesky.take_factors(self._proposed_cholesky, is_accepted)
        return float(is_accepted.mean())

    def _update_coefficients(self) -> tuple[float, Array]:
        """Follow the dynamics with mass matrix H. Returns the acceptance rate and the divergences.

        A quarter of a turn gives an independent draw of the Gaussian. The rotation conserves its
        energy, and a change a = H^-1 g e in the velocity w adds e g' (w + a / 2).
        """
        rng, means, cholesky = self._rng, self._conditional.means, self._cholesky
        step_count = min(math.ceil(_TURN / self._angle), _MAX_STEP_COUNT)
        longest = min(_TURN / step_count, self._angle)
        angles = longest * rng.triangular(0.4, 1.1, 1.25, (len(means), 1))
        velocities = cholesky.color_noise(rng.standard_normal(means.shape))
        deviations, remainders, gradients = self._x - means, self._remainders, self._gradients
        errors, cosines, sines = remainders.copy(), np.cos(angles), np.sin(angles)
        for index in range(step_count + 1):
            impulses = gradients * (angles if 0 < index < step_count else angles / 2)
            changes = cholesky.solve(impulses)
            errors += np.vecdot(impulses, velocities + changes / 2)
            velocities += changes
            if index < step_count:
                rotated = cosines * deviations + sines * velocities
                deviations, velocities = rotated, cosines * velocities - sines * deviations
                remainders, gradients = self._approximation.compute_remainders(means + deviations)
        errors = np.where(np.isfinite(errors - remainders), errors - remainders, np.inf)
        self._accept_points(-errors, means + deviations, remainders, gradients)
        return float(np.exp(-np.maximum(errors, 0.0)).mean()), errors > DIVERGENT_ENERGY_ERROR

    def _accept_points(
        self, log_ratios: Array, x: Array, remainders: Array, gradients: Array
    ) -> Array:
        thresholds = -self._rng.standard_exponential(len(x))
        is_accepted = np.isfinite(remainders) & (log_ratios > thresholds)
        self._x = np.where(is_accepted[:, None], x, self._x)
        self._gradients = np.where(is_accepted[:, None], gradients, self._gradients)
        self._remainders = np.where(is_accepted, remainders, self._remainders)
        return is_accepted
