"""Detection of nested models, and of the parameters that nesting puts on a boundary."""

import hashlib
from typing import NamedTuple

import numpy as np

from bayescount.arrays import numeric
from bayescount.errors import format_items
from bayescount.families import Family, Predictors
from bayescount.specification import Specification
from bayescount.terms.base import POSITIVE, ParameterSpec


class Nesting(NamedTuple):
    """The result of checking whether a small model is nested in a large one."""

    violation: str | None = None  # why the models are not nested; None if they are
    boundary_parts: tuple[str, ...] = ()  # the part of each parameter restricted to a boundary
    unidentified: tuple[str, ...] = ()  # parameters, such as rho, of a term whose sd is then 0


def check_nesting(small: Specification, large: Specification) -> Nesting:
    """Check whether `small` is nested in `large`, by column space and not by term names."""
    family_nesting = _check_family_nesting(small.family, large.family)
    if family_nesting.violation:
        return family_nesting
    for part in small.family.parts:
        if not _spans_part(large, small, part):
            return Nesting(f"its {part} part has terms or an offset outside the other's span")
    small_keys, large_keys = _identify_latent_parameters(small), _identify_latent_parameters(large)
    if missing := [spec.name for key, spec in small_keys.items() if key not in large_keys]:
        has_same_names = set(missing) <= {spec.name for spec in large_keys.values()}
        detail = ", with these options and this graph" * has_same_names
        return Nesting(f"only it has {format_items(sorted(missing))}{detail}")
    added = [spec for key, spec in large_keys.items() if key not in small_keys]
    sd_parts = ["group" for spec in added if spec.domain is POSITIVE]
    # A group's correlations are keyed by name, and the mixture reference allows for them.
    others = (x.name for x in added if x.domain is not POSITIVE and x.name not in large_keys)
    return Nesting(None, (*family_nesting.boundary_parts, *sd_parts), tuple(others))


def _identify_latent_parameters(model: Specification) -> dict[object, ParameterSpec]:
    """Key each parameter of a group by its name, and any other by its term's design and prior.

    A name such as `sd(rw(t))` shows neither the order nor the series.
    """
    specs: dict[object, ParameterSpec] = {}
    for term in model.layout.latent_terms:
        design, digest = model.rows.latent[term.name], hashlib.sha256()
        arrays = [design.indices - model.layout.effect_slices[term].start, design.values]
        for array in arrays + [x for m in term.precision_matrices for x in (*m.coords, m.data)]:
            digest.update(np.ascontiguousarray(np.round(array, 6) + 0.0))
        for index, spec in enumerate(term.get_parameter_specs()):
            specs[spec.name if term.is_group else (term.part, digest.digest(), index)] = spec
    return specs


def _check_family_nesting(small: Family, large: Family) -> Nesting:
    not_nested = Nesting(f"{small.name} is not a special case of {large.name}")
    small_base, large_base = small.base_family, large.base_family
    if small.link != large.link:
        return Nesting(f"its link is {small.link.name}, and the other's is {large.link.name}")
    boundary_parts: tuple[str, ...] = ()
    if small is small_base and large.is_mixture:
        boundary_parts = ("zero",)
    elif small.name.removesuffix(small_base.name) != large.name.removesuffix(large_base.name):
        return not_nested
    if small_base.name == large_base.name:
        return Nesting(boundary_parts=boundary_parts)
    if (
        small_base.full_likelihood_family
        or "dispersion" in small_base.parts
        or "dispersion" not in large_base.parts
    ):
        return not_nested
    if _is_equal_at_unit_theta(small_base, large_base):
        return Nesting(boundary_parts=boundary_parts)
    if large_base.limit.lower() == small_base.name:
        return Nesting(boundary_parts=(*boundary_parts, "dispersion"))
    return not_nested


def _is_equal_at_unit_theta(small: Family, large: Family) -> bool:
    """Whether `large` equals `small` at theta = 1, which is an interior point."""
    y = np.arange(4.0)
    eta = Predictors(
        np.full(4, 0.5), dispersion=np.zeros(4), trials=3.0 if small.has_trials else 1.0
    )
    return np.allclose(small.logpmf(numeric, y, eta), large.logpmf(numeric, y, eta), atol=1e-5)


def _spans_part(large: Specification, small: Specification, part: str) -> bool:
    small_offset, large_offset = (
        model.rows.offsets.get(part, np.zeros(len(model.y))) for model in (small, large)
    )
    required_columns = np.column_stack(
        [small.flat_rows.get_matrix(part), small_offset - large_offset]
    )
    matrix = large.flat_rows.get_matrix(part)
    residuals = required_columns - matrix @ np.linalg.lstsq(matrix, required_columns)[0]
    return bool(np.abs(residuals).max() < 1e-6)
