"""The probability below, at and above a count, for any family, from its pmf alone.

Adding up the pmf term by term would take a million steps for a count of a million. But away from
0 a pmf is smooth in the count, so a long run of terms is summed from twelve of them, by a rule
like Gauss's. Runs lengthen while the pmf changes little, and the cost grows as the count's log.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from bayescount.arrays import Array, numeric
from bayescount.arrays.blocks import split_blocks
from bayescount.families import Family, Predictors

_NODE_COUNT = 12  # a run holds 12 * 2^level counts, so level 0 is summed exactly
_LEVEL_COUNT = 48
_MAX_CHANGE = 6.0  # of the log-pmf within a run, which keeps six digits or more in its sum
_NEGLIGIBLE = -20.0  # the log of a run's fraction of the tail
_CELLS_PER_COUNT = 32  # for the nodes, and their log-pmf


class Tails(NamedTuple):
    """The logs of P(Y < y), P(Y = y) and P(Y > y), each accurate however small it is."""

    below: Array
    at: Array
    above: Array


def compute_log_tails(family: Family, y: Array, eta: Predictors) -> Tails:
    """Compute the tails at each `y`. They have the shape of `eta.main`."""
    y, cells = np.broadcast_to(y, eta.main.shape).ravel(), flatten_predictors(eta)
    with np.errstate(all="ignore"):
        slices = split_blocks(len(y), _CELLS_PER_COUNT)
        blocks = [_compute_block(family, y[x], select_predictors(cells, x)) for x in slices]
    return Tails(*np.hstack(blocks).reshape(3, *eta.main.shape))


def flatten_predictors(eta: Predictors) -> Predictors:
    """Broadcast the predictors to vectors of one length."""
    shape = eta.main.shape
    return Predictors(*(None if x is None else np.broadcast_to(x, shape).ravel() for x in eta))


def select_predictors(eta: Predictors, cells: Array | slice) -> Predictors:
    """Select some elements of flattened predictors."""
    return Predictors(*(None if x is None else x[cells] for x in eta))


def _compute_block(family: Family, y: Array, eta: Predictors) -> Array:
    at = family.logpmf(numeric, y, eta)
    # Zero is set apart, since a two-part family puts a spike there.
    zero = np.full(len(y), -np.inf) if family.min_count else family.logpmf(numeric, 0 * y, eta)
    positive = np.log(-np.expm1(np.minimum(zero, -1e-300)))
    # The tail that leads away from the mean is the one that can be tiny. The other is the rest.
    is_high = (np.log(y) > np.log(family.mean(eta)) - positive) & (y > 0)
    outer = _sum_outer_tail(family, y, eta, np.where(is_high, 1.0, -1.0))
    excluded = np.where(y > 0, np.logaddexp(outer, at), -np.inf)
    inner = positive + np.log(-np.expm1(np.minimum(excluded - positive, 0.0)))
    below = np.where(y > 0, np.logaddexp(zero, np.where(is_high, inner, outer)), -np.inf)
    return np.array([below, at, np.where(is_high, outer, inner)])


def _sum_outer_tail(family: Family, y: Array, eta: Predictors, direction: Array) -> Array:
    """The log probability of the positive counts beyond `y`, in the given direction."""
    nodes, weights = _build_rules()
    upper = eta.trials if family.has_trials else np.full(len(y), np.inf)
    position, total = y + direction, np.full(len(y), -np.inf)
    next_levels = _find_level(np.sqrt(family.variance(eta)))
    active = np.arange(len(y))
    while len(active := active[(position[active] >= 1) & (position[active] <= upper[active])]):
        start, active_eta = position[active], select_predictors(eta, active)
        # The gamma functions have poles just outside the support, so runs shorten towards its ends.
        distance = np.minimum(start, upper[active] - start)
        level = np.minimum(next_levels[active], _find_level(distance / 2))
        counts = start + direction[active] * nodes[:, level]
        is_possible = (counts >= 1) & (counts <= upper[active])
        log_pmf = family.logpmf(numeric, np.where(is_possible, counts, start), active_eta)
        maximum = log_pmf.max(axis=0)
        change = maximum - log_pmf.min(axis=0)
        terms = weights[:, level] * is_possible * np.exp(log_pmf - maximum)
        run = maximum + np.log(terms.sum(axis=0))

        is_accepted = np.isfinite(run) & ((level == 0) | (change <= _MAX_CHANGE))
        total[active] = np.logaddexp(total[active], np.where(is_accepted, run, -np.inf))
        position[active] += is_accepted * direction[active] * _NODE_COUNT * 2.0**level
        next_levels[active] = np.where(is_accepted, level + (change < _MAX_CHANGE / 2), level - 1)
        is_finished = np.where(is_accepted, run - total[active] < _NEGLIGIBLE, level == 0)
        active = active[~is_finished & (start < 2.0**53)]
    return total


def _find_level(length: Array) -> Array:
    """The level of the longest run within this length."""
    return np.fmin(np.log2(np.fmax(length / _NODE_COUNT, 1.0)), _LEVEL_COUNT - 1).astype(int)


@functools.cache
def _build_rules() -> tuple[Array, Array]:
    """By level: whole-number nodes, and weights that sum a polynomial of degree 11 exactly."""
    nodes, weights = np.empty((2, _NODE_COUNT, _LEVEL_COUNT))
    degree = np.arange(1, _NODE_COUNT)
    for level in range(_LEVEL_COUNT):
        # The recurrence of the polynomials orthogonal on the run gives its Gauss rule.
        length = _NODE_COUNT * 2.0**level
        band = degree * np.sqrt((1 - (degree / length) ** 2) / (4 * degree**2 - 1))
        exact, vectors = np.linalg.eigh(np.diag(band, -1))
        nodes[:, level] = np.round((exact * length + length - 1) / 2)
        moments = length * vectors[0] ** 2 @ legendre.legvander(exact, _NODE_COUNT - 1)
        rounded = legendre.legvander((2 * nodes[:, level] + 1) / length - 1, _NODE_COUNT - 1)
        weights[:, level] = np.linalg.solve(rounded.T, moments)
    return nodes, weights
