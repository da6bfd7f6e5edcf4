"""The beta-binomial distribution."""

import numpy as np

from bayescount.arrays import Array, Namespace, Tensor, numeric
from bayescount.errors import DataError
from bayescount.families.base import Predictors
from bayescount.families.binomial import Binomial
from bayescount.families.gamma import log_rising_excess
from bayescount.families.links import LOGIT


class BetaBinomial(Binomial):
    """A binomial whose probability is Beta(a, b) in each row, with mean mu and a + b = theta."""

    name = "betabinomial"
    parts = ("main", "dispersion")
    is_glm = False
    wider = None
    limit = "binomial"

    def describe(self) -> str:
        return "BetaBinomial(trials, mu, theta)"

    def check_trials(self, trials: Array | None) -> None:
        if trials is None or trials.max(initial=0) <= 1:
            raise DataError(
                "A betabinomial model needs rows with several trials: the mean of 0/1 data fixes "
                "their variance, so theta is not identified. Give the totals in trials=, or use "
                "family='binomial', with a term such as (1 | group) if rows come in clusters."
            )

    def log_kernel(self, xp: Namespace, y: Tensor, eta: Predictors) -> Tensor:
        log_success, log_failure = self.link.compute_log_probabilities(xp, eta.main)

        def compute_log_rising(count: Tensor, log_p: Tensor) -> Tensor:
            return count * log_p + log_rising_excess(xp, count, eta.dispersion + log_p)

        return (
            compute_log_rising(y, log_success)
            + compute_log_rising(eta.trials - y, log_failure)
            - compute_log_rising(eta.trials, 0.0)
        )

    def variance(self, eta: Predictors) -> Array:
        correlation = LOGIT.inverse(-eta.dispersion)
        return super().variance(eta) * (1 + (eta.trials - 1) * correlation)

    def sample(self, rng: np.random.Generator, eta: Predictors) -> Array:
        # Beyond these limits the beta equals a point mass, or a Bernoulli, to machine precision.
        log_theta = np.clip(eta.dispersion, -100.0, 100.0)
        a, b = (
            np.exp(np.maximum(log_theta + log_p, -600.0))
            for log_p in self.link.compute_log_probabilities(numeric, eta.main)
        )
        return rng.binomial(np.asarray(eta.trials, dtype=np.int64), rng.beta(a, b))
