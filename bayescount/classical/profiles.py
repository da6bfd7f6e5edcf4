"""Profile-likelihood intervals."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, special

from bayescount.arrays import Array
from bayescount.arrays.newton import Expansion, compute_inverse_root, maximize
from bayescount.classical.validation import get_max_loglik
from bayescount.density.joint import ParameterDensity
from bayescount.errors import (
    ConvergenceWarning,
    DataWarning,
    emit_warning,
    format_items,
    get_interval_probabilities,
    require_choice,
)
from bayescount.optimization.mode import build_mode_densities
from bayescount.progress import show_progress, start_stage
from bayescount.results import Fit
from bayescount.results.fit import require_mle
from bayescount.specification import Specification
from bayescount.terms.base import CORRELATION

_MAX_STEPS = 80
_UNBOUNDED_DISTANCE = 40.0  # link scale; a profile still flat at this distance is unbounded
_MAX_LOGIT = 10.0  # of rho or mixing; nearer to a bound than this, a precision is nearly singular


def profile_intervals(
    fit: Fit, ci_prob: float = 0.95, terms: Sequence[str] | None = None
) -> pd.DataFrame:
    """Compute, for each parameter, the values that a likelihood-ratio test would not reject.

    All other parameters, theta among them, are re-estimated at each value. A quasi family
    divides the ratio by its scale, and uses t. A limit that the data do not bound is infinite
    (or 0, for theta), as under separation. With group effects the likelihood is the fit's, and
    the standard deviations and correlations of correlated effects get NaN.

    Parameters
    ----------
    fit : Fit
        A maximum-likelihood fit.
    ci_prob : float
        The probability of the interval.
    terms : list of str, optional
        Profile only these, named as in `summary`, in whichever parts they occur.

    Returns
    -------
    DataFrame
        `estimate`, `lower` and `upper`, indexed as `summary`.

    Examples
    --------
    >>> fit = bc.Model("Days ~ Eth", bc.datasets.load("quine"), "negbinomial").fit("mle")
    >>> bc.classical.profile_intervals(fit).loc[("dispersion", "theta")].round(1).tolist()
    [1.2, 0.9, 1.5]
    """
    get_max_loglik(fit, "profile_intervals")
    mode, model = require_mle(fit, "profile_intervals"), fit._specification
    df = fit.df_resid if model.family.full_likelihood_family else np.inf
    critical_value = special.stdtrit(df, get_interval_probabilities(ci_prob)[1]) * math.sqrt(
        fit.scale
    )
    is_requested = _get_requested_mask(model, terms)
    limits = np.column_stack([mode.center[: len(model.parameters)]] * 3)
    is_correlated = _get_correlated_mask(model)
    limits[is_correlated, 1:] = np.nan
    slopes = np.ones(len(limits))  # a correlation's z is logit((rho + 1) / 2) = 2 atanh(rho)
    slopes[model.layout.domain_indices.get(CORRELATION, [])] = 0.5
    is_bounded = model.flat_model.parameterization.tabulate_blocks(
        lambda block: block.distribution.upper < np.inf
    )
    with show_progress(), np.errstate(all="ignore"):
        advance = start_stage("Profiling", int(is_requested.sum()))
        for density in build_mode_densities(model.flat_model, mode.optimum.fallback):
            parameterization = density.factor.parameterization
            working = parameterization.to_working(mode.center[density.factor.indices])
            optimum = parameterization.unconstrain(working, margin=0.0)
            expansion = density.compute_hessian(optimum)
            # At a boundary, or in a mixture, the nearest local maximum need not be global.
            may_be_multimodal = mode.optimum.boundaries or model.family.is_mixture
            restart_point = density.start if may_be_multimodal else None
            for index, row in zip(
                density.factor.parameter_indices, parameterization.build_basis(), strict=True
            ):
                if is_requested[index] and not is_correlated[index]:
                    row_norm, nuisance_basis = np.linalg.norm(row), linalg.null_space(row[None])
                    for column, sign in ((1, -1), (2, 1)):
                        direction = sign * row / row_norm
                        profile = _Profile(density, optimum, expansion, direction, nuisance_basis)
                        cap = _MAX_LOGIT - direction @ optimum if is_bounded[index] else math.inf
                        distance = profile.find_limit_distance(critical_value, restart_point, cap)
                        limits[index, column] += sign * slopes[index] * row_norm * distance
                    advance(1)
    columns = ["estimate", "lower", "upper"]
    table = pd.DataFrame(model.layout.to_summary_scale(limits.T).T, model.parameters, columns)
    if len(skipped_parameters := table.index[is_requested & is_correlated]):
        emit_warning(
            "The covariance parameters of correlated effects have no profile: "
            f"{format_items(skipped_parameters)}. Use the intervals of the default posterior, or "
            "exclude them with terms=.",
            DataWarning,
        )
    if len(failed_parameters := table.index[np.isnan(limits).any(axis=1) & ~is_correlated]):
        emit_warning(
            f"The profile of {format_items(failed_parameters)} is discontinuous or exceeds the "
            "fit's maximum, so a limit is missing. Use the intervals of the default posterior.",
            ConvergenceWarning,
        )
    return table[is_requested]


def _get_correlated_mask(model: Specification) -> Array:
    """Mask the parameters of correlated effects, which are not linear in the optimiser's `z`."""
    is_correlated = np.zeros(len(model.parameters), dtype=bool)
    for term in model.layout.latent_terms:
        is_correlated[model.layout.parameter_slices[term]] = term.column_count > 1
    return is_correlated


