"""Validation of the fits passed to the classical functions."""

from bayescount.errors import DataWarning, emit_warning
from bayescount.results import Fit
from bayescount.results.fit import require_mle

SANDWICH_LABEL = "robust (sandwich)"


def get_max_loglik(fit: Fit, caller_name: str) -> float:
    """Return the maximised log-likelihood; for a quasi family, that of the underlying GLM."""
    mode = require_mle(fit, caller_name)
    if mode.covariance_label.startswith(SANDWICH_LABEL):
        emit_warning(
            f"{caller_name} uses the likelihood, so it ignores this fit's robust errors. The "
            "tests and intervals of summary() use them.",
            DataWarning,
        )
    return mode.optimum.loglik
