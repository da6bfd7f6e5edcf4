"""Deviances and Pearson's statistic."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayescount.arrays import Array, numeric
from bayescount.arrays.jet import Jet
from bayescount.arrays.newton import maximize, maximize_batch
from bayescount.density.likelihood import Likelihood
from bayescount.families import Family, Predictors
from bayescount.results.tails import flatten_predictors, select_predictors
from bayescount.specification import Specification
from bayescount.terms.linear import estimate_intercept


def compute_unit_deviances(family: Family, y: Array, eta: Predictors) -> Array:
    """Compute twice each count's saturated log-likelihood less that at `eta`, at the same theta."""
    with np.errstate(divide="ignore"):
        main = np.broadcast_to(family.link.apply(y / eta.trials), eta.main.shape)
    # A count of 0, or all successes, is certain in the limit. Others are best with no zero part.
    is_limit = np.isinf(main)
    best = eta._replace(
        main=np.where(is_limit, 0.0, main), zero=None if eta.zero is None else -40.0
    )
    if family.is_glm:
        saturated = np.where(is_limit, 0.0, family.log_kernel(numeric, y, best))
    else:
        saturated = np.where(is_limit, -family.log_free(numeric, y, eta), 0.0)
        cells = select_predictors(flatten_predictors(best), ~is_limit.ravel())
        saturated[~is_limit] = _maximize_kernels(
            family, np.broadcast_to(y, main.shape)[~is_limit], cells
        )
    return 2 * np.maximum(saturated - family.log_kernel(numeric, y, eta), 0.0)


def _maximize_kernels(family: Family, y: Array, eta: Predictors) -> Array:
    """The highest `log_kernel` of each count over `main`, starting from `eta`."""

    def evaluate_points(z: Array, active: Array) -> tuple[Array, Callable[[], tuple[Array, Array]]]:
        main = Jet.create_variable("main", z[:, 0], order=2)
        jet = family.log_kernel(
            numeric, y[active], select_predictors(eta, active)._replace(main=main)
        )
        slopes, curvatures = jet.first["main"], np.abs(jet.second["main", "main"])
        steps = slopes / np.maximum(curvatures, np.abs(slopes) + 1e-300)  # of at most 1
        return jet.value, lambda: (slopes[:, None], steps[:, None])

    # 40 steps reach a limit such as a mean of 0.
    return maximize_batch(evaluate_points, eta.main[:, None], 1e-12, max_step_count=40)[1]


def _sum_deviances(model: Specification, eta: Predictors) -> float:
    return float(model.frequency @ compute_unit_deviances(model.family, model.y, eta))


def compute_pearson_statistic(model: Specification, coefficients: Array) -> float:
    """Sum the squared Pearson residuals."""
    eta, family = model.rows.compute_predictors(coefficients), model.family
    variance = np.maximum(family.variance(eta), 1e-300)
    return float(model.frequency @ ((model.y - family.mean(eta)) ** 2 / variance))


def estimate_scale(model: Specification, coefficients: Array) -> float:
    """Estimate the factor on a quasi family's variance. For any other family it is 1."""
    is_quasi = bool(model.family.full_likelihood_family)
    return compute_pearson_statistic(model, coefficients) / model.df_resid if is_quasi else 1.0


def compute_deviance(model: Specification, coefficients: Array) -> float:
    """Compute the deviance at these coefficients."""
    return _sum_deviances(model, model.rows.compute_predictors(coefficients))


def compute_null_deviance(model: Specification, coefficients: Array) -> float:
    """Compute the deviance with the intercept and offsets alone, as R's `glm` defines it."""
    eta, intercept = model.rows.compute_predictors(coefficients), np.zeros(1)
    offsets = {"main": model.rows.offsets.get("main", np.zeros(len(model.y)))}
    if "Intercept" in model.layout.names["main"]:
        if eta.dispersion is not None:
            offsets["dispersion"] = np.broadcast_to(eta.dispersion, len(model.y))
        rows = replace(
            model.rows,
            part_slices={part: slice(0, int(part == "main")) for part in offsets},
            matrices={part: np.ones((len(model.y), int(part == "main"))) for part in offsets},
            offsets=offsets,
        )
        start = np.array([estimate_intercept(model.family, rows)])
        intercept = maximize(Likelihood(model.family, rows).compute_derivatives, start).z
    return _sum_deviances(model, eta._replace(main=offsets["main"] + intercept))
