"""Cyclic splines, extrapolation, and limits on the size of a design."""

import numpy as np
import pandas as pd
import pytest

import bayescount as bc
from tests import reference

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"t": np.arange(120), "x": RNG.uniform(0, 10, 120), "y": RNG.poisson(3, 120)})


def predict_links(formula, data, **columns):
    fit = bc.Model(formula, data, "poisson").fit("mle")
    return fit.predict(pd.DataFrame(columns), kind="link")["estimate"].to_numpy()


def test_cyclic_spline_separates_first_and_last_month():
    formula = "DriversKilled ~ law + t + cc(month, df=10)"
    fit = bc.Model(formula, reference.load_dataset("seatbelts"), "negbinomial").fit("mle")
    january, december, next_january = bc.effects.curve(fit, "month", values=[1, 12, 13])["estimate"]
    assert december / january > 1.2
    assert next_january == pytest.approx(january)


@pytest.mark.parametrize(
    ("term", "times", "period"),
    [
        ("cc(t, df=4)", DATA["t"] % 12 + 1, 12),
        ("cc(t, df=4)", DATA["t"] % 8 * 3, 24),
        ("cc(t, df=4)", (DATA["t"] % 12 + 1).replace(6, 7), 12),
        ("cc(t, df=4, period=12)", DATA["t"], 12),
        ("cc(t, df=4, period=10.5)", DATA["x"], 10.5),
        ("cc(t, df=4)", DATA["x"], np.ptp(DATA["x"])),
    ],
)
def test_cyclic_spline_has_expected_period(term, times, period):
    grid = np.array([1.3, 1.3 + period, 1.3 - 3 * period, 1.3 + period / 2])
    links = predict_links(f"y ~ {term}", DATA.assign(t=times), t=grid)
    np.testing.assert_allclose(links[1:3], links[0])
    assert links[3] != pytest.approx(links[0])


def test_cyclic_spline_with_knot_at_each_month_fits_monthly_means():
    links = predict_links("y ~ cc(t, df=11, period=12)", DATA, t=np.arange(12))
    np.testing.assert_allclose(np.exp(links), DATA.groupby(DATA["t"] % 12)["y"].mean())


@pytest.mark.parametrize("spline", ["bs", "ns", "cr"])
def test_spline_warns_only_far_outside_its_range(spline):
    predict_links(f"y ~ {spline}(x, df=4)", DATA, x=[0.0, 10.5])
    with pytest.warns(bc.DataWarning, match=rf"{spline}\(x, df=4\) is extrapolated.*30 in row 1"):
        predict_links(f"y ~ {spline}(x, df=4)", DATA, x=[5.0, 30.0])


@pytest.mark.parametrize("term", ["bs(x, 5)", "ns(x, 3)", "cr(x, 3)", "poly(x, 2)", "scale(x)"])
def test_basis_learns_from_frequencies_without_repeating_rows(term):
    counts = np.arange(120) % 3 + 1
    fits = [
        bc.Model(f"y ~ {term}", DATA.assign(n=n), "poisson", frequency="n").fit("mle")
        for n in (counts, counts * 10**10)
    ]
    repeated = bc.Model(f"y ~ {term}", DATA.loc[DATA.index.repeat(counts)], "poisson").fit("mle")
    np.testing.assert_allclose(fits[0].coef(), repeated.coef(), rtol=1e-6)
    np.testing.assert_allclose(*(fit.predict()["estimate"] for fit in fits), rtol=1e-2)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        (".^20", "more than 5,000 terms"),
        ("(.^2):(.^2)", "more than 5,000 terms"),
        ("bs(x0, df=100000000)", "df must be a whole number from 3 to 500"),
        ("cr(x0, df=100000)", "df must be a whole number from 1 to 500"),
        ("bs(x0, degree=10^6)", "degree must be"),
        ("poly(x0, 10^9, raw=TRUE)", "degree must be"),
        ("cut(x0, 1:10^12)", "length must be"),
        ("bs(x0, 100):bs(x1, 100):bs(x2, 100)", "1,000,001 coefficients; the limit is 5,000"),
        (":".join(f"I(x{i} > 0)" for i in range(30)), "crosses 30 factors"),
        ("(" * 5000 + "x0" + ")" * 5000, "Cannot read"),
        ("bs(x0, knots=c(0, 99))", "strictly between the boundary knots"),
        ("ns(pmax(x0, 1), df=3)", "every knot does too.*use cr"),
    ],
    ids=lambda text: text[:30],
)
def test_oversized_or_degenerate_design_raises(terms, message):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 30))).add_prefix("x")
    with pytest.raises(bc.BayescountError, match=message):
        bc.Model(f"y ~ {terms}", data.assign(y=1), "poisson")


def test_power_above_number_of_terms_gives_all_interactions():
    model = bc.Model("y ~ (x + t)^999999999", DATA, "poisson")
    assert model._specification.layout.names["main"] == ["Intercept", "x", "t", "x:t"]
