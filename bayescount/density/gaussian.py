"""A Gaussian approximation to the posterior of all the coefficients, given the hyperparameters.

The hyperparameters h are the latent terms' parameters, and x holds the fixed coefficients and the
effects. With one quadratic t' x - x' G x / 2 for the likelihood and the fixed priors, and the
effects' prior precision P(h), the log posterior is exactly

    M(h) + log N(x; m, H^-1) + r(x),    where H = G + P(h) and m = H^-1 t.

The remainder r is what the quadratic omits. It does not depend on h, and G and t are arbitrary:
their errors cost speed alone. Both h and the fixed coefficients are in the unbounded form `z`.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayescount.arrays import Array, numeric
from bayescount.arrays.cholesky import SparseCholesky, SparsityPattern
from bayescount.arrays.stacked_cholesky import StackedCholesky
from bayescount.data.row_batch import RowBatch
from bayescount.density.joint import ParameterDensity
from bayescount.density.likelihood import build_jets

_MIN_PRECISION = 1e-4  # of a fixed coefficient, which keeps H definite where its prior is convex


class Conditional(NamedTuple):
    """The approximation at each walker's hyperparameters."""

    means: Array
    log_marginals: Array  # M(h), or -inf where floats overflow


class GaussianApproximation:
    """The quadratic is the average of the expansions at points `z` (points, coefficients)."""

    @np.errstate(all="ignore")
    def __init__(self, density: ParameterDensity, z: Array) -> None:
        self._density, self.layout = density, density.factor.layout
        self.hyper = self.layout.part_slices["group"]
        self._indices = np.delete(np.arange(self.layout.size), self.hyper)  # of x
        self._gram = self._average_information(z)
        x = z[:, self._indices]
        self._shift = (self._differentiate_total(x)[1] + x @ self._gram).mean(axis=0)

        matrices = [self._gram.tocoo(), *self._list_prior_matrices()]
        constraints = self.layout.build_constraints()
        constraints = np.pad(constraints, [(0, 0), (self.hyper.start, 0)])
        indices = np.hstack([matrix.coords for matrix in matrices])
        self.pattern = SparsityPattern(indices, len(self._indices), constraints)
        self.cost = density.cost + len(self.pattern.upper_rows)  # of a point, in rows and entries
        data = np.concatenate([x.data for x in matrices])
        owners = np.repeat(np.arange(len(matrices)), [x.nnz for x in matrices])
        self._entries = data, owners
        self._basis = np.array(
            [self.pattern.sum_upper_entries(data * (owners == k)) for k in range(len(matrices))]
        )

    def split_points(self, z: Array) -> tuple[Array, Array]:
        """Split `z` into h and x."""
        return z[:, self.hyper], z[:, self._indices]

    def join_points(self, h: Array, x: Array) -> Array:
        """Invert `split_points`."""
        return np.hstack([x[:, : self.hyper.start], h, x[:, self.hyper.start :]])

    def condition_on(self, h: Array, cholesky: StackedCholesky) -> Conditional:
        """Factorise H in `cholesky`, at each row of `h`."""
        weights, log_priors = self._compute_weights(h)
        is_valid = np.isfinite(weights.sum(axis=1) + log_priors)
        upper_values = np.where(is_valid[:, None], weights, 1.0) @ self._basis
        log_determinants = cholesky.factorize_matrices(upper_values)
        means = cholesky.solve(np.tile(self._shift, (len(h), 1)))
        log_marginals = log_priors + (means @ self._shift - log_determinants) / 2
        is_valid &= np.isfinite(log_marginals)
        return Conditional(means, np.where(is_valid, log_marginals, -np.inf))

    def compute_remainders(self, x: Array) -> tuple[Array, Array]:
        """Compute r and its gradient at each row of `x`."""
        values, gradients = self._differentiate_total(x)
        products = (self._gram @ x.T).T
        return values - np.vecdot(x, self._shift - products / 2), gradients - self._shift + products

    def compute_effective_sizes(self, h: Array) -> Array:
        """Compute each coefficient of x's effective degrees of freedom: the diagonal of H^-1 G."""
        data, owners = self._entries
        cholesky = SparseCholesky(self.pattern, data * self._compute_weights(h[None])[0][0, owners])
        if not cholesky.is_definite:
            return np.full(len(self._indices), np.nan)
        products = cholesky.compute_selected_inverse() * data * (owners == 0)
        return np.bincount(self.pattern.rows, products)

    def _differentiate_total(self, x: Array) -> tuple[Array, Array]:
        """The log-likelihood plus the fixed coefficients' log priors, and its gradient by x."""
        fixed = slice(self.hyper.start)
        z = self.join_points(np.zeros((len(x), self.hyper.stop - self.hyper.start)), x)
        working, log_priors = self._density.differentiate_priors(x[:, fixed], order=1)
        z[:, fixed] = working[0]
        values, gradients, _ = self._density.factor.likelihood.compute_derivatives(z, order=1)
        gradients[:, fixed] = gradients[:, fixed] * working[1] + log_priors[1]
        return values + log_priors[0].sum(axis=1), self.split_points(gradients)[1]

    def _average_information(self, z: Array) -> sparse.csr_array:
        """G omits the couplings between parts, so that it can be made positive semi-definite."""
        factor, count = self._density.factor, self.layout.parameter_count
        rows = factor.likelihood.kernel.rows
        working, log_priors = self._density.differentiate_priors(z[:, :count], order=2)
        eta = rows.compute_predictors(np.hstack([working[0], z[:, count:]]))
        curvatures = factor.family.logpmf(numeric, rows.response, build_jets(eta, order=2)).second
        precisions = np.maximum(-log_priors[2].mean(axis=0), _MIN_PRECISION)
        total = sparse.diags_array(np.pad(precisions, (0, self.layout.effect_count)))
        for part, columns in rows.part_slices.items():
            weights = -curvatures[part, part].mean(axis=0) * rows.weight
            fixed = rows.get_matrix(part) * working[1][:, columns].mean(axis=0)
            total = total + _compute_part_gram(rows, part, fixed, weights, self.layout.size)
        return sparse.csr_array(total)[self._indices][:, self._indices]

    def _list_prior_matrices(self) -> list[sparse.coo_array]:
        """The matrices of which P is a combination: S_k by each pair of a term's columns."""
        matrices, size = [], len(self._indices)
        for term, effects in self.layout.effect_slices.items():
            first, count = effects.start - self.hyper.stop + self.hyper.start, term.column_count
            for matrix in term.precision_matrices:
                level_indices = first + count * np.array(matrix.coords, dtype=np.int64)
                for columns in np.ndindex(count, count):
                    indices = level_indices + np.array(columns)[:, None]
                    matrices.append(sparse.coo_array((matrix.data, tuple(indices)), (size, size)))
        return matrices

    def _compute_weights(self, h: Array) -> tuple[Array, Array]:
        """The weights of G and those matrices, and log p(h) + log det P / 2."""
        z = np.pad(h, [(0, 0), (self.hyper.start, 0)])
        working, log_priors = self._density.evaluate_priors(z)  # the fixed priors add a constant
        weights = [np.ones((len(h), 1))]
        for term in self.layout.latent_terms:
            parameters = working[:, self.layout.parameter_slices[term]]
            scale, columns = term.compute_scale_matrix(parameters), list(parameters.T)
            log_scale = np.log(np.diagonal(scale, axis1=1, axis2=2)).sum(axis=1)
            scale[~np.isfinite(log_scale)] = np.eye(term.column_count)
            inverse = np.linalg.inv(scale)
            precisions = (inverse.mT @ inverse).reshape(len(h), -1)
            for weight in term.compute_precision_weights(numeric, columns):
                weights.append(np.reshape(weight, (-1, 1)) * precisions)
            log_priors += term.column_count * term.compute_log_determinant(numeric, columns) / 2
            log_priors -= (term.level_count - len(term.constraints)) * log_scale
        return np.hstack(weights), log_priors


def _compute_part_gram(
    rows: RowBatch, part: str, fixed: Array, weights: Array, size: int
) -> sparse.sparray:
    """Compute A' diag(`weights`) A without negative eigenvalues, for a part's whole design A."""
    designs = [design for design in rows.latent.values() if design.part == part]
    weights = np.maximum(weights, 0.0) if designs else weights
    blocks = [(np.arange(size)[rows.part_slices[part]], fixed.T)]
    blocks += [design.get_dense_block() for design in designs if design.is_dense]
    indices, dense = map(np.concatenate, zip(*blocks, strict=True))
    gram = dense * weights @ dense.T
    if not designs:
        values, vectors = np.linalg.eigh(gram)
        gram = vectors * np.abs(values) @ vectors.T
    selection = sparse.eye_array(size, format="csc")[:, indices]
    total = selection @ sparse.csr_array(gram) @ selection.T
    if all(design.is_dense for design in designs):
        return total
    latent = rows.get_latent_matrix(part, size, has_dense=False)
    cross = sparse.csr_array(latent @ (dense * weights).T) @ selection.T
    return total + cross + cross.T + (latent * weights) @ latent.T
