"""Penalised cubic regression splines: `s(x)` and the tensor product `te(x, z)`.

A smooth sums to 0 over the rows. The functions that its penalty leaves free, such as a line, are
fixed columns of the part's design. This term holds the rest, in a basis that makes the penalty
diagonal, so that it is the precision of independent effects (Wood, 2017, section 5.4.2).
"""

import ast
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from bayescount.arrays import Array, Namespace, Tensor
from bayescount.arrays.memory import require_memory
from bayescount.errors import DataError, DataWarning, FormulaError, emit_warning, format_suggestion
from bayescount.formula import splines
from bayescount.formula.columns import format_first_rows
from bayescount.formula.design import Design, is_factor
from bayescount.formula.design_columns import Column
from bayescount.formula.evaluation import EXTRAPOLATION_MARGIN, Evaluator
from bayescount.formula.expression import Expression
from bayescount.formula.parsing import CallSyntax, Side
from bayescount.formula.term_sets import FormulaTerm
from bayescount.terms.base import POSITIVE, ParameterSpec
from bayescount.terms.covariance import Triangle, compute_inner_product, compute_square_root
from bayescount.terms.latent import LatentTerm, TermDesign, register_term

_MAX_BASIS_SIZE = 1000  # of one term, over all the levels of `by=`
_SYNTAX_HINT = (
    "The basis is mgcv's bs='cr', or with period= its bs='cc'. For two numbers write te(x, z), and "
    "for bs='re' write (1 | g)."
)


