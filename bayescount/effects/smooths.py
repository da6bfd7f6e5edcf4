"""The value of a smooth on the scale of the link, with its unpenalised functions included."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayescount.arrays import Array
from bayescount.effects.predictors import build_evaluator, convert_days, get_specification
from bayescount.effects.tables import summarize_combinations, tabulate_interval
from bayescount.errors import (
    ArgumentError,
    format_items,
    get_interval_probabilities,
    require_choice,
)
from bayescount.formula.columns import (
    convert_to_dates,
    convert_to_numbers,
)
from bayescount.formula.design_columns import evaluate_columns
from bayescount.formula.evaluation import Evaluator, Values
from bayescount.formula.expression import Expression
from bayescount.formula.parsing import Side
from bayescount.results import Fit
from bayescount.specification import Specification
from bayescount.terms.smooth import SmoothTerm

_GRID_SIZES = {1: 101, 2: 41}  # along each variable, by the number of variables


@dataclass(frozen=True)
class _GridEvaluator(Evaluator):
    """Takes the values of some expressions, such as `log(x)`, from `substitutes`, by source."""

    substitutes: Mapping[str, Values] = field(default_factory=dict)

    def evaluate_expression(self, expression: Expression) -> Values:
        if expression.source in self.substitutes:
            return self.substitutes[expression.source]
        return super().evaluate_expression(expression)

    def _evaluate_node(self, node: ast.expr) -> Any:
        if (source := ast.unparse(node)) in self.substitutes:
            return self.substitutes[source]
        return super()._evaluate_node(node)


class Smooth:
    """A smooth at every level of its `by=`, plus any smooth of a subset of its variables.

    Those share their unpenalised functions, so only their sum is identified.
    """

    def __init__(self, model: Specification, term: SmoothTerm) -> None:
        self.model, self.part, self.syntax = model, term.part, term.syntax
        self.arguments: tuple[Expression, ...] = term.syntax.arguments
        self.by: Expression | None = term.syntax.get_expression("by")
        self.levels = term.by_levels  # empty unless `by` is a factor
        self.data = build_evaluator(model)
        self.is_centered = self.by is None or bool(self.levels)
        self.terms = [
            x for x in _list_terms(model) if x.part == self.part and self._includes_term(x)
        ]
        self.label = term.format_name(" + ".join(dict.fromkeys(map(_format_label, self.terms))))
        self.columns = [self.data.evaluate_numeric(x, "predictor") for x in self.arguments]
        self._column_indices = self._find_fixed_columns()

    def get_dates(self, index: int) -> pd.DatetimeIndex | None:
        """Return the values of the argument at `index` if they are dates."""
        values = self.data.evaluate_expression(self.arguments[index])
        return values if isinstance(values, pd.DatetimeIndex) else None

    def get_row_mask(self, level: str | None) -> Array:
        """Return a mask of the training rows at this `level` of `by`."""
        if level is None or self.by is None:
            return np.ones(len(self.data.frame), dtype=bool)
        return np.asarray(self.data.read_levels(self.by) == level)

    def build_axes(self, level: str | None = None) -> list[Array]:
        """Build an even grid for each argument: over its range at `level`, or over its period."""
        size, period = _GRID_SIZES[len(self.arguments)], dict(self.syntax.options).get("period")
        if period is not None:
            return [self.columns[0].min() + np.linspace(0, period, size)]
        columns = (x[self.get_row_mask(level)] for x in self.columns)
        return [np.linspace(x.min(), x.max(), size) for x in columns]

    def build_matrix(self, columns: Sequence[Array], level: str | None) -> sparse.csr_array:
        """Build the matrix (values, coefficients) of the smooth at its arguments' `columns`.

        A numeric `by` is set to 1.
        """
        layout, data = self.model.layout, self._build_grid_evaluator(columns, level)
        blocks = [self._evaluate_fixed_columns(data)]
        if self.is_centered:  # the formula may have a line of its own, which is not centred
            training = self._evaluate_fixed_columns(self._build_grid_evaluator(self.columns, level))
            blocks[0] -= np.average(training, axis=0, weights=self.model.frequency)
        indices = [layout.part_slices[self.part].start + self._column_indices]
        for term in self.terms:
            # Only the first level's term warns of extrapolation, so it is always evaluated.
            if term.by_level in (None, level, *self.levels[:1]):
                blocks.append(term.build_design(data, "fitted").values[:, 0].T)
                indices.append(np.r_[layout.effect_slices[term]])
        selection = sparse.eye_array(layout.size, format="csr")[np.concatenate(indices)]
        return sparse.csr_array(np.hstack(blocks)) @ selection

    def _includes_term(self, term: SmoothTerm) -> bool:
        is_nested = set(term.syntax.variables) < set(self.syntax.variables)
        is_multiplied = term.syntax.get_expression("by") == self.by
        return term.syntax == self.syntax or (is_nested and (is_multiplied or self.is_centered))

    def _find_fixed_columns(self) -> Array:
        """The indices of the part's columns that are its unpenalised functions, in any coding."""
        allowed: set[Expression] = set()
        for term in self.terms:
            implied = term.add_fixed_terms(term.syntax, Side(()), self.data).terms
            if lines := {x for factors in implied for x in factors} - {self.by}:
                allowed |= {*lines, *term.syntax.arguments}

        def is_included(factors: tuple[Expression, ...]) -> bool:
            others = set(factors) - {self.by}
            return others <= allowed and (bool(others) if self.is_centered else self.by in factors)

        return np.flatnonzero([is_included(x.term) for x in self.model.designs[self.part].columns])

    def _build_grid_evaluator(self, columns: Sequence[Array], level: str | None) -> Evaluator:
        pairs = zip(self.arguments, columns, strict=True)
        substitutes: dict[str, Values] = {x.source: values for x, values in pairs}
        row_count = len(columns[0])
        if self.by is not None:
            substitutes[self.by.source] = (
                np.ones(row_count)
                if level is None
                else pd.Categorical.from_codes(np.zeros(row_count, np.int8), [level])
            )
        frame = pd.DataFrame(index=range(row_count))
        return _GridEvaluator(frame, self.model.states, substitutes=substitutes)

    def _evaluate_fixed_columns(self, data: Evaluator) -> Array:
        columns = [self.model.designs[self.part].columns[i] for i in self._column_indices]
        values = {x: data.evaluate_expression(x) for column in columns for x in column.term}
        return evaluate_columns([x.components for x in columns], values, len(data.frame))


