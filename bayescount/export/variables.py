"""The variables that the PyMC model and the ArviZ form of a fit share."""

import itertools
import zlib
from typing import Any

import numpy as np

from bayescount.arrays import Array, Namespace, Tensor, numeric
from bayescount.density.likelihood import build_jets
from bayescount.specification import Specification
from bayescount.terms.covariance import compute_square_root
from bayescount.terms.latent import LatentTerm

OBSERVATION = "observation"  # the dimension of the response
FINGERPRINT = "model_fingerprint"


def list_variables(model: Specification) -> dict[str, tuple[Array, dict[str, list[str]]]]:
    """List each named variable's indices in the coefficients, and the labels of its dimensions."""
    layout, variables = model.layout, dict[str, tuple[Array, dict[str, list[str]]]]()
    for part, columns in layout.part_slices.items():
        if part == "dispersion" and not model.dispersion:
            variables["theta"] = (np.r_[columns], {})
            continue
        for name, mask in split_part(model, part).items():
            labels = list(itertools.compress(layout.names[part], mask))
            variables[name] = (np.r_[columns][mask], {f"{name}_term": labels})
    for term, columns in layout.effect_slices.items():
        variables[f"{term.name}_effect"] = (np.r_[columns], get_effect_coordinates(term))
    return variables


def split_part(model: Specification, part: str) -> dict[str, Array]:
    """Mask, by variable, the coefficients of `part` that a summary shows, and the hidden ones."""
    is_shown = model.layout.is_shown[model.layout.part_slices[part]]
    masks = {part: is_shown, f"{part}_unpenalized": ~is_shown}
    return {name: mask for name, mask in masks.items() if mask.any()}


def get_effect_coordinates(term: LatentTerm) -> dict[str, list[str]]:
    """Return the labels of the two dimensions of a term's effects."""
    return {f"{term.name}_level": term.level_labels, f"{term.name}_term": term.column_names}


def collect_coordinates(model: Specification) -> dict[str, Any]:
    """Collect the labels of every dimension of the named variables."""
    return {dim: x for _, dims in list_variables(model).values() for dim, x in dims.items()}


def get_observed_name(model: Specification) -> str:
    """Return the name of the observed variable."""
    name = model.response.name.replace("/", "_").replace("::", "_")  # PyMC and netCDF reject them
    used = {*list_variables(model), *collect_coordinates(model)}
    used.update([OBSERVATION, FINGERPRINT, "chain", "draw"])
    used.update(block.name for block, _ in model.parameterization.blocks)
    return f"{name}_observed" if name in used else name


def compute_fingerprint(model: Specification) -> int:
    """Hash the likelihood, to distinguish it from others whose variables have the same names."""
    # Rounded sums, because another machine may differ in the last digit of a logarithm. Their
    # terms are positive, so cannot cancel to rounding error, yet still depend on the sign.
    ranks = np.arange(1.0, len(model.y) + 1)
    sums = [f"{ranks @ np.maximum(x, -0.5 * x):.6g}" for x in model.rows.iter_columns()]
    return zlib.crc32(" ".join([model.family.name, model.family.link.name, *sums]).encode()) // 2


def compute_score_scales(
    xp: Namespace, model: Specification, term: LatentTerm, sds: Tensor
) -> Tensor:
    """Compute the factor (..., levels, columns) from a term's scores to its free PyMC variable.

    For a group it is the prior sd of an effect over its posterior sd, judged at the overall rate.
    That gives the non-centred form to a level with few data, and the centred form to one with many.
    `sds` is the diagonal of the term's scale.
    """
    if not term.is_group:
        return 1.0
    layout, parameterization = model.layout, model.parameterization
    design = model.rows.latent[term.name]
    start = np.pad(parameterization.tabulate_blocks(lambda x: x.start), (0, layout.effect_count))
    eta = build_jets(model.rows.compute_predictors(parameterization.from_working(start)), order=2)
    curvatures = model.family.log_kernel(numeric, model.y, eta).second
    weights = -curvatures[term.part, term.part] * model.frequency
    levels = layout.get_levels(term, design.indices[0, 0])
    columns: Array = parameterization.priors[term.name].basis.T @ design.values[0]
    information = np.column_stack([np.bincount(levels, weights * x**2) for x in columns])
    return compute_square_root(xp, 1 + sds * sds * np.maximum(information, 0.0))
