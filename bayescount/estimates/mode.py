"""The MLE or the MAP, whose intervals come from the delta method."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from bayescount.arrays import Array
from bayescount.errors import BoundaryWarning, ConvergenceWarning, get_interval_probabilities
from bayescount.estimates.base import Estimate, FitWarning, Interval, NewLevelsByTerm
from bayescount.estimates.effect_covariance import EffectCovariance
from bayescount.estimates.effect_resampling import resample_effects
from bayescount.estimates.parameter_errors import sample_parameter_errors
from bayescount.optimization.mode import Optimum, build_mode_densities

_STEP = 1e-4  # in standard errors: central differences then have eight correct digits
_SWEEP_COUNT, _POINT_SWEEP_COUNT = 4, 40  # of Metropolis steps, most of which are accepted
_FALLBACK_DESCRIPTIONS = {
    "quadrature": "from the likelihood by quadrature, since Laplace's approximation fails",
    "clipped": "from an approximate likelihood, since Laplace's approximation fails",
}


@dataclass(frozen=True, eq=False)
class Mode(Estimate):
    """Its `points` cover the parameters. Given those, the effects have a sparse covariance."""

    optimum: Optimum
    df: float = np.inf  # of the t distribution behind its tests and intervals
    covariance_label: str = ""  # describes a covariance that is not the inverse of the information

    interval_description = "estimates with 95% Wald intervals"

    @property
    def center(self) -> Array:
        return self.optimum.coefficients

    @functools.cached_property
    def points(self) -> Array:
        """The estimate, then a small step up each axis of the covariance, then down each."""
        steps = self.optimum.root.T * self._step_lengths[:, None]
        return np.ascontiguousarray([self.center, *(self.center + steps), *(self.center - steps)])

    @property
    def predictive_points(self) -> Array:
        return self.center[None]

    @property
    def residual_fraction(self) -> float:
        return max(self.model.df_resid, 0) / self.model.nobs

    def compute_interval(self, values: Array, ci_prob: float) -> Interval:
        se = np.linalg.norm(self._compute_slopes(values), axis=0)
        return self._build_wald_interval(values[0], se, ci_prob)

    def summarize_parameters(self, ci_prob: float) -> dict[str, Array]:
        """theta's interval is symmetric in its log, and a test of theta = 1 would mean nothing."""
        layout = self.model.layout
        center = self.center[: layout.parameter_count]
        root = self.optimum.root[: layout.parameter_count]
        interval = self._build_wald_interval(center, se := np.linalg.norm(root, axis=1), ci_prob)
        columns = {name: layout.to_summary_scale(x) for name, x in interval._asdict().items()}
        statistic, columns["se"] = center / np.where(layout.is_scalar | (se == 0), np.nan, se), se
        for domain, indices in layout.domain_indices.items():
            se[indices] *= domain.slope(columns["estimate"][indices])
        return columns | {"statistic": statistic, "p_value": self._compute_p_values(statistic)}

    def compute_tests(
        self, values: Array, ci_prob: float, build_null: Callable[..., Any] | None
    ) -> dict[str, Array]:
        """`build_null(slopes, df)` gives the distribution of the largest |t|, to adjust by."""
        estimate, se, _, _ = self.compute_interval(values, ci_prob)
        is_testable = se > 0  # a formula can make two levels equal
        statistic = estimate / np.where(is_testable, se, np.nan)
        if build_null is None or is_testable.sum() < 2:
            return {"statistic": statistic, "p_value": self._compute_p_values(statistic)}
        null = build_null(self._compute_slopes(values)[:, is_testable], self.df)
        margin = null.compute_critical_value(ci_prob) * se
        limits = {"lower": estimate - margin, "upper": estimate + margin}
        return limits | {"statistic": statistic, "p_value": null.compute_p_value(statistic)}

    def extend_points(self, new_levels: NewLevelsByTerm, rng: np.random.Generator) -> Array:
        return self._extend_effects(self.points, new_levels, np.zeros)

    def widen_interval(
        self,
        interval: Interval,
        ci_prob: float,
        compute_gradients: Callable[[], sparse.csr_array],
        new_levels: NewLevelsByTerm,
    ) -> Interval:
        variances = self._effect_covariance.compute_variances(compute_gradients(), new_levels)
        se = np.sqrt(interval.se**2 + variances)
        return self._build_wald_interval(interval.estimate, se, ci_prob)

    def append_effect_axes(self, values: Array, gradients: Iterable[sparse.csr_array]) -> Array:
        if not self.model.layout.latent_terms:
            return values
        steps = _STEP * self._effect_covariance.compute_root(sparse.vstack(list(gradients)))
        up, down = np.split(values[1:], 2)
        return np.vstack([values[:1], up, values[0] + steps, down, values[0] - steps])

    def sample_simulation_points(
        self, count: int, rng: np.random.Generator, resamples_effects: bool = False
    ) -> Array:
        """The estimate, with effects drawn given it: their modes are too close to the data."""
        if not self.model.layout.latent_terms:
            return np.broadcast_to(self.center, (count, len(self.center)))
        points = np.add(self._effect_covariance.sample_errors(count, rng), self.center, order="C")
        if resamples_effects:
            return resample_effects(self.model, self.center, points, _SWEEP_COUNT, rng)
        return points

    def sample_coefficients(self, count: int, rng: np.random.Generator) -> Array:
        return self.sample_simulation_points(count, rng) + self._sample_errors(count, rng)

    def sample_point(self, rng: np.random.Generator) -> Array:
        layout = self.model.layout
        if len(layout.latent_terms) > len(layout.group_terms):
            # Only group effects can be resampled to suit other parameters than the estimate's.
            return self.sample_simulation_points(1, rng, resamples_effects=True)[0]
        errors = self._sample_errors(1, rng)
        start = self.sample_simulation_points(1, rng) + errors
        mode = self.center + errors[0]
        return resample_effects(self.model, mode, start, _POINT_SWEEP_COUNT, rng)[0]

    def collect_warnings(self) -> list[FitWarning]:
        warnings: list[FitWarning] = []
        if not self.optimum.converged:
            message = (
                "The search for the mode did not converge, so these estimates cannot be trusted. "
                "Simplify the model, or use the default posterior."
            )
            if self.optimum.fallback == "clipped":
                message += (
                    " Under zero inflation, Laplace's approximation fails where a level's zeros "
                    "may be structural or come from a low effect. A single (1 | g) term is "
                    "integrated exactly."
                )
            warnings.append((message, ConvergenceWarning))
        if self.optimum.boundaries:
            warnings.append((" ".join(self.optimum.boundaries), BoundaryWarning))
        return warnings

    def describe_method(self, random_seed: int | None) -> dict[str, str]:
        errors = self.covariance_label or _FALLBACK_DESCRIPTIONS.get(self.optimum.fallback)
        return {"Errors": errors} if errors else {}

    def to_record(self) -> dict[str, Any]:
        return self.optimum._asdict() | {"df": float(self.df), "errors": self.covariance_label}

    @functools.cached_property
    def _step_lengths(self) -> Array:
        # At a boundary a standard error is about 1e5, and a step must still be small.
        errors = np.abs(self.optimum.root / self.optimum.unit[:, None]).max(axis=0)
        return _STEP / np.maximum(errors / 100, 1.0)

    @property
    def _effect_covariance(self) -> EffectCovariance:
        return EffectCovariance(self.model, self.center)

    def _compute_slopes(self, values: Array) -> Array:
        """The derivatives S of `values` along the axes, so that their covariance is S' S."""
        up, down = np.split(values[1:], 2)
        lengths = np.r_[self._step_lengths, [_STEP] * (len(up) - len(self._step_lengths))]
        return (up - down) / (2 * lengths[:, None])

    def _build_wald_interval(self, estimate: Array, se: Array, ci_prob: float) -> Interval:
        margin = se * special.stdtrit(self.df, get_interval_probabilities(ci_prob)[1])
        return Interval(estimate, se, estimate - margin, estimate + margin)

    def _compute_p_values(self, statistic: Array) -> Array:
        return 2 * special.stdtr(self.df, -np.abs(statistic))

    def _sample_errors(self, count: int, rng: np.random.Generator) -> Array:
        model = self.model.flat_model if self.method == "mle" else self.model
        # A sandwich covariance does not follow the likelihood, which then cannot calibrate it.
        densities = (
            [] if self.covariance_label else build_mode_densities(model, self.optimum.fallback)
        )
        return sample_parameter_errors(densities, self.optimum, count, rng)
