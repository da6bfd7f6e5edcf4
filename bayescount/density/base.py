"""The interface that every log density implements."""

from abc import ABC, abstractmethod

import numpy as np

from bayescount.arrays import Array, Tensor
from bayescount.arrays.newton import Expansion, OptimizationResult
from bayescount.density.factor import PosteriorFactor

_STEPS = 10.0 ** np.arange(-5, -20, -1)  # in `z`, for differences of exact gradients
_MAX_RELATIVE_STEP = 0.01  # in standard errors


class LogDensity(ABC):
    """The log density, up to a constant, of one factor of a posterior over unbounded vectors `z`.

    A vector begins with the factor's parameters. Where floats overflow, the value is -inf.
    """

    factor: PosteriorFactor

    @property
    def size(self) -> int:
        """The length of `z`."""
        return self.factor.layout.parameter_count

    @property
    def cost(self) -> int:
        """The number of rows that one evaluation visits."""
        return self.factor.likelihood.cost

    @abstractmethod
    def compute_values(self, z: Array) -> Array:
        """Compute the log density at each row of `z` (points, size)."""

    @abstractmethod
    def compute_gradient(self, z: Array) -> tuple[Tensor, Array]:
        """Compute the log density and its gradient at `z`. Samplers pass a stack of points."""

    @abstractmethod
    def constrain_points(self, z: Array) -> Array:
        """Convert `z` (points, size) to the factor's working coefficients, effects included."""

    def compute_hessian(self, z: Array) -> Expansion:
        """Compute the log density and two derivatives at one point, by default by differences."""
        value, gradient = self.compute_gradient(z)
        if not np.isfinite(value):
            return Expansion(value, gradient, np.zeros((self.size, self.size)))
        hessian = np.array([self._differentiate_gradient(z, gradient, j) for j in range(self.size)])
        # Each entry is computed twice. Near a boundary a parameter's slope is tiny, and so is its
        # noise, so the change in the slope of the parameter with less curvature is kept.
        ranks = np.argsort(np.argsort(np.abs(hessian.diagonal())))
        return Expansion(value, gradient, np.where(ranks <= ranks[:, None], hessian, hessian.T))

    def extend_mode(self, mode: OptimizationResult) -> Array:
        """Return the `z` that corresponds to a mode of the parameters."""
        return mode.z

    @np.errstate(all="ignore")
    def _differentiate_gradient(self, z: Array, gradient: Array, index: int) -> Array:
        """Take a forward difference, with a shorter step where an outlying row needs one."""
        for step in _STEPS:
            value, moved_gradient = self.compute_gradient(z + step * (np.arange(len(z)) == index))
            row = (moved_gradient - gradient) / step
            if np.isfinite(value) and step**2 * abs(row[index]) < _MAX_RELATIVE_STEP**2:
                break
        return row


def replace_overflows(log_densities: Array) -> Array:
    """Replace each value that is not finite by -inf."""
    return np.where(np.isfinite(log_densities), log_densities, -np.inf)
