"""The influence of each row on a fit."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayescount.arrays import Array
from bayescount.errors import ArgumentError
from bayescount.estimates.base import Estimate
from bayescount.estimates.mode import Mode
from bayescount.results.deviance import estimate_scale
from bayescount.results.pointwise import compute_pointwise_loo
from bayescount.results.scores import RowScores, require_independent_rows


def compute_influence(estimate: Estimate) -> pd.DataFrame:
    """Compute leverage and Cook's distance at a mode, or Pareto k for a posterior."""
    if estimate.method not in _MEASURES:
        raise ArgumentError("No row has any influence on prior draws. Use Model.fit.")
    return pd.DataFrame(_MEASURES[estimate.method](estimate), estimate.model.index)


def _compute_one_step_influence(mode: Mode) -> dict[str, Array]:
    """Each row's fraction of the information, and the length of a Newton step without the row.

    For a GLM, whose theta is fixed, these are the usual hat values and Cook's distances.
    """
    model = mode.model
    require_independent_rows(model, "Leverage", "Use the default posterior, which gives Pareto k.")
    scores = RowScores.from_coefficients(model, mode.center)
    part_count = 1 if model.is_glm else len(model.family.parts)
    if mode.method == "map":  # the priors hold some of the information too
        parts = model.rows.part_slices.items()
        slopes = np.stack([model.rows.get_matrix(p) @ mode.optimum.root[x] for p, x in parts], 1)
    else:
        slopes = scores.eta_slopes
    covariance = slopes[:, :part_count] @ slopes[:, :part_count].mT  # (rows, parts, parts)
    hat = scores.information[:part_count, :part_count].T @ covariance
    complement = np.eye(part_count) - hat
    is_singular = np.abs(np.linalg.det(complement)) < 1e-9  # no other row determines a coefficient
    complement[is_singular] = np.eye(part_count)
    steps = np.linalg.solve(complement, scores.slopes[:part_count].T[..., None])
    distances = (steps.mT @ covariance @ steps).ravel() / (model.nobs - model.df_resid)
    distances /= estimate_scale(model, mode.center)
    distances[is_singular] = np.nan
    return {"leverage": np.trace(hat, axis1=1, axis2=2), "cooks_distance": distances}


_MEASURES: dict[str, Callable[[Any], dict[str, Array]]] = {
    "mle": _compute_one_step_influence,
    "map": _compute_one_step_influence,
    "posterior": lambda draws: {"pareto_k": compute_pointwise_loo(draws)[1]},
}
