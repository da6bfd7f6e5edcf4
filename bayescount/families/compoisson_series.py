"""Numba kernels for the Conway-Maxwell-Poisson series, which has no closed form.

To avoid cancellation, terms are relative to that at an integer k near the mean: the term at k + u
is exp(u tilt - theta curvature(u)) times that at k, where tilt = log(rate) - theta log(k + 1). For
any variance, a sum needs a bounded number of nodes, and is exact up to rounding error.
"""

import math

import numpy as np
from scipy import special

from bayescount.arrays import Array
from bayescount.arrays.compilation import compile_kernel

_LOG_TERM_CUTOFF = -42.0  # a smaller log term does not change a sum or its low moments
_UNIFORM_GRID_THRESHOLD = 50.0  # above this mu theta, the mass near 0 is negligible
_MAX_NEWTON_STEPS = 50  # Newton's method takes about four


def _build_graded_nodes() -> tuple[Array, Array]:
    """Nodes that begin as 0, 1, 2, ... and end 6% apart, with the log of their spacing.

    The spacing changes smoothly, so by the Euler-Maclaurin formula a slowly varying function has
    the same weighted sum over these nodes as over all non-negative integers.
    """
    t = np.arange(1280.0)
    s = (t - 64) / 16
    extra = np.exp(s - np.exp(-s))
    extra[0] = 0.0  # even 1e-26 is significant relative to a very small mean
    return t + extra, np.log1p(extra * (1 + np.exp(-s)) / 16)


_NODES, _LOG_SPACINGS = _build_graded_nodes()
_LOG_FACTORIALS = special.gammaln(_NODES + 1)


@compile_kernel
def _compute_stirling_remainder(z: float) -> float:
    w = 1 / (z * z)
    return (1 / 12 - w * (1 / 360 - w * (1 / 1260 - w / 1680))) / z


@compile_kernel
def _compute_curvature(k: float, u: float) -> float:
    """log((k + u)! / k!) - u log(k + 1), which is 0 at u = 0 and 1, and convex."""
    z = k + 1
    if u == 0 or u == 1:
        return 0.0
    if min(z, z + u) < 30:
        return math.lgamma(k + u + 1) - math.lgamma(z) - u * math.log(z)
    r = u / z
    log_ratio = math.log1p(r)
    log1p_minus_r = log_ratio - r
    if abs(r) < 1e-3:
        log1p_minus_r = -r * r * (1 / 2 - r * (1 / 3 - r * (1 / 4 - r * (1 / 5 - r / 6))))
    return (
        z * log1p_minus_r
        + (u - 0.5) * log_ratio
        + _compute_stirling_remainder(z + u)
        - _compute_stirling_remainder(z)
    )


@compile_kernel
def _compute_initial_tilt(mu: float, theta: float, k: float, fraction: float) -> float:
    """An initial value for Newton's method, from the limits in which the rate is known."""
    if theta <= 1 or mu < 0.5:
        return min(theta, 2.0) * math.log1p(fraction / (k + 1)) - math.log1p(1 / mu)
    normal = theta * math.log1p((fraction - 0.5 - 0.5 / theta) / (k + 1))
    two_valued = math.log(fraction / (1 - fraction))
    return normal if abs(normal) < abs(two_valued) else two_valued


@compile_kernel
def _fill_nodes(mu: float, theta: float, k: float, tilt: float, nodes: Array) -> int:
    """Fill `nodes` (n, 3) with u, curvature(u) and log(spacing). Return the number of rows set."""
    if mu * theta <= _UNIFORM_GRID_THRESHOLD:
        log_factorial, log_next = math.lgamma(k + 1), math.log(k + 1)
        for i in range(len(_NODES)):
            u = _NODES[i] - k
            curvature = _LOG_FACTORIALS[i] - log_factorial - u * log_next
            nodes[i, 0], nodes[i, 1], nodes[i, 2] = u, curvature, _LOG_SPACINGS[i]
            # The doubled cutoff leaves a margin for Newton updates of the tilt.
            if u > 2 and u * tilt - theta * curvature < 2 * _LOG_TERM_CUTOFF:
                break
        return i + 1
    # For a near-normal pmf, two nodes per standard deviation give the sum to 30 digits.
    stride = max(1.0, np.floor(math.sqrt(mu / theta) / 2))
    lower_node_count = min(np.floor(k / stride), np.ceil(10 * math.sqrt(mu / theta) / stride) + 1)
    for i in range(len(nodes)):
        u = (i - lower_node_count) * stride
        curvature = _compute_curvature(k, u)
        nodes[i, 0], nodes[i, 1], nodes[i, 2] = u, curvature, math.log(stride)
        if u > 2 and u * tilt - theta * curvature < 1.2 * _LOG_TERM_CUTOFF:
            break
    return i + 1


