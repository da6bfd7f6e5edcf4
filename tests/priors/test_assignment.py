"""Assignment of priors to parameters, verified on prior draws."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import bayescount as bc

DATA = bc.datasets.load("biochemists")
NORMAL = bc.Prior("Normal")


def sample_prior(formula, family, data=DATA, **options):
    model = bc.Model(formula, data, family, **options)
    return model.sample_prior(4000, random_seed=1).to_arviz()["prior"]


def assert_distributed_as(draws, distribution):
    assert stats.kstest(np.ravel(draws), distribution.cdf).pvalue > 0.001


def test_default_priors_match_documentation():
    draws = sample_prior("art ~ fem + ment | 1", "zero_inflated_negbinomial")
    main = draws["main"].to_numpy()[0]
    average = main @ [1, (DATA.fem == "Women").mean(), DATA.ment.median()]
    assert_distributed_as(average, stats.t(4, np.log((DATA.art.sum() + 0.5) / len(DATA)), 2.5))
    assert_distributed_as(main[:, 1], stats.t(4, 0, 2.5))
    assert_distributed_as(main[:, 2], stats.t(4, 0, 2.5 * 1.349 / stats.iqr(DATA.ment)))
    assert_distributed_as(draws["zero"], stats.logistic())
    assert_distributed_as(np.log(draws["theta"]), stats.norm(1, 2.5))


def test_intercept_prior_is_centered_on_observed_rate_or_proportion():
    data = bc.datasets.load("cbpp")
    events, size = data["incidence"].sum() + 0.5, data["size"].sum()
    rate = sample_prior("incidence ~ 1", "poisson", data, exposure="size")
    assert_distributed_as(rate["main"], stats.t(4, np.log(events / size), 2.5))
    proportion = sample_prior("incidence ~ 1", "binomial", data, trials="size")
    assert_distributed_as(proportion["main"], stats.t(4, special.logit(events / (size + 1)), 2.5))


def test_column_prior_overrides_term_prior_overrides_part_prior():
    means = {"C(kid5)[T.2]": 1, "C(kid5)": 2, "main": 3, "Intercept": 4, ("zero", "ment"): 5}
    priors = {key: bc.Prior("Normal", mu=mu, sigma=0.01) for key, mu in means.items()}
    priors["theta"] = bc.Prior("Gamma", alpha=3, beta=2)
    draws = sample_prior("art ~ C(kid5) + ment | ment", "hurdle_negbinomial", priors=priors)
    np.testing.assert_allclose(draws["main"].mean(["chain", "draw"]), [4, 2, 1, 2, 3], atol=0.01)
    assert_distributed_as(draws["zero"].sel(zero_term="ment"), stats.norm(5, 0.01))
    assert_distributed_as(draws["theta"], stats.gamma(3, scale=0.5))


def test_map_maximizes_likelihood_times_prior_without_jacobian():
    priors = {
        "Intercept": bc.Prior("Normal", mu=1, sigma=0.1),
        "ment": bc.Prior("Gamma", alpha=5, beta=50),
        "theta": bc.Prior("Gamma", alpha=20, beta=2),
    }

    def compute_negative_log_posterior(point):
        intercept, slope, theta = point
        mu = np.exp(intercept + slope * DATA.ment.to_numpy())
        loglik = stats.nbinom.logpmf(DATA.art, theta, theta / (theta + mu)).sum()
        gamma_log_prior = stats.gamma.logpdf([slope, theta], [5, 20], scale=[1 / 50, 1 / 2]).sum()
        return -(loglik + stats.norm.logpdf(intercept, 1, 0.1) + gamma_log_prior)

    expected = optimize.minimize(
        compute_negative_log_posterior, [0.3, 0.03, 2], method="Nelder-Mead", tol=1e-8
    ).x
    fit = bc.Model("art ~ ment", DATA, "negbinomial", priors=priors).fit("map")
    np.testing.assert_allclose(fit.summary()["estimate"], expected, rtol=1e-5)


@pytest.mark.parametrize("family", ["negbinomial", "hurdle_poisson", "zero_inflated_poisson"])
def test_map_under_flat_priors_equals_mle(family):
    flat = bc.Model("art ~ fem + ment", DATA, family, priors="flat").fit("map")
    mle = bc.Model("art ~ fem + ment", DATA, family, priors={"main": NORMAL}).fit("mle")
    np.testing.assert_allclose(flat.summary(), mle.summary(), rtol=1e-7)


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ("vague", "must be 'flat' or a dict"),
        ({"ment": stats.norm()}, "must be a bc.Prior"),
        ({"mnet": NORMAL}, "Did you mean 'ment'"),
        ({("zero", "ment"): NORMAL}, "names the part 'zero'"),
        ({"theta": NORMAL}, "theta is positive"),
    ],
)
def test_invalid_priors_raise_argument_error(priors, message):
    with pytest.raises(bc.ArgumentError, match=message):
        bc.Model("art ~ ment", DATA, "negbinomial", priors=priors)


def test_sampling_flat_prior_raises_argument_error():
    with pytest.raises(bc.ArgumentError, match="flat prior cannot be drawn"):
        bc.Model("art ~ ment", DATA, "poisson", priors="flat").sample_prior()


def test_map_warns_at_prior_bound_and_raises_for_nonsmooth_prior():
    def fit_map(prior):
        return bc.Model("art ~ fem", DATA, "poisson", priors={"fem": prior}).fit("map")

    with pytest.warns(bc.BoundaryWarning, match="boundary of its prior's range"):
        assert fit_map(bc.Prior("HalfNormal")).coef().iloc[1] == pytest.approx(0, abs=1e-6)
    with pytest.raises(bc.ArgumentError, match="not differentiable"):
        fit_map(bc.Prior("Laplace", mu=0, b=1))
