"""The design of one model part: learned from the training data, and evaluated on any frame."""

import functools
import itertools
from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bayescount.arrays import Array
from bayescount.arrays.memory import require_memory
from bayescount.errors import DataError, FormulaError, format_items, format_suggestion
from bayescount.formula.aliasing import Aliases, drop_aliased_columns
from bayescount.formula.coding import code_terms
from bayescount.formula.columns import format_first_rows
from bayescount.formula.design_columns import Column, ColumnBlock, Levels, evaluate_columns
from bayescount.formula.evaluation import Evaluator, Values
from bayescount.formula.expression import Expression
from bayescount.formula.parsing import FormulaTerm, Side, format_term_name
from bayescount.formula.term_sets import MAX_COLUMNS

_BOOLEAN_LEVELS = ("False", "True")


@dataclass(frozen=True)
class Design:
    """The columns of one part, the levels of its factors, and the columns that it dropped."""

    side: Side
    columns: tuple[Column, ...]
    levels: Levels
    aliases: Aliases | None = None

    @classmethod
    def learn(cls, side: Side, data: Evaluator) -> Self:
        """Determine the levels and the columns of the terms in `side` from the training `data`."""
        expressions = dict.fromkeys(itertools.chain(*side.terms))
        factors = {
            x: data.read_levels(x) for x in expressions if is_factor(data.evaluate_expression(x))
        }
        levels = {x: _get_levels(x, values) for x, values in factors.items()}
        blocks, column_count = [], 0
        for term, coding in code_terms(side.terms, levels):
            blocks.append(ColumnBlock(term, coding, levels, data))
            column_count += blocks[-1].count
            _check_column_count(term, column_count, len(data.frame))
        columns, aliases = drop_aliased_columns(blocks, factors)
        design = cls(side, columns, levels, aliases)
        if duplicates := [name for name, count in Counter(design.names).items() if count > 1]:
            raise FormulaError(
                f"Two terms would both be named {duplicates[0]!r}. Rename the column."
            )
        return design

    @functools.cached_property
    def names(self) -> list[str]:
        """The name of each column."""
        return [column.name for column in self.columns]

    def build_matrix(self, data: Evaluator) -> Array:
        """Build the design matrix (rows, columns) for `data`."""
        expressions = dict.fromkeys(itertools.chain(*self.side.terms))
        values = {x: self._read_variable(x, data) for x in expressions}
        matrix = evaluate_columns([x.components for x in self.columns], values, len(data.frame))
        if self.aliases:
            self.aliases.require_estimable(self.columns, matrix, values, data.frame.index)
        return matrix

    def compute_offset(self, data: Evaluator) -> Array | None:
        """Sum the offsets on `data`. Return None if there are none."""
        offsets = [data.evaluate_numeric(expression, "offset") for expression in self.side.offsets]
        return np.sum(offsets, axis=0) if offsets else None

    def _read_variable(self, expression: Expression, data: Evaluator) -> Values:
        if expression not in self.levels:
            values = data.evaluate_expression(expression)
            return (
                values
                if isinstance(values, dict)
                else data.evaluate_numeric(expression, "predictor")
            )
        observed, training_levels = data.read_levels(expression), self.levels[expression]
        if training_levels == _BOOLEAN_LEVELS and {"0", "1"}.issuperset(observed.categories):
            observed = observed.rename_categories(dict(zip("01", training_levels, strict=True)))
        if unseen := sorted(set(observed.categories.tolist()).difference(training_levels)):
            raise DataError(
                f"{expression.name!r} has a level that the model was not fitted to: "
                f"{format_first_rows(observed, observed.isin(unseen), data.frame.index)}. "
                f"{format_suggestion(unseen[0], training_levels)}"
            )
        return observed


def is_factor(values: Values) -> bool:
    """Test whether `values` are levels or True/False."""
    is_boolean = isinstance(values, np.ndarray) and values.dtype == bool
    return is_boolean or isinstance(values, pd.Categorical)


def _get_levels(expression: Expression, values: pd.Categorical) -> tuple[str, ...]:
    if len(values.categories) < 2:
        raise DataError(
            f"{expression.name!r} has only one level, {format_items(values.categories)}, in the "
            "rows used, so it has no effect to estimate. Remove it from the formula."
        )
    return tuple(values.categories)


def _check_column_count(term: FormulaTerm, coefficient_count: int, row_count: int) -> None:
    subject = f"With {format_term_name(term)!r} the model has {coefficient_count:,} coefficients"
    hint = (
        "If that column is an identifier, leave it out or make it a group effect, (1 | g); "
        "otherwise merge its rare levels."
    )
    if coefficient_count > MAX_COLUMNS:
        raise DataError(f"{subject}; the limit is {MAX_COLUMNS:,}. {hint}")
    # Four copies: the raw matrix, the standardised one, its unique rows and a temporary.
    require_memory(4 * row_count * coefficient_count, f"{subject}, which", hint)
