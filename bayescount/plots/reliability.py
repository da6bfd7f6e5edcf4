"""The calibration plot (reliability diagram) of predicted probabilities."""

from typing import TYPE_CHECKING, Any

from bayescount import classical
from bayescount.plots import drawing
from bayescount.results import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def calibration(
    fit: Fit,
    newdata: Any = None,
    *,
    groups: int = 10,
    ci_prob: float = 0.95,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw observed against predicted proportions of successes, in groups of similar size.

    The arguments are those of `classical.calibration`, whose table this draws.

    Examples
    --------
    >>> fit = bc.Model("low ~ lwt + age", bc.datasets.load("birthwt"), "binomial").fit("mle")
    >>> ax = bc.plots.calibration(fit, groups=5)
    """
    table = classical.calibration(fit, newdata, groups, ci_prob)
    ax = drawing.prepare_axes(ax, "predicted probability", "observed share")
    x = table["predicted"]
    diagonal = [0, min(1.1 * x.max(), 1.0)]  # zoom in for a rare outcome
    (line,) = ax.plot(diagonal, diagonal, color=drawing.BLACK, lw=0.8, ls="--")
    ax.vlines(x, table["lower"], table["upper"], color=drawing.BLUE, lw=1.4)
    (points,) = ax.plot(x, table["observed"], "o", color=drawing.BLUE, ms=5)
    observed_label = f"observed, with {drawing.format_percent(ci_prob)} interval"
    drawing.add_legend(ax, [(points, observed_label), (line, "perfect calibration")])
    return ax
