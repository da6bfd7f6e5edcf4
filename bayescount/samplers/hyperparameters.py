"""The latent sampler's proposals for the hyperparameters h."""

import math

import numpy as np

from bayescount.arrays import Array
from bayescount.arrays.newton import OptimizationResult
from bayescount.arrays.stacked_cholesky import StackedCholesky
from bayescount.density.gaussian import GaussianApproximation
from bayescount.samplers.adaptation import AdaptiveMixture, build_mixture
from bayescount.samplers.mixture import Mixture

_TARGET_EFFICIENCIES = (0.9, 0.85, 0.8, 0.7, 0.6)  # by round
_ROUND_CELL_COUNT = 2**22  # points, times the rows and the entries of H
_MIN_ROUND_SIZE, _MAX_ROUND_SIZE = 100, 1000
_BATCH_CELL_COUNT = 2**18
_MIN_LOCAL_STEP = 0.1


class HyperparameterMixture(AdaptiveMixture):
    """A mixture for the density of h given u, averaged over the u of the walkers at `z`."""

    def __init__(
        self,
        mixture: Mixture,
        approximation: GaussianApproximation,
        z: Array,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(mixture)
        self._approximation, self._rng, cost = approximation, rng, approximation.cost
        self._round_size = min(max(_ROUND_CELL_COUNT // cost, _MIN_ROUND_SIZE), _MAX_ROUND_SIZE)
        copy_count = min(_BATCH_CELL_COUNT // cost, self._round_size // 2) // len(z)
        h, x = approximation.split_points(np.tile(z, (max(copy_count, 1), 1)))
        self._cholesky = StackedCholesky(approximation.pattern, len(h))
        means = approximation.condition_on(h, self._cholesky).means
        self._u = self._cholesky.whiten_points(x - means, rng)
        # Each u's density is taken relative to its value at one h, so that all count about equally.
        self._baselines = self._evaluate_batch(np.tile(np.median(h, axis=0), (len(h), 1)))
        self.adapt_mixture(_TARGET_EFFICIENCIES)

    def _evaluate_round(self, index: int) -> tuple[Array, Array]:
        batch_count = math.ceil(self._round_size / len(self._u))
        h = self.mixture.sample_points(self._rng, batch_count * len(self._u))
        values = [self._evaluate_batch(x) - self._baselines for x in np.split(h, batch_count)]
        return h, np.nan_to_num(np.concatenate(values), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)

    def _evaluate_batch(self, h: Array) -> Array:
        means, log_marginals = self._approximation.condition_on(h, self._cholesky)
        x = means + self._cholesky.color_noise(self._u)
        return log_marginals + self._approximation.compute_remainders(x)[0]


def build_initial_mixture(modes: list[OptimizationResult], hyper: slice) -> Mixture:
    """Build the margin of h in Laplace's approximation at `modes`, with no sd above 2."""
    margins = []
    for mode in modes:
        values, vectors = np.linalg.eigh(mode.information)
        covariance = (vectors / np.maximum(values, 0.25)) @ vectors.T
        information = np.linalg.inv(covariance[hyper, hyper])
        margins.append(mode._replace(z=mode.z[hyper], information=information))
    return build_mixture(margins)


def propose_hyperparameters(
    mixture: Mixture, h: Array, is_local: bool, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Propose a point for each row of `h`. Also returns log q(h | new) - log q(new | h).

    Local steps, of a random length, free a walker from a region that the mixture neglects.
    """
    if is_local:
        proposed = mixture.envelope.perturb_points(rng, h, _MIN_LOCAL_STEP ** rng.uniform())
    else:
        proposed = mixture.sample_points(rng, len(h))
    invariant = mixture.envelope if is_local else mixture
    log_densities = invariant.compute_log_density(np.vstack([h, proposed]))
    return proposed, log_densities[: len(h)] - log_densities[len(h) :]
