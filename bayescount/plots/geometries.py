"""Reading the outlines of areas from objects that have `__geo_interface__`, or from GeoJSON."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayescount.arrays import Array
from bayescount.errors import ArgumentError, DataError
from bayescount.formula.columns import convert_to_factor, read_column

if TYPE_CHECKING:
    from matplotlib.path import Path


def read_outlines(geometries: Any, area: str) -> dict[str, "Path"]:
    """Read each label's polygons as one path. A frame's labels are its column `area`, or its index.

    A label may be repeated, for the pieces of one area. One without coordinates is omitted.
    """
    from matplotlib.path import Path

    if isinstance(geometries, pd.DataFrame) and hasattr(geometries, "geometry"):
        labels = geometries[area] if area in geometries else geometries.index
        shapes = list(geometries.geometry)
    elif isinstance(geometries, Mapping | pd.Series):
        labels, shapes = list(geometries.keys()), [shape for _, shape in geometries.items()]
    else:
        raise ArgumentError(
            "geometries takes a GeoDataFrame, a GeoSeries, or a dict from an area's label to its "
            f"polygon, not a {type(geometries).__name__}."
        )
    if (labels := pd.Series(list(labels), name=area)).empty or labels.isna().any():
        raise DataError(f"geometries is empty, or has a missing label. Label each by its {area!r}.")
    rings: dict[str, list[Path]] = {}
    for label, shape in zip(convert_to_factor(read_column(labels)), shapes, strict=True):
        for vertices in _iter_rings(shape, label):
            rings.setdefault(label, []).append(Path(np.r_[vertices, vertices[:1]], closed=True))
    return {label: Path.make_compound_path(*paths) for label, paths in rings.items()}


def _iter_rings(shape: Any, label: str) -> Iterator[Array]:
    """Yield exteriors anticlockwise and holes clockwise, so that matplotlib leaves holes empty."""
    match getattr(shape, "__geo_interface__", shape):
        case None:
            return
        case {"type": "Feature", "geometry": geometry}:
            yield from _iter_rings(geometry, label)
        case {"geometries": members} | {"features": members}:
            for member in members:
                yield from _iter_rings(member, label)
        case {"type": "MultiPolygon", "coordinates": polygons}:
            for rings in polygons:
                yield from _iter_rings({"type": "Polygon", "coordinates": rings}, label)
        case {"type": "Polygon", "coordinates": rings}:
            for index, ring in enumerate(rings):
                vertices = _read_vertices(ring, label)
                x, y = (vertices - vertices[0]).T
                is_anticlockwise = x @ np.roll(y, -1) > y @ np.roll(x, -1)
                yield vertices if is_anticlockwise == (index == 0) else vertices[::-1]
        case other:
            kind = other.get("type", "dict") if isinstance(other, Mapping) else type(other).__name__
            raise DataError(
                f"The geometry of {label!r} is a {kind}, but a map needs a Polygon or a "
                "MultiPolygon, as GeoJSON or with __geo_interface__."
            )


def _read_vertices(ring: Any, label: str) -> Array:
    try:
        vertices = np.array([(x, y) for x, y, *_ in ring], dtype=float)
    except (TypeError, ValueError):
        vertices = np.empty((0, 2))
    if len(vertices) < 3 or not np.isfinite(vertices).all():
        raise DataError(
            f"The polygon of {label!r} must be a list of rings, each of three or more finite "
            "points (x, y)."
        )
    return vertices
