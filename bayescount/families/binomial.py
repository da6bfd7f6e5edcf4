"""The binomial distribution. A binary outcome has one trial."""

import numpy as np

from bayescount.arrays import Array, Namespace, Tensor, numeric
from bayescount.arrays.jet import Jet
from bayescount.families.base import Family, Predictors
from bayescount.families.links import LOGIT, BinaryLink


class Binomial(Family):
    """Each trial succeeds with probability mu, the inverse link of `main`."""

    name = "binomial"
    has_trials = True
    is_glm = True
    wider: str | None = "betabinomial"
    link: BinaryLink

    def __init__(self, link: BinaryLink = LOGIT) -> None:
        self.link = link

    def describe(self) -> str:
        return "Binomial(trials, mu)"

    def log_free(self, xp: Namespace, y: Tensor, eta: Predictors) -> Tensor:
        return xp.gammaln(eta.trials + 1) - xp.gammaln(y + 1) - xp.gammaln(eta.trials - y + 1)

    def log_kernel(self, xp: Namespace, y: Tensor, eta: Predictors) -> Tensor:
        log_success, log_failure = self.link.compute_log_probabilities(xp, eta.main)
        return y * log_success + (eta.trials - y) * log_failure

    def is_in_support(self, y: Tensor, eta: Predictors) -> Tensor:
        return (y >= 0) & (y <= eta.trials)

    def variance(self, eta: Predictors) -> Array:
        log_success, log_failure = self.link.compute_log_probabilities(numeric, eta.main)
        return eta.trials * np.exp(log_success + log_failure)

    def compute_expected_information(self, eta: Predictors) -> Array:
        # p'^2 / (p (1 - p)), as a product of two derivatives that stay finite in the tails.
        success, failure = self.link.compute_log_probabilities(
            numeric, Jet.create_variable("main", eta.main, order=1)
        )
        return -eta.trials * success.first["main"] * failure.first["main"]

    def sample(self, rng: np.random.Generator, eta: Predictors) -> Array:
        return rng.binomial(np.asarray(eta.trials, dtype=np.int64), self.link.inverse(eta.main))
