"""An independence proposal for a whole density, in coordinates where it is closest to normal."""

import numpy as np
from scipy import linalg

from bayescount.arrays import Array
from bayescount.arrays.blocks import BLOCK_CELL_COUNT, split_range
from bayescount.arrays.newton import OptimizationResult
from bayescount.arrays.threads import map_in_threads
from bayescount.density.base import LogDensity
from bayescount.density.joint import ParameterDensity
from bayescount.density.subsampled import NegativeFactorError, SubsampledDensity
from bayescount.progress import ProgressCallback, start_stage
from bayescount.samplers.adaptation import AdaptiveMixture, build_mixture
from bayescount.samplers.bijectors import choose_bijector
from bayescount.samplers.mass_matrix import MassMatrix

_JUMP_COUNT = 5
_MIN_SUBSAMPLED_ROWS = 500  # from which an estimate can be faster than the density itself
_COSTLY_ROW_COUNT = 20_000  # from which evaluating proposals outweighs all other costs


class AdaptiveProposal(AdaptiveMixture):
    """A `mixture` over `w`, which `bijector` maps to the density's `z`."""

    def __init__(
        self,
        density: LogDensity,
        marginal: ParameterDensity,
        modes: list[OptimizationResult],
        rng: np.random.Generator,
    ) -> None:
        self._density, self._rng, self._estimator = density, rng, None
        self.bijector = choose_bijector(marginal, modes[0])
        if density is marginal and density.cost >= _MIN_SUBSAMPLED_ROWS:
            self._estimator = SubsampledDensity(marginal, modes[0])
        identity = np.eye(density.size - marginal.size)  # for the effects
        modes = [*modes, *self.bijector.find_pseudo_modes()]
        for index, mode in enumerate(modes):
            information = linalg.block_diag(mode.information, identity)
            modes[index] = mode._replace(z=density.extend_mode(mode), information=information)
        super().__init__(build_mixture(list(map(self.bijector.invert_mode, modes))))
        self.has_negative_factor = False  # after which every proposal is evaluated on all rows

    @property
    def is_costly(self) -> bool:
        """Whether evaluating the density is the main cost of sampling."""
        return (self._estimator or self._density).cost >= _COSTLY_ROW_COUNT

    def disable_subsampling(self) -> None:
        """Evaluate the density on all rows from now on."""
        self._estimator, self.has_negative_factor = None, True

    def evaluate_density(self, w: Array, advance: ProgressCallback) -> Array:
        """The log density of each point `w`, or the log of an unbiased estimate, on all cores."""
        batch_size = 4 * BLOCK_CELL_COUNT // (self._estimator or self._density).cost
        batches = split_range(len(w), max(batch_size, 32))
        seed, results = int(self._rng.integers(2**63)), []

        def evaluate_batch(batch: slice) -> Array:
            z, log_jacobian = self.bijector.transform_points(w[batch])
            if self._estimator is None:
                return self._density.compute_values(z) + log_jacobian
            return self._estimator.compute_values(z, [seed, batch.start]) + log_jacobian

        for result in map_in_threads(evaluate_batch, batches):
            results.append(result)
            advance(len(result))
        return np.concatenate(results)

    def sample_starts(self, count: int) -> Array:
        """Resample distinct pooled points by weight, as approximate draws of `z`."""
        noise = self._rng.gumbel(size=len(self._w))
        indices = np.argsort(self._log_proposal - self._log_density - noise)[:count]
        return self.bijector.transform_points(self._w[indices])[0]

    def build_mass_matrix(self) -> MassMatrix:
        """The mixture's location and scale, in terms of `z`."""
        mean, root = self.mixture.envelope.mean[None], self.mixture.envelope.root
        z = self.bijector.transform_points(mean)[0][0]
        return MassMatrix(z, self.bijector.compute_secants(mean, root), np.empty(0))

    def move_points(self, z: Array, log_density: Array) -> Array:
        """Take a few independence steps from each row of `z`, which carry it between modes."""
        proposed = self.mixture.sample_points(self._rng, _JUMP_COUNT * len(z))
        w = np.vstack([self.bijector.invert_points(z), proposed])
        points, log_jacobian = self.bijector.transform_points(w)
        proposed = points[len(z) :]
        log_proposal = self.mixture.compute_log_density(w) - log_jacobian
        log_weights = np.r_[log_density, self._density.compute_values(proposed)] - log_proposal
        current, *others = log_weights.reshape(-1, len(z))
        for points, weights in zip(np.split(proposed, _JUMP_COUNT), others, strict=True):
            is_accepted = current < weights + self._rng.standard_exponential(len(z))
            z = np.where(is_accepted[:, None], points, z)
            current = np.where(is_accepted, weights, current)
        return z

    def _evaluate_round(self, index: int) -> tuple[Array, Array]:
        count = min(1000 * 2**index, 2000 if self.is_costly else 8000)
        w = self.mixture.sample_points(self._rng, count)
        advance = start_stage("Tuning the sampler", total=count)
        try:
            return w, self.evaluate_density(w, advance)
        except NegativeFactorError:
            self.disable_subsampling()
            return w, self.evaluate_density(w, advance)
