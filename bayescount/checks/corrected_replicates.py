"""Replicates of the standard statistics, corrected for the fitted parameters.

A fit is closer to its data than to their replicates, so a plain comparison is lenient. Each
statistic T is a sum over rows, and T - Cov(T, U) H^-1 U has the same distribution on the data as on
replicates; see `projection`. For the frequencies this is the test of Rao and Robson (1974).

Here U omits the prior of the latent scores v. Cov(T, U) depends on v, so that term would not have
mean 0. Without it, the data are one more replicate given the draw.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayescount.arrays import Array
from bayescount.arrays.blocks import split_range
from bayescount.arrays.threads import map_in_threads
from bayescount.checks import replicates, scores
from bayescount.checks.projection import Projection
from bayescount.checks.replicates import ReplicateStatistics
from bayescount.families import Family, Predictors
from bayescount.progress import start_stage
from bayescount.results import Fit
from bayescount.results.tails import select_predictors

_TILE_CELL_COUNT = 2**18  # replicates times rows in one parallel task


def simulate_corrected_statistics(
    fit: Fit, n: int, rng: np.random.Generator
) -> tuple[ReplicateStatistics, ReplicateStatistics]:
    """Simulate `n` replicates at one draw. Return their plain and their corrected statistics.

    Both are shifted to the estimate, so that they compare with the data's own statistics.
    """
    model, point = fit._specification, fit._estimate.sample_point(rng)
    features = _Features(model.family, replicates.choose_bin_edges(fit, rng))
    eta = scores.compute_row_predictors(model.rows, point)
    information, covariances = _compute_moments(features, eta, rng)
    projection = Projection(model, point, model.family.parts, information * model.frequency)
    steps = projection.compute_steps(projection.compute_gradients(covariances * model.frequency))
    loadings = projection.compute_shifts(steps)

    observation_rows, seed = model.observation_rows, int(rng.integers(2**63))

    def sum_tile(tile: slice) -> Array:
        indices, tile_rng = observation_rows[tile], np.random.default_rng([seed, tile.start])
        y = scores.sample_responses(model.family, select_predictors(eta, indices), n, tile_rng)
        cell_rows, cell_values, cell_counts = _tabulate_responses(y)
        cell_rows = indices[cell_rows]
        cell_eta = select_predictors(eta, cell_rows)
        return cell_counts @ features.compute_terms(cell_values, cell_eta, loadings[..., cell_rows])

    tiles = split_range(model.nobs, _TILE_CELL_COUNT // n)
    advance, totals = start_stage("Simulating replicates", len(tiles)), np.zeros((n, 1))
    for tile_sums in map_in_threads(sum_tile, tiles):
        totals = totals + tile_sums
        advance(1)
    plain, corrections = np.split(totals, 2, axis=1)
    observed, correction = np.split(
        model.frequency @ features.compute_terms(model.y, eta, loadings), 2
    )
    center_eta = scores.compute_row_predictors(model.rows, fit._estimate.center)
    center_pearson = model.frequency @ features.compute_values(model.y, center_eta)[0]

    def build_statistics(replicated: Array) -> ReplicateStatistics:
        # Either map takes the data's Pearson sum at the draw to that at the estimate.
        if observed[0] > model.nobs:
            pearson = replicated[:, 0] * center_pearson / observed[0]
        else:
            pearson = replicated[:, 0] + center_pearson - observed[0]
        # Rounding keeps the ties of a count whose correction is negligible.
        bin_counts = np.clip(np.round(replicated[:, 1:]), 0, model.nobs).astype(np.int64)
        return ReplicateStatistics(
            center_pearson / model.nobs,
            pearson / model.nobs,
            features.bin_edges,
            observed[1:],
            bin_counts,
        )

    return build_statistics(plain + correction), build_statistics(plain - corrections + correction)


@dataclass(frozen=True)
class _Features:
    """An observation's squared Pearson residual, and then an indicator for each bin."""

    family: Family
    bin_edges: Array

    @np.errstate(all="ignore")
    def compute_values(self, y: Array, eta: Predictors) -> Array:
        """Compute the features, with shape (features, *y.shape)."""
        pearson = (y - self.family.mean(eta)) ** 2 / np.maximum(self.family.variance(eta), 1e-100)
        bin_indices = np.searchsorted(self.bin_edges[1:], y, side="right")
        return np.array([pearson, *np.equal.outer(np.arange(len(self.bin_edges)), bin_indices)])

    def compute_terms(self, y: Array, eta: Predictors, loadings: Array) -> Array:
        """Compute each element's features, then its terms of Cov(T, U) H^-1 U, as columns."""
        corrections = np.einsum(
            "pr,pfr->fr", scores.compute_scores(self.family, y, eta)[1], loadings
        )
        return np.vstack([self.compute_values(y, eta), corrections]).T


def _compute_moments(
    features: _Features, eta: Predictors, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Compute each row's E[s s'] (parts, parts, rows) and Cov(s, f) (parts, features, rows)."""
    information, covariances = [], []
    for block in scores.iter_node_blocks(features.family, eta, rng):
        weighted_scores = block.scores * block.weights
        values = features.compute_values(block.y, block.eta)
        information.append(np.einsum("anr,bnr->abr", weighted_scores, block.scores))
        covariances.append(np.einsum("anr,fnr->afr", weighted_scores, values))
    return np.concatenate(information, axis=-1), np.concatenate(covariances, axis=-1)


def _tabulate_responses(y: Array) -> tuple[Array, Array, sparse.csr_array]:
    """List cells (row, value) that cover `y` (replicates, rows), and mark each replicate's cells.

    Small counts repeat, so a table of each row's range needs far fewer scores than `y` itself.
    """
    minima = y.min(axis=0)
    widths = (y.max(axis=0) - minima + 1).astype(np.int64)
    if widths.sum(dtype=float) < y.size:
        shifts = np.cumsum(widths) - widths - minima
        cell_rows = np.repeat(np.arange(y.shape[1]), widths)
        cell_values, cell_indices = np.arange(len(cell_rows)) - shifts[cell_rows], y + shifts
    else:
        cell_rows, cell_values = np.tile(np.arange(y.shape[1]), len(y)), y.ravel()
        cell_indices = np.arange(y.size)
    pointers = y.shape[1] * np.arange(len(y) + 1)
    arrays = np.ones(y.size), cell_indices.ravel().astype(np.int64), pointers
    return cell_rows, 1.0 * cell_values, sparse.csr_array(arrays, (len(y), len(cell_rows)))
