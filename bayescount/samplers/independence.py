"""Independence Metropolis-Hastings.

Proposals do not depend on the chain, so thousands are evaluated at once, in a few matrix products.
Each is then accepted with probability min(1, its importance weight over the current point's).
"""

import math

import numpy as np

from bayescount.arrays import Array
from bayescount.arrays.blocks import BLOCK_CELL_COUNT, split_range
from bayescount.arrays.threads import reserve_worker_threads
from bayescount.density.subsampled import NegativeFactorError
from bayescount.progress import start_stage
from bayescount.samplers.adaptation import MIN_EFFICIENCY
from bayescount.samplers.base import Chains, Sampler, SamplingResult
from bayescount.samplers.diagnostics import diagnose_weights
from bayescount.samplers.task import MAX_PROPOSAL_EFFECTS, SamplingTask

_RETRY_EFFICIENCIES = (0.8, 0.8)  # the targets of the further rounds of adaptation
_RETAINED_COUNT = 20_000  # proposals of a run, to adapt to if it fails
_BURN_IN_COUNT = 25  # draws; a chain forgets its start at the first few acceptances
_BLOCKS_PER_BATCH = 8  # enough for all the cores


class IndependenceSampler(Sampler):
    """Chains that all use the task's adapted proposal."""

    name, label = "independence", "independence"

    def __init__(self, task: SamplingTask) -> None:
        super().__init__(task)
        self._retained: list[tuple[Array, Array]] = []  # points `w`, and their log densities

    @classmethod
    def supports_density(cls, task: SamplingTask) -> bool:
        return task.effect_count <= MAX_PROPOSAL_EFFECTS

    def run_warmup(self, attempt: int, previous: SamplingResult | None) -> str | None:
        proposal = self.task.proposal
        if attempt:  # the failed run's largest weights show what the mixture neglects
            proposal.add_points(*map(np.concatenate, zip(*self._retained, strict=True)))
            proposal.adapt_mixture(_RETRY_EFFICIENCIES)
        if self.task.is_automatic and proposal.efficiency < MIN_EFFICIENCY:
            return f"the independence sampler's efficiency was only {proposal.efficiency:.1%}"
        return None

    @reserve_worker_threads()
    def draw_samples(self, attempt: int) -> Chains:
        """A negative factor in a subsampled estimate discards the run, and repeats it in full."""
        try:
            return self._run_chains(attempt)
        except NegativeFactorError:
            self.task.proposal.disable_subsampling()
            return self._run_chains(attempt)

    def _run_chains(self, attempt: int) -> Chains:
        task, proposal, size = self.task, self.task.proposal, self.task.density.size
        # Several steps between draws leave them nearly independent, where steps are cheap.
        effort = (1 + attempt) * (0.75 if proposal.is_costly else 1.7)
        thin = math.ceil(effort / max(proposal.efficiency, MIN_EFFICIENCY))
        step_count = (task.draw_count + _BURN_IN_COUNT) * thin
        batch_size = max(_BLOCKS_PER_BATCH * BLOCK_CELL_COUNT // (thin * size), 1)  # in draws
        advance = start_stage("Sampling", total=task.chain_count * step_count)
        states, log_weights, accepted_count, self._retained = [], list[Array](), 0, []
        for _ in range(task.chain_count):
            chain = _Chain(task.rng)
            for batch in split_range(step_count, thin * batch_size):
                w = proposal.mixture.sample_points(task.rng, batch.stop - batch.start)
                log_density = proposal.evaluate_density(w, advance)
                if sum(map(len, log_weights)) < _RETAINED_COUNT:
                    self._retained.append((w[:_RETAINED_COUNT], log_density[:_RETAINED_COUNT]))
                log_weights.append(log_density - proposal.mixture.compute_log_density(w))
                states.append(chain.run_steps(w, log_weights[-1], thin))
            accepted_count += chain.accepted_count
        z = proposal.bijector.transform_points(np.concatenate(states))[0]
        weights = diagnose_weights(np.concatenate(log_weights))
        description = f"{accepted_count / (task.chain_count * step_count):.0%} accepted, {weights}"
        if proposal.has_negative_factor:
            description += "; run on all rows, since a subsampled estimate had a negative factor"
        z = z.reshape(task.chain_count, -1, size)
        return Chains(z[:, _BURN_IN_COUNT:], description, weights)


class _Chain:
    """One Markov chain, which consumes batches of evaluated proposals."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng, self.accepted_count = rng, 0
        self._point: Array | None = None
        self._log_weight = -np.inf

    def run_steps(self, w: Array, log_weights: Array, thin: int) -> Array:
        """Take a step for each proposal in `w`, and return the state after every `thin` of them."""
        # Accepting when log(u) < proposed - current is accepting when current < this threshold.
        thresholds = (log_weights + self._rng.standard_exponential(len(w))).tolist()
        current, accepted = self._log_weight, np.zeros(len(w) + 1, dtype=np.int64)
        pairs = zip(thresholds, log_weights.tolist(), strict=True)
        for i, (threshold, proposed) in enumerate(pairs):
            if current < threshold:
                current, accepted[i + 1] = proposed, i + 1
        points = np.vstack([w[0] if self._point is None else self._point, w])
        states = points[np.maximum.accumulate(accepted)[thin::thin]]
        self._point, self._log_weight = states[-1], current
        self.accepted_count += int(np.count_nonzero(accepted))
        return states
