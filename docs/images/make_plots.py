"""Draw the images of docs/plots.md: `python docs/images/make_plots.py`."""

from pathlib import Path

import geopandas
import libpysal
from matplotlib.figure import Figure

import bayescount as bc


def create_axes_pair(height=3.6):
    return Figure(figsize=(10.5, height), layout="constrained").subplots(1, 2)


def save_figure(ax, name):
    ax.figure.savefig(Path(__file__).with_name(f"{name}.png"), dpi=80)


def draw_smooths():
    nmes = bc.datasets.load("nmes1988")
    fit = bc.Model("visits ~ s(chronic) + te(age, school)", nmes, "negbinomial").fit("mle")
    for ax, term in zip(create_axes_pair(), bc.effects.list_smooths(fit), strict=True):
        bc.plots.plot_smooth(fit, term, ax=ax)
    save_figure(ax, "smooths")


def draw_series():
    roads, (left, right) = bc.datasets.load("seatbelts"), create_axes_pair()
    independent = bc.Model("DriversKilled ~ law", roads, "negbinomial").fit("mle")
    bc.plots.plot_correlogram(independent, "date", random_seed=1, ax=left)
    formula = "DriversKilled ~ s(month, k=8, period=12) + ar1(date)"
    fit = bc.Model(formula, roads[84:156], "poisson").fit("mle")
    bc.plots.plot_series(fit, newdata=roads[156:169], ax=right)
    save_figure(left, "series")


def draw_maps():
    counties = geopandas.read_file(libpysal.examples.get_path("sids2.shp")).set_crs("EPSG:4267")
    counties["thousand births"] = counties["BIR74"] / 1000
    graphs = {"NAME": libpysal.graph.Graph.build_contiguity(counties.set_index("NAME"), rook=False)}
    options = {"exposure": "thousand births", "graphs": graphs}
    fit = bc.Model("SID74 ~ bym2(NAME)", counties, "poisson", **options).fit(random_seed=1)
    for ax, kind in zip(create_axes_pair(height=2.6), ("observed", "mean"), strict=True):
        bc.plots.plot_map(fit, counties, kind=kind, limits=(0, 6), ax=ax)
    save_figure(ax, "maps")


def draw_regressions():
    data, formula = bc.datasets.load("biochemists"), "art ~ fem + mar + kid5 + phd + ment"
    families = ("poisson", "negbinomial")
    fits = {family: bc.Model(formula, data, family).fit(random_seed=1) for family in families}

    for ax, (family, fit) in zip(create_axes_pair(), fits.items(), strict=True):
        bc.plots.rootogram(fit, max_count=12, random_seed=1, ax=ax).set_title(family)
    save_figure(ax, "rootograms")

    left, right = create_axes_pair()
    bc.plots.predictive(fits["poisson"], "zeros", random_seed=1, ax=left)
    bc.plots.mean_variance(fits, ax=right)
    save_figure(left, "checks")

    left, right = create_axes_pair()
    bc.plots.coefficients(fits, exponentiate=True, ax=left)
    bc.plots.curve(fits["negbinomial"], "ment", by="fem", values=range(41), ax=right)
    save_figure(left, "effects")


if __name__ == "__main__":
    draw_regressions()
    draw_smooths()
    draw_series()
    draw_maps()
