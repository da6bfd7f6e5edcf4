"""Metropolis within Gibbs, for a group term with many levels.

Given all else, the levels are independent, so one pass over the rows proposes an effect for every
level, and accepts or rejects each on its own. One or two more passes move the global coordinates:
the parameters, and the effects of any other terms. After reparameterisation the two blocks
are nearly independent, however many levels there are.
"""

import math

import numpy as np
from scipy import linalg

from bayescount.arrays import Array
from bayescount.arrays.newton import compute_inverse_root
from bayescount.density.factor import PosteriorFactor
from bayescount.density.reparameterized import ReparameterizedDensity
from bayescount.progress import start_stage
from bayescount.samplers.base import Chains, Sampler, SamplingResult
from bayescount.samplers.mixture import StudentT
from bayescount.samplers.task import MAX_PROPOSAL_EFFECTS, SamplingTask

_MIN_LEVEL_COUNT = 100  # with fewer, HMC is as fast, and more reliable
_MIN_EFFICIENCY = 0.35  # below which HMC is faster
_THINNING = ((0.7, (1, 3)), (0.5, (2, 4)), (0.0, (4,)))  # above each efficiency, by attempt
_MIN_RETRY_ESS = 0.025  # a fraction of the draws, below which a longer run will fail too
_WARMUP_WINDOWS = (25, 50, 50, 25)  # the proposals are refitted after each but the last
_TARGET_ACCEPTANCE = 0.4  # below which the global block takes shorter steps
# A level's posterior can have tails as wide as its prior's. A logistic proposal's are wider.
_LOGISTIC_SCALE = 0.6
# Standard errors of `z` above which a posterior may have a flat tail: for a spread, theta or a
# zero-inflated part, and for any other coefficient.
_MAX_BOUNDED_ERROR, _MAX_ERROR = 0.125, 0.5


