"""The interface that a mode and a set of draws share.

Any quantity is computed at `points`, a stack of coefficient vectors, and `compute_interval` then
summarises it: by quantiles for draws, and by the delta method for a mode. So each prediction and
effect is written once.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from bayescount.arrays import Array
from bayescount.arrays.memory import require_memory
from bayescount.errors import BayescountWarning
from bayescount.specification import Specification
from bayescount.terms.latent import LatentTerm, NewLevels

type FitWarning = tuple[str, type[BayescountWarning]]
type NewLevelsByTerm = dict[LatentTerm, NewLevels]  # their effects follow the coefficients


class Interval(NamedTuple):
    """An estimate with its standard error, or posterior standard deviation, and its limits."""

    estimate: Array
    se: Array
    lower: Array
    upper: Array


@dataclass(frozen=True, eq=False)
class Estimate(ABC):
    """The estimated coefficients of `model`, and their uncertainty."""

    model: Specification
    method: str

    interval_description: ClassVar[str]  # in a printout

    @property
    @abstractmethod
    def center(self) -> Array:
        """The point estimate of each coefficient."""

    @property
    @abstractmethod
    def points(self) -> Array:
        """The coefficients (points, size) at which to compute a quantity for its interval."""

    @property
    def predictive_points(self) -> Array:
        """The coefficients that fitted probabilities average over."""
        return self.points

    @property
    def sampler(self) -> str | None:
        """The name of the sampler whose draws were kept."""
        return None

    @property
    def sampler_reason(self) -> str | None:
        """Why that sampler was selected."""
        return None

    @property
    def residual_fraction(self) -> float:
        """The expected Pearson dispersion under the model: df_resid / nobs at a mode, or else 1."""
        return 1.0

    @abstractmethod
    def compute_interval(self, values: Array, ci_prob: float) -> Interval:
        """Summarise each column of `values`, whose rows belong to `points`."""

    @abstractmethod
    def summarize_parameters(self, ci_prob: float) -> dict[str, Array]:
        """Compute the columns of the summary."""

    @abstractmethod
    def sample_simulation_points(
        self, count: int, rng: np.random.Generator, resamples_effects: bool = False
    ) -> Array:
        """Sample the coefficients to simulate at; a mode fixes its parameters at the estimate.

        With `resamples_effects`, a mode's effects are exact draws, and otherwise Laplace's.
        """

    @abstractmethod
    def sample_coefficients(self, count: int, rng: np.random.Generator) -> Array:
        """Sample `count` vectors that carry the uncertainty of the parameters and the effects."""

    @abstractmethod
    def sample_point(self, rng: np.random.Generator) -> Array:
        """Sample one vector as `sample_coefficients` does, but with exact draws of the effects."""

    @abstractmethod
    def collect_warnings(self) -> list[FitWarning]:
        """List what a reader must know before trusting the fit, with one message of each kind."""

    @abstractmethod
    def describe_method(self, random_seed: int | None) -> dict[str, str]:
        """Describe how the estimate was made, as labelled lines of a printout."""

    @abstractmethod
    def to_record(self) -> dict[str, Any]:
        """Return its fields, but for `model` and `method`, as arrays and plain data."""

    # The defaults below suit `points` that carry the uncertainty of the effects.

    def extend_points(self, new_levels: NewLevelsByTerm, rng: np.random.Generator) -> Array:
        """Return `points`, followed by the effects of new levels."""
        return self.append_new_levels(self.points, new_levels, rng)

    def widen_interval(
        self,
        interval: Interval,
        ci_prob: float,
        compute_gradients: Callable[[], sparse.csr_array],
        new_levels: NewLevelsByTerm,
    ) -> Interval:
        """Add any uncertainty of the effects that `points` omit, given each quantity's gradient."""
        return interval

    def append_effect_axes(self, values: Array, gradients: Iterable[sparse.csr_array]) -> Array:
        """Append rows to `values` for the joint uncertainty that `points` omit in its columns."""
        return values

    def compute_tests(
        self, values: Array, ci_prob: float, build_null: Callable[..., Any] | None
    ) -> dict[str, Array]:
        """Test each column of `values` against 0, if the estimate has tests."""
        return {}

    def append_new_levels(
        self, points: Array, new_levels: NewLevelsByTerm, rng: np.random.Generator
    ) -> Array:
        """Follow each of `points` by a draw of the effects of new levels."""
        return self._extend_effects(points, new_levels, rng.standard_normal)

    def _extend_effects(
        self, points: Array, new_levels: NewLevelsByTerm, create_noise: Callable[..., Array]
    ) -> Array:
        layout, blocks = self.model.layout, [points]
        for term, new in new_levels.items():
            shape = len(points), len(new.parents), term.column_count
            require_memory(
                3 * len(points) * (layout.size + shape[1] * shape[2]),
                "These new levels",
                "Predict fewer at a time.",
            )
            parameters, effects = (
                points[:, layout.parameter_slices[term]],
                layout.get_effects(term, points),
            )
            blocks.append(
                term.extend_effects(parameters, effects, new, create_noise(shape)).reshape(
                    len(points), -1
                )
            )
        return np.hstack(blocks) if new_levels else points
