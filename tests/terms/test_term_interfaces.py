"""Smooths, series and areas work in every family, method, export and classical test."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayescount as bc
from bayescount import classical
from tests.terms import dense_terms as dense
from tests.terms.dense_terms import build_model, simulate_data

pytestmark = pytest.mark.filterwarnings("ignore::bayescount.BoundaryWarning")
TERMS = ["s(x, by=f)", "te(x, z, k=3)", "ar1(t, by=g)", "rw(t, order=2)", "bym2(area)"]
ALL_TERMS = "y ~ z + s(x, k=5) + ar1(t) + bym2(area) + (1 | g)"


def fit_mle(*arguments, **options):
    return build_model(*arguments, **options).fit("mle")


def simulate_zeros():
    data = simulate_data()
    is_zero = np.random.default_rng(4).random(len(data)) < special.expit(np.sin(data["t"] / 3) - 1)
    return data.assign(y=data["y"].mask(is_zero, 0))


@pytest.mark.parametrize("term", TERMS)
def test_frequencies_equal_repeated_rows_and_missing_rows_are_dropped(term):
    data = simulate_data(90).assign(count=np.arange(90) % 4, hours=2.0)
    expected = fit_mle(f"y ~ {term}", data=data.loc[data.index.repeat(data["count"])])
    incomplete = data.head(3).assign(
        x=[np.nan, 50, 50], t=[np.nan, 30, 30], area=None, y=[1, None, None]
    )
    with pytest.warns(bc.DataWarning, match="3 of 93"):
        actual = fit_mle(
            f"y ~ {term}", data=pd.concat([incomplete, data]), frequency="count", exposure="hours"
        )
    assert actual.loglik == pytest.approx(expected.loglik, abs=1e-5)
    rows = data[data["count"] > 0]
    np.testing.assert_allclose(actual.predict(rows), expected.predict(rows), rtol=2e-3)
    assert actual.predict(incomplete.head(1)).isna().all(axis=None)


@pytest.mark.parametrize("term", ["s(x, period=4)", "icar(area)", "ar1(t, by=g)", "rw(t, order=2)"])
def test_hurdle_is_a_binomial_and_a_truncated_model(term):
    data = simulate_zeros()
    data.loc[np.r_[:3, 51:54], "y"] = 2  # so that the series span the same times in both parts
    hurdle = fit_mle(f"y ~ {term}", "hurdle_poisson", data)
    zero = fit_mle(f"I(y == 0) ~ {term}", "binomial", data)
    positive = fit_mle(f"y ~ {term}", "truncated_poisson", data[data["y"] > 0])
    np.testing.assert_allclose(hurdle.predict(kind="zero"), zero.predict(), atol=1e-3)
    if not term.startswith("s("):  # a smooth sums to 0 over its own model's rows
        assert hurdle.loglik == pytest.approx(zero.loglik + positive.loglik, abs=1e-4)


@pytest.mark.parametrize(
    "family",
    ["binomial", "betabinomial", "negbinomial1", "genpoisson", "zero_inflated_poisson"],
)
def test_families_recover_the_slope_and_simulate_their_pmf(family):
    data = simulate_zeros() if "zero" in family else simulate_data()
    options = {"trials": "n"} if family in ("binomial", "betabinomial") else {}
    formula = "y ~ z + s(x, k=5) + ar1(t) + icar(area)" + " | 1" * ("zero" in family)
    fit = fit_mle(formula, family, data.assign(n=100), **options)
    assert (
        fit.summary().loc[("main", "z"), "lower"] < 0.3 < fit.summary().loc[("main", "z"), "upper"]
    )
    assert stats.kstest(fit.residuals(random_seed=1), "norm").pvalue > 0.01
    new = data.head(1).assign(t=25, n=100)
    pmf, responses = fit.predict_pmf(new, range(101)).iloc[0], fit.simulate(4000, new, 1)
    assert pmf.sum() == pytest.approx(1, abs=2e-3)
    assert pmf @ pmf.index == pytest.approx(responses.mean(), rel=0.08)


def test_default_zero_parts():
    def list_zero_parameters(family):
        model = build_model("y ~ z + s(x) + ar1(t) + (1 | g)", family, simulate_zeros())
        return [x for x in model.sample_prior(10).coef("group").index if x.startswith("zero")]

    assert list_zero_parameters("zero_inflated_poisson") == ["zero: sd(s(x))"]
    assert len(list_zero_parameters("hurdle_poisson")) == 4


def test_map_follows_the_priors_and_main_spares_the_line_of_a_smooth():
    data, narrow = simulate_data(), bc.Prior("Normal", mu=0, sigma=1e-4)
    data["y"] = np.random.default_rng(0).poisson(np.exp(data["x"]))
    priors = {"main": narrow, "sd(s(x))": bc.Prior("HalfNormal", sigma=1e-4)}
    fit = build_model("y ~ z + s(x)", data=data, priors=priors).fit("map")
    expected = fit_mle("y ~ x", data=data)
    np.testing.assert_allclose(fit.predict(), expected.predict(), rtol=0.01)


@pytest.mark.parametrize("method", ["mle", "prior"])
def test_saved_and_pickled_fits_predict_the_same(method, tmp_path):
    data = simulate_data()
    dates = pd.date_range("2021-03-01", periods=30, freq="W", tz="Europe/London")
    formula = "y ~ te(x, z, k=c(3, 4)) + rw(day) + rw(day, by=g) + bym2(area) + s(t, period=6)"
    model = build_model(formula, data=data.assign(day=dates[data["t"]]))
    fit = model.fit(method) if method == "mle" else model.sample_prior(20, 1)
    new = data.head(2).assign(day=dates[-2:], area=["E", "I"])
    fit.save(tmp_path / "fit.nc")
    for copy in (bc.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_frame_equal(copy.predict(new), fit.predict(new))
        pd.testing.assert_frame_equal(copy.group_effects(), fit.group_effects())
        assert repr(copy) == repr(fit)


def test_loaded_fit_refits_with_its_graph(tmp_path):
    (fit := fit_mle("y ~ z + icar(area)")).save(tmp_path / "fit.nc")
    table = classical.drop1(bc.load(tmp_path / "fit.nc"))
    pd.testing.assert_frame_equal(table, classical.drop1(fit))


@pytest.mark.slow
@pytest.mark.parametrize(
    "formula", ["y ~ f + s(x, by=f) + te(t, z, k=3) + bym2(area)", "y ~ 0 + ar1(t) + rw(t, by=g)"]
)
def test_pymc_model_has_the_same_density_and_draws_round_trip(formula):
    import pymc as pm
    import xarray as xr

    model = build_model(formula, priors={"group": bc.Prior("HalfNormal", sigma=0.3)})
    prior = model.sample_prior(10, random_seed=1)
    groups = {name: x.to_dataset() for name, x in prior.to_arviz(log_likelihood=True).items()}
    groups["posterior"] = groups.pop("prior")
    tree, pymc_model = xr.DataTree.from_dict(groups), model.to_pymc()
    options = {"model": pymc_model, "extend_inferencedata": False, "progressbar": False}
    options["compile_kwargs"] = {"mode": "FAST_COMPILE"}
    actual = pm.compute_log_likelihood(tree, **options)["y"]
    np.testing.assert_allclose(actual, tree["log_likelihood"]["y"], rtol=1e-6)

    # With the free directions at 0, the scores' density is normal on the constrained subspace.
    draws, data = tree["posterior"].isel(chain=0), simulate_data()
    if "ar1" in formula:
        name, rows = "main_ar1(t)_score", pd.DataFrame({"t": np.arange(20)})
        kernels = [dense.compute_ar1_kernel(data, rows, 1, x) for x in draws["group"][:, 1].values]
        constraint_count = 0
    else:
        assert draws["main_term"].values.tolist() == ["Intercept", "f[T.b]"]
        name, rows, constraint_count = (
            "main_bym2(area)_score",
            pd.DataFrame({"area": dense.AREAS}),
            2,
        )
        spatial = np.kron(np.diag([1, 0]), dense.compute_area_kernel(data, rows, 1))
        independent = np.kron(np.diag([0, 1]), np.eye(9))
        kernels = [x * spatial + (1 - x) * independent for x in draws["group"][:, -1].values]
    expected = [
        stats.multivariate_normal.logpdf(x[:, 0], cov=kernel, allow_singular=True)
        for x, kernel in zip(draws[name].values, kernels, strict=True)
    ]
    actual = pm.stats.compute_log_prior(tree, var_names=[name], **options)[name][0]
    np.testing.assert_allclose(
        actual - constraint_count * stats.norm.logpdf(0), expected, atol=1e-4
    )

    with pytest.warns(bc.ConvergenceWarning):
        copy = model.with_draws(tree)
    np.testing.assert_allclose(copy.predict(kind="link"), prior.predict(kind="link"), atol=1e-9)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayescount.ConvergenceWarning")
def test_posterior_agrees_with_the_mode_and_hides_the_line(tmp_path):
    model = build_model(ALL_TERMS)
    fit, mode = model.fit(sampler="latent", draws=250, random_seed=1), model.fit("map")
    actual, expected = fit.predict(kind="link"), mode.predict(kind="link")
    widths = expected["upper"] - expected["lower"]
    assert ((actual - expected).abs().max(axis="columns") < 0.3 * widths).all()
    assert bc.checks.prior_sensitivity(fit).index.equals(fit.summary().index)
    assert fit.influence()["pareto_k"].median() < 0.7
    effects = fit.group_effects().groupby("factor").size()
    assert effects.to_dict() == {"ar1(t)": 20, "bym2(area)": 9, "g": 3}
    fit.save(tmp_path / "fit.nc")
    assert repr(bc.load(tmp_path / "fit.nc")) == repr(fit)


def test_printouts():
    model = build_model(ALL_TERMS)
    fit = model.fit("mle")
    model_text, fit_text = (" ".join(repr(x).split()) for x in (model, fit))
    assert "= Intercept + z + (1 | g) + s(x, k=5) + ar1(t) + bym2(area)" in model_text
    assert "mixing(bym2(area)) ~ Uniform(lower=0, upper=1)" in model_text
    assert "20 steps of 1; bym2(area) has 9 areas, in 2 components and 1 island" in fit_text
    assert "edf max_df s(x) 3." in fit_text
    assert "max_df" in fit._repr_html_()
    assert "center(" not in model_text + fit_text


def test_tables_of_terms_test_smooths_at_a_boundary():
    null, small, large = (fit_mle(f"y ~ {x} + (1 | g)") for x in ("1", "z", "z + s(x)"))
    statistic = 2 * (large.loglik - small.loglik)
    expected = [2, statistic, stats.chi2.sf(statistic, [1, 2]).mean()]
    test = classical.lr_test(small, large)
    np.testing.assert_allclose([test.df, test.statistic, test.p_value], expected)
    np.testing.assert_allclose(classical.anova(large).loc["s(x)"], expected, rtol=1e-4)
    np.testing.assert_allclose(
        classical.drop1(large).loc["s(x)"], [*expected, small.aic], rtol=1e-4
    )
    assert classical.lr_test(large).df == 3
    assert classical.pseudo_r2(large)["mcfadden"] == pytest.approx(1 - large.loglik / null.loglik)


def test_step_drops_a_smooth_of_noise_and_keeps_the_series():
    data = simulate_data()
    data["noise"] = np.random.default_rng(1).normal(size=len(data))
    fit = fit_mle("y ~ z + s(x, k=5) + s(noise, k=4) + ar1(t)", "negbinomial", data)
    assert classical.step(fit, "~ .^2").formula == "y ~ z + s(x, k=5) + ar1(t)"


def test_null_of_a_grouped_model_without_an_intercept_has_the_groups_alone():
    fit, data = fit_mle("y ~ 0 + f + (1 | g)"), simulate_data()
    same_group = (data["g"].to_numpy() == data[["g"]].to_numpy()) * 1.0
    sd = fit_mle("y ~ 0 + (1 | g)").coef("group").item()
    null = dense.compute_laplace(data["y"].to_numpy(), np.zeros(len(data)), sd**2 * same_group)[0]
    test = classical.lr_test(fit)
    assert (test.df, test.statistic) == pytest.approx((2, 2 * (fit.loglik - null)))
    assert classical.pseudo_r2(fit)["mcfadden"] == pytest.approx(1 - fit.loglik / null)


@pytest.mark.parametrize(
    ("small", "large"),
    [("rw(t)", "rw(t, order=2)"), ("ar1(t)", "z + ar1(t, by=g)"), ("s(x, k=4)", "z + s(x, k=6)")],
)
def test_terms_with_the_same_name_and_other_options_are_not_nested(small, large):
    with pytest.raises(bc.ArgumentError, match="not nested.*with these options"):
        classical.lr_test(fit_mle(f"y ~ {small}"), fit_mle(f"y ~ {large}"))


def test_added_series_has_a_caveat_and_a_renamed_term_is_nested():
    test = classical.lr_test(fit_mle("y ~ ar1(t, by=g)"), fit_mle("y ~ ar1(t) + ar1(t, by=g)"))
    assert test.df == 2
    assert "'rho(ar1(t))' is unidentified" in test.caveat


@pytest.mark.parametrize(("term", "name"), [("ar1(t)", "rho(ar1(t))"), ("ar1(t)", "sd(ar1(t))")])
def test_profile_limits_have_the_critical_likelihood_ratio(term, name):
    fit = fit_mle(formula := f"y ~ s(x, k=4) + {term}")
    limit = classical.profile_intervals(fit, terms=name)["lower"].item()
    priors = {"Intercept": bc.Prior("Flat"), "center(x)": bc.Prior("Flat")}
    priors |= {
        "group": bc.Prior("HalfFlat"),
        name: bc.Prior("Uniform", lower=limit - 1e-6, upper=limit),
    }
    restricted = build_model(formula, priors=priors).fit("map")._estimate.optimum.loglik
    assert 2 * (fit.loglik - restricted) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=0.02)


def test_profile_of_rho_spans_its_range_without_a_series():
    data = simulate_data().assign(y=np.tile([2, 3, 4], 50))
    table = classical.profile_intervals(fit_mle("y ~ ar1(t)", data=data), terms="rho(ar1(t))")
    assert table[["lower", "upper"]].to_numpy().tolist() == [[-1, 1]]


def test_profiles_are_indexed_as_the_summary():
    fit = fit_mle("y ~ s(x, k=4)")
    assert classical.profile_intervals(fit).index.equals(fit.summary().index)
    with pytest.raises(bc.ArgumentError, match=r"effects of s\(x, k=4\) tie the rows"):
        fit.influence()
