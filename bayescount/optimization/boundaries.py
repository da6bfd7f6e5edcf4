"""Finding the estimates that are infinite, or at a bound of their range."""

import numpy as np
from scipy import linalg

from bayescount.arrays import Array
from bayescount.arrays.linear_algebra import find_affected_elements
from bayescount.arrays.newton import OptimizationResult, compute_inverse_root
from bayescount.data.outliers import compute_outlier_weights
from bayescount.density.factor import PosteriorFactor
from bayescount.errors import FitError, format_items
from bayescount.optimization.separation import find_separating_directions
from bayescount.specification import Specification

# At a boundary the search stops with a curvature near 1e-10. This much means that the linear
# predictor can move by 300 at a cost of 0.5 in the log density.
_MAX_FLAT_CURVATURE = 1e-5
_TYPICAL_RANGE = 5.0  # in median absolute deviations; a row beyond it counts as if it were there
_MAX_Z = 10.0  # on a log or logit scale: an sd of 5e-5, or a correlation of 0.9999


def find_boundary_parameters(
    model: Specification, factor: PosteriorFactor, mode: OptimizationResult
) -> Array:
    """Mark the factor's parameters that are at a boundary.

    The design decides separation. Curvature decides only the boundaries that depend on the fit.
    """
    family, main = factor.family, factor.rows.part_slices["main"]
    tabulate = factor.parameterization.tabulate_blocks
    units = tabulate(lambda block: 1.0 if block.part == "group" else block.unit)
    is_unpenalized = tabulate(lambda block: not block.distribution.is_proper)
    is_bounded = tabulate(lambda block: block.is_bounded)
    # Structural zeros, or the limit of a truncated family with theta as mu goes to 0, can leave
    # the likelihood flat in the main part without separation.
    needs_curvature, is_flat = np.ones(len(units), bool), np.zeros(len(units), bool)
    if not (family.is_mixture or (family.min_count and "dispersion" in family.parts)):
        needs_curvature[main] = is_bounded[main]
    if needs_curvature.any() or not is_unpenalized.all():
        is_flat = _find_flat_parameters(model, factor, mode, units)
    for term in factor.layout.latent_terms:
        if not term.is_group:  # a search along a ridge in two parameters can end before it is flat
            columns = factor.layout.parameter_slices[term]
            is_flat[columns] |= np.abs(mode.z[columns]) > _MAX_Z
    # A prior so wide that it leaves the density flat does not prevent separation either.
    is_free = (is_unpenalized & (~is_bounded | (mode.z > 0))) | is_flat
    return (is_flat & needs_curvature) | _find_separated_parameters(factor, is_free, units)


def _find_separated_parameters(factor: PosteriorFactor, is_free: Array, units: Array) -> Array:
    """Mark the parameters that separation sends to infinity, if those in `is_free` can move."""
    family, rows, y = factor.family, factor.rows, factor.rows.response
    signs = {"main": np.where(y == family.min_count, -1, 0)}
    if family.has_trials:
        signs["main"] += y == (1 if rows.trials is None else rows.trials)
    if family.is_mixture:
        signs["zero"] = np.where(y == 0, 1, -1)
    is_separated = np.zeros(len(units), dtype=bool)
    for part, part_signs in signs.items():
        is_column_free = is_free[rows.part_slices[part]]
        indices = rows.part_slices[part].start + np.flatnonzero(is_column_free)
        if not (len(indices) and part_signs.any()):
            continue
        matrix = rows.get_matrix(part)
        if not (is_column_free.all() and (units[indices] == 1).all()):
            matrix = matrix[:, is_column_free] * units[indices]
        if (directions := find_separating_directions(matrix, part_signs)).size:
            basis = factor.parameterization.build_basis() * units
            is_separated |= find_affected_elements(directions, basis[:, indices])
    return is_separated & is_free


def _find_flat_parameters(
    model: Specification, factor: PosteriorFactor, mode: OptimizationResult, units: Array
) -> Array:
    """Mark the parameters that change along a direction in which the density has no curvature."""
    rows, size = factor.rows, len(units)
    # size * weight bounds the squared length of a typical row, which decides most fits at once.
    is_default = not any(block.is_given for block, _ in factor.parameterization.blocks)
    threshold = 10 * _MAX_FLAT_CURVATURE * size * rows.weight.sum()
    if is_default and np.linalg.eigvalsh(mode.information)[0] > threshold:
        return np.zeros(size, dtype=bool)
    # Measuring directions by how far they move the linear predictors keeps merely correlated
    # terms from looking like a boundary. So does discounting the rows far out in a predictor.
    matrices = {part: rows.get_matrix(part) for part in rows.part_slices}
    weights = compute_outlier_weights(model.rows, _TYPICAL_RANGE)
    for part in rows.matrices:
        matrices[part] = matrices[part] * weights[factor.parts[part]][factor.row_indices, None]
    grams = [matrix.T @ matrix / rows.row_count for matrix in matrices.values()]
    fixed_count = sum(map(len, grams))
    gram = linalg.block_diag(*grams, np.eye(size - fixed_count)) * np.outer(units, units)
    # The eigenvalues of gram against information + gram keep the digits of small curvatures even
    # where an outlying row makes another one huge.
    root = compute_inverse_root(mode.information + _MAX_FLAT_CURVATURE * gram)
    ratios, vectors = np.linalg.eigh(root.T @ gram @ root)
    directions = root @ vectors[:, ratios > 1 / (_MAX_FLAT_CURVATURE * (1 + rows.row_count))]
    curvatures = np.abs(np.vecdot(directions.T, directions.T @ mode.information))
    directions *= units[:, None]
    changes = np.abs(directions[fixed_count:]).max(axis=0, initial=0.0)
    for part, indices in rows.part_slices.items():
        changes = np.maximum(changes, np.abs(matrices[part] @ directions[indices]).max(axis=0))
    is_flat = curvatures < _MAX_FLAT_CURVATURE * changes**2
    return find_affected_elements(directions[:, is_flat], factor.parameterization.build_basis())


