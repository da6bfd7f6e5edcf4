"""Edge cases on which regression software is known to fail, in every applicable family."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayescount as bc
from bayescount.families import FAMILIES
from tests import reference

COUNT_FAMILIES = [
    name
    for name, family in FAMILIES.items()
    if not (family.has_trials or family.full_likelihood_family)
]
REPRESENTATIVE_FAMILIES = [
    "binomial",
    "poisson",
    "negbinomial",
    "truncated_negbinomial",
    "hurdle_poisson",
    "zero_inflated_poisson",
]
SEPARATED = pd.DataFrame({"x": range(1, 7), "y": [0, 0, 0, 1, 1, 1]})
INTERVAL_COLUMNS = ["estimate", "lower", "upper"]
parametrize_all_families = pytest.mark.parametrize("family", FAMILIES)
parametrize_representative_families = pytest.mark.parametrize("family", REPRESENTATIVE_FAMILIES)
parametrize_methods = pytest.mark.parametrize("method", ["mle", "posterior"])


def simulate_data(family, row_count=200):
    """Simulate valid data for `family`. Column `n` is the exposure or the number of trials."""
    rng = np.random.default_rng(1)
    x, n = rng.normal(size=row_count), rng.integers(5, 10, row_count)
    y = rng.poisson(rng.gamma(3, n * np.exp(0.3 * x) / 3)) * (rng.random(row_count) < 0.7)
    if FAMILIES[family].has_trials:
        y = rng.binomial(1, special.expit(x))
    y = np.maximum(y, FAMILIES[family].min_count)
    return pd.DataFrame({"y": y, "x": x, "n": n, "g": np.resize(["a", "b", "c"], row_count)})


def build_model(formula, data, family, **options):
    trials = {"trials": "n"} if "beta" in family else {}
    return bc.Model(formula, data, family, **trials | options)


def fit_model(formula, data, family, method, **options):
    return build_model(formula, data, family, **options).fit(method, random_seed=1)


def assert_intervals_close(first, second, scale=1.0):
    """Assert `first` = `scale` * `second` up to Monte Carlo error, 8% of the interval's width."""
    first, second = (
        np.atleast_2d(first[INTERVAL_COLUMNS]),
        np.atleast_2d(second[INTERVAL_COLUMNS]) * scale,
    )
    np.testing.assert_array_less(abs(first - second) / (first[:, 2:] - first[:, 1:2]), 0.08)


@parametrize_all_families
@pytest.mark.parametrize("value", [1.5, -1, np.inf])
def test_invalid_response_error_names_column_and_row(family, value):
    data = simulate_data(family).astype({"y": float})
    assert build_model("y ~ x", data, family)._specification.nobs == 200  # 3.0 is a count
    data.loc[7, "y"] = value
    with pytest.raises(bc.DataError, match=f"'y'.*{value} in row 7"):
        build_model("y ~ x", data, family)


@pytest.mark.parametrize(
    "family", [name for name in COUNT_FAMILIES if name.startswith("truncated")]
)
def test_zero_in_truncated_family_raises_data_error(family):
    with pytest.raises(bc.DataError, match="'y' has zeros.*row 0"):
        bc.Model("y ~ x", SEPARATED, family)


@pytest.mark.parametrize("family", [name for name in FAMILIES if FAMILIES[name].has_trials])
def test_more_successes_than_trials_raise_data_error(family):
    with pytest.raises(bc.DataError, match="'x' has more successes than trials: 6 in row 5"):
        bc.Model("x ~ 1", SEPARATED.assign(n=5), family, trials="n")


@pytest.mark.parametrize("family", COUNT_FAMILIES)
@pytest.mark.parametrize("value", [0, -2])
def test_nonpositive_exposure_raises_data_error(family, value):
    data = simulate_data(family)
    data.loc[7, "n"] = value
    with pytest.raises(bc.DataError, match=f"'n' must be above 0.*{value} in row 7"):
        bc.Model("y ~ x", data, family, exposure="n")


@pytest.mark.parametrize("levels", [[False, True], ["no", "yes"]])
def test_two_level_response_reports_success_level(levels):
    data = simulate_data("binomial")
    fit = fit_model("y ~ x", data.assign(y=np.array(levels)[data.y]), "logistic", "mle")
    assert f"1 is '{levels[1]}'" in repr(fit)
    assert fit.summary().equals(fit_model("y ~ x", data, "binomial", "mle").summary())


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_separation_warns_for_mle_and_has_finite_posterior(link):
    model = bc.Model("y ~ x", SEPARATED, "binomial", link=link)
    with pytest.warns(bc.BoundaryWarning, match="Separation.*'x'"):
        model.fit("mle")
    assert 0 < model.fit(random_seed=1).coef()["x"] < 5


