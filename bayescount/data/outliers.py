"""Rows with an outlying predictor, which distort the scale and the curvature that a search sees."""

import numpy as np

from bayescount.arrays import Array
from bayescount.data.row_batch import RowBatch

_OUTLIER_LIMIT = 100.0  # in median absolute deviations of a column
_SAMPLE_SIZE = 501  # rows, from which medians are estimated


def compute_outlier_weights(rows: RowBatch, limit: float = _OUTLIER_LIMIT) -> dict[str, Array]:
    """Compute the weights for the design of each part and of each latent term, by its name."""
    matrices = rows.matrices | {
        name: np.concatenate(x.values).T for name, x in rows.latent.items() if not x.is_dense
    }
    unique_matrices = {id(matrix): matrix for matrix in matrices.values()}  # parts can share one
    weights = {key: _compute_row_weights(x, limit) for key, x in unique_matrices.items()}
    return {name: weights[id(matrix)] for name, matrix in matrices.items()}


def _compute_row_weights(matrix: Array, limit: float) -> Array:
    """Compute the factor, at most 1, that brings each row within `limit` scales of the medians.

    A column's scale is the median of its non-zero absolute deviations, which is 1 for a dummy.
    """
    weights = np.ones(len(matrix))
    if not matrix.size:
        return weights
    sample = matrix[np.linspace(0, len(matrix) - 1, min(_SAMPLE_SIZE, len(matrix))).astype(int)]
    medians = np.sort(sample, axis=0)[(len(sample) - 1) // 2]
    scales = _compute_scales(np.abs(sample - medians))
    extremes = np.maximum(matrix.max(axis=0) - medians, medians - matrix.min(axis=0))
    for column in np.flatnonzero(extremes > limit * scales):
        deviations = np.abs(matrix[:, column] - medians[column])
        bound = limit * _compute_scales(deviations[:, None])[0]
        weights = np.minimum(weights, bound / np.maximum(deviations, bound))
    return weights


def _compute_scales(deviations: Array) -> Array:
    """The lower median of the non-zero values in each column, or 0 if it has none."""
    nonzero_counts = np.count_nonzero(deviations, axis=0)
    indices = len(deviations) - 1 - nonzero_counts // 2
    return np.sort(deviations, axis=0)[indices, np.arange(deviations.shape[1])]
