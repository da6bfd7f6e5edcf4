"""Rejecting a model whose terms the data cannot distinguish."""

import numpy as np

from bayescount.arrays import Array
from bayescount.arrays.linear_algebra import compute_null_space, find_affected_elements
from bayescount.density.factor import PosteriorFactor
from bayescount.errors import DataError, DataWarning, emit_warning, format_items
from bayescount.specification import Specification


def check_identifiability(model: Specification, factors: list[PosteriorFactor]) -> None:
    """Reject collinear terms, unless the user's own priors distinguish them."""
    for term in model.layout.group_terms:
        basis = model.parameterization.priors[term.name].basis
        if compute_null_space(model.rows.latent[term.name].values[0].T @ basis).size:
            raise DataError(
                f"The columns that vary in {term.syntax.name} are collinear (aliased), or one is "
                "constant. Remove one."
            )
    all_rows = model.parameterization.transform_rows(model.rows)
    for factor in factors:
        if not factor.rows.row_count:
            raise DataError(
                f"The response {model.response.name!r} is 0 in every row, so there are no counts "
                f"for the main part of a {model.family.name} model to describe."
            )
        for part in map(factor.parts.__getitem__, factor.rows.matrices):
            matrix = all_rows.matrices[part]
            if (names := _find_aliased_columns(model, part, matrix, slice(None))) is not None:
                raise DataError(_describe_collinearity(names, part, model))
            if factor.rows.row_count == len(matrix):
                continue
            if (names := _find_aliased_columns(model, part, matrix, factor.row_indices)) is None:
                continue
            message = (
                f"The rows with a positive count cannot tell apart {format_items(names)} in the "
                f"hurdle's {part} part, as when a level has only zeros. "
            )
            if model.choices.is_flat:
                raise DataError(message + "Leave the term out of that part, or merge levels.")
            emit_warning(message + "Their estimates there rest on the priors.", DataWarning)


def _find_aliased_columns(
    model: Specification, part: str, matrix: Array, indices: Array | slice
) -> list[str] | None:
    """Name the coefficients that the rows at `indices` of the working `matrix` do not identify."""
    priors = model.parameterization.priors[part]
    is_free = np.ones(len(priors.basis), dtype=bool)
    for block in priors.blocks:
        is_free[block.indices] = not (block.is_given and block.distribution.is_proper)
    matrix, weights = matrix[indices], model.outlier_weights[part][indices]
    if weights.min() < 1:  # one row with two outlying values would make their columns collinear
        matrix = matrix * weights[:, None]
    if not (directions := compute_null_space(matrix if is_free.all() else matrix[:, is_free])).size:
        return None
    is_aliased = find_affected_elements(directions, priors.basis[:, is_free])
    return np.array(model.layout.names[part])[is_aliased].tolist()


def _describe_collinearity(terms: list[str], part: str, model: Specification) -> str:
    column_count = len(model.layout.names[part])
    if column_count > model.rows.row_count:
        return (
            f"The {part} part has {column_count} coefficients, but the data have only "
            f"{model.rows.row_count} row(s), so {format_items(terms)} are aliased. Use fewer "
            "terms, or give them priors of your own."
        )
    if len(terms) == 1:
        return (
            f"The term {terms[0]!r} of the {part} part is aliased: it is 0 in every row used, as "
            "when a combination of levels never occurs. Remove it, or merge levels."
        )
    return (
        f"The terms {format_items(terms)} of the {part} part are collinear (aliased): one is a "
        "combination of the others, so their effects cannot be told apart. Remove one, or give "
        "them priors of your own."
    )
