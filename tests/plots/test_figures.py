"""The plotted values, the support for every family, and the literal rendering of labels."""

import io
import re
import subprocess
import sys

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import stats

import bayescount as bc
from bayescount import plots
from bayescount.families import FAMILIES

BIOCHEMISTS = bc.datasets.load("biochemists")
QUINE = bc.datasets.load("quine")


@pytest.fixture(scope="module")
def poisson_fit():
    return bc.Model("art ~ fem + ment", BIOCHEMISTS, "poisson").fit("mle")


def get_line_data(ax, marker="o"):
    """Return the (x, y) data of each line that uses `marker`."""
    return [line.get_xydata() for line in ax.lines if line.get_marker() == marker]


def get_texts(artists):
    return [artist.get_text() for artist in artists]


def test_package_import_does_not_import_matplotlib():
    code = "import sys, bayescount; bayescount.plots.qq; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_rootogram_shows_observed_and_expected_frequencies(poisson_fit):
    ax = plots.rootogram(poisson_fit, max_count=4, n=2000, random_seed=1)
    bars = ax.containers[0]
    assert get_texts(ax.get_xticklabels()) == ["0", "1", "2", "3", "4+"]
    observed = np.bincount(BIOCHEMISTS["art"].clip(upper=4))
    np.testing.assert_allclose([bar.get_height() ** 2 for bar in bars], observed)
    distribution = stats.poisson(poisson_fit.predict()["estimate"].to_numpy())
    expected = [*(distribution.pmf(k).sum() for k in range(4)), distribution.sf(3).sum()]
    tops = [bar.get_y() + bar.get_height() for bar in bars]
    np.testing.assert_allclose(np.square(tops), expected, atol=1)


def test_rootogram_bins_of_large_counts_match_labels():
    rng = np.random.default_rng(1)
    y = rng.negative_binomial(2, 1e-3, 2000) * (rng.random(2000) > 0.1)
    fit = bc.Model("y ~ 1", pd.DataFrame({"y": y}), "hurdle_negbinomial").fit("mle")
    ax = plots.rootogram(fit, n=100, random_seed=1)
    labels, heights = (
        get_texts(ax.get_xticklabels()),
        [bar.get_height() for bar in ax.containers[0]],
    )
    assert labels[0] == "0"
    assert len(labels) < 35
    assert np.square(heights).sum() == pytest.approx(len(y))
    for label, height in zip(labels, heights, strict=True):
        bounds = [float(bound or "inf") for bound in re.split("[-+]", label)]
        assert height**2 == pytest.approx(((bounds[0] <= y) & (y <= bounds[-1])).sum())


@pytest.mark.parametrize(("statistic", "observed"), [("zeros", 275), (np.max, 19)])
def test_predictive_shows_all_replicates_and_observed_value(poisson_fit, statistic, observed):
    ax = plots.predictive(poisson_fit, statistic, n=300, random_seed=1)
    assert ax.patches[0].get_data().values.sum() == 300
    assert ax.lines[0].get_xdata()[0] == observed


def test_predictive_bins_cover_prior_replicates():
    prior = bc.Model("art ~ ment", BIOCHEMISTS[::9], "negbinomial").sample_prior(300, random_seed=1)
    counts = plots.predictive(prior, np.max, n=300, random_seed=1).patches[0].get_data().values
    assert counts.sum() == 300
    assert counts.max() < 150


def test_coefficients_match_summary():
    fit = bc.Model("art ~ fem + ment | ment", BIOCHEMISTS, "hurdle_negbinomial").fit("mle")
    ax = plots.coefficients(fit, exponentiate=True)
    assert get_texts(ax.get_yticklabels()) == ["fem[T.Women]", "ment", "zero: ment"]
    expected = fit.summary(exponentiate=True).iloc[[1, 2, 4]]
    np.testing.assert_allclose(get_line_data(ax)[0][:, 0], expected["estimate"])
    bounds = np.array(ax.collections[0].get_segments())[..., 0]
    np.testing.assert_allclose(bounds, expected[["lower", "upper"]])
    assert get_texts(plots.coefficients(fit, part="zero").get_yticklabels()) == ["zero: ment"]


