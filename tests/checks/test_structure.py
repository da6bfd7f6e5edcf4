"""The checks of structure: their statistics, their suggestions and their input."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy import special

import bayescount as bc
from bayescount.checks import (
    check_autocorrelation,
    check_clustering,
    check_linearity,
    check_spatial_correlation,
    compute_correlogram,
)
from bayescount.families import FAMILIES
from tests import reference

pytestmark = pytest.mark.filterwarnings("ignore::bayescount.BoundaryWarning")
CHAIN_GRAPH = {area: [area + 1] for area in range(40)}  # area 40 has no rows


def simulate_data(compute_eta=lambda data: 0.3 * data.x, seed=0):
    rng, index = np.random.default_rng(seed), np.arange(400)
    data = pd.DataFrame({"x": rng.normal(size=400), "z": rng.uniform(1, 9, 400), "t": index})
    data = data.assign(g=index // 10, f=rng.choice(["a", "b"], 400), n=8)
    return data.assign(y=rng.poisson(np.exp(1 + compute_eta(data))))


def fit_mle(formula, data, family="poisson", **options):
    return bc.Model(formula, data, family, **options).fit("mle")


def compute_autocorrelation(values, lag):
    centered = values - values.mean()
    return np.mean(centered[lag:] * centered[:-lag]) / centered.var()


@pytest.mark.parametrize("method", ["mle", "posterior"])
def test_seatbelts_fails_autocorrelation(method):
    data = reference.load_dataset("seatbelts")
    formula = "DriversKilled ~ law + PetrolPrice + C(month)"
    fit = bc.Model(formula, data, "negbinomial").fit(method, random_seed=1)
    check = check_autocorrelation(fit, "t", random_seed=1)
    pearson = fit.residuals("pearson").to_numpy()
    assert check.observed == pytest.approx(compute_autocorrelation(pearson, 1), abs=0.02)
    assert check.p_value < 1e-4
    assert check.suggested_formula == f"{formula} + ar1(t)"
    row = bc.checks.run(fit, random_seed=1).loc["autocorrelation"]
    assert (row["passed"], row["suggested_term"]) == (False, "ar1(t)")


def test_scotland_fails_spatial_correlation_only_on_its_own_graph():
    data, edges = map(reference.load_dataset, ("scotland", "scotland_edges"))
    fit = fit_mle("cases ~ aff", data, "negbinomial", exposure="expected")
    check = check_spatial_correlation(fit, "area", edges, random_seed=1)
    assert check.p_value < 0.001
    assert check.suggested_formula == "cases ~ aff + bym2(area)"
    labels = dict(zip(data.area, np.random.default_rng(0).permutation(data.area), strict=True))
    assert check_spatial_correlation(fit, "area", edges.map(labels.get), random_seed=1).passed


def test_correlogram_matches_the_sample_autocorrelation():
    data = simulate_data(lambda data: 0.3 * np.sin(data.t / 3))
    data["y"] = (data.y > 2) * 1
    table = compute_correlogram(fit_mle("y ~ 1", data, "binomial"), max_lag=12, random_seed=1)
    expected = [compute_autocorrelation(data.y.to_numpy(), lag) for lag in range(1, 13)]
    np.testing.assert_allclose(table.observed, expected, atol=1e-6)
    np.testing.assert_allclose(table.upper, 1.96 / np.sqrt(400), atol=0.01)


def test_correlogram_counts_absent_months_and_keeps_series_apart():
    months = pd.date_range("2000-01-01", periods=60, freq="MS")
    data = pd.DataFrame({"date": np.tile(months, 2), "site": np.repeat(["a", "b"], 60)})
    data["y"] = np.r_[np.tile([1, 0, 0, 1], 15), np.tile([0, 1, 1, 0], 15)]
    fit = fit_mle("y ~ 1", data.sample(100, random_state=0), "binomial")
    table = compute_correlogram(fit, "date", "site", max_lag=4, random_seed=1)
    np.testing.assert_allclose(table.observed[[2, 4]], [-1, 1], atol=0.02)
    assert check_autocorrelation(fit, "date", "site", random_seed=1).observed == table.observed[1]


def test_cluster_correlation_matches_the_intraclass_correlation():
    data = simulate_data(lambda data: 0.5 * np.sin(7.0 * data.g))
    data["y"] = (data.y > 2) * 1
    residuals = (data.y - data.y.mean()).to_numpy().reshape(40, 10)
    squares = (residuals**2).sum()
    expected = ((residuals.sum(axis=1) ** 2).sum() - squares) / (9 * squares)
    check = check_clustering(fit_mle("y ~ 1", data, "binomial"), "g", random_seed=1)
    assert check.observed == pytest.approx(expected, abs=1e-5)
    assert check.suggested_formula == "y ~ (1 | g)"


@pytest.mark.parametrize("formula", ["y ~ x + (1 | g)", "y ~ x + C(g)"])
def test_fitted_levels_pass_clustering_by_construction(formula):
    fit = fit_mle(formula, simulate_data(lambda data: 0.5 * np.sin(7.0 * data.g)))
    assert check_clustering(fit, "g", random_seed=1).passed is None
    assert check_autocorrelation(fit, random_seed=1).passed is True


def test_frequencies_equal_repeated_rows():
    data = simulate_data(lambda data: 0.1 * np.sin(7.0 * data.g)).assign(x=lambda d: d.x.round())
    data["y"] = (data.y > 2) * 1
    table = data.groupby(["x", "g", "y"]).size().rename("count").reset_index()
    fits = (
        fit_mle("y ~ x", data, "binomial"),
        fit_mle("y ~ x", table, "binomial", frequency="count"),
    )
    for run_check in (
        lambda fit: check_linearity(fit, random_seed=1),
        lambda fit: check_clustering(fit, "g", random_seed=1),
        lambda fit: check_autocorrelation(fit, "g", random_seed=1),
    ):
        expanded, collapsed = map(run_check, fits)
        assert collapsed.observed == pytest.approx(expanded.observed, abs=0.01)
        assert collapsed.p_value == pytest.approx(expanded.p_value, abs=0.06)
    assert "autocorrelation" not in bc.checks.run(fits[1], random_seed=1).index


@pytest.mark.parametrize("family", [x for x, y in FAMILIES.items() if not y.full_likelihood_family])
def test_every_family_finds_a_curve(family):
    data = simulate_data(lambda data: 0.8 * np.sin(data.z)).assign(y=lambda d: d.y.clip(0, 8))
    data = data[data.y >= FAMILIES[family].min_count]
    fit = fit_mle("y ~ z", data, family, trials="n" if FAMILIES[family].has_trials else None)
    table = bc.checks.run(fit, n=200, random_seed=1)
    assert table.p_value["linearity"] < 1e-4
    assert table.suggested_term["linearity"] == "s(z)"
    assert table.p_value["autocorrelation"] > 0.01
    assert check_clustering(fit, "g", random_seed=1).p_value > 0.005
    assert check_spatial_correlation(fit, "g", CHAIN_GRAPH, random_seed=1).p_value > 0.005


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("x + z + f", "x + s(z) + f"),
        ("log(z) + x", "s(log(z)) + x"),
        ("z + I(z^2) + (1 | g)", "s(z) + (1 | g)"),
        ("z * f", "z * f + s(z)"),
    ],
)
def test_smooth_replaces_the_terms_of_its_number(terms, expected):
    fit = fit_mle(f"y ~ {terms}", simulate_data(lambda data: 0.8 * np.sin(data.z)))
    check = check_linearity(fit, random_seed=1)
    assert check.suggested_formula == f"y ~ {expected}"
    assert check.suggested_formula in check.message


@pytest.mark.parametrize(
    ("formula", "family", "expected"),
    [
        ("y ~ x | z", "hurdle_poisson", "y ~ x | s(z)"),
        ("y ~ x + z", "zero_inflated_poisson", "y ~ x + z | x + s(z)"),
    ],
)
def test_curve_in_zero_part_is_suggested_there(formula, family, expected):
    data = simulate_data(lambda data: 1 + 0.3 * data.x)
    data["y"] *= np.random.default_rng(1).random(400) < special.expit(2 * np.sin(data.z))
    assert check_linearity(fit_mle(formula, data, family)).suggested_formula == expected


def test_outlier_in_a_number_fails_linearity():
    data = simulate_data()
    data.loc[0, "x"] = 1e6
    assert check_linearity(fit_mle("y ~ x", data), random_seed=1).passed is False


def test_number_with_a_spline_is_skipped():
    fit = fit_mle("y ~ ns(z, 2)", simulate_data(lambda data: np.sin(2 * data.z)))
    assert check_linearity(fit, random_seed=1).passed is None


def test_column_comes_from_data_argument():
    data = simulate_data(lambda data: np.sin(data.z))
    fit = fit_mle("y ~ x", data[["y", "x"]])
    assert check_linearity(fit, "z", data=data, random_seed=1).suggested_formula == "y ~ x + s(z)"


@pytest.mark.parametrize("keys", [["y"], ["f", "y"], ["g", "y"]])
def test_rows_sorted_by_response_have_no_check_of_order(keys):
    data = simulate_data().sort_values(keys)
    fit = fit_mle("y ~ x + f", data)
    assert "autocorrelation" not in bc.checks.run(fit, random_seed=1).index
    assert check_autocorrelation(fit, random_seed=1).passed is None
    assert check_autocorrelation(fit, "t", random_seed=1).passed is True


def test_binary_rows_sorted_within_a_factor_have_no_check_of_order():
    data = simulate_data().assign(y=lambda data: data.y > 2).sort_values(["f", "y"])
    table = bc.checks.run(fit_mle("y ~ x + f", data, "binomial"), random_seed=1)
    assert "autocorrelation" not in table.index
    assert table.passed["linearity"] is True


def test_rows_sorted_by_a_predictor_name_it():
    data = simulate_data(lambda data: np.sin(data.z)).sort_values("z")
    check = check_autocorrelation(fit_mle("y ~ z", data), random_seed=1)
    assert "sorted by 'z'" in check.message
    assert check.suggested_formula is None


def test_negative_binomial_at_its_boundary_fails_underdispersion():
    data = pd.DataFrame({"y": np.random.default_rng(1).binomial(6, 0.6, 200)})
    for method in ("mle", "posterior"):
        fit = bc.Model("y ~ 1", data, "negbinomial").fit(method, random_seed=1)
        assert bc.checks.dispersion(fit, random_seed=1).message.startswith("Underdispersion")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: check_linearity(fit, "f"), "at least 3 distinct"),
        (lambda fit: check_linearity(fit, "w"), "no column 'w'"),
        (lambda fit: check_linearity(fit, "gaps"), "missing values, first in row 0"),
        (lambda fit: check_autocorrelation(fit, "f"), "holds labels"),
        (lambda fit: check_clustering(fit, "t"), "several observations"),
        (lambda fit: check_clustering(fit, ["g"]), "name of a column"),
        (lambda fit: check_spatial_correlation(fit, "g", {0: [1]}), "not in its graph"),
        (lambda fit: compute_correlogram(fit, max_lag=0), "max_lag"),
        (
            lambda _: check_linearity(fit_mle("y ~ x", simulate_data(), "quasipoisson")),
            "distribution",
        ),
        (
            lambda _: check_linearity(bc.Model("y ~ x", simulate_data(), "poisson").sample_prior()),
            "prior",
        ),
    ],
)
def test_invalid_input_raises_error(call, message):
    data = simulate_data().assign(gaps=lambda data: data.x.shift())
    with pytest.raises((bc.ArgumentError, bc.DataError), match=message):
        call(fit_mle("y ~ x", data))


@pytest.mark.parametrize(
    ("run_check", "effect"),
    [
        (check_linearity, lambda data: 0.8 * np.sin(data.z)),
        (
            functools.partial(check_autocorrelation, time="g"),
            lambda data: 0.5 * np.sin(data.g / 2),
        ),
        (
            functools.partial(check_spatial_correlation, column="g", graph=CHAIN_GRAPH),
            lambda data: 0.3 * np.random.default_rng(1).normal(size=40).cumsum()[data.g],
        ),
    ],
    ids=["smooth", "series", "areas"],
)
def test_suggested_formula_fits_and_is_not_suggested_again(run_check, effect):
    data = simulate_data(effect)
    formula = run_check(fit_mle("y ~ z", data), random_seed=1).suggested_formula
    fit = fit_mle(formula, data, graphs={"g": CHAIN_GRAPH} if "bym2" in formula else None)
    assert run_check(fit, random_seed=1).suggested_formula is None
    assert not bc.checks.run(fit, random_seed=1).passed.eq(False).any()


def test_number_with_a_smooth_is_skipped_and_another_is_tested():
    data = simulate_data(lambda data: 0.8 * np.sin(data.z) - 0.3 * data.x**2)
    fit = fit_mle("y ~ s(z) + x", data)
    assert check_linearity(fit, "z", random_seed=1).passed is None
    assert check_linearity(fit, random_seed=1).suggested_formula == "y ~ s(z) + s(x)"


@pytest.mark.parametrize("term", ["rw(g)", "rw(g, order=2)", "icar(g)", "te(g, x)", "ar1(g, by=f)"])
def test_latent_term_leaves_no_structure(term):
    data = simulate_data(lambda data: 0.5 * np.sin(data.g / 8))
    fit = fit_mle(f"y ~ z + {term}", data, graphs={"g": CHAIN_GRAPH} if "icar" in term else None)
    assert check_autocorrelation(fit, random_seed=1).p_value > 0.01
    assert check_linearity(fit, random_seed=1).p_value > 0.01
    assert check_autocorrelation(fit_mle("y ~ z", data), random_seed=1).p_value < 1e-6
