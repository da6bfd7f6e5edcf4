"""Effects in models whose columns label times, series or areas."""

import numpy as np
import pandas as pd
import pytest

import bayescount as bc
from bayescount import effects

pytestmark = pytest.mark.filterwarnings("ignore::bayescount.BoundaryWarning")


def simulate_panel():
    rng = np.random.default_rng(2)
    t, area = np.tile(np.arange(20), 6), np.repeat(np.arange(6), 20)
    x, g = rng.normal(size=120), rng.integers(5, size=120)
    eta = 2 + 0.3 * x + np.sin(t / 2 + area) / 2 + np.sin(t) / 3 + area / 5 + g / 4
    return pd.DataFrame({"y": rng.poisson(np.exp(eta)), "x": x, "t": t, "area": area, "g": g})


PANEL = simulate_panel()


def fit_panel(terms):
    graphs = {"area": {index: [index + 1] for index in range(5)}}
    return bc.Model(f"y ~ {terms}", PANEL, "poisson", graphs=graphs).fit("mle")


def get_ratio_limits(fit, term):
    return fit.summary(exponentiate=True).loc[("main", term), ["estimate", "lower", "upper"]]


@pytest.mark.parametrize(
    ("term", "labels"),
    [
        ("ar1(t, by=area)", ["t", "area"]),
        ("rw(t)", ["t"]),
        ("rw(t, order=2, by=area)", ["t", "area"]),
        ("icar(area)", ["area"]),
        ("bym2(area)", ["area"]),
    ],
)
def test_label_has_no_effect_and_is_held(term, labels):
    fit = fit_panel(f"x + {term}")
    assert effects.variables(fit) == ["x"]
    np.testing.assert_allclose(effects.average(fit, "x").iloc[0], get_ratio_limits(fit, "x"), 1e-5)
    for label in labels:
        for function in (effects.average, effects.curve, effects.pairwise):
            with pytest.raises(bc.ArgumentError, match=f"'{label}' only labels the levels of"):
                function(fit, label)


@pytest.mark.parametrize("terms", ["ar1(t)", "rw(t, order=2)", "ar1(t, by=area) + s(x) + (1 | g)"])
def test_time_that_is_also_a_predictor_has_the_effect_of_its_trend(terms):
    fit = fit_panel(f"t + {terms}")
    np.testing.assert_allclose(effects.average(fit, "t").iloc[0], get_ratio_limits(fit, "t"), 1e-5)
    means = fit.predict()["estimate"] * np.exp(fit.coef()["t"] * (2.5 - PANEL["t"]))
    for newdata in (None, PANEL):
        table = effects.curve(fit, "t", values=[2.5], newdata=newdata)
        assert table["estimate"].item() == pytest.approx(means.mean())


def test_series_label_that_is_also_a_factor_has_the_effect_of_its_coefficient():
    fit = fit_panel("C(area) + ar1(t, by=area)")
    table = effects.average(fit, "area")
    np.testing.assert_allclose(table.loc["3 / 0"], get_ratio_limits(fit, "C(area)[T.3]"), 1e-5)


@pytest.mark.parametrize(("by", "values"), [("area", list("012345")), ("t", [1, 9, 17])])
def test_by_label_sets_it_to_fitted_levels(by, values):
    fit = fit_panel("x + icar(area) + ar1(t)")
    table = effects.curve(fit, "x", by, values=[0])
    assert table.index.get_level_values(by).tolist() == values
    expected = [fit.predict(PANEL.assign(x=0, **{by: int(v)}))["estimate"].mean() for v in values]
    np.testing.assert_allclose(table["estimate"], expected)


def test_curve_of_one_row_has_the_interval_of_its_prediction():
    fit, row = fit_panel("s(x) + bym2(area) + ar1(t)"), PANEL[50:51]
    table = effects.curve(fit, "x", values=[1.0], newdata=row)
    np.testing.assert_allclose(table, fit.predict(row.assign(x=1.0)), rtol=1e-5)
