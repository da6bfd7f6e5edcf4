"""Cross-validation and the ranking of fits."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayescount as bc
from tests import reference

QUINE = bc.datasets.load("quine")


def test_loo_matches_the_exact_conjugate_result():
    y = np.random.default_rng(1).poisson(3, 40)
    fit = bc.Model("y ~ 1", pd.DataFrame({"y": y}), "poisson", priors="flat").fit(random_seed=1)
    exact = stats.nbinom.logpmf(y, y.sum() - y, 39 / 40)
    np.testing.assert_allclose(bc.checks.loo(fit).elpd_i, exact, atol=0.03)


def test_posterior_ranking_matches_arviz():
    fits = {
        x: bc.Model(f"Days ~ {x}", QUINE, "negbinomial").fit(random_seed=1) for x in ("1", "Eth")
    }
    trees = {name: fit.to_arviz(log_likelihood=True) for name, fit in fits.items()}
    actual, expected = bc.checks.compare(fits), az.compare(trees, round_to="none")
    assert list(actual.index) == ["Eth", "1"]
    pd.testing.assert_frame_equal(actual[expected.columns], expected, atol=1e-5)
    assert actual.max_pareto_k["Eth"] == pytest.approx(az.loo(trees["Eth"]).pareto_k.max().item())


def test_mle_ranking_matches_aic_from_r():
    names = ["biochemists_zip", "biochemists_negbinomial", "biochemists_zinb"]
    table = bc.checks.compare({name: reference.build_model(name).fit("mle") for name in names})
    assert list(table.index) == names[::-1]
    assert list(table.df) == [13, 7, 12]
    loglik = np.array([reference.CASES[name]["expected"]["loglik"] for name in table.index])
    np.testing.assert_allclose(table.aic, 2 * table.df - 2 * loglik, atol=0.02)
    assert table.weight.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("formula", "family", "method", "message"),
    [
        ("los ~ 1", "poisson", "posterior", "different methods"),
        ("died ~ 1", "poisson", "mle", "different responses"),
        ("los ~ 1", "truncated_poisson", "mle", "only one is truncated"),
        ("los ~ 1", "quasipoisson", "mle", "needs a distribution"),
    ],
)
def test_incomparable_fits_raise_argument_error(formula, family, method, message):
    data = bc.datasets.load("medpar")
    fits = {
        "a": bc.Model("los ~ 1", data, "poisson").fit("mle"),
        "b": bc.Model(formula, data, family).fit(method, random_seed=1),
    }
    with pytest.raises(bc.ArgumentError, match=message):
        bc.checks.compare(fits)
    with pytest.raises(bc.ArgumentError, match="takes a dict"):
        bc.checks.compare(list(fits.values()))