@register_term("s")
@dataclass(frozen=True, eq=False)
class SmoothTerm(LatentTerm):
    """Its columns are the row-wise Kronecker product of the `margins`, times `transform`."""

    margins: tuple[splines.State, ...]
    transform: Array
    penalties: Array  # (margins, effects): the diagonal of each; they add up to 1
    by_level: str | None  # the level of a factor `by=` that it is the smooth of
    by_levels: tuple[str, ...]

    is_independent = True
    is_smooth = True
    argument_count, default_size = 1, 10
    option_names: ClassVar[tuple[str, ...]] = ("k", "by", "period")

    @classmethod
    def learn(cls, part: str, syntax: CallSyntax, data: Evaluator) -> list[Self]:
        """With a factor `by=`, each level has a term of its own, on the same basis."""
        columns = [data.evaluate_numeric(x, "predictor") for x in syntax.arguments]
        pairs = [cls._learn_margin(syntax, *x) for x in zip(syntax.arguments, columns, strict=True)]
        margins, by = tuple(state for state, _ in pairs), syntax.get_expression("by")
        has_levels = by is not None and is_factor(data.evaluate_expression(by))
        levels = tuple(data.read_levels(by).categories) if by and has_levels else ()
        size = np.prod([len(penalty) for _, penalty in pairs]) * max(len(levels), 1)
        if size > _MAX_BASIS_SIZE:
            raise DataError(
                f"{syntax.name} has {size:,} basis functions; the limit is {_MAX_BASIS_SIZE:,}. "
                "Lower k=, or merge levels of by=."
            )
        require_memory(8 * size * len(data.frame), syntax.name, "Lower k=.")
        frequency = np.ones(len(data.frame)) if data.frequency is None else 1.0 * data.frequency
        transform, penalties = _diagonalize_penalties(pairs, columns, frequency)
        labels = [str(index + 1) for index in range(transform.shape[1])]
        return [
            cls(part, syntax, labels, margins, transform, penalties, x, levels)
            for x in levels or [None]
        ]

    @classmethod
    def add_fixed_terms(cls, syntax: CallSyntax, side: Side, data: Evaluator) -> Side:
        """Add the unpenalised functions that the formula does not have already."""
        syntax.check_arguments(cls.argument_count, cls.option_names, _SYNTAX_HINT)
        for x in syntax.arguments:
            if isinstance(data.evaluate_expression(x), pd.Categorical | dict):
                raise DataError(
                    f"{syntax.name} needs one column of numbers, but {x.name!r} is text, a factor "
                    "or several columns. For the levels of a factor g, write (1 | g) or by=g."
                )
        by, written = syntax.get_expression("by"), set(map(frozenset, side.terms))
        has_levels = by is not None and is_factor(data.evaluate_expression(by))
        terms = _list_unpenalized_terms(syntax, has_levels)
        missing = (centered for raw, centered in terms.items() if frozenset(raw) not in written)
        return side.add_implied_terms(missing, is_hidden=True)

    @property
    def label(self) -> str:
        by = self.syntax.get_expression("by")
        level = "" if self.by_level is None else f"[{self.by_level}]"
        return f"{self.syntax.label}:{by.name}{level}" if by else self.syntax.label

    def get_parameter_specs(self) -> list[ParameterSpec]:
        return [ParameterSpec(self.format_name(f"sd({self.label})"), POSITIVE)]

    def build_design(self, data: Evaluator, level_policy: str) -> TermDesign:
        columns = [data.evaluate_numeric(x, "predictor") for x in self.syntax.arguments]
        multiplier = self._compute_multiplier(data)
        for expression, x, margin in zip(self.syntax.arguments, columns, self.margins, strict=True):
            if margin["range"] and self.by_level in (None, *self.by_levels[:1]):
                self._warn_of_extrapolation(expression, x, margin["range"], data, level_policy)
        values = self.transform.T @ _evaluate_margins(self.margins, columns).T * multiplier
        return TermDesign(np.arange(self.level_count)[:, None], values[:, None], is_dense=True)

    def build_effect_matrix(self) -> tuple[list[str], sparse.sparray]:
        return [], sparse.csr_array((0, self.level_count))

    def find_unpenalized_columns(self, design: Design) -> set[Column]:
        """Find its functions among the hidden fixed columns of its part's `design`."""
        terms = _list_unpenalized_terms(self.syntax, bool(self.by_levels)).values()
        return {
            column
            for column in design.columns
            if column.term in terms
            and column.term in design.side.hidden
            and all(x.key == self.by_level for x in column.components if x.is_level)
        }

    @classmethod
    def _learn_margin(
        cls, syntax: CallSyntax, variable: Expression, x: Array
    ) -> tuple[splines.State, Array]:
        options, values = dict(syntax.options), np.unique(x)
        size, period = options.get("k", cls.default_size), options.get("period")
        minimum = 3 if period is None else 4
        if isinstance(size, tuple) and len(size) == cls.argument_count:
            size = size[syntax.arguments.index(variable)]
        if size not in range(minimum, _MAX_BASIS_SIZE + 1):
            raise FormulaError(
                f"In {syntax.name}, k= must be a whole number from {minimum} to {_MAX_BASIS_SIZE}."
            )
        if period is not None and not (isinstance(period, int | float) and 0 < period < np.inf):
            raise FormulaError(f"In {syntax.name}, period= must be one number above 0.")
        phases = (
            values if period is None else np.unique(np.round((values - values[0]) / period, 12) % 1)
        )
        if len(phases) < 3:
            raise DataError(
                f"{syntax.name} needs at least three distinct values, but {variable.name!r} has "
                f"{len(phases)}{'' if period is None else ' within a period'}. Write it as an "
                "ordinary term."
            )
        if period is None:
            knots = np.quantile(values, np.linspace(0, 1, min(int(size), len(values))))
        else:
            knots = values[0] + np.linspace(0, period, min(int(size), len(phases) + 1))
        state = splines.build_cardinal_basis(knots, x, is_periodic=period is not None)
        return state, splines.compute_curvature_penalty(state)

    def _compute_multiplier(self, data: Evaluator) -> Array | float:
        if (by := self.syntax.get_expression("by")) is None:
            return 1.0
        if self.by_level is None:
            return data.evaluate_numeric(by, "predictor")
        levels = data.read_levels(by)
        if unseen := sorted(set(levels.categories).difference(self.by_levels)):
            raise DataError(
                f"{by.name!r} has a level that {self.syntax.name} was not fitted to: "
                f"{format_first_rows(levels, levels.isin(unseen), data.frame.index)}. "
                f"{format_suggestion(unseen[0], self.by_levels)}"
            )
        return np.asarray(levels == self.by_level)

    def _warn_of_extrapolation(
        self,
        variable: Expression,
        x: Array,
        limits: list[float],
        data: Evaluator,
        level_policy: str,
    ) -> None:
        """An average effect shifts every row, and so may pass the range by a margin."""
        lower, upper = limits
        margin = (upper - lower) * (EXTRAPOLATION_MARGIN if level_policy == "known" else 1e-9)
        if (is_outside := (x < lower - margin) | (x > upper + margin)).any():
            emit_warning(
                f"{self.syntax.label} is extrapolated outside the range of {variable.name!r} that "
                f"it was fitted to, {lower:g} to {upper:g}: "
                f"{format_first_rows(x, is_outside, data.frame.index)}. It continues as a straight "
                "line, and its interval does not allow for a change of shape there.",
                DataWarning,
            )


@register_term("te")
@dataclass(frozen=True, eq=False)
class TensorTerm(SmoothTerm):
    """Effect i has the precision sum_j penalties[j, i] / sd_j^2, with an sd for each margin."""

    is_independent = False
    argument_count, default_size, option_names = 2, 5, ("k", "by")

    def get_parameter_specs(self) -> list[ParameterSpec]:
        names = (f"sd({self.label}: {x.name})" for x in self.syntax.arguments)
        return [ParameterSpec(self.format_name(name), POSITIVE) for name in names]

    def build_precision(self) -> list[sparse.sparray]:
        return [sparse.diags_array(diagonal) for diagonal in self.penalties]

    def compute_scale(self, xp: Namespace, working: Sequence[Tensor]) -> Triangle:
        first, second = working
        return [[compute_square_root(xp, xp.exp(2 * first) + xp.exp(2 * second))]]

    def compute_precision_weights(self, xp: Namespace, working: Sequence[Tensor]) -> list[Tensor]:
        first, second = working
        return [1 + xp.exp(2 * (second - first)), 1 + xp.exp(2 * (first - second))]

    def compute_log_determinant(self, xp: Namespace, working: Sequence[Tensor]) -> Tensor:
        weights = self.compute_precision_weights(xp, working)
        return sum(xp.log(compute_inner_product(weights, x.tolist())) for x in self.penalties.T)


