"""Interactions with numbers that their cells cannot identify, which R drops as aliased."""

import itertools
from dataclasses import replace

import numpy as np

from bayescount.arrays.linear_algebra import (
    compute_null_space,
    find_affected_elements,
    reduce_null_space,
)
from bayescount.errors import FormulaError, format_items
from bayescount.formula.aliasing import add_dependent_columns
from bayescount.formula.design import Design
from bayescount.formula.design_columns import Column
from bayescount.formula.evaluation import Evaluator
from bayescount.formula.parsing import Side, format_term_name
from bayescount.priors.standardization import is_two_valued, standardize_matrix


def learn_design(side: Side, data: Evaluator) -> Design:
    """`Design.learn`, less the columns such as `f:x` for a level of one row.

    They are dropped only if nothing else is aliased, so that collinear numbers remain an error.
    """
    design = Design.learn(side, data)
    is_candidate = np.array([_crosses_number_with_cells(x, data) for x in design.columns])
    if not is_candidate.any() or len(design.columns) > len(data.frame):
        return design
    raw = design.build_matrix(data)
    standard = standardize_matrix(design, raw, np.ones(len(raw)))
    if not (directions := compute_null_space(standard.matrix)).size:
        return design
    norms = np.linalg.norm(raw, axis=0)
    norms[norms == 0] = 1.0
    dependent, loadings = reduce_null_space(norms[:, None] * (standard.basis @ directions))
    if not is_candidate[dependent].all():
        return design
    loadings *= norms[dependent] / norms[:, None]
    columns, aliases = add_dependent_columns(design.columns, design.aliases, dependent, loadings)
    return replace(design, columns=columns, aliases=aliases)


def check_implied_terms(side: Side, data: Evaluator) -> None:
    """Reject written terms that repeat a latent term's line, as `poly(x, 2)` beside `s(x)`."""
    for call in side.calls if side.implied else ():
        names = {name for x in call.arguments for name in x.columns}
        related = [t for t in side.terms if any(names.intersection(x.columns) for x in t)]
        if len({term in side.implied for term in related}) < 2:
            continue
        design = Design.learn(side, data)
        standard = standardize_matrix(design, design.build_matrix(data), np.ones(len(data.frame)))
        is_aliased = find_affected_elements(compute_null_space(standard.matrix), standard.basis)
        aliased = {x.term for x in itertools.compress(design.columns, is_aliased)}
        written = [term for term in related if term in aliased and term not in side.implied]
        if written and aliased.intersection(related, side.implied):
            raise FormulaError(
                f"{call.name} includes a straight line in {format_items(sorted(names))}, which is "
                f"collinear with {format_items(map(format_term_name, written))}. Remove the "
                "latter; by= gives a curve for each level of a factor."
            )


def _crosses_number_with_cells(column: Column, data: Evaluator) -> bool:
    """Whether it is an interaction of a number with a factor, or with a number of two values."""
    if len(column.components) < 2 or all(piece.is_level for piece in column.components):
        return False
    numbers = (
        data.evaluate_numeric(x.expression, "predictor") for x in column.components if x.key is None
    )
    has_factor = any(component.is_level for component in column.components)
    return has_factor or any(is_two_valued(x, x.min(), x.max()) for x in numbers)
