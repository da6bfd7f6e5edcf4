"""The exact joint posterior of parameters and effects, in coordinates without a funnel.

Given the parameters, a level's effects are nearly normal, with a precision that is the prior's
plus the data's. Samplers move `u`, their standard score under that normal. For a level with few
data this is the non-centred form, and for one with many the centred form, so neither extreme
narrows as a variance changes. It is only a change of variables: its errors cost speed alone.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayescount.arrays import Array, Tensor, numeric
from bayescount.arrays.jet import Jet
from bayescount.arrays.newton import OptimizationResult
from bayescount.density.base import LogDensity, replace_overflows
from bayescount.density.elimination import LevelExpansion, eliminate_terms
from bayescount.density.laplace import LaplaceDensity
from bayescount.terms.covariance import Triangle, compute_inner_product, compute_square_root


class _TermValues(NamedTuple):
    effects: list[Tensor]  # (..., levels) for each column
    log_densities: Tensor  # (..., levels): the log prior and the log Jacobian


class ReparameterizedDensity(LogDensity):
    """`z` is that of `marginal`, followed by `u`. The likelihood is expanded at `mode`."""

    def __init__(self, marginal: LaplaceDensity, mode: OptimizationResult) -> None:
        self.factor, self._marginal, self._mode = marginal.factor, marginal, mode
        self._layout, self._likelihood = self.factor.layout, self.factor.likelihood
        point = marginal.constrain_points(mode.z[None])[0]
        self._expansions = eliminate_terms(self.factor, marginal.conditional, point)
        self.first_term = self._expansions[0].term  # no other term's effects depend on its `u`

    @property
    def size(self) -> int:
        return self._layout.size

    def extend_mode(self, mode: OptimizationResult) -> Array:
        """Append the most probable `u`, which is 0 at the mode of the expansion."""
        from scipy import optimize

        def compute_loss(u: Array) -> tuple[float, Array]:
            value, gradient = self.compute_gradient(np.r_[mode.z, u])
            return -value, -gradient[len(mode.z) :]

        u = np.zeros(self._layout.effect_count)
        if mode is not self._mode:
            u = optimize.minimize(compute_loss, u, jac=True, method="L-BFGS-B", tol=1e-6).x
        return np.r_[mode.z, u]

    def constrain_points(self, z: Array) -> Array:
        return self._transform_points(z)[0]

    @np.errstate(all="ignore")
    def compute_values(self, z: Array) -> Array:
        working, first_terms, others = self._transform_points(z)
        log_likelihoods = self._likelihood.compute_values(working)
        return replace_overflows(log_likelihoods + first_terms.sum(axis=1) + others)

    @np.errstate(all="ignore")
    def compute_level_values(self, z: Array) -> tuple[Array, Array]:
        """Split the log density into a summand for each level of `first_term`, and the rest."""
        working, first_terms, others = self._transform_points(z)
        first_terms += (self._membership @ self._likelihood.compute_kernels(working).T).T
        others += self._likelihood.free.compute_values(working)
        return replace_overflows(first_terms), replace_overflows(others)

    @np.errstate(all="ignore")
    def compute_gradient(self, z: Array) -> tuple[Tensor, Array]:
        """Differentiate each term forwards by Jets, and chain the terms in reverse order."""
        layout, size, result = self._layout, self._layout.parameter_count, np.empty_like(z)
        parameters, log_priors = self._marginal.differentiate_priors(z[..., :size], order=1)
        working, term_values = self._compute_effects(z, parameters[0], needs_jets=True)
        value, gradient, _ = self._likelihood.compute_derivatives(working, order=1)
        for expansion, (effects, log_densities) in zip(self._expansions, term_values, strict=True):
            term, rotation = expansion.term, expansion.rotation
            by_effect = layout.get_effects(term, gradient)
            by_effect = term.project_levels(
                by_effect if rotation is None else rotation.T @ by_effect
            )
            products = (effect * by_effect[..., j] for j, effect in enumerate(effects))
            slopes = sum(products, log_densities).first
            by_u, by_t = (
                _interleave_columns([slopes[x, j] for j in range(len(effects))]) for x in "ut"
            )
            result[..., layout.effect_slices[term]] = by_u
            gradient -= by_t @ expansion.coupling
            for index in range(size)[layout.parameter_slices[term]]:
                gradient[..., index] += slopes["parameter", index].sum(axis=-1)
            value = value + log_densities.value.sum(axis=-1)
        result[..., :size] = gradient[..., :size] * parameters[1] + log_priors[1]
        return value + log_priors[0].sum(axis=-1), result

    @functools.cached_property
    def _membership(self) -> sparse.csr_array:
        """The weight of each row of `compute_kernels` in each level of `first_term`."""
        return self._layout.build_membership(
            self.first_term, (x.rows for x in self._likelihood.kernels)
        )

    def _transform_points(self, z: Array) -> tuple[Array, Array, Array]:
        """The working coefficients, the log priors of `first_term` by level, and all the others."""
        parameters, log_prior = self._marginal.evaluate_priors(z[:, : self._marginal.size])
        working, (first, *others) = self._compute_effects(z, parameters, needs_jets=False)
        log_prior += sum(values.log_densities.sum(axis=1) for values in others)
        return working, first.log_densities, log_prior

    def _compute_effects(
        self, z: Array, parameters: Array, needs_jets: bool
    ) -> tuple[Array, list[_TermValues]]:
        """Compute the effects from `u`, in the reverse of the order of elimination."""

        def create_input(name: tuple[str, int], value: Array) -> Tensor:
            return Jet.create_variable(name, value, order=1) if needs_jets else value

        layout, working, term_values = self._layout, np.zeros_like(z), list[_TermValues]()
        working[..., : layout.parameter_count] = parameters
        for expansion in reversed(self._expansions):
            term, rotation, size = expansion.term, expansion.rotation, expansion.term.column_count
            indices = range(layout.parameter_count)[layout.parameter_slices[term]]
            inputs = [
                create_input(("parameter", index), working[..., index, None]) for index in indices
            ]
            u = z[..., layout.effect_slices[term]]
            t = expansion.shift - working @ expansion.coupling.T
            scale = term.compute_scale(numeric, inputs)
            scores, log_jacobians = _compute_scores(
                scale,
                expansion,
                [create_input(("t", j), t[..., j::size]) for j in range(size)],
                [create_input(("u", j), u[..., j::size]) for j in range(size)],
            )
            effects = [compute_inner_product(row, scores) for row in scale]
            values = [x.value for x in effects] if needs_jets else effects
            values = values if rotation is None else [x @ rotation.T for x in values]
            values = [term.project_levels(x[..., None])[..., 0] for x in values]
            working[..., layout.effect_slices[term]] = _interleave_columns(values)
            log_densities = term.compute_log_prior(inputs, scores) + log_jacobians
            term_values.insert(0, _TermValues(effects, log_densities))
        return working, term_values


def _compute_scores(
    scale: Triangle, expansion: LevelExpansion, t: list[Tensor], u: list[Tensor]
) -> tuple[list[Tensor], Tensor]:
    """Compute each level's scores v = R'^-1 (R^-1 L' t + u), and the log Jacobian -log det R.

    R R' = I + L' C L is their approximate precision, for the scale L and the information C. The
    matrices are tiny and the levels many, so this runs entry by entry on arrays of levels.
    """
    size = len(scale)
    columns = [[row[j] for row in scale[j:]] for j in range(size)]  # of L, from the diagonal
    root: Triangle = []  # R, less its diagonal
    reciprocals: list[Tensor] = []  # of that diagonal
    means: list[Tensor] = []  # R^-1 L' t
    for i, column in enumerate(columns):
        weighted = [compute_inner_product(column, x[i:]) for x in expansion.information.T]
        row: list[Tensor] = []
        for j in range(i):
            entry = compute_inner_product(columns[j], weighted[j:])
            row.append(_subtract_products(entry, row, root[j]) * reciprocals[j])
        pivot = _subtract_products(1 + compute_inner_product(column, weighted[i:]), row, row)
        reciprocals.append(1 / compute_square_root(numeric, pivot))
        projection = compute_inner_product(column, t[i:])
        means.append(_subtract_products(projection, row, means) * reciprocals[i])
        root.append(row)
    scores: list[Tensor] = []
    for j in reversed(range(size)):
        below = [row[j] for row in root[j + 1 :]]
        scores.insert(0, _subtract_products(means[j] + u[j], below, scores) * reciprocals[j])
    first, *others = map(numeric.log, reciprocals)
    return scores, sum(others, first)


def _subtract_products(value: Tensor, left: Sequence[Tensor], right: Sequence[Tensor]) -> Tensor:
    return value - compute_inner_product(left, right) if left else value


def _interleave_columns(columns: list[Array]) -> Array:
    if len(columns) == 1:
        return columns[0]
    return np.stack(columns, axis=-1).reshape(*columns[0].shape[:-1], -1)