@compile_kernel
def _fill_weights(nodes: Array, theta: float, tilt: float, weights: Array) -> int:
    """Fill `weights` with the non-negligible terms at `nodes`. Return their count."""
    for i in range(len(nodes)):
        log_term = nodes[i, 0] * tilt - theta * nodes[i, 1]
        weights[i] = math.exp(log_term + nodes[i, 2])
        if nodes[i, 0] > 2 and log_term < _LOG_TERM_CUTOFF:
            break
    return i + 1


@compile_kernel
def _compute_newton_step(nodes: Array, weights: Array, fraction: float) -> tuple[float, float]:
    """The Newton step for the tilt, and the residual log(E[(y - mu)+] / E[(mu - y)+]).

    The residual is 0 at the solution. It is nearly linear in the tilt, even where the mean is
    nearly a step function of it.
    """
    above = below = above_slope = below_slope = 0.0
    for i in range(len(weights)):
        deviation = nodes[i, 0] - fraction
        moment = weights[i] * deviation
        if deviation > 0:
            above, above_slope = above + moment, above_slope + moment * deviation
        else:
            below, below_slope = below - moment, below_slope + moment * deviation
    residual = math.log(above / below)
    return -residual / (above_slope / above + below_slope / below), residual


@compile_kernel
def _fill_derivatives(
    nodes: Array, weights: Array, mu: float, theta: float, k: float, fraction: float, out: Array
) -> None:
    """Write the derivatives of log(rate) and log(Z) by log(mu) and log(theta) to `out` (2, 6).

    They are moments of two scores: the deviation d = y - mu, and the residual r of theta log(y!)
    after its regression on y. `sum_ddr`, for example, is the weighted sum of d d r.
    """
    total = variance = intercept = slope = 0.0
    for i, weight in enumerate(weights):
        deviation = nodes[i, 0] - fraction
        total += weight
        variance += weight * deviation * deviation
        intercept += weight * theta * nodes[i, 1]
        slope += weight * theta * nodes[i, 1] * deviation
    intercept, slope = intercept / total, slope / variance
    sum_rr = sum_ddd = sum_ddr = sum_drr = 0.0
    for i, weight in enumerate(weights):
        deviation = nodes[i, 0] - fraction
        residual = theta * nodes[i, 1] - intercept - slope * deviation
        sum_rr += weight * residual * residual
        sum_ddd += weight * deviation * deviation * deviation
        sum_ddr += weight * deviation * deviation * residual
        sum_drr += weight * deviation * residual * residual
    rate, normalizer = out[0], out[1]
    rate[1] = mu * total / variance
    rate[2] = slope + theta * math.log(k + 1)
    rate[3] = rate[1] - rate[1] ** 2 * sum_ddd / variance
    rate[4] = rate[1] * sum_ddr / variance
    rate[5] = rate[2] - sum_drr / variance
    normalizer[1] = mu * rate[1]
    normalizer[2] = mu * slope - intercept + theta * _compute_curvature(k, -k)
    normalizer[3] = mu * (rate[1] + rate[3])
    normalizer[4] = mu * rate[4]
    normalizer[5] = normalizer[2] - mu * sum_drr / variance + sum_rr / total