@pytest.mark.parametrize("family", ["poisson", "negbinomial", "quasipoisson"])
def test_all_zero_cell_warns_of_separation(family):
    data = reference.load_dataset("campus_crime")
    model = bc.Model("Violent ~ Type * Region", data, family, exposure="Enrollment")
    with pytest.warns(bc.BoundaryWarning, match="Separation.*Region"):
        model.fit("mle")
    if family != "quasipoisson":
        assert model.fit(random_seed=1).summary()[INTERVAL_COLUMNS].abs().max(axis=None) < 30


@pytest.mark.parametrize("family", COUNT_FAMILIES)
def test_level_with_only_minimum_count_is_reported(family):
    data = simulate_data(family)
    data.loc[data.g == "c", "y"] = FAMILIES[family].min_count
    if family.startswith("hurdle"):
        with pytest.raises(bc.DataError, match=r"g\[T.c\]"):
            fit_model("y ~ g", data, family, "mle")
    else:
        with pytest.warns(bc.BoundaryWarning, match=r"g\[T.c\]"):
            fit_model("y ~ g", data, family, "mle")


def test_zero_part_at_boundary_warns():
    formula = "y ~ roach1 + treatment + senior | treatment + senior"
    with pytest.warns(bc.BoundaryWarning, match="zero part is at a boundary"):
        fit_model(
            formula,
            reference.load_dataset("roaches"),
            "zero_inflated_negbinomial",
            "mle",
            exposure="exposure2",
        )


@pytest.mark.parametrize("wrapper", ["", "hurdle_", "truncated_"])
def test_theta_at_poisson_boundary_gives_poisson_fit(wrapper):
    data = bc.datasets.load("possums").query("y > 0" if wrapper == "truncated_" else "y >= 0")
    with pytest.warns(bc.BoundaryWarning, match="Poisson boundary"):
        fit = fit_model("y ~ log(Bark)", data, f"{wrapper}negbinomial", "mle")
    poisson = fit_model("y ~ log(Bark)", data, f"{wrapper}poisson", "mle")
    np.testing.assert_allclose(fit.summary().loc["main"], poisson.summary().loc["main"], atol=1e-4)
    assert fit.loglik == pytest.approx(poisson.loglik, abs=1e-5)


@pytest.mark.parametrize("method", ["mle", "map", "posterior"])
@pytest.mark.parametrize("y", [[0] * 8, [3], [1, 2, 5, 1, 9], [1] * 8, [0, 0, 1, 4]], ids=str)
@pytest.mark.parametrize("family", [*REPRESENTATIVE_FAMILIES, "zero_inflated_negbinomial"])
def test_degenerate_data_give_bounded_fit_warning_or_error(family, y, method):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", bc.BayescountWarning)
        try:
            fit = fit_model("y ~ 1", pd.DataFrame({"y": y}), family, method)
        except bc.DataError as error:
            assert "'y'" in str(error)  # noqa: PT017 (DataError is a valid outcome)
            return
    assert caught or fit.summary().loc["main"][INTERVAL_COLUMNS].abs().max(axis=None) < 50


@parametrize_representative_families
@parametrize_methods
def test_aliased_terms_raise_data_error(family, method):
    data = simulate_data(family).eval("twice = 2 * x + 1")
    with pytest.raises(bc.DataError, match="'x', 'twice'.*collinear"):
        fit_model("y ~ g + x + twice", data, family, method)
    with pytest.raises(bc.DataError, match="only 3 row.*aliased"):
        fit_model("y ~ g + x", data[:3], family, method)


@parametrize_representative_families
def test_counts_of_ten_million_reproduce_sample_mean(family):
    data = simulate_data(family)
    if family == "binomial":
        data, options = data.assign(n=2 * 10**7, y=10**7 + data.y), {"trials": "n"}
    else:
        data, options = data.assign(y=data.y * 10**7), {}
    fit = fit_model("y ~ 1", data, family, "mle", **options)
    assert fit.predict().estimate[0] == pytest.approx(data.y.mean(), rel=1e-5)
    assert fit.simulate(200, random_seed=1).mean() == pytest.approx(data.y.mean(), rel=0.03)


def test_hurdle_mean_accounts_for_truncation():
    fit = fit_model("y ~ x", simulate_data("poisson").eval("y = y // 5"), "hurdle_poisson", "mle")
    mean, mu, zero = (fit.predict(kind=kind).estimate for kind in ("mean", "mu", "zero"))
    np.testing.assert_allclose(mean, (1 - zero) * mu / stats.poisson.sf(0, mu))


