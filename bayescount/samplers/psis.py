"""Pareto-smoothed importance sampling (Vehtari et al., 2024), for many rows at once.

ArviZ smooths one row a call, at half a millisecond each. The tests hold this to its results.
"""

import numpy as np
from scipy import special

from bayescount.arrays import Array, numeric

MAX_K = 0.7  # above this Pareto k, no practical number of draws makes an estimate reliable


def compute_psis_loo(log_likelihood: Array, efficiency: float) -> Array:
    """From (rows, draws), compute (3, rows): elpd, Pareto k and effective number of parameters."""
    draws = log_likelihood.shape[1]
    tail_size = int(3 * np.sqrt(draws / efficiency) if draws * efficiency > 225 else draws / 5)
    tail_size = max(tail_size, 5)
    minimum = log_likelihood.min(axis=1)
    # A draw's weight is the inverse of its likelihood. Here the largest weight is 1.
    weights = np.maximum(np.exp(minimum[:, None] - log_likelihood), 1e-300)
    weights.partition(draws - tail_size - 1, axis=1)
    body, tail = weights[:, :-tail_size], np.sort(weights[:, -tail_size:], axis=1)
    cutoff = body[:, -1:]
    with np.errstate(all="ignore"):
        k, scale = _fit_tail(tail - cutoff)
        survival = 1 - (np.arange(tail_size) + 0.5) / tail_size
        smoothed = cutoff + scale[:, None] * np.expm1(-k[:, None] * np.log(survival)) / k[:, None]
    is_fitted = np.isfinite(k)
    smoothed = np.where(is_fitted[:, None], np.minimum(smoothed, 1.0), tail)
    # Weight times likelihood is the same for every draw that was not smoothed.
    products = draws - tail_size + (smoothed / tail).sum(axis=1)
    elpd = minimum + np.log(products / (body.sum(axis=1) + smoothed.sum(axis=1)))
    fitted = minimum + np.log((1 / weights).mean(axis=1))
    if (has_underflow := weights.min(axis=1) <= 1e-300).any():
        fitted[has_underflow] = special.logsumexp(log_likelihood[has_underflow], 1, b=1 / draws)
    # A tail of ties has no shape. It is harmless unless a few draws hold most of the weight.
    is_diffuse = weights.mean(axis=1) > 0.01 + 10 / draws
    k = np.where(is_fitted, k, np.where(is_diffuse, 0.0, np.inf))
    return np.array([elpd, k, fitted - elpd])


def _fit_tail(excess: Array) -> tuple[Array, Array]:
    """Each sorted row's generalised Pareto shape and scale (Zhang and Stephens, 2009)."""
    tail_size = excess.shape[1]
    count, quartile = 30 + int(np.sqrt(tail_size)), excess[:, int(tail_size / 4 - 0.5), None]
    grid = 1 / excess[:, -1:] + (1 - np.sqrt(count / (np.arange(count) + 0.5))) / (3 * quartile)
    shapes = np.column_stack([np.log(1 - b[:, None] * excess).mean(axis=1) for b in grid.T])
    profile = tail_size * (np.log(-grid / shapes) - shapes)
    b = (special.softmax(profile, axis=1) * grid).sum(axis=1)
    shape = numeric.log1p(-b[:, None] * excess).mean(axis=1)
    shape[quartile[:, 0] <= excess[:, 0]] = np.nan
    return (tail_size * shape + 5) / (tail_size + 10), -shape / b  # k has a weak prior at 0.5
