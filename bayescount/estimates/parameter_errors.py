"""Draws that represent the uncertainty of a mode's parameters.

The normal approximation fails where the density is asymmetric: with theta = 50 and a standard
error of 5 in its log, it draws theta = 0.01, which the data exclude. So each axis of the
covariance is calibrated by the signed root of the density ratio,

    r(t) = sqrt(2 (log p(mode) - log p(mode + t axis))),

which equals |t| for a normal density. A standard normal z gives the t at which r(t) = |z|, or
t = z if that is nearer.
"""

import itertools

import numpy as np
from scipy import linalg

from bayescount.arrays import Array
from bayescount.density.joint import ParameterDensity
from bayescount.optimization.mode import Optimum

_MAX_ERROR = 50.0  # a standard error, on the link scale, above which an axis ends at a boundary
_MIN_ERROR = 0.1  # and below which the density is normal along it
_PROBE_DISTANCE, _MAX_DISTANCE = 2.0, 5.0  # in standard errors
_NORMAL_TOLERANCE = 1.03  # the ratio r(t) / |t| up to which an axis needs no calibration


def sample_parameter_errors(
    densities: list[ParameterDensity], optimum: Optimum, count: int, rng: np.random.Generator
) -> Array:
    """Sample deviations from the estimate, of shape (count, coefficients).

    `densities` are those that `optimum` maximises, or none for the plain normal approximation.
    Effects follow the parameters as their conditional modes do. Estimates at a boundary stay
    there, so that a fit with theta at infinity predicts as the Poisson fit.
    """
    root, size = optimum.root, optimum.root.shape[1]
    # Pivoting gives the least certain parameter an axis of its own, and fixes it on later axes.
    rotation, triangle, _ = linalg.qr((root[:size] / optimum.unit[:size, None]).T, pivoting=True)
    errors = np.abs(triangle.diagonal())
    is_regular = (errors < _MAX_ERROR) | (not optimum.boundaries and len(root) == size)
    axes, errors = (root @ rotation).T[is_regular], errors[is_regular]
    distances = rng.standard_normal((len(axes), count))
    if not densities or not (errors > _MIN_ERROR).any():
        return distances.T @ axes
    maximum = _compute_log_densities(densities, optimum.coefficients[None])

    def compute_roots(axis: Array, nodes: Array) -> Array:
        points = optimum.coefficients + np.outer(nodes, axis)
        drops = maximum - _compute_log_densities(densities, points)
        return np.sqrt(2 * np.clip(np.nan_to_num(drops, nan=np.inf), 0.0, 1e6))

    for index, sign in itertools.product(np.flatnonzero(errors > _MIN_ERROR), (-1.0, 1.0)):
        axis, is_side = sign * axes[index], sign * distances[index] > 0
        probe_root = compute_roots(axis, np.array([_PROBE_DISTANCE]))[0]
        if probe_root < _NORMAL_TOLERANCE * _PROBE_DISTANCE:
            continue
        shortest = min(0.25 / errors[index], 0.25)
        node_count = int(np.ceil(3 * np.log(_MAX_DISTANCE / shortest))) + 1
        nodes = np.geomspace(shortest, _MAX_DISTANCE, node_count)
        roots = np.maximum.accumulate(np.maximum(compute_roots(axis, nodes), nodes))
        lengths = np.interp(np.abs(distances[index, is_side]), np.r_[0.0, roots], np.r_[0.0, nodes])
        distances[index, is_side] = sign * lengths
    return distances.T @ axes


@np.errstate(all="ignore")
def _compute_log_densities(densities: list[ParameterDensity], points: Array) -> Array:
    """The log density that a mode maximises, at a fit's coefficients (points, size)."""
    totals = np.zeros(len(points))
    for density in densities:
        parameterization = density.factor.parameterization
        working = parameterization.to_working(points[:, density.factor.indices])[:, : density.size]
        totals += density.compute_log_likelihoods(working)
        totals += parameterization.compute_log_priors(working)
    return totals
