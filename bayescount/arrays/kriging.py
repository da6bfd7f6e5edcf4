"""Conditioning a Gaussian on linear constraints C x = 0 (Rue and Held, 2005, section 2.3.3)."""

from collections.abc import Callable

import numpy as np

from bayescount.arrays import Array


class Kriging:
    """The correction to N(0, A^-1), or to a stack of them, for `constraints` C (count, size).

    `solve` multiplies a vector, or one for each of the stack, by A^-1. With R R' = C A^-1 C' and
    `basis` U = R^-1 C A^-1, the conditional covariance is A^-1 - U' U.
    """

    def __init__(self, constraints: Array, solve: Callable[[Array], Array]) -> None:
        directions = np.stack([solve(row) for row in constraints], axis=-2)
        values, vectors = np.linalg.eigh(directions @ constraints.T)
        self._constraints = constraints
        self._whitening = (vectors / np.sqrt(values)[..., None, :]).mT
        self.basis = self._whitening @ directions
        self.log_determinant = np.log(values).sum(axis=-1)  # of C A^-1 C'

    def project_points(self, x: Array) -> Array:
        """Move `x` (..., size) to the nearest point in the metric A where C x = 0."""
        violations = (self._whitening @ (x @ self._constraints.T)[..., None])[..., 0]
        return x - self.combine_basis(violations)

    def project_gradients(self, gradients: Array) -> Array:
        """Apply the transpose of `project_points` to `gradients` (count, size)."""
        return gradients - gradients @ self.basis.T @ self._whitening @ self._constraints

    def combine_basis(self, weights: Array) -> Array:
        """Compute U' `weights`. For standard normal weights, it is what conditioning removes."""
        return (weights[..., None, :] @ self.basis)[..., 0, :]
