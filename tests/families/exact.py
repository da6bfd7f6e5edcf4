"""Arbitrary-precision reference log-pmfs. `logpmf` looks each one up by its family's name."""

import functools

import mpmath as mp

DIGITS = 900  # enough to distinguish 1 - exp(-1000) from 1


def poisson(y, mu, theta):
    return y * mp.log(mu) - mu - mp.loggamma(y + 1)


def negbinomial(y, mu, theta):
    log_coefficient = mp.loggamma(y + theta) - mp.loggamma(theta) - mp.loggamma(y + 1)
    return log_coefficient + theta * mp.log(theta / (mu + theta)) + y * mp.log(mu / (mu + theta))


def negbinomial1(y, mu, theta):
    return negbinomial(y, mu, mu * theta)


def genpoisson(y, mu, theta):
    initial_fraction = 1 / mp.sqrt(1 + 1 / theta)
    rate = mu * initial_fraction + (1 - initial_fraction) * y
    return mp.log(mu * initial_fraction / rate) + poisson(y, rate, None)


def compoisson(y, mu, theta):
    log_rate, log_z = _solve_compoisson_constants(mu, theta)
    return y * log_rate - theta * mp.loggamma(y + 1) - log_z


@functools.cache
def _solve_compoisson_constants(mu, theta):
    with mp.workdps(60):
        term_count = int(40 + (50 * mu if theta < 1 else 3 * mu))
        penalties = [theta * mp.loggamma(j + 1) for j in range(term_count)]

        def compute_terms(log_rate):
            return [mp.exp(j * log_rate - penalty) for j, penalty in enumerate(penalties)]

        def compute_residual(log_rate):
            terms = compute_terms(log_rate)
            return mp.log(mp.fdot(range(term_count), terms) / mp.fsum(terms) / mu)

        start = mp.log(mu) + (theta - 1) * mp.log1p(mu)
        log_rate = mp.findroot(compute_residual, (start, start + 1e-3), tol=1e-60)
        return log_rate, mp.log1p(mp.fsum(compute_terms(log_rate)[1:]))


def binomial(y, p, theta, n):
    return mp.log(mp.binomial(n, y)) + y * mp.log(p) + (n - y) * mp.log(1 - p)


def betabinomial(y, p, theta, n):
    def log_beta(a, b):
        return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)

    a, b = p * theta, (1 - p) * theta
    return mp.log(mp.binomial(n, y)) + log_beta(y + a, n - y + b) - log_beta(a, b)


def logpmf(family, y, eta, digits=DIGITS):
    """The log-pmf of any family, wrapped or not, at scalar predictors."""
    with mp.workdps(digits):
        y, theta = mp.mpf(y), mp.exp(eta.dispersion or 0)
        base = globals()[getattr(family, "base", family).name]
        if family.has_trials:
            return float(base(y, 1 / (1 + mp.exp(-eta.main)), theta, mp.mpf(eta.trials)))
        log_prob_y, log_prob_zero = (
            base(count, mp.exp(eta.main), theta) for count in (y, mp.mpf(0))
        )
        log_prob_truncated = log_prob_y - mp.log(-mp.expm1(log_prob_zero))
        p = 1 / (1 + mp.exp(-(eta.zero or 0)))
        if family.name.startswith("truncated_"):
            return float(log_prob_truncated)
        if family.name.startswith("hurdle_"):
            return float(mp.log(1 - p) + log_prob_truncated if y else mp.log(p))
        if family.name.startswith("zero_inflated_"):
            return float(
                mp.log(1 - p) + log_prob_y if y else mp.log(p + (1 - p) * mp.exp(log_prob_zero))
            )
        return float(log_prob_y)
