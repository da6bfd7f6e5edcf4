"""The density of the latent scores v given the parameters and the data, and its mode.

With effects L v, row weights W and prior precision Q, its negative Hessian is H = A' W A + Q, where
A = Z L holds the loadings. H has the same sparsity pattern at all parameters.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayescount.arrays import Array, numeric
from bayescount.arrays.cholesky import SparseCholesky, SparsityPattern
from bayescount.arrays.newton import maximize_batch
from bayescount.density.factor import PosteriorFactor
from bayescount.density.latent_matrix import LatentMatrix
from bayescount.density.likelihood import RowDerivatives, build_jets
from bayescount.families import Predictors
from bayescount.terms.latent import LatentTerm

_TOLERANCE = 1e-15  # one more step leaves only rounding error, which differences of gradients need
# Where H is not definite, a step uses the first of these blends with the clipped H that is.
_CLIPPED_FRACTIONS = (0.0, 1e-4, 1e-3, 0.01, 0.04, 0.15, 0.5, 1.0)


class ConditionalPoint(NamedTuple):
    """The conditional density at one value of the scores."""

    scores: Array  # (effects,)
    value: float  # the weighted kernels, less v' Q v / 2
    eta: Predictors
    derivatives: RowDerivatives  # weighted
    loadings: Array  # (entries, rows)
    precision: Array  # Q, at `prior_indices`


class ConditionalDensity:
    """The density for one factor. Each search starts from `last_scores`, and updates them."""

    def __init__(self, factor: PosteriorFactor) -> None:
        self.layout, self.family, self.parts = factor.layout, factor.family, factor.family.parts
        self.rows = rows = factor.likelihood.kernel.rows
        self.fixed_rows = replace(rows, latent={})
        self.function = factor.likelihood.kernel.function
        self.matrix = LatentMatrix(self.layout, rows, self.parts)
        self.designs = self.matrix.designs
        # Every S_k of every term, repeated for each of its columns, as (indices, values).
        self.prior_matrices: dict[LatentTerm, list[tuple[Array, Array]]] = {}
        for term in self.designs:
            first = self.layout.effect_slices[term].start - self.layout.parameter_count
            size, columns = term.column_count, first + np.arange(term.column_count)
            self.prior_matrices[term] = []
            for matrix in term.precision_matrices:
                indices = size * np.array(matrix.coords, dtype=np.int64)[..., None] + columns
                self.prior_matrices[term].append((indices.reshape(2, -1), matrix.data.repeat(size)))
        self.prior_indices = np.hstack([i for x in self.prior_matrices.values() for i, _ in x])
        indices = np.c_[self.prior_indices, self.matrix.gram_indices]
        constraints = self.layout.build_constraints()
        self.pattern = SparsityPattern(indices, self.layout.effect_count, constraints)
        self.last_scores = np.zeros(self.layout.effect_count)

    def find_conditional_mode(
        self, parameters: Array
    ) -> tuple[ConditionalPoint, SparseCholesky] | None:
        """Find the mode at these working parameters, and factorise H. None if that fails."""
        evaluate_scores = self.condition_on(parameters)

        def evaluate_points(z: Array, _: Array) -> tuple[Array, Callable[[], tuple[Array, Array]]]:
            point = evaluate_scores(z[0])

            def compute_steps() -> tuple[Array, Array]:
                exact = point.derivatives.information
                for fraction in _CLIPPED_FRACTIONS:
                    change = fraction and fraction * (clip_information(exact) - exact)
                    if (cholesky := self.factorize_information(point, exact + change)).is_definite:
                        break
                gradient = self.compute_gradient(point, point.derivatives.slopes)
                step = cholesky.solve(gradient) if cholesky.is_definite else np.nan * gradient
                return gradient[None], step[None]

            return np.array([point.value]), compute_steps

        for start in (self.last_scores, 0 * self.last_scores):
            scores, _, converged = maximize_batch(evaluate_points, start[None], _TOLERANCE, 100, 40)
            if converged[0]:
                point = evaluate_scores(scores[0])
                cholesky = self.factorize_information(point, point.derivatives.information)
                if cholesky.is_definite:
                    self.last_scores = point.scores
                    return point, cholesky
        return None

    def condition_on(self, parameters: Array) -> Callable[[Array], ConditionalPoint]:
        """Return the function that evaluates the density of the scores at these parameters."""
        fixed_eta = self.fixed_rows.compute_predictors(parameters)
        loading_blocks, precision_blocks = [], []
        for term, design in self.designs.items():
            working = parameters[self.layout.parameter_slices[term]]
            scale = term.compute_scale_matrix(working)
            loading_blocks += list(
                scale * design.values if len(scale) == 1 else scale.T @ design.values
            )
            weights = term.compute_precision_weights(numeric, list(working))
            pairs = zip(weights, self.prior_matrices[term], strict=True)
            precision_blocks += [weight * values for weight, (_, values) in pairs]
        loadings, precision = np.vstack(loading_blocks), np.concatenate(precision_blocks)

        def evaluate_scores(scores: Array) -> ConditionalPoint:
            shifts = self.matrix.multiply_vector(loadings, scores)
            eta = fixed_eta.add_shifts({self.parts[part]: x for part, x in shifts.items()})
            derivatives = self.differentiate_rows(eta)
            log_prior = -scores @ self._multiply_precision(precision, scores) / 2
            value = derivatives.values.sum() + log_prior
            return ConditionalPoint(scores, value, eta, derivatives, loadings, precision)

        return evaluate_scores

    def differentiate_rows(self, eta: Predictors) -> RowDerivatives:
        """Differentiate each row's weighted kernel twice."""
        jet = self.function(numeric, self.rows.response, build_jets(eta, order=2))
        return RowDerivatives.from_jet(jet * self.rows.weight, self.parts)

    def assemble_information(self, information: Array, loadings: Array, precision: Array) -> Array:
        """Assemble A' W A + Q on the `pattern`, from W = `information` (parts, parts, rows)."""
        return np.concatenate([precision, self.matrix.compute_gram(loadings, information)])

    def factorize_information(self, point: ConditionalPoint, information: Array) -> SparseCholesky:
        """Factorise H at `point`, with W = `information`."""
        values = self.assemble_information(information, point.loadings, point.precision)
        return SparseCholesky(self.pattern, values)

    def compute_gradient(self, point: ConditionalPoint, slopes: Array) -> Array:
        """Compute A' g - Q v, from g = `slopes`, the derivatives by eta (parts, rows)."""
        gradient = self.matrix.multiply_transposed(point.loadings, slopes)
        return gradient - self._multiply_precision(point.precision, point.scores)

    def compute_effects(self, parameters: Array, scores: Array) -> Array:
        """Append the effects L v to the working parameters."""
        working = np.r_[parameters, scores]
        for term, columns in self.layout.effect_slices.items():
            scale = term.compute_scale_matrix(parameters[self.layout.parameter_slices[term]])
            working[columns] = (self.layout.get_effects(term, working) @ scale.T).ravel()
        return working

    def _multiply_precision(self, precision: Array, scores: Array) -> Array:
        rows, columns = self.prior_indices
        return np.bincount(rows, precision * scores[columns], len(scores))


def clip_information(information: Array) -> Array:
    """Keep the non-negative diagonal of each row's information, which makes H positive definite."""
    return np.maximum(information, 0.0) * np.eye(len(information))[..., None]
