"""Smooths and their effects, against mgcv and against identities of the linear predictor."""

import functools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayescount as bc
from bayescount import effects

pytestmark = pytest.mark.filterwarnings("ignore::bayescount.BoundaryWarning")

MGCV = json.loads(Path(__file__).with_name("mgcv_effects.json").read_text())
SEATBELTS, NMES = bc.datasets.load("seatbelts"), bc.datasets.load("nmes1988")[:2000]
MODELS = {
    "cyclic": ("DriversKilled ~ law + s(t) + s(month, k=8, period=12)", SEATBELTS),
    "by_factor": ("visits ~ gender + s(school, by=gender)", NMES),
    "by_number": ("visits ~ s(school, by=chronic)", NMES),
    "tensor": ("visits ~ chronic + te(age, school)", NMES),
}
Z = stats.norm.ppf(0.975)


@functools.cache
def fit_model(name):
    return bc.Model(*MODELS[name], "negbinomial").fit("mle")


def simulate_data():
    rng = np.random.default_rng(1)
    x, z, g = rng.uniform(1, 6, 300), rng.uniform(1, 2, 300), rng.integers(1, 4, 300)
    y = rng.poisson(np.exp(1 + np.sin(x + g) + z * np.cos(x) / 2))
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": g, "f": np.array(list("abc"))[g - 1]})


def assert_matches_mgcv(table, name):
    """mgcv's standard errors leave out the uncertainty of the smoothing parameters."""
    estimate, se = (np.array(MGCV[name][key]) for key in ("estimate", "se"))
    np.testing.assert_array_less(np.abs(table["estimate"] - estimate) / se, 0.2)
    ratios = (table["upper"] - table["lower"]) / (2 * Z * se)
    assert ratios.between(0.85, 2).all(), ratios


@pytest.mark.parametrize(
    ("name", "model", "term", "values"),
    [
        ("trend", "cyclic", "s(t)", [1, 50, 120, 192]),
        ("cyclic", "cyclic", "s(month)", [1, 3.5, 11]),
        ("by_factor", "by_factor", "s(school):gender", [2, 8, 16]),
        ("by_number", "by_number", None, [2, 8, 16]),
        ("tensor", "tensor", "te(age, school)", [(7, 2), (8, 8), (9, 16)]),
    ],
)
def test_smooth_matches_mgcv(name, model, term, values):
    assert_matches_mgcv(effects.compute_smooth(fit_model(model), term, values=values), name)


@pytest.mark.parametrize(
    ("name", "model", "function", "variable", "values"),
    [
        ("month_ratio", "cyclic", effects.average, "month", [3, 11]),
        ("time_mean", "cyclic", effects.curve, "t", [50]),
        ("gender_ratio", "by_factor", effects.average, "gender", None),
        ("school_step", "tensor", effects.average, "school", None),
        ("chronic_step", "by_number", effects.average, "chronic", None),
    ],
)
def test_average_prediction_matches_mgcv(name, model, function, variable, values):
    assert_matches_mgcv(np.log(function(fit_model(model), variable, values=values)), name)


def test_variables_of_smooths_are_predictors():
    assert set(effects.variables(fit_model("cyclic"))) == {"law", "t", "month"}
    assert set(effects.variables(fit_model("tensor"))) == {"chronic", "age", "school"}


@pytest.mark.parametrize(
    ("terms", "name", "arguments"),
    [
        ("s(x)", "s(x)", ["x"]),
        ("x + s(x)", "s(x)", ["x"]),
        ("s(log(x))", "s(log(x))", ["log(x)"]),
        ("s(x / z)", None, ["x / z"]),
        ("s(x, period=7)", "s(x)", ["x"]),
        ("te(x, z)", "te(x, z)", ["x", "z"]),
        ("x * z + te(x, z)", "te(x, z)", ["x", "z"]),
        ("s(x) + te(x, z)", "te(x, z)", ["x", "z"]),
    ],
)
def test_smooth_is_the_centered_linear_predictor(terms, name, arguments):
    data = simulate_data()
    fit = bc.Model(f"y ~ {terms}", data, "poisson").fit("mle")
    table = effects.compute_smooth(
        fit, name, values=np.transpose([data.eval(x) for x in arguments])
    )
    eta = fit.predict(kind="link")["estimate"]
    np.testing.assert_allclose(table["estimate"], eta - eta.mean(), atol=1e-8)