def _list_unpenalized_terms(syntax: CallSyntax, has_levels: bool) -> dict[FormulaTerm, FormulaTerm]:
    """Map each unpenalised function, as a user would write it, to its centred form."""
    by = tuple(filter(None, [syntax.get_expression("by")]))
    terms: dict[FormulaTerm, FormulaTerm] = {by: by} if by and not has_levels else {}
    if "period" not in dict(syntax.options):
        lines = [x.wrap_in("center") for x in syntax.arguments]
        terms |= {(*by, x): (*by, line) for x, line in zip(syntax.arguments, lines, strict=True)}
        if len(lines) == 2:
            product = Expression.from_tree(ast.BinOp(lines[0].tree, ast.Mult(), lines[1].tree))
            terms[*by, *syntax.arguments] = (*by, product.wrap_in("center"))
    return terms


def _evaluate_margins(margins: Sequence[splines.State], columns: Sequence[Array]) -> Array:
    """The row-wise Kronecker product of the margins' bases: (rows, basis functions)."""
    bases = map(splines.evaluate_spline, columns, margins)
    return functools.reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), -1), bases)


def _diagonalize_penalties(
    pairs: list[tuple[splines.State, Array]], columns: list[Array], frequency: Array
) -> tuple[Array, Array]:
    """Find the basis of the penalised functions that sum to 0, and each penalty's diagonal in it.

    Each margin's penalty, and then the basis, is scaled so that an sd of 1 gives the curve, less
    its least-squares fit on the unpenalised functions, a typical variance of 1 over the rows.
    Outlying rows are left out of that: one would shrink the prior of the curve among the others.
    """
    weights = frequency * np.all(list(map(_find_inliers, columns)), axis=0)
    margins, penalties = [state for state, _ in pairs], []
    identities = [np.eye(len(penalty)) for _, penalty in pairs]
    null_counts = [2 if state["range"] else 1 for state in margins]
    for index, (state, penalty) in enumerate(pairs):
        if len(pairs) > 1:
            basis = splines.evaluate_spline(columns[index], state)
            penalty = penalty * _split_basis(basis, penalty, null_counts[index], weights)[1]
        factors = [*identities[:index], penalty, *identities[index + 1 :]]
        penalties.append(functools.reduce(np.kron, factors))
    basis = _evaluate_margins(margins, columns)
    centered = np.linalg.qr((frequency @ basis)[:, None], mode="complete").Q[:, 1:]
    total = centered.T @ sum(penalties) @ centered
    root, variance = _split_basis(basis @ centered, total, math.prod(null_counts) - 1, weights)
    root = centered @ root
    if len(pairs) == 1:
        return root / np.sqrt(variance), np.ones((1, root.shape[1]))
    fractions, rotation = np.linalg.eigh(root.T @ penalties[0] @ root)
    # Rounding must not penalise, as one sd goes to 0, the functions that its margin leaves free.
    fractions = np.where(np.abs(fractions - 0.5) > 0.5 - 1e-10, np.round(fractions), fractions)
    return root @ rotation / np.sqrt(variance), np.array([fractions, 1 - fractions])


def _find_inliers(x: Array) -> Array:
    """Mask the rows within Tukey's outer fences of the distinct values, which place the knots."""
    lower, upper = np.quantile(np.unique(x), [0.25, 0.75])
    return (x >= lower - 3 * (upper - lower)) & (x <= upper + 3 * (upper - lower))


def _split_basis(
    basis: Array, penalty: Array, null_count: int, frequency: Array
) -> tuple[Array, float]:
    """Return R, such that R R' is the pseudo-inverse of `penalty`, and the typical variance."""
    values, vectors = linalg.eigh(penalty)
    root = vectors[:, null_count:] / np.sqrt(np.maximum(values[null_count:], 1e-15 * values[-1]))
    curves, free = basis @ root, basis @ vectors[:, :null_count]
    # A basis that is centred over all the rows is not centred over those with weight.
    free = np.column_stack([np.ones(len(free)), free])
    weighted = free.T * frequency
    curves -= free @ np.linalg.lstsq(weighted @ free, weighted @ curves)[0]
    variances = np.einsum("ij,ij->i", curves, curves)
    log_variances = np.log(np.maximum(variances, 1e-6 * np.median(variances) + 1e-300))
    return root, float(np.exp(np.average(log_variances, weights=frequency)))
