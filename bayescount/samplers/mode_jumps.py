"""Metropolis moves between separate modes, for the samplers whose own steps are local.

A move picks an ordered pair of modes (a, b) uniformly, and proposes m_b + R_b R_a^-1 (z - m_a),
where m is a mode and R R' its covariance. The pair (b, a) reverses it, so the acceptance ratio is
that of the densities times the Jacobian det R_b / det R_a. Group effects are only translated.
"""

import numpy as np
from scipy import special

from bayescount.arrays import Array
from bayescount.arrays.newton import OptimizationResult, compute_inverse_root
from bayescount.density.base import LogDensity
from bayescount.samplers.mass_matrix import MassMatrix


class ModeJumps:
    """The normal approximation at each mode of a density, and the moves between them."""

    def __init__(
        self, density: LogDensity, modes: list[OptimizationResult], rng: np.random.Generator
    ) -> None:
        self._density, self._rng = density, rng
        self._centers = np.array([density.extend_mode(mode) for mode in modes])
        # Triangular roots map each parameter's axis at one mode to its axis at another.
        roots = np.linalg.qr(
            [compute_inverse_root(mode.information).T for mode in modes], mode="r"
        ).mT
        diagonals = np.diagonal(roots, axis1=1, axis2=2)
        self._roots = roots * np.sign(diagonals)[:, None]
        self._log_volumes = np.log(np.abs(diagonals)).sum(axis=1)
        self._log_masses = self._log_volumes + [mode.value for mode in modes]

    def allocate_modes(self, count: int) -> Array:
        """Assign a mode to each of `count` chains or walkers, in order.

        Shares follow the square root of the masses. Chains that start in different modes and fail
        to mix then disagree, which R-hat detects.
        """
        bounds = np.cumsum(special.softmax(self._log_masses / 2))
        return np.searchsorted(bounds, (np.arange(count) + 0.5) / count)

    def allocate_mass_matrices(self, count: int) -> list[MassMatrix]:
        """Return the approximation at each of the modes that `allocate_modes` assigns."""
        scale = np.ones(self._centers.shape[1] - self._roots.shape[1])
        indices = self.allocate_modes(count)
        return [MassMatrix(self._centers[index], self._roots[index], scale) for index in indices]

    def build_mass_matrix(self) -> MassMatrix:
        """The approximation at the mode that a single chain would be assigned."""
        return self.allocate_mass_matrices(1)[0]

    def sample_starts(self, count: int) -> Array:
        """Sample `count` points from the approximations that `allocate_mass_matrices` assigns."""
        noise = self._rng.standard_normal((count, self._centers.shape[1]))
        pairs = zip(self.allocate_mass_matrices(count), noise, strict=True)
        return np.array([matrix.mean + matrix.transform_step(w) for matrix, w in pairs])

    def propose_moves(self, z: Array) -> tuple[Array, Array]:
        """Propose a move for each row of `z`. Returns the points and the log Jacobians."""
        mode_count, size, _ = self._roots.shape
        origins = self._rng.integers(mode_count, size=len(z))
        destinations = (origins + self._rng.integers(1, mode_count, size=len(z))) % mode_count
        offsets = z - self._centers[origins]
        for origin, destination in {*zip(origins, destinations, strict=True)}:
            is_pair = (origins == origin) & (destinations == destination)
            scores = np.linalg.solve(self._roots[origin], offsets[is_pair, :size].T)
            offsets[is_pair, :size] = (self._roots[destination] @ scores).T
        log_jacobians = self._log_volumes[destinations] - self._log_volumes[origins]
        return self._centers[destinations] + offsets, log_jacobians

    def move_points(self, z: Array, log_density: Array) -> Array:
        """Take one Metropolis step from each row of `z`, whose log density is given."""
        proposed, log_jacobians = self.propose_moves(z)
        log_ratios = self._density.compute_values(proposed) - log_density + log_jacobians
        is_accepted = log_ratios > -self._rng.standard_exponential(len(z))
        return np.where(is_accepted[:, None], proposed, z)
