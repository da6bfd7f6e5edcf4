"""Finding the local maxima of a density, from several starts where it may have more than one."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayescount.arrays import Array
from bayescount.arrays.newton import Expansion, OptimizationResult, compute_inverse_root, maximize
from bayescount.arrays.threads import reserve_worker_threads
from bayescount.data.row_source import MIN_THREADED_CELLS
from bayescount.density.joint import ParameterDensity
from bayescount.density.laplace import build_parameter_density
from bayescount.errors import FitError
from bayescount.optimization.initialization import list_mixture_starts, list_starts
from bayescount.optimization.scanning import list_further_starts
from bayescount.progress import ProgressCallback, start_stage

_SUBSAMPLE_SIZE = 8_000  # rows
_TOLERANCE = 1e-10
_SAMPLER_TOLERANCE = 1e-4  # with latent terms, where steps are costly and a rough centre is enough
_START_TOLERANCE = 1e-3
# While a row with x = 1e12 saturates, it holds all the curvature and Newton's predicted gain falls
# to about 1e-12, however much the other rows have to gain.
_OUTLIER_TOLERANCE = 1e-17
_WEAK_PRIOR_WEIGHT = 1e-6  # not 0, so that aliased coefficients stay identified
_MAX_LOGIT_SD = 10.0
_SMALL_LOG_SD, _STRONG_DEPENDENCE = -0.5, 3.5  # a start in `z`: an sd of 0.6 and a rho of 0.94
_NEGLIGIBLE_LOG_DENSITY = 25.0  # below the highest mode
_NEGLIGIBLE_LOG_MASS = 14.0  # below the mode with the most mass


def find_local_maxima(
    density: ParameterDensity, outlier_weights: dict[str, Array] | None = None
) -> list[OptimizationResult]:
    """Find the distinct modes that hold any mass, in order of mass or, without priors, of value.

    `outlier_weights`, over the whole model's rows, are below 1 where a predictor is outlying.
    """
    has_effects = bool(density.factor.layout.effect_count)
    inliers = _drop_outliers(density, outlier_weights)
    tolerance = _SAMPLER_TOLERANCE if has_effects and density.has_jacobian else _TOLERANCE
    is_threaded = not has_effects and density.cost >= MIN_THREADED_CELLS
    with reserve_worker_threads() if is_threaded else contextlib.nullcontext():
        if inliers:
            starts = [*list_starts(density), *_find_likelihood_maxima(inliers)]
            tolerance = _TOLERANCE if has_effects else _OUTLIER_TOLERANCE
        else:
            is_large = not has_effects and density.cost > 5 * _SUBSAMPLE_SIZE
            starts = _find_subsample_maxima(density) if is_large else list_starts(density)
        results = _maximize_from_starts(density, starts, tolerance)
        if not np.isfinite(results[0].value):
            raise FitError(
                "The likelihood is 0 wherever the search began. Check that an offset is on the log "
                "scale (a raw amount goes in exposure=), and that the priors allow sensible values."
            )
        if inflated := _find_inflated_terms(density, results[0].z):
            start = density.start.copy()
            for columns in inflated:
                start[columns], start[columns.start] = _STRONG_DEPENDENCE, _SMALL_LOG_SD
            results = _maximize_from_starts(density, [start], tolerance) + results
        results += _maximize_from_starts(
            density, list_further_starts(density, results[0].z), tolerance
        )
        if _has_prior_conflict(density, results[0]):
            results += _maximize_from_starts(density, _find_likelihood_maxima(density), tolerance)
    valid = [result for result in results if not _find_inflated_terms(density, result.z)]
    results = valid or [result._replace(converged=False) for result in results]
    modes: list[OptimizationResult] = []
    for result in sorted(results, key=lambda x: -x.value):
        distances = ((result.z - x.z) @ x.information @ (result.z - x.z) for x in modes)
        if not modes or (result.converged and min(distances) > 0.1):
            modes.append(result)
    if not (density.has_jacobian or _has_priors(density)):
        return modes
    widened = modes
    if inliers and inliers.factor.rows.row_count:
        widened = [_widen_mode(density, inliers, mode) for mode in modes]
    modes = widened if density.has_jacobian else modes
    return [modes[index] for index in _rank_by_mass(density, widened)]


def _find_inflated_terms(density: ParameterDensity, z: Array) -> list[slice]:
    """Find the parameters of each series or map whose sd makes Laplace's approximation fail.

    With one 0/1 outcome for each effect, it has a false maximum at an sd of about 50.
    """
    layout, has_trials = density.factor.layout, density.factor.family.has_trials
    terms = [term for term in layout.latent_terms if not (term.is_group or term.is_smooth)]
    slices = [layout.parameter_slices[x] for x in terms if has_trials or x.part == "zero"]
    return [x for x in slices if density.evaluate_priors(z)[0][x.start] > np.log(_MAX_LOGIT_SD)]


def _drop_outliers(
    density: ParameterDensity, outlier_weights: dict[str, Array] | None
) -> ParameterDensity | None:
    """The density without the rows that have an outlying predictor, if there are any."""
    factor, weights = density.factor, [x for x in (outlier_weights or {}).values() if x.min() < 1]
    if not weights or (is_inlier := np.min(weights, axis=0)[factor.row_indices] == 1).all():
        return None
    inlier_factor = factor.select_rows(np.flatnonzero(is_inlier))
    return build_parameter_density(inlier_factor, density.has_jacobian)


def _maximize_from_starts(
    density: ParameterDensity, starts: list[Array], tolerance: float
) -> list[OptimizationResult]:
    """Search from each start. The results are in order of value, and can coincide."""
    if not starts:
        return []
    advance = start_stage("Finding the mode", total=None)

    def compute_hessian(z: Array) -> Expansion:
        advance(1)
        return density.compute_hessian(z)

    if not density.factor.layout.effect_count:
        return sorted(
            (maximize(compute_hessian, z, tolerance) for z in starts), key=lambda x: -x.value
        )
    # With latent terms a Hessian costs a gradient for each parameter, so BFGS goes most of the way.
    results, previous_value = list[OptimizationResult](), np.inf
    ends = sorted((_run_bfgs(density, z, advance) for z in starts), key=lambda end: -end[1])
    for z, value in ends:
        is_relevant = _has_priors(density) and value > ends[0][1] - _NEGLIGIBLE_LOG_DENSITY
        if not results or (is_relevant and previous_value - value > 1e-4):
            results.append(
                maximize(
                    compute_hessian, z, tolerance, lambda z: density.compute_values(z[None])[0]
                )
            )
        previous_value = value
    return sorted(results, key=lambda x: -x.value)


def _run_bfgs(
    density: ParameterDensity, start: Array, advance: ProgressCallback
) -> tuple[Array, float]:
    """Approach a mode by BFGS, preconditioned by one Hessian. Returns the point and its value."""
    from scipy import optimize

    if not (initial := density.compute_hessian(start)).is_finite:
        return start, -np.inf
    # No parameter is taken to be less certain than 1, so that the first steps stay in range.
    root = compute_inverse_root(-initial.hessian)
    root = compute_inverse_root(np.linalg.inv(root @ root.T) + np.eye(len(start)))

    def compute_loss(w: Array) -> tuple[float, Array]:
        advance(1)
        value, gradient = density.compute_gradient(start + root @ w)
        if not np.isfinite(value + gradient.sum()):
            return 1e6 - initial.value + abs(initial.value), np.zeros(len(w))
        return -value, -gradient @ root

    options = {"gtol": 1e-5, "maxiter": 30 + 5 * len(start)}
    result = optimize.minimize(compute_loss, 0 * start, jac=True, method="BFGS", options=options)
    return start + root @ result.x, -result.fun


def _find_subsample_maxima(density: ParameterDensity) -> list[Array]:
    """Find the modes for a sample of the rows, from which a few steps reach those for all."""
    row_count = density.factor.rows.row_count
    sample_size = min(_SUBSAMPLE_SIZE, row_count)
    indices = np.random.default_rng(0).choice(row_count, sample_size, replace=False)
    sample = density.factor.select_rows(np.sort(indices), row_count / len(indices))
    modes = find_local_maxima(replace(density, factor=sample))
    # A rare level may be absent from the sample, or separated in it.
    if all(mode.converged and np.abs(mode.z - density.start).max() < 8 for mode in modes):
        return [mode.z for mode in modes]
    return list_starts(density)


def _find_likelihood_maxima(density: ParameterDensity) -> list[Array]:
    """Find the approximate MLE, as a start that is not near a mode which a prior creates."""
    if not density.factor.rows.row_count:
        return []
    weakened = replace(density, prior_weight=_WEAK_PRIOR_WEIGHT)
    starts = [density.start, *list_mixture_starts(density)]
    return [_maximize_from_starts(weakened, starts, _START_TOLERANCE)[0].z]


def _has_priors(density: ParameterDensity) -> bool:
    blocks = density.factor.parameterization.blocks
    return any(block.distribution.is_proper and block.part != "group" for block, _ in blocks)


def _has_prior_conflict(density: ParameterDensity, mode: OptimizationResult) -> bool:
    """Test whether the MLE may be over two posterior standard deviations from `mode`.

    At the mode the likelihood's gradient is the opposite of the prior's, and its Hessian is the
    difference of the two known ones, so its Newton step needs no pass over the rows.
    """
    if not _has_priors(density):
        return False
    full = replace(density, prior_weight=1.0).differentiate_priors(mode.z, order=2)[1]
    remaining = replace(density, prior_weight=0.0).differentiate_priors(mode.z, order=2)[1]
    _, slopes, curvatures = full - remaining
    information = mode.information + np.diag(curvatures)
    try:
        np.linalg.cholesky(information)
        step = np.linalg.solve(information, slopes)
        return bool((step**2 > 4 * np.linalg.inv(mode.information).diagonal()).any())
    except np.linalg.LinAlgError:
        return True


def _widen_mode(
    density: ParameterDensity, inliers: ParameterDensity, mode: OptimizationResult
) -> OptimizationResult:
    """Describe a mode by the extent of its mass, along axes whose curvature is from outlying rows.

    Such a row can act as a bound on a slope. The mode is then at that bound, where the curvature
    understates the width of the density on the open side by many orders of magnitude.
    """
    root = compute_inverse_root(mode.information)
    inlier_information = -inliers.compute_hessian(mode.z).hessian
    if not np.isfinite(inlier_information).all():
        return mode
    fractions, vectors = np.linalg.eigh(root.T @ inlier_information @ root)
    axes, center, widths = root @ vectors, mode.z, np.ones(density.size)
    for index in np.flatnonzero(np.abs(fractions) < 0.25):
        # Distances in standard errors, up to several of those that the other rows would give.
        distances = 2 ** np.arange(1, 3 - np.log2(max(abs(fractions[index]), 1e-30)) / 2)
        extents = []
        for sign in (-1, 1):
            values = density.compute_values(mode.z + sign * np.outer(distances, axes[:, index]))
            is_inside = np.logical_and.accumulate(values > mode.value - 2)
            extents.append(distances[is_inside].max(initial=2.0))
        center = center + axes[:, index] * (extents[1] - extents[0]) / 2
        widths[index] = sum(extents) / 4
    if (widths == 1).all():
        return mode
    whitening = np.linalg.inv(axes) / widths[:, None]
    return mode._replace(z=center, information=whitening.T @ whitening)


def _rank_by_mass(density: ParameterDensity, modes: list[OptimizationResult]) -> Sequence[int]:
    """Order the modes' indices by Laplace's estimate of mass, log p - log det(information) / 2."""
    if len(modes) == 1 or not modes[0].converged:
        return range(len(modes))
    # Without the Jacobian, a mode at the bound of a range is flat in z, yet has no infinite mass.
    is_bounded = density.factor.parameterization.tabulate_blocks(lambda block: block.is_bounded)
    ridge = np.diag(is_bounded & (not density.has_jacobian))
    log_determinants = np.linalg.slogdet([mode.information + ridge for mode in modes])[1]
    log_masses = [mode.value for mode in modes] - log_determinants / 2
    order = np.argsort(-log_masses, kind="stable")
    return [i for i in order.tolist() if log_masses[i] >= log_masses.max() - _NEGLIGIBLE_LOG_MASS]
