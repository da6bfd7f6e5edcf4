"""Fits of each family, compared with glmmTMB and NUTS, and the families that checks suggest."""

import re

import numpy as np
import pandas as pd
import pytest

import bayescount as bc
from bayescount.checks import hints
from bayescount.families import FAMILIES, Predictors, get_family
from tests import reference

CASES = [
    name
    for name in reference.get_case_names("families")
    if "dispersion" not in reference.CASES[name]["options"]
]


@pytest.mark.parametrize("name", CASES)
def test_mle_matches_glmmtmb(name):
    reference.assert_matches_r(reference.build_model(name).fit("mle"), name)


@pytest.mark.parametrize("name", CASES)
def test_default_posterior_converges(name):
    table = reference.build_model(name).fit(random_seed=1).summary()
    assert table["r_hat"].max() <= 1.01
    assert table[["ess_bulk", "ess_tail"]].min(axis=None) >= 400


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_posterior_agrees_with_pymc(name):
    import pymc as pm

    model = reference.build_model(name)
    actual = model.fit(draws=2500, random_seed=1).summary()
    with model.to_pymc():
        tree = pm.sample(2500, chains=2, cores=1, random_seed=1, progressbar=False)
    expected = model.with_draws(tree).summary()
    error = expected["se"] * np.sqrt(1 / actual["ess_bulk"] + 1 / expected["ess_bulk"])
    # A median's Monte Carlo error is 1.25 times a mean's.
    assert ((actual["estimate"] - expected["estimate"]).abs() < 4 * 1.25 * error).all()
    np.testing.assert_allclose(actual["se"], expected["se"], rtol=0.12)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_find_map_under_flat_priors_is_the_mle(name):
    import pymc as pm

    model = reference.build_model(name, priors="flat")
    with model.to_pymc():
        map_estimate = pm.find_MAP(progressbar=False)
    mle = model.fit("mle").summary().loc["main"]
    assert (np.abs(map_estimate["main"] - mle["estimate"]) < 0.01 * mle["se"]).all()


@pytest.mark.parametrize("name", [n for n, f in FAMILIES.items() if "dispersion" in f.parts])
def test_mle_recovers_true_parameters(name):
    rng, family = np.random.default_rng(4), get_family(name)
    x = rng.normal(size=3000)
    trials = {"trials": "n"} if family.has_trials else {}
    y = family.sample(rng, Predictors(1.5 + 0.3 * x, -1.0, np.log(2.0), 15.0))
    formula = "y ~ x | 1" if "zero" in family.parts else "y ~ x"
    fit = bc.Model(formula, pd.DataFrame({"y": y, "x": x, "n": 15}), name, **trials).fit("mle")
    table = fit.summary()
    true_parameters = [1.5, 0.3, *[-1.0] * ("zero" in family.parts), 2.0]
    assert ((table["estimate"] - true_parameters).abs() < 4 * table["se"]).all()


@pytest.mark.parametrize("name", ["negbinomial1", "genpoisson", "betabinomial"])
def test_underdispersed_data_give_limiting_family_with_boundary_warning(name):
    data, family = pd.DataFrame({"y": [3, 4, 5, 4] * 10, "n": 10}), get_family(name)
    trials = {"trials": "n"} if family.has_trials else {}
    with pytest.warns(bc.BayescountWarning, match=f"{family.limit} boundary"):
        fit = bc.Model("y ~ 1", data, name, **trials).fit("mle")
    limit = bc.Model("y ~ 1", data, family.limit.lower(), **trials).fit("mle")
    assert fit.loglik == pytest.approx(limit.loglik, abs=1e-6)


@pytest.mark.parametrize("prefix", ["", "truncated_", "hurdle_"])
def test_underdispersion_is_detected_and_suggested_family_removes_it(prefix):
    rng = np.random.default_rng(5)
    x = rng.uniform(-1, 1, size=300)
    data = pd.DataFrame({"x": x, "y": rng.binomial(12, 0.55 * np.exp(0.1 * x))})
    if prefix == "hurdle_":
        data.loc[:5, "y"] = 0
    fit = bc.Model("y ~ x", data, f"{prefix}poisson").fit(random_seed=1)
    check = bc.checks.dispersion(fit, random_seed=1)
    assert check.passed is False
    suggested_name = re.search(r"family='(\w+)'", check.message)[1]
    assert suggested_name == f"{prefix}compoisson"
    suggested_fit = bc.Model("y ~ x", data, suggested_name).fit(random_seed=1)
    # The data are binomial, so the check may still find that their tail is shorter.
    check = bc.checks.dispersion(suggested_fit, random_seed=1)
    assert check.lower < check.observed < check.upper
    assert "Underdispersion" not in check.message


def test_dispersion_check_suggests_betabinomial_for_overdispersed_binomial():
    data = reference.load_dataset("cbpp")
    checks = [
        bc.checks.dispersion(
            bc.Model("incidence ~ C(period)", data, name, trials="size").fit(random_seed=1),
            random_seed=1,
        )
        for name in ("binomial", "betabinomial")
    ]
    assert [check.passed for check in checks] == [False, True]
    assert "family='betabinomial'" in checks[0].message


@pytest.mark.parametrize("trials", [None, np.ones(4)])
def test_betabinomial_requires_multiple_trials(trials):
    with pytest.raises(bc.DataError, match="several trials"):
        get_family("betabinomial").check_trials(trials)


def test_betabinomial_model_of_binary_data_raises_data_error():
    with pytest.raises(bc.DataError, match="several trials"):
        bc.Model("y ~ 1", pd.DataFrame({"y": [0, 1, 1, 0]}), "betabinomial")


@pytest.mark.parametrize(
    "family", [f for f in FAMILIES.values() if not f.full_likelihood_family], ids=lambda f: f.name
)
def test_advice_names_only_other_registered_families(family):
    text = (
        hints.get_overdispersion_hint(family)
        + hints.get_underdispersion_hint(family)
        + hints.get_shape_hint(family, np.arange(3))
    )
    if not family.min_count:
        text += hints.get_zero_excess_hint(family)
    assert set(re.findall(r"'(\w+)'", text)) <= set(FAMILIES) - {family.name}