@compile_kernel
def solve_log_constants(log_mu: Array, log_theta: Array, term_count: int) -> Array:
    """log(rate), log(log(Z)) and derivatives, shape (2, term_count, n): see `numeric.compiled`."""
    result = np.full((2, term_count, len(log_mu)), np.nan)
    nodes, weights, out = np.empty((len(_NODES), 3)), np.empty(len(_NODES)), np.zeros((2, 6))
    for index in range(len(log_mu)):
        mu, theta = math.exp(log_mu[index]), math.exp(log_theta[index])
        if not math.isfinite(mu * theta):
            continue
        k = np.floor(mu)
        fraction = max(mu - k, 1e-18)  # below the rounding error of mu; keeps one term above mu
        tilt = _compute_initial_tilt(mu, theta, k, fraction)
        active_nodes = nodes[: _fill_nodes(mu, theta, k, tilt, nodes)]
        residual = 1.0
        for _ in range(_MAX_NEWTON_STEPS):
            active_weights = weights[: _fill_weights(active_nodes, theta, tilt, weights)]
            if abs(residual) < 3e-8:  # quadratic convergence: the last step squared it
                break
            step, residual = _compute_newton_step(active_nodes, active_weights, fraction)
            tilt += step
        if k == 0:
            log_z = math.log1p(active_weights[1:].sum())
        else:
            log_z = math.log(active_weights.sum()) + k * tilt + theta * _compute_curvature(k, -k)
        out[0, 0], out[1, 0] = tilt + theta * math.log(k + 1), math.log(log_z)
        if term_count > 1:
            _fill_derivatives(active_nodes, active_weights, mu, theta, k, fraction, out)
            d_log_mu, d_log_theta = out[1, 1] / log_z, out[1, 2] / log_z
            out[1, 1], out[1, 2] = d_log_mu, d_log_theta
            out[1, 3] = out[1, 3] / log_z - d_log_mu * d_log_mu
            out[1, 4] = out[1, 4] / log_z - d_log_mu * d_log_theta
            out[1, 5] = out[1, 5] / log_z - d_log_theta * d_log_theta
        for term in range(term_count):
            result[0, term, index], result[1, term, index] = out[0, term], out[1, term]
    return result


@compile_kernel
def _find_envelope_tail(
    mode: float, tilt: float, theta: float, direction: float, max_offset: float
) -> tuple[float, float, float]:
    """The offset from `mode`, log slope and mass of the envelope's tail in `direction` (-1, 1)."""
    # The initial offset must not be too large. A mode at `min_count` decays at the rate |tilt|.
    offset = max(1.0, np.floor(1.2 * min(math.sqrt(mode / theta), 1 / abs(tilt))))
    while offset <= max_offset:
        log_ratio = direction * offset * tilt - theta * _compute_curvature(mode, direction * offset)
        if log_ratio < -0.5:
            return offset, log_ratio / offset, -math.exp(log_ratio) / math.expm1(log_ratio / offset)
        offset *= 2
    return max_offset + 1, -1.0, 0.0


@compile_kernel
def sample_counts(rng: np.random.Generator, log_rate: Array, theta: Array, min_count: int) -> Array:
    """Sample counts conditional on y >= `min_count`, by rejection. All arrays have shape (n,).

    The log-pmf is concave, so it is bounded by an envelope that is constant around the mode and
    linear in the tails. That also holds under truncation, and a draw takes about two proposals.
    """
    y = np.empty(len(log_rate), dtype=np.int64)
    for index, exponent in enumerate(theta):
        if not math.isfinite(log_rate[index] * exponent):
            raise ValueError("The parameters of a Conway-Maxwell-Poisson must be finite.")
        mode = max(np.floor(math.exp(log_rate[index] / exponent)), min_count)
        tilt = log_rate[index] - exponent * math.log(mode + 1)
        left, left_slope, left_mass = _find_envelope_tail(
            mode, tilt, exponent, -1.0, mode - min_count
        )
        right, right_slope, right_mass = _find_envelope_tail(mode, tilt, exponent, 1.0, 1e18)
        flat_mass = left + right - 1
        while True:
            uniform = rng.random() * (flat_mass + left_mass + right_mass)
            if uniform < flat_mass:
                u, log_envelope = np.floor(uniform) - left + 1, 0.0
            elif uniform < flat_mass + left_mass:
                u = -left - np.floor(rng.standard_exponential() / -left_slope)
                log_envelope = -u * left_slope
            else:
                u = right + np.floor(rng.standard_exponential() / -right_slope)
                log_envelope = u * right_slope
            if mode + u >= min_count:
                log_term = u * tilt - exponent * _compute_curvature(mode, u)
                if rng.standard_exponential() >= log_envelope - log_term:
                    break
        y[index] = mode + u
    return y
