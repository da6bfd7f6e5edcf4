"""Plots of smooths, series, correlograms and maps, and the other plots on fits with those terms."""

import functools
import io
import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.collections import PolyCollection

import bayescount as bc
from bayescount import plots

pytestmark = pytest.mark.filterwarnings("ignore::bayescount.BoundaryWarning")

SEATBELTS = bc.datasets.load("seatbelts")
GRAPH = {index: [index + 1] for index in range(6)}  # area 6 has no rows


def build_square(left, bottom=0.0, size=1.0):
    return [(left + x * size, bottom + y * size) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))]


SQUARES = {index: {"type": "Polygon", "coordinates": [build_square(index)]} for index in range(7)}


def simulate_panel():
    rng = np.random.default_rng(3)
    t, area = np.tile(np.arange(30), 6), np.repeat(np.arange(6), 30)
    x, z, exposure = rng.uniform(0, 6, 180), rng.uniform(1, 2, 180), rng.uniform(1, 3, 180)
    y = rng.poisson(exposure * np.exp(np.sin(x) + np.sin(t / 3) / 2 + area / 4))
    columns = {"y": y, "x": x, "z": z, "t": t, "area": area, "exposure": exposure}
    return pd.DataFrame(columns | {"f": rng.choice(["$a_$", "b"], 180)})


PANEL = simulate_panel()


@functools.cache
def fit_panel(terms, method="mle", family="poisson", dispersion=None):
    options = {"exposure": "exposure", "graphs": {"area": GRAPH}, "dispersion": dispersion}
    model = bc.Model(f"y ~ {terms}", PANEL, family, **options)
    return model.fit("mle") if method == "mle" else model.fit(draws=500, random_seed=1)


@pytest.fixture(params=["mle", pytest.param("posterior", marks=pytest.mark.slow)])
def full_fit(request):
    with warnings.catch_warnings(action="ignore", category=bc.ConvergenceWarning):  # few draws
        return fit_panel("z + s(x) + ar1(t) + icar(area)", request.param)


def get_curves(ax, linestyle="-"):
    lines = (x for x in ax.lines if x.get_linestyle() == linestyle and x.get_zorder() == 3)
    return [line.get_xydata() for line in lines]


def get_points(ax, index=0):
    return [x.get_xydata() for x in ax.lines if x.get_marker() == "o"][index]


def get_band_limits(ax, index):
    band = [x for x in ax.collections if isinstance(x, PolyCollection)][index]
    x, y = band.get_paths()[0].vertices.T
    return pd.Series(y).groupby(x).agg(["min", "max"]).to_numpy()


def get_legend_texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_smooth_draws_the_table_and_the_working_residuals(full_fit):
    ax = plots.plot_smooth(full_fit, observed="points", ci_prob=0.8)
    table = bc.effects.compute_smooth(full_fit, ci_prob=0.8)
    np.testing.assert_allclose(get_curves(ax)[0], np.c_[table.index, table["estimate"]])
    np.testing.assert_allclose(get_band_limits(ax, 0), table[["lower", "upper"]])
    smooth = bc.effects.compute_smooth(full_fit, values=PANEL["x"])["estimate"].to_numpy()
    expected = smooth + PANEL["y"] / full_fit.predict()["estimate"] - 1
    tolerance = 1e-8 if full_fit.method == "mle" else 0.1  # a median of sums is no sum of medians
    np.testing.assert_allclose(get_points(ax)[:, 1], expected, atol=tolerance)


def test_partial_residuals_of_a_hurdle_use_each_parts_own_rows():
    fit, is_zero = (
        fit_panel("s(x) | s(x) + log(exposure)", family="hurdle_poisson"),
        PANEL["y"] == 0,
    )
    main = get_points(plots.plot_smooth(fit, "s(x)", observed="points"))
    np.testing.assert_allclose(main[:, 0], PANEL["x"][~is_zero])
    ax = plots.plot_smooth(fit, "zero: s(x)", observed="points")
    assert ax.get_ylabel() == "zero: s(x), on the logit scale"
    smooth = bc.effects.compute_smooth(fit, "zero: s(x)", values=PANEL["x"])["estimate"].to_numpy()
    p = fit.predict(kind="zero")["estimate"]
    ratios = (get_points(ax)[:, 1] - smooth) / ((is_zero - p) / (p * (1 - p)))
    np.testing.assert_allclose(ratios, 1, atol=0.12)  # the information is partly simulated


