"""Intrinsic Gaussian fields: a singular precision, and constraints on its null space."""

import numpy as np
from scipy import sparse

from bayescount.arrays import Array
from bayescount.arrays.cholesky import SparseCholesky, SparsityPattern
from bayescount.errors import DataError

# Added to the diagonal of a scaled precision, whose smallest non-zero eigenvalue is about 1 /
# levels or more, so that it can be factorised. It changes a prior variance by a relative 1e-6 at
# most.
_RELATIVE_RIDGE = 1e-7
_MAX_CONSTRAINT_CELLS = 2 * 10**7


def build_constraints(components: Array, subject: str, trend: Array | None = None) -> Array:
    """Build orthonormal rows for the sum of each component and, with `trend`, for its slope.

    `components` numbers the levels' components from 0, and is -1 for a level without constraint.
    """
    count = components.max() + 1
    if count * len(components) > _MAX_CONSTRAINT_CELLS:
        raise DataError(
            f"{subject} has {count:,} separate series or components among {len(components):,} "
            "levels, each of which sums to 0; their product may be at most "
            f"{_MAX_CONSTRAINT_CELLS:,}. Use ar1() for many series, or connect the graph."
        )
    rows = 1.0 * (components == np.arange(count)[:, None])
    if trend is not None:
        means = rows @ trend / rows.sum(axis=1)
        rows = np.vstack([rows, rows * (trend - means[:, None])])
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def add_ridge(structure: sparse.sparray) -> sparse.coo_array:
    """Make a scaled `structure` positive definite, above the rounding error of its diagonal."""
    ridge = max(_RELATIVE_RIDGE / structure.shape[0], 1e-14 * structure.diagonal().max())
    return sparse.coo_array(structure + ridge * sparse.eye_array(structure.shape[0]))


def factorize_precision(precision: sparse.coo_array, constraints: Array) -> SparseCholesky:
    """Factorise a precision, conditional on `constraints`."""
    pattern = SparsityPattern(np.array(precision.coords), precision.shape[0], constraints)
    return SparseCholesky(pattern, precision.data)


def compute_log_variances(structure: sparse.sparray, constraints: Array) -> Array:
    """Compute the log of each level's variance, under the unscaled precision `structure`."""
    precision = add_ridge(structure)
    inverse = factorize_precision(precision, constraints).compute_selected_inverse()
    is_diagonal = precision.row == precision.col
    return np.log(np.bincount(precision.row[is_diagonal], inverse[is_diagonal]))
