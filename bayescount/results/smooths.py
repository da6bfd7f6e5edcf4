"""The effective degrees of freedom of a fit's smooths."""

import numpy as np
import pandas as pd

from bayescount.density.gaussian import GaussianApproximation
from bayescount.density.joint import JointDensity
from bayescount.estimates.base import Estimate
from bayescount.formula.design_columns import Column
from bayescount.specification import Specification
from bayescount.terms.smooth import SmoothTerm


def compute_smooth_sizes(estimate: Estimate) -> dict[str, float]:
    """Compute each smooth's `edf`, by its name."""
    return {str(name): x for name, x in build_smooth_table(estimate)["edf"].items()}


@np.errstate(all="ignore")
def build_smooth_table(estimate: Estimate) -> pd.DataFrame:
    """Tabulate each smooth's trace of the hat matrix at the estimate, and its number of columns.

    These are mgcv's `edf` and k'.
    """
    model, rows = estimate.model, {}
    if fixed_counts := _count_fixed_columns(model):
        model = model.flat_model  # so that the unpenalised functions count fully
        working = model.parameterization.to_working(estimate.center)
    for factor in model.build_factors() if fixed_counts else ():
        layout, z = factor.layout, working[factor.indices]
        if smooths := [term for term in layout.latent_terms if isinstance(term, SmoothTerm)]:
            z[: layout.parameter_count] = factor.parameterization.unconstrain(z, margin=1e-12)
            approximation = GaussianApproximation(JointDensity(factor, has_jacobian=False), z[None])
            h = z[None, approximation.hyper]
            by_coefficient = approximation.join_points(
                h, approximation.compute_effective_sizes(h[0])[None]
            )[0]
            for term in smooths:
                sizes, count = by_coefficient[layout.effect_slices[term]], fixed_counts[term.name]
                rows[term.format_name(term.label)] = sizes.sum() + count, len(sizes) + count
    return pd.DataFrame(list(rows.values()), list(rows), ["edf", "max_df"])


def _count_fixed_columns(model: Specification) -> dict[str, int]:
    """Count each smooth's hidden columns. One that smooths share counts for the simplest."""
    smooths = [term for term in model.layout.latent_terms if isinstance(term, SmoothTerm)]
    counts, counted = {}, {part: set[Column]() for part in model.designs}
    for term in sorted(smooths, key=lambda term: len(term.margins)):
        columns = term.find_unpenalized_columns(model.designs[term.part]) - counted[term.part]
        counts[term.name] = len(columns)
        counted[term.part] |= columns
    return counts
