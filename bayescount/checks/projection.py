"""The change in a fit's linear predictors that given scores call for, to first order.

With design C = [X, Z L], row information W and prior precision Q of the latent scores v,

    H = C' W C + Q,    U = C' s - Q v,    step = H^-1 U.

At the true coefficients U has mean 0 and covariance H, and so it has at a posterior draw. A
statistic T that is replaced by T - Cov(T, U) H^-1 U no longer depends, to first order, on where
the coefficients are. That is the correction of a score test for its fitted parameters.
"""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from bayescount.arrays import Array, numeric
from bayescount.arrays.cholesky import SparseCholesky, SparsityPattern
from bayescount.specification import Specification

# The precision added to each standardised fixed coefficient. Without it, a parameter at a boundary
# would absorb misfit that it cannot absorb in a fit, as theta = infinity would underdispersion.
_RIDGE = 0.16


class Projection:
    """H for the coefficients of `parts` at `point`, given `information` (parts, parts, rows).

    `information` is that of all the observations in a row. A vector over the coefficients has the
    order of `model.layout`, with the latent scores v in place of the effects.
    """

    def __init__(
        self, model: Specification, point: Array, parts: Sequence[str], information: Array
    ) -> None:
        layout, rows = model.layout, model.flat_rows
        self._parts, self._size, self._fixed_size = parts, layout.size, layout.parameter_count
        self._fixed_rows = replace(
            rows,
            part_slices={part: rows.part_slices[part] for part in parts},
            matrices={part: x for part, x in rows.matrices.items() if part in parts},
            offsets={},
            latent={},
        ).compress_matrices()
        transform, self._precision, self._latent_scores = _build_latent_prior(model, point)
        latent_parts = {term.part for term in layout.latent_terms}
        self._latent_matrices = {  # (Z L)', of shape (effects, rows)
            index: transform.T @ model.rows.get_latent_matrix(part, layout.size)[self._fixed_size :]
            for index, part in enumerate(parts)
            if part in latent_parts
        }
        self._constraints = layout.build_constraints() if latent_parts else np.empty((0, 0))
        self._cholesky = _factorize_matrix(
            self._assemble_information(information),
            np.pad(self._constraints, [(0, 0), (self._fixed_size, 0)]),
        )

    def compute_gradients(self, scores: Array) -> Array:
        """Compute C' s (count, coefficients) from `scores` (parts, count, rows)."""
        gradients = np.zeros((scores.shape[1], self._size))
        slopes = dict(zip(self._parts, scores, strict=True))
        gradients[:, : self._fixed_size] = self._fixed_rows.compute_gradient(
            slopes, self._fixed_size
        )
        for index, matrix in self._latent_matrices.items():
            gradients[:, self._fixed_size :] += (matrix @ scores[index].T).T
        return gradients

    def compute_steps(self, gradients: Array) -> Array:
        """Compute H^-1 times each row of `gradients`."""
        return np.array([self._cholesky.solve(gradient) for gradient in gradients])

    def compute_shifts(self, steps: Array) -> Array:
        """Compute C `steps`, the change in each predictor, with shape (parts, count, rows)."""
        eta = self._fixed_rows.compute_predictors(steps)
        shifts = np.empty((len(self._parts), len(steps), self._fixed_rows.row_count))
        for index, part in enumerate(self._parts):
            shifts[index] = getattr(eta, part)
        for index, matrix in self._latent_matrices.items():
            shifts[index] += steps[:, self._fixed_size :] @ matrix
        return shifts

    def compute_prior_gradient(self) -> Array:
        """Compute -Q v, the term of U that comes from the prior of the latent scores."""
        return np.r_[np.zeros(self._fixed_size), -(self._precision @ self._latent_scores)]

    def compute_prior_covariance(self, steps: Array) -> Array:
        """Compute the covariance (count, count) of `steps` times that term."""
        latent_steps = steps[:, self._fixed_size :]
        return latent_steps @ (self._precision @ latent_steps.T)

    def sample_prior_gradients(self, count: int, rng: np.random.Generator) -> Array:
        """Sample that term (count, coefficients) with v drawn from its prior."""
        gradients = np.zeros((count, self._size))
        if self._latent_matrices:
            gradients[:, self._fixed_size :] = (
                self._precision @ self._prior_cholesky.sample_normal(count, rng)
            ).T
        return gradients

    @functools.cached_property
    def _prior_cholesky(self) -> SparseCholesky:
        return _factorize_matrix(self._precision, self._constraints)

    def _assemble_information(self, information: Array) -> sparse.sparray:
        parts, size = self._parts, self._fixed_size
        pairs = itertools.combinations_with_replacement(range(len(parts)), 2)
        curvatures = {(parts[a], parts[b]): information[a, b] for a, b in pairs}
        fixed = self._fixed_rows.compute_hessian(curvatures, size)
        fixed[np.diag_indices(size)] = fixed.diagonal() * (1 + 1e-10) + _RIDGE
        cross, latent = np.zeros((self._size - size, size)), self._precision
        for a, matrix in self._latent_matrices.items():
            for b, part in enumerate(parts):
                weighted = matrix @ sparse.diags_array(information[a, b])
                columns = self._fixed_rows.part_slices[part]
                cross[:, columns] += weighted @ self._fixed_rows.get_matrix(part)
                if b in self._latent_matrices:
                    latent = latent + weighted @ self._latent_matrices[b].T
        blocks = [[fixed, cross.T], [cross, latent]]
        return sparse.block_array([list(map(sparse.coo_array, row)) for row in blocks])


def _build_latent_prior(
    model: Specification, point: Array
) -> tuple[sparse.csr_array, sparse.csr_array, Array]:
    """Return the matrix that maps the latent scores v to the effects, then Q, then v."""
    layout, empty = model.layout, sparse.csr_array((0, 0))
    if not layout.latent_terms:
        return empty, empty, np.zeros(0)
    working = model.parameterization.to_working(point)
    transforms, precisions, scores = [], [], []
    for term in layout.latent_terms:
        parameters = working[layout.parameter_slices[term]]
        root = model.parameterization.priors[term.name].basis @ term.compute_scale_matrix(
            parameters
        )
        weights = term.compute_precision_weights(numeric, list(parameters))
        precision = sum(c * x for c, x in zip(weights, term.precision_matrices, strict=True))
        transforms.append(sparse.kron(sparse.eye_array(term.level_count), root))
        precisions.append(sparse.kron(precision, sparse.eye_array(term.column_count)))
        scores.append((layout.get_effects(term, point) @ np.linalg.pinv(root).T).ravel())
    transform, precision = (sparse.block_diag(x, "csr") for x in (transforms, precisions))
    return transform, precision, np.concatenate(scores)


def _factorize_matrix(matrix: sparse.sparray, constraints: Array) -> SparseCholesky:
    entries = sparse.coo_array(matrix)
    pattern = SparsityPattern(np.array(entries.coords), entries.shape[0], constraints)
    return SparseCholesky(pattern, entries.data)
