"""Observed and predicted averages within cells, such as the rows of one time or one area."""

import functools
from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from bayescount.arrays import Array
from bayescount.arrays.blocks import split_blocks
from bayescount.data.row_batch import RowBatch
from bayescount.effects.measures import Measure
from bayescount.errors import get_interval_probabilities
from bayescount.estimates.base import Estimate, Interval
from bayescount.families import Predictors
from bayescount.results.prediction import differentiate_by_effects
from bayescount.specification.reading import NewRows

_STEP = 1e-4  # on the scale of the link, for central differences
_REPLICATE_COUNT = 4000  # behind a predictive interval


class Cells:
    """Row i of `new` is in cell `indices[i]`. Totals are divided as `measure` says."""

    def __init__(self, new: NewRows, indices: Array, frequency: Array, measure: Measure) -> None:
        self._new, self._measure = new, measure
        totals = np.bincount(indices, frequency * measure.get_denominators(new.rows))
        weights = frequency / np.where(totals > 0, totals, np.nan)[indices]
        self._weights = sparse.csr_array((weights, (indices, np.arange(len(indices)))))

    def average_values(self, values: Array) -> Array:
        """Average a response for each row."""
        return self._weights @ values

    def predict_means(self, estimate: Estimate, ci_prob: float) -> Array:
        """Compute the estimate and the limits (3, cells) of each cell's expected average."""
        (rows, _, _, new_levels), measure = self._new, self._measure
        if new_levels and self._weights.shape[0] < rows.row_count:
            # An average over many new levels is not centred where their effects have their means.
            return self._simulate_limits(
                estimate, lambda _, eta: estimate.model.family.mean(eta), ci_prob
            )
        points = estimate.extend_points(new_levels, np.random.default_rng(0))

        def compute_means(batch: RowBatch, stack: Array, shifts: dict[str, float]) -> Array:
            linked = measure.linked(batch.compute_predictors(stack).add_shifts(shifts))
            return measure.link.inverse(linked) * measure.get_numerator_weights(batch)

        def compute_gradients() -> sparse.csr_array:
            function = functools.partial(compute_means, rows, points[:1])
            upper, lower = (measure.link.inverse(interval.estimate + x) for x in (_STEP, -_STEP))
            slopes = sparse.diags_array(2 * _STEP / np.where(upper > lower, upper - lower, np.inf))
            gradients = differentiate_by_effects(function, rows, points.shape[1])
            return slopes @ self._weights @ gradients

        blocks = self._iter_averages(lambda batch: compute_means(batch, points, {}), len(points))
        interval = Interval(
            *np.hstack([estimate.compute_interval(measure.apply_link(x), ci_prob) for x in blocks])
        )
        if rows.latent:
            interval = estimate.widen_interval(interval, ci_prob, compute_gradients, new_levels)
        return measure.link.inverse(np.array([interval.estimate, interval.lower, interval.upper]))

    def predict_observations(self, estimate: Estimate, ci_prob: float) -> Array:
        """Simulate the limits (2, cells) of the average of new responses, one for each row."""
        return self._simulate_limits(estimate, estimate.model.family.sample, ci_prob)[1:]

    def _simulate_limits(
        self,
        estimate: Estimate,
        compute_values: Callable[[np.random.Generator, Predictors], Array],
        ci_prob: float,
    ) -> Array:
        """Simulate the median and the limits (3, cells) of the average of `compute_values`."""
        rng = np.random.default_rng(0)  # so that repeated calls agree
        points = estimate.sample_coefficients(_REPLICATE_COUNT, rng)
        points = estimate.append_new_levels(points, self._new.new_levels, rng)
        blocks = self._iter_averages(
            lambda batch: compute_values(rng, batch.compute_predictors(points)), len(points)
        )
        probabilities = [0.5, *get_interval_probabilities(ci_prob)]
        return np.hstack([np.quantile(x, probabilities, 0, method="inverted_cdf") for x in blocks])

    def _iter_averages(
        self, compute_values: Callable[[RowBatch], Array], point_count: int
    ) -> Iterator[Array]:
        """Yield blocks (points, cells) of the averages of `compute_values` (points, rows)."""
        for cells in split_blocks(self._weights.shape[0], point_count):
            weights = self._weights[cells].tocoo()
            averages = np.zeros((weights.shape[0], point_count))
            for block in split_blocks(weights.nnz, point_count):
                values = compute_values(self._new.rows.select_rows(weights.col[block]))
                coordinates = weights.row[block], np.arange(values.shape[1])
                shape = len(averages), values.shape[1]
                averages += sparse.csr_array((weights.data[block], coordinates), shape) @ values.T
            yield averages.T