@pytest.mark.parametrize("exponentiate", [False, True])
@pytest.mark.parametrize("formula", ["Days ~ Age", "Days ~ I(Age == 'F3')"])
def test_infinite_estimate_is_clipped_with_arrows(formula, exponentiate):
    data = QUINE.assign(Days=QUINE["Days"] * (QUINE["Age"] != "F3"))
    with pytest.warns(bc.BoundaryWarning):
        fit = bc.Model(formula, data, "poisson").fit("mle")
    ax = plots.coefficients(fit, exponentiate=exponentiate)
    assert np.ptp(ax.get_xlim()) < 5
    assert len(get_line_data(ax, "<")) == len(get_line_data(ax, ">")) == 1


def test_contrasts_axis_scale_depends_on_measure():
    fit = bc.Model("duration ~ Age", QUINE.assign(duration=QUINE["Days"]), "poisson").fit("mle")
    ratios, differences = (bc.effects.average(fit, "Age", x) for x in ("ratio", "difference"))
    assert plots.contrasts(ratios).get_xscale() == "log"
    ax = plots.contrasts(differences)
    assert ax.get_xscale() == "linear"
    np.testing.assert_allclose(get_line_data(ax)[0][:, 0], differences["estimate"])
    with pytest.raises(bc.ArgumentError, match="the same measure"):
        plots.contrasts(pd.concat([ratios, differences]))


@pytest.mark.parametrize("scale", ["ratio", "difference"])
@pytest.mark.parametrize("names", [("Age", "Eth"), ("Eth", "Age")])
def test_contrasts_on_shared_axes_keep_limits_and_labels(names, scale):
    fit = bc.Model("Days ~ Eth + Age", QUINE, "poisson").fit("mle")
    tables = [bc.effects.average(fit, name, scale) for name in names]
    panels = Figure().subplots(1, 2, sharex=True, sharey=True)
    for table, ax in zip(tables, panels, strict=True):
        plots.contrasts(table, ax=ax)
    (low, high), labels = panels[0].get_xlim(), get_texts(panels[0].get_yticklabels())
    for table, ax in zip(tables, panels, strict=True):
        assert low < table["lower"].min() < table["upper"].max() < high
        x, rows = get_line_data(ax)[0].T
        np.testing.assert_allclose(x, table["estimate"])
        assert [labels[int(row)] for row in rows] == table.index.tolist()


@pytest.mark.parametrize(("method", "column"), [("mle", "aic_diff"), ("posterior", "elpd_diff")])
def test_comparison_shows_differences_from_best(method, column):
    models = {f: bc.Model("Days ~ Eth", QUINE, f) for f in ("poisson", "negbinomial")}
    table = bc.checks.compare({f: model.fit(method, random_seed=1) for f, model in models.items()})
    ax = plots.comparison(table)
    assert get_texts(ax.get_yticklabels()) == ["negbinomial", "poisson"]
    np.testing.assert_allclose(get_line_data(ax)[0][:, 0], table[column])


def test_saturated_curve_matches_observed_rates():
    ships = bc.datasets.load("ships")
    formula = "incidents ~ C(period, base=75) * C(type, base='B')"
    fit = bc.Model(formula, ships[ships["type"] < "C"], "poisson", exposure="service").fit("mle")
    ax = plots.curve(fit, "period", "type")
    for marker in "os":
        fitted, observed = get_line_data(ax, marker)[:2]
        np.testing.assert_allclose(fitted[:, 1], observed[:, 1])


def test_numeric_curve_matches_effects_table(poisson_fit):
    (line,) = get_line_data(plots.curve(poisson_fit, "ment", observed="none"), "None")
    np.testing.assert_allclose(
        line, bc.effects.curve(poisson_fit, "ment")["estimate"].reset_index()
    )


def test_log_counts_draws_means_and_warns_of_missing_values():
    data = QUINE.assign(Eth=QUINE["Eth"].where(QUINE.index > 1))
    with pytest.warns(bc.DataWarning, match="Dropped 2 of 146"):
        points, means = get_line_data(plots.log_counts(data, "Days", "Eth"))
    assert len(points) == 144
    np.testing.assert_allclose(means[:, 1], data.groupby("Eth")["Days"].mean())


def test_mean_variance_shows_observed_and_fitted_variances():
    fits = {f: bc.Model("Days ~ Age", QUINE, f).fit("mle") for f in ("quasipoisson", "negbinomial")}
    observed, quasi, negbin = (line.get_xydata() for line in plots.mean_variance(fits).lines)
    groups = QUINE.groupby("Age")["Days"]
    expected = pd.concat([groups.mean(), groups.var(ddof=0)], axis=1).to_numpy()
    np.testing.assert_allclose(observed, expected[expected[:, 0].argsort()])
    mu, theta = observed[:, 0], fits["negbinomial"].coef("dispersion").item()
    np.testing.assert_allclose(quasi[:, 1], fits["quasipoisson"].scale * mu)
    np.testing.assert_allclose(negbin[:, 1], mu + mu**2 / theta, rtol=1e-6)


