"""Detection of design columns that are aliased by empty cells or nested factors."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayescount.arrays import Array
from bayescount.arrays.blocks import find_unique_rows
from bayescount.arrays.linear_algebra import compute_null_space, reduce_null_space
from bayescount.errors import DataError
from bayescount.formula.columns import format_level
from bayescount.formula.design_columns import Column, ColumnBlock, build_cells, evaluate_columns
from bayescount.formula.expression import Expression
from bayescount.formula.parsing import FormulaTerm, format_term_name

_MAX_LISTED_NAMES = 8


@dataclass(frozen=True, eq=False)
class Aliases:
    """The columns dropped from a design, which determine whether a new row is estimable."""

    names: list[str]  # of the first few dropped columns
    count: int  # of all dropped columns
    dependent: tuple[Column, ...]  # the dropped columns that are not identically zero
    loadings: Array  # (retained, dependent): in training, dependent = retained @ loadings
    cells: dict[FormulaTerm, pd.MultiIndex]  # the observed level combinations of crossed factors

    def describe_columns(self) -> str:
        """Format the names of the dropped columns for a message."""
        remainder = self.count - len(self.names)
        return ", ".join(map(repr, self.names)) + f" and {remainder:,} more" * bool(remainder)

    def require_estimable(
        self,
        columns: Sequence[Column],
        matrix: Array,
        values: Mapping[Expression, Any],
        index: pd.Index,
    ) -> None:
        """Raise DataError if a row of `matrix` (rows, `columns`) depends on a dropped column."""
        checks = [
            (factors, cells.get_indexer(build_cells([values[x] for x in factors])) < 0)
            for factors, cells in self.cells.items()
        ]
        actual = evaluate_columns([x.components for x in self.dependent], values, len(matrix))
        tolerance = 1e-6 * (np.abs(matrix) @ np.abs(self.loadings))
        is_different = np.abs(actual - matrix @ self.loadings) > tolerance
        for j in np.flatnonzero(is_different.any(axis=0))[:1]:
            involved = [self.dependent[j], *itertools.compress(columns, self.loadings[:, j])]
            variables = (
                component.expression for column in involved for component in column.components
            )
            checks.append((tuple(dict.fromkeys(variables)), is_different[:, j]))
        for factors, is_unseen in checks:
            if is_unseen.any():
                row = is_unseen.argmax()
                scalars = tuple(x for x in factors if not isinstance(values[x], dict))
                labels = ":".join(format_level(values[x][row]) for x in scalars)
                raise DataError(
                    f"The model cannot predict for {format_term_name(scalars)} = {labels} (row "
                    f"{index[row]}): that combination never occurs in the data that it was fitted "
                    f"to, so {self.describe_columns()} had no estimate. Use only combinations that "
                    "occur: for an effect, choose them with newdata=, values= or by={name: "
                    "[levels]}. Otherwise merge levels, or drop the term."
                )


def drop_aliased_columns(
    blocks: Sequence[ColumnBlock], factors: Mapping[Expression, pd.Categorical]
) -> tuple[tuple[Column, ...], Aliases | None]:
    """Drop, as R does, each column that is a linear combination of earlier ones."""
    columns = [column for block in blocks for column in block.list_columns()]
    # Structural aliasing is possible only between columns with the same numeric components.
    by_numeric_components = defaultdict(list)
    for j, column in enumerate(columns):
        by_numeric_components[frozenset(x for x in column.components if not x.is_level)].append(j)
    dependent: dict[int, Array] = {}
    for indices in by_numeric_components.values():
        positions, loadings = _find_dependent_dummies([columns[j] for j in indices], factors)
        for position, loading in zip(positions, loadings.T, strict=True):
            dependent[indices[position]] = np.bincount(indices, loading, len(columns))
    aliases = None
    if sparse_blocks := [block for block in blocks if block.empty_count]:
        names = itertools.chain(*(block.iterate_empty_names() for block in sparse_blocks))
        crossed_factors = (tuple(x for x in block.term if x in factors) for block in sparse_blocks)
        aliases = Aliases(
            list(itertools.islice(names, _MAX_LISTED_NAMES)),
            sum(block.empty_count for block in sparse_blocks),
            (),
            np.empty((len(columns), 0)),
            {term: build_cells([factors[x] for x in term]).unique() for term in crossed_factors},
        )
    if not dependent:
        return tuple(columns), aliases
    return add_dependent_columns(
        columns, aliases, list(dependent), np.transpose([*dependent.values()])
    )


def add_dependent_columns(
    columns: Sequence[Column], aliases: Aliases | None, indices: list[int], loadings: Array
) -> tuple[tuple[Column, ...], Aliases]:
    """Drop the columns at `indices`, which equal `matrix @ loadings`, and add them to `aliases`."""
    aliases = aliases or Aliases([], 0, (), np.empty((len(columns), 0)), {})
    retained_indices = np.delete(np.arange(len(columns)), indices).tolist()
    substituted = aliases.loadings + loadings @ aliases.loadings[indices]
    return tuple(columns[j] for j in retained_indices), Aliases(
        [*(columns[j].name for j in sorted(indices)), *aliases.names][:_MAX_LISTED_NAMES],
        aliases.count + len(indices),
        (*aliases.dependent, *(columns[j] for j in indices)),
        np.hstack([substituted, loadings])[retained_indices],
        aliases.cells,
    )


def _find_dependent_dummies(
    columns: list[Column], factors: Mapping[Expression, pd.Categorical]
) -> tuple[list[int], Array]:
    dummies = [
        [component for component in column.components if component.is_level] for column in columns
    ]
    involved = {component.expression for components in dummies for component in components}
    if len(involved) < 2:
        return [], np.empty((len(columns), 0))
    rows, _ = find_unique_rows(
        (factors[x].codes for x in involved), len(factors[next(iter(involved))])
    )
    cells = {x: factors[x][rows] for x in involved}
    return reduce_null_space(compute_null_space(evaluate_columns(dummies, cells, len(rows))))
