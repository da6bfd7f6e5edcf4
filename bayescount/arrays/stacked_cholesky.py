"""Sparse Cholesky factors of many matrices with one pattern.

Small matrices form one block diagonal matrix, so that an operation is a single library call,
however many Markov chains move together.
"""

from collections.abc import Callable
from typing import Self

import numpy as np
import qdldl
from scipy import sparse

from bayescount.arrays import Array
from bayescount.arrays.cholesky import SparsityPattern
from bayescount.arrays.kriging import Kriging

_MIN_SEPARATE_ENTRIES = 3000  # of a matrix, from which its arithmetic outweighs a call's overhead


class StackedCholesky:
    """The factors P L D L' P' of `count` matrices A. Vectors have shape (count, size).

    Under the pattern's constraints, A^-1 stands for the covariance conditional on them.
    """

    def __init__(self, pattern: SparsityPattern, count: int) -> None:
        size = 1 if len(pattern.upper_rows) >= _MIN_SEPARATE_ENTRIES else count
        self._blocks = [_BlockCholesky(pattern, size) for _ in range(count // size)]

    def factorize_matrices(self, upper_values: Array) -> Array:
        """Factorise the upper triangles (count, entries). Returns log det A, or NaN on failure."""
        return self._map_blocks(_BlockCholesky.factorize_matrices, upper_values)

    def solve(self, right_sides: Array) -> Array:
        """Compute A^-1 `right_sides`."""
        return self._map_blocks(_BlockCholesky.solve, right_sides)

    def color_noise(self, u: Array) -> Array:
        """Convert standard normal vectors `u` to draws of N(0, A^-1), as A^-1 P L D^1/2 u."""
        return self._map_blocks(_BlockCholesky.color_noise, u)

    def whiten_points(self, x: Array, rng: np.random.Generator) -> Array:
        """Invert `color_noise`. The directions of `u` that constraints leave free are sampled."""
        return self._map_blocks(lambda block, part: block.whiten_points(part, rng), x)

    def take_factors(self, other: Self, is_taken: Array) -> None:
        """Replace the factors that `is_taken` marks by those of `other`, which is left invalid."""
        for index, mask in enumerate(is_taken.reshape(len(self._blocks), -1)):
            block, source = self._blocks[index], other._blocks[index]
            if mask.all():
                self._blocks[index], other._blocks[index] = source, block
            elif mask.any():
                block.factorize_matrices(np.where(mask[:, None], source.values, block.values))

    def _map_blocks(self, method: Callable[["_BlockCholesky", Array], Array], x: Array) -> Array:
        parts = x.reshape(len(self._blocks), -1, x.shape[1])
        return np.concatenate(list(map(method, self._blocks, parts)))


class _BlockCholesky:
    """Some of the stack's matrices, as one block diagonal matrix."""

    def __init__(self, pattern: SparsityPattern, count: int) -> None:
        self._constraints, self._shape = pattern.constraints, (count, pattern.size)
        identity = np.where(pattern.rows == pattern.columns, 1.0, 0.0)
        block = pattern.build_upper_triangle(identity)
        offsets = np.arange(count)[:, None]
        pointers = np.r_[0, (block.indptr[1:] + block.nnz * offsets).ravel()]
        indices = (block.indices + pattern.size * offsets).ravel()
        arrays = np.tile(block.data, count), indices, pointers
        self._matrix = sparse.csc_array(arrays, (count * pattern.size,) * 2)
        self._solver = qdldl.Solver(self._matrix, upper=True)
        self._order = self._solver.factors()[2]
        self._ranks = np.argsort(self._order)
        self._kriging: Kriging | None = None

    def factorize_matrices(self, upper_values: Array) -> Array:
        self.values, self._matrix.data[:] = upper_values, upper_values.ravel()
        self._solver.update(self._matrix, upper=True)
        self._lower, pivots, _ = self._solver.factors()
        self._roots, self._kriging = np.sqrt(pivots), None
        log_determinants = np.log(pivots)[self._ranks].reshape(self._shape).sum(axis=1)
        if not len(self._constraints):
            return log_determinants
        is_valid = np.isfinite(log_determinants)[:, None]
        self._kriging = Kriging(
            self._constraints,
            lambda row: np.where(is_valid, self.solve(np.tile(row, self._shape[0])), row),
        )
        return log_determinants + self._kriging.log_determinant

    def solve(self, right_sides: Array) -> Array:
        solutions = self._solver.solve(right_sides.ravel()).reshape(self._shape)
        return self._kriging.project_points(solutions) if self._kriging else solutions

    def color_noise(self, u: Array) -> Array:
        scaled = u.ravel()[self._order] * self._roots
        return self.solve((scaled + self._lower @ scaled)[self._ranks])

    def whiten_points(self, x: Array, rng: np.random.Generator) -> Array:
        if self._kriging:
            noise = rng.standard_normal((len(x), len(self._constraints)))
            x = x + self._kriging.combine_basis(noise)
        ordered = x.ravel()[self._order]
        return ((ordered + self._lower.T @ ordered) * self._roots)[self._ranks].reshape(self._shape)
