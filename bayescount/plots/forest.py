"""Forest plots of coefficients, contrasts and model comparisons."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayescount.arrays import Array
from bayescount.checks import compare
from bayescount.effects.tables import INTERVAL_COLUMNS
from bayescount.errors import ArgumentError, require_choice
from bayescount.plots import drawing, scales
from bayescount.plots.observations import to_fit_dict
from bayescount.results import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def coefficients(
    fits: Fit | Mapping[str, Fit],
    *,
    exponentiate: bool = False,
    part: str | None = None,
    intercept: bool = False,
    ci_prob: float = 0.95,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw coefficients, or their ratios, with intervals.

    Parameters
    ----------
    fits : Fit or dict
        One fit, or several by name, side by side.
    exponentiate : bool
        Draw rate or odds ratios, on a log axis.
    part : {"main", "zero", "dispersion"}, optional
        By default, every part that has a formula.
    intercept : bool
        Include intercepts. They are always drawn if there are no other terms.
    ci_prob : float
    ax : Axes, optional

    Examples
    --------
    >>> fit = bc.Model("Days ~ Eth + Age", bc.datasets.load("quine"), "negbinomial").fit("mle")
    >>> bc.plots.coefficients(fit, exponentiate=True).get_xlabel()
    'rate ratio, with 95% interval'
    """
    fits = to_fit_dict(fits)
    available_parts = dict.fromkeys(
        name for fit in fits.values() for name in fit._specification.designs
    )
    if part is not None:
        require_choice("part", part, available_parts)
    tables, units = {}, []
    for name, fit in fits.items():
        model, table = fit._specification, fit.summary(ci_prob, exponentiate)
        parts = table.index.get_level_values("part")
        table = table[parts.isin([x for x in model.designs if part in (None, x)])]
        is_slope = table.index.get_level_values("term") != "Intercept"
        table = table if intercept or not is_slope.any() else table[is_slope]
        ratios = {"main": model.family.link.ratio_name, "zero": "odds ratio of a zero"}
        units += [ratios.get(x) or "ratio of theta" for x, _ in table.index]
        tables[name] = table.set_axis([t if x == "main" else f"{x}: {t}" for x, t in table.index])
    if not units:
        raise ArgumentError(
            "There is no coefficient to draw, since a smooth's are omitted. Use plots.plot_smooth."
        )
    unit = " or ".join(dict.fromkeys(units)) if exponentiate else "coefficient"
    return _draw_forest(
        tables, f"{unit}, with {drawing.format_percent(ci_prob)} interval", exponentiate, ax
    )


def contrasts(table: pd.DataFrame, *, ax: "Axes | None" = None) -> "Axes":
    """Draw a table from `effects.average` or `effects.pairwise`, or several of one kind joined.

    Examples
    --------
    >>> fit = bc.Model("Days ~ Eth + Age", bc.datasets.load("quine"), "negbinomial").fit("mle")
    >>> table = pd.concat({x: bc.effects.average(fit, x) for x in bc.effects.variables(fit)})
    >>> bc.plots.contrasts(table).get_xlabel()
    'ratio of mean Days'
    """
    is_table = (
        isinstance(table, pd.DataFrame) and set(INTERVAL_COLUMNS) <= set(table) and len(table)
    )
    if not (is_table and isinstance(table.columns.name, str) and "contrast" in table.index.names):
        raise ArgumentError(
            "contrasts takes a table from effects.average or effects.pairwise. Tables joined by "
            "pd.concat must have the same measure: all ratios, or all differences."
        )

    def format_label(keys: tuple[Any, ...]) -> str:
        pairs = zip(table.index.names[:-1], map(drawing.format_value, keys), strict=False)
        outer = [key if name is None else f"{name} = {key}" for name, key in pairs]
        return ": ".join([*outer, keys[-1]])

    labels = [format_label(keys) if isinstance(keys, tuple) else keys for keys in table.index]
    if len(set(labels)) < len(labels):
        raise ArgumentError(
            "Two contrasts have the same label. Join the tables by name: pd.concat({'a': a, ...})."
        )
    unit = table.columns.name
    return _draw_forest({"": table.set_axis(labels)}, unit, not unit.startswith("difference"), ax)


