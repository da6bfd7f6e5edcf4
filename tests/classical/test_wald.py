"""Sandwich errors, and the Hauck-Donner flag."""

import numpy as np
import pandas as pd
import pytest

import bayescount as bc
from bayescount import classical
from tests.classical.cases import DISTRIBUTIONS, fit_mle, fit_r_dataset, simulate_data

POISSON_ERRORS = [0.103549, 0.1043214, 0.1249244], [0.1069269, 0.09704449, 0.1453628]
SANDWICH_ERRORS = {  # the first three of sandwich(fit), and of vcovCL(fit, type = "HC0")
    "poisson": POISSON_ERRORS,
    "quasipoisson": POISSON_ERRORS,
    "negbinomial": ([0.1043634, 0.1008503, 0.1227753], [0.1085077, 0.09846233, 0.1432032]),
    "binomial": ([0.1538073, 0.2195717, 0.2152393], [0.1536879, 0.2505766, 0.2185536]),
}


@pytest.mark.parametrize("family", SANDWICH_ERRORS)
def test_glms_match_sandwich(family):
    fit = fit_r_dataset(family)
    for cluster, expected in zip((None, "cluster"), SANDWICH_ERRORS[family], strict=True):
        assert classical.robust(fit, cluster).summary()["se"][:3].tolist() == pytest.approx(
            expected, 1e-5
        )


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        ("zero_inflated_poisson", [0.05494598, 0.04949068, 0.003842788, 0.2408234, 0.05227997]),
        ("hurdle_poisson", [0.05614144, 0.05782054, 0.003859389, 0.1107008, 0.01363568]),
    ],
)
def test_two_part_models_match_sandwich(family, expected):
    fit = classical.robust(fit_mle("art ~ kid5 + ment | ment", "biochemists", family))
    assert fit.summary()["se"].tolist() == pytest.approx(
        expected, rel=2e-3
    )  # pscl's Hessian is numeric


@pytest.mark.parametrize("family", DISTRIBUTIONS)
def test_robust_errors_match_model_errors_under_true_model(family):
    data, options = simulate_data(family, size=4000)
    fit = fit_mle("y ~ x + g", data, family, **options)
    assert classical.robust(fit).summary()["se"].tolist() == pytest.approx(
        fit.summary()["se"], rel=0.15
    )
    wald = fit.summary()["statistic"].dropna()
    assert classical.hauck_donner(fit)["statistic"].tolist() == pytest.approx(
        wald.tolist(), rel=1e-4
    )


def test_predictions_use_the_sandwich():
    data = bc.datasets.load("quine")
    fit = classical.robust(fit_mle("Days ~ Eth", data, "poisson"))
    days = data.loc[data["Eth"] == "N", "Days"]
    estimate, _, upper = fit.predict(pd.DataFrame({"Eth": ["N"]}), "link").iloc[0]
    assert (upper - estimate) / 1.959964 == pytest.approx(
        days.std(ddof=0) / days.mean() / len(days) ** 0.5
    )
    assert "robust (sandwich), HC0" in repr(fit)
    assert classical.robust(fit).summary()["se"].tolist() == pytest.approx(
        fit.summary()["se"].tolist()
    )


def test_invalid_cluster_column_raises_or_warns():
    data = bc.datasets.load("quine").assign(constant=1, incomplete=[np.nan, *range(145)])
    fit = fit_mle("Days ~ Eth + Age", data, "poisson")
    for cluster, message in [
        ("constant", "one value"),
        ("incomplete", "missing"),
        (data["Sex"], "name of one"),
    ]:
        with pytest.raises(bc.BayescountError, match=message):
            classical.robust(fit, cluster)
    with pytest.warns(bc.DataWarning, match="only 2 clusters"):
        assert np.isfinite(classical.robust(fit, "Sex").predict()).all(axis=None)


@pytest.mark.parametrize(("successes", "slope"), [(91, 0.062776), (92, -0.156294), (99, -1.60004)])
def test_hauck_donner_matches_vgam(successes, slope):
    data = pd.DataFrame({"x": [0, 1], "y": [25, successes], "n": 100})
    table = classical.hauck_donner(fit_mle("y ~ x", data, "binomial", trials="n"))
    assert table["slope"].tolist() == pytest.approx([3.140844, slope], abs=1e-4)
    assert table["hauck_donner"].tolist() == [False, slope < 0]


def test_hurdle_zero_part_flags_match_logistic_regression():
    data = pd.DataFrame({"x": [0] * 3 + [1] * 3, "y": [0, 1, 3] * 2, "f": [25, 40, 35, 198, 1, 1]})
    hurdle = classical.hauck_donner(fit_mle("y ~ 1 | x", data, "hurdle_poisson", frequency="f"))
    logistic = classical.hauck_donner(fit_mle("I(y == 0) ~ x", data, "binomial", frequency="f"))
    np.testing.assert_allclose(hurdle.loc["zero", "slope"], logistic["slope"], rtol=0.02)
    assert hurdle["hauck_donner"].tolist() == [False, False, True]


def test_large_overdispersed_counts_are_not_flagged():
    fit = fit_mle("Days ~ Eth + Age | 1", "quine", "zero_inflated_negbinomial")
    assert not classical.hauck_donner(fit).loc["main", "hauck_donner"].any()


def test_separation_is_flagged():
    with pytest.warns(bc.BoundaryWarning):
        fit = fit_mle("y ~ g", pd.DataFrame({"g": list("aabb"), "y": [3, 5, 0, 0]}), "poisson")
    assert classical.hauck_donner(fit).loc[("main", "g[T.b]"), "hauck_donner"]
    with pytest.warns(bc.BoundaryWarning):
        fit = fit_mle("y ~ g", pd.DataFrame({"g": list("bbaa"), "y": [3, 5, 0, 0]}), "poisson")
    assert classical.hauck_donner(fit)["hauck_donner"].all()