def test_qq_is_linear_for_true_model_with_frequencies():
    y, n = np.unique(np.random.default_rng(1).poisson(2, 20_000), return_counts=True)
    fit = bc.Model("y ~ 1", pd.DataFrame({"y": y, "n": n}), "poisson", frequency="n").fit("mle")
    (points,) = get_line_data(plots.qq(fit, random_seed=1))
    assert 600 < len(points) <= 900
    middle = points[np.abs(points[:, 0]) < 2]
    np.testing.assert_allclose(middle[:, 1], middle[:, 0], atol=0.06)


def test_residuals_show_trend_in_omitted_predictor():
    fit = bc.Model("art ~ fem", BIOCHEMISTS, "quasipoisson").fit("mle")
    points, means = get_line_data(plots.residuals(fit, "ment"))
    assert (points[:, 1] ** 2).sum() == pytest.approx(fit.df_resid)
    assert means[0, 1] < -0.3 < 0.3 < means[-1, 1]


@pytest.mark.parametrize(
    "draw",
    [
        lambda data, x: plots.residuals(bc.Model("art ~ ment", data, "poisson").fit("mle"), x),
        lambda data, x: plots.log_counts(data, "art", x),
    ],
)
def test_integer_predictor_has_integer_ticks(draw):
    data = BIOCHEMISTS.assign(kids=BIOCHEMISTS["kid5"].clip(upper=1))
    assert get_texts(draw(data, "kids").get_xticklabels()) == ["0", "1"]
    ticks = draw(data, "kid5").get_xticks()
    assert ticks[(ticks >= 0) & (ticks <= 3)].tolist() == [0, 1, 2, 3]


def test_influence_label_matches_r():
    fit = bc.Model("y ~ log(Bark)", bc.datasets.load("possums"), "poisson").fit("mle")
    (label,) = plots.influence(fit, label=1).texts
    assert label.get_text() == "2"
    assert label.xy[1] == pytest.approx(0.056037, abs=1e-5)


def test_saturated_model_is_perfectly_calibrated():
    fit = bc.Model("low ~ C(race)", bc.datasets.load("birthwt"), "binomial").fit("mle")
    (points,) = get_line_data(plots.calibration(fit))
    np.testing.assert_allclose(points[:, 0], points[:, 1])


def generate_plotters(fit, numeric_column, factor_column):
    """Yield a drawing function for each plot that applies to `fit`."""
    family = fit._specification.family
    yield lambda ax: plots.coefficients({factor_column: fit, "other": fit}, ax=ax)
    yield lambda ax: plots.curve(fit, numeric_column, factor_column, ax=ax)
    yield lambda ax: plots.curve(fit, factor_column, observed="points", ax=ax)
    yield lambda ax: plots.contrasts(bc.effects.pairwise(fit, factor_column), ax=ax)
    yield lambda ax: plots.mean_variance(fit, ax=ax)
    yield lambda ax: plots.residuals(fit, factor_column, ax=ax)
    yield lambda ax: plots.influence(fit, ax=ax)
    if not family.full_likelihood_family:
        yield lambda ax: plots.rootogram(fit, n=100, ax=ax)
        yield lambda ax: plots.predictive(fit, "dispersion", n=200, ax=ax)
        yield lambda ax: plots.qq(fit, ax=ax)
    if family.has_trials:
        yield lambda ax: plots.calibration(fit, ax=ax)


@pytest.mark.filterwarnings("ignore::bayescount.BoundaryWarning")
@pytest.mark.parametrize(
    ("name", "method"), [*((name, "mle") for name in FAMILIES), ("hurdle_poisson", "posterior")]
)
def test_every_family_is_drawn_on_the_given_axes(name, method):
    family, data = FAMILIES[name], BIOCHEMISTS.assign(size=20).iloc[::5]
    options = {"trials": "size"} if family.has_trials else {}
    model = bc.Model("art ~ fem + ment", data[data["art"] >= family.min_count], name, **options)
    for draw in generate_plotters(model.fit(method, random_seed=1), "ment", "fem"):
        ax = Figure().subplots()
        assert draw(ax) is ax
        assert ax.has_data()
        assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()
    assert not pyplot.get_fignums()