def test_mean_partial_residuals_reveal_a_curve_that_the_basis_misses():
    rng = np.random.default_rng(0)
    x = rng.integers(12, size=6000)
    data = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(2 + 0.2 * np.sin(2 * x)))})
    fit = bc.Model("y ~ s(x, k=3)", data, "poisson").fit("mle")
    truth = 0.2 * np.sin(2 * np.arange(12))
    np.testing.assert_allclose(get_points(plots.plot_smooth(fit))[:, 1], truth, atol=0.05)


def test_cyclic_smooth_covers_one_period_with_its_residuals():
    fit = bc.Model("DriversKilled ~ s(t, period=12)", SEATBELTS, "negbinomial").fit("mle")
    ax = plots.plot_smooth(fit)
    first, *_, last = get_curves(ax)[0]
    np.testing.assert_allclose(last - first, [12, 0], atol=1e-9)
    np.testing.assert_allclose(get_points(ax)[:, 0], np.arange(1, 13))


def test_smooth_by_factor_draws_the_selected_levels_as_literal_text():
    fit = fit_panel("f + s(x, by=f)")
    ax = plots.plot_smooth(fit)
    ax.figure.savefig(io.BytesIO())
    assert get_legend_texts(ax) == ["$a_$", "b", "mean partial residuals"]
    x, y = get_curves(plots.plot_smooth(fit, levels="b"))[0].T
    assert x.max() == PANEL["x"][PANEL["f"] == "b"].max()
    np.testing.assert_allclose(y, bc.effects.compute_smooth(fit, values=x)["estimate"]["b"])


def test_smooth_of_the_dispersion_has_partial_residuals():
    fit = fit_panel("x", family="negbinomial", dispersion="~ s(x)")
    ax = plots.plot_smooth(fit)
    assert ax.get_ylabel() == "dispersion: s(x), on the log scale"
    assert np.isfinite(get_points(ax)).all()


def test_surface_colors_the_value_of_the_tensor_product():
    fit, points = fit_panel("te(x, z)"), [(1.5, 1.3), (3.0, 1.5), (4.7, 1.7)]
    surface = plots.plot_smooth(fit).collections[0]
    values = bc.effects.compute_smooth(fit, values=points)["estimate"]
    for point, value in zip(points, values, strict=True):
        assert surface.get_paths()[np.searchsorted(surface.levels, value) - 1].contains_point(point)


def test_series_draws_the_predictions_of_past_and_future():
    past, future = SEATBELTS[100:180], SEATBELTS[180:]
    fit = bc.Model("DriversKilled ~ law + ar1(date)", past, "poisson").fit("mle")
    ax = plots.plot_series(fit, newdata=future[::-1].astype({"date": str}))
    days = (future["date"] - pd.Timestamp("1970")).dt.days
    np.testing.assert_allclose(
        get_curves(ax, "--")[0], np.c_[days, fit.predict(future)["estimate"]]
    )
    for index, rows in enumerate([past, future]):
        np.testing.assert_allclose(get_points(ax, index)[:, 1], rows["DriversKilled"])
        limits = fit.predict(rows)[["lower", "upper"]]
        np.testing.assert_allclose(get_band_limits(ax, index), limits, rtol=1e-5)
    limits = fit.predict(future, "observation")[["lower", "upper"]]
    np.testing.assert_allclose(get_band_limits(ax, 2), limits, rtol=0.06)


