"""Shared drawing utilities: axes, styles, legends and literal (non-mathtext) labels.

Nothing here changes matplotlib's global settings.
"""

import textwrap
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayescount.arrays import Array
from bayescount.errors import ArgumentError
from bayescount.formula.columns import format_level

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The Okabe-Ito palette, which is safe for the common colour vision deficiencies.
BLUE, RED, BLACK, GRAY = "#0072B2", "#D55E00", "#222222", "#8A8A8A"
_COLORS = (BLUE, RED, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", BLACK)
_MARKERS = ("o", "s", "^", "D", "v", "P")
_LINESTYLES = ("-", "--", "-.", ":")
_MAX_SERIES = 12
MAX_COORDINATE = 1e100  # matplotlib does not draw a polygon with an infinite vertex


class Style(NamedTuple):
    """The style of a series. Adjacent series differ in every field, for greyscale printing."""

    color: str
    marker: str
    linestyle: str


def get_styles(series_count: int) -> list[Style]:
    """Return a distinct style for each of `series_count` series."""
    if series_count > _MAX_SERIES:
        raise ArgumentError(
            f"The figure has {series_count} series, but the maximum is {_MAX_SERIES}. Select a "
            "subset, or merge rare levels."
        )
    cycles = (_COLORS, _MARKERS, _LINESTYLES)
    return [Style(*(cycle[i % len(cycle)] for cycle in cycles)) for i in range(series_count)]


def prepare_axes(ax: "Axes | None", xlabel: str, ylabel: str, height: float = 4.0) -> "Axes":
    """Label and return `ax`, or the axes of a new figure if `ax` is None."""
    from matplotlib.axes import Axes

    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(6.4, height), layout="constrained")
    elif not isinstance(ax, Axes):
        raise ArgumentError(f"ax must be one matplotlib Axes, not a {type(ax).__name__}.")
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_xlabel(_wrap_text(xlabel, 60), parse_math=False)
    ax.set_ylabel(_wrap_text(ylabel, 42), parse_math=False)
    return ax


