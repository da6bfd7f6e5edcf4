"""Access to the densities of a model, for tests of the engine."""

import numpy as np

from bayescount.density.laplace import build_parameter_density


def build_densities(model, has_jacobian):
    """Build the density of the parameters of each factor of a `bc.Model`."""
    return [build_parameter_density(x, has_jacobian) for x in model._specification.build_factors()]


def assert_gradient_matches_differences(density, z, step=1e-5, atol=1e-4):
    steps = step * np.eye(density.size)
    differences = (density.compute_values(z + steps) - density.compute_values(z - steps)) / (
        2 * step
    )
    value, gradient = density.compute_gradient(z)
    np.testing.assert_allclose(value, density.compute_values(z[None])[0])
    np.testing.assert_allclose(gradient, differences, rtol=1e-4, atol=atol)