def require_proper_posterior(
    model: Specification, factor: PosteriorFactor, mode: OptimizationResult
) -> None:
    """Reject a flat prior on any parameter along which the likelihood tends to a constant."""
    is_improper = factor.parameterization.tabulate_blocks(lambda x: not x.distribution.is_proper)
    if not is_improper.any():
        return
    names = model.parameters[factor.parameter_indices]
    parts = ["dispersion", "group", *["zero"] * model.family.is_mixture]
    is_improper &= names.isin(parts, level="part") | find_boundary_parameters(model, factor, mode)
    if is_improper.any():
        raise FitError(
            f"With a flat prior on {format_items(names[is_improper])} the posterior is improper, "
            "because the likelihood does not fall to 0 fast enough as they go to infinity. Use the "
            "default priors, or method='mle'."
        )


def describe_boundaries(model: Specification, coefficients: Array, is_boundary: Array) -> list[str]:
    """Describe, part by part, the estimates that are at a boundary and what to do."""
    is_boundary, messages = is_boundary.copy(), []
    for term in (x for x in model.layout.latent_terms if not x.is_group):
        columns = model.layout.parameter_slices[term]
        # A smooth whose sd is 0 is its unpenalised line, which is a regular result.
        if is_boundary[columns].any() and not term.is_smooth:
            names = model.parameters[columns][is_boundary[columns]].get_level_values("term")
            messages.append(
                f"The estimate of {format_items(names)} is at the boundary of its range, or the "
                "data do not determine it, so its standard error has no meaning. Simplify the "
                "term, or use the default posterior, which keeps its uncertainty."
            )
        is_boundary[columns] = False
    if not is_boundary.any():
        return messages
    has_prior_bound = model.parameterization.tabulate_blocks(
        lambda x: x.is_given and x.is_bounded and (x.distribution.is_proper or not x.is_logged)
    )
    if len(names := model.parameters[is_boundary & has_prior_bound].get_level_values("term")):
        messages.append(
            f"The estimate of {format_items(names)} is at the boundary of its prior's range, where "
            "a standard error has no meaning. Use method='posterior'."
        )
    for part, columns in model.layout.part_slices.items():
        names = np.array(model.layout.names[part])
        if terms := names[(is_boundary & ~has_prior_bound)[columns]].tolist():
            messages.append(_describe_boundary(model, part, terms, coefficients[columns]))
    return messages


def _describe_boundary(model: Specification, part: str, terms: list[str], values: Array) -> str:
    hint = (
        "These estimates, their standard errors and their p-values mean nothing. Use the default "
        "posterior, whose priors keep them finite, or simplify the model."
    )
    if part == "group":
        return (
            f"The group spread is at a boundary in {format_items(terms)}: a variance of 0, or a "
            "correlation of 1 or -1. The groups differ no more than chance explains in that "
            "respect. Drop the term, or use the default posterior, which keeps its uncertainty."
        )
    if part == "dispersion" and model.dispersion:
        return (
            f"The dispersion part is at a boundary in {format_items(terms)}: for some rows theta "
            f"goes to infinity, the {model.family.limit} limit, or to 0. {hint}"
        )
    if part == "dispersion" and values.max() > 0:
        return (
            f"theta is at the {model.family.limit} boundary, infinity: the data are no more spread "
            f"out than a {model.family.limit} model allows, and this fit equals that one."
        )
    if part == "dispersion":
        return f"theta is at its boundary, 0, or the data do not determine it. {hint}"
    if part == "zero" and model.family.is_mixture:
        return (
            f"The zero part is at a boundary in {format_items(terms)}: for some rows the "
            f"probability of a structural zero goes to 0 or 1 (separation). {hint}"
        )
    return (
        f"Separation in the {part} part: the likelihood rises towards a boundary at infinite "
        f"values of {format_items(terms)}, because some rows are predicted perfectly. {hint}"
    )
