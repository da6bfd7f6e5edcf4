"""Classification metrics for binary outcomes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayescount as bc
from bayescount import classical
from tests.classical.cases import fit_mle


@pytest.fixture(scope="module")
def data():
    data = bc.datasets.load("birthwt")
    return data.assign(weight=np.where(data["low"], "under", "normal"))


@pytest.mark.parametrize("method", ["mle", "posterior"])
def test_metrics_on_new_data_match_definitions(data, method):
    fit = bc.Model("weight ~ lwt + ptl", data[::2], "binomial").fit(method, random_seed=1)
    new_data = data[1::2]
    y, p = new_data["low"], fit.predict_pmf(new_data, values=[1])[1]
    table = classical.confusion(fit, new_data, threshold=0.3)
    assert table.to_numpy().tolist() == pd.crosstab(y, p > 0.3).to_numpy().tolist()
    assert table.index.tolist() == ["normal", "under"]
    assert classical.scores(fit, new_data, threshold=0.3).to_dict() == pytest.approx(
        {
            "accuracy": ((p > 0.3) == y).mean(),
            "sensitivity": (p[y == 1] > 0.3).mean(),
            "specificity": (p[y == 0] <= 0.3).mean(),
            "log_loss": -stats.bernoulli.logpmf(y, p).mean(),
            "brier": ((y - p) ** 2).mean(),
        }
    )


def test_success_level_comes_from_fit(data):
    fit = fit_mle("weight ~ lwt", data, "binomial")
    assert classical.confusion(fit, data[data["low"] == 1]).sum(axis=1).tolist() == [0, 59]
    reversed_levels = data.assign(weight=pd.Categorical(data["weight"], ["under", "normal"]))
    assert classical.scores(fit, reversed_levels).equals(classical.scores(fit))
    with pytest.raises(bc.DataError, match="'low' in row 0"):
        classical.scores(fit, data.assign(weight="low"))
    with pytest.warns(bc.DataWarning, match="Left out 1 of 189"):
        classical.scores(fit, data.assign(lwt=data["lwt"].mask(data.index == 3)))


def test_calibration_matches_quantile_bins_and_wilson(data):
    fit = fit_mle("low ~ lwt + age", data, "binomial")
    p = fit.predict()["estimate"]
    groups = data.assign(p=p).groupby(pd.qcut(p, 5), observed=True)
    table = classical.calibration(fit, groups=5)
    np.testing.assert_allclose(table[["predicted", "observed"]], groups[["p", "low"]].mean())
    n, _, proportion, *limits = table.iloc[0]
    wilson = stats.binomtest(round(n * proportion), int(n)).proportion_ci(method="wilson")
    assert limits == pytest.approx(list(wilson))


def test_grouped_trials_equal_bernoulli_rows(data):
    totals = data.groupby(["race", "smoke"], as_index=False)["low"].agg(["sum", "size"])
    grouped = fit_mle("sum ~ race + smoke", totals, "binomial", trials="size")
    single = fit_mle("low ~ race + smoke", data, "binomial")
    for compute_metric in (classical.confusion, classical.scores, classical.calibration):
        np.testing.assert_allclose(compute_metric(grouped), compute_metric(single), rtol=1e-6)
