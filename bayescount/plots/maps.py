"""A choropleth map of area effects, fitted means or observed values."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayescount.effects.cells import Cells
from bayescount.effects.measures import build_measure
from bayescount.effects.predictors import get_specification
from bayescount.effects.tables import INTERVAL_COLUMNS, summarize_combinations
from bayescount.errors import (
    ArgumentError,
    DataError,
    DataWarning,
    emit_warning,
    format_items,
    get_interval_probabilities,
    require_choice,
)
from bayescount.formula.columns import (
    convert_to_factor,
    get_missing_mask,
    read_column,
    select_columns,
)
from bayescount.plots import drawing, observations, scales
from bayescount.plots.geometries import read_outlines
from bayescount.progress import show_progress
from bayescount.results import Fit
from bayescount.specification import Specification
from bayescount.terms.spatial import IcarTerm

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_VECTOR_VERTEX_COUNT = 20_000


def plot_map(
    fit: Fit,
    geometries: Any,
    area: str | None = None,
    *,
    kind: str = "effect",
    statistic: str = "estimate",
    part: str = "main",
    rate: bool = True,
    limits: tuple[float, float] | None = None,
    ci_prob: float = 0.95,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw each area in the colour of its effect, its fitted mean or its observed mean.

    Parameters
    ----------
    fit : Fit
    geometries : GeoDataFrame, GeoSeries or dict
        The polygons of the areas, labelled by a column named `area` or else by the index. A dict's
        values are GeoJSON, or have `__geo_interface__`, as shapely's do.
    area : str, optional
        The column that labels the areas. By default, that of the model's `icar` or `bym2` term.
    kind : {"effect", "mean", "observed"}
        `effect` is the sum of the area's `icar`, `bym2` and ``(1 | area)`` effects, on the scale
        of the link. The others average over the area's rows.
    statistic : {"estimate", "lower", "upper"}
        The estimate, or a limit of its interval.
    part : {"main", "zero", "dispersion"}
        The part whose effects are drawn.
    rate : bool
        With an exposure or offset, divide the counts by it. Successes are always per trial.
    limits : (float, float), optional
        The ends of the colour scale, so that several maps can share it.
    ci_prob : float
    ax : Axes, optional

    Examples
    --------
    >>> data = pd.DataFrame({"area": range(6), "y": [2, 3, 9, 14, 30, 33]})
    >>> graph = {i: [i + 1] for i in range(5)}
    >>> fit = bc.Model("y ~ icar(area)", data, "poisson", graphs={"area": graph}).fit("mle")
    >>> rings = {i: [(i, 0), (i + 1, 0), (i + 1, 1), (i, 1)] for i in range(6)}
    >>> squares = {i: {"type": "Polygon", "coordinates": [x]} for i, x in rings.items()}
    >>> ax = bc.plots.plot_map(fit, squares)
    """
    from matplotlib.collections import PathCollection

    model = get_specification(fit)
    require_choice("kind of map", kind, ("effect", "mean", "observed"))
    require_choice("statistic", statistic, INTERVAL_COLUMNS[: 1 if kind == "observed" else None])
    require_choice("part", part, model.designs if kind == "effect" else ["main"])
    get_interval_probabilities(ci_prob)
    _check_limits(limits)
    area = _find_area_column(model) if area is None else area
    if not isinstance(area, str):
        raise ArgumentError(f"area takes the name of one column, not a {type(area).__name__}.")
    outlines = read_outlines(geometries, area)
    with show_progress():
        if kind == "effect":
            table, label = _compute_effects(fit, area, part, ci_prob)
        else:
            table, label = _compute_means(fit, area, kind, rate, ci_prob)
    _check_labels(table.index, list(outlines), area)
    if statistic != "estimate":
        label = f"{statistic} {drawing.format_percent(ci_prob)} limit of {label}"

    values, paths = table[statistic].reindex(outlines).to_numpy(), list(outlines.values())
    ax = drawing.prepare_axes(ax, "", "")
    options: dict[str, Any] = {
        "linewidths": np.interp(np.log10(len(paths)), [2, 3.5], [0.4, 0.05]),
        "edgecolors": drawing.GRAY,
        "rasterized": sum(map(len, paths)) > _MAX_VECTOR_VERTEX_COUNT,
    }
    has_value = ~np.isnan(values)
    colormap = scales.DIVERGING_COLORMAP if kind == "effect" else "viridis"
    areas = PathCollection([paths[i] for i in np.flatnonzero(has_value)], cmap=colormap, **options)
    areas.set_array(values := values[has_value])
    if limits is None and kind == "effect":
        limits = -(limit := max(np.abs(values).max(), 1e-3)), limit
    areas.set_clim(*((values.min(), values.max()) if limits is None else limits))
    ax.add_collection(areas, autolim=False)
    if not has_value.all():
        empty_paths = [paths[i] for i in np.flatnonzero(~has_value)]
        empty_areas = PathCollection(empty_paths, facecolors="white", hatch="////", **options)
        ax.add_collection(empty_areas, autolim=False)
        label += " (hatched: no value)"
    ax.update_datalim(np.vstack([path.vertices for path in paths]))
    ax.margins(0.01)
    # A degree of longitude is shorter than one of latitude, by the cosine of the latitude.
    is_geographic = getattr(getattr(geometries, "crs", None), "is_geographic", False)
    aspect = 1 / np.cos(np.radians(np.mean(ax.dataLim.intervaly))) if is_geographic else 1.0
    ax.set_aspect(aspect)
    ax.set_axis_off()
    drawing.add_colorbar(ax, areas, label, ax.dataLim.width > 1.5 * aspect * ax.dataLim.height)
    return ax


