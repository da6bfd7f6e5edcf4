"""The abstract interface of a response family."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from bayescount.arrays import Array, Namespace, Tensor, numeric
from bayescount.errors import ArgumentError
from bayescount.families.links import LOG, Link, log_inv_cloglog

# Diffuse priors occasionally draw extreme means. NumPy rejects Poisson rates near 1e19, and float64
# represents counts exactly up to 9e15.
MAX_RATE = 1e15
MAX_ETA = float(np.log(MAX_RATE))


class Predictors(NamedTuple):
    """The parameters of a row's distribution: each part's linear predictor, and the trials."""

    main: Tensor = None
    zero: Tensor = None  # the logit of the zero part's probability
    dispersion: Tensor = None  # log(theta)
    trials: Tensor = 1.0

    def add_shifts(self, shifts: dict[str, Tensor]) -> "Predictors":
        """Return a copy with `shifts[part]` added to each part in `shifts`."""
        return self._replace(**{part: getattr(self, part) + x for part, x in shifts.items()})


class LikelihoodFactor(NamedTuple):
    """A factor of the likelihood that shares no parameter with the other factors."""

    family: "Family"
    parts: dict[str, str]  # part name in this factor -> part name in the full model
    rows: Array | slice
    response: Array


class Family(ABC):
    """A distribution on the non-negative integers, parameterised by linear predictors.

    Its log-pmf is `log_free + log_kernel`. The split lets sums over rows evaluate the expensive
    gamma functions once for each distinct count.
    """

    name: str
    parts: tuple[str, ...] = ("main",)
    link: Link = LOG
    has_trials = False
    min_count = 0  # the lower bound of the support
    is_glm = False  # whether R's `glm` conventions apply: deviance and expected information
    is_mixture = False  # whether a zero has two possible sources, which allows several modes
    zero_depends_on_exposure = False  # whether the zero part must account for a short exposure
    wider: str | None = None  # the family to suggest for overdispersed data
    narrower: str | None = None  # the family to suggest for underdispersed data
    alternative: str | None = None  # the same distribution with another variance function
    limit = "Poisson"  # the limiting distribution as theta tends to infinity
    full_likelihood_family: str | None = (
        None  # quasi families only: the corresponding full-likelihood family
    )
    theta_prior = (1.0, 2.5)  # the default prior's mean and standard deviation of log(theta)

    @property
    def base_family(self) -> "Family":
        """The base family, without truncation, hurdle or zero inflation."""
        return self

    @abstractmethod
    def describe(self) -> str:
        """The distribution, in the notation of a printed model."""

    @abstractmethod
    def log_free(self, xp: Namespace, y: Tensor, eta: Predictors) -> Tensor:
        """The terms of the log-pmf that depend on neither `main` nor `zero`. 0 where y is 0."""

    @abstractmethod
    def log_kernel(self, xp: Namespace, y: Tensor, eta: Predictors) -> Tensor:
        """The remaining terms of the log-pmf."""

    @abstractmethod
    def variance(self, eta: Predictors) -> Array:
        """The variance of the response."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, eta: Predictors) -> Array:
        """An exact draw for each element of `eta.main`, which has the full shape."""

    def require_distribution(self, subject: str) -> None:
        """Raise ArgumentError for a quasi family. `subject` names the unsupported operation."""
        if self.full_likelihood_family:
            raise ArgumentError(
                f"{subject} needs a distribution, but a {self.name} model has only a mean and a "
                f"variance. Use family={self.full_likelihood_family!r}."
            )

    def check_trials(self, trials: Array | None) -> None:  # noqa: B027
        """Raise DataError if `trials` (None: one per row) cannot identify the parameters."""

    def logpmf(self, xp: Namespace, y: Tensor, eta: Predictors) -> Tensor:
        """The log probability of `y`, which must be in the support."""
        return self.log_free(xp, y, eta) + self.log_kernel(xp, y, eta)

    def is_in_support(self, y: Tensor, eta: Predictors) -> Tensor:
        """Whether the integer `y` is in the support."""
        return y >= self.min_count

    def compute_link_mean(self, xp: Namespace, eta: Predictors) -> Tensor:
        """The expected response of one trial, on the scale of the link."""
        return eta.main

    def mean(self, eta: Predictors) -> Array:
        """The expected response."""
        return eta.trials * self.link.inverse(self.compute_link_mean(numeric, eta))

    def compute_expected_information(self, eta: Predictors) -> Array:
        """The GLM working weight: -E[d^2 logpmf / d main^2]."""
        raise NotImplementedError

    def factorize_likelihood(self, y: Array) -> list[LikelihoodFactor]:
        """Split the likelihood into factors that can be fitted independently."""
        return [LikelihoodFactor(self, {part: part for part in self.parts}, slice(None), y)]


class CountFamily(Family):
    """A family on 0, 1, 2, ... with mean exp(main), which any `Wrapper` can wrap."""

    narrower: str | None = "compoisson"

    @abstractmethod
    def log_hazard(self, xp: Namespace, eta: Predictors) -> Tensor:
        """log(-log P(y = 0)), which stays accurate whether P(y = 0) is near 0 or near 1."""

    @abstractmethod
    def sample_positive(self, rng: np.random.Generator, eta: Predictors) -> Array:
        """Sample exactly conditional on y > 0. Rejection is infeasible: P(y > 0) can be 1e-300."""

    def log_zero(self, xp: Namespace, eta: Predictors) -> Tensor:
        """log P(y = 0)."""
        # The clip keeps derivatives finite at a structural zero whose mean would overflow.
        return -xp.exp(xp.clip(self.log_hazard(xp, eta), -np.inf, 705.0))

    def log_positive(self, xp: Namespace, eta: Predictors) -> Tensor:
        """log P(y > 0)."""
        return log_inv_cloglog(xp, self.log_hazard(xp, eta))

    def log_kernel_positive(self, xp: Namespace, y: Tensor, eta: Predictors) -> Tensor:
        """`log_kernel` conditional on y > 0."""
        return self.log_kernel(xp, y, eta) - self.log_positive(xp, eta)
