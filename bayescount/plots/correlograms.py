"""The autocorrelation of the residuals at each lag."""

from typing import TYPE_CHECKING, Any

from bayescount.checks import compute_correlogram
from bayescount.errors import DataError
from bayescount.plots import drawing
from bayescount.results import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_correlogram(
    fit: Fit,
    time: str | None = None,
    by: str | None = None,
    *,
    max_lag: int = 24,
    data: Any = None,
    random_seed: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the autocorrelation of the residuals, with the band that the model expects.

    The band is pointwise, so under a true model about one lag in twenty is outside it. A slow decay
    indicates a missing `ar1` term or trend, and a wave a missing season.

    Parameters
    ----------
    fit, time, by, max_lag, data, random_seed
        As in `checks.compute_correlogram`.
    ax : Axes, optional

    Examples
    --------
    >>> model = bc.Model("DriversKilled ~ law", bc.datasets.load("seatbelts"), "negbinomial")
    >>> bc.plots.plot_correlogram(model.fit("mle"), "t", random_seed=1).get_xlabel()
    'lag, in steps of t'
    """
    table = compute_correlogram(fit, time, by, max_lag=max_lag, data=data, random_seed=random_seed)
    if (table := table.dropna()).empty:
        raise DataError(
            f"No lag up to {max_lag} has a correlation: the model already fits each time, or no "
            "series has two times that close."
        )
    xlabel = "lag, in rows" if time is None else f"lag, in steps of {time}"
    ax = drawing.prepare_axes(ax, xlabel, "autocorrelation of the residuals")
    lags, observed = table.index.to_numpy(), table["observed"].to_numpy()
    heights = table["upper"] - table["lower"]
    band = ax.bar(lags, heights, 1, table["lower"], color=drawing.GRAY, alpha=0.3, lw=0)
    ax.use_sticky_edges = False
    ax.axhline(0, color=drawing.BLACK, lw=0.8)
    entries: list[tuple[Any, str]] = [(band, "expected, pointwise 95% band")]
    is_inside = table["observed"].between(table["lower"], table["upper"]).to_numpy()
    for mask, color, marker, label in (
        (is_inside, drawing.BLUE, "o", "inside"),
        (~is_inside, drawing.RED, "D", "outside"),
    ):
        if mask.any():
            ax.vlines(lags[mask], 0, observed[mask], color=color, lw=1.4)
            entries.append(
                (ax.plot(lags[mask], observed[mask], marker, color=color, ms=4)[0], label)
            )
    drawing.set_integer_ticks(ax, lags)
    drawing.add_legend(ax, entries)
    return ax
