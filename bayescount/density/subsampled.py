"""An unbiased estimate of the posterior density from a few rows, whatever the size of the data.

Near the mode, each row's log-likelihood is a quadratic plus a tiny remainder r, and the quadratics
add up to one. Sample each row a Poisson number of times with mean m, and multiply together
1 + r / m over the samples: the expectation is exp(sum of r) exactly. A Metropolis chain that uses
an unbiased, positive estimate in place of the density, and keeps that of its current point, still
has the true posterior as its limit (Andrieu and Roberts, 2009). Each m is a few times the largest r
that its row can have, which keeps the factors positive. That bound is measured and not proved, so
every factor is checked. Distant points, and rows with a large r, are evaluated in full.
"""

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from bayescount.arrays import Array, Tensor, numeric
from bayescount.arrays.blocks import split_blocks
from bayescount.arrays.jet import Jet
from bayescount.arrays.newton import OptimizationResult, compute_inverse_root
from bayescount.density.base import LogDensity, replace_overflows
from bayescount.density.joint import ParameterDensity
from bayescount.density.likelihood import Summand, SummandTotal
from bayescount.families import Predictors

_RADIUS = 2.5  # in typical distances from the mode, beyond which points are evaluated in full
_MAX_ETA_CHANGE = 1.5  # within that radius, or a row's remainder is no longer cubic
_MARGIN = 3.0  # of m over r
_MIN_SAMPLE_SIZE = 8.0
_SAMPLE_COST = 10  # of a sampled row, in rows evaluated in full
_CELLS_PER_ROW = 16


class NegativeFactorError(ArithmeticError):
    """A factor of the estimate was not positive, so a chain that used the estimate is biased."""


class SubsampledDensity(LogDensity):
    """Estimates the values of `exact`, which has no latent terms, for the independence sampler."""

    @np.errstate(all="ignore")
    def __init__(self, exact: ParameterDensity, mode: OptimizationResult) -> None:
        self.factor, self._exact = exact.factor, exact
        self._center, slopes = exact.differentiate_priors(mode.z, order=1)[0]
        # In these coordinates a typical draw is at a distance of 1 from the mode.
        root = compute_inverse_root(mode.information) * (np.sqrt(exact.size) + 0.5)
        self._whitening = np.linalg.inv(root).T / slopes[:, None]
        unsampled, expanded, self.remainders = [], [], []
        for summand in self.factor.likelihood.summands:
            rows = summand.rows
            if not isinstance(jet := summand.evaluate_rows(rows, self._center, order=2), Jet):
                expanded.append(summand)  # a constant
                continue
            remainder = Remainder(summand, jet, self._center, root * slopes[:, None])
            unsampled.append(summand.select_rows(np.flatnonzero(~remainder.is_sampled)))
            if remainder.is_sampled.any():
                sampled_rows = replace(rows, weight=rows.weight * remainder.is_sampled)
                expanded.append(Summand(summand.function, sampled_rows))
                self.remainders.append(remainder)
        self._quadratic, self._unsampled = (
            SummandTotal(expanded).compute_derivatives(self._center),
            SummandTotal(unsampled),
        )
        self._sample_cost = _SAMPLE_COST * sum(x.sample_size for x in self.remainders)

    @property
    def cost(self) -> int:
        return min(self._unsampled.cost + int(self._sample_cost), self._exact.cost)

    def constrain_points(self, z: Array) -> Array:
        return self._exact.constrain_points(z)

    def compute_gradient(self, z: Array) -> tuple[Tensor, Array]:
        return self._exact.compute_gradient(z)

    @np.errstate(all="ignore")
    def compute_values(self, z: Array, seed: Any = None) -> Array:
        """Compute the log of an independent estimate at each point."""
        rng = np.random.default_rng(seed)
        working, totals = self._exact.evaluate_priors(z)
        distances = np.linalg.norm((working - self._center) @ self._whitening, axis=1)
        multiples = np.maximum(distances, 1.0) ** 3  # of the sample size, as r is cubic
        costs = self._unsampled.cost + self._sample_cost * multiples
        if (is_near := (distances < _RADIUS) & (costs < self._exact.cost)).any():
            totals[is_near] += self._estimate_likelihood(working[is_near], multiples[is_near], rng)
        if not is_near.all():
            totals[~is_near] += self._exact.compute_log_likelihoods(working[~is_near])
        return replace_overflows(totals)

    def _estimate_likelihood(
        self, working: Array, multiples: Array, rng: np.random.Generator
    ) -> Array:
        steps, (value, gradient, hessian) = working - self._center, self._quadratic
        totals = value + np.vecdot(steps, gradient + steps @ hessian / 2)
        for remainder in self.remainders:
            for block in split_blocks(len(steps), _CELLS_PER_ROW * remainder.sample_size):
                totals[block] += remainder.estimate_log_total(steps[block], multiples[block], rng)
        return totals + self._unsampled.compute_values(working)


