"""Finding other maxima in the parameters of smooths, series and spatial terms.

Their marginal likelihood can have several, and is flat as an sd goes to 0, where a search that
overshoots stops. A Gaussian approximation at the first maximum is cheap to evaluate on a grid.
"""

import itertools

import numpy as np

from bayescount.arrays import Array
from bayescount.arrays.blocks import split_blocks
from bayescount.arrays.stacked_cholesky import StackedCholesky
from bayescount.density.gaussian import GaussianApproximation
from bayescount.density.joint import ParameterDensity
from bayescount.terms.base import POSITIVE

_LOG_SDS, _LOGITS = np.arange(-6.0, 7.0), np.array([-3.0, -1.0, 1.0, 3.0, 5.0])
_MAX_GRID_SIZE = 200
_MAX_SCAN_CELLS = 2**13  # points times levels; a larger series or map is scanned if it collapses
_COLLAPSED_LOG_SD = -5.0
_MAX_DEFICIT = 8.0  # in log density: the approximation is rough far from its centre
_MIN_PROMINENCE = 0.01  # above the plateau, for a maximum to count as distinct from it


@np.errstate(all="ignore")
def list_further_starts(density: ParameterDensity, mode: Array) -> list[Array]:
    """List a start near each other local maximum, over one term's parameters at a time."""
    from scipy import ndimage

    layout, starts = density.factor.layout, []
    if not (terms := [term for term in layout.latent_terms if not term.is_group]):
        return []
    z = np.r_[mode, density.constrain_points(mode[None])[0, density.size :]][None]
    if not np.isfinite(z).all():
        return []
    approximation = GaussianApproximation(density, z)
    for term in terms:
        columns = layout.parameter_slices[term]
        is_sd = np.array([spec.domain is POSITIVE for spec in term.get_parameter_specs()])
        axes = [_LOG_SDS if x else _LOGITS for x in is_sd]
        current = np.where(is_sd, np.maximum(mode[columns], _LOG_SDS[0]), mode[columns])
        is_collapsed = (current[is_sd] < _COLLAPSED_LOG_SD).all()
        count = int(np.prod([len(axis) for axis in axes]))
        is_cheap = term.is_smooth or count * term.level_count <= _MAX_SCAN_CELLS
        if count > _MAX_GRID_SIZE or not (is_cheap or is_collapsed):
            continue
        points = np.tile(mode, (count + 1, 1))
        points[:, columns] = [*itertools.product(*axes), current]
        points, values = _evaluate_points(approximation, points)
        grid, values, reference = points[:-1, columns], values[:-1], values[-1]
        shaped = values.reshape([len(axis) for axis in axes])
        is_maximum = values == ndimage.maximum_filter(shaped, size=3, mode="nearest").ravel()
        is_maximum &= values > reference - _MAX_DEFICIT
        is_distinct = (np.abs(grid - current) > np.where(is_sd, 1.0, 2.0)).any(axis=1)
        is_distinct &= np.abs(values - reference) > _MIN_PROMINENCE
        candidates = np.flatnonzero(is_maximum & is_distinct)
        starts += list(points[candidates[np.argsort(-values[candidates])[:2]]])
    return starts


def _evaluate_points(approximation: GaussianApproximation, points: Array) -> tuple[Array, Array]:
    """Move the fixed coefficients of `points` to their conditional means, and compute M(h)."""
    fixed, values = slice(approximation.hyper.start), np.empty(len(points))
    for block in split_blocks(len(points), len(approximation.pattern.upper_rows)):
        h = points[block, approximation.hyper]
        cholesky = StackedCholesky(approximation.pattern, len(h))
        means, values[block] = approximation.condition_on(h, cholesky)
        points[block, fixed] = means[:, fixed]
    return points, values
