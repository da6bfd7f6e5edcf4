"""The robustly standardised design, on whose coefficients the default priors are defined.

It does not depend on units, origins, an outlying value or the baseline of a factor:

- A numeric variable is centred at its median and divided by a robust scale.
- A spline's columns are made uncorrelated with variance 1, with outlying rows downweighted.
- An interaction or power is made orthogonal to the lower-order terms that it contains, with
  outlying rows downweighted. Without that, `year:group` would be nearly a multiple of `group`.
- A factor's treatment contrasts become orthonormal ones. Independent normal priors on those equal
  independent normal effects of all levels, less their mean, which are exchangeable.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from bayescount.arrays import Array
from bayescount.formula.design import Design
from bayescount.formula.design_columns import Column, ColumnComponent
from bayescount.formula.evaluation import Evaluator
from bayescount.formula.expression import Expression
from bayescount.formula.functions import SPLINES
from bayescount.priors.robust_scale import (
    compute_outlier_factors,
    compute_whitening,
    estimate_location_scale,
)
from bayescount.priors.standardization import StandardizedDesign, find_intercept_columns

_SPLINE_DEGREE = 4  # one more than the growth rate of a cubic


def standardize_matrix_robustly(
    design: Design, raw: Array, data: Evaluator, frequency: Array, has_user_prior: Array
) -> StandardizedDesign:
    """Standardise `raw` (rows, columns), the design matrix of `data`, weighted by `frequency`.

    A factor or spline keeps its original basis if `has_user_prior` marks one of its columns.
    """
    builder = _RobustDesignBuilder(design, raw, frequency)
    for expression in dict.fromkeys(itertools.chain(*design.side.terms)):
        if expression.function in SPLINES:
            builder.whiten_spline(expression, data, has_user_prior)
    blocks = defaultdict(list)
    for j in np.flatnonzero(~builder.result.is_intercept).tolist():
        blocks[_get_block_key(design.columns[j])].append(j)
    for indices in sorted(blocks.values(), key=lambda x: builder.degrees[x[0]].total()):
        builder.add_block(indices, rotate=not has_user_prior[indices].any())
    return builder.result


class _RobustDesignBuilder:
    """Fills in `result` one block at a time. A block's columns differ only in their levels."""

    def __init__(self, design: Design, raw: Array, frequency: Array) -> None:
        self._design, self._frequency = design, 1.0 * frequency
        self.degrees = [_compute_degrees(column.components) for column in design.columns]
        column_count, is_intercept = raw.shape[1], find_intercept_columns(design, raw)
        matrix, basis, scale = raw.copy(order="F"), np.eye(column_count), np.ones(column_count)
        is_contrast = np.zeros(column_count, bool)
        self.result = StandardizedDesign(matrix, basis, scale, is_intercept, is_contrast)
        self._has_intercept = bool(is_intercept.any())
        # The completed blocks, and the scale and outlier factors of each numeric product.
        self._blocks = [np.flatnonzero(is_intercept).tolist()] * self._has_intercept
        self._regressors: dict[int, list[int]] = {}  # by each block's first column
        self._scales: dict[frozenset[ColumnComponent], float] = {frozenset(): 1.0}
        self._outlier_factors: list[tuple[Counter[str], Array]] = []

    def whiten_spline(self, spline: Expression, data: Evaluator, has_user_prior: Array) -> None:
        """Change the basis of `spline` in every term, before any block is added."""
        spline_blocks = defaultdict(list)  # column indices, by the other components
        for j, column in enumerate(self._design.columns):
            if spline in (component.expression for component in column.components):
                others = tuple(x for x in column.components if x.expression != spline)
                spline_blocks[others].append(j)
        x = data.evaluate_numeric(spline.argument, "predictor")
        values = data.evaluate_expression(spline)
        assert isinstance(values, dict)
        location, scale = estimate_location_scale(x, self._frequency, has_intercept=True)
        factors = compute_outlier_factors(x, location, scale) ** _SPLINE_DEGREE
        is_diagonal = any(has_user_prior[block].any() for block in spline_blocks.values())
        spline_matrix = np.column_stack(list(values.values()))
        whitening = compute_whitening(spline_matrix, self._frequency / factors**2, is_diagonal)
        for block in spline_blocks.values():
            components = (x for j in block for x in self._design.columns[j].components)
            keys = [x.key for x in components if x.expression == spline]
            basis_indices = np.array(keys) - 1  # aliased columns may be absent
            block_whitening = whitening[np.ix_(basis_indices, basis_indices)]
            for array in (self.result.matrix, self.result.basis):
                array[:, block] = array[:, block] @ block_whitening
        self._scales |= {frozenset([ColumnComponent(spline, key)]): 1.0 for key in values}
        self._outlier_factors.append((spline.degrees, factors))

    def add_block(self, indices: list[int], rotate: bool) -> None:
        matrix, basis, scale, is_intercept, is_level_contrast = self.result
        components = self._design.columns[indices[0]].components
        numeric = frozenset(x for x in components if not x.is_level)
        location = self._record_numeric_scale(numeric, indices)
        if rotate and (root := self._build_contrast_root(indices)) is not None:
            self._rotate_columns(indices, root)
            basis[:, indices], is_level_contrast[indices] = basis[:, indices] @ root, True
        if location is not None and len(numeric) == len(components):
            matrix[:, indices[0]] -= location
            basis[is_intercept, indices[0]] -= location
        else:
            self._project_out_margins(indices)
        if numeric not in self._scales:
            self._scales[numeric] = self._find_residual_scale(numeric, indices)
        scale[indices] = self._scales[numeric]
        for j in indices:
            matrix[:, j] /= scale[j]
            basis[:, j] /= scale[j]
        self._blocks.append(indices)

    def _rotate_columns(self, indices: list[int], root: Array) -> None:
        """Multiply the block by `root`, in linear time: a row has at most one entry in a block."""
        matrix = self.result.matrix
        codes, values = np.zeros(len(matrix), dtype=np.intp), np.zeros(len(matrix))
        for code, j in enumerate(indices):
            rows = np.flatnonzero(matrix[:, j] != 0)
            codes[rows], values[rows] = code, matrix[rows, j]
        for j, loadings in zip(indices, root.T, strict=True):
            np.multiply(loadings[codes], values, out=matrix[:, j])

    def _record_numeric_scale(
        self, numeric: frozenset[ColumnComponent], indices: list[int]
    ) -> float | None:
        """Record the scale of a numeric product that has no margins, and return its location."""
        degrees = _compute_degrees(list(numeric))
        if numeric in self._scales or any(other < degrees for other, _ in self._outlier_factors):
            return None
        values = self.result.matrix[:, indices].sum(axis=1)  # each factor's dummies add up to 1
        location, scale = estimate_location_scale(values, self._frequency, self._has_intercept)
        self._scales[numeric] = scale
        self._outlier_factors.append((degrees, compute_outlier_factors(values, location, scale)))
        return location

    def _find_residual_scale(
        self, numeric: frozenset[ColumnComponent], indices: list[int]
    ) -> float:
        singletons = [frozenset([component]) for component in numeric]
        if all(singleton in self._scales for singleton in singletons):
            return math.prod(self._scales[singleton] for singleton in singletons)
        residuals = self.result.matrix[:, indices].sum(axis=1)
        return estimate_location_scale(residuals, self._frequency, self._has_intercept)[1]

    def _project_out_margins(self, indices: list[int]) -> None:
        """Subtract the block's weighted least-squares fit on the constant and on its margins."""
        matrix, basis, _, is_intercept, _ = self.result
        degrees, aliased = self.degrees[indices[0]], self._find_aliased_columns(indices)
        blocks = [x for x in self._blocks if self._is_margin(x[0], degrees) or aliased[x].any()]
        # A margin is already residualised on its own regressors, so those are included too.
        margin_indices = sorted({j for x in blocks for j in (*x, *self._regressors.get(x[0], ()))})
        self._regressors[indices[0]] = margin_indices
        regressors, loadings = matrix[:, margin_indices], basis[:, margin_indices]
        if self._has_intercept:
            regressors = np.column_stack([regressors, np.ones(len(matrix))])
            loadings = np.column_stack([loadings, is_intercept])
        max_outlier_factors = np.ones(len(matrix))
        for other, factors in self._outlier_factors:
            if other <= degrees:
                max_outlier_factors = np.maximum(max_outlier_factors, factors)
        # At this power, the weight of a row falls faster than its squared residual grows.
        sqrt_weights = np.sqrt(self._frequency) / max_outlier_factors ** degrees.total()
        projection = np.linalg.pinv(regressors * sqrt_weights[:, None], rcond=1e-9) * sqrt_weights
        for j in indices:
            column = matrix[:, j]
            squared_norm, coefficients = column @ column, projection @ column
            column -= regressors @ coefficients
            basis[:, j] -= loadings @ coefficients
            if column @ column <= 1e-26 * squared_norm:
                column[:] = 0.0  # the residual is rounding error: the column is aliased

    def _is_margin(self, index: int, degrees: Counter[str]) -> bool:
        """Whether a column's block spans a margin of `degrees`. Dummies span the constant too."""
        components = self._design.columns[index].components
        non_dummies = [x for x in components if x.is_contrast or not x.is_level]
        without_dummies = _compute_degrees(non_dummies)
        return any(Counter() < x < degrees for x in (self.degrees[index], without_dummies))

    def _find_dropped_columns(self, indices: list[int]) -> tuple[list[Column], Array]:
        """The block's dependent columns that the design dropped, with their loadings."""
        if not (aliases := self._design.aliases):
            return [], np.empty((len(self.degrees), 0))
        key = _get_block_key(self._design.columns[indices[0]])
        dropped_indices = [j for j, x in enumerate(aliases.dependent) if _get_block_key(x) == key]
        return [aliases.dependent[j] for j in dropped_indices], aliases.loadings[:, dropped_indices]

    def _find_aliased_columns(self, indices: list[int]) -> Array:
        """A mask of the columns that the block spans because its factor is nested in theirs."""
        return self._find_dropped_columns(indices)[1].any(axis=1)

    def _build_contrast_root(self, indices: list[int]) -> Array | None:
        """A root of the coefficients' covariance under independent standard normal level effects.

        None if no factor has more than one contrast, which is then exchangeable as it is.
        """
        dropped, loadings = self._find_dropped_columns(indices)
        columns = [*(self._design.columns[j] for j in indices), *dropped]
        factors = [(i, x) for i, x in enumerate(columns[0].components) if x.is_level]
        levels = self._design.levels
        if not any(x.is_contrast and len(levels[x.expression]) > 2 for _, x in factors):
            return None
        is_complete = not self._design.aliases
        product = np.ones((len(columns), len(columns)))
        for position, factor in factors:
            names = levels[factor.expression][factor.is_contrast :]
            root = np.eye(len(names))
            if factor.is_contrast and len(names) > 1:
                root = _build_orthonormal_contrasts(self._count_levels(indices, len(names) + 1))
            lookup = {name: code for code, name in enumerate(names)}
            codes = [lookup[str(column.components[position].key)] for column in columns]
            product *= (root if is_complete else root @ root.T)[np.ix_(codes, codes)]
        if is_complete:
            return product  # the Kronecker product of the factors' roots
        # A dropped column's effect is absorbed by the columns of which it is a combination.
        absorption = np.hstack([np.eye(len(indices)), loadings[indices]])
        return np.linalg.cholesky(absorption @ product @ absorption.T)

    def _count_levels(self, indices: list[int], level_count: int) -> Array:
        """The row count of each level of a main effect. For any other block, equal counts."""
        if len(self._design.columns[indices[0]].components) > 1 or len(indices) + 1 < level_count:
            return np.ones(level_count)
        counts = np.array([self.result.matrix[:, j].sum() for j in indices])
        return np.r_[len(self._frequency) - counts.sum(), counts]


def _build_orthonormal_contrasts(level_counts: Array) -> Array:
    """The treatment coefficients (K - 1, K - 1) of an orthonormal basis of effects that sum to 0.

    The basis is a Householder reflection. Each vector has one value at all levels but its own and
    the rarest, so the columns of a wide factor stay compressible.
    """
    count, pivot = len(level_counts), int(level_counts.argmin())
    effects = np.eye(count) - (1 - count**-0.5) / (count - 1)
    effects[pivot] = -(count**-0.5)
    effects = np.delete(effects, pivot, axis=1)
    return effects[1:] - effects[0]


def _get_block_key(column: Column) -> Hashable:
    return tuple(x._replace(key="") if x.is_level else x for x in column.components)


def _compute_degrees(components: Sequence[ColumnComponent]) -> Counter[str]:
    """The degree of a product in each variable. Column k of `poly(x, n)` has degree k in x."""
    degrees: Counter[str] = Counter()
    for expression, key, _ in components:
        if expression.function == "poly" and isinstance(key, int):
            degrees.update({name: key * x for name, x in expression.argument.degrees.items()})
        else:
            degrees.update(expression.degrees)
    return degrees
