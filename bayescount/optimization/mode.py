"""The maximum-likelihood or MAP estimate, with its covariance."""

from typing import NamedTuple

import numpy as np

from bayescount.arrays import Array
from bayescount.arrays.newton import OptimizationResult, compute_inverse_root
from bayescount.density import quadrature
from bayescount.density.joint import ParameterDensity
from bayescount.density.laplace import build_parameter_density
from bayescount.errors import ArgumentError
from bayescount.optimization.boundaries import describe_boundaries, find_boundary_parameters
from bayescount.optimization.identifiability import check_identifiability
from bayescount.optimization.search import find_local_maxima
from bayescount.specification import Specification

_STEP, _MAX_STEP = 1e-4, 0.01  # for the conditional modes: in standard errors, and in `z`


class Optimum(NamedTuple):
    """The coefficients at the mode. The field names are saved with a fit."""

    coefficients: Array
    root: Array  # (coefficients, parameters): of the covariance that the parameters' errors cause
    loglik: float
    boundaries: list[str]  # a sentence for each part that has an estimate at a boundary
    converged: bool
    unit: Array  # the change in each coefficient that moves a linear predictor by about 1
    fallback: str = ""  # what replaced Laplace's approximation: "quadrature" or "clipped"


def find_mode(model: Specification) -> Optimum:
    """Maximise the likelihood times the priors, one independent factor at a time."""
    blocks, layout = model.parameterization.blocks, model.layout
    if priors := [block.prior for block, _ in blocks if not block.distribution.is_smooth]:
        raise ArgumentError(
            f"The prior {priors[0]} is not differentiable at its mode, so the MAP has no standard "
            "errors. Use method='posterior', or a smooth prior such as StudentT."
        )
    densities = build_mode_densities(model)
    check_identifiability(model, [density.factor for density in densities])
    coefficients, root = np.empty(layout.size), np.zeros((layout.size, layout.parameter_count))
    is_boundary, loglik, converged, fallback = np.zeros(layout.parameter_count, bool), 0.0, True, ""
    for density in densities:
        mode, factor = find_local_maxima(density, model.outlier_weights)[0], density.factor
        is_exact = quadrature.supports_quadrature(density)
        if (is_exact and not mode.converged) or quadrature.has_laplace_failed(density, mode.z):
            density = quadrature.replace_laplace(density)
            fallback = "quadrature" if is_exact else "clipped"
            mode = find_local_maxima(density, model.outlier_weights)[0]
        coefficients[factor.indices], jacobian = _compute_coefficients_and_jacobian(density, mode)
        information = _compute_glm_information(density, mode) if model.is_glm else mode.information
        block = np.ix_(factor.indices, factor.parameter_indices)
        root[block] = jacobian @ compute_inverse_root(information)
        is_boundary[factor.parameter_indices] = find_boundary_parameters(model, factor, mode)
        loglik += quadrature.compute_comparable_loglik(density, mode.z)
        converged &= mode.converged and fallback != "clipped"
    boundaries = describe_boundaries(model, coefficients, is_boundary)
    units = model.parameterization.compute_units()
    return Optimum(coefficients, root, loglik, boundaries, converged, units, fallback)


def build_mode_densities(model: Specification, fallback: str = "") -> list[ParameterDensity]:
    """Build the densities that `find_mode` maximises, after any `fallback` that it reported."""
    densities = [build_parameter_density(x, has_jacobian=False) for x in model.build_factors()]
    return list(map(quadrature.replace_laplace, densities)) if fallback else densities


def _compute_coefficients_and_jacobian(
    density: ParameterDensity, mode: OptimizationResult
) -> tuple[Array, Array]:
    """A fit's coefficients at `mode`, and their derivatives by `z`: (coefficients, parameters)."""
    parameterization, z = density.factor.parameterization, mode.z
    if density.factor.layout.effect_count:
        steps = 1 / np.maximum(np.abs(mode.information.diagonal()) ** 0.5 / _STEP, 1 / _MAX_STEP)
        working = density.constrain_points(np.vstack([z, z + np.diag(steps)]))
        points = parameterization.from_working(working)
        return points[0], (points[1:] - points[0]).T / steps
    working, slopes = density.differentiate_priors(z, order=1)[0]
    return parameterization.from_working(working), parameterization.build_basis() * slopes


def _compute_glm_information(density: ParameterDensity, mode: OptimizationResult) -> Array:
    """The information as R's `glm` and `glm.nb` take it: expected, and with theta independent."""
    (working, slopes, curvatures), log_priors = density.differentiate_priors(mode.z, order=2)
    information = density.factor.likelihood.compute_expected_information(working)
    information *= np.outer(slopes, slopes)
    # At the mode the likelihood's slope is the opposite of the prior's.
    information -= np.diag(log_priors[2] - log_priors[1] / slopes * curvatures)
    theta = slice(density.factor.rows.part_slices["main"].stop, None)
    information[theta, theta] = mode.information[theta, theta]
    return information