def _find_area_column(model: Specification) -> str:
    terms = (x for x in model.layout.latent_terms if isinstance(x, IcarTerm))
    if len(names := {term.syntax.arguments[0].name for term in terms}) != 1:
        raise ArgumentError(
            f"Name the column of areas in area=, since {model.formula!r} has "
            f"{'several area columns' if names else 'no icar() or bym2() term'}."
        )
    return names.pop()


def _compute_effects(fit: Fit, area: str, part: str, ci_prob: float) -> tuple[pd.DataFrame, str]:
    """Sum the intercepts of the terms of `area`, in the areas that all of those terms have."""
    layout, terms = fit._specification.layout, {}
    for term in layout.latent_terms:
        name = term.syntax.arguments[0].name if isinstance(term, IcarTerm) else term.label
        if (term.part, name) == (part, area) and "Intercept" in term.column_names:
            terms[term] = term.build_effect_matrix()
    if not terms:
        raise ArgumentError(
            f"The {part} part has no effects of {area!r}. Add icar(), bym2() or a group term for "
            "it, or use kind='mean'."
        )
    labels = sorted(set.intersection(*(set(names) for names, _ in terms.values())))
    identity, matrix = (
        sparse.eye_array(layout.size, format="csr"),
        sparse.csr_array((len(labels), layout.size)),
    )
    for term, (names, by_level) in terms.items():
        indices = layout.get_effects(term, np.arange(layout.size))
        selection = identity[indices[:, term.column_names.index("Intercept")]]
        matrix += sparse.csr_array(by_level)[pd.Index(names).get_indexer(labels)] @ selection
    interval = summarize_combinations(fit._estimate, matrix, ci_prob)
    link = observations.get_link(fit._specification, part)
    label = next(iter(terms)).format_name(f"effect of {area}, on the {link.name} scale")
    return pd.DataFrame(interval._asdict(), labels), label


def _compute_means(
    fit: Fit, area: str, kind: str, rate: bool, ci_prob: float
) -> tuple[pd.DataFrame, str]:
    model = fit._specification
    frame = select_columns(model.data, [area]).iloc[model.row_indices]
    if get_missing_mask(frame)[area].any():
        raise DataError(f"Column {area!r} has missing values. Give each row of the fit its area.")
    areas, measure = convert_to_factor(read_column(frame[area])), build_measure(model, "mean", rate)
    cells = Cells(model.read_new_rows(None), areas.codes, model.frequency, measure)
    if kind == "observed":
        table = pd.DataFrame({"estimate": cells.average_values(model.y)}, areas.categories)
        return table, f"observed {measure.name}"
    limits = cells.predict_means(fit._estimate, ci_prob)
    return pd.DataFrame(limits.T, areas.categories, INTERVAL_COLUMNS), f"fitted {measure.name}"


def _check_limits(limits: Any) -> None:
    array = np.asarray((0, 1) if limits is None else limits)
    is_pair = array.shape == (2,) and array.dtype.kind in "iuf"
    if not (is_pair and np.isfinite(array).all() and array[0] < array[1]):
        raise ArgumentError(f"limits must be two finite numbers (low, high), not {limits!r}.")


def _check_labels(labels: pd.Index, geometry_labels: list[str], area: str) -> None:
    missing = labels.difference(geometry_labels, sort=False)
    if len(missing) == len(labels):
        raise DataError(
            f"No label of {area!r} ({format_items(labels, 3)}) is among those of geometries "
            f"({format_items(geometry_labels, 3)}). Give geometries that column, or index by it."
        )
    if len(missing):
        emit_warning(
            f"Omitted {len(missing)} of the {len(labels)} areas of {area!r}, which have no "
            f"geometry: {format_items(missing)}.",
            DataWarning,
        )
