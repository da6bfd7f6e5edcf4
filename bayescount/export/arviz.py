"""To and from ArviZ's `DataTree`, with the names that the PyMC model uses."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayescount.arrays import Array, numeric
from bayescount.errors import ArgumentError, format_items
from bayescount.estimates.draws import Draws
from bayescount.export import variables
from bayescount.export.variables import FINGERPRINT, OBSERVATION
from bayescount.samplers.base import SamplingResult
from bayescount.samplers.diagnostics import diagnose_draws
from bayescount.specification import Specification

if TYPE_CHECKING:
    from xarray import DataTree

type NamedArrays = dict[str, tuple[list[str], Array]]  # each with its dimensions
_DRAW_DIMS = ["chain", "draw"]


def build_tree(draws: Draws, pointwise: dict[str, Array]) -> "DataTree":
    """Build the tree of the draws. `pointwise` has further groups, as (draws, observations)."""
    import xarray as xr

    model, sampling, shape = draws.model, draws.sampling, draws.sampling.coefficients.shape[:2]
    name, labels = variables.get_observed_name(model), variables.collect_coordinates(model)
    labels |= dict(zip(_DRAW_DIMS, map(np.arange, shape), strict=True))

    def build_dataset(arrays: NamedArrays) -> xr.Dataset:
        used_dims = {dim for dims, _ in arrays.values() for dim in dims}
        coords = {dim: labels[dim] for dim in labels if dim in used_dims}
        return xr.Dataset(arrays, coords, attrs={"inference_library": "bayescount"})

    if draws.tree is not None:
        groups = {key: node.to_dataset().copy(deep=True) for key, node in draws.tree.items()}
        labels |= {dim: groups["posterior"][dim].to_numpy() for dim in _DRAW_DIMS}
    else:
        dataset = build_dataset(_compute_variables(model, sampling.coefficients))
        groups = {draws.method: dataset.assign_attrs(sampler=sampling.sampler)}
        if sampling.diverging is not None:
            diverging = sampling.diverging.copy()
            groups["sample_stats"] = build_dataset({"diverging": (_DRAW_DIMS, diverging)})
    if model.is_expandable or pointwise:
        y = model.y[model.observation_rows].astype(np.int64)
        labels[OBSERVATION] = np.arange(len(y))
        groups.setdefault("observed_data", build_dataset({name: ([OBSERVATION], y)}))
    groups.setdefault(
        "constant_data", xr.Dataset({FINGERPRINT: variables.compute_fingerprint(model)})
    )
    for group, values in pointwise.items():
        dims = [*_DRAW_DIMS, OBSERVATION]
        groups[group] = build_dataset({name: (dims, values.reshape(*shape, -1))})
    return xr.DataTree.from_dict(groups)


def _compute_variables(model: Specification, coefficients: Array) -> NamedArrays:
    """The named variables, then the free ones, which PyMC needs to work from these draws."""
    layout, values, arrays = model.layout, coefficients.copy(), {}
    values[..., : layout.parameter_count] = layout.to_summary_scale(coefficients)
    for name, (columns, dims) in variables.list_variables(model).items():
        shape = (*coefficients.shape[:2], *map(len, dims.values()))
        arrays[name] = ([*_DRAW_DIMS, *dims], values[..., columns].reshape(shape))
    working = model.parameterization.to_working(coefficients)
    for block, indices in model.parameterization.blocks:
        dims_list = _DRAW_DIMS if block.is_scalar else [*_DRAW_DIMS, f"{block.name}_dim_0"]
        block_values = block.to_values(working[..., indices[0] if block.is_scalar else indices])
        arrays.setdefault(block.name, (dims_list, block_values))
    for term in layout.latent_terms:
        scale = term.compute_scale_matrix(working[..., layout.parameter_slices[term]])
        scores = np.linalg.solve(scale, layout.get_effects(term, working).mT).mT
        sds = np.diagonal(scale, axis1=-2, axis2=-1)[..., None, :]
        scores *= variables.compute_score_scales(numeric, model, term, sds)
        dims_list = [*_DRAW_DIMS, *variables.get_effect_coordinates(term)]
        arrays[f"{term.name}_score"] = (dims_list, scores)
    return arrays


def read_tree(model: Specification, tree: Any) -> Draws:
    """Read the draws that `pm.sample` returned, which must come from this model and these data."""
    groups = getattr(tree, "children", {})
    if "posterior" not in groups:
        raise ArgumentError(
            "with_draws takes the result of pm.sample on to_pymc(): a DataTree with a posterior "
            f"group. It received a {type(tree).__name__} without one."
        )
    posterior, expected, columns = tree["posterior"], variables.list_variables(model), []
    if missing := [name for name in expected if name not in posterior]:
        raise ArgumentError(
            f"The draws lack {format_items(missing)}. Sample this model's own to_pymc(), and keep "
            "those variables in var_names."
        )
    for name, (_, dims) in expected.items():
        if dims != {
            dim: posterior[dim].to_numpy().tolist() for dim in posterior[name].dims if dim in dims
        }:
            raise ArgumentError(f"The draws of {name!r} are of other terms than this model has.")
        values = posterior[name].transpose(*_DRAW_DIMS, *dims).to_numpy()
        columns.append(values.reshape(*values.shape[:2], -1))
    optional = ("zero", "theta", "dispersion", "group")
    if unexpected := [name for name in optional if name in posterior and name not in expected]:
        raise ArgumentError(
            f"The draws hold {format_items(unexpected)}, which a {model.family.name} model lacks. "
            "They come from another model."
        )
    y = groups.get("observed_data", {}).get(variables.get_observed_name(model))
    if y is not None and not np.array_equal(y, model.y[model.observation_rows]):
        raise ArgumentError("The draws were sampled on other data than this model has.")
    fingerprint = groups.get("constant_data", {}).get(FINGERPRINT)
    if fingerprint is not None and int(fingerprint.item()) != variables.compute_fingerprint(model):
        raise ArgumentError(
            "The draws come from a model with another family, predictors or exposure, or with "
            "other trials. Pass them to the with_draws of the model whose to_pymc() was sampled."
        )
    stats = groups.get("sample_stats", {})
    diverging = stats["diverging"].to_numpy() if "diverging" in stats else None
    order = np.argsort(np.concatenate([indices for indices, _ in expected.values()]))
    coefficients = model.layout.from_summary_scale(np.concatenate(columns, axis=2)[..., order])
    diagnostics = diagnose_draws(model.layout.to_summary_scale(coefficients))
    sampling = SamplingResult(
        coefficients, diagnostics, "pymc", "the draws were given", None, diverging
    )
    return Draws(model, "posterior", sampling, tree.copy(deep=True))
