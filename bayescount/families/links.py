"""Link functions, which map a mean or a probability to a linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from bayescount.arrays import Namespace, Tensor


@dataclass(frozen=True)
class Link:
    """A link and its inverse. `ratio` is the name of exp(coefficient), if that is interpretable."""

    name: str
    ratio_name: str | None
    apply: Callable[[Tensor], Tensor]
    inverse: Callable[[Tensor], Tensor]
    # The inverse as a function of exp(eta), where that is faster.
    from_ratio: Callable[[Tensor], Tensor] | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class BinaryLink(Link):
    """A link for a probability p.

    `compute_log_probabilities` returns log(p) and log(1 - p), both accurate in the tails.
    """

    compute_log_probabilities: Callable[[Namespace, Tensor], tuple[Tensor, Tensor]]


def compute_log_complement(
    xp: Namespace, eta: Tensor, log_prob_zero: Callable[[Tensor], Tensor]
) -> Tensor:
    """log(1 - exp(log_prob_zero(eta))), which is log P(y > 0) for a count with mean exp(eta).

    For eta < -100, P(y > 0) is proportional to the mean to machine precision. Linear extrapolation
    there keeps the value and its derivatives from underflowing.
    """
    clipped = xp.clip(eta, -100.0, np.inf)
    result = xp.log1mexp(log_prob_zero(clipped))
    return result if clipped is eta else result + (eta - clipped)


def log_inv_cloglog(xp: Namespace, log_hazard: Tensor) -> Tensor:
    """log(1 - exp(-exp(log_hazard))): the log probability of at least one event."""
    return compute_log_complement(xp, log_hazard, lambda clipped: -xp.exp(clipped))


def log_softplus(xp: Namespace, x: Tensor) -> Tensor:
    """log(log(1 + exp(x))), which equals x to machine precision below -100."""
    clipped = xp.clip(x, -100.0, np.inf)
    return xp.log(xp.softplus(clipped)) + (x - clipped)


def _compute_logit_log_probs(xp: Namespace, eta: Tensor) -> tuple[Tensor, Tensor]:
    log_failure = -xp.softplus(eta)
    return eta + log_failure, log_failure


def _compute_probit_log_probs(xp: Namespace, eta: Tensor) -> tuple[Tensor, Tensor]:
    return xp.log_ndtr(eta), xp.log_ndtr(-eta)


def _compute_cloglog_log_probs(xp: Namespace, eta: Tensor) -> tuple[Tensor, Tensor]:
    eta = xp.clip(eta, -np.inf, 705.0)  # log(1 - p) = -inf times 0 failures would be NaN
    return log_inv_cloglog(xp, eta), -xp.exp(eta)


def _invert_log(eta: Tensor) -> Tensor:
    with np.errstate(over="ignore"):  # an unbounded interval has an infinite limit
        return np.exp(eta)


def _convert_odds_to_probability(odds: Tensor) -> Tensor:
    return odds / (1 + odds)


def _apply_cloglog(probability: Tensor) -> Tensor:
    return np.log(-np.log1p(-probability))


def _invert_cloglog(eta: Tensor) -> Tensor:
    return -np.expm1(-_invert_log(eta))


# Links use named functions, not lambdas, so that a model can be pickled.
IDENTITY = Link("identity", None, np.asarray, np.asarray)
LOG = Link("log", "rate ratio", np.log, _invert_log, from_ratio=np.asarray)
LOGIT = BinaryLink(
    "logit",
    "odds ratio",
    special.logit,
    special.expit,
    _compute_logit_log_probs,
    from_ratio=_convert_odds_to_probability,
)
PROBIT = BinaryLink("probit", None, special.ndtri, special.ndtr, _compute_probit_log_probs)
CLOGLOG = BinaryLink(
    "cloglog",
    "hazard ratio",
    _apply_cloglog,
    _invert_cloglog,
    _compute_cloglog_log_probs,
)
BINARY_LINKS = {link.name: link for link in (LOGIT, PROBIT, CLOGLOG)}
