"""Estimates of location and scale that are robust to outliers."""

import math

import numpy as np

from bayescount.arrays import Array
from bayescount.arrays.quantiles import compute_quantiles
from bayescount.priors.standardization import is_two_valued

_NORMAL_IQR = 1.349
_OUTLIER_SCORE = 3.0  # robust z-score above which a row is downweighted


def estimate_location_scale(
    values: Array, frequency: Array, has_intercept: bool
) -> tuple[float, float]:
    """The median, and the smaller of the standard deviation and IQR / 1.349.

    A two-valued column gets its mean and its range, as a two-level factor does. If the IQR is 0,
    the scale is the median distance of the rows that differ from the median. Without an intercept
    the location is 0.
    """
    mean, low, high = np.average(values, weights=frequency), values.min(), values.max()
    if low == high:
        return (low, 1.0) if has_intercept else (0.0, abs(low) or 1.0)
    if is_two_valued(values, low, high):
        return (mean, high - low) if has_intercept else (0.0, max(high, -low))
    sd = math.sqrt(frequency @ (values - mean * has_intercept) ** 2 / (frequency.sum() - 1))
    if has_intercept:
        lower, median, upper = compute_quantiles(values, frequency, [0.25, 0.5, 0.75])
    else:
        upper = compute_quantiles(np.abs(values), frequency, [0.5])[0]
        lower, median = -upper, 0.0
    rounding_error = 1e-12 * abs(median)
    if upper - lower > rounding_error:
        return median, min(sd, (upper - lower) / _NORMAL_IQR)
    distances = np.abs(values - median)
    if not (is_different := distances > rounding_error).any():
        return median, sd
    return median, compute_quantiles(distances, frequency * is_different, [0.5])[0]


def compute_outlier_factors(values: Array, location: float, scale: float) -> Array:
    """max(|values - location| / (3 scale), 1), which exceeds 1 only for outliers."""
    return np.maximum(np.abs(values - location) / (_OUTLIER_SCORE * scale), 1.0)


def compute_whitening(basis: Array, weights: Array, is_diagonal: bool) -> Array:
    """An upper triangular W such that `basis @ W` has the identity as its weighted covariance.

    If `is_diagonal`, or if the columns are collinear, only the variances become 1.
    """
    normalized_weights = weights / weights.sum()
    centered = (basis - normalized_weights @ basis) * np.sqrt(normalized_weights)[:, None]
    deviations = np.linalg.norm(centered, axis=0)
    if not is_diagonal and len(basis) > basis.shape[1]:
        r_factor = np.linalg.qr(centered, mode="r")
        if (np.abs(r_factor.diagonal()) > 1e-13 * deviations).all():
            return np.linalg.inv(r_factor) * np.sign(r_factor.diagonal())
    return np.diag(1 / np.where(deviations > 0, deviations, 1.0))
