"""The predictive distribution of a statistic, against its observed value."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from bayescount.arrays import Array
from bayescount.checks.predictive import compute_custom_statistic, compute_standard_statistics
from bayescount.errors import require_choice
from bayescount.plots import drawing, scales
from bayescount.results import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BIN_COUNT = 30


def predictive(
    fit: Fit,
    statistic: str | Callable[[Array], float] = "zeros",
    *,
    n: int = 1000,
    groups: str = "fitted",
    random_seed: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the histogram of a statistic over `n` replicates, and mark its observed value.

    Parameters
    ----------
    fit : Fit
    statistic : {"zeros", "dispersion", "shape"} or callable
        One of the standard checks, or a function from all the responses to one number.
    n, groups, random_seed
        As in `bc.checks`. The same values give the same replicates, and the p-value of the check
        on its own, which `checks.run` then adjusts.
    ax : Axes, optional

    Examples
    --------
    >>> fit = bc.Model("art ~ ment", bc.datasets.load("biochemists"), "poisson").fit("mle")
    >>> bc.plots.predictive(fit, "zeros", random_seed=1).get_xlabel()
    'number of zeros'
    """
    if callable(statistic):
        evidence = compute_custom_statistic(fit, statistic, n, random_seed, groups)
    else:
        require_choice("statistic", statistic, ("zeros", "dispersion", "shape"))
        evidence = compute_standard_statistics(fit, n, random_seed, groups)[statistic]
    check, values = evidence.build_check(), evidence.replicated[np.isfinite(evidence.replicated)]
    ax = drawing.prepare_axes(ax, evidence.subject.removeprefix("the "), "replicates")
    all_values = np.r_[values, evidence.observed]
    all_values = all_values[np.isfinite(all_values)]
    use_log_scale = len(values) > 0 and 0 < 8 * all_values.min() < all_values.max()
    # Under a prior the replicates can range from 0 over many orders of magnitude.
    is_heavy_tailed = (
        len(values) > 0 and all_values.min() == 0 and values.max() > 50 * (np.median(values) + 1)
    )
    edges = (
        np.geomspace(1, values.max() + 2, _BIN_COUNT) - 1
        if is_heavy_tailed
        else _compute_bin_edges(values, use_log_scale)
    )
    bars = ax.stairs(
        *np.histogram(values, edges),
        fill=True,
        fc=drawing.BLUE + "80",
        ec=drawing.BLUE,
        lw=1,
    )
    infinite_note = f" ({n - len(values)} infinite, not shown)" if len(values) < n else ""
    line = ax.axvline(check.observed, color=drawing.RED, lw=2)
    result_label = "passes by construction" if check.passed is None else f"p = {check.p_value:.2g}"
    entries: list[tuple[Any, str]] = [
        (bars, f"simulated{infinite_note}"),
        (line, f"observed: {drawing.format_value(check.observed)} ({result_label})"),
    ]
    if np.size(evidence.observed) > 1 and np.ptp(evidence.observed) > 0:
        low, high = np.quantile(evidence.observed, [0.025, 0.975], method="inverted_cdf")
        entries.append(
            (ax.axvspan(low, high, color=drawing.RED, alpha=0.15, lw=0), "its 95% range")
        )
    if use_log_scale:
        scales.set_log_scale(ax, "x")
    elif is_heavy_tailed:
        scales.set_log1p_scale(ax, "x", all_values.max())
    else:
        drawing.set_integer_ticks(ax, all_values)
    drawing.add_legend(ax, entries)
    return ax


def _compute_bin_edges(values: Array, use_log_scale: bool) -> Array:
    if use_log_scale and np.ptp(values) > _BIN_COUNT:
        return np.geomspace(values.min(), values.max(), _BIN_COUNT + 1)
    if len(values) and (values == np.round(values)).all():
        # An integer width avoids aliasing: every bin covers the same number of integers.
        width = max(np.ceil(np.ptp(values) / _BIN_COUNT), 1)
        return values.min() - 0.5 + width * np.arange(np.ptp(values) // width + 2)
    return np.histogram_bin_edges(values, _BIN_COUNT)
