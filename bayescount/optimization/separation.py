"""Deciding separation from the design and the response, without a fit.

A row's likelihood rises for ever as its linear predictor goes to s * infinity, where s is 1 for
all successes and -1 for the lowest possible response. Any other row has s = 0, and a likelihood
with a maximum. The estimate is infinite if and only if the cone

    {d : s_i x_i'd >= 0 where s_i != 0, and x_i'd = 0 where s_i = 0}

holds a direction other than 0 (Albert and Anderson, 1984). A linear program decides that. It sees
few rows and columns, because rows on which the whole cone is 0, the overlapping ones, are first
found by a certificate in a sample, and only the null space of those rows remains.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse, special

from bayescount.arrays import Array, numeric
from bayescount.arrays.compressed import CompressedMatrix
from bayescount.arrays.newton import maximize_batch
from bayescount.errors import FitError

_MIN_SAMPLE_SIZE, _ROWS_PER_COLUMN = 1000, 20
_NULL_EIGENVALUE = 1e-13  # of a Gram matrix, relative to its trace
_ZERO_MARGIN = 1e-9  # of a row of unit length along a direction of unit length
_MIN_MULTIPLIER = 1e-5  # a smaller one would be lost in the rounding error of the certificate
_MAX_NEWTON_STEPS = 25


def find_separating_directions(matrix: Array, signs: Array) -> Array:
    """Find an orthonormal basis of the cone's span, of shape (columns, dimension).

    `matrix`, of shape (rows, columns), must have columns of comparable scale. `signs` holds s.
    Without separation the dimension is 0. Directions in which no row changes are left out.
    """
    row_count, column_count = matrix.shape
    batch_size = max(_MIN_SAMPLE_SIZE, _ROWS_PER_COLUMN * column_count)
    active = _sample_rows(signs, batch_size)
    sample = _UnitRows(matrix[active], signs[active])
    basis = sample.find_null_space(signs[active] == 0, np.eye(column_count))
    while basis.size:
        sample = _UnitRows(matrix[active], signs[active])
        basis = sample.find_null_space(sample.certify_overlap(basis), basis)
        if not basis.size:
            break
        rows = _UnitRows(matrix, signs)
        basis = rows.find_null_space(signs == 0, basis)
        candidates = rows.find_nonzero_rows(basis)
        if not len(candidates):
            return basis[:, :0]
        active = np.intersect1d(active, candidates)
        is_separated, direction = _solve_linear_program(rows.select_rows(active) @ basis)
        margins = rows.compute_margins(basis @ direction)
        is_overlapping = np.isin(np.arange(row_count), active[~is_separated])
        basis = rows.find_null_space(is_overlapping, basis)
        # Constraint generation: `direction` is inside the cone unless another row contradicts it.
        unchecked = np.setdiff1d(rows.find_nonzero_rows(basis), active)
        violated = unchecked[margins[unchecked] <= _ZERO_MARGIN]
        if not len(violated):
            return rows.split_space(np.ones(row_count), basis)[0]
        worst = violated[np.argsort(margins[violated], kind="stable")[:batch_size]]
        active = np.union1d(active[is_separated], worst)
    return basis


def _sample_rows(signs: Array, size: int) -> Array:
    """Indices of up to `size` evenly spaced rows of each sign."""
    by_sign = [np.flatnonzero(signs == sign) for sign in (-1, 0, 1)]
    return np.sort(np.concatenate([rows[:: len(rows) // size + 1] for rows in by_sign]))


class _UnitRows:
    """The rows a_i = s_i x_i / |x_i|, unsigned where s_i is 0. No outlier dominates these."""

    def __init__(self, matrix: Array, signs: Array) -> None:
        lengths = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
        self._matrix, self._compressed = matrix, CompressedMatrix.from_dense(matrix)
        self._factors = np.where(signs, signs, 1) / np.where(lengths, lengths, np.inf)
        self._is_inequality = signs != 0

    def select_rows(self, indices: Array) -> Array:
        """Build the dense matrix of these rows."""
        return self._matrix[indices] * self._factors[indices, None]

    def compute_margins(self, direction: Array) -> Array:
        """Compute a_i'd for every row."""
        return self._matrix @ direction * self._factors

    def find_nonzero_rows(self, basis: Array) -> Array:
        """Find the indices of the rows that are not orthogonal to the span of `basis`."""
        probes = basis @ np.random.default_rng(0).standard_normal((basis.shape[1], 3))
        largest = np.abs([self.compute_margins(probe) for probe in probes.T]).max(axis=0)
        return np.flatnonzero(largest > _ZERO_MARGIN)

    def find_null_space(self, is_selected: Array, basis: Array) -> Array:
        """Find the subspace of `basis` that is orthogonal to the selected rows."""
        if not (is_selected.any() and basis.size):
            return basis
        return self.split_space(1.0 * is_selected, basis)[1]

    def split_space(self, weights: Array, basis: Array) -> tuple[Array, Array, Array]:
        """Split `basis` into the range and null space of A' W A, with the range's eigenvalues."""
        scaled = weights * self._factors**2
        if self._compressed:
            gram = self._compressed.compute_gram(scaled)
        else:
            gram = (self._matrix.T * scaled) @ self._matrix
        values, vectors = np.linalg.eigh(basis.T @ gram @ basis)
        is_null = values <= _NULL_EIGENVALUE * np.trace(gram)
        return basis @ vectors[:, ~is_null], basis @ vectors[:, is_null], values[~is_null]

    def certify_overlap(self, basis: Array) -> Array:
        """Mark rows that provably overlap, for directions in the span of `basis`.

        If sum(m_i a_i) = 0 with all m_i > 0, no direction has a_i'd >= 0 in those rows and > 0 in
        one (Stiemke's lemma). Newton's method on sum(softplus(-a_i'd)) finds such multipliers:
        with w = expit(-A d), h = w (1 - w) and the step e = (A' H A)^+ A' w, the vector
        m = w - h A e has A' m = 0. Rows whose w vanishes leave the set, and prove nothing.
        """
        is_included, is_certified = self._is_inequality.copy(), False

        def compute_steps(margins: Array) -> tuple[Array, Array]:
            nonlocal is_certified
            slopes = special.expit(-margins)
            is_included[slopes * (1 - slopes) <= _MIN_MULTIPLIER] = False
            slopes *= is_included
            vectors, _, values = self.split_space(slopes * (1 - slopes), basis)
            step = vectors @ ((slopes * self._factors) @ self._matrix @ vectors / values)
            changes = self.compute_margins(step)
            is_certified = ((1 - slopes) * changes)[is_included].max(initial=0.0) < 0.5
            return slopes[None], changes[None] * (not is_certified)  # a step of 0 ends the search

        def evaluate_points(
            margins: Array, _: Array
        ) -> tuple[Array, Callable[[], tuple[Array, Array]]]:
            return -numeric.softplus(-margins) @ is_included, lambda: compute_steps(margins[0])

        maximize_batch(evaluate_points, np.zeros((1, len(is_included))), 1e-12, _MAX_NEWTON_STEPS)
        return is_included & is_certified


def _solve_linear_program(rows: Array) -> tuple[Array, Array]:
    """Maximise sum(t) subject to `rows @ d >= t` and 0 <= t <= 1. Returns t > 0, and d.

    The cone is closed under sums and scaling, so t is 1 in every row that some direction separates.
    """
    from scipy import optimize

    row_count, column_count = rows.shape
    if not row_count:
        return np.zeros(0, dtype=bool), np.zeros(column_count)
    rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    unique_rows, inverse_indices = np.unique(rows.round(12), axis=0, return_inverse=True)
    unique_count = len(unique_rows)
    result = optimize.linprog(
        np.r_[np.zeros(column_count), -np.ones(unique_count)],
        A_ub=sparse.hstack([sparse.csr_array(-unique_rows), sparse.eye_array(unique_count)]),
        b_ub=np.zeros(unique_count),
        bounds=[(None, None)] * column_count + [(0, 1)] * unique_count,
        method="highs",
    )
    if not result.success:
        raise FitError(
            f"The linear program that tests for separation failed: {result.message} Rescale the "
            "predictors, or use the default posterior."
        )
    return result.x[column_count:][inverse_indices] > 0.5, result.x[:column_count]
