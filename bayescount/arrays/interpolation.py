"""Chebyshev interpolation of an expensive smooth function at many points."""

from collections.abc import Callable

import numpy as np
from scipy import fft

from bayescount.arrays import Array
from bayescount.arrays.compilation import compile_kernel

_DEGREES = (20, 40, 80, 160)
_TOLERANCE = 2e-14  # for the trailing coefficients, relative to the largest function value


def interpolate_rows(function: Callable[[Array, Array], Array], x: Array, y: Array) -> Array:
    """Evaluate `function` on `x` (rows, points) and `y` (rows,), giving (outputs, rows, points).

    `function` maps two vectors (n,) to an array (outputs, n). In each row, a Chebyshev series
    replaces it if that is faster and the series has converged to rounding error.
    """

    def evaluate_directly(points: Array, rows: Array) -> Array:
        values = function(points.ravel(), np.repeat(y[rows], points.shape[1]))
        return values.reshape(len(values), *points.shape)

    pending = np.arange(len(x))
    result = np.empty((len(function(np.empty(0), np.empty(0))), *x.shape))
    low, high = x.min(axis=1, initial=np.inf), x.max(axis=1, initial=-np.inf)
    for degree in _DEGREES:
        if 1.5 * degree > x.shape[1] or not len(pending):
            break
        center, radius = (high + low)[pending] / 2, np.maximum((high - low)[pending] / 2, 1e-3)
        nodes = np.cos(np.pi * (np.arange(degree) + 0.5) / degree)
        values = evaluate_directly(center[:, None] + radius[:, None] * nodes, pending)
        series = fft.dct(values) / degree
        tolerance = _TOLERANCE * np.abs(values).max(axis=2)
        is_converged = (np.abs(series[..., -4:]).max(axis=2) <= tolerance).all(axis=0)
        indices = np.flatnonzero(is_converged)
        _evaluate_series(series, center, radius, indices, pending[indices], x, result)
        pending = pending[~is_converged]
    result[:, pending] = evaluate_directly(x[pending], pending)
    return result


@compile_kernel
def _evaluate_series(
    series: Array, center: Array, radius: Array, indices: Array, rows: Array, x: Array, out: Array
) -> None:
    """Clenshaw's recurrence b[k] = c[k] + 2 t b[k + 1] - b[k + 2], for t = (x - center) / radius.

    `series` has shape (outputs, series, degree). The loop over points is innermost, for SIMD.
    """
    for index in range(len(rows)):
        source, row = indices[index], rows[index]
        two_t = 2 * (x[row] - center[source]) / radius[source]
        for output in range(len(series)):
            b1, b2 = np.zeros(len(two_t)), np.zeros(len(two_t))
            for degree in range(series.shape[2] - 1, 0, -1):
                coefficient = series[output, source, degree]
                for i in range(len(two_t)):
                    b2[i] = coefficient + two_t[i] * b1[i] - b2[i]
                b1, b2 = b2, b1
            for i in range(len(two_t)):
                out[output, row, i] = (series[output, source, 0] + two_t[i] * b1[i]) / 2 - b2[i]
