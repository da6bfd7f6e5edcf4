"""Each row's log-likelihood at each draw, and its Pareto-smoothed leave-one-out statistics."""

from collections.abc import Callable

import numpy as np

from bayescount.arrays import Array, numeric
from bayescount.data.row_batch import RowBatch
from bayescount.data.row_source import RowSource
from bayescount.estimates.draws import Draws
from bayescount.export.arviz import build_tree
from bayescount.results.integrated_loo import OwnEffects
from bayescount.samplers.psis import compute_psis_loo
from bayescount.specification import Specification

_MAX_TABLE_SIZE = 2000  # distinct counts
_MAX_PLAIN_K = 0.5  # above which importance weights have no variance


def compute_log_likelihoods(
    model: Specification,
    indices: Array | slice,
    points: Array,
    reduce: Callable[[Array], Array] = np.asarray,
) -> Array:
    """Compute the log-likelihood (points, rows) of the rows at `indices`, reduced by batches."""
    family, counts = model.family, np.unique(model.y[indices])
    # Gamma functions are costly, and with one theta a draw they depend on the count alone.
    has_table = not model.dispersion and model.rows.trials is None and len(counts) < _MAX_TABLE_SIZE
    if has_table:
        first_eta = model.rows.select_rows(slice(1)).compute_predictors(points)
        table = family.log_free(numeric, counts, first_eta)

    def evaluate_batch(rows: RowBatch) -> Array:
        y, eta = rows.response, rows.compute_predictors(points)
        free = table[..., counts.searchsorted(y)] if has_table else family.log_free(numeric, y, eta)
        return reduce(free + family.log_kernel(numeric, y, eta))

    source = RowSource(model.rows).select_rows(indices)
    return source.map_unique_rows(evaluate_batch, len(points), "Scoring rows")


def compute_pointwise_loo(draws: Draws) -> Array:
    """Compute (3, rows): each row's elpd, Pareto k and effective number of parameters."""
    efficiency = _compute_relative_efficiency(draws)

    def smooth_batch(log_likelihoods: Array) -> Array:
        return compute_psis_loo(np.ascontiguousarray(log_likelihoods.T), efficiency)

    results = compute_log_likelihoods(draws.model, slice(None), draws.points, smooth_batch)
    if draws.model.layout.latent_terms and (is_heavy := results[1] > _MAX_PLAIN_K).any():
        own = OwnEffects(draws)
        if len(indices := np.flatnonzero(is_heavy & own.has_effects)):
            source = RowSource(draws.model.rows).select_rows(indices)
            elpd, pareto_k, _ = source.map_unique_rows(
                lambda rows: smooth_batch(own.integrate_rows(rows)),
                len(draws.points),
                "Integrating effects",
            )
            results[:, indices] = elpd, pareto_k, results[0, indices] + results[2, indices] - elpd
    return results


def _compute_relative_efficiency(draws: Draws) -> float:
    """The mean effective fraction of the draws, over the variables that `az.loo` would see."""
    from arviz_stats.base import array_stats

    chain_count, draw_count, _ = draws.sampling.coefficients.shape
    if chain_count == 1:
        return 1.0
    variables = build_tree(draws, {})["posterior"].data_vars.values()
    values = [x.to_numpy().reshape(chain_count, draw_count, -1) for x in variables]
    ess = array_stats.ess(np.concatenate(values, axis=2), 0, 1, method="mean")
    return float(np.nanmean(ess) / (chain_count * draw_count))