class Remainder:
    """What each row of a summand adds to its quadratic expansion, `jet`, about `center`.

    `rates` holds each row's m, for a step of at most `root` times a unit vector. It is 0 for rows
    that are faster to evaluate in full.
    """

    def __init__(self, summand: Summand, jet: Jet, center: Array, root: Array) -> None:
        self.summand, row_count = summand, summand.rows.row_count
        eta = summand.rows.compute_predictors(center)
        self._eta = [None if x is None else np.broadcast_to(x, row_count) for x in eta]
        self._matrices = {part: summand.rows.get_matrix(part) for part in summand.rows.part_slices}
        terms = {(): jet.value} | {(a,): slope for a, slope in jet.first.items()}
        terms |= {(a, b): x / 2 if a == b else x for (a, b), x in (jet.second or {}).items()}
        self._terms = {parts: np.broadcast_to(x, row_count) for parts, x in terms.items()}

        blocks = split_blocks(row_count, _CELLS_PER_ROW)
        bounds = np.concatenate([self._compute_bounds(block, root) for block in blocks])
        min_rates = _MARGIN * bounds / _RADIUS**3 + _MIN_SAMPLE_SIZE / row_count
        self.is_sampled = min_rates < 1 / _SAMPLE_COST
        # With rates in whole multiples of a unit, one uniform draw from a table selects a row.
        unit = min_rates[self.is_sampled].mean() / 2 if self.is_sampled.any() else 1.0
        counts = np.ceil(np.where(self.is_sampled, min_rates, 0.0) / unit).astype(np.int64)
        self.rates, self.sample_size = counts * unit, counts.sum() * unit
        self._table = np.repeat(np.arange(row_count), counts)

    def compute_remainders(self, indices: Array | slice, shifts: dict[str, Array]) -> Array:
        """Compute r for the rows at `indices`, when `shifts` are added to their predictors."""
        rows = self.summand.rows
        eta = Predictors(*(x if x is None else x[indices] for x in self._eta))
        total = self.summand.function(numeric, rows.response[indices], eta.add_shifts(shifts))
        for parts, coefficient in self._terms.items():
            total = total - math.prod((shifts[part] for part in parts), start=coefficient[indices])
        return total * rows.weight[indices]

    def estimate_log_total(self, steps: Array, multiples: Array, rng: np.random.Generator) -> Array:
        """Compute the log of an unbiased estimate of exp(sum of r), for each of `steps`."""
        step_indices = np.repeat(np.arange(len(steps)), rng.poisson(self.sample_size * multiples))
        indices = self._table[rng.integers(len(self._table), size=len(step_indices))]
        shifts = {
            part: np.vecdot(self._matrices[part][indices], steps[:, columns][step_indices])
            for part, columns in self.summand.rows.part_slices.items()
        }
        rates = self.rates[indices] * multiples[step_indices]
        if not ((factors := 1 + self.compute_remainders(indices, shifts) / rates) > 0).all():
            raise NegativeFactorError
        return np.bincount(step_indices, np.log(factors), len(steps))

    def _compute_bounds(self, block: slice, root: Array) -> Array:
        """The largest |r| at the corners and sides of the box that each row's eta stays in."""
        ranges = {
            part: _RADIUS * np.linalg.norm(self._matrices[part][block] @ root[columns], axis=1)
            for part, columns in self.summand.rows.part_slices.items()
        }
        signs = np.array([x for x in itertools.product((-1, 0, 1), repeat=len(ranges)) if any(x)])
        shifts = {part: np.outer(x, ranges[part]) for part, x in zip(ranges, signs.T, strict=True)}
        is_cubic = np.max(list(ranges.values()), axis=0) < _MAX_ETA_CHANGE
        bounds = np.abs(self.compute_remainders(block, shifts)).max(axis=0)
        return np.where(is_cubic, bounds, np.inf)