@pytest.mark.parametrize("family", REPRESENTATIVE_FAMILIES[1:])
@parametrize_methods
def test_fit_is_invariant_to_exposure_unit(family, method):
    data = simulate_data(family)
    frames = [data, data.assign(n=data.n * 86400)]
    days, seconds = (fit_model("y ~ x", frame, family, method, exposure="n") for frame in frames)
    assert_intervals_close(days.summary().loc["main", "x"], seconds.summary().loc["main", "x"])
    assert_intervals_close(days.predict(frames[0][:5]), seconds.predict(frames[1][:5]))
    doubled = days.predict(data.assign(n=2 * data.n), "mu")
    np.testing.assert_allclose(doubled, 2 * days.predict(kind="mu"))
    with pytest.raises(bc.DataError, match="'n' must be above 0"):
        days.predict(data.assign(n=0))


@parametrize_representative_families
@pytest.mark.parametrize(
    ("terms", "recoded", "scale"),
    [
        ("x", "I(x * 1e6)", 1e6),
        ("dummy", "I(dummy + 1)", 1),
        ("year * dummy", "I(year - 2010) * dummy", 1),
        ("year + I(year^2)", "I(year - 2010) + I((year - 2010)^2)", 1),
    ],
)
def test_posterior_is_equivariant_to_affine_transforms(family, terms, recoded, scale):
    data = simulate_data(family).assign(year=lambda d: 2003 + d.n, dummy=lambda d: 1 * (d.g == "a"))
    first, second = (
        fit_model(f"y ~ {x}", data, family, "posterior").summary().loc["main"].iloc[-1]
        for x in (terms, recoded)
    )
    assert_intervals_close(first, second, scale)


def test_rare_indicator_has_default_indicator_prior():
    data = simulate_data("poisson").assign(rare=np.arange(200) == 0)
    slope = bc.Model("y ~ rare", data, "poisson").sample_prior(20_000, 1).summary(0.8).iloc[1]
    assert slope.upper == pytest.approx(stats.t.ppf(0.9, 4, 0, 2.5), rel=0.05)


@pytest.mark.parametrize("family", COUNT_FAMILIES)
def test_prior_simulation_does_not_overflow(family):
    data = simulate_data(family, row_count=30).assign(x=lambda d: d.x**3 * 1e6)
    model = bc.Model("y ~ x", data, family, priors={"x": bc.Prior("Normal", sigma=1e-4)})
    with pytest.warns(bc.DataWarning, match="% of the simulated means were capped"):
        y = model.sample_prior(50, random_seed=1).simulate(50, random_seed=1)
    assert y.min() >= FAMILIES[family].min_count


def test_hurdle_means_increase_with_exposure():
    data = reference.load_dataset("datacar")
    fit = fit_model("numclaims ~ veh_value", data, "hurdle_poisson", "mle", exposure="exposure")
    mean = fit.predict().estimate
    assert mean[data.exposure <= 0.1].mean() == pytest.approx(0.01436, abs=1e-5)
    assert mean[data.exposure > 0.9].mean() == pytest.approx(0.12891, abs=1e-5)


@parametrize_representative_families
@parametrize_methods
def test_prediction_handles_subset_missing_and_invalid_newdata(family, method):
    data = simulate_data(family)
    fit = fit_model("y ~ g + x", data, family, method)
    for predict in (fit.predict, lambda new: fit.predict_pmf(new, [0, 1])):
        expected = predict(data[:9])
        for rows in ([4], [8, 2, 2, 5], []):  # one row; one level and a repeated index; no row
            pd.testing.assert_frame_equal(
                predict(data.loc[rows, ["x", "n", "g"]]), expected.loc[rows]
            )
        reordered = data[:9].assign(g=lambda d: pd.Categorical(d.g, ["z", "c", "b", "a"]))
        pd.testing.assert_frame_equal(predict(reordered), expected)
        incomplete = data[:9].copy()
        incomplete.loc[1, "x"], incomplete.loc[3, "g"], expected.loc[[1, 3]] = np.nan, None, np.nan
        pd.testing.assert_frame_equal(predict(incomplete), expected)
    for predict in (fit.predict, fit.predict_pmf, lambda new: fit.simulate(1, new)):
        for column, value, expected_text in [
            ("g", "d", "'d'"),
            ("g", 1, "'1'"),
            ("x", "low", "'low'"),
        ]:
            with pytest.raises(bc.DataError, match=f"'{column}'.*{expected_text} in row 0"):
                predict(data.assign(**{column: value}))


