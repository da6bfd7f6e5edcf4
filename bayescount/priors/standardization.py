"""A well-conditioned form of a design, for maximum likelihood and for rank tests.

Each column is made orthogonal to the constant and to the lower-order terms that it contains, and
is then scaled.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from bayescount.arrays import Array
from bayescount.errors import DataError
from bayescount.formula.design import Design


class StandardizedDesign(NamedTuple):
    """A reparameterised design: matrix = raw @ basis, and raw coefficients = basis @ its own."""

    matrix: Array
    basis: Array
    scale: Array  # the divisor of each orthogonalised column
    is_intercept: Array  # the intercept or, without one, a factor's full set of dummies
    is_level_contrast: Array  # orthonormal contrasts, which only a robust design has

    def build_working_transform(self, has_user_prior: Array) -> Array:
        """The matrix that maps standardised coefficients to working coefficients.

        A default prior applies to a standardised coefficient. A user's prior, marked in
        `has_user_prior`, applies to a raw one.
        """
        return np.where(has_user_prior[:, None], self.basis, np.eye(len(has_user_prior)))


def check_magnitudes(names: list[str], matrix: Array) -> None:
    """Reject a column of `matrix` whose square would overflow or underflow."""
    with np.errstate(all="ignore"):
        squares = np.einsum("ij,ij->j", matrix, matrix)
    for j in np.flatnonzero((squares > 1e200) | (squares < 1e-200 * len(matrix))):
        if (magnitude := np.abs(matrix[:, j]).max()) > 1e100 or 0 < magnitude < 1e-100:
            raise DataError(
                f"The largest value of {names[j]!r} is {magnitude:.3g}. Change its units."
            )


def standardize_matrix(design: Design, raw: Array, weights: Array) -> StandardizedDesign:
    """Standardise the design matrix `raw` (rows, columns), with frequency `weights` (rows,)."""
    column_count, total_weight = raw.shape[1], weights.sum()
    lows, highs = raw.min(axis=0), raw.max(axis=0)
    max_magnitudes = np.maximum(highs, -lows)
    is_intercept = find_intercept_columns(design, raw)
    means = weights @ raw / total_weight * (is_intercept.any() & ~is_intercept)
    matrix = np.subtract(raw, means, order="F")
    basis, scale = np.eye(column_count), np.ones(column_count)
    basis[is_intercept] -= means
    indices_by_degree: dict[frozenset[tuple[str, int]], list[int]] = {}
    for j, column in enumerate(design.columns):
        indices_by_degree.setdefault(frozenset(column.degrees.items()), []).append(j)
    degree_groups = [(Counter(dict(key)), indices) for key, indices in indices_by_degree.items()]
    degree_groups.sort(key=lambda group: group[0].total())

    # Lower orders first, so that each projection is on columns that are already well scaled.
    for group_index, (degree, columns) in enumerate(degree_groups):
        indices = [j for j in columns if not is_intercept[j]]
        lower_groups = degree_groups[:group_index] if degree.total() > 1 else []
        margins = [j for other, group in lower_groups if other and other < degree for j in group]
        if margins:
            sqrt_weights = np.sqrt(weights)[:, None]
            regressors, responses = (matrix[:, x] * sqrt_weights for x in (margins, indices))
            coefficients = np.linalg.lstsq(regressors, responses, rcond=1e-9)[0]
            matrix[:, indices] -= matrix[:, margins] @ coefficients
            basis[:, indices] -= basis[:, margins] @ coefficients
        for j in indices:
            sd = np.sqrt(
                np.einsum("i,i,i", weights, matrix[:, j], matrix[:, j]) / max(total_weight - 1, 1)
            )
            if sd <= 1e-13 * max_magnitudes[j]:
                matrix[:, j] = 0.0  # the residual is rounding error: the column is aliased
                continue
            low, high, is_main_effect = lows[j], highs[j], len(design.columns[j].term) == 1
            is_plain = is_main_effect and not margins and low < high
            is_binary = is_plain and is_two_valued(raw[:, j], low, high)
            scale[j] = high - low if is_binary else sd
            matrix[:, j] *= 1 / scale[j]
            basis[:, j] /= scale[j]
    return StandardizedDesign(matrix, basis, scale, is_intercept, np.zeros(column_count, bool))


def is_two_valued(column: Array, low: float, high: float) -> bool:
    """Whether every value is `low` or `high`. The first 20 rows are tested first, for speed."""
    return all(((rows == low) | (rows == high)).all() for rows in (column[:20], column))


def find_intercept_columns(design: Design, raw: Array) -> Array:
    """A mask of the columns of the first term whose dummies sum to 1 in every row."""
    for term in design.side.terms:
        if all(x in design.levels for x in term):
            is_in_term = np.array([column.term == term for column in design.columns], dtype=bool)
            if is_in_term.any() and np.all(sum(raw[:, j] for j in np.flatnonzero(is_in_term)) == 1):
                return is_in_term
    return np.zeros(raw.shape[1], dtype=bool)
