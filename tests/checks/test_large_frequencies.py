"""Frequencies too large to expand are saved, cross-validated and compared by row."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayescount as bc

DATA = pd.DataFrame({"y": [0, 1, 2, 3], "n": [6 * 10**9, 3 * 10**9, 8 * 10**8, 2 * 10**8]})


@pytest.fixture(scope="module")
def fit():
    return bc.Model("y ~ 1", DATA, "poisson", frequency="n").fit(random_seed=1)


def test_fit_is_saved(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    assert bc.load(tmp_path / "fit.nc").nobs == 10**10
    assert (tmp_path / "fit.nc").stat().st_size < 10**6


def test_elpd_equals_loglik_minus_parameter_count(fit):
    loglik = DATA["n"] @ stats.poisson.logpmf(DATA["y"], 0.52)
    assert bc.checks.loo(fit).elpd == pytest.approx(loglik - 1, abs=0.5)
    assert bc.checks.kfold(fit, 3).elpd == pytest.approx(loglik - 1, abs=8)


@pytest.mark.parametrize("cross_validate", [bc.checks.loo, lambda x: bc.checks.kfold(x, 2, "g")])
def test_comparison_by_row_equals_comparison_by_observation(cross_validate, monkeypatch):
    data = pd.DataFrame({"y": [0, 1, 2, 3, 4, 9] * 2, "n": [90, 60, 50, 30, 9, 2] * 2})
    data["g"] = data.index // 6
    fits = {
        family: bc.Model("y ~ 1", data, family, frequency="n").fit(random_seed=1)
        for family in ("poisson", "negbinomial", "zero_inflated_poisson")
    }

    def compare_fits():
        table = bc.checks.compare({name: cross_validate(x) for name, x in fits.items()})
        return table[["elpd", "se", "p", "elpd_diff", "dse", "p_worse", "weight"]]

    expected = compare_fits()
    monkeypatch.setattr("bayescount.specification.specification._MAX_EXPANDED_ROWS", 100)
    np.testing.assert_allclose(compare_fits(), expected, rtol=2e-3, atol=2e-3)
