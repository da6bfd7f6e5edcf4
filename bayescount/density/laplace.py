"""The density of the parameters, with the effects integrated out by Laplace's method.

With f(v) the log-likelihood plus the log prior of the scores, and H its negative Hessian at its
mode, the marginal log-likelihood is f - log(det H) / 2, as in glmmTMB.
"""

from dataclasses import dataclass, field

import numpy as np

from bayescount.arrays import Array, Tensor, numeric
from bayescount.arrays.cholesky import SparseCholesky
from bayescount.arrays.jet import Jet
from bayescount.density.conditional import ConditionalDensity, ConditionalPoint, clip_information
from bayescount.density.factor import PosteriorFactor
from bayescount.density.joint import JointDensity, ParameterDensity
from bayescount.terms.covariance import compute_inner_product

_STEP = 1e-4  # in eta, for third derivatives by central differences of the second


@dataclass(frozen=True, eq=False)
class LaplaceDensity(ParameterDensity):
    """A factor with latent terms.

    A row's log-likelihood can be convex, as that of a zero is under zero inflation. Then det H can
    approach 0, which makes a false, infinite mode. `is_clipped` leaves such curvature out of the
    determinant: that is no longer Laplace's value, but is a safe start for a sampler.
    """

    conditional: ConditionalDensity = field(kw_only=True)
    is_clipped: bool = False

    @np.errstate(all="ignore")
    def constrain_points(self, z: Array) -> Array:
        """Search for the effects' conditional modes, which are NaN where that fails."""
        points = []
        for parameters in self.evaluate_priors(z)[0]:
            mode = self.conditional.find_conditional_mode(parameters)
            scores = mode[0].scores if mode else np.nan * self.conditional.last_scores
            points.append(self.conditional.compute_effects(parameters, scores))
        return np.array(points)

    def compute_log_likelihoods(self, working: Array) -> Array:
        return np.array([self._integrate_effects(x, needs_gradient=False)[0] for x in working])

    def differentiate_likelihood(self, working: Array) -> tuple[Tensor, Array]:
        return self._integrate_effects(working, needs_gradient=True)

    def _integrate_effects(self, parameters: Array, needs_gradient: bool) -> tuple[float, Array]:
        if (mode := self.conditional.find_conditional_mode(parameters)) is None:
            return -np.inf, np.zeros(self.size)
        value, gradient, _ = self.factor.likelihood.free.compute_derivatives(parameters, order=1)
        log_integral, slopes = self._integrate_kernel(parameters, *mode, needs_gradient)
        return value + log_integral, gradient + slopes

    def _integrate_kernel(
        self,
        parameters: Array,
        point: ConditionalPoint,
        cholesky: SparseCholesky,
        needs_gradient: bool,
    ) -> tuple[float, Tensor]:
        determinant = cholesky
        if self.is_clipped:
            information = clip_information(point.derivatives.information)
            determinant = self.conditional.factorize_information(point, information)
        value = point.value - determinant.compute_log_determinant() / 2
        for term in self.conditional.designs:
            working = list(parameters[self.factor.layout.parameter_slices[term]])
            value += term.column_count * term.compute_log_determinant(numeric, working) / 2
        if not needs_gradient:
            return value, 0.0
        inverse = determinant.compute_selected_inverse()
        return value, self._differentiate_integral(parameters, point, cholesky, inverse)

    def _differentiate_integral(
        self, parameters: Array, point: ConditionalPoint, cholesky: SparseCholesky, inverse: Array
    ) -> Array:
        """Compute the exact gradient, from the selected inverse S of the determinant's matrix.

        The determinant changes with each eta by d = -tr(S A' W' A) / 2, and also because the mode
        moves. The adjoint a = H^-1 A' d accounts for that in one solve: with g the rows' slopes,
        the total derivative by eta is t = g + d - W A a, that by A is t v' + g a' - W A S, and
        that by Q is -v v' / 2 - a v' - S / 2. Adding the gradient in v, which is 0 at the exact
        mode, to A' d cancels the rounding error of g, which matters for counts in the millions.
        """
        scores, _, eta, (_, slopes, information), loadings, precision = point
        conditional, prior_count = self.conditional, len(precision)
        matrix, parts = conditional.matrix, conditional.matrix.entry_parts
        products = matrix.multiply_inverse(loadings, inverse[prior_count:])  # S A', by part
        covariances = {  # of each row's eta in a pair of parts
            (p, q): np.einsum("a,ai,ai->i", 1.0 * (parts == p), loadings, products[q])
            for p in products
            for q in products
        }
        direct = np.empty_like(slopes)
        for index, part in enumerate(conditional.parts):
            shifted = (eta.add_shifts({part: step}) for step in (_STEP, -_STEP))
            up, down = (
                self._select_information(conditional.differentiate_rows(x).information)
                for x in shifted
            )
            direct[index] = sum((down[x] - up[x]) * covariances[x] for x in covariances) / (
                4 * _STEP
            )
        adjoint = cholesky.solve(conditional.compute_gradient(point, slopes + direct))
        total = slopes + direct
        for other, shift in matrix.multiply_vector(loadings, adjoint).items():
            total -= information[:, other] * shift
        by_part = dict(zip(conditional.parts, total, strict=True))
        gradient = conditional.fixed_rows.compute_gradient(by_part, self.size)

        by_loading = total[parts] * matrix.gather_effects(scores)
        by_loading += slopes[parts] * matrix.gather_effects(adjoint)
        for other, product in products.items():
            by_loading -= self._select_information(information)[parts, other] * product
        rows, columns = conditional.prior_indices
        by_precision = -(scores[rows] / 2 + adjoint[rows]) * scores[columns]
        by_precision -= inverse[:prior_count] / 2
        self._add_term_gradients(gradient, parameters, by_loading, by_precision)
        return gradient

    def _add_term_gradients(
        self, gradient: Array, parameters: Array, by_loading: Array, by_precision: Array
    ) -> None:
        """Apply the chain rule through each term's L, c_k and log det Q."""
        for term, design in self.conditional.designs.items():
            indices = range(self.size)[self.factor.layout.parameter_slices[term]]
            working = [Jet.create_variable(index, parameters[index], order=1) for index in indices]
            term_slopes = by_loading[self.conditional.matrix.entry_slices[term]]
            by_scale = (design.values @ term_slopes.reshape(design.values.shape).mT).sum(axis=0)
            total = term.compute_log_determinant(numeric, working) * (term.column_count / 2)
            scale = term.compute_scale(numeric, working)
            total = sum(map(compute_inner_product, scale, by_scale), total)
            weights = term.compute_precision_weights(numeric, working)
            matrices = self.conditional.prior_matrices[term]
            for weight, (_, values) in zip(weights, matrices, strict=True):
                matrix_slopes, by_precision = np.split(by_precision, [len(values)])
                total = total + weight * (matrix_slopes @ values)
            for index, slope in total.first.items():
                gradient[index] += slope

    def _select_information(self, information: Array) -> Array:
        return clip_information(information) if self.is_clipped else information


def build_parameter_density(factor: PosteriorFactor, has_jacobian: bool) -> ParameterDensity:
    """Build the density of a factor's parameters: for a sampler's start, or else for a mode."""
    if not factor.layout.latent_terms:
        return JointDensity(factor, has_jacobian)
    conditional = ConditionalDensity(factor)
    return LaplaceDensity(factor, has_jacobian, conditional=conditional, is_clipped=has_jacobian)
