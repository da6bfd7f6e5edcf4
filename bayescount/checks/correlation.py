"""Correlations of score residuals between pairs of units, and their null distributions.

Before projection the scores are independent, so a sum over pairs has mean 0 and cumulants in closed
form. Normal replicates, each evaluated before and after projection, give the change in its mean and
variance. Most of their simulation error cancels in that comparison.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayescount.arrays import Array
from bayescount.checks.score_residuals import ScoreResiduals
from bayescount.checks.structure import Statistic

_MIN_RESIDUAL_FRACTION = 1e-3  # of the variance of the units' totals; with less, they are fitted
_UNITS_PER_COEFFICIENT = 200


class Units(NamedTuple):
    """Sets of rows, such as times or clusters, and the cumulants of their weighted totals."""

    matrix: sparse.csr_array  # (units, rows): the weight of each row's total in its unit
    variance: Array
    third_cumulant: Array

    @classmethod
    def from_indices(cls, residuals: ScoreResiduals, indices: Array, count: int) -> "Units":
        """Weight a unit of information W by (W + mean W)^-1/2, so that no large unit dominates."""
        frequency = residuals.model.frequency
        variance = np.bincount(indices, frequency * residuals.variance, count)
        third_cumulant = np.bincount(indices, frequency * residuals.third_cumulant, count)
        information = np.bincount(indices, frequency * residuals.information, count)
        weights = (information + information[information > 0].mean()) ** -0.5
        entries = weights[indices], (indices, np.arange(len(indices)))
        matrix = sparse.csr_array(entries, (count, len(indices)))
        return cls(matrix, variance * weights**2, third_cumulant * weights**3)


class PairSums(NamedTuple):
    """Sums over pairs, each of which becomes a correlation on division by `scale` and a norm."""

    # From row totals (replicates, rows) and whether they are simulated, to the sums
    # (sums, replicates) and the norm (replicates,), whose expectation before projection is 1.
    evaluate: Callable[[Array, bool], tuple[Array, Array]]
    scale: Array
    variance: Array
    third_cumulant: Array


def compute_neighbor_correlations(
    residuals: ScoreResiduals, units: Units, adjacencies: Sequence[sparse.csr_array]
) -> list[Statistic | None]:
    """Compute Moran's I of the units' totals z, z' A z / z' z rescaled, for each matrix A.

    Each A is symmetric, with a zero diagonal.
    """
    variance, third = units.variance, units.third_cumulant
    is_used = 1.0 * (variance > 0)

    def evaluate_sums(totals: Array, _: bool) -> tuple[Array, Array]:
        z = units.matrix @ totals.T
        sums = np.array([np.einsum("ur,ur->r", z, matrix @ z) for matrix in adjacencies])
        return sums, np.einsum("ur,ur->r", z, z) / variance.sum()

    def compute_moments(matrix: sparse.csr_array) -> tuple[float, float, float]:
        weighted = matrix @ sparse.diags_array(variance)
        triangle_sum = ((weighted @ weighted) * weighted.T).sum()
        return (
            is_used @ (matrix @ is_used) * variance.sum() / is_used.sum(),
            2 * variance @ (matrix.power(2) @ variance),
            4 * third @ (matrix.power(3) @ third) + 8 * triangle_sum,
        )

    moments = np.array(list(map(compute_moments, adjacencies))).T
    return _build_statistics(residuals, units, PairSums(evaluate_sums, *moments))


def compute_cluster_correlation(residuals: ScoreResiduals, units: Units) -> Statistic | None:
    """Compute the correlation between two observations of one unit."""
    frequency, variance = residuals.model.frequency, residuals.variance

    def sum_powers(values: Array, power: int) -> Array:
        """Sum `values` over each unit's observations, times that power of the unit's weight."""
        return units.matrix.power(power) @ (frequency * values)

    squared_weights = units.matrix.power(2).sum(axis=0)

    def evaluate_sums(totals: Array, is_simulated: bool) -> tuple[Array, Array]:
        # The observations of a real row are equal, and those of a simulated row are not.
        squares = totals**2 / frequency + is_simulated * variance * (frequency - 1)
        diagonal = squares @ squared_weights
        sums = ((units.matrix @ totals.T) ** 2).sum(axis=0) - diagonal
        return sums[None], diagonal / units.variance.sum()

    first, second, third = units.variance, sum_powers(variance**2, 4), sum_powers(variance**3, 6)
    pair_cumulants = units.third_cumulant**2 - sum_powers(residuals.third_cumulant**2, 6)
    moments = [
        sum_powers(np.sqrt(variance), 1) ** 2 - first,
        2 * (first**2 - second),
        4 * pair_cumulants + 8 * (first**3 - 3 * first * second + 2 * third),
    ]
    sums = PairSums(evaluate_sums, *np.sum(moments, axis=1, keepdims=True))
    return _build_statistics(residuals, units, sums)[0]


@np.errstate(all="ignore")
def _build_statistics(
    residuals: ScoreResiduals, units: Units, sums: PairSums
) -> list[Statistic | None]:
    """A statistic is None if it has no pairs, or if the model fits the total of every unit."""
    before_blocks, after_blocks, unit_squares = [], [], np.zeros(2)
    # Where the projection changes the statistic little, nearly all the simulation error cancels.
    is_change_small = len(units.variance) > _UNITS_PER_COEFFICIENT * residuals.model.layout.size
    for totals, projected in residuals.iter_replicates(min_count=8 if is_change_small else 64):
        before_blocks.append(sums.evaluate(totals, True)[0])
        after_blocks.append(np.divide(*sums.evaluate(projected, True)))
        unit_squares += [((units.matrix @ x[0]) ** 2).sum() for x in (totals, projected)]
    before, after = np.hstack(before_blocks), np.hstack(after_blocks)
    totals = (residuals.model.frequency * residuals.values)[None]
    observed = np.divide(*sums.evaluate(totals, False))[:, 0]
    ratios = after.var(axis=1) / before.var(axis=1)
    columns = np.array(
        [
            observed / sums.scale,
            (after - before).mean(axis=1) / sums.scale,
            np.sqrt(sums.variance * ratios) / sums.scale,
            # As for a chi-squared, the skewness grows when degrees of freedom are lost.
            sums.third_cumulant / sums.variance**1.5 / np.sqrt(np.minimum(ratios, 1.0)),
        ]
    )
    is_testable = np.isfinite(columns).all(axis=0) & (sums.variance > 1e-9)
    is_testable &= (columns[2] > 1e-9) & (
        unit_squares[1] > _MIN_RESIDUAL_FRACTION * unit_squares[0]
    )
    return [
        Statistic(*x) if y else None for x, y in zip(columns.T.tolist(), is_testable, strict=True)
    ]
