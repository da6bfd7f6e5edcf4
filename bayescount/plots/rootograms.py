"""The hanging rootogram."""

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayescount.arrays import Array
from bayescount.checks import replicates
from bayescount.effects.predictors import get_specification
from bayescount.errors import get_interval_probabilities, require_integer
from bayescount.plots import drawing
from bayescount.progress import show_progress
from bayescount.results import Fit
from bayescount.results.simulation import create_generator
from bayescount.specification import Specification

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_BARS = 30


def rootogram(
    fit: Fit,
    *,
    max_count: int | None = None,
    n: int = 500,
    groups: str = "fitted",
    ci_prob: float = 0.95,
    random_seed: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Hang the observed frequency of each count from the expected one, on a square-root scale.

    A bar that ends below the band marks a count that is more common than the model allows, and one
    that ends above it a count that is rarer (Kleiber and Zeileis, 2016).

    Parameters
    ----------
    fit : Fit
    max_count : int, optional
        Give each count below this its own bar. By default, a long tail is pooled in widening bins.
        The last bar always includes all larger counts.
    n : int
        The number of replicates used for the expected frequencies and the band.
    groups : {"fitted", "new"}
        Whether replicates keep the fitted group effects, as in `checks.run`.
    ci_prob : float
        The fraction of replicates whose bar would end inside the band.
    random_seed : int or Generator, optional
    ax : Axes, optional

    Examples
    --------
    >>> fit = bc.Model("art ~ ment", bc.datasets.load("biochemists"), "poisson").fit("mle")
    >>> ax = bc.plots.rootogram(fit, random_seed=1)
    """
    model = get_specification(fit)
    table = _tabulate_frequencies(fit, max_count, n, groups, ci_prob, random_seed)
    sqrt_table, x = np.sqrt(table), np.arange(len(table))
    is_pooled = table.index.str.contains("-").any()
    xlabel = model.response.name + ", in widening bins" * int(is_pooled)
    ax = drawing.prepare_axes(ax, xlabel, "square root of frequency")
    sqrt_expected = sqrt_table["expected"]
    bars = ax.bar(
        x,
        sqrt_table["observed"],
        0.8,
        sqrt_expected - sqrt_table["observed"],
        fc="#D9D9D9",
        ec=drawing.GRAY,
        lw=0.6,
    )
    band_height = sqrt_table["upper"] - sqrt_table["lower"]
    band = ax.bar(
        x,
        band_height,
        1.0,
        sqrt_expected - sqrt_table["upper"],
        color=drawing.BLUE,
        alpha=0.25,
        lw=0,
    )
    (line,) = ax.plot(x, sqrt_expected, "o-", color=drawing.RED, ms=3.5, lw=1.3)
    ax.axhline(0, color=drawing.BLACK, lw=0.8)
    ax.use_sticky_edges = False
    ax.margins(y=0.06)
    drawing.set_x_labels(ax, list(table.index))
    band_label = f"{drawing.format_percent(ci_prob)} band"
    drawing.add_legend(ax, [(line, "expected"), (bars, "observed"), (band, band_label)])
    return ax


def _tabulate_frequencies(
    fit: Fit, max_count: int | None, n: int, groups: str, ci_prob: float, random_seed: Any
) -> pd.DataFrame:
    """Tabulate each bin's observed frequency, and its mean and interval over the replicates."""
    model, tails = fit._specification, get_interval_probabilities(ci_prob)
    model.family.require_distribution("A rootogram")
    require_integer("n", n, minimum=100)
    edges = _compute_bin_edges(model, max_count)

    def count_per_bin(y: Array, weights: Array | None = None) -> Any:
        return np.bincount(np.searchsorted(edges[1:], y, side="right"), weights, len(edges))

    with show_progress():
        replicated = replicates.evaluate_on_replicates(
            fit, count_per_bin, n, groups, create_generator(random_seed)
        )
    lower, upper = np.quantile(replicated, tails, axis=0)
    labels = [f"{a}" if b == a + 1 else f"{a}-{b - 1}" for a, b in pairwise(edges)]
    is_support_end = model.family.has_trials and edges[-1] >= np.max(
        1 if model.rows.trials is None else model.rows.trials
    )
    return pd.DataFrame(
        {
            "observed": count_per_bin(model.y, model.frequency),
            "expected": replicated.mean(axis=0),
            "lower": lower,
            "upper": upper,
        },
        index=[*labels, f"{edges[-1]}" if is_support_end else f"{edges[-1]}+"],
    )


def _compute_bin_edges(model: Specification, max_count: int | None) -> Array:
    """Return the inclusive lower edge of each bin."""
    support_min, y_max = model.family.min_count, int(model.y.max())
    if max_count is not None:
        require_integer("max_count", max_count, minimum=support_min + 1)
        return np.arange(support_min, max_count + 1)
    if y_max <= _MAX_BARS:
        return np.arange(support_min, max(y_max, support_min + 1) + 1)
    weights = model.frequency * (model.y > 0)
    low, high = np.quantile(model.y, [0.005, 0.995], method="inverted_cdf", weights=weights)
    # Zero has a separate bin unless the minimum count exceeds 1.
    leading_edges = [support_min, 1] if model.y.min() <= 1 else [support_min]
    if high - low <= _MAX_BARS:
        return np.unique(np.r_[leading_edges, low : high + 2]).astype(np.int64)
    growth = (high / low) ** (1 / np.clip(2 * np.sqrt(model.nobs), 10, _MAX_BARS - 2)) - 1
    edges = [int(low)]
    while edges[-1] < high:
        # Widths are non-decreasing: a narrow bin between wide ones would look like a trough.
        edges.append(edges[-1] + max(round(edges[-1] * growth), 1))
    return np.unique([*leading_edges, *edges])
