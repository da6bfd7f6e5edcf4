"""Draws from the posterior or the prior, whose intervals are quantiles."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayescount.arrays import Array
from bayescount.errors import ConvergenceWarning, get_interval_probabilities
from bayescount.estimates.base import Estimate, FitWarning, Interval
from bayescount.samplers.base import SamplingResult
from bayescount.samplers.diagnostics import MAX_R_HAT, MIN_ESS, Diagnostics, EffectDiagnostics


@dataclass(frozen=True, eq=False)
class Draws(Estimate):
    """Its `points` are the draws, chain after chain."""

    sampling: SamplingResult
    tree: Any = None  # what `pm.sample` returned, where the draws came from there

    interval_description = "medians with 95% intervals"

    @functools.cached_property
    def center(self) -> Array:
        return np.median(self.points, axis=0)

    @functools.cached_property
    def points(self) -> Array:
        # In any other memory order, `take` would copy them all for each batch's effects.
        return np.ascontiguousarray(self.sampling.coefficients).reshape(-1, self.model.layout.size)

    @property
    def sampler(self) -> str:
        return self.sampling.sampler

    @property
    def sampler_reason(self) -> str:
        return self.sampling.reason

    @functools.cached_property
    def effect_diagnostics(self) -> EffectDiagnostics:
        """The convergence diagnostics of the effects."""
        return self.sampling.diagnose_effects()

    def compute_interval(self, values: Array, ci_prob: float) -> Interval:
        # NumPy's vectorised sort is several times faster than the selection in `np.quantile`.
        ordered = np.array(values.T, order="C")
        ordered.sort(axis=1)
        ranks = np.array([0.5, *get_interval_probabilities(ci_prob)]) * (len(values) - 1)
        below, above = (ordered[:, f(ranks).astype(int)] for f in (np.floor, np.ceil))
        with np.errstate(invalid="ignore", over="ignore"):  # prior draws can be infinite
            quantiles = np.where(below == above, below, below + (above - below) * (ranks % 1))
            return Interval(quantiles[:, 0], ordered.std(axis=1, ddof=1), *quantiles.T[1:])

    def summarize_parameters(self, ci_prob: float) -> dict[str, Array]:
        interval = self.compute_interval(self.model.layout.to_summary_scale(self.points), ci_prob)
        return interval._asdict() | self.sampling.diagnostics._asdict()

    def sample_simulation_points(
        self, count: int, rng: np.random.Generator, resamples_effects: bool = False
    ) -> Array:
        return self.sample_coefficients(count, rng)

    def sample_coefficients(self, count: int, rng: np.random.Generator) -> Array:
        """No draw is used twice until all have been used."""
        return self.points[np.resize(rng.permutation(len(self.points)), count)]

    def sample_point(self, rng: np.random.Generator) -> Array:
        return self.points[rng.integers(len(self.points))]

    def collect_warnings(self) -> list[FitWarning]:
        if self.method == "prior":
            return []
        problems, sampling, effects = [], self.sampling, self.effect_diagnostics
        hint = "Fit again with more draws; if that fails, simplify the model or narrow its priors."
        if sampling.diagnostics.find_failures().any():
            problems.append(_describe_failures(self.model.parameters, sampling.diagnostics))
        if effects.find_failures().any():
            names = self.model.layout.build_effect_index()[effects.indices]
            failures = _describe_failures(names, effects.diagnostics, effects.tolerance)
            problems.append(f"among the group effects that mix worst, {failures}")
        if sampling.diverging is not None and sampling.diverging.any():
            problems.append(f"the sampler diverged on {sampling.diverging.sum()} draws")
            hint = (
                "Simplify the model, narrow its priors, or run pm.sample with a higher "
                "target_accept."
            )
        if sampling.weights is not None and not sampling.weights.are_reliable:
            problems.append(
                "the independence sampler's weights have Pareto k "
                f"{sampling.weights.pareto_k:.2f}, so it may have missed a tail"
            )
            hint = "Fit again with sampler='auto' or 'nuts'."
        message = f"The posterior may not have converged: {'; '.join(problems)}. {hint}"
        return [(message, ConvergenceWarning)] if problems else []

    def describe_method(self, random_seed: int | None) -> dict[str, str]:
        chain_count, draw_count, _ = self.sampling.coefficients.shape
        seed = "" if random_seed is None else f", seed {random_seed}"
        lines = {"Draws": f"{chain_count} x {draw_count:,}{seed}"}
        sampler = f"{self.sampling.sampler} ({self.sampling.reason})"
        return lines if self.method == "prior" else lines | {"Sampler": sampler}

    def to_record(self) -> dict[str, Any]:
        return self.sampling._asdict() | {"diagnostics": np.array(self.sampling.diagnostics)}


def _describe_failures(names: pd.Index, diagnostics: Diagnostics, tolerance: float = 1.0) -> str:
    """Describe the quantity with the lowest ESS among those that fail the thresholds."""
    is_failed = diagnostics.find_failures(1 / tolerance)
    ess = np.nan_to_num(np.minimum(diagnostics.ess_bulk, diagnostics.ess_tail))
    worst_index = np.where(is_failed, ess, np.inf).argmin()
    others = f", and {is_failed.sum() - 1} more miss that too" if is_failed.sum() > 1 else ""
    return (
        f"{names[worst_index]} has R-hat {diagnostics.r_hat[worst_index]:.3f} and an effective "
        f"sample size of {ess[worst_index]:.0f}, where at most "
        f"{1 + (MAX_R_HAT - 1) * tolerance:.4g} and at least {MIN_ESS / tolerance:.0f} are "
        f"needed{others}"
    )
