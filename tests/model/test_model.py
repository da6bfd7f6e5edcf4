"""The repr of `Model` and the validation of its arguments."""

import pytest

import bayescount as bc

DATA = bc.datasets.load("biochemists")


def test_repr_shows_likelihood_parts_and_priors():
    priors = {"kid5": bc.Prior("Normal", mu=0, sigma=0.5)}
    text = repr(bc.Model("art ~ fem + kid5 | ment", DATA, "hurdle_negbinomial", priors=priors))
    for phrase in [
        "Observations 915",
        "log(mu) = Intercept + fem + kid5",
        "logit(p) = Intercept + ment",
        "StudentT(nu=4, mu=0, sigma=2.5)",
        "Normal(mu=0, sigma=0.5) for 'kid5'",
        "Logistic(mu=0, s=1)",
        "theta ~ LogNormal(mu=1, sigma=2.5)",
    ]:
        assert phrase in " ".join(text.split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "MLE"}, "Did you mean 'mle'"),
        ({"sampler": "slice"}, "Unknown sampler"),
        ({"draws": 1e3}, "draws must be a whole number"),
        ({"chains": 0}, "chains must be a whole number"),
        ({"random_seed": -1}, "random_seed must be"),
        ({"random_seed": "one"}, "random_seed must be"),
    ],
)
def test_invalid_fit_argument_raises_argument_error(options, message):
    with pytest.raises(bc.ArgumentError, match=message):
        bc.Model("art ~ 1", DATA, "poisson").fit(**options)


def test_with_draws_requires_posterior_group():
    model = bc.Model("art ~ 1", DATA, "poisson")
    for invalid_draws in ({"main": [1.0]}, model.sample_prior(random_seed=1).to_arviz()):
        with pytest.raises(bc.ArgumentError, match="result of pm.sample"):
            model.with_draws(invalid_draws)


def test_quasi_family_rejects_methods_that_require_distribution():
    model = bc.Model("art ~ 1", DATA, "quasipoisson")
    for method in (model.fit, model.sample_prior, model.to_pymc, model.fit("mle").predict_pmf):
        with pytest.raises(bc.ArgumentError, match="only a mean and a variance.*'negbinomial'"):
            method()
