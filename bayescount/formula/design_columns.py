"""Description, enumeration and evaluation of the columns of a design matrix."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayescount.arrays import Array
from bayescount.formula.coding import CodedVariable, Coding
from bayescount.formula.evaluation import Evaluator
from bayescount.formula.expression import Expression
from bayescount.formula.parsing import FormulaTerm

type Levels = Mapping[Expression, tuple[str, ...]]  # of each factor, with the baseline first


class ColumnComponent(NamedTuple):
    """One column of a variable. `key` is a level, the index of a basis column, or None."""

    expression: Expression
    key: str | int | None
    is_contrast: bool = False  # whether the factor's baseline has no column

    @property
    def is_level(self) -> bool:
        """Whether it is the dummy of a factor's level."""
        return isinstance(self.key, str)


@dataclass(frozen=True)
class Column:
    """A column of the design matrix: the elementwise product of its components."""

    name: str
    term: FormulaTerm
    components: tuple[ColumnComponent, ...]

    @property
    def degrees(self) -> Counter[str]:
        """The degree of the column's term in each variable, which defines the term's margins."""
        return sum((expression.degrees for expression in self.term), Counter())


class ColumnBlock:
    """The columns of one coding. A column for an unobserved level combination is empty."""

    def __init__(self, term: FormulaTerm, coding: Coding, levels: Levels, data: Evaluator) -> None:
        self.term = term
        self._labels = [label_components(variable, levels, data) for variable in coding]
        self._is_factor = [variable.expression in levels for variable in coding]
        self._cells: set[tuple[ColumnComponent, ...]] | None = None
        self.count = nominal_count = math.prod(map(len, self._labels))
        factors = [variable for variable in coding if variable.expression in levels]
        if len(factors) > 1:
            cells = read_cells([x.expression for x in factors], data).unique()
            components = (
                tuple(
                    ColumnComponent(x, key, flag)
                    for (x, flag), key in zip(factors, cell, strict=True)
                )
                for cell in cells
            )
            coded_components = {component for labels in self._labels for component in labels}
            self._cells = set(filter(coded_components.issuperset, components))
            self.count = len(self._cells) * math.prod(map(len, self._select_labels(False)))
        self.empty_count = nominal_count - self.count

    def list_columns(self) -> list[Column]:
        """The columns that are not empty. The first variable varies fastest, as in R."""
        if self._cells is None or not self.empty_count:
            return list(map(self._build_column, self._iterate_products()))
        ranks = {x: rank for labels in self._labels for rank, x in enumerate(labels)}
        order = np.argsort(np.argsort(np.logical_not(self._is_factor), kind="stable"))
        products = itertools.product(self._cells, itertools.product(*self._select_labels(False)))
        observed = [tuple((*cell, *numeric)[i] for i in order) for cell, numeric in products]
        observed.sort(key=lambda components: [ranks[x] for x in reversed(components)])
        return list(map(self._build_column, observed))

    def iterate_empty_names(self) -> Iterator[str]:
        """The names of the empty columns, of which there may be too many to list."""
        for components in self._iterate_products() if self.empty_count else ():
            if tuple(itertools.compress(components, self._is_factor)) not in (self._cells or ()):
                yield self._build_column(components).name

    def _select_labels(self, is_factor: bool) -> list[dict[ColumnComponent, str]]:
        return list(itertools.compress(self._labels, [x == is_factor for x in self._is_factor]))

    def _iterate_products(self) -> Iterator[tuple[ColumnComponent, ...]]:
        return (components[::-1] for components in itertools.product(*reversed(self._labels)))

    def _build_column(self, components: tuple[ColumnComponent, ...]) -> Column:
        name = ":".join(map(dict.__getitem__, self._labels, components))
        return Column(name or "Intercept", self.term, components)


def label_components(
    variable: CodedVariable, levels: Levels, data: Evaluator
) -> dict[ColumnComponent, str]:
    """Map each column of `variable` to its name."""
    expression, is_contrast = variable
    name, values = expression.name, data.evaluate_expression(expression)
    if isinstance(values, dict):
        return {ColumnComponent(expression, key): f"{name}[{key}]" for key in values}
    if expression not in levels:
        return {ColumnComponent(expression, None): name}
    if is_contrast and values.dtype == bool:
        return {ColumnComponent(expression, "True", is_contrast): name}
    prefix, keys = "T." * is_contrast, levels[expression][is_contrast:]
    return {ColumnComponent(expression, key, is_contrast): f"{name}[{prefix}{key}]" for key in keys}


def read_cells(factors: Sequence[Expression], data: Evaluator) -> pd.MultiIndex:
    """Each row's combination of the levels of these factors."""
    return build_cells([data.read_levels(expression) for expression in factors])


def build_cells(factors: Sequence[pd.Categorical]) -> pd.MultiIndex:
    """Each row's combination of levels."""
    return pd.MultiIndex([x.categories for x in factors], [x.codes for x in factors])


def evaluate_columns(
    columns: Sequence[Sequence[ColumnComponent]], values: Mapping[Expression, Any], row_count: int
) -> Array:
    """Multiply each column's components, taken from `values`, into shape (row_count, columns)."""
    matrix = np.empty((row_count, len(columns)), order="F")
    for target, components in zip(matrix.T, columns, strict=True):
        arrays = (_evaluate_component(x, values[x.expression]) for x in components)
        target[:] = next(arrays, 1.0)
        for array in arrays:
            target *= array
    return matrix


def _evaluate_component(component: ColumnComponent, values: Any) -> Array:
    if component.is_level:
        return values == component.key
    return values if component.key is None else values[component.key]
