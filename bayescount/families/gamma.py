"""Ratios of gamma functions, for the families that mix over a gamma or beta distribution."""

import numpy as np

from bayescount.arrays import Namespace, Tensor


def log_rising_excess(xp: Namespace, y: Tensor, log_a: Tensor) -> Tensor:
    """log(a (a + 1) ... (a + y - 1) / a^y), which tends to 0 as a grows."""

    def compute_with_gammaln() -> Tensor:
        # The first factor is cancelled analytically, so a may underflow.
        clipped, count = xp.clip(log_a, -np.inf, 10.0), xp.clip(y, 1.0, np.inf)
        a = xp.exp(clipped)
        return xp.gammaln(a + count) - xp.gammaln(a + 1) - (count - 1) * clipped

    def compute_with_stirling() -> Tensor:
        clipped = xp.clip(log_a, 6.0, 120.0)  # at the upper limit, the result is 0 for any count
        a, inverse = xp.exp(clipped), xp.exp(-clipped)
        return (y + a - 0.5) * xp.log1p(y * inverse) - y + (1 / (y + a) - inverse) / 12

    # At a = exp(8) the gammaln difference has lost four digits, and Stirling's next term is 1e-13.
    return xp.branch(log_a > 8.0, compute_with_stirling, compute_with_gammaln)
