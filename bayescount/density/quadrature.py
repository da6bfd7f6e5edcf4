"""Checking Laplace's approximation under zero inflation, and replacing it where it fails.

A level's zeros may be structural, or come from a low effect. Its conditional density can then have
two modes, or one whose curvature nearly vanishes. Laplace's approximation jumps between those
modes and has false maxima, at which a search can converge. The trapezoid rule on v = m + s sinh(t),
with m and s the conditional mode and scale, resolves a narrow mode and spans the whole prior.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from bayescount.arrays import Array, Tensor, numeric
from bayescount.arrays.blocks import split_blocks
from bayescount.arrays.cholesky import SparseCholesky
from bayescount.density.conditional import ConditionalDensity, ConditionalPoint
from bayescount.density.joint import ParameterDensity
from bayescount.density.laplace import LaplaceDensity
from bayescount.density.likelihood import build_jets
from bayescount.families import Predictors

_NODE_COUNT = 121
_PRIOR_RANGE = 7.0  # in standard deviations
_MAX_LEVEL_ERROR = 0.25  # in a level's log integral; skewness alone usually gives under 0.1


class QuadratureDensity(LaplaceDensity):
    """The exact marginal density of a factor with one group term of one column."""

    def constrain_points(self, z: Array) -> Array:
        """Each effect is the highest of its conditional modes at the first point."""
        with np.errstate(all="ignore"):
            if mode := self.conditional.find_conditional_mode(self.evaluate_priors(z[0])[0]):
                grid = _LevelGrid(self.conditional, mode[0], entry=0)
                best = grid.log_densities.argmax(axis=0, keepdims=True)
                self.conditional.last_scores = np.take_along_axis(grid.nodes, best, axis=0)[0]
        return super().constrain_points(z)

    def _integrate_kernel(
        self,
        parameters: Array,
        point: ConditionalPoint,
        cholesky: SparseCholesky,
        needs_gradient: bool,
    ) -> tuple[float, Tensor]:
        """The gradient of a level's log integral is the conditional mean of its rows' gradients."""
        grid, rows = _LevelGrid(self.conditional, point, entry=0), self.conditional.fixed_rows
        probabilities = np.exp(grid.log_weights + grid.log_densities - grid.log_integrals)
        gradient = np.zeros(self.size)
        for block in grid.blocks if needs_gradient else ():
            eta = build_jets(grid.compute_predictors(block), order=1)
            weights = probabilities[block][:, grid.indices] * rows.weight
            jet = self.conditional.function(numeric, rows.response, eta)
            slopes = {p: np.where(weights > 0, x * weights, 0.0) for p, x in jet.first.items()}
            gradient += rows.compute_gradient({p: x.sum(0) for p, x in slopes.items()}, self.size)
            # The last parameter is log sd, and the loadings are proportional to its exponential.
            shifts = grid.nodes[block][:, grid.indices] * grid.loadings
            gradient[-1] += np.vdot(slopes[grid.part], shifts)
        return grid.log_integrals.sum(), gradient


def supports_quadrature(density: ParameterDensity) -> bool:
    """Test whether a zero-inflated factor's effects are one independent number for each level."""
    layout = density.factor.layout
    column_counts = [x.column_count for x in layout.group_terms]
    return (
        density.factor.family.is_mixture and column_counts == [1] and len(layout.latent_terms) == 1
    )


def replace_laplace(density: ParameterDensity) -> LaplaceDensity:
    """Return the density by quadrature or, without it, with a determinant that is clipped."""
    assert isinstance(density, LaplaceDensity)
    if supports_quadrature(density):
        factor, conditional = density.factor, density.conditional
        return QuadratureDensity(factor, density.has_jacobian, conditional=conditional)
    return replace(density, is_clipped=True)


def has_laplace_failed(density: ParameterDensity, z: Array) -> bool:
    """Test whether a zero-inflated fit with group terms rests on an invalid approximation."""
    if not (isinstance(density, LaplaceDensity) and density.factor.family.is_mixture):
        return False
    return not (np.abs(_compute_level_errors(density, z)) < _MAX_LEVEL_ERROR).all()


def compute_comparable_loglik(density: ParameterDensity, z: Array) -> float:
    """Compute the log-likelihood, with Laplace's value for every level where that is valid.

    Other fits with groups carry Laplace's ordinary error, which grows with the number of levels
    and largely cancels in a comparison. An exact value would not be comparable with theirs.
    """
    loglik = density.compute_log_likelihoods(density.evaluate_priors(z[None])[0])[0]
    if isinstance(density, QuadratureDensity):
        errors = _compute_level_errors(density, z)
        loglik += errors[np.abs(errors) < _MAX_LEVEL_ERROR].sum()
    return float(loglik)


@np.errstate(all="ignore")
def _compute_level_errors(density: LaplaceDensity, z: Array) -> Array:
    """Laplace's log integral less the exact one, for each group effect with the others fixed."""
    if (mode := density.conditional.find_conditional_mode(density.evaluate_priors(z)[0])) is None:
        return np.array([np.inf])
    errors = [np.empty(0)]
    for entry in np.flatnonzero([term.is_group for term in density.conditional.matrix.entry_terms]):
        grid = _LevelGrid(density.conditional, mode[0], int(entry))
        laplace = grid.log_densities[_NODE_COUNT // 2] - np.log(grid.curvatures) / 2
        errors.append((laplace - grid.log_integrals)[np.unique(grid.indices)])
    return np.concatenate(errors)


class _LevelGrid:
    """The conditional density along each score that one `entry` of the rows refers to.

    `nodes`, `log_weights` (with the normal constant) and `log_densities` (without it) have shape
    (nodes, effects). The middle node is the mode.
    """

    def __init__(self, density: ConditionalDensity, point: ConditionalPoint, entry: int) -> None:
        part, rows, size = density.matrix.entry_parts[entry], density.rows, len(point.scores)
        self._point, self.part = point, density.parts[part]
        self.indices, self.loadings = density.matrix.sparse_indices[entry], point.loadings[entry]
        information = point.derivatives.information[part, part] * self.loadings**2
        self.curvatures = 1 + np.bincount(self.indices, information, size)
        scales = np.maximum(self.curvatures, 1.0) ** -0.5
        ranges = np.arcsinh((_PRIOR_RANGE + np.abs(point.scores)) / scales)
        t = np.linspace(-ranges, ranges, _NODE_COUNT)
        self.nodes = point.scores + scales * np.sinh(t)
        self.log_weights = np.log(scales * np.cosh(t) * (t[1] - t[0]) / np.sqrt(2 * np.pi))
        self.blocks = split_blocks(_NODE_COUNT, 2 * rows.row_count)
        log_densities = -(self.nodes**2) / 2
        for block in self.blocks:
            eta = self.compute_predictors(block)
            kernels = density.function(numeric, rows.response, eta) * rows.weight
            log_densities[block] += [np.bincount(self.indices, x, size) for x in kernels]
        self.log_densities = np.where(np.isnan(log_densities), -np.inf, log_densities)
        self.log_integrals = special.logsumexp(self.log_weights + self.log_densities, axis=0)

    def compute_predictors(self, block: slice) -> Predictors:
        """Compute the predictors (nodes, rows) at a block of the nodes."""
        shifts = (self.nodes[block] - self._point.scores)[:, self.indices] * self.loadings
        return self._point.eta.add_shifts({"main": 0 * shifts}).add_shifts({self.part: shifts})