def test_series_averages_the_rows_of_a_time(full_fit):
    ax, totals = plots.plot_series(full_fit), PANEL.groupby("t")[["y", "exposure"]].sum()
    np.testing.assert_allclose(get_points(ax)[:, 1], totals["y"] / totals["exposure"])
    expected = bc.effects.curve(full_fit, "z", values=[1.0], newdata=PANEL[PANEL["t"] == 7])
    future = PANEL[PANEL["t"] >= 7].assign(z=1.0)
    ax = plots.plot_series(full_fit, newdata=future)
    actual = [get_curves(ax, "--")[0][0, 1], *get_band_limits(ax, 1)[0]]
    np.testing.assert_allclose(actual, expected.iloc[0], rtol=1e-4)


def test_forecast_of_many_series_is_centered_on_their_mean():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.repeat(range(60), 4), "t": np.tile(range(4), 60)})
    data["y"] = rng.poisson(np.exp(rng.normal(2, 0.8, 240)))
    fit = bc.Model("y ~ ar1(t, by=g)", data, "poisson").fit("mle")
    future = data.assign(t=data["t"] + 8)
    (curve,) = get_curves(plots.plot_series(fit, newdata=future), "--")
    expected = np.exp(fit.coef()["Intercept"] + fit.coef("group").iloc[0] ** 2 / 2)
    np.testing.assert_allclose(curve[:, 1], expected, rtol=0.04)


def test_series_by_label_breaks_its_band_between_gaps():
    is_gap = PANEL["t"].isin([5, 6, 20, 21])
    fit = bc.Model("y ~ ar1(t, by=area)", PANEL[~is_gap], "poisson").fit("mle")
    ax = plots.plot_series(fit, by={"area": [4]}, newdata=PANEL[is_gap].drop(columns="y"))
    assert get_legend_texts(ax) == ["4", "predicted for new data"]
    assert [x[:, 0].tolist() for x in get_curves(ax, "--")] == [[5, 6], [20, 21]]
    np.testing.assert_allclose(get_points(ax)[:, 1], PANEL["y"][~is_gap & (PANEL["area"] == 4)])


def test_correlogram_marks_the_lags_outside_the_band():
    fit = bc.Model("DriversKilled ~ law", SEATBELTS, "negbinomial").fit("mle")
    ax = plots.plot_correlogram(fit, "t", max_lag=12, random_seed=1)
    table = bc.checks.compute_correlogram(fit, "t", max_lag=12, random_seed=1)
    (outside,) = (dict(x.get_xydata()) for x in ax.lines if x.get_marker() == "D")
    assert {1, 12} <= set(outside)
    assert 3 not in outside
    assert outside[1] == table.loc[1, "observed"]
    np.testing.assert_allclose([bar.get_y() for bar in ax.containers[0]], table["lower"])


def test_map_colors_each_area_by_its_effect(full_fit):
    geometries = {str(i): SimpleNamespace(__geo_interface__=SQUARES[i]) for i in range(6, -1, -1)}
    expected = full_fit.group_effects().xs("icar(area)", level="factor")
    for statistic in ("estimate", "upper"):
        (areas,) = plots.plot_map(full_fit, geometries, statistic=statistic).collections
        positions = [int(path.vertices[:, 0].min()) for path in areas.get_paths()]
        np.testing.assert_allclose(areas.get_array(), expected[statistic].iloc[positions])
        assert areas.norm(0) == 0.5


def test_map_adds_the_effects_of_several_terms():
    fit = fit_panel("icar(area) + (1 | area)")
    expected = fit.group_effects()["estimate"].groupby("level").sum()[:6]
    np.testing.assert_allclose(plots.plot_map(fit, SQUARES).collections[0].get_array(), expected)


def test_map_of_rates_hatches_an_area_without_rows():
    fit = fit_panel("s(x) + bym2(area)")
    totals = PANEL.assign(mean=fit.predict()["estimate"], observed=PANEL["y"]).groupby("area")
    for kind in ("mean", "observed"):
        areas, empty = plots.plot_map(fit, pd.Series(SQUARES), kind=kind, limits=(0, 9)).collections
        np.testing.assert_allclose(areas.get_array(), totals[kind].sum() / totals["exposure"].sum())
        assert areas.get_clim() == (0, 9)
        assert [path.vertices[:, 0].min() for path in empty.get_paths()] == [6]