def add_legend(ax: "Axes", entries: Sequence[tuple[Any, str]], title: str = "") -> None:
    """Add a legend of (artist, label) `entries` above the data, or beside them if it is large."""
    handles, labels = zip(*entries, strict=True)
    width, height = np.array(ax.bbox.size) / ax.figure.dpi  # in inches
    entry_widths = 0.45 + 0.065 * np.array([len(label) for label in labels])
    column_count = (
        len(labels)
        if entry_widths.sum() < 1.1 * width
        else max(int(width // entry_widths.max()), 1)
    )
    height_fraction = (0.1 + 0.19 * (-(-len(labels) // column_count) + bool(title))) / height
    placement: dict[str, Any] = {"bbox_to_anchor": (1, 1)}
    if len(labels) <= 6 and height_fraction < 0.4:
        placement = {"ncols": column_count, "borderaxespad": 0.2, "columnspacing": 1.2}
        bottom, top = (scale := ax.yaxis.get_transform()).transform(np.array(ax.get_ylim()))
        new_top = scale.inverted().transform(
            np.array([bottom + (top - bottom) / (1 - height_fraction)])
        )
        ax.set_ylim(top=new_top.item())
    appearance: dict[str, Any] = {"fontsize": "small", "edgecolor": "none", "framealpha": 1}
    # matplotlib can drop a label that starts with an underscore, so the text is set afterwards.
    legend = ax.legend(
        handles, ["."] * len(labels), loc="upper left", alignment="left", **appearance, **placement
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=_wrap_text(label, 50), parse_math=False)
    legend.set_title(title)
    legend.get_title().set(size="small", parse_math=False)


def add_colorbar(ax: "Axes", mappable: Any, label: str, is_below: bool = False) -> None:
    """Add the colour scale of `mappable`, with an arrow at an end that some values exceed."""
    values, (low, high) = mappable.get_array(), mappable.get_clim()
    extend = ("neither", "min", "max", "both")[int(values.min() < low) + 2 * (values.max() > high)]
    location, shrink = ("bottom", 0.7) if is_below else ("right", 1.0)
    colorbar = ax.figure.colorbar(
        mappable, ax=ax, location=location, shrink=shrink, aspect=30, pad=0.03, extend=extend
    )
    ax.set_anchor("S" if is_below else "E")  # axes of a fixed aspect stay beside the colour bar
    colorbar.ax.locator_params(nbins=6)
    colorbar.set_label(_wrap_text(label, 60 if is_below else 42), parse_math=False)


def create_marker_handle(ax: "Axes", color: str, is_hollow: bool) -> Any:
    """Create a marker that appears only in the legend."""
    return ax.plot([], [], "o", color=color, mfc="white" if is_hollow else color, ms=4)[0]


def annotate_points(ax: "Axes", x: Array, y: Array, labels: Iterable[Any]) -> None:
    """Annotate each point, shifting a label down if it would overlap an earlier one."""
    occupied: list[Array] = []
    for point, label in zip(np.c_[x, y], labels, strict=True):
        position = ax.transData.transform(point) * 72 / ax.figure.dpi  # in points
        y_offset = 0
        while any((np.abs(position - (0, y_offset) - other) < (30, 9)).all() for other in occupied):
            y_offset += 3
        occupied.append(position - (0, y_offset))
        is_right = point[0] > np.mean(ax.get_xlim())
        ax.annotate(
            str(label),
            tuple(point),
            (-5 if is_right else 5, -y_offset),
            textcoords="offset points",
            ha="right" if is_right else "left",
            va="center",
            size="small",
            parse_math=False,
        )


def set_x_labels(ax: "Axes", labels: Sequence[Any]) -> None:
    """Label the x positions 0, 1, 2, ..., thinning and rotating the labels to fit."""
    stride = -(-len(labels) // 34)
    tick_labels = [str(label) for label in labels[::stride]]
    text_options: dict[str, Any] = {}
    longest_pair = max(len(a + b) for a, b in pairwise([*tick_labels, ""]))
    label_width = ax.bbox.width / ax.figure.dpi / len(tick_labels)  # in inches
    if label_width < 0.085 * (longest_pair / 2 + 0.4):
        rotated = {"rotation": 45, "ha": "right", "rotation_mode": "anchor", "fontsize": "small"}
        text_options = rotated if label_width > 0.19 else {"rotation": 90, "fontsize": "x-small"}
    ax.set_xticks(range(0, len(labels), stride), tick_labels, parse_math=False, **text_options)
    ax.set_xlim(-0.6, len(labels) - 0.4)


def set_integer_ticks(ax: "Axes", x: Array) -> None:
    """Restrict the ticks of a linear x axis to integers if all of `x` are integers."""
    if (x == np.round(x)).all():
        ax.locator_params("x", integer=True, min_n_ticks=1)


def set_date_ticks(ax: "Axes", axis_name: str = "x") -> None:
    """Label an axis whose values are days since 1970-01-01, Matplotlib's epoch, with dates."""
    from matplotlib import dates

    axis = getattr(ax, f"{axis_name}axis")
    axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
    axis.set_major_formatter(dates.ConciseDateFormatter(locator))


def is_shared_with_data(ax: "Axes", axis_name: str) -> bool:
    """Whether the axis `axis_name` ("x" or "y") is shared with a panel that has data."""
    siblings = getattr(ax, f"get_shared_{axis_name}_axes")().get_siblings(ax)
    return any(other.has_data() for other in siblings if other is not ax)


def set_y_labels(ax: "Axes", labels: Iterable[Any]) -> list[int]:
    """Label the y positions 0, 1, 2, ... from the top, and return the position of each label.

    On a shared y axis, the labels of earlier panels keep their positions.
    """
    new_labels = [_wrap_text(str(label), 40) for label in labels]
    tick_labels = []
    if is_shared_with_data(ax, "y"):
        tick_labels = ax.yaxis.get_major_formatter().format_ticks(list(ax.get_yticks()))
    tick_labels = list(dict.fromkeys([*tick_labels, *new_labels]))
    ax.set_yticks(range(len(tick_labels)), tick_labels, parse_math=False)
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(len(tick_labels) - 0.4, -0.6)
    return [tick_labels.index(label) for label in new_labels]


def draw_points(ax: "Axes", x: Array, y: Array, color: str = GRAY, marker: str = "o") -> Any:
    """Draw points whose size and opacity decrease with their count. Rasterise above 2,000."""
    from matplotlib.colors import to_rgb

    log_count = np.log10(max(len(x), 1))
    size, alpha = np.interp(log_count, [2, 5], [4, 1.5]), np.interp(log_count, [2, 5], [0.6, 0.4])
    # Overlapping points must remain lighter than the lines drawn over them.
    tint = 1 - (1 - np.array(to_rgb(color))) * np.interp(log_count, [2.5, 4], [1, 0.5])
    (points,) = ax.plot(
        x, y, marker, color=tint, ms=size, alpha=alpha, mew=0, rasterized=len(x) > 2000, zorder=1
    )
    return points


def draw_band(
    ax: "Axes", x: Array, limits: Array, style: Style, line_width: float = 1.8
) -> tuple[Any, Any]:
    """Draw a line in its band, from `limits` (3, points): estimate, lower and upper."""
    band = fill_interval(ax, x, limits[1], limits[2], style.color, alpha=0.18)
    line_format = style.linestyle if np.ptp(x) else "_"
    y = np.minimum(limits[0], MAX_COORDINATE)
    return band, ax.plot(x, y, line_format, color=style.color, lw=line_width, zorder=3)[0]


def fill_interval(
    ax: "Axes", x: Array, lower: Array, upper: Array, color: str, alpha: float
) -> Any:
    """Shade from `lower` to `upper`. At a single value of `x`, that is a wide vertical line."""
    lower, upper = np.minimum([lower, upper], MAX_COORDINATE)
    if not np.ptp(x):
        return ax.vlines(x[:1], lower[:1], upper[:1], color=color, alpha=alpha, lw=6)
    return ax.fill_between(
        x, lower, upper, color=color, alpha=alpha, lw=0, rasterized=len(x) > 2000
    )


def add_jitter(positions: Array, half_width: float) -> Array:
    """Add uniform noise on [-half_width, half_width] to `positions`, with a fixed seed."""
    return positions + np.random.default_rng(0).uniform(-half_width, half_width, len(positions))


def get_dodge_offsets(series_count: int, width: float = 0.6) -> Array:
    """Return the offsets that place `series_count` series side by side within `width`."""
    return (np.arange(series_count) - (series_count - 1) / 2) * width / series_count


def format_percent(probability: float) -> str:
    """Format 0.95 as ``95%``."""
    return f"{100 * probability:g}%"


def format_value(value: Any) -> str:
    """Format a level or date unchanged, and a number to about four significant digits."""
    if isinstance(value, str | datetime):
        return format_level(value)
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def _wrap_text(text: str, width: int) -> str:
    return textwrap.fill(text, width, break_on_hyphens=False) if len(text) > width else text
