"""Null spaces and linear dependencies of a design matrix."""

import contextlib

import numpy as np

from bayescount.arrays import Array

# Eigenvalues of a correlation matrix below this are rounding error: columns that agree to six
# digits count as collinear.
_EIGENVALUE_TOLERANCE = 1e-12


def compute_null_space(matrix: Array) -> Array:
    """A basis (columns, nullity) of the vectors v with `matrix @ v = 0`."""
    directions = _find_null_directions(matrix)
    if directions.size and (row_norms := np.abs(matrix).max(axis=1, keepdims=True)).max() > 1e3:
        # One outlying row makes columns look collinear. Scaling rows does not change the rank.
        return _find_null_directions(matrix / np.maximum(row_norms, 1.0))
    return directions


def _find_null_directions(matrix: Array) -> Array:
    gram = matrix.T @ matrix
    norm = np.sqrt(np.diag(gram))
    norm[norm == 0] = 1.0
    correlation = gram / np.outer(norm, norm)
    with contextlib.suppress(np.linalg.LinAlgError):  # far cheaper than the eigenvalues
        np.linalg.cholesky(correlation - 100 * _EIGENVALUE_TOLERANCE * np.eye(len(norm)))
        return np.empty((len(norm), 0))
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    return eigenvectors[:, eigenvalues < _EIGENVALUE_TOLERANCE] / norm[:, None]


def reduce_null_space(directions: Array) -> tuple[list[int], Array]:
    """The columns that depend on earlier ones, from the null space of a well-scaled matrix.

    Also returns `loadings` (columns, dependent), which is 0 in the rows of the dependent columns
    and satisfies `matrix[:, dependent] = matrix @ loadings`.
    """
    directions, dependent = np.linalg.qr(directions).Q, []
    for k in range(directions.shape[1]):  # Gauss-Jordan elimination, from the last row upwards
        row = int(np.flatnonzero(np.abs(directions[:, k:]).max(axis=1) > 1e-7)[-1])
        pivot = k + np.abs(directions[row, k:]).argmax()
        direction = directions[:, pivot] / directions[row, pivot]
        directions[:, pivot] = directions[:, k]
        directions -= np.outer(direction, directions[row])
        directions[:, k] = direction
        dependent.append(row)
    directions[dependent] = 0.0
    return dependent, -np.where(np.abs(directions) > 1e-7, directions, 0.0)


def find_affected_elements(directions: Array, basis: Array) -> Array:
    """Mask the elements of `basis @ coefficients` that vary along a column of `directions`."""
    directions = directions / np.abs(directions).max(axis=0, initial=0.0)
    return (np.abs(basis @ directions) > 1e-5 * np.abs(basis).max(axis=1)[:, None]).any(axis=1)
