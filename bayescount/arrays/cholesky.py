"""The sparse Cholesky factorisation P' A P = L D L', from qdldl, and the selected inverse."""

import functools
import weakref
from collections.abc import Callable

import numpy as np
import qdldl
from scipy import sparse

from bayescount.arrays import Array
from bayescount.arrays.kriging import Kriging

_MAX_INTERPRETED_ENTRIES = 100  # of L; with more, loading Numba costs less than Python's loops


class SparsityPattern:
    """The `indices` (2, entries) of a symmetric matrix, in both triangles. Repeats add up.

    The matrix is the precision of a vector x that may be conditioned on `constraints @ x = 0`.
    """

    def __init__(self, indices: Array, size: int, constraints: Array | None = None) -> None:
        rows, columns = indices
        self.constraints = np.empty((0, size)) if constraints is None else constraints
        keys = np.maximum(rows, columns).astype(np.int64) * size + np.minimum(rows, columns)
        keys, self.inverse_indices = np.unique(keys, return_inverse=True)
        self.rows, self.columns, self.size = rows, columns, size
        self.upper_columns, self.upper_rows = np.divmod(keys, size)
        self._pointers = np.searchsorted(self.upper_columns, np.arange(size + 1))
        self._factors = np.where(self.upper_rows == self.upper_columns, 1.0, 0.5)
        self._spare_solvers: list[tuple[qdldl.Solver, sparse.csc_array]] = []

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_spare_solvers": []}  # a solver cannot be pickled

    def sum_upper_entries(self, values: Array) -> Array:
        """Compute the upper triangle's data from the value of each entry."""
        return np.bincount(self.inverse_indices, values) * self._factors

    def build_upper_triangle(self, values: Array) -> sparse.csc_array:
        """Build the upper triangle from the value of each entry. Zeros stay in the pattern."""
        arrays = self.sum_upper_entries(values), self.upper_rows, self._pointers
        return sparse.csc_array(arrays, (self.size, self.size))

    def lend_solver(self, values: Array, borrower: object) -> qdldl.Solver:
        """Factorise a matrix. Once `borrower` is deleted, its solver's ordering is used again."""
        try:
            solver, matrix = self._spare_solvers.pop()
        except IndexError:
            solver = qdldl.Solver(matrix := self.build_upper_triangle(values), upper=True)
        else:
            matrix.data[:] = self.sum_upper_entries(values)
            solver.update(matrix, upper=True)
        weakref.finalize(borrower, self._spare_solvers.append, (solver, matrix))
        return solver


class SparseCholesky:
    """The factors of the matrix A with these `values`. The methods require `is_definite`.

    Under constraints C, A^-1 stands for the conditional covariance, and det A for det A det(C A^-1
    C').
    """

    def __init__(self, pattern: SparsityPattern, values: Array) -> None:
        self._pattern = pattern
        try:
            self._solver = pattern.lend_solver(values, self)
        except RuntimeError:  # a pivot of 0
            self.is_definite = False
            return
        self._lower, self._pivots, self._order = self._solver.factors()  # L less its unit diagonal
        self.is_definite = bool(((self._pivots > 0) & (self._pivots < np.inf)).all())
        is_constrained = self.is_definite and len(pattern.constraints)
        self._kriging = Kriging(pattern.constraints, self._solver.solve) if is_constrained else None

    def compute_log_determinant(self) -> float:
        """Compute log det A."""
        return np.log(self._pivots).sum() + (self._kriging.log_determinant if self._kriging else 0)

    def solve(self, right_side: Array) -> Array:
        """Compute A^-1 `right_side`, for one vector."""
        return self._project_points(self._solver.solve(right_side))

    def whiten_gradients(self, gradients: Array) -> Array:
        """Compute R = D^-1/2 L^-1 P' G for G of shape (size, k), so that R' R = G' A^-1 G."""
        if self._kriging:  # a gradient along a constraint has no variance
            gradients = self._kriging.project_gradients(gradients.T).T
        solution = self._solve_triangle(gradients[self._order], is_lower=True)
        return solution / np.sqrt(self._pivots)[:, None]

    def sample_normal(self, count: int, rng: np.random.Generator) -> Array:
        """Sample N(0, A^-1) as P L'^-1 D^-1/2 times white noise, with shape (size, count)."""
        noise = rng.standard_normal((len(self._pivots), count)) / np.sqrt(self._pivots)[:, None]
        samples = self._solve_triangle(noise, is_lower=False)[np.argsort(self._order)]
        return self._project_points(samples.T).T

    def compute_selected_inverse(self) -> Array:
        """Compute A^-1 at each entry of the pattern."""
        pattern, lower = self._pattern, self._lower
        diagonal, inverse = 1 / self._pivots, sparse.csc_array(lower, copy=True)
        recursion = _get_recursion(is_compiled=lower.nnz > _MAX_INTERPRETED_ENTRIES)
        filled_columns = np.flatnonzero(np.diff(lower.indptr))
        recursion(filled_columns, lower.indptr, lower.indices, lower.data, inverse.data, diagonal)
        ranks = np.argsort(self._order)
        rows, columns = ranks[pattern.upper_rows], ranks[pattern.upper_columns]
        entries = diagonal[rows]
        if (is_off_diagonal := rows != columns).any():
            pairs = np.sort([rows[is_off_diagonal], columns[is_off_diagonal]], axis=0)
            entries[is_off_diagonal] = inverse[pairs[1], pairs[0]]
        for direction in self._kriging.basis if self._kriging else ():
            entries -= direction[pattern.upper_rows] * direction[pattern.upper_columns]
        return entries[pattern.inverse_indices]

    def _project_points(self, x: Array) -> Array:
        return self._kriging.project_points(x) if self._kriging else x

    def _solve_triangle(self, right_sides: Array, is_lower: bool) -> Array:
        from scipy.sparse.linalg import spsolve_triangular

        if not self._lower.nnz:
            return right_sides
        triangle = self._lower + sparse.eye_array(self._pattern.size, format="csc")
        return spsolve_triangular(triangle if is_lower else triangle.T, right_sides, is_lower)


@functools.cache
def _get_recursion(is_compiled: bool) -> Callable[..., None]:
    if not is_compiled:
        return _run_takahashi_recursion
    from bayescount.arrays.compilation import compile_kernel

    return compile_kernel(_run_takahashi_recursion)


def _run_takahashi_recursion(
    columns: Array, pointers: Array, rows: Array, lower: Array, inverse: Array, diagonal: Array
) -> None:
    """Fill in S = (L D L')^-1 on the pattern of L, from the last of its non-empty `columns`.

    S_ij = -sum_k S_ik L_kj for i > j, and S_jj = 1 / D_j - sum_k S_kj L_kj, where k runs over the
    rows of column j of L (Takahashi, Fagan and Chen, 1973). `diagonal` holds 1 / D on entry.
    """
    column, sums = np.zeros(len(diagonal)), np.zeros(len(diagonal))
    for j in columns[::-1]:
        for entry in range(pointers[j], pointers[j + 1]):
            column[rows[entry]], sums[rows[entry]] = lower[entry], 0.0
        for k in rows[pointers[j] : pointers[j + 1]]:
            total = diagonal[k] * column[k]
            for entry in range(pointers[k], pointers[k + 1]):
                sums[rows[entry]] += inverse[entry] * column[k]
                total += inverse[entry] * column[rows[entry]]
            sums[k] += total
        for entry in range(pointers[j], pointers[j + 1]):
            inverse[entry], column[rows[entry]] = -sums[rows[entry]], 0.0
            diagonal[j] -= inverse[entry] * lower[entry]
