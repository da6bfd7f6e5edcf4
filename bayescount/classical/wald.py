"""Sandwich standard errors, and the Hauck-Donner diagnostic for Wald tests."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayescount.arrays import Array, numeric
from bayescount.classical.validation import SANDWICH_LABEL
from bayescount.density.likelihood import RowDerivatives, build_jets
from bayescount.errors import ArgumentError, DataError, DataWarning, emit_warning
from bayescount.estimates.mode import Mode
from bayescount.formula.columns import get_missing_mask, select_columns
from bayescount.model.fitting import emit_fit_warnings
from bayescount.progress import show_progress, start_stage
from bayescount.results import Fit
from bayescount.results.fit import require_mle
from bayescount.results.scores import RowScores, require_independent_rows
from bayescount.specification import Specification
from bayescount.specification.agreement import select_model_rows

_MIN_RELIABLE_CLUSTERS = 20
_SIMULATED_RESPONSE_COUNT = 100_000
_MAX_ETA_STEP = 0.01  # largest change of any row's linear predictor in a finite difference


def robust(fit: Fit, cluster: str | None = None, *, data: Any = None) -> Fit:
    """Return the fit with sandwich standard errors, which `summary` and `predict` then use.

    They are valid when only the variance is misspecified (HC0) or, with `cluster`, when rows
    of one cluster are also dependent (HC0 times G / (G - 1), for G clusters). Tests are normal.

    Parameters
    ----------
    fit : Fit
        A maximum-likelihood fit.
    cluster : str, optional
        The column that names each row's cluster.
    data : DataFrame, optional
        The fit's rows with that column, for a fit that was saved without it.

    Examples
    --------
    >>> fit = bc.Model("Days ~ Eth", bc.datasets.load("quine"), "poisson").fit("mle")
    >>> [f.summary()["se"].round(2).tolist() for f in (fit, bc.classical.robust(fit))]
    [[0.03, 0.04], [0.1, 0.16]]
    """
    mode, model = require_mle(fit, "robust"), fit._specification
    hint = "Name a grouping column in cluster= instead, and write a curve as ns(x, df=4)."
    require_independent_rows(model, "A sandwich covariance", hint)
    if fit.df_resid < 1:
        raise ArgumentError("Robust errors need more observations than the model has parameters.")
    contributions = RowScores.from_coefficients(model, mode.center)
    scores = np.einsum("pi,ipa->ia", contributions.slopes, contributions.eta_slopes)
    if cluster is None:
        scores, error_label = scores * np.sqrt(model.frequency)[:, None], f"{SANDWICH_LABEL}, HC0"
    else:
        cluster_codes = _read_cluster_codes(
            select_model_rows(model, data), cluster, len(model.parameters)
        )
        scores = (
            pd.DataFrame(scores * model.frequency[:, None]).groupby(cluster_codes).sum().to_numpy()
        )
        scores = scores * np.sqrt(len(scores) / (len(scores) - 1))
        error_label = f"{SANDWICH_LABEL}, for {len(scores)} clusters of {cluster}"
    # Rows of zeros keep the root square where there are fewer clusters than parameters.
    score_root = np.linalg.qr(np.vstack([scores, np.zeros((scores.shape[1],) * 2)]), mode="r")
    optimum = mode.optimum._replace(root=contributions.root @ score_root.T)
    return emit_fit_warnings(
        replace(fit, _estimate=Mode(model, "mle", optimum, covariance_label=error_label))
    )


def _read_cluster_codes(frame: pd.DataFrame, name: str, parameter_count: int) -> Array:
    if not isinstance(name, str):
        raise ArgumentError(
            f"cluster= takes the name of one column, not a {type(name).__name__}. Add the values "
            "to the data frame, and pass their name."
        )
    column = select_columns(frame, [name])
    if (is_missing := get_missing_mask(column)[name].to_numpy()).any():
        raise DataError(
            f"The cluster column {name!r} has {is_missing.sum()} missing values, first in row "
            f"{frame.index[is_missing.argmax()]}. Impute them, or fit without those rows."
        )
    codes, levels = pd.factorize(column[name])
    if len(levels) < 2:
        raise DataError(f"The cluster column {name!r} has one value. Clustering needs many.")
    if len(levels) < max(_MIN_RELIABLE_CLUSTERS, parameter_count + 1):
        emit_warning(
            f"With only {len(levels)} clusters of {name!r} for {parameter_count} parameters, these "
            f"errors are likely to be too small. Consider a group effect, (1 | {name}).",
            DataWarning,
        )
    return codes


def hauck_donner(fit: Fit) -> pd.DataFrame:
    """Flag the Wald statistics that would decrease if the estimate moved further from 0.

    There the standard error grows faster than the estimate, and the p-value is too large (Hauck
    and Donner, 1977; the criterion is Yee's, 2022). Use `drop1` and `profile_intervals` instead.
    Outside the GLMs, the expected information for the slope is simulated, from a fixed seed.

    Returns
    -------
    DataFrame
        Indexed as `summary`, without theta: the model-based Wald `statistic`, its `slope` in the
        coefficient, and `hauck_donner`, true where that is negative or the estimate is infinite.

    Examples
    --------
    >>> data = pd.DataFrame({"x": [0, 1], "y": [25, 99], "n": 100})
    >>> fit = bc.Model("y ~ x", data, "binomial", trials="n").fit("mle")
    >>> bc.classical.hauck_donner(fit)["hauck_donner"].tolist()
    [False, True]
    """
    mode, model = require_mle(fit, "hauck_donner"), fit._specification
    estimate = mode.center
    require_independent_rows(
        model, "The Hauck-Donner check", "Use drop1, which is free of the effect."
    )
    max_abs_slopes = np.concatenate(
        [np.abs(model.rows.get_matrix(part)).max(axis=0) for part in model.layout.part_slices]
    )
    tested_indices = np.flatnonzero(~model.layout.is_scalar)

    compute_standard_errors = _make_standard_error_function(model, estimate)
    log_se_slopes = []  # d log(se) / d coefficient, which stays smooth at a boundary
    with show_progress():
        advance = start_stage("Differentiating", len(tested_indices))
        for j in tested_indices:
            shift = _MAX_ETA_STEP / max_abs_slopes[j] * (np.arange(len(estimate)) == j)
            ratio = (
                compute_standard_errors(estimate + shift)[j]
                / compute_standard_errors(estimate - shift)[j]
            )
            log_se_slopes.append(np.log(ratio) / (2 * shift[j]))
            advance(1)
    root = RowScores.from_coefficients(model, estimate).root[tested_indices]
    se = np.linalg.norm(root, axis=1) * np.sqrt(fit.scale)
    slope = (1 - estimate[tested_indices] * np.array(log_se_slopes)) / se
    # Coefficients that diverge jointly have the effect, although no single slope is negative.
    is_flagged = (slope < 0) | (
        bool(mode.optimum.boundaries) & (se > 1e3 * mode.optimum.unit[tested_indices])
    )
    columns = {
        "statistic": estimate[tested_indices] / se,
        "slope": slope,
        "hauck_donner": is_flagged,
    }
    return pd.DataFrame(columns, model.parameters[tested_indices])


def _make_standard_error_function(
    model: Specification, estimate: Array
) -> Callable[[Array], Array]:
    """Return a function from coefficients near `estimate` to expected-information errors.

    The observed information is unsuitable: away from the estimate it also measures lack of fit.
    """
    family, at_estimate = model.family, RowScores.from_coefficients(model, estimate)
    if model.is_glm:
        return lambda coefficients: np.linalg.norm(
            RowScores.from_coefficients(model, coefficients).root, axis=1
        )
    # One set of simulated responses, reweighted, keeps the expectation smooth in the coefficients.
    tiled_estimate = np.tile(estimate, (math.ceil(_SIMULATED_RESPONSE_COUNT / len(model.y)), 1))
    y = 1.0 * family.sample(np.random.default_rng(0), model.rows.compute_predictors(tiled_estimate))
    log_pmf = family.logpmf(numeric, y, model.rows.compute_predictors(estimate))

    def compute_standard_errors(coefficients: Array) -> Array:
        jet = family.logpmf(
            numeric, y, build_jets(model.rows.compute_predictors(coefficients), order=2)
        )
        importance_weights = np.exp(jet.value - log_pmf)
        information = RowDerivatives.from_jet(jet, family.parts).information * importance_weights
        return np.linalg.norm(
            replace(at_estimate, information=information.mean(axis=2)).root, axis=1
        )

    return compute_standard_errors
