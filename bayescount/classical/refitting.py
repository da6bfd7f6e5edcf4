"""Refitting a model with different terms to the same rows."""

import contextlib
import itertools
import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayescount.arrays import Array
from bayescount.arrays.blocks import build_slices
from bayescount.arrays.newton import OptimizationResult, maximize
from bayescount.classical.batched_newton import maximize_likelihoods
from bayescount.classical.terms import Terms, build_formula, get_terms
from bayescount.data.row_batch import RowBatch
from bayescount.density.likelihood import Likelihood
from bayescount.errors import (
    ArgumentError,
    ConvergenceWarning,
    DataError,
    DataWarning,
    emit_warning,
)
from bayescount.families import Predictors
from bayescount.families.base import LikelihoodFactor
from bayescount.formula.coding import Coding, code_terms
from bayescount.formula.design import Design
from bayescount.formula.design_columns import ColumnBlock
from bayescount.formula.evaluation import Evaluator
from bayescount.formula.expression import Expression
from bayescount.formula.parsing import FormulaTerm, Side
from bayescount.model.fitting import fit_mode
from bayescount.results import Fit
from bayescount.results.fit import require_mle
from bayescount.specification import Specification, build_specification
from bayescount.specification.aliases import learn_design
from bayescount.terms.linear import estimate_intercept

_ALIAS_TOLERANCE = 1e-9  # minimum relative norm of a column's residual on earlier columns
_TOLERANCE = 1e-8
_SMALL_ROW_COUNT = 1000  # below this, NumPy's call overhead dominates a fit
_BATCH_SIZE = 40  # models whose design matrices are in memory at once
_MAX_START_LOG_THETA = 8.0  # above this |log(theta)| the likelihood is too flat for a warm start


class MaxLikelihood(NamedTuple):
    """A maximised log-likelihood, and the model's number of parameters."""

    loglik: float
    parameter_count: int


def refit_model(model: Specification, terms: Terms, frame: pd.DataFrame) -> Fit:
    """Fit `model` with `terms` by maximum likelihood. `frame` must have no missing values."""
    _require_refittable(model)
    formula = build_formula(model, terms)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # already emitted when the model was built
        new_model = build_specification(
            formula,
            frame,
            model.family,
            model.roles,
            "flat",
            "error",
            model.dispersion,
            model.graphs,
        )
    return fit_mode(new_model, "mle")


def _require_refittable(model: Specification) -> None:
    if not model.is_refittable:
        raise ArgumentError(
            f"This fit was saved by a release in which {model.formula!r} gave another design, so "
            "models with other terms cannot be compared with it. Fit the model again."
        )