def comparison(fits: Mapping[str, Fit] | pd.DataFrame, *, ax: "Axes | None" = None) -> "Axes":
    """Draw each model's difference from the best: in elpd for posteriors, else in AIC and BIC.

    `fits` is a dict from names to fits, or a table returned by `checks.compare`.

    Examples
    --------
    >>> quine = bc.datasets.load("quine")
    >>> fits = {f: bc.Model("Days ~ Eth", quine, f).fit("mle") for f in ("poisson", "negbinomial")}
    >>> ax = bc.plots.comparison(fits)
    """
    table = fits if isinstance(fits, pd.DataFrame) else compare(fits)
    if {"elpd_diff", "dse"} <= set(table):
        difference, half_width = -table["elpd_diff"].abs(), 2 * table["dse"]
        lower, upper = difference - half_width, difference + half_width
        limits = pd.DataFrame({"estimate": difference, "lower": lower, "upper": upper})
        ax = _draw_forest(
            {"": limits}, "difference in elpd from the best, with 2 standard errors", False, ax
        )
        for row, value in zip(drawing.set_y_labels(ax, difference.index), difference, strict=True):
            text = f"{value:,.1f}" if value else "best"
            ax.annotate(
                text,
                (value, row),
                (0, 5),
                textcoords="offset points",
                ha="center",
                size="small",
                bbox={"fc": "white", "ec": "none", "pad": 0.5},
            )
        return ax
    if not {"aic_diff", "bic_diff"} <= set(table):
        raise ArgumentError("comparison takes a dict of fits, or the table from checks.compare.")
    tables = {
        x.upper(): pd.DataFrame(dict.fromkeys(INTERVAL_COLUMNS, table[f"{x}_diff"]))
        for x in ("aic", "bic")
    }
    ax = _draw_forest(tables, "difference from the best (lower is better)", False, ax)
    if (max_difference := table[["aic_diff", "bic_diff"]].to_numpy().max()) > 50:
        scales.set_log1p_scale(ax, "x", max_difference)  # keep small differences visible
    return ax


def _draw_forest(
    tables: Mapping[str, pd.DataFrame], xlabel: str, is_ratio: bool, ax: "Axes | None"
) -> "Axes":
    labels = pd.Index(dict.fromkeys(label for table in tables.values() for label in table.index))
    styles = drawing.get_styles(len(tables))
    height = 1.2 + len(labels) * (0.22 + 0.1 * len(tables))
    ax = drawing.prepare_axes(ax, xlabel, "", height)
    low, high = _compute_x_limits(
        pd.concat(tables)[list(INTERVAL_COLUMNS)].to_numpy(dtype=float), is_ratio
    )
    ax.axvline(float(is_ratio), color=drawing.GRAY, lw=0.8)
    entries, shared_limits = [], ax.get_xlim()
    rows = pd.Series(drawing.set_y_labels(ax, labels), labels)
    for (name, table), shift, style in zip(
        tables.items(), drawing.get_dodge_offsets(len(tables)), styles, strict=True
    ):
        y = rows.loc[table.index].to_numpy() + shift
        estimate, lower, upper = (
            table[column].to_numpy(dtype=float) for column in INTERVAL_COLUMNS
        )
        ax.hlines(y, lower.clip(low, high), upper.clip(low, high), color=style.color, lw=1.6)
        visible_estimates = np.where((low <= estimate) & (estimate <= high), estimate, np.nan)
        entries.append(
            (ax.plot(visible_estimates, y, style.marker, color=style.color, ms=5)[0], name)
        )
        for is_clipped, edge, arrow in ((lower < low, low, "<"), (upper > high, high, ">")):
            if is_clipped.any():
                x = np.full(is_clipped.sum(), edge)
                ax.plot(x, y[is_clipped], arrow, color=style.color, clip_on=False)
    if drawing.is_shared_with_data(ax, "x"):
        # Do not clip the intervals of the other panels.
        low, high = min(low, shared_limits[0]), max(high, shared_limits[1])
    ax.set_xlim(low, high)
    if is_ratio:
        scales.set_log_scale(ax, "x")
    ax.grid(axis="y", color="#EEEEEE")
    ax.set_axisbelow(True)
    if len(tables) > 1:
        drawing.add_legend(ax, entries)
    return ax


def _compute_x_limits(limits: Array, is_ratio: bool) -> tuple[float, float]:
    """Return x limits that cover the null value and all intervals except those at a boundary.

    `limits` is (rows, 3): estimate, lower, upper.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        limits = np.log(limits) if is_ratio else limits
        width = limits[:, 2] - limits[:, 1]
        is_bounded = width < (50 if is_ratio else 200 * np.maximum(np.abs(limits[:, 0]), 1))
    visible_values = np.r_[0.0, limits[is_bounded].ravel()]
    margin = 0.06 * np.ptp(visible_values) or 1.0
    x_limits = np.array([visible_values.min() - margin, visible_values.max() + margin])
    return tuple(np.exp(x_limits) if is_ratio else x_limits)
