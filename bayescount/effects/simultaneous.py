"""The distribution of the maximum absolute value of correlated t statistics.

Under the null hypothesis the statistics are projections of one vector, whose direction is uniform
and whose squared length has a chi-squared or F distribution. So the length is integrated exactly
and the direction over fixed quasi-random points, which makes the result deterministic.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from bayescount.arrays import Array
from bayescount.arrays.blocks import split_blocks

_DIRECTION_COUNT = 2**16
_BIN_COUNT = 1000


@dataclass(frozen=True, eq=False)
class MaxTDistribution:
    """The distribution of max |T| over `statistic_count` t statistics on `df` df."""

    max_projections: Array  # (bins,): mean of a unit vector's largest absolute projection
    bin_probabilities: Array  # (bins,): fraction of the directions in each bin
    rank: int
    statistic_count: int
    df: float

    @classmethod
    def from_slopes(cls, slopes: Array, rank: int, df: float) -> Self:
        """Build it for estimates with covariance `slopes.T @ slopes`, of rank at most `rank`."""
        from scipy.stats import qmc

        _, singular_values, axes = np.linalg.svd(slopes / np.linalg.norm(slopes, axis=0), False)
        loadings = (singular_values[:, None] * axes)[:rank]
        uniform = qmc.Sobol(len(loadings), rng=0).random(_DIRECTION_COUNT)
        directions = special.ndtri(np.clip(uniform, 1e-12, None))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        blocks = split_blocks(_DIRECTION_COUNT, slopes.shape[1])
        projections = np.concatenate([np.abs(directions[b] @ loadings).max(axis=1) for b in blocks])
        _, bin_indices, bin_counts = np.unique(
            np.round(projections * _BIN_COUNT), return_inverse=True, return_counts=True
        )
        max_projections = np.bincount(bin_indices, projections) / bin_counts
        return cls(
            max_projections, bin_counts / _DIRECTION_COUNT, len(loadings), slopes.shape[1], df
        )

    def compute_p_value(self, statistic: Array) -> Array:
        """Compute P(max |T| > |statistic|) for each element of `statistic`."""
        squared = (np.asarray(statistic)[..., None] / self.max_projections) ** 2
        if np.isinf(self.df):
            tail_probabilities = special.chdtrc(self.rank, squared)
        else:
            tail_probabilities = special.fdtrc(self.rank, self.df, squared / self.rank)
        # Far in the tail few directions matter; the exact value is always within these bounds.
        unadjusted = 2 * special.stdtr(self.df, -np.abs(statistic))
        return np.clip(
            tail_probabilities @ self.bin_probabilities,
            unadjusted,
            np.minimum(self.statistic_count * unadjusted, 1.0),
        )

    def compute_critical_value(self, ci_prob: float) -> float:
        """Solve P(max |T| <= t) = `ci_prob` for t."""
        from scipy.optimize import brentq

        bonferroni_bound = -special.stdtrit(self.df, (1 - ci_prob) / (2 * self.statistic_count))
        return brentq(lambda t: self.compute_p_value(t) - (1 - ci_prob), 0.0, bonferroni_bound + 1)