def test_map_leaves_a_hole_empty_whatever_its_orientation():
    polygons = [[build_square(0), build_square(0.2, 0.2, 0.6)], [build_square(0, 2)]]
    geometries = SQUARES | {0: {"type": "MultiPolygon", "coordinates": polygons}}
    ax = plots.plot_map(fit_panel("icar(area)"), geometries)
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1]
    x, y = ax.transData.transform([(0.5, 0.5), (0.1, 0.5), (0.5, 2.5)]).astype(int).T
    assert (pixels[y, x] == 255).all(axis=1).tolist() == [True, False, False]


def test_map_warns_of_an_area_without_geometry():
    with pytest.warns(bc.DataWarning, match="Omitted 1 of the 7 areas.*'2'"):
        plots.plot_map(fit_panel("icar(area)"), SQUARES | {2: None})


@pytest.mark.parametrize(
    ("terms", "function", "options", "message"),
    [
        ("x", plots.plot_smooth, {}, "has no smooth"),
        ("te(x, z)", plots.plot_smooth, {"levels": "b"}, "no factor in by="),
        ("f + s(x, by=f)", plots.plot_smooth, {"levels": ["c"]}, "Unknown level of 'f'"),
        ("f + s(x, by=f)", plots.plot_smooth, {"levels": []}, "Unknown level of 'f'"),
        ("f + te(x, z, k=3, by=f)", plots.plot_smooth, {}, "A surface shows one level"),
        ("0 + s(x)", plots.coefficients, {}, "no coefficient to draw"),
        ("x", plots.plot_series, {}, "Name the column of times"),
        ("x", plots.plot_series, {"time": "f"}, "must hold numbers"),
        ("x", plots.plot_series, {"time": "day"}, "no column 'day'"),
        ("x", plots.plot_series, {"time": "t", "newdata": PANEL[:0]}, "no row"),
        ("x", plots.plot_series, {"time": "t", "by": {"area": [9]}}, "Unknown level of 'area'"),
        ("x", plots.plot_map, {"geometries": SQUARES}, "Name the column of areas"),
        ("x", plots.plot_map, {"geometries": SQUARES, "area": "area"}, "no effects of 'area'"),
        ("icar(area)", plots.plot_map, {"geometries": [SQUARES[0]]}, "not a list"),
        ("icar(area)", plots.plot_map, {"geometries": {"a": SQUARES[0]}}, "No label of 'area'"),
        ("icar(area)", plots.plot_map, {"geometries": {0: {"type": "Point"}}}, "'0' is a Point"),
        ("icar(area)", plots.plot_map, {"geometries": SQUARES, "limits": (1, 0)}, "low, high"),
    ],
)
def test_invalid_argument_raises_before_a_figure_is_created(terms, function, options, message):
    with pytest.raises(bc.BayescountError, match=message):
        function(fit_panel(terms), **options)
    assert not pyplot.get_fignums()


def test_coefficient_plot_omits_basis_terms(full_fit):
    labels = plots.coefficients(full_fit, intercept=True).get_yticklabels()
    assert [label.get_text() for label in labels] == ["Intercept", "z"]


@pytest.mark.parametrize(
    "function",
    [
        functools.partial(plots.rootogram, n=100),
        functools.partial(plots.predictive, statistic="zeros"),
        functools.partial(plots.residuals, against="t"),
        functools.partial(plots.residuals, against="area"),
        functools.partial(plots.curve, variable="x", by="area", values=[1, 2, 3]),
        functools.partial(plots.plot_correlogram, time="t", by="area"),
        plots.residuals,
        plots.qq,
        plots.mean_variance,
    ],
)
def test_other_plots_accept_latent_terms(full_fit, function):
    ax = function(full_fit)
    assert np.isfinite(ax.dataLim.bounds).all()
