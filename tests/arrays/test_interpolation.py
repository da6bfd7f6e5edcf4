import numpy as np
import pytest

from bayescount.arrays.interpolation import interpolate_rows


def test_smooth_function_is_interpolated_to_rounding_error_from_few_points():
    sizes = []

    def evaluate_smooth_function(x, y):
        sizes.append(len(x))
        return np.array([np.logaddexp(x, y), np.sin(x * y)])

    x, y = np.random.default_rng(1).uniform(-2, 2, size=(3, 1000)), np.array([0.5, 1.0, 6.0])
    x[0] = 0.25
    actual = interpolate_rows(evaluate_smooth_function, x, y)
    assert sum(sizes) < x.size / 10
    np.testing.assert_allclose(actual, evaluate_smooth_function(x, y[:, None]), atol=1e-13)


@pytest.mark.parametrize(
    "nonsmooth_function", [np.abs, np.floor, lambda x: np.where(x > 1, np.nan, x)]
)
def test_nonsmooth_function_is_evaluated_at_every_point(nonsmooth_function):
    x = np.random.default_rng(2).uniform(-2, 2, size=(2, 500))
    actual = interpolate_rows(lambda x, y: nonsmooth_function(x)[None], x, np.zeros(2))
    np.testing.assert_array_equal(actual[0], nonsmooth_function(x))
