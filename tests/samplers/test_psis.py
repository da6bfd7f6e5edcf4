"""Vectorised PSIS over many rows equals ArviZ's row-by-row PSIS."""

import numpy as np
import pytest
from arviz_stats.base import array_stats

from bayescount.samplers.psis import compute_psis_loo


@pytest.mark.parametrize(("draw_count", "efficiency"), [(100, 1.0), (4000, 0.4), (4000, 1.3)])
def test_psis_loo_equals_arviz(draw_count, efficiency):
    rng = np.random.default_rng(0)
    scales = np.geomspace(1e-4, 20, 30)[:, None]
    log_likelihood = -3 - scales * rng.normal(rng.normal(size=(30, 1)), size=(30, draw_count)) ** 2
    log_likelihood[:, 1::7] = log_likelihood[:, :-1:7]  # ties, as after rejected proposals
    expected = array_stats.loo(log_likelihood[:, None], r_eff=efficiency)
    np.testing.assert_allclose(compute_psis_loo(log_likelihood, efficiency), expected, atol=1e-7)


def test_constant_log_likelihood_has_zero_pareto_k():
    np.testing.assert_allclose(compute_psis_loo(np.full((1, 1000), -2.0), 1.0)[:, 0], [-2, 0, 0])
