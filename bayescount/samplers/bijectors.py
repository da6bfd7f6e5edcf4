"""Coordinates in which the posterior of a zero-inflated model is nearer to a normal one.

The data fix the overall odds of a structural zero better than the zero part's intercept, so those
odds take its place. Where they may be negligible the posterior opens into a funnel, at whose wide
end the zero part follows its heavy-tailed priors; a sinh draws those tails in. It is only a change
of variables: its errors cost speed alone.
"""

import numpy as np

from bayescount.arrays import Array
from bayescount.arrays.newton import Expansion, OptimizationResult, maximize
from bayescount.density.joint import ParameterDensity

_ROW_COUNT = 128  # enough to follow the overall odds
_CENTER_SHIFT = 1.2  # the log odds have a long tail below their mode, and a short one above
_FUNNEL_DEPTH = 2.0  # how far they fall from the mode to the wide end of the funnel


class Bijector:
    """A change of variables from `w` to `z`. This one changes nothing."""

    def transform_points(self, w: Array) -> tuple[Array, Array]:
        """The `z` of each point, and the log of the Jacobian there."""
        return w, np.zeros(len(w))

    def invert_points(self, z: Array) -> Array:
        """The `w` of each point."""
        return z

    def find_pseudo_modes(self) -> list[OptimizationResult]:
        """Regions that may hold mass and no mode, each described as if it were one."""
        return []

    def compute_secants(self, w: Array, steps: Array) -> Array:
        """The change in `z` for each column of `steps` in `w`."""
        return (self.transform_points(w + steps.T)[0] - self.transform_points(w - steps.T)[0]).T / 2

    def invert_mode(self, mode: OptimizationResult) -> OptimizationResult:
        """A mode of the density of `z`, in terms of `w`."""
        w = self.invert_points(mode.z[None])
        slopes = self.compute_secants(w, 1e-4 * np.eye(len(mode.z))) / 1e-4
        log_density = mode.value + self.transform_points(w)[1][0]
        information = slopes.T @ mode.information @ slopes
        return OptimizationResult(w[0], log_density, information, mode.converged)


class ZeroInflationBijector(Bijector):
    """Changes the zero part alone, whose intercept is this `column` of its design."""

    def __init__(self, density: ParameterDensity, mode: OptimizationResult, column: int) -> None:
        self._density, self._mode, rows = density, mode, density.factor.rows
        self._indices = rows.part_slices["zero"]
        self._intercept = self._indices.start + column
        probabilities = rows.weight / rows.weight.sum()
        row_indices = np.random.default_rng(0).choice(rows.row_count, _ROW_COUNT, p=probabilities)
        units = density.differentiate_priors(mode.z, order=1)[0][1]
        slopes = rows.get_matrix("zero")[row_indices] * units[self._indices]
        self._slopes = slopes / slopes[0, column]
        self._slopes[:, column] = 0.0
        self._log_odds = mode.z[self._intercept] + self._compute_log_odds_shift(mode.z[None])[0]
        self._center = mode.z[self._indices].copy()
        self._center[column] = self._log_odds + _CENTER_SHIFT

    def transform_points(self, w: Array) -> tuple[Array, Array]:
        z, zero_w = w.copy(), w[:, self._indices]
        with np.errstate(all="ignore"):
            z[:, self._indices] = self._center + np.sinh(zero_w)
            z[:, self._intercept] -= self._compute_log_odds_shift(z)
        return z, (np.logaddexp(zero_w, -zero_w) - np.log(2)).sum(axis=1)

    def invert_points(self, z: Array) -> Array:
        w = z.copy()
        w[:, self._intercept] += self._compute_log_odds_shift(z)
        w[:, self._indices] = np.arcsinh(w[:, self._indices] - self._center)
        return w

    def find_pseudo_modes(self) -> list[OptimizationResult]:
        """The wide end of the funnel: few structural zeros, and the optimum of the other parts."""
        z, is_free = self._mode.z.copy(), np.ones(self._density.size, dtype=bool)
        z[self._indices], is_free[self._indices] = 0.0, False
        z[self._intercept], block = self._log_odds - _FUNNEL_DEPTH, np.ix_(is_free, is_free)

        def expand_free(free_z: Array) -> Expansion:
            z[is_free] = free_z
            value, gradient, hessian = self._density.compute_hessian(z)
            return Expansion(value, gradient[is_free], hessian[block])

        optimum, information = maximize(expand_free, z[is_free], tolerance=0.01), np.eye(len(z))
        z[is_free], information[block] = optimum.z, optimum.information
        return [optimum._replace(z=z, information=information)]

    def _compute_log_odds_shift(self, z: Array) -> Array:
        """What the slopes add to the intercept, in the log of the mean odds."""
        eta = z[:, self._indices] @ self._slopes.T
        maximum = eta.max(axis=1)
        return maximum + np.log(np.exp(eta - maximum[:, None]).mean(axis=1))


def choose_bijector(density: ParameterDensity, mode: OptimizationResult) -> Bijector:
    """The coordinates that suit a density. They leave any group effects alone."""
    if density.factor.family.is_mixture:
        design = density.factor.rows.get_matrix("zero")
        is_intercept = (np.ptp(design, axis=0) == 0) & design.any(axis=0)
        # Near a bound of its prior, the intercept cannot make up for the slopes.
        blocks = density.factor.parameterization.priors["zero"].blocks
        if is_intercept.any() and not any(block.is_bounded for block in blocks):
            return ZeroInflationBijector(density, mode, int(is_intercept.argmax()))
    return Bijector()