def list_smooths(fit: Fit) -> list[str]:
    """List the names of the fit's smooths, which `compute_smooth` and `plots.plot_smooth` take.

    Examples
    --------
    >>> data = bc.datasets.load("biochemists")
    >>> fit = bc.Model("art ~ fem + s(ment)", data, "negbinomial").fit("mle")
    >>> bc.effects.list_smooths(fit)
    ['s(ment)']
    """
    return list(_index_terms(get_specification(fit)))


def compute_smooth(
    fit: Fit, term: str | None = None, *, values: Any = None, ci_prob: float = 0.95
) -> pd.DataFrame:
    """Compute a smooth's contribution to its part's linear predictor, with a pointwise interval.

    As in mgcv, it averages 0 over the rows; with a numeric `by=` it is that column's coefficient.
    It includes any smooth of a subset of its variables, such as ``s(x)`` beside ``te(x, z)``.

    Parameters
    ----------
    fit : Fit
    term : str, optional
        A name from `list_smooths`. It may be omitted if the fit has one smooth.
    values : list, optional
        Values of the smooth's argument: for ``s(log(x))``, of log(x). For `te`, a list of pairs.
        By default, an evenly spaced grid over its range or its period.
    ci_prob : float
        The probability of the interval.

    Returns
    -------
    DataFrame
        `estimate`, `lower` and `upper`, indexed by the values, within the levels of a factor `by=`.

    Examples
    --------
    >>> data = bc.datasets.load("biochemists")
    >>> fit = bc.Model("art ~ fem + s(ment)", data, "negbinomial").fit("mle")
    >>> bc.effects.compute_smooth(fit, values=[0, 20])["estimate"].round(1).tolist()
    [-0.4, 0.5]
    """
    smooth = get_smooth(fit, term)
    get_interval_probabilities(ci_prob)
    if values is None:
        columns = [x.ravel() for x in np.meshgrid(*smooth.build_axes(), indexing="ij")]
    else:
        columns = _read_values(smooth, values)
    levels = smooth.levels or (None,)
    matrix = sparse.vstack([smooth.build_matrix(columns, level) for level in levels], "csr")
    labels = {}
    if smooth.by and smooth.levels:
        labels[smooth.by.name] = np.repeat(smooth.levels, len(columns[0]))
    for index, argument in enumerate(smooth.arguments):
        column, dates = np.tile(columns[index], len(levels)), smooth.get_dates(index)
        labels[argument.name] = column if dates is None else convert_days(column, dates.tz)
    return tabulate_interval(
        summarize_combinations(fit._estimate, matrix, ci_prob),
        np.asarray,
        pd.DataFrame(labels).set_index(list(labels)).index,
        smooth.label,
    )


def get_smooth(fit: Fit, name: str | None) -> Smooth:
    """Return the smooth with this `name`, or the only one if that is None."""
    model = get_specification(fit)
    if not (terms := _index_terms(model)):
        raise ArgumentError(
            f"The model {model.formula!r} has no smooth. Add s(x), or use curve for any predictor."
        )
    if name is None and len(terms) > 1:
        raise ArgumentError(f"The model has several smooths. Name one: {format_items(terms)}.")
    name = next(iter(terms)) if name is None else name
    require_choice("smooth", name, terms)
    return Smooth(model, terms[name])


def _list_terms(model: Specification) -> list[SmoothTerm]:
    return [term for term in model.layout.latent_terms if isinstance(term, SmoothTerm)]


def _index_terms(model: Specification) -> dict[str, SmoothTerm]:
    return {term.format_name(_format_label(term)): term for term in _list_terms(model)}


def _format_label(term: SmoothTerm) -> str:
    return term.label.removesuffix(f"[{term.by_level}]")


def _read_values(smooth: Smooth, values: Any) -> list[Array]:
    """Convert `values` to a column of numbers for each argument. Dates become days."""
    names = [x.name for x in smooth.arguments]
    expected = f"values of {names[0]!r}" if len(names) == 1 else f"pairs ({', '.join(names)})"
    error = ArgumentError(f"values must be a list of finite {expected}, not {values!r}.")
    try:
        frame = pd.DataFrame(values)
        columns = []
        for index, (_, column) in zip(range(len(names)), frame.items(), strict=True):
            dates = smooth.get_dates(index)
            parsed = column if dates is None else convert_to_dates(pd.Index(column), dates.tz)
            columns.append(convert_to_numbers(parsed))
    except (TypeError, ValueError):
        raise error from None
    if not len(frame) or not np.isfinite(columns).all():
        raise error
    return columns