@pytest.mark.parametrize(
    "term",
    ["scale(x)", "center(x)", "poly(x, 2)", "I(scale(x)^2)", "scale(x):g", "offset(scale(x))"]
    + [f"{spline}(x, df=4)" for spline in ("bs", "ns", "cr", "cc")],
)
def test_stateful_transforms_reuse_training_state(term):
    data = simulate_data("poisson")
    fit = fit_model(
        f"y ~ {term} | {term.replace('offset(', 'offset(-')}", data, "hurdle_poisson", "mle"
    )
    for rows in ([3], [9, 4, 7]):
        pd.testing.assert_frame_equal(fit.predict(data.loc[rows]), fit.predict().loc[rows])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1,5", "2,5", "3"], r"looks like numbers \('1,5' in row 0\). Convert it"),
        (["1.5", "n/a", "3"], r"looks like numbers \('n/a' in row 1\). Convert it"),
        ([1.5, "n/a", 3], r"looks like numbers \('n/a' in row 1\). Convert it"),
        (["Men", "men ", "Women"], "'Men', 'men '. Make the spelling agree"),
    ],
)
@pytest.mark.parametrize("formula", ["y ~ g | 1", "y ~ 1 | g", "y ~ x:g", "y ~ ."])
def test_malformed_text_raises_data_error(formula, values, message):
    with pytest.raises(bc.DataError, match=f"'g'.*{message}"):
        bc.Model(formula, SEPARATED.assign(g=values * 2), "hurdle_poisson")


@pytest.mark.parametrize(
    "name",
    [
        "main",
        "zero",
        "theta",
        "lambda",
        "C",
        "log",
        "Sepal.Length",
        "âge",
        "my column",
        "draw",
        "v0",
    ],
)
def test_reserved_and_non_identifier_column_names_work_in_every_role(name):
    data, family = simulate_data("poisson"), "hurdle_negbinomial"
    expected = fit_model("y ~ x + I(x^2)", data, family, "mle", exposure="n").summary()
    for column in "yxn":
        formula_names = dict(zip("yx", "yx", strict=True)) | {
            column: f"`{name}`" if " " in name else name
        }
        model = bc.Model(
            "{y} ~ {x} + I({x}^2)".format(**formula_names),
            data.rename(columns={column: name}),
            family,
            exposure=name if column == "n" else "n",
        )
        np.testing.assert_allclose(model.fit("mle").summary(), expected)
        if column == "y":
            (observed,) = model.to_pymc().observed_RVs
            assert observed.name in (name, f"{name}_observed")
            assert observed.name in model.sample_prior(10, 1).to_arviz()["observed_data"]


@parametrize_methods
@pytest.mark.parametrize("labels", [range(200), [0] * 200], ids=["distinct", "repeated"])
def test_comparing_fits_with_different_missing_rows_raises(method, labels):
    data = simulate_data("poisson").assign(u=lambda d: d.x, v=lambda d: d.x)
    data.loc[[0, 1], "y"] = 2  # so that the responses that remain are the same in both
    data.loc[0, "u"] = data.loc[1, "v"] = np.nan
    with pytest.warns(bc.DataWarning, match="Dropped 1"):
        fits = {
            x: fit_model(f"y ~ {x}", data.set_axis(labels), "negbinomial", method) for x in "uv"
        }
    with pytest.raises(bc.ArgumentError, match="different rows"):
        bc.checks.compare(fits)


@pytest.mark.parametrize(
    "code",
    ["__import__('pathlib').Path({!r}).touch()", "open({!r}, 'w')", "np.savetxt({!r}, x)"],
)
@pytest.mark.parametrize("template", ["y ~ {}", "y ~ x | I(x + {})", "y ~ C(x, base={})", "{} ~ x"])
def test_formula_does_not_execute_code(tmp_path, code, template):
    with pytest.raises(bc.FormulaError):
        bc.Model(template.format(code.format(str(tmp_path / "ran"))), SEPARATED, "hurdle_poisson")
    assert not list(tmp_path.iterdir())


def test_html_in_names_is_escaped():
    data = (
        simulate_data("poisson")
        .replace({"a": "0 & none", "b": "<script>", "c": "=1+1"})
        .rename(columns={"y": "<i>"})
    )
    data.loc[data.g == "<script>", "<i>"] = 0
    with pytest.warns(bc.BoundaryWarning):
        fit = fit_model("`<i>` ~ g", data, "poisson", "mle")
    assert "g[T.=1+1]" in fit.coef()
    assert "&lt;script&gt;" in fit._repr_html_()
    assert not any(tag in fit._repr_html_() for tag in ("<script>", "<i>"))
