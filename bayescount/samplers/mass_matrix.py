"""The linear change of variables under which a gradient sampler's density is about N(0, I)."""

from dataclasses import dataclass

import numpy as np

from bayescount.arrays import Array


@dataclass(frozen=True)
class MassMatrix:
    """z = mean + A w, where A = block_diag(root, diag(scale)). The mass matrix is (A A')^-1."""

    mean: Array  # (size,)
    root: Array  # (dense_count, dense_count), for the first coordinates
    scale: Array  # (size - dense_count,)

    def transform_step(self, w: Array) -> Array:
        """A w: the change in `z` for each change `w`."""
        head, tail = w[..., : len(self.root)], w[..., len(self.root) :]
        return np.concatenate([head @ self.root.T, tail * self.scale], axis=-1)

    def transform_gradient(self, gradient: Array) -> Array:
        """A' g: each gradient with respect to `z`, as one with respect to `w`."""
        head, tail = gradient[..., : len(self.root)], gradient[..., len(self.root) :]
        return np.concatenate([head @ self.root, tail * self.scale], axis=-1)

    def fit_points(self, z: Array) -> "MassMatrix":
        """Estimate the covariance of `z` (points, size), shrunk towards the present one."""
        point_count, dense_count, centered = len(z), len(self.root), z - z.mean(axis=0)
        whitened = np.linalg.solve(self.root, centered[:, :dense_count].T)
        covariance = whitened @ whitened.T / point_count
        # Successive points are correlated, so the estimates get less weight than their number.
        covariance_weight = point_count / (point_count + 10 * dense_count)
        variance_weight = point_count / (point_count + 40)
        diagonal = np.diag(variance_weight * covariance.diagonal() + 1 - variance_weight)
        covariance = diagonal + covariance_weight * (covariance - np.diag(covariance.diagonal()))
        variances = variance_weight * centered[:, dense_count:].var(axis=0)
        variances += (1 - variance_weight) * self.scale**2
        root = self.root @ np.linalg.cholesky(covariance)
        return MassMatrix(z.mean(axis=0), root, np.sqrt(variances))
