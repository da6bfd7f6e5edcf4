"""The likelihood times the priors, for a factor without latent terms."""

import functools
from dataclasses import dataclass

import numpy as np

from bayescount.arrays import Array, Tensor
from bayescount.arrays.jet import Jet
from bayescount.arrays.newton import Expansion
from bayescount.density.base import LogDensity, replace_overflows
from bayescount.density.factor import PosteriorFactor
from bayescount.priors.blocks import PriorBlock


@dataclass(frozen=True, eq=False)
class ParameterDensity(LogDensity):
    """A density of the parameters alone: the priors, times the likelihood that a subclass gives.

    With `has_jacobian` it is the density of `z`, which samplers need. Without, it is the density
    of the parameters' values, whose maximum is the MAP.
    """

    factor: PosteriorFactor
    has_jacobian: bool
    prior_weight: float = 1.0  # multiplies the log priors, except defaults for theta and sds

    def compute_log_likelihoods(self, working: Array) -> Array:
        """Compute the log-likelihood at working parameters (points, size)."""
        return self.factor.likelihood.compute_values(working)

    def differentiate_likelihood(self, working: Array) -> tuple[Tensor, Array]:
        """Compute the log-likelihood and its gradient by the working parameters."""
        return self.factor.likelihood.compute_derivatives(working, order=1)[:2]

    @functools.cached_property
    def start(self) -> Array:
        """Where the search for the mode begins: at the overall rate, with slopes of 0."""
        parameterization = self.factor.parameterization
        return parameterization.unconstrain(parameterization.tabulate_blocks(lambda x: x.start))

    def constrain_points(self, z: Array) -> Array:
        return self.evaluate_priors(z)[0]

    @np.errstate(all="ignore")
    def compute_values(self, z: Array) -> Array:
        working, log_priors = self.evaluate_priors(z)
        return replace_overflows(self.compute_log_likelihoods(working) + log_priors)

    @np.errstate(all="ignore")
    def compute_gradient(self, z: Array) -> tuple[Tensor, Array]:
        working, log_priors = self.differentiate_priors(z, order=1)
        value, gradient = self.differentiate_likelihood(working[0])
        return value + log_priors[0].sum(axis=-1), gradient * working[1] + log_priors[1]

    def evaluate_priors(self, z: Array) -> tuple[Array, Array]:
        """Compute the working parameters at `z` (..., size), and the total of their log priors."""
        working, log_prior = np.empty_like(z), np.zeros(z.shape[:-1])
        for block, indices in self.factor.parameterization.blocks:
            working[..., indices], log_priors = self._evaluate_block(block, z[..., indices])
            log_prior += log_priors.sum(axis=-1)
        return working, log_prior

    def differentiate_priors(self, z: Array, order: int) -> tuple[Array, Array]:
        """Compute each working parameter and its log prior, with derivatives by its own `z`.

        Both arrays have shape (order + 1, *z.shape), and begin with the values. `z` may omit the
        latent terms' parameters, which come last.
        """
        tables = np.zeros((2, order + 1, *z.shape))
        for block, indices in self.factor.parameterization.blocks:
            if indices[0] >= z.shape[-1]:
                continue
            if block.prior.name == "Flat":  # the common case of an MLE needs no Jets
                tables[0, 0][..., indices] = block.unit * z[..., indices]
                tables[0, 1][..., indices] = block.unit
                continue
            jets = self._evaluate_block(block, Jet.create_variable("z", z[..., indices], order))
            for table, jet in zip(tables, jets, strict=True):
                table[0][..., indices], table[1][..., indices] = jet.value, jet.first["z"]
                if jet.second:
                    table[2][..., indices] = jet.second["z", "z"]
        return tables[0], tables[1]

    def _evaluate_block(self, block: PriorBlock, z: Tensor) -> tuple[Tensor, Tensor]:
        values, log_jacobian = block.constrain(z)
        log_prior = block.distribution.log_density(values)
        log_prior = log_prior + log_jacobian if self.has_jacobian else log_prior
        if self.prior_weight != 1 and (block.is_given or not block.is_scalar):
            log_prior = log_prior * self.prior_weight
        return block.to_working(values), log_prior


class JointDensity(ParameterDensity):
    """The likelihood is a sum over rows, and has an exact Hessian."""

    @np.errstate(all="ignore")
    def compute_hessian(self, z: Array) -> Expansion:
        (working, slopes, curvatures), log_priors = self.differentiate_priors(z, order=2)
        value, gradient, hessian = self.factor.likelihood.compute_derivatives(working)
        diagonal = gradient * curvatures + log_priors[2]
        hessian = hessian * slopes * slopes[:, None] + np.diag(diagonal)
        return Expansion(value + log_priors[0].sum(), gradient * slopes + log_priors[1], hessian)