def _get_requested_mask(model: Specification, terms: Sequence[str] | None) -> Array:
    names, is_shown = model.parameters.get_level_values("term"), model.layout.is_shown
    shown_names = list(names[is_shown].unique())
    terms = shown_names if terms is None else [terms] if isinstance(terms, str) else terms
    for term in terms:
        require_choice("term", term, shown_names)
    return names.isin(terms) & is_shown


class _ProfilePoint(NamedTuple):
    """The conditional maximum at `distance` from the optimum."""

    distance: float
    nuisance: Array
    expansion: Expansion


@dataclass(frozen=True, eq=False)
class _Profile:
    """The profile likelihood along `direction`, maximised over the span of `nuisance_basis`."""

    density: ParameterDensity
    optimum: Array
    optimum_expansion: Expansion
    direction: Array
    nuisance_basis: Array

    def find_limit_distance(
        self, critical_value: float, restart_point: Array | None, cap: float
    ) -> float:
        """Solve sqrt(2 (l_max - l_profile(distance))) = `critical_value` for the distance.

        The left side is nearly linear in the distance, so Newton's method needs two or three
        steps. It falls back to bisection when a step leaves the bracket. A limit beyond the
        distance `cap` is infinite.
        """
        if cap <= 0:
            return math.inf
        inner_point = point = _ProfilePoint(
            0.0, np.zeros(self.nuisance_basis.shape[1]), self.optimum_expansion
        )
        covariance_root = compute_inverse_root(-self.optimum_expansion.hessian)
        wald_distance = critical_value * float(np.linalg.norm(self.direction @ covariance_root))
        margin = 10 * wald_distance if wald_distance < 1e3 else 0.0
        max_distance = _UNBOUNDED_DISTANCE + 2 * np.abs(self.optimum).max() + margin
        distance, outer_distance = min(wald_distance, 3.0), math.inf
        for _ in range(_MAX_STEPS):
            distance = min(distance, cap)
            point = self._maximize_nuisance(distance, point, restart_point)
            loglik_drop = self.optimum_expansion.value - point.expansion.value
            if loglik_drop < -0.01:
                break
            likelihood_root = np.sqrt(2 * np.maximum(loglik_drop, 0.0))
            residual = critical_value - likelihood_root
            slope = point.expansion.gradient @ self.direction
            proposal = distance - residual * likelihood_root / slope
            if abs(residual) < 1e-3 * critical_value and abs(proposal - distance) < 0.01 * distance:
                return float(proposal)
            if likelihood_root < critical_value:
                inner_point = point
            else:
                outer_distance = distance
                point = point if likelihood_root < 2 * critical_value else inner_point
            if inner_point.distance >= min(max_distance, cap):
                return math.inf
            upper_bound = min(outer_distance, 2 * distance + 1)
            if inner_point.distance < proposal < upper_bound:
                distance = proposal
            elif math.isinf(outer_distance):
                distance = upper_bound
            else:
                distance = (inner_point.distance + outer_distance) / 2
        return math.nan

    def _maximize_nuisance(
        self, distance: float, previous: _ProfilePoint, restart_point: Array | None
    ) -> _ProfilePoint:
        origin, nuisance_basis = self.optimum + distance * self.direction, self.nuisance_basis
        if not nuisance_basis.size:
            return _ProfilePoint(distance, previous.nuisance, self.density.compute_hessian(origin))
        evaluated_points: list[_ProfilePoint] = []

        def expand_nuisance(nuisance: Array) -> Expansion:
            expansion = self.density.compute_hessian(origin + nuisance_basis @ nuisance)
            evaluated_points.append(_ProfilePoint(distance, nuisance, expansion))
            hessian = nuisance_basis.T @ expansion.hessian @ nuisance_basis
            return Expansion(expansion.value, expansion.gradient @ nuisance_basis, hessian)

        hessian = previous.expansion.hessian
        covariance_root = compute_inverse_root(-nuisance_basis.T @ hessian @ nuisance_basis)
        tangent = covariance_root @ (self.direction @ hessian @ nuisance_basis @ covariance_root)
        initial_nuisance = previous.nuisance + tangent * (distance - previous.distance)
        # As rho goes to 1, rounding error in Laplace's approximation exceeds a finer tolerance.
        tolerance = 1e-5 if self.density.factor.layout.effect_count else 1e-10
        maximize_from = functools.partial(maximize, expand_nuisance, tolerance=tolerance)
        if not maximize_from(initial_nuisance).converged or restart_point is not None:
            maximize_from(previous.nuisance)
        if restart_point is not None:
            maximize_from((restart_point - origin) @ nuisance_basis)
        return max(evaluated_points, key=lambda x: np.nan_to_num(x.expansion.value, nan=-np.inf))
