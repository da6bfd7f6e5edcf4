"""Average effects and curves, against R, closed forms and draw-by-draw arithmetic."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import special

import bayescount as bc
from bayescount.families import FAMILIES
from tests import reference

INTERVAL_COLUMNS = ["estimate", "lower", "upper"]
BIOCHEMISTS = bc.datasets.load("biochemists")


@pytest.fixture(scope="module")
def small_zip():
    return reference.build_model("biochemists_zip_small").fit("mle")


def test_effects_on_the_overall_mean_match_r(small_zip):
    def get_estimate(variable, scale, label):
        return bc.effects.average(small_zip, variable, scale).loc[label, "estimate"]

    assert get_estimate("fem", "ratio", "Women / Men") == pytest.approx(0.7914748, abs=1e-6)
    assert get_estimate("fem", "difference", "Women - Men") == pytest.approx(-0.3900454, abs=1e-6)
    assert get_estimate("ment", "ratio", "ment + 1") == pytest.approx(1.037368, abs=1e-6)


@pytest.mark.parametrize(
    ("kind", "expected"), [("zero", 0.190666), ("mu", 2.231201), ("mean", 1.805787)]
)
def test_curve_at_one_row_equals_prediction(small_zip, kind, expected):
    row = pd.DataFrame({"fem": ["Men"], "kid5": [0]})
    table = bc.effects.curve(small_zip, "ment", values=[6], newdata=row, kind=kind)
    assert table.loc[6, "estimate"] == pytest.approx(expected, abs=1e-5)
    np.testing.assert_allclose(table, small_zip.predict(row.assign(ment=6), kind), rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "method"),
    [("poisson", "mle"), ("poisson", "map"), ("quasipoisson", "mle"), ("negbinomial", "posterior")],
)
def test_without_interactions_a_ratio_is_the_exponential_of_the_coefficient(family, method):
    fit = bc.Model("art ~ fem + ment", BIOCHEMISTS, family).fit(method, random_seed=1)
    ratios = fit.summary(ci_prob=0.8, exponentiate=True).loc["main"][INTERVAL_COLUMNS]
    for variable, term in (("fem", "fem[T.Women]"), ("ment", "ment")):
        actual = bc.effects.average(fit, variable, ci_prob=0.8)
        np.testing.assert_allclose(actual.iloc[0], ratios.loc[term], rtol=1e-6)


def test_a_posterior_is_averaged_within_each_draw():
    data = bc.datasets.load("birthwt")
    fit = bc.Model("low ~ smoke * log(lwt)", data, "binomial").fit(random_seed=1)
    a, b, c, d = fit._estimate.points.T[..., None]

    def compute_mean(smoke, lwt):
        return special.expit(a + b * smoke + (c + d * smoke) * np.log(lwt)).mean(axis=1)

    smoke, lwt = data["smoke"].to_numpy(), data["lwt"].to_numpy()
    for table, label, draws in [
        (
            bc.effects.average(fit, "smoke", "difference"),
            "1 - 0",
            compute_mean(1, lwt) - compute_mean(0, lwt),
        ),
        (
            bc.effects.average(fit, "lwt", step=10),
            "lwt + 10",
            compute_mean(smoke, lwt + 10) / compute_mean(smoke, lwt),
        ),
        (
            bc.effects.average(fit, "lwt", values=[100, 150], by="smoke"),
            (1, "150 / 100"),
            compute_mean(1, 150) / compute_mean(1, 100),
        ),
        (bc.effects.curve(fit, "smoke"), 1, compute_mean(1, lwt)),
    ]:
        np.testing.assert_allclose(table.loc[label], np.quantile(draws, [0.5, 0.025, 0.975]), 1e-5)


@pytest.mark.filterwarnings("ignore::bayescount.BoundaryWarning")
@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_gives_the_change_in_its_average_prediction(name):
    family, data = FAMILIES[name], BIOCHEMISTS.assign(size=20)
    options = {"trials": "size"} if family.has_trials else {}
    data = data[data["art"] >= family.min_count].iloc[::3]
    fit = bc.Model("art ~ fem * scale(phd) + ns(ment, 2)", data, name, **options).fit("mle")
    for variable in ("phd", "ment"):
        shifted_mean = fit.predict(data.assign(**{variable: data[variable] + 1}))["estimate"].mean()
        expected = shifted_mean / fit.predict()["estimate"].mean()
        assert bc.effects.average(fit, variable).iloc[0, 0] == pytest.approx(expected)


def test_difference_interval_matches_delta_method():
    quine = bc.datasets.load("quine")
    fit = bc.Model("Days ~ Eth", quine, "poisson").fit("mle")
    groups = quine.groupby("Eth")["Days"]
    difference, se = groups.mean().diff().iloc[1], np.sqrt((groups.mean() / groups.size()).sum())
    expected = difference + se * special.ndtri([0.5, 0.025, 0.975])
    np.testing.assert_allclose(bc.effects.average(fit, "Eth", "difference").iloc[0], expected, 1e-6)


@pytest.mark.parametrize(
    ("offset", "options"), [("", {"exposure": "service"}), (" + offset(log(service))", {})]
)
def test_exposure_gives_rates(offset, options):
    ships = bc.datasets.load("ships")
    fit = bc.Model(f"incidents ~ type{offset}", ships, "poisson", **options).fit("mle")
    totals = ships.groupby("type")[["incidents", "service"]].sum()
    rates, table = totals["incidents"] / totals["service"], bc.effects.curve(fit, "type")
    np.testing.assert_allclose(table["estimate"], rates)
    assert table.columns.name == "incidents per unit of service"
    counts = bc.effects.curve(fit, "type", rate=False)["estimate"]
    np.testing.assert_allclose(counts, rates * ships["service"].mean())


def test_hurdle_rate_is_equivariant_to_exposure_unit():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=400), "days": rng.uniform(1, 9, 400)})
    data["y"] = rng.poisson(0.3 * data["days"] * np.exp(data["x"] / 2))
    days, hours = (
        bc.Model("y ~ x", frame, "hurdle_poisson", exposure="days").fit("mle")
        for frame in (data, data.assign(days=24 * data["days"]))
    )
    daily, hourly = (bc.effects.average(fit, "x", "difference") for fit in (days, hours))
    np.testing.assert_allclose(daily, 24 * hourly, rtol=1e-5)
    assert bc.effects.variables(days) == ["x"]


def test_trials_give_pooled_proportion():
    cbpp = bc.datasets.load("cbpp")
    fit = bc.Model("incidence ~ C(period, base=2)", cbpp, "binomial", trials="size").fit("mle")
    totals = cbpp.groupby("period")[["incidence", "size"]].sum().loc[[2, 1, 3, 4]]
    proportions = (totals["incidence"] / totals["size"]).to_numpy()
    table = bc.effects.average(fit, "period", "difference")
    assert table.index.tolist() == ["1 - 2", "3 - 2", "4 - 2"]
    np.testing.assert_allclose(table["estimate"], proportions[1:] - proportions[0], rtol=1e-6)


def test_frequencies_equal_repeated_rows():
    aggregated = BIOCHEMISTS.groupby(["art", "fem", "kid5"]).size().rename("n").reset_index()
    formula, family = "art ~ fem * kid5", "hurdle_poisson"
    weighted_fit = bc.Model(formula, aggregated, family, frequency="n").fit("mle")
    expected = bc.effects.average(bc.Model(formula, BIOCHEMISTS, family).fit("mle"), "fem")
    for newdata in (None, aggregated):
        np.testing.assert_allclose(
            bc.effects.average(weighted_fit, "fem", newdata=newdata), expected, 1e-6
        )


@pytest.mark.parametrize("dtype", ["category", object, "string[pyarrow]", bool, "boolean"])
def test_effect_is_independent_of_factor_dtype(dtype):
    is_woman = BIOCHEMISTS["fem"] == "Women"
    column = (is_woman if "bool" in str(dtype) else BIOCHEMISTS["fem"]).astype(dtype)
    data = BIOCHEMISTS.assign(**{"the sex": column}).set_axis(np.zeros(len(BIOCHEMISTS), dtype=int))
    fit = bc.Model("art ~ `the sex`", data, "poisson").fit("mle")
    expected = BIOCHEMISTS["art"][is_woman].mean() / BIOCHEMISTS["art"][~is_woman].mean()
    assert bc.effects.average(fit, "the sex").iloc[0, 0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("variable", "options", "message"),
    [
        ("Ment", {}, "Did you mean 'ment'"),
        ("phd", {}, "Unknown predictor 'phd'"),
        ("fem", {"scale": "odds"}, "Unknown scale"),
        ("fem", {"values": ["Men", "Woman"]}, "Did you mean 'Women'"),
        ("fem", {"step": 2}, "step adds to a number"),
        ("fem", {"kind": "zero"}, "not among the terms of the zero part"),
        ("fem", {"by": "fem"}, "other than 'fem'"),
        ("fem", {"by": ["kid5", "ment"]}, "one predictor"),
        ("ment", {"values": [1]}, "at least one other"),
        ("ment", {"values": [1, np.nan]}, "finite number"),
        ("ment", {"newdata": BIOCHEMISTS.assign(kid5=np.nan)}, "missing values in 'kid5'"),
        ("ment", {"newdata": BIOCHEMISTS.iloc[:0]}, "no rows"),
    ],
)
def test_invalid_arguments_raise_error(small_zip, variable, options, message):
    with pytest.raises(bc.BayescountError, match=message):
        bc.effects.average(small_zip, variable, **options)


@pytest.mark.parametrize("method", ["posterior", "mle"])
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("art ~ fem + log1p(ment) + phd", "poisson"),
        ("art ~ fem + ment * phd", "poisson"),
        ("I(art > 0) ~ fem + ment + I(ment^2) + phd", "binomial"),
        ("art ~ fem + ment + phd + (0 + ment | kid5)", "poisson"),
        ("art ~ fem + ment + offset(log1p(ment))", "poisson"),
    ],
)
def test_curve_equals_separate_single_value_curves(formula, family, method):
    """The shared computation must apply only where the shift is constant over rows."""
    with warnings.catch_warnings(action="ignore", category=bc.BayescountWarning):
        fit = bc.Model(formula, BIOCHEMISTS, family).fit(method, random_seed=1)
    values = [0, 3, 40]
    separate_curves = pd.concat([bc.effects.curve(fit, "ment", values=[x]) for x in values])
    np.testing.assert_allclose(
        bc.effects.curve(fit, "ment", values=values), separate_curves, rtol=1e-6
    )
