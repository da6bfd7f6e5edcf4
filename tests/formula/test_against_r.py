"""Formulas give the same models as in R. `make_r_formulas.R` generated the random cases."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayescount as bc
from tests import reference

DATA = pd.read_csv(Path(__file__).with_name("r_formulas_data.csv"))
R_FITS = pd.read_csv(Path(__file__).with_name("r_formulas.csv"))


def fit_mle(formula, data, family="poisson", **options):
    data = reference.load_dataset(data) if isinstance(data, str) else data
    return bc.Model(formula, data, family, **options).fit("mle")


@pytest.mark.filterwarnings("ignore:Dropped the aliased")
@pytest.mark.parametrize(("formula", "rank", "loglik"), R_FITS.to_numpy().tolist())
def test_random_formula_has_rank_and_loglik_of_glm(formula, rank, loglik):
    fit = fit_mle(formula, DATA)
    assert (len(fit.coef()), fit.loglik) == (rank, pytest.approx(loglik, abs=1e-3))


@pytest.mark.parametrize(
    ("name", "formula", "family", "expected_loglik"),
    [
        ("birthwt", "low ~ I(smoke == 1) / lwt", "binomial", -111.1859),
        ("biochemists", "art ~ bs(ment, knots=[20, 5])", "poisson", -1646.3738),
        ("biochemists", "art ~ fem:ns(ment, 2)", "poisson", -1641.5891),
        ("nmes1988", "visits ~ ns(chronic, df=5)", "poisson", -18597.359),
        ("salamanders", "count ~ mined + (0 + spp || site)", "poisson", -888.3295),
    ],
)
@pytest.mark.filterwarnings("ignore:The group spread is at a boundary")
def test_loglik_matches_r(name, formula, family, expected_loglik):
    assert fit_mle(formula, name, family).loglik == pytest.approx(expected_loglik, abs=0.02)


@pytest.mark.filterwarnings("ignore:The spline")
@pytest.mark.parametrize(
    ("term", "first_coefficients", "links"),
    [
        ("ns(ment, 3)", [-0.080916, 1.324221, 1.842821], [-0.023976, 1.250931, 1.226834]),
        (
            "splines::ns(ment, df=12)",
            [-0.022472, -0.137604, 0.39598],
            [-0.093876, 1.296903, 0.945104],
        ),
        (
            "ns(ment, knots=c(9, 3), Boundary.knots=c(1, 30))",
            [0.028139, 0.684560, 1.263158],
            [-0.029720, 1.194032, 1.718928],
        ),
        ("bs(ment, df=5)", [-0.066750, 0.065896, 0.560414], [-0.035292, 1.363061, -0.091025]),
        (
            "bs(ment, knots=c(20, 5), degree=2)",
            [-0.143814, 0.494168, 0.820691],
            [-0.049106, 1.329314, 0.566051],
        ),
        ("poly(ment, 3)", [0.470446, 8.943587, -3.814810], [0.093823, 1.305571, 0.700751]),
    ],
)
def test_basis_has_coefficients_and_predictions_of_r(term, first_coefficients, links):
    fit = fit_mle(f"art ~ {term}", "biochemists")
    np.testing.assert_allclose(fit.coef()[:3], first_coefficients, atol=1e-5)
    predictions = fit.predict(pd.DataFrame({"ment": [0.5, 40, 80]}), kind="link")
    np.testing.assert_allclose(predictions["estimate"], links, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "levels", "coefficients"),
    [
        ("3", "(-0.077,25.7] (25.7,51.3] (51.3,77.1]", [0.471734, 0.729910, 0.626878]),
        (
            "c(0, 5, 10, 77), include.lowest=TRUE",
            "[0,5] (5,10] (10,77]",
            [0.228583, 0.255809, 0.67267],
        ),
        ("seq(0, 90, by=30), right=F", "[0,30) [30,60) [60,90)", [0.479084, 0.789427, 0.437206]),
    ],
)
def test_cut_has_levels_and_coefficients_of_r(options, levels, coefficients):
    fit = fit_mle(f"art ~ cut(ment, {options})", "biochemists")
    assert list(fit._specification.designs["main"].levels.values()) == [tuple(levels.split())]
    np.testing.assert_allclose(fit.coef(), coefficients, atol=1e-5)


@pytest.mark.parametrize(
    ("term", "equivalent_term"),
    [
        ("as.factor(race)", "C(race)"),
        ("relevel(factor(race), ref=2)", "C(race, base=2)"),
        ("relevel(factor(10 * race), ref=2)", "C(race, base=2)"),
        ("relevel(factor(race), ref='3')", "C(race, base=3)"),
        ("C(race, Treatment(2))", "C(race, base=2)"),
        ("C(race, Treatment(reference=3))", "C(race, base=3)"),
        ("C(race, contr.treatment)", "C(race)"),
        ("factor(race, levels=c(3, 1, 2), labels=c('other', 'white', 'black'))", "C(race, base=3)"),
        ("C(factor(race), contr.treatment(3))", "C(race)"),
        ("factor(race, 1:3, c('w', 'b', 'o'), ordered=TRUE)", "C(race)"),
        ("ifelse((smoke > 0) == 'TRUE', age, lwt)", "ifelse(smoke, age, lwt)"),
        ("relevel(factor(smoke > 0), ref='TRUE')", "I(smoke == 0)"),
        ("I((age - mean(age)) / sd(age))", "scale(age)"),
        ("I(age > median(age))", "I(age > 23)"),
        ("cut(age, seq(from=10, to=50, by=20))", "I(age > 30)"),
        ("pmin(round(age / 7), 4, na.rm=TRUE)", "pmin(floor(age / 7 + 0.5), 4)"),
        ("sin(2*pi*age/12)", "sin(0.5235987755982988*age)"),
        ("ns(age, knots=c(20, 26))", "ns(age, knots=[20, 26])"),
        ("I(race %in% c(1, 2))", "I(race < 3)"),
        ("I(!race %in% 1:2)", "I(race == 3)"),
        ("I(!(age > 25))", "I(age <= 25)"),
        ("I(3 * age %% 7)", "I(3 * (age % 7))"),
        ("I(age %/% 7L)", "floor(age / 7)"),
        ("poly(age, 2, raw=TRUE)", "age + I(age^2)"),
        ("ifelse(age > 25, age, 25)", "pmax(age, 25)"),
        ("pmin(age, 25, lwt / 5)", "I(-pmax(-age, -25, -lwt / 5))"),
        ("cut(age, c(0, 20, 30, Inf))", "I(age > 20 & age <= 30) + I(age > 30)"),
    ],
)
def test_r_spelling_gives_coefficients_of_its_equivalent(term, equivalent_term):
    actual, expected = (
        fit_mle(f"low ~ {x}", "birthwt", "binomial") for x in (term, equivalent_term)
    )
    np.testing.assert_allclose(actual.coef(), expected.coef(), rtol=1e-6)


def test_column_name_shadows_constant():
    data = DATA.assign(pi=DATA["z"], T=DATA["k"])
    actual, expected = (fit_mle(f"y ~ {x}", data) for x in ("I(pi * T)", "I(z * k)"))
    assert actual.loglik == pytest.approx(expected.loglik)


def test_boolean_keeps_its_name_where_it_has_its_margin():
    fit = fit_mle("y ~ flag * x + other:z", DATA)
    assert list(fit.coef().index) == [
        "Intercept",
        "flag",
        "x",
        "flag:x",
        "other[False]:z",
        "other[True]:z",
    ]
    pd.testing.assert_frame_equal(fit.predict(DATA.astype({"flag": int})), fit.predict())


def test_double_bar_removes_correlations_between_levels():
    terms = bc.Model("y ~ (a || site)", DATA, "poisson")._specification.layout.names["group"]
    assert terms == ["sd(Intercept | site)", "sd(a[T.Q] | site)", "sd(a[T.r] | site)"]


class TestCbind:
    @pytest.mark.parametrize("failures", ["size - incidence", "healthy"])
    def test_fit_equals_fit_with_trials(self, failures, tmp_path):
        data = reference.load_dataset("cbpp").eval("healthy = size - incidence")
        fit_mle(f"cbind(incidence, {failures}) ~ C(period)", data, "binomial").save(tmp_path / "f")
        actual = bc.load(tmp_path / "f")
        expected = fit_mle("incidence ~ C(period)", data, "binomial", trials="size")
        for compute_table in (bc.Fit.summary, bc.Fit.predict, bc.classical.drop1):
            pd.testing.assert_frame_equal(compute_table(actual), compute_table(expected))
        assert bc.classical.step(actual).loglik == pytest.approx(expected.loglik)

    def test_new_rows_need_only_the_trials(self):
        fit = fit_mle("cbind(incidence, size - incidence) ~ 1", "cbpp", "binomial")
        rows = pd.DataFrame({"size": [842]})
        assert fit.predict(rows)["estimate"].item() == pytest.approx(99)
        with pytest.raises(bc.DataError, match="'size'.*kind='mu'"):
            fit.predict(pd.DataFrame({"herd": [1]}))

    def test_analyze_tries_the_binomial_families(self):
        formula = "cbind(incidence, size - incidence) ~ C(period)"
        analysis = bc.analyze(formula, reference.load_dataset("cbpp"), random_seed=1)
        assert set(analysis.fits) == {"binomial", "betabinomial"}
        assert "counts successes out of 'size'" in " ".join(analysis.reasons)


class TestAliasedColumns:
    @pytest.fixture
    def fit(self):
        with pytest.warns(bc.DataWarning, match=r"'Age\[T.F3\]:Lrn\[T.SL\]', as R does") as records:
            fit = fit_mle("Days ~ Age * Lrn", "quine")
        assert len(records) == 1
        return fit

    def test_estimates_and_tests_match_r(self, fit):
        expected = [2.600738, -0.291509, 0.183501, 0.375100, 0.296554, -0.148126, 0.109340]
        np.testing.assert_allclose(fit.coef(), expected, atol=1e-5)
        table = bc.classical.anova(fit)
        assert table["df"].tolist() == [3, 1, 2]
        np.testing.assert_allclose(table["statistic"], [158.9838, 36.8379, 4.4041], atol=1e-3)

    def test_prediction_for_empty_cell_raises_after_saving_too(self, fit, tmp_path):
        fit.save(tmp_path / "fit.nc")
        for candidate in (fit, bc.load(tmp_path / "fit.nc")):
            with pytest.raises(bc.DataError, match=r"Age:Lrn = F3:SL \(row 1\)"):
                candidate.predict(pd.DataFrame({"Age": ["F3", "F3"], "Lrn": ["AL", "SL"]}))

    @pytest.mark.parametrize("terms", ["a + site", "a / site", "a * gap", "x + (a + site):x"])
    def test_only_observed_combinations_are_predicted(self, terms):
        with pytest.warns(bc.DataWarning, match="aliased"):
            fit = fit_mle(f"y ~ {terms}", DATA)
        pd.testing.assert_frame_equal(fit.predict(DATA[:5]), fit.predict()[:5])
        with pytest.raises(bc.DataError, match="never occurs"):
            fit.predict(pd.DataFrame({"a": ["p"], "site": ["r2"], "gap": ["u"], "x": [2.0]}))

    def test_nested_labels_are_counted_without_their_empty_cells(self):
        county = np.arange(600) // 2
        data = pd.DataFrame({"y": 1 + np.arange(600) % 7, "county": county, "state": county // 10})
        with pytest.warns(bc.DataWarning, match="and 8,692 more"):
            fit = fit_mle("y ~ C(state) / C(county)", data)
        np.testing.assert_allclose(
            fit.predict()["estimate"], data.groupby("county")["y"].transform("mean"), rtol=1e-6
        )

    @pytest.mark.parametrize("terms", ["a + x + I(2 * x)", "a * (x + I(2 * x))"])
    def test_collinear_numbers_raise(self, terms):
        with pytest.raises(bc.DataError, match="collinear"):
            fit_mle(f"y ~ {terms}", DATA)

    def test_empty_cell_of_two_valued_numbers_is_dropped(self):
        with pytest.warns(bc.DataWarning, match="'ht:ui', as R does"):
            fit = fit_mle("low ~ ht * ui", "birthwt", "binomial")
        np.testing.assert_allclose(
            fit.coef(), fit_mle("low ~ ht + ui", "birthwt", "binomial").coef()
        )
        assert bc.classical.anova(fit)["df"].tolist() == [1, 1, 0]
        with pytest.raises(bc.DataError, match="ht:ui = 1:1"):
            fit.predict(pd.DataFrame({"ht": [1], "ui": [1]}))

    @pytest.mark.parametrize("single_level", ["A", "z"])
    def test_slope_of_level_with_one_row_is_dropped(self, single_level):
        data = DATA.assign(a=DATA["a"].mask(DATA.index == 0, single_level), x=DATA["x"] + 2000)
        with pytest.warns(bc.DataWarning, match="too few rows"):
            fit = fit_mle("y ~ a * x", data)
        others = fit_mle("y ~ a * x", data[1:]).predict()["estimate"]
        np.testing.assert_allclose(fit.predict()["estimate"], [data["y"][0], *others], rtol=1e-5)
        with pytest.raises(bc.DataError, match="cannot predict"):
            fit.predict(data[:1].assign(x=2000.5))

    def test_effects_accept_observed_combinations(self, fit):
        table = bc.effects.average(fit, "Lrn", by={"Age": ["F0"]})
        assert table["estimate"].item() == pytest.approx(np.exp(0.296554), rel=1e-5)
