"""The residuals behind the checks of structure: one part's scores, less what the fit can absorb."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayescount.arrays import Array
from bayescount.arrays.blocks import split_range
from bayescount.checks import scores
from bayescount.checks.projection import Projection
from bayescount.errors import ArgumentError
from bayescount.families import Family, Predictors
from bayescount.results import Fit
from bayescount.results.fit import require_fit
from bayescount.results.simulation import create_generator
from bayescount.specification import Specification

CHECKED_PARTS = ("main", "zero")
_MIN_INFORMATION = 2.0  # about that of two events; a part at a boundary has less
_MAX_BIN_COUNT, _MIN_BIN_SIZE = 10, 50
_REPLICATE_BUDGET, _MAX_REPLICATE_COUNT = 2_000_000, 400
_BLOCK_CELL_COUNT = 2**20


@dataclass(frozen=True, eq=False)
class ScoreResiduals:
    """The arrays have an element for each row, and describe one of the row's observations."""

    model: Specification
    part: str
    projection: Projection
    information: Array  # the model's variance of the score, without group, time or area effects
    values: Array  # the score, less its projection on the fitted columns
    variance: Array  # with them, and rescaled to the data where the family is too narrow or wide
    third_cumulant: Array
    fourth_cumulant: Array
    seed: int

    def iter_replicates(self, min_count: int) -> Iterator[tuple[Array, Array]]:
        """Yield blocks (replicates, rows) of normal row totals, before and after projection."""
        rng, frequency = np.random.default_rng(self.seed), self.model.frequency
        count = int(np.clip(_REPLICATE_BUDGET / len(frequency), min_count, _MAX_REPLICATE_COUNT))
        scale, information = np.sqrt(frequency * self.variance), frequency * self.information
        for block in split_range(count, _BLOCK_CELL_COUNT // len(frequency)):
            totals = scale * rng.standard_normal((block.stop - block.start, len(frequency)))
            prior_gradients = self.projection.sample_prior_gradients(len(totals), rng)
            shifts = _compute_shifts(self.projection, totals, prior_gradients)
            yield totals, totals - information * shifts


def require_fitted_distribution(fit: Any) -> Specification:
    """Return the model of a mode or posterior whose family has a distribution."""
    model = require_fit(fit, "A check")._specification
    model.family.require_distribution("A check of structure")
    if fit.method == "prior":
        raise ArgumentError(
            "A check of structure needs a fit to the data, but this fit's method is 'prior'. Use "
            "model.fit()."
        )
    return model


def compute_score_residuals(fit: Fit, random_seed: Any) -> list[ScoreResiduals]:
    """Compute the residuals of the main and zero parts, but for a part with too few events.

    The estimate serves if it has few parameters. Otherwise it is too close to the data, and one
    draw is used, which has the same joint distribution with the data as the true coefficients.
    """
    model, rng = fit._specification, create_generator(random_seed)
    family, frequency = model.family, model.frequency
    needs_draw = model.layout.latent_terms or 2 * model.layout.size > np.sqrt(model.nobs)
    point = fit._estimate.sample_point(rng) if needs_draw else fit._estimate.center
    eta = scores.compute_row_predictors(model.rows, point)
    observed = scores.compute_scores(family, model.y, eta)[1]
    moments = reference_moments = _compute_row_moments(family, eta, rng)
    # Weights that depended on many effects v would give the term Q v of U a mean other than 0.
    if names := [term.name for term in model.layout.latent_terms if not term.is_smooth]:
        reference_eta = scores.compute_row_predictors(model.rows.drop_latent_terms(names), point)
        reference_moments = _compute_row_moments(family, reference_eta, rng)
    residuals = []
    for index, part in enumerate(family.parts):
        (second, third, fourth), information = moments[:, index], reference_moments[0, index]
        if part not in CHECKED_PARTS or frequency @ second < _MIN_INFORMATION:
            continue
        projection = Projection(model, point, [part], (frequency * information)[None, None])
        totals = (frequency * observed[index])[None]
        shifts = _compute_shifts(projection, totals, projection.compute_prior_gradient())[0]
        scale = _estimate_scale(observed[index], second, fourth, frequency)
        residuals.append(
            ScoreResiduals(
                model,
                part,
                projection,
                information,
                values=observed[index] - information * shifts,
                variance=scale * second,
                third_cumulant=scale**1.5 * third,
                fourth_cumulant=scale**2 * (fourth - 3 * second**2),
                seed=int(rng.integers(2**63)),
            )
        )
    return residuals


def compute_weighted_ranks(values: Array, weights: Array) -> Array:
    """Compute the fraction of `weights` below each of `values`, with ties counted as half."""
    indices = np.unique(values, return_inverse=True)[1]
    totals = np.bincount(indices, weights)
    return ((np.cumsum(totals) - totals / 2) / totals.sum())[indices]


def _compute_row_moments(family: Family, eta: Predictors, rng: np.random.Generator) -> Array:
    """Compute the second, third and fourth moments of the scores, with shape (3, parts, rows)."""
    moments = []
    for block in scores.iter_node_blocks(family, eta, rng):
        squares = block.weights * block.scores**2
        cubes = squares * block.scores
        moments.append([x.sum(axis=1) for x in (squares, cubes, cubes * block.scores)])
    return np.concatenate(moments, axis=-1)


def _compute_shifts(projection: Projection, totals: Array, prior_gradients: Array) -> Array:
    gradients = projection.compute_gradients(totals[None]) + prior_gradients
    return projection.compute_shifts(projection.compute_steps(gradients))[0]


def _estimate_scale(
    observed: Array, information: Array, fourth_moment: Array, frequency: Array
) -> Array:
    """Estimate each row's ratio of the scores' variance to the model's.

    Overdispersion would otherwise pass for structure. It grows with the mean, so the rows are
    binned by their information. A bin within two standard errors of the overall ratio takes that.
    """
    bin_count = int(np.clip(len(frequency) / _MIN_BIN_SIZE, 1, _MAX_BIN_COUNT))
    # These weights lie between bins of equal size and bins of equal information.
    ranks = compute_weighted_ranks(information, frequency * np.sqrt(information))
    bins = np.minimum(bin_count * ranks, bin_count - 1).astype(np.int64)
    squares, expected, variance = (
        np.bincount(bins, frequency * x)
        for x in (observed**2, information, fourth_moment - information**2)
    )
    overall = max(squares.sum() / expected.sum(), 1e-12)
    is_different = (squares / overall - expected) ** 2 > 4 * variance + 1
    return np.where(is_different, squares / np.maximum(expected, 1e-300), overall)[bins]
