"""The Newton loop finds known maxima, alone and in a batch."""

import numpy as np
import pytest
from scipy import optimize

from bayescount.arrays.newton import Expansion, maximize, maximize_batch


@pytest.mark.parametrize("compute_value", [None, lambda z: -optimize.rosen(z)])
def test_finds_minimum_of_rosenbrock_function(compute_value):
    def expand(z):
        return Expansion(-optimize.rosen(z), -optimize.rosen_der(z), -optimize.rosen_hess(z))

    result = maximize(expand, np.array([-1.2, 1.0]), compute_value=compute_value)
    assert result.converged
    np.testing.assert_allclose(result.z, 1.0, atol=1e-8)
    np.testing.assert_allclose(result.information, optimize.rosen_hess(result.z), rtol=1e-3)


def test_problems_of_a_batch_are_independent():
    """y z - exp(z) is largest at log y. One start overflows, and one has a vanishing curvature."""
    y, starts = np.array([3.0, 1e9, 5.0, 2.0]), np.array([[0.0], [0.0], [1e4], [-60.0]])

    def objective(z, active):
        slopes = y[active, None] - np.exp(z)
        return (y[active, None] * z - np.exp(z))[:, 0], lambda: (slopes, slopes / np.exp(z))

    z, values, converged = maximize_batch(objective, starts, 1e-12)
    assert converged.tolist() == [True, True, False, True]
    assert values[2] == -np.inf
    np.testing.assert_allclose(z[converged, 0], np.log(y[converged]))