class GibbsSampler(Sampler):
    """Walkers `z` (walkers, size), which start from Laplace's approximation."""

    name, label = "gibbs", "Gibbs"

    def __init__(self, task: SamplingTask) -> None:
        super().__init__(task)
        assert isinstance(task.density, ReparameterizedDensity)
        self._density, self._rng, mode = task.density, task.rng, task.modes[0]
        self._local = self._density.factor.layout.effect_slices[self._density.first_term]
        self._global = np.delete(np.arange(self._density.size), self._local)
        other_count = len(self._global) - len(mode.z)
        root = linalg.block_diag(compute_inverse_root(mode.information), np.eye(other_count))
        self._proposal = StudentT(np.r_[mode.z, np.zeros(other_count)], root, 10 + len(root))
        self._tail_steps = _build_tail_steps(self._density.factor, root)
        local_count = self._local.stop - self._local.start
        self._locations, self._scales = np.tile([[0.0], [_LOGISTIC_SCALE]], local_count)
        self._step_size = 1.0
        self._efficiency = 1.0  # a rough fraction of the sweeps that give an independent draw
        self._z = self._rng.standard_normal((task.walker_count, self._density.size))
        self._z[:, self._global] = self._proposal.sample_points(self._rng, task.walker_count)
        if len(task.modes) > 1:
            self._z = task.mode_jumps.sample_starts(task.walker_count)
        # The log density is the sum of these, of shapes (walkers, levels) and (walkers,).
        self._level_terms, self._global_terms = self._density.compute_level_values(self._z)

    @classmethod
    def supports_density(cls, task: SamplingTask) -> bool:
        """Whether one group term has many levels, and any others have few."""
        layout = task.density.factor.layout
        return any(
            term.level_count >= _MIN_LEVEL_COUNT
            and layout.effect_count - term.level_count * term.column_count <= MAX_PROPOSAL_EFFECTS
            for term in layout.group_terms
        )

    def run_warmup(self, attempt: int, previous: SamplingResult | None) -> str | None:
        task = self.task
        if not attempt:
            self._adapt_proposals()
            is_slow = task.is_automatic and self._efficiency < _MIN_EFFICIENCY
            return (
                f"the Gibbs sampler's efficiency was only {self._efficiency:.0%}"
                if is_slow
                else None
            )
        assert previous is not None
        ess_fraction = np.min(previous.diagnostics[:2]) / (task.draw_count * task.chain_count)
        is_too_slow = task.is_automatic and not ess_fraction > _MIN_RETRY_ESS
        if is_too_slow or attempt >= len(self._thinning):
            return "the Gibbs sampler failed its diagnostics"
        return None

    def draw_samples(self, attempt: int) -> Chains:
        task, thin = self.task, self._thinning[attempt]
        z = np.empty((task.walker_count, task.walker_length, self._density.size))
        advance = start_stage("Sampling group by group", total=task.walker_length * thin)
        for sweep in range(task.walker_length * thin):
            self._run_sweep()
            z[:, sweep // thin] = self._z
            advance(1)
        description = f"{self._level_terms.shape[1]:,} levels, each moved alone"
        return Chains(task.join_walkers(z), description)

    @property
    def _thinning(self) -> tuple[int, ...]:
        return next(thinning for minimum, thinning in _THINNING if self._efficiency > minimum)

    def _adapt_proposals(self) -> None:
        advance = start_stage("Tuning the sampler", total=sum(_WARMUP_WINDOWS))
        for index, window in enumerate(_WARMUP_WINDOWS, start=1):
            positions, acceptances = [], []
            for sweep in range(window):
                acceptances.append(self._run_sweep())
                change = (acceptances[-1] - _TARGET_ACCEPTANCE) / math.sqrt(2 + sweep)
                self._step_size = min(self._step_size * math.exp(change), 1.0)
                positions.append(self._z.copy())
                advance(1)
            self._efficiency = max(float(np.mean(acceptances)) * self._step_size**2, 0.01)
            if index < len(_WARMUP_WINDOWS):
                self._fit_proposals(np.array(positions[window // 4 :]))

    def _fit_proposals(self, positions: Array) -> None:
        """Fit both proposals to `positions`, of shape (sweeps, walkers, size)."""
        points = np.concatenate(positions[:: math.ceil(2 / self._efficiency), :, self._global])
        self._proposal = self._proposal.fit_points(points, np.ones(len(points)))
        # A level can be far from its approximation, as when its zeros may or may not be structural.
        mean, sd = (f(positions[..., self._local], axis=(0, 1)) for f in (np.mean, np.std))
        is_atypical = (np.abs(mean) > 1) | (sd > 2)
        self._locations = is_atypical * mean
        self._scales = _LOGISTIC_SCALE * np.maximum(is_atypical * sd, 1.0)

    def _run_sweep(self) -> float:
        """Update the levels and then the global block. Returns the latter's acceptance rate."""
        with np.errstate(invalid="ignore"):  # a move between points of zero density is rejected
            self._update_levels()
            if len(self.task.modes) > 1:
                self._update_walkers(*self.task.mode_jumps.propose_moves(self._z))
            if len(self._tail_steps):
                steps = self._rng.choice(self._tail_steps, len(self._z))
                steps *= self._rng.standard_cauchy((len(steps), 1))
                self._update_globals(self._z[:, self._global] + steps, 0.0)
            current, proposal = self._z[:, self._global], self._proposal
            proposed = proposal.perturb_points(self._rng, current, self._step_size)
            log_ratio = np.subtract(*map(proposal.compute_log_density, (current, proposed)))
            return self._update_globals(proposed, log_ratio)

    def _update_levels(self) -> None:
        """Independence steps from logistic proposals, whose density is cosh(u / 2)^-2 / 4."""
        z, current = self._z.copy(), self._z[:, self._local]
        width = self._density.first_term.column_count
        noise = self._rng.logistic(size=current.shape)
        z[:, self._local] = proposed = self._locations + self._scales * noise
        level_terms, _ = self._density.compute_level_values(z)
        forward = np.cosh((proposed - self._locations) / (2 * self._scales))
        backward = np.cosh((current - self._locations) / (2 * self._scales))
        log_ratios = (2 * np.log(forward / backward)).reshape(len(z), -1, width).sum(axis=2)
        is_accepted = self._test_acceptance(level_terms - self._level_terms + log_ratios)
        np.copyto(current, proposed, where=np.repeat(is_accepted, width, axis=1))
        np.copyto(self._level_terms, level_terms, where=is_accepted)

    def _update_globals(self, proposed: Array, log_proposal_ratio: Array | float) -> float:
        z = self._z.copy()
        z[:, self._global] = proposed
        return self._update_walkers(z, log_proposal_ratio)

    def _update_walkers(self, z: Array, log_proposal_ratio: Array | float) -> float:
        """Accept or reject each row of `z`, given log q(current | z) - log q(z | current)."""
        level_terms, global_terms = self._density.compute_level_values(z)
        current = self._level_terms.sum(axis=1) + self._global_terms
        log_ratios = level_terms.sum(axis=1) + global_terms - current + log_proposal_ratio
        is_accepted = self._test_acceptance(log_ratios)
        self._z[is_accepted] = z[is_accepted]
        self._level_terms[is_accepted] = level_terms[is_accepted]
        self._global_terms[is_accepted] = global_terms[is_accepted]
        return float(is_accepted.mean())

    def _test_acceptance(self, log_ratios: Array) -> Array:
        return log_ratios > -self._rng.standard_exponential(log_ratios.shape)


def _build_tail_steps(factor: PosteriorFactor, root: Array) -> Array:
    """A step of two standard errors along each weakly identified parameter, the others following.

    A t proposal would miss a long, flat tail, such as a spread has towards 0. Cauchy multiples of
    these steps reach it. The result has shape (steps, len(root)).
    """
    bounded_parts = ["zero"] * factor.family.is_mixture
    tabulate = factor.parameterization.tabulate_blocks
    is_bounded = tabulate(lambda block: block.is_scalar or block.part in bounded_parts)
    limits = np.where(is_bounded, _MAX_BOUNDED_ERROR, _MAX_ERROR)
    covariance = root[: len(limits)] @ root.T
    errors = np.sqrt(covariance.diagonal())
    return (2 * covariance / errors[:, None])[errors > limits]
