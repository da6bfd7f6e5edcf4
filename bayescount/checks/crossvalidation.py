"""Cross-validation: leave-one-out by importance sampling, and k-fold by refitting."""

import functools
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayescount.arrays import Array
from bayescount.checks.weighted_comparison import compute_standard_error_of_sum
from bayescount.errors import (
    ArgumentError,
    ConvergenceWarning,
    DataError,
    emit_warning,
    format_items,
    require_integer,
)
from bayescount.export.variables import OBSERVATION
from bayescount.formula.columns import get_missing_mask, select_columns
from bayescount.model.fitting import fit_posterior
from bayescount.progress import iter_with_progress, show_progress
from bayescount.results import Fit
from bayescount.results.fit import require_posterior
from bayescount.results.pointwise import compute_log_likelihoods, compute_pointwise_loo
from bayescount.results.simulation import create_generator
from bayescount.samplers.psis import MAX_K
from bayescount.specification import Specification
from bayescount.specification.agreement import select_model_rows

_MAX_DEFAULT_REFITS = 10  # applies when `refit` is None
_MAX_REFIT_ROW_TOTAL = 100_000  # limit on refits times rows, when `refit` is None
_TIME_TYPES = ("integer", "floating", "datetime64", "datetime", "date", "period")


def loo(fit: Fit, *, refit: bool | None = None) -> Any:
    """Estimate how well the model predicts each observation from all the others.

    This is PSIS-LOO (Vehtari, Gelman and Gabry, 2017), equal to ArviZ's, on blocks of rows so
    that no array of draws by rows is held. A row with a frequency is left out one copy at a time.
    A row that has a latent effect of its own, and a Pareto k above 0.5, has that integrated out.

    Parameters
    ----------
    fit : Fit
        A posterior.
    refit : bool, optional
        Whether to refit the model without each row whose Pareto k is too high for importance
        sampling; its k is then reported as 0. By default that is done for up to 10 such rows, and
        fewer on data of over 10,000. Draws given to `with_draws` are never refitted.

    Returns
    -------
    ELPDData
        ArviZ's result: `elpd`, `se` and `p`, and `elpd_i` and `pareto_k` by observation.
        Where frequencies add up to over 10 million they are by row, with a `frequency` coordinate.

    Examples
    --------
    >>> fit = bc.Model("Days ~ Eth", bc.datasets.load("quine"), "negbinomial").fit(random_seed=1)
    >>> round(bc.checks.loo(fit).elpd)
    -556
    """
    import xarray as xr
    from arviz_stats import ELPDDataLOO

    posterior, model = require_posterior(fit, "LOO"), fit._specification
    good_k = min(1 - 1 / np.log10(len(posterior.points)), MAX_K)
    with show_progress():
        elpd, pareto_k, p = compute_pointwise_loo(posterior)
        in_sample_lpd, high_k_indices = elpd + p, np.flatnonzero(pareto_k > good_k)
        unique_indices, inverse_indices = model.rows.select_rows(high_k_indices).find_unique_rows()
        if refit is None:
            max_refits = min(_MAX_DEFAULT_REFITS, _MAX_REFIT_ROW_TOTAL // len(model.y))
            refit = len(unique_indices) <= max_refits and fit.sampler != "pymc"
        if refit and len(unique_indices):
            masks = np.arange(len(model.y)) == high_k_indices[unique_indices, None]
            exact_elpd = np.concatenate(
                _compute_holdout_elpd(fit, masks, masks, create_generator(fit.random_seed))
            )
            elpd[high_k_indices], pareto_k[high_k_indices] = exact_elpd[inverse_indices], 0.0
    if (is_unreliable := pareto_k > good_k).any():
        emit_warning(
            f"LOO is unreliable for the {fit.family} fit: {model.frequency[is_unreliable].sum()} "
            f"of {fit.nobs} observations have Pareto k above {good_k:.2f} (rows "
            f"{format_items(model.index[is_unreliable].tolist())}). These observations are "
            "influential, which often indicates overdispersion. For a fit from model.fit(), use "
            "loo(fit, refit=True) or kfold(fit).",
            ConvergenceWarning,
        )
    row_indices, counts = _list_entries(model)
    fields = _build_result_fields(fit, elpd[row_indices], counts, model.frequency @ in_sample_lpd)
    pointwise_k = xr.DataArray(pareto_k[row_indices], fields["elpd_i"].coords, name="pareto_k")
    result = ELPDDataLOO(
        **fields, warning=bool(is_unreliable.any()), good_k=good_k, pareto_k=pointwise_k
    )
    result.fit = fit  # so that `compare` can check that the rows agree
    return result


def kfold(
    fit: Fit,
    k: int = 10,
    by: str | None = None,
    *,
    time: str | None = None,
    future: bool = False,
    data: Any = None,
    random_seed: Any = 0,
) -> Any:
    """Cross-validate by refitting the model without each of `k` folds in turn.

    Parameters
    ----------
    fit : Fit
        A posterior.
    k : int
        The number of folds.
    by : str, optional
        A column whose groups are left out whole, to evaluate predictions for new groups.
    time : str, optional
        A column of numbers or dates. Each fold is then a block of consecutive times.
    future : bool
        Whether each block of `time` is forecast from the earlier ones alone. There are then
        `k` + 1 blocks, and the first is not scored.
    data : DataFrame, optional
        Where to find `by` or `time` for a loaded fit, which keeps only the model's columns.
    random_seed : int
        For the folds and the refits. It is fixed, so that fits of the same rows share their folds.

    Returns
    -------
    ELPDData
        ArviZ's result, which `compare` takes in place of a fit.

    Examples
    --------
    >>> fit = bc.Model("Days ~ Eth", bc.datasets.load("quine"), "negbinomial").fit(random_seed=1)
    >>> round(bc.checks.kfold(fit, 5).elpd, -1)
    -560.0
    """
    from arviz_stats import ELPDDataLOOKFold

    posterior, model = require_posterior(fit, "kfold"), fit._specification
    require_integer("k", k, minimum=2)
    rng, row_count = create_generator(random_seed), len(model.y)
    if time is not None and by is not None:
        raise ArgumentError("Give by=, for whole groups, or time=, for blocks of time, not both.")
    if time is not None:
        row_indices, counts, folds = _assign_time_blocks(model, k, time, future, data)
    elif future:
        raise ArgumentError("future=True needs time=, the column that orders the rows.")
    else:
        row_indices, counts, folds = _assign_folds(model, k, by, data, rng)
    holdout_counts = np.zeros((k, row_count), dtype=np.int64)
    np.add.at(holdout_counts, (folds, row_indices), counts)
    elpd = np.empty((k, row_count))
    omitted_counts = np.cumsum(holdout_counts[::-1], axis=0)[::-1] if future else holdout_counts
    with show_progress():
        elpd[holdout_counts > 0] = np.concatenate(
            _compute_holdout_elpd(fit, holdout_counts, omitted_counts, rng)
        )
        in_sample = _compute_log_predictive(fit, np.arange(row_count), posterior.points)
    in_sample_lpd = float(counts @ in_sample[row_indices])
    fields = _build_result_fields(fit, elpd[folds, row_indices], counts, in_sample_lpd)
    result = ELPDDataLOOKFold(**fields, warning=False, good_k=None, n_folds=k)
    result.folds, result.fit = folds, fit
    return result


def _list_entries(model: Specification) -> tuple[Array, Array]:
    """Return the row index and the observation count of each pointwise entry."""
    if model.is_expandable:
        return model.observation_rows, np.ones(model.nobs, dtype=np.int64)
    return np.arange(len(model.y)), model.frequency


def _assign_folds(
    model: Specification, k: int, by: str | None, data: Any, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Return the row index, observation count and fold of each pointwise entry."""
    row_indices, counts = _list_entries(model)
    if by is None and not model.is_expandable:
        fold_counts = rng.multinomial(counts, np.full(k, 1 / k))  # (rows, folds)
        row_indices, folds = np.nonzero(fold_counts)
        return row_indices, fold_counts[row_indices, folds], folds
    unit_indices = (
        np.arange(len(row_indices))
        if by is None
        else pd.factorize(_read_column(model, by, data), sort=True)[0][row_indices]
    )
    if k > (unit_count := unit_indices.max() + 1):
        unit_name = f"groups of {by!r}" if by else "observations"
        raise ArgumentError(
            f"There are only {unit_count} {unit_name}, too few for {k} folds. "
            f"Use k={unit_count} or fewer."
        )
    return row_indices, counts, (rng.permutation(unit_count) % k)[unit_indices]


def _assign_time_blocks(
    model: Specification, k: int, time: str, future: bool, data: Any
) -> tuple[Array, Array, Array]:
    """As `_assign_folds`, for blocks with equal numbers of distinct times."""
    column = _read_column(model, time, data)
    if pd.api.types.infer_dtype(column) not in _TIME_TYPES:
        raise DataError(
            f"time={time!r} must hold numbers or dates, which have an order, but holds "
            f"{column.iloc[0]!r}. Convert it, with pd.to_datetime or pd.to_numeric."
        )
    ranks, times = pd.factorize(column, sort=True)
    if k + future > len(times):
        raise ArgumentError(
            f"There are only {len(times)} values of {time!r}, too few for {k} folds. "
            f"Use k={len(times) - future} or fewer."
        )
    row_indices, counts = _list_entries(model)
    folds = ranks[row_indices] * (k + future) // len(times) - future
    return row_indices[folds >= 0], counts[folds >= 0], folds[folds >= 0]


def _read_column(model: Specification, name: str, data: Any) -> pd.Series:
    column = select_columns(select_model_rows(model, data), [name])
    if (is_missing := get_missing_mask(column)[name]).any():
        raise DataError(
            f"The column {name!r} has missing values, first in row {is_missing.idxmax()}, so those "
            "rows belong to no fold. Impute them, or drop those rows before fitting."
        )
    return column[name]


def _compute_holdout_elpd(
    fit: Fit, holdout_counts: Array, omitted_counts: Array, rng: np.random.Generator
) -> list[Array]:
    """Refit without each of `omitted_counts` (refits, rows), and score its `holdout_counts`."""
    if fit.sampler == "pymc":
        raise ArgumentError(
            "These draws came from PyMC, where the model may have been changed, so it cannot be "
            "refitted here. Use model.fit()."
        )
    model, log_densities, warning_messages = fit._specification, [], []
    chains, draws, _ = require_posterior(fit, "A refit").sampling.coefficients.shape
    pairs = list(zip(holdout_counts, omitted_counts, strict=True))
    for counts, omitted in iter_with_progress("Refitting", pairs):
        training_model = model.reweight_rows(model.frequency - omitted)
        refit = fit_posterior(training_model, "auto", draws, chains, rng)
        warning_messages += [message for message, _ in refit._estimate.collect_warnings()]
        log_densities.append(
            _compute_log_predictive(fit, np.flatnonzero(counts), refit._estimate.points)
        )
    if warning_messages:
        emit_warning(
            f"In {len(warning_messages)} of {len(holdout_counts)} refits: {warning_messages[0]}",
            ConvergenceWarning,
        )
    return log_densities


def _compute_log_predictive(fit: Fit, row_indices: Array, points: Array) -> Array:
    sum_over_draws = functools.partial(special.logsumexp, axis=0)
    return compute_log_likelihoods(
        fit._specification, row_indices, points, sum_over_draws
    ) - np.log(len(points))


def _build_result_fields(
    fit: Fit, elpd: Array, counts: Array, in_sample_lpd: float
) -> dict[str, Any]:
    """Build the fields common to ArviZ's results, from each entry's `elpd` and `counts`."""
    import xarray as xr

    pointwise = xr.DataArray(elpd, {OBSERVATION: np.arange(len(elpd))}, name="elpd_i")
    if not fit._specification.is_expandable:
        pointwise = pointwise.assign_coords(frequency=(OBSERVATION, counts))
    return {
        "elpd": float(counts @ elpd),
        "se": compute_standard_error_of_sum(elpd, counts),
        "p": float(in_sample_lpd - counts @ elpd),
        "n_samples": len(fit._estimate.points),
        "n_data_points": int(counts.sum()),
        "scale": "log",
        "elpd_i": pointwise,
    }
