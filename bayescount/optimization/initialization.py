"""The points from which a search for modes starts."""

import numpy as np

from bayescount.arrays import Array
from bayescount.density.joint import ParameterDensity


def list_starts(density: ParameterDensity) -> list[Array]:
    """List the usual start, any for zero inflation, and the medians of any priors of the user's."""
    starts = [density.start, *list_mixture_starts(density)]
    blocks = density.factor.parameterization.blocks
    # A heavy-tailed prior that conflicts with the data makes a second mode at its own centre.
    if blocks := [(x, indices) for x, indices in blocks if x.is_given and x.distribution.is_proper]:
        starts.append(z := density.start.copy())
        for block, indices in blocks:
            medians = np.full(len(indices), block.distribution.compute_quantiles(0.5))
            z[indices] = block.unconstrain(medians, margin=0.1)
    return starts


def list_mixture_starts(density: ParameterDensity) -> list[Array]:
    """Start a zero-inflated part along the regression of the zeros on it, and against that."""
    if not density.factor.family.is_mixture:
        return []
    rows, starts = density.factor.rows, []
    matrix, is_zero = rows.get_matrix("zero"), rows.response == 0
    weighted = matrix.T * rows.weight
    zero_fraction = np.average(is_zero, weights=rows.weight)
    targets = np.column_stack([np.ones(len(is_zero)), is_zero - zero_fraction])
    constant, direction = np.linalg.lstsq(weighted @ matrix, weighted @ targets)[0].T
    direction /= max(np.sqrt(np.average((matrix @ direction) ** 2, weights=rows.weight)), 1e-3)
    for intercept, slope in ((-2.0, 2.0), (-3.0, -1.5)):
        working = density.evaluate_priors(density.start)[0]
        working[rows.part_slices["zero"]] = intercept * constant + slope * direction
        starts.append(density.factor.parameterization.unconstrain(working))
    return starts
