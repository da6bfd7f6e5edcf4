"""Each prior matches the SciPy and PyMC distribution of the same name."""

import pickle

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import stats

import bayescount as bc
from bayescount.priors.distributions import get_distribution

CASES = [
    (bc.Prior("Normal", mu=1, sigma=2), stats.norm(1, 2)),
    (bc.Prior("StudentT", nu=3, mu=-1, sigma=2), stats.t(3, -1, 2)),
    (bc.Prior("Cauchy", alpha=-1, beta=2), stats.cauchy(-1, 2)),
    (bc.Prior("Logistic", mu=1, s=2), stats.logistic(1, 2)),
    (bc.Prior("Laplace", mu=1, b=2), stats.laplace(1, 2)),
    (bc.Prior("Uniform", lower=-1, upper=3), stats.uniform(-1, 4)),
    (bc.Prior("TruncatedNormal", mu=1, sigma=2, lower=0, upper=5), stats.truncnorm(-0.5, 2, 1, 2)),
    (bc.Prior("TruncatedNormal", upper=0), stats.truncnorm(-np.inf, 0)),
    (bc.Prior("TruncatedNormal", lower=10), stats.truncnorm(10, np.inf)),
    (bc.Prior("HalfNormal", sigma=2), stats.halfnorm(0, 2)),
    (bc.Prior("HalfStudentT", nu=1, sigma=2), stats.halfcauchy(0, 2)),
    (bc.Prior("HalfCauchy", beta=3), stats.halfcauchy(0, 3)),
    (bc.Prior("LogNormal", mu=1, sigma=0.5), stats.lognorm(0.5, scale=np.e)),
    (bc.Prior("Exponential", lam=2), stats.expon(scale=0.5)),
    (bc.Prior("Beta", alpha=3, beta=2), stats.beta(3, 2)),
    (bc.Prior("Gamma", alpha=3, beta=2), stats.gamma(3, scale=0.5)),
    (bc.Prior("InverseGamma", alpha=3, beta=2), stats.invgamma(3, scale=2)),
]
PROBABILITIES = np.array([0.01, 0.2, 0.5, 0.9, 0.999])
parametrize_priors = pytest.mark.parametrize(
    ("prior", "reference"), CASES, ids=[str(p) for p, _ in CASES]
)


@parametrize_priors
def test_distribution_matches_scipy(prior, reference):
    x = reference.ppf(PROBABILITIES)
    np.testing.assert_allclose(
        get_distribution(prior).compute_quantiles(PROBABILITIES), x, rtol=1e-7, atol=1e-9
    )
    assert np.ptp(get_distribution(prior).log_density(x) - reference.logpdf(x)) < 1e-9
    assert (get_distribution(prior).lower, get_distribution(prior).upper) == reference.support()
    assert pickle.loads(pickle.dumps(prior)) == prior


@parametrize_priors
def test_log_density_matches_pymc(prior, reference):
    x = reference.ppf(PROBABILITIES)
    logp = pm.logp(getattr(pm, prior.name).dist(**dict(prior.parameters)), x)
    compute_logp = pytensor.function([], logp, mode="FAST_COMPILE")
    assert np.ptp(get_distribution(prior).log_density(x) - compute_logp()) < 1e-5


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("normal", {}, "Did you mean 'Normal'"),
        ("Normal", {"sd": 1}, "takes 'mu', 'sigma'"),
        ("StudentT", {}, "nu"),
        ("Normal", {"sigma": 0}, "above 0"),
        ("Normal", {"mu": np.nan}, "finite number"),
        ("Normal", {"mu": [0, 1]}, "one finite number"),
        ("Uniform", {"upper": np.inf}, "finite number"),
        ("Uniform", {"lower": 2, "upper": 1}, "lower must be below upper"),
    ],
)
def test_invalid_prior_raises_argument_error(name, parameters, message):
    with pytest.raises(bc.ArgumentError, match=message):
        bc.Prior(name, **parameters)