def test_labels_are_rendered_literally():
    levels = {"F0": "$x_1$", "F1": "_a", "F2": r"$\oops{$", "F3": "<b>"}
    data = QUINE.assign(**{"$g$": QUINE["Age"].astype(str).map(levels), "$y^$": QUINE["Days"]})
    data = data.assign(x=np.arange(146) % 5).set_axis([f"$^{i}^$" for i in range(146)])
    fit = bc.Model("`$y^$` ~ x + `$g$`", data, "negbinomial").fit("mle")
    others = [lambda ax: plots.log_counts(data, "$y^$", "x", "$g$", ax=ax)]
    svgs = []
    for draw in [*generate_plotters(fit, "x", "$g$"), *others]:
        with mpl.rc_context({"svg.fonttype": "none"}):
            draw(Figure().subplots()).figure.savefig(svg := io.StringIO(), format="svg")
        svgs.append(svg.getvalue())
    for svg in (svgs[1], svgs[2], svgs[5], svgs[-1]):
        for text in ("$x_1$", "_a", r"$\oops{$", "&lt;b&gt;"):
            assert f">{text}</text>" in svg


def test_svg_is_small_for_large_data():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=100_000), "y": rng.poisson(3000, 100_000)})
    plots.log_counts(data, "y", "x").figure.savefig(svg := io.StringIO(), format="svg")
    assert len(svg.getvalue()) < 1e6


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda fit: plots.rootogram(fit._specification), "result of model.fit"),
        (lambda fit: plots.rootogram(fit, max_count=0), "max_count"),
        (lambda fit: plots.qq(fit, ax=Figure()), "one matplotlib Axes"),
        (lambda fit: plots.predictive(fit, "zero"), "Did you mean 'zeros'"),
        (lambda fit: plots.coefficients(fit, part="zero"), "Unknown part"),
        (lambda fit: plots.coefficients({}), "dict from names to fits"),
        (lambda fit: plots.comparison(fit.summary()), "checks.compare"),
        (lambda fit: plots.residuals(fit, "mentor"), "Did you mean 'ment'"),
        (lambda fit: plots.calibration(fit), "yes/no outcomes"),
        (lambda _: plots.log_counts(BIOCHEMISTS, "phd", "ment"), "whole numbers"),
        (
            lambda _: plots.log_counts(BIOCHEMISTS, "art", "ment", by="phd"),
            "series, but the maximum is 12",
        ),
    ],
)
def test_invalid_arguments_raise_and_leave_no_figure(poisson_fit, draw, message):
    with pytest.raises(bc.BayescountError, match=message):
        draw(poisson_fit)
    assert not pyplot.get_fignums()


def test_plots_support_groups_frequencies_and_dispersion_formula():
    data = bc.datasets.load("epil").assign(n=[1, 2] * 118)
    options = {"frequency": "n", "dispersion": "~ trt"}
    fit = bc.Model("y ~ lbase + trt + (1 | subject)", data, "negbinomial", **options).fit("mle")
    labels = get_texts(plots.coefficients(fit).get_yticklabels())
    assert labels == ["lbase", "trt[T.progabide]", "dispersion: trt[T.progabide]"]
    assert len(get_line_data(plots.qq(fit, random_seed=1))[0]) == 354
    fitted, observed = get_line_data(plots.curve(fit, "subject"))[:2]
    assert len(fitted) == len(observed) == 59
    fitted_edges, new_edges = (
        plots.predictive(fit, np.sum, n=200, groups=x, random_seed=1).patches[0].get_data().edges
        for x in ("fitted", "new")
    )
    assert np.ptp(new_edges) > 1.5 * np.ptp(fitted_edges)


def test_date_predictor_has_date_ticks():
    days = pd.date_range("2020-01-01", periods=40, freq="MS")
    data = pd.DataFrame({"day": days, "y": np.arange(40) % 5})
    fit = bc.Model("y ~ day", data, "poisson").fit("mle")
    axes = bc.plots.curve(fit, "day"), bc.plots.residuals(fit, "day", random_seed=1)
    for ax in (*axes, bc.plots.log_counts(data, "y", "day")):
        assert "2021" in [label.get_text() for label in ax.get_xticklabels()]
