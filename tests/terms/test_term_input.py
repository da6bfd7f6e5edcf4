"""How smooths, series and areas read formulas, dates, graphs and new data."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import bayescount as bc
from bayescount.results.smooths import build_smooth_table
from tests.terms.dense_terms import GRAPH, build_model, simulate_data

SERIES = simulate_data().groupby("t")["y"].sum().to_numpy()


def fit_series(times):
    return bc.Model("y ~ ar1(t)", pd.DataFrame({"t": times, "y": SERIES}), "poisson").fit("mle")


def make_dates(frequency, timezone=None):
    return pd.date_range("2021-03-27 18:00", periods=len(SERIES) + 2, freq=frequency, tz=timezone)


@pytest.fixture(scope="module")
def expected_forecast():
    size = len(SERIES)
    return fit_series(np.arange(size)).predict(pd.DataFrame({"t": np.arange(size + 2)}))


@pytest.mark.parametrize(
    ("times", "step"),
    [
        (make_dates("D"), "1 day"),
        (make_dates("D").date, "1 day"),
        (make_dates("D", "Europe/London"), "1 day"),  # the clocks change on its first night
        (make_dates("h", "Europe/London"), "1 hour"),
        (make_dates("2W"), "14 days"),
        (make_dates("MS", "Asia/Tokyo"), "1 month"),
        (make_dates("ME").to_period("M"), "1 month"),
        (make_dates("QE"), "3 months"),
        (make_dates("YS"), "12 months"),
        ([pd.Timestamp("2021-01-30") + pd.DateOffset(months=i) for i in range(20)], "1 month"),
    ],
)
def test_regular_dates_equal_their_step_numbers(times, step, expected_forecast):
    fit = fit_series(times[:-2])
    assert f"steps of {step}\n" in repr(fit)
    np.testing.assert_allclose(fit.predict(pd.DataFrame({"t": times})), expected_forecast)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (5 * np.arange(18), "typically 5 steps apart"),
        (make_dates("BME")[:18], "is 1 day, but the times in 't' are typically 30 steps apart"),
        (make_dates("MS").strftime("%Y%m").astype(int)[:18], "looks like calendar codes"),
    ],
)
def test_times_on_unintended_steps_warn(times, message):
    with pytest.warns(bc.DataWarning, match=message):
        model = bc.Model("y ~ ar1(t)", pd.DataFrame({"t": times, "y": SERIES}), "poisson")
    assert message in " ".join(repr(model).split())


@pytest.mark.parametrize("term", ["ar1(t)", "rw(t)", "rw(t, order=2)"])
def test_intervals_widen_with_the_distance_from_the_data(term):
    fit = build_model(f"y ~ {term}").fit("mle")
    for times in ([19, 20, 21, 23], [0, -1, -2, -4]):
        table = fit.predict(pd.DataFrame({"t": times}), kind="link")
        assert (np.diff(table["upper"] - table["lower"]) > 0).all()


def test_new_series_of_an_ar1_has_the_stationary_distribution():
    fit = build_model("y ~ ar1(t, by=g)").fit("mle")
    (sd, rho), intercept = fit.coef("group"), fit.summary().loc["main", "Intercept"]
    new = pd.DataFrame({"t": [3, 5], "g": 9})
    with pytest.warns(bc.DataWarning, match="taken to be a new series"):
        table = fit.predict(new, kind="link", ci_prob=0.682689)
    np.testing.assert_allclose(table["estimate"], intercept["estimate"])
    np.testing.assert_allclose(
        table["upper"] - table["estimate"], np.hypot(sd, intercept["se"]), rtol=1e-4
    )
    with pytest.warns(bc.DataWarning, match="taken to be a new series"):
        responses = fit.simulate(40_000, new, random_seed=1)
    expected = np.exp(2 * intercept["estimate"] + sd**2) * np.expm1(sd**2 * rho**2)
    assert np.cov(responses.T)[0, 1] == pytest.approx(expected, abs=0.3)


def test_every_form_of_a_graph_gives_the_same_fit():
    pairs = [(a, b) for a, others in GRAPH.items() for b in others] + [("I", "I")]
    both_ways = pd.DataFrame(pairs + [pair[::-1] for pair in pairs]).rename(columns=str)
    numbers, data = {x: 100 - ord(x) for x in "ABCDEFGHI"}, simulate_data()
    expected = build_model("y ~ icar(area)").fit("mle").predict()
    for graph, areas in (
        (both_ways, data["area"].astype("category")),
        (SimpleNamespace(neighbors=GRAPH), data["area"]),
        (both_ways.map(numbers.get), data["area"].map(numbers).astype(float)),
    ):
        model = build_model("y ~ icar(area)", data=data.assign(area=areas), graphs={"area": graph})
        np.testing.assert_allclose(model.fit("mle").predict(), expected, rtol=1e-5)


def test_smooth_continues_as_a_line_outside_its_range_and_warns():
    fit = build_model("y ~ s(x)").fit("mle")
    with pytest.warns(bc.DataWarning, match=r"s\(x\) is extrapolated.*0 to 3"):
        eta = fit.predict(pd.DataFrame({"x": [3 - 1e-4, 3, 4, 5]}), kind="link")["estimate"]
    np.testing.assert_allclose(np.diff(eta) / [1e-4, 1, 1], eta[3] - eta[2], rtol=1e-4)


def test_one_outlying_value_does_not_shrink_the_prior_of_a_smooth():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 3, 200)
    data = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(1 + np.sin(2 * x)))})
    expected, actual = (
        bc.Model("y ~ s(x)", rows, "poisson").fit("mle").coef("group").item()
        for rows in (data, data.assign(x=np.r_[1e4, x[1:]]))
    )
    assert actual == pytest.approx(expected, rel=0.3)


def test_cyclic_smooth_repeats():
    fit = build_model("y ~ s(x, period=2 * pi)").fit("mle")
    table = fit.predict(pd.DataFrame({"x": 1 + 2 * np.pi * np.array([0, -3, 7])}))
    np.testing.assert_allclose(table, table.iloc[[0, 0, 0]])


@pytest.mark.parametrize("term", ["s(x)", "s(x, by=f)", "te(x, z, k=3)"])
def test_smooth_ignores_units_and_origins(term):
    data = simulate_data()
    fits = [
        build_model(f"y ~ {term}", data=x).fit("map")
        for x in (data, data.assign(x=1e6 * data["x"] + 2e9))
    ]
    np.testing.assert_allclose(fits[0].predict(), fits[1].predict(), rtol=1e-3)


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("s(x)", {"s(x)": 6}),  # k shrinks to the 7 distinct values
        ("x + s(x, k=5)", {"s(x)": 3}),
        ("s(x, k=5, by=z)", {"s(x):z": 5}),
        ("f + s(x, k=5, by=f)", {"s(x):f[a]": 4, "s(x):f[b]": 4}),
        ("te(x, z, k=c(3, 4)) + s(x, k=5)", {"te(x, z)": 10, "s(x)": 4}),
        ("s(t, k=5) + s(t, k=5, period=6)", {"s(t, k=5)": 4, "s(t, k=5, period=6)": 3}),
    ],
)
def test_each_column_counts_for_one_smooth(terms, expected):
    table = build_smooth_table(build_model(f"y ~ {terms}").fit("mle")._estimate)
    assert table["max_df"].to_dict() == expected


def test_dot_omits_times_areas_and_smoothed_columns():
    model = build_model("y ~ . + s(x, by=f) + ar1(t, by=g) + icar(area)")
    assert list(model.sample_prior(10).coef().index) == ["Intercept", "z", "f[T.b]"]


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("s(I(z > 0))", "needs at least three distinct values.*has 2"),
        ("s(g, period=2)", "has 2 within a period"),
        ("s(f)", r"'f' is text, a factor.*\(1 \| g\)"),
        ("s(x, z)", r"takes 1 column.*te\(x, z\)"),
        ("s(g, bs='re')", r"for bs='re' write \(1 \| g\)"),
        ("s(x, k=2)", "k= must be a whole number from 3"),
        ("s(x, k=c(4, 5))", "k= must be a whole number"),
        ("s(x, period=-1)", "period= must be one number above 0"),
        ("s(x, by='f')", "by= takes a column, without quotes"),
        ("te(z, t, k=100)", "basis functions; the limit is 1,000"),
        ("poly(x, 2) + s(x)", r"s\(x\) includes a straight line.*collinear with 'poly\(x, 2\)'"),
        ("x + s(x, by=f)", "includes a straight line.*collinear with 'x'"),
        ("f:x + s(x)", "includes a straight line.*collinear with 'f:x'"),
        ("t + rw(t, order=2, by=g)", "includes a straight line in 't'"),
        ("ar1(x)", "'x' must be in whole steps"),
        ("ar1(factor(t))", "is text or a factor"),
        ("ar1(0 + t | g)", r"takes no \|.*ar1\(t, by=g\)"),
        ("ar1(t, by=g:f)", "join them in one column"),
        ("ar1(g, by=g)", "needs a series of two or more times"),
        ("ar1(10000 * t)", "would need 190,001 steps"),
        ("rw(t, order=3)", "order= must be 1 or 2"),
        ("rw(g %% 2, order=2)", "needs 3 or more steps"),
        ("icar(f)", "needs to know which areas are neighbours"),
    ],
)
def test_invalid_term_raises_error_naming_cause(terms, message):
    with pytest.raises(bc.BayescountError, match=message):
        build_model(f"y ~ {terms}")


@pytest.mark.parametrize(
    ("graphs", "message"),
    [
        ({"area": {"A": ["B"]}}, "'area' has a label that is not in its graph"),
        ({"area": {x: [] for x in "ABCDFGHI"}}, "No areas are neighbours"),
        ({"area": {"A": "B"}}, "must be a list of labels"),
        ({"area": pd.DataFrame({"a": ["A"], "b": [None]})}, "has a missing label"),
        ({"area": np.eye(9)}, "must be a data frame with two columns"),
        (GRAPH, "takes a dict from a column"),
    ],
)
def test_invalid_graph_raises_error_naming_cause(graphs, message):
    with pytest.raises(bc.BayescountError, match=message):
        build_model("y ~ bym2(area)", graphs=graphs)


@pytest.mark.parametrize(
    ("term", "changes", "message"),
    [
        ("icar(area)", {"area": "Z"}, "not in its graph: 'Z'"),
        ("s(x, period=4, by=f)", {"f": "c"}, "'f' has a level that.*not fitted to"),
        ("rw(t, by=g)", {"g": 7}, "no distribution for a new series"),
        ("ar1(t)", {"t": 2.5}, "must be in whole steps"),
        ("ar1(week)", {"week": "2021-01-02"}, "between the steps of the series"),
    ],
)
def test_invalid_new_data_raise_error_naming_cause(term, changes, message):
    data = simulate_data()
    data["week"] = pd.Timestamp("2021-01-01") + pd.to_timedelta(7 * data["t"], "D")
    prior = build_model(f"y ~ {term}", data=data).sample_prior(10)
    with pytest.raises(bc.DataError, match=message):
        prior.predict(data.head(1).assign(**changes))