class Refitter:
    """Maximises the likelihood for one set of terms after another.

    Each term's columns are built once, and each optimisation starts from the linear predictors
    saved by `set_warm_start`. Group effects, mixtures and outlying predictors need a full fit.
    """

    def __init__(self, fit: Fit, frame: pd.DataFrame) -> None:
        self._model, self._frame = fit._specification, frame
        model = self._model
        _require_refittable(model)
        self._evaluator = Evaluator(
            frame, frequency=model.frequency if model.roles.frequency else None
        )
        self._factors = model.family.factorize_likelihood(model.y)
        has_outliers = any(x.min() < 1 for x in model.flat_model.outlier_weights.values())
        self._needs_full_fit = (
            bool(model.layout.latent_terms) or model.family.is_mixture or has_outliers
        )
        self._likelihood_cache: dict[object, MaxLikelihood] = {}
        self._column_cache: dict[Coding, Array] = {}
        self._known_expressions: set[Expression] = set()
        self._levels: dict[Expression, tuple[str, ...]] = {}
        self._initial_eta: dict[str, Array] = {}
        if self._needs_full_fit:
            self._likelihood_cache[_make_cache_key(get_terms(model))] = MaxLikelihood(
                fit.loglik, len(model.parameters)
            )
        else:
            estimate = fit._estimate.center
            self._initial_eta = {
                p: model.rows.get_matrix(p) @ estimate[part_slice]
                for p, part_slice in model.layout.part_slices.items()
            }

    def maximize_likelihood(self, terms: Terms) -> MaxLikelihood:
        """Return the maximum likelihood with `terms`. Raise DataError if they are collinear."""
        if self._needs_full_fit:
            if (key := _make_cache_key(terms)) not in self._likelihood_cache:
                fit = refit_model(self._model, terms, self._frame)
                self._warn_if_not_converged(require_mle(fit, "A refit").optimum.converged, terms)
                self._likelihood_cache[key] = MaxLikelihood(
                    fit.loglik, len(fit._specification.parameters)
                )
            return self._likelihood_cache[key]
        factor_maxima = []
        for factor in self._factors:  # the parts of a hurdle are maximised and cached separately
            key = _make_factor_key(factor, terms)
            if key not in self._likelihood_cache:
                optimum = self._maximize_factor(factor, terms)[0]
                self._likelihood_cache[key] = MaxLikelihood(float(optimum.value), len(optimum.z))
            factor_maxima.append(self._likelihood_cache[key])
        return MaxLikelihood(
            sum(x.loglik for x in factor_maxima), sum(x.parameter_count for x in factor_maxima)
        )

    def precompute_likelihoods(self, candidates: list[Terms]) -> None:
        """Cache the maxima of `candidates` in batches, where that is faster than one by one."""
        if self._needs_full_fit or len(self._frame) >= _SMALL_ROW_COUNT:
            return
        for factor in self._factors:
            if factor.family.parts == ("main",):
                terms_by_key = {_make_factor_key(factor, terms): terms for terms in candidates}
                uncached = [
                    pair for pair in terms_by_key.items() if pair[0] not in self._likelihood_cache
                ]
                for batch in itertools.batched(uncached, _BATCH_SIZE):
                    self._maximize_factor_batch(factor, dict(batch))

    def _maximize_factor_batch(
        self, factor: LikelihoodFactor, candidates: dict[object, Terms]
    ) -> None:
        part, rows, matrices = factor.parts["main"], self._model.rows.select_rows(factor.rows), {}
        for key, terms in candidates.items():
            with contextlib.suppress(DataError):  # `maximize_likelihood` raises it later
                matrices[key] = self._build_orthogonal_design(part, terms, factor.rows)
        if not matrices:
            return
        fixed_eta = Predictors(
            rows.offsets.get(part, 0.0), trials=1.0 if rows.trials is None else rows.trials
        )
        weights = 1.0 * self._model.frequency[factor.rows]
        start = self._initial_eta[part][factor.rows]
        max_logliks = maximize_likelihoods(
            factor.family, factor.response, weights, fixed_eta, [*matrices.values()], start
        )
        for (key, matrix), loglik in zip(matrices.items(), max_logliks, strict=True):
            if np.isfinite(loglik):
                self._likelihood_cache[key] = MaxLikelihood(float(loglik), matrix.shape[1])

    def set_warm_start(self, terms: Terms) -> None:
        """Start later optimisations from the optimum with `terms`."""
        for factor in () if self._needs_full_fit else self._factors:
            optimum, rows = self._maximize_factor(factor, terms)
            for factor_part, part in factor.parts.items():
                self._initial_eta[part][factor.rows] = (
                    rows.get_matrix(factor_part) @ optimum.z[rows.part_slices[factor_part]]
                )

    def _maximize_factor(
        self, factor: LikelihoodFactor, terms: Terms
    ) -> tuple[OptimizationResult, RowBatch]:
        model, row_count = self._model, len(factor.response)
        matrices = {
            factor_part: self._build_orthogonal_design(part, terms, factor.rows)
            for factor_part, part in factor.parts.items()
            if part in model.designs
        }
        offsets = model.rows.offsets
        column_counts = {p: matrices[p].shape[1] if p in matrices else 1 for p in factor.parts}
        factor_offsets = {
            factor_part: offsets[part][factor.rows]
            for factor_part, part in factor.parts.items()
            if part in offsets
        }
        rows = replace(
            replace(model.rows, matrices={}).select_rows(factor.rows),
            part_slices=build_slices(column_counts),
            matrices=matrices,
            offsets=factor_offsets,
            response=factor.response,
        )
        # On few rows, finding the repeats costs more than it saves.
        likelihood = Likelihood(factor.family, rows, collapses_rows=row_count >= _SMALL_ROW_COUNT)
        if not any(column_counts.values()):
            empty = np.empty(0)
            return OptimizationResult(
                empty, likelihood.compute_values(empty[None])[0], empty, True
            ), rows

        def maximize_from(predictors: dict[str, Array]) -> OptimizationResult:
            start = [
                predictors[p][factor.rows] @ rows.get_matrix(factor_part)
                for factor_part, p in factor.parts.items()
            ]
            return maximize(
                likelihood.compute_derivatives, np.concatenate(start) / row_count, _TOLERANCE
            )

        optimum = maximize_from(self._initial_eta)
        is_flat = "dispersion" in rows.part_slices and any(
            np.abs(values).max() > _MAX_START_LOG_THETA
            for values in (
                self._initial_eta["dispersion"],
                rows.compute_predictors(optimum.z).dispersion,
            )
        )
        if is_flat or not optimum.converged:
            constant_eta = {part: np.zeros(len(model.y)) for part in model.family.parts}
            constant_eta["main"] += estimate_intercept(model.family, model.rows)
            optimum = max(optimum, maximize_from(constant_eta), key=lambda optimum: optimum.value)
        self._warn_if_not_converged(optimum.converged, terms)
        return optimum, rows

    def _build_orthogonal_design(self, part: str, terms: Terms, rows: Array | slice) -> Array:
        """Build orthogonal columns of mean square 1 that span the design of `part` on `rows`."""
        ordered_terms = tuple(sorted(terms.get(part, ()), key=len))
        if part not in terms:
            orthogonal = _orthogonalize_columns(self._model.flat_rows.get_matrix(part)[rows])
        else:
            orthogonal = _orthogonalize_columns(self._build_design_matrix(ordered_terms)[rows])
            if orthogonal is None:
                design = learn_design(Side(ordered_terms), self._evaluator)  # drops aliased columns
                orthogonal = _orthogonalize_columns(design.build_matrix(self._evaluator)[rows])
        if orthogonal is None:
            raise DataError(f"The terms of {build_formula(self._model, terms)!r} are collinear.")
        return orthogonal

    def _build_design_matrix(self, terms: tuple[FormulaTerm, ...]) -> Array:
        """Build the design matrix of `terms` from cached columns, including aliased ones."""
        for term in terms:
            for expression in (x for x in term if x not in self._known_expressions):
                self._known_expressions.add(expression)
                self._levels |= Design.learn(Side(((), (expression,))), self._evaluator).levels
        matrices = [np.empty((len(self._frame), 0))]
        for term, coding in code_terms(terms, self._levels):
            if coding not in self._column_cache:
                columns = ColumnBlock(term, coding, self._levels, self._evaluator).list_columns()
                design = Design(Side((term,)), tuple(columns), self._levels)
                self._column_cache[coding] = design.build_matrix(self._evaluator)
            matrices.append(self._column_cache[coding])
        return np.hstack(matrices)

    def _warn_if_not_converged(self, converged: bool, terms: Terms) -> None:
        if not converged:
            emit_warning(
                f"The fit of {build_formula(self._model, terms)!r} did not converge, so "
                "comparisons with it are unreliable. Simplify the model.",
                ConvergenceWarning,
            )


def _make_cache_key(terms: Terms) -> object:
    return tuple((part, frozenset(part_terms)) for part, part_terms in terms.items())


def _make_factor_key(factor: LikelihoodFactor, terms: Terms) -> object:
    return _make_cache_key({part: terms.get(part, ()) for part in factor.parts.values()})


def _orthogonalize_columns(matrix: Array) -> Array | None:
    """Return sqrt(n) X R^-1 for `matrix` X = QR (n, columns), or None if X is rank-deficient."""
    row_count, column_count = matrix.shape
    if not column_count:
        return matrix
    # Not SciPy's QR: its BLAS has a separate thread pool, which competes with NumPy's.
    r_factor = np.linalg.qr(matrix, mode="r")
    residual_norms, norms = np.abs(r_factor.diagonal()), np.linalg.norm(r_factor, axis=0)
    if column_count > row_count or (residual_norms <= _ALIAS_TOLERANCE * norms).any():
        return None
    # Unlike the Q of the factorisation, this product keeps duplicate rows equal, for merging.
    return matrix @ (np.linalg.inv(r_factor) * np.sqrt(row_count))
