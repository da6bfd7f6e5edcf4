"""Statistics of the data and of their replicates, summed over blocks of rows."""

import contextlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayescount.arrays import Array
from bayescount.arrays.blocks import split_blocks, split_range
from bayescount.arrays.threads import map_in_threads
from bayescount.progress import start_stage
from bayescount.results import Fit
from bayescount.results.simulation import iter_replicates, prepare_simulation

_TILE_ROWS, _TILE_DRAWS = 2**11, 250  # size of one parallel task
_MAX_UNBINNED_COUNT = 4  # above this, heaping at multiples of 5 would cause false positives
_QUANTILES = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99, 0.998)


@dataclass(frozen=True)
class ReplicateStatistics:
    """Statistics for the standard checks. The first axis of a replicated array is the draw."""

    observed_dispersion: Array  # of the data: one value, or one under each replicate's draw
    replicated_dispersion: Array
    bin_edges: Array  # the lowest count in each bin; the first bin holds the zeros
    observed_bin_counts: Array
    replicated_bin_counts: Array


def simulate_statistics(
    fit: Fit, n: int, groups: str, rng: np.random.Generator
) -> ReplicateStatistics:
    """Simulate `n` replicates tile by tile, keeping only Pearson sums and bin counts.

    A mode's Pearson sums are scaled by df_resid / nobs, the fraction of their variance that would
    remain if the model were fitted to them as it was to the data.
    """
    model = fit._specification
    rows, points = prepare_simulation(fit._estimate, n, None, groups, rng)
    bin_edges, seed = choose_bin_edges(fit, rng), int(rng.integers(2**63))
    group_names = [term.name for term in model.layout.group_terms]

    def sum_tile(tile: tuple[slice, slice]) -> Array:
        row_indices = model.observation_rows[tile[0]]
        tile_rng = np.random.default_rng([seed, tile[0].start, tile[1].start])
        tile_rows, y, block_sums = rows.select_rows(row_indices), model.y[row_indices], []
        for draws in split_blocks(len(tile_points := points[tile[1]]), 2 * len(y)):
            eta = tile_rows.compute_predictors(tile_points[draws])
            simulated = model.family.sample(tile_rng, eta)
            if groups == "new" and group_names:
                # New effects are independent of the data, so both residuals use zero effects.
                eta = tile_rows.drop_latent_terms(group_names).compute_predictors(
                    tile_points[draws]
                )
            with np.errstate(all="ignore"):  # under a prior a mean can overflow, or a variance be 0
                mean = model.family.mean(eta)
                precision = 1 / np.maximum(model.family.variance(eta), 1e-300)
                pearson = [((x - mean) ** 2 * precision).sum(axis=1) for x in (y, simulated)]
            block_sums.append(np.column_stack([*pearson, _count_by_bin(simulated, bin_edges)]))
        return np.vstack(block_sums)

    tiles = list(
        itertools.product(split_range(model.nobs, _TILE_ROWS), split_range(n, _TILE_DRAWS))
    )
    advance = start_stage("Simulating replicates", len(tiles))
    total = np.zeros((n, 2 + len(bin_edges)))
    for (_, draws), tile_sums in zip(tiles, map_in_threads(sum_tile, tiles), strict=True):
        total[draws] += tile_sums
        advance(1)
    pearson = np.nan_to_num(total[:, :2].T, nan=np.inf, posinf=np.inf) / model.nobs
    observed = _count_by_bin(model.y[None], bin_edges, model.frequency)[0]
    fraction = fit._estimate.residual_fraction
    replicated = pearson[1] * fraction if fraction else pearson[0]
    return ReplicateStatistics(pearson[0], replicated, bin_edges, observed, total[:, 2:])


def evaluate_on_replicates(
    fit: Fit, function: Callable[[Array], float], n: int, groups: str, rng: np.random.Generator
) -> Array:
    """Evaluate `function` on each of `n` complete replicates."""
    model = fit._specification
    rows, points = prepare_simulation(fit._estimate, n, None, groups, rng)
    # Closing stops the threads at once, and frees BLAS, even if the user's function raises.
    with contextlib.closing(
        iter_replicates(model.family, rows.select_rows(model.observation_rows), points, rng)
    ) as blocks:
        return np.array([function(y) for _, _, block in blocks for y in block], dtype=float)


def choose_bin_edges(fit: Fit, rng: np.random.Generator) -> Array:
    """Choose one bin for each small count, then bins between predictive quantiles."""
    model = fit._specification
    rows = model.rows.select_rows(rng.choice(model.observation_rows, 500))
    pilot_sample = model.family.sample(
        rng, rows.compute_predictors(fit._estimate.sample_simulation_points(20, rng))
    )
    quantiles = np.quantile(pilot_sample, _QUANTILES, method="inverted_cdf")
    small_counts = np.arange(min(_MAX_UNBINNED_COUNT, max(quantiles[-1], 1)) + 1)
    return np.unique(np.r_[small_counts, quantiles + 1])


def _count_by_bin(values: Array, bin_edges: Array, weights: Array | None = None) -> Array:
    """Histogram each row of `values` (draws, observations): shape (draws, bins)."""
    flat_indices = np.searchsorted(bin_edges[1:], values, side="right")
    flat_indices += len(bin_edges) * np.arange(len(values))[:, None]
    counts = np.bincount(flat_indices.ravel(), weights, minlength=len(values) * len(bin_edges))
    return counts.reshape(len(values), -1)