@pytest.mark.parametrize(
    "terms",
    ["f + s(x, by=f)", "f * x + s(x, by=f)", "f + s(x) + s(x, by=f)", "s(x, by=f, period=7)"],
)
def test_each_level_has_its_whole_centered_curve(terms):
    data = simulate_data()
    fit = bc.Model(f"y ~ {terms}", data, "poisson").fit("mle")
    table = effects.compute_smooth(fit, "s(x):f", values=data["x"])
    for level in "abc":
        eta = fit.predict(data.assign(f=level), "link")["estimate"]
        np.testing.assert_allclose(table["estimate"][level], eta - eta.mean(), atol=1e-8)


def test_varying_coefficient_has_the_interval_of_the_prediction():
    fit, grid = bc.Model("y ~ 0 + s(x, by=z)", simulate_data(), "poisson").fit("mle"), [2, 3.5, 5]
    expected = fit.predict(pd.DataFrame({"x": grid, "z": 1}), "link")
    np.testing.assert_allclose(effects.compute_smooth(fit, values=grid), expected, rtol=1e-5)


def test_number_that_is_a_factor_only_in_by_has_levels():
    data = simulate_data()
    fit = bc.Model("y ~ s(x, by=C(g), period=7)", data, "poisson").fit("mle")
    eta = [fit.predict(data.assign(g=g), "link")["estimate"].mean() for g in (1, 2, 3)]
    assert effects.average(fit, "g").index.tolist() == ["2 / 1", "3 / 1"]
    table = effects.pairwise(fit, "g", adjust="none")
    assert table.loc["3 - 1", "estimate"] == pytest.approx(eta[2] - eta[0], abs=1e-9)


def test_smooth_in_the_zero_part_is_the_log_odds_of_a_zero():
    data = simulate_data()
    fit = bc.Model("y ~ s(x) | s(x)", data, "hurdle_poisson").fit("mle")
    assert effects.list_smooths(fit) == ["s(x)", "zero: s(x)"]
    log_odds = stats.logistic.ppf(fit.predict(kind="zero")["estimate"])
    table = effects.compute_smooth(fit, "zero: s(x)", values=data["x"])
    np.testing.assert_allclose(table["estimate"], log_odds - log_odds.mean(), atol=1e-8)


def test_smooth_of_dates_is_indexed_by_dates():
    fit = bc.Model("DriversKilled ~ s(date)", SEATBELTS, "negbinomial").fit("mle")
    assert (
        effects.compute_smooth(fit).index[[0, -1]].tolist() == SEATBELTS["date"][[0, 191]].tolist()
    )
    eta = fit.predict(kind="link")["estimate"]
    table = effects.compute_smooth(fit, values=["1970-01-01"])
    assert table["estimate"].item() == pytest.approx(eta[12] - eta.mean())


def test_extrapolation_warns_once():
    with pytest.warns(bc.DataWarning, match="extrapolated") as records:
        effects.compute_smooth(fit_model("cyclic"), "s(t)", values=[300])
    assert len(records) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"several smooths. Name one: 's\(t\)', 's\(month\)'"),
        ({"term": "s(mnth)"}, r"Did you mean 's\(month\)'"),
        *(
            ({"term": "s(t)", "values": values}, "finite values of 't'")
            for values in (3, [], [np.nan], ["a"], [(1, 2)])
        ),
    ],
)
def test_invalid_argument_raises_argument_error(options, message):
    with pytest.raises(bc.ArgumentError, match=message):
        effects.compute_smooth(fit_model("cyclic"), **options)
