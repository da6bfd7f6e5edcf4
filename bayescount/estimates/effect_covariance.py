"""The covariance of the effects given a mode's parameters, under Laplace's approximation.

It is T H^-1 T', where H is the information on the scores, and T maps those to a fit's coefficients.
Both are sparse, which keeps the cost linear in the number of levels.
"""

import numpy as np
from scipy import sparse

from bayescount.arrays import Array
from bayescount.arrays.cholesky import SparseCholesky, SparsityPattern
from bayescount.density.conditional import ConditionalDensity, clip_information
from bayescount.estimates.base import NewLevelsByTerm
from bayescount.specification import Specification

_MAX_VARIANCE_RATIO = 4.0


class EffectCovariance:
    """A gradient is a sparse row of derivatives by all the coefficients."""

    @np.errstate(all="ignore")
    def __init__(self, model: Specification, coefficients: Array) -> None:
        self._layout = layout = model.layout
        self._coefficients = coefficients
        working, entries, values = model.parameterization.to_working(coefficients), [], []
        for factor in (x for x in model.build_factors() if x.layout.latent_terms):
            density = ConditionalDensity(factor)
            values.append(_compute_information_entries(density, working[factor.indices]))
            indices = factor.indices[factor.layout.parameter_count :] - layout.parameter_count
            entries.append([indices[density.pattern.rows], indices[density.pattern.columns]])
        self._entries, self._values = np.hstack(entries), np.concatenate(values)
        blocks = []
        for term in layout.latent_terms:
            scale = term.compute_scale_matrix(working[layout.parameter_slices[term]])
            basis = model.parameterization.priors[term.name].basis
            blocks.append(sparse.kron(sparse.eye_array(term.level_count), basis @ scale))
        self._transform = sparse.block_diag([np.zeros((layout.parameter_count, 0)), *blocks], "csr")

    def sample_errors(self, count: int, rng: np.random.Generator) -> Array:
        """Sample deviations (count, coefficients) from the conditional modes."""
        return (
            self._transform
            @ self._factorize_information(self._entries, self._values).sample_normal(count, rng)
        ).T

    def compute_root(self, gradients: sparse.csr_array) -> Array:
        """Compute a triangular R, such that R' R is the covariance of a few linear combinations."""
        root = self._factorize_information(self._entries, self._values).whiten_gradients(
            (gradients @ self._transform).toarray().T
        )
        return np.linalg.qr(root, mode="r")

    def compute_variances(self, gradients: sparse.csr_array, new_levels: NewLevelsByTerm) -> Array:
        """Compute the variance of each of many linear combinations, which may involve new levels.

        H^-1 is needed only between scores that share a gradient. Adding those pairs to the pattern
        of H, as zeros, puts them in its selected inverse.
        """
        transform, precision = self._extend_scores(new_levels)
        slopes = sparse.csr_array(gradients @ transform)
        structure = slopes.astype(bool).astype(float)
        pairs = (structure.T @ structure).tocoo()
        indices = np.hstack([self._entries, precision.coords, pairs.coords])
        cholesky = self._factorize_information(
            indices, np.r_[self._values, precision.data, np.zeros(pairs.nnz)]
        )
        inverse = cholesky.compute_selected_inverse()[indices.shape[1] - pairs.nnz :]
        return _compute_quadratic_forms(
            slopes, sparse.csr_array((inverse, pairs.coords), pairs.shape)
        )

    def _extend_scores(
        self, new_levels: NewLevelsByTerm
    ) -> tuple[sparse.sparray, sparse.coo_array]:
        """T with the scores of new levels too, and the precision that their transitions add.

        With new scores v = B (all scores) + s e, that precision is R' R, where R = (I - B) / s.
        """
        layout, blocks, first = self._layout, [self._transform], self._layout.effect_count
        size = first + sum(term.column_count * len(x.parents) for term, x in new_levels.items())
        residuals = [sparse.csr_array((0, size))]
        for term, new in new_levels.items():
            parameters, count = self._coefficients[layout.parameter_slices[term]], len(new.parents)
            blocks.append(
                sparse.kron(sparse.eye_array(count), term.compute_covariance_root(parameters))
            )
            weights, sds = term.compute_transition(parameters[None], new)
            levels = np.c_[term.level_count + np.arange(count), np.maximum(new.parents, 0)]
            values = np.c_[np.ones(count), -weights[0]] / sds[0][:, None]
            arrays = values.ravel(), levels.ravel(), levels.shape[1] * np.arange(count + 1)
            by_level = sparse.csr_array(arrays, (count, term.level_count + count))
            fitted = np.r_[layout.effect_slices[term]] - layout.parameter_count
            columns = np.r_[fitted, first : (first := first + count * term.column_count)]
            selection = sparse.eye_array(size, format="csr")[columns]
            residuals.append(sparse.kron(by_level, sparse.eye_array(term.column_count)) @ selection)
        stacked = sparse.vstack(residuals, "csr")
        return sparse.block_diag(blocks, "csr"), (stacked.T @ stacked).tocoo()

    def _factorize_information(self, indices: Array, values: Array) -> SparseCholesky:
        size, constraints = int(indices.max()) + 1, self._layout.build_constraints()
        constraints = np.pad(constraints, [(0, 0), (0, size - constraints.shape[1])])
        return SparseCholesky(SparsityPattern(indices, size, constraints), values)


def _compute_quadratic_forms(slopes: sparse.csr_array, covariance: sparse.csr_array) -> Array:
    """g' S g for each row g of `slopes`. Columns that most rows share are multiplied as dense."""
    is_dense = np.bincount(slopes.indices, minlength=slopes.shape[1]) > max(slopes.shape[0] / 8, 8)
    dense, others = slopes[:, is_dense].toarray(), slopes[:, ~is_dense].tocoo()
    products = dense @ covariance[is_dense][:, is_dense].toarray()
    products += 2 * (others @ covariance[~is_dense][:, is_dense]).toarray()
    variances = np.vecdot(products, dense)
    if others.nnz:
        membership = sparse.eye_array(len(variances), format="csc")[:, others.row]
        left, right = (membership.T @ membership).nonzero()
        entries = covariance[~is_dense][:, ~is_dense].sorted_indices()[
            others.col[left], others.col[right]
        ]
        variances += np.bincount(
            others.row[left], others.data[left] * others.data[right] * entries, len(variances)
        )
    return np.maximum(variances, 0.0)


def _compute_information_entries(density: ConditionalDensity, working: Array) -> Array:
    """The entries of H at `working`, clipped if convex rows cancel most of a level's curvature."""
    point = density.condition_on(working)(density.last_scores)
    exact = density.differentiate_rows(density.rows.compute_predictors(working)).information
    clipped = density.assemble_information(clip_information(exact), point.loadings, point.precision)
    exact = density.assemble_information(exact, point.loadings, point.precision)
    if not (cholesky := SparseCholesky(density.pattern, exact)).is_definite:
        return clipped
    if not density.family.is_mixture:
        return exact
    clipped_inverse = SparseCholesky(density.pattern, clipped).compute_selected_inverse()
    is_diagonal = density.pattern.rows == density.pattern.columns
    ratios = (cholesky.compute_selected_inverse() / clipped_inverse)[is_diagonal]
    return clipped if ratios.max() > _MAX_VARIANCE_RATIO else exact
