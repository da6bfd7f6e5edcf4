"""Sparse storage for a wide matrix with nearly constant columns, such as centred dummies."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from bayescount.arrays import Array
from bayescount.arrays.blocks import split_blocks

_MIN_COLUMNS, _MAX_DENSITY = 60, 0.1  # outside these limits, dense products are faster
_SAMPLE_ROW_COUNT = 201  # odd, so that the median is a sampled value


class CompressedMatrix(NamedTuple):
    """The matrix `deviations + common_row`, with shapes (rows, columns) and (columns,)."""

    deviations: sparse.csr_array
    common_row: Array

    @classmethod
    def from_dense(cls, matrix: Array) -> Self | None:
        """Compress `matrix`, or return None if dense products would be faster."""
        if matrix.shape[1] < _MIN_COLUMNS or not len(matrix):
            return None
        sample = matrix[np.linspace(0, len(matrix) - 1, _SAMPLE_ROW_COUNT).astype(int)]
        common_row = np.median(sample, axis=0)
        if np.mean(sample != common_row) > _MAX_DENSITY:
            return None
        blocks = split_blocks(len(matrix), matrix.shape[1] / 8)  # each sparse block has an overhead
        deviations = [sparse.csr_array(matrix[block] - common_row) for block in blocks]
        return cls(sparse.vstack(deviations), common_row)

    def select_rows(self, rows: Array | slice) -> Self:
        """Select `rows`."""
        return self._replace(deviations=self.deviations[rows])

    def multiply_vectors(self, vectors: Array) -> Array:
        """`vectors @ matrix.T`, for `vectors` of shape (columns,) or (batch, columns)."""
        return np.add(
            (self.deviations @ vectors.T).T, (vectors @ self.common_row)[..., None], order="C"
        )

    def multiply_transposed(self, vectors: Array) -> Array:
        """`vectors @ matrix`, for `vectors` of shape (rows,) or (batch, rows)."""
        return vectors @ self.deviations + vectors.sum(axis=-1, keepdims=True) * self.common_row

    def compute_gram(self, weights: Array) -> Array:
        """`matrix.T @ diag(weights) @ matrix`."""
        totals = weights @ self.deviations + weights.sum() * self.common_row / 2
        cross = np.outer(totals, self.common_row)
        return ((self.deviations.T * weights) @ self.deviations).toarray() + cross + cross.T
