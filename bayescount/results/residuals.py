"""The residual of each row."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayescount.arrays import Array
from bayescount.data.row_batch import RowBatch
from bayescount.data.row_source import RowSource
from bayescount.errors import ArgumentError, require_choice
from bayescount.estimates.base import Estimate
from bayescount.families import Family, Predictors
from bayescount.results.deviance import compute_unit_deviances
from bayescount.results.simulation import create_generator
from bayescount.results.tails import compute_log_tails
from bayescount.specification import Specification

# Parameters per observation. Residuals at the estimate have a variance of about 1 less this ratio.
_MAX_MEAN_LEVERAGE = 0.05


def compute_residuals(estimate: Estimate, kind: str, random_seed: Any) -> pd.Series:
    """Compute the residuals at a mode. Draws give the median, or the predictive quantile."""
    require_choice("kind of residual", kind, [*_RESIDUAL_FUNCTIONS, "quantile"])
    model = estimate.model
    if kind == "quantile":
        values, _ = compute_quantile_residuals(estimate, create_generator(random_seed))
    else:
        points = estimate.predictive_points if kind == "response" else _thin_points(estimate)
        function = _RESIDUAL_FUNCTIONS[kind]
        family = model.family
        values = _map_rows(model, points, lambda y, eta: np.median(function(family, y, eta), 0))
    return pd.Series(values, model.index, name=kind)


def _map_rows(
    model: Specification, points: Array, reduce: Callable[[Array, Predictors], Array]
) -> Array:
    def reduce_batch(rows: RowBatch) -> Array:
        return reduce(rows.response, rows.compute_predictors(points))

    return RowSource(model.rows).map_unique_rows(reduce_batch, len(points), "Finding residuals")


def _thin_points(estimate: Estimate) -> Array:
    """Evenly spaced draws for the costly kinds: the more rows, the less a draw moves each."""
    points = estimate.predictive_points
    count = min(len(points), int(np.clip(500_000 / len(estimate.model.y), 20, 1000)))
    return points[np.linspace(0, len(points) - 1, count).astype(int)]


def compute_quantile_residuals(
    estimate: Estimate, rng: np.random.Generator
) -> tuple[Array, Array | None]:
    """Compute randomised quantile residuals, and return the single draw behind them, if any.

    An estimate that rests on few rows, as a group's effect does, is closer to them than the true
    value, which shrinks their residuals. One draw given the data has the same joint distribution
    with the data as the true value, so residuals at that draw are independent standard normals.
    """
    model = estimate.model
    if model.family.full_likelihood_family:
        raise ArgumentError(
            f"Quantile residuals need a distribution, but a {model.family.name} model has only a "
            "mean and a variance. Use kind='pearson', or "
            f"family={model.family.full_likelihood_family!r}."
        )

    def average_tails(y: Array, eta: Predictors) -> Array:
        log_tails = compute_log_tails(model.family, y, eta)
        return np.logaddexp.reduce(log_tails, axis=1) - np.log(len(eta.main))

    uniforms = rng.uniform(1e-16, 1.0, len(model.y))
    needs_draw = model.layout.latent_terms or model.layout.size > _MAX_MEAN_LEVERAGE * model.nobs
    draw = estimate.sample_point(rng) if needs_draw and estimate.method != "prior" else None
    points = _thin_points(estimate) if draw is None else draw[None]
    below, at, above = _map_rows(model, points, average_tails)
    # Working from the nearer end keeps a gross outlier's residual finite.
    lower = np.logaddexp(below, at + np.log(uniforms))
    upper = np.logaddexp(above, at + np.log1p(-uniforms))
    return np.where(lower < upper, 1, -1) * special.ndtri_exp(np.minimum(lower, upper)), draw


def _compute_response(family: Family, y: Array, eta: Predictors) -> Array:
    return y - family.mean(eta)


def _compute_pearson(family: Family, y: Array, eta: Predictors) -> Array:
    return _compute_response(family, y, eta) / np.sqrt(np.maximum(family.variance(eta), 1e-300))


def _compute_deviance(family: Family, y: Array, eta: Predictors) -> Array:
    return np.sign(_compute_response(family, y, eta)) * np.sqrt(
        compute_unit_deviances(family, y, eta)
    )


_RESIDUAL_FUNCTIONS = {
    "response": _compute_response,
    "pearson": _compute_pearson,
    "deviance": _compute_deviance,
}
