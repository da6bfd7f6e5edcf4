"""Comparison of cross-validation results whose pointwise entries have frequency weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayescount.arrays import Array


def compute_standard_error_of_sum(values: Array, frequency: Array) -> float:
    """Compute sqrt(n var(values)), where each value occurs `frequency` times, n in total."""
    observation_count = float(frequency.sum())
    sum_of_squares = frequency @ (values - np.average(values, weights=frequency)) ** 2
    return (
        float(np.sqrt(observation_count * sum_of_squares / (observation_count - 1)))
        if observation_count > 1
        else 0.0
    )


def reweight_comparison(table: pd.DataFrame, results: Mapping[str, Any]) -> pd.DataFrame:
    """Recompute the columns of ArviZ's `compare` that take each entry to be one observation."""
    frequency = results[table.index[0]].elpd_i["frequency"].to_numpy()
    pointwise = np.array([results[name].elpd_i for name in table.index])  # (models, entries)
    differences = pointwise - pointwise[0]
    elpd_diff = differences @ frequency
    dse = np.array([compute_standard_error_of_sum(row, frequency) for row in differences])
    with np.errstate(divide="ignore", invalid="ignore"):
        p_worse = special.ndtr(-elpd_diff / dse)
    return table.assign(
        elpd_diff=elpd_diff,
        dse=dse,
        p_worse=p_worse,
        diag_diff=np.where((elpd_diff != 0) & (np.abs(elpd_diff) < 4), "|elpd_diff| < 4", ""),
        weight=_compute_stacking_weights(pointwise, frequency),
    )


def _compute_stacking_weights(pointwise: Array, frequency: Array) -> Array:
    """Maximise sum_i frequency[i] log(sum_m w[m] exp(pointwise[m, i])) over the simplex."""
    from scipy import optimize

    densities = np.exp(pointwise - pointwise.max(axis=0))
    # The optimiser's tolerance is absolute, so the objective is scaled to a range of about 1.
    scaled_frequency = frequency / max(-(frequency @ np.log(densities.mean(axis=0))), 1.0)

    def compute_loss(weights: Array) -> tuple[float, Array]:
        mixture = weights @ densities + 1e-300
        return -scaled_frequency @ np.log(mixture), -densities @ (scaled_frequency / mixture)

    model_count = len(pointwise)
    return optimize.minimize(
        compute_loss,
        np.full(model_count, 1 / model_count),
        jac=True,
        bounds=[(0, 1)] * model_count,
        constraints=optimize.LinearConstraint(np.ones(model_count), 1, 1),
        tol=1e-12,
    ).x
