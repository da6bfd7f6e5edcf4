"""Zero truncation, hurdle and zero inflation, each of which wraps any count family."""

from abc import abstractmethod

import numpy as np

from bayescount.arrays import Array, Namespace, Tensor, numeric
from bayescount.families.base import CountFamily, Family, LikelihoodFactor, Predictors
from bayescount.families.binomial import Binomial
from bayescount.families.links import LOGIT


class Wrapper(Family):
    """A family that changes the probability of zero in `base` and rescales the rest."""

    prefix: str

    def __init__(self, base: CountFamily) -> None:
        self.base = base
        self.name = self.prefix + base.name
        self.parts, self.limit, self.theta_prior = base.parts, base.limit, base.theta_prior
        self.wider = base.wider and self.prefix + base.wider
        self.narrower = base.narrower and self.prefix + base.narrower
        self.alternative = base.alternative and self.prefix + base.alternative

    @property
    def base_family(self) -> Family:
        return self.base

    def log_free(self, xp: Namespace, y: Tensor, eta: Predictors) -> Tensor:
        return self.base.log_free(xp, y, eta)


class Truncated(Wrapper):
    """Zeros cannot be observed: P(y) = f(y) / (1 - f(0))."""

    prefix = "truncated_"
    min_count = 1

    def describe(self) -> str:
        return f"{self.base.describe()} truncated at zero"

    def log_kernel(self, xp: Namespace, y: Tensor, eta: Predictors) -> Tensor:
        return self.base.log_kernel_positive(xp, y, eta)

    def compute_link_mean(self, xp: Namespace, eta: Predictors) -> Tensor:
        return eta.main - self.base.log_positive(xp, eta)

    def variance(self, eta: Predictors) -> Array:
        eta = eta._replace(main=np.maximum(eta.main, -400.0))  # keeps 1 / P(y > 0) finite
        log_positive = self.base.log_positive(numeric, eta)
        scaled_variance = self.base.variance(eta) * np.exp(-log_positive)
        correction = np.exp(2 * (eta.main - log_positive) + self.base.log_zero(numeric, eta))
        # Where P(y = 1) is close to 1, the difference is dominated by rounding error.
        return np.maximum(scaled_variance - correction, 1e-12)

    def sample(self, rng: np.random.Generator, eta: Predictors) -> Array:
        return self.base.sample_positive(rng, eta)


class TwoPart(Wrapper):
    """A zero with probability p, the inverse logit of `zero`; otherwise a draw from `counts`."""

    count_family: Family

    def __init__(self, base: CountFamily) -> None:
        super().__init__(base)
        self.parts = ("main", "zero", *base.parts[1:])

    def describe(self) -> str:
        return f"0 with probability p, else {self.count_family.describe()}"

    @abstractmethod
    def log_zero(self, xp: Namespace, eta: Predictors) -> Tensor:
        """log P(y = 0)."""

    def log_kernel(self, xp: Namespace, y: Tensor, eta: Predictors) -> Tensor:
        return xp.branch(
            y > 0,
            lambda: self.count_family.log_kernel(xp, y, eta) - xp.softplus(eta.zero),
            lambda: self.log_zero(xp, eta),
        )

    def compute_link_mean(self, xp: Namespace, eta: Predictors) -> Tensor:
        return self.count_family.compute_link_mean(xp, eta) - xp.softplus(eta.zero)

    def variance(self, eta: Predictors) -> Array:
        between_variance = LOGIT.inverse(eta.zero) * self.count_family.mean(eta) ** 2
        return LOGIT.inverse(-eta.zero) * (self.count_family.variance(eta) + between_variance)

    def sample(self, rng: np.random.Generator, eta: Predictors) -> Array:
        counts = self.count_family.sample(rng, eta)
        return counts * (rng.random(counts.shape) >= LOGIT.inverse(eta.zero))


class Hurdle(TwoPart):
    """Every zero comes from the zero part; positive counts are truncated."""

    prefix = "hurdle_"
    zero_depends_on_exposure = True

    def __init__(self, base: CountFamily) -> None:
        super().__init__(base)
        self.count_family = Truncated(base)

    def log_zero(self, xp: Namespace, eta: Predictors) -> Tensor:
        return -xp.softplus(-eta.zero)

    def factorize_likelihood(self, y: Array) -> list[LikelihoodFactor]:
        positive = np.flatnonzero(y)
        return [
            LikelihoodFactor(
                self.count_family,
                {part: part for part in self.count_family.parts},
                positive,
                y[positive],
            ),
            LikelihoodFactor(Binomial(), {"main": "zero"}, slice(None), 1.0 * (y == 0)),
        ]


class ZeroInflated(TwoPart):
    """The zero part adds structural zeros to the sampling zeros of the count distribution."""

    prefix = "zero_inflated_"
    is_mixture = True

    def __init__(self, base: CountFamily) -> None:
        super().__init__(base)
        self.count_family = base

    def log_zero(self, xp: Namespace, eta: Predictors) -> Tensor:
        # log(p + (1 - p) f(0)), with p factored out unless it is negligible: in that case two large
        # terms would cancel, and f(0) would be lost to rounding.
        log_base_zero = self.base.log_zero(xp, eta)
        log_odds = log_base_zero - eta.zero
        return xp.branch(
            log_odds > 600,
            lambda: log_base_zero - xp.softplus(eta.zero),
            lambda: xp.softplus(log_odds) - xp.softplus(-eta.zero),
        )
