"""Logarithmic axes with decimal tick labels, and colour scales."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from bayescount.arrays import Array
from bayescount.plots.drawing import format_value

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type AxisName = Literal["x", "y"]

DIVERGING_COLORMAP = "RdBu_r"  # red above 0 and blue below


def set_log_scale(ax: "Axes", axis_name: AxisName) -> None:
    """Make an axis logarithmic. Call it after drawing: the ticks depend on the current limits."""
    ax.set(**{f"{axis_name}scale": "log"})
    low, high = getattr(ax, f"get_{axis_name}lim")()
    _set_ticks(ax, axis_name, _compute_log_ticks(low, high))


def set_log1p_scale(ax: "Axes", axis_name: AxisName, maximum: float, unit: float = 1.0) -> None:
    """Scale an axis as log(1 + value / unit), which is finite at 0, from 0 to `maximum`."""

    def forward(value: Array) -> Array:
        return np.sign(value) * np.log1p(np.abs(value) / unit)

    def inverse(position: Array) -> Array:
        return np.sign(position) * np.expm1(np.abs(position)) * unit

    getattr(ax, f"set_{axis_name}scale")("function", functions=(forward, inverse))
    limits = inverse(np.array([-0.04, 1.04]) * forward(np.array(max(maximum, unit))))
    ax.set(**{f"{axis_name}lim": tuple(limits)})
    _set_ticks(ax, axis_name, [0, *_compute_log_ticks(unit * 0.999, limits[1], sparse=True)])


def _compute_log_ticks(low: float, high: float, sparse: bool = False) -> Any:
    """Return round tick values in [low, high], about evenly spaced on a log scale."""
    from matplotlib.ticker import MaxNLocator

    if (decades := np.log10(high / low)) < 0.6 and not sparse:
        values = np.asarray(MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(low, high))
    else:
        steps = [1, 1.5, 2, 3, 5, 7] if decades < 1.1 and not sparse else [1, 2, 5]
        powers = np.arange(np.floor(np.log10(low)), np.log10(high) + 1)
        powers = powers[powers % np.ceil(max(decades, 1) / 7) == 0]
        values = np.outer(10**powers, steps if decades < 2.8 else [1]).ravel()
    return values[(values >= low) & (values <= high)]


def _set_ticks(ax: "Axes", axis_name: AxisName, values: Any) -> None:
    from matplotlib.ticker import FixedLocator, NullLocator

    axis = getattr(ax, f"{axis_name}axis")
    axis.set_major_locator(FixedLocator(values))
    axis.set_major_formatter(lambda value, _: format_value(value))
    axis.set_minor_locator(NullLocator())
