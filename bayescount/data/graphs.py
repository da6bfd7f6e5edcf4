"""Reading which areas are neighbours."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayescount.arrays import Array
from bayescount.errors import ArgumentError, DataError, format_items, format_suggestion
from bayescount.formula.columns import (
    convert_to_factor,
    convert_to_frame,
    format_first_rows,
    read_column,
)


class Graph(NamedTuple):
    """An undirected graph. Its labels are written and sorted as the levels of a factor are."""

    labels: list[str]
    edges: Array  # (2, edges): each pair of indices once, the lower first

    def build_adjacency(self) -> sparse.csr_array:
        """Build the symmetric matrix that is 1 for each pair of neighbours."""
        size = len(self.labels)
        upper = sparse.csr_array((np.ones(self.edges.shape[1]), tuple(self.edges)), (size, size))
        return upper + upper.T

    def find_indices(self, areas: pd.Categorical, name: str, index: pd.Index) -> Array:
        """Find each row's area. `name` and `index` describe the column in an error."""
        indices = pd.Index(self.labels).get_indexer(areas.categories)[areas.codes]
        if (is_missing := indices < 0).any():
            raise DataError(
                f"{name!r} has a label that is not in its graph: "
                f"{format_first_rows(areas, is_missing, index)}. "
                f"{format_suggestion(areas[is_missing][0], self.labels)} For an area without "
                "neighbours, pair it with itself, or give it an empty list in a dict."
            )
        return indices


def read_graphs(graphs: Any, frame: pd.DataFrame) -> dict[str, Graph]:
    """Read the argument `graphs=`: None, or a dict from columns of `frame` to their graphs."""
    if graphs is None:
        return {}
    if not isinstance(graphs, Mapping) or not all(name in frame.columns for name in graphs):
        actual = (
            format_items(graphs) if isinstance(graphs, Mapping) else f"a {type(graphs).__name__}"
        )
        raise ArgumentError(
            "graphs= takes a dict from a column of the data to its graph, as in {'area': pairs}. "
            f"It received {actual}."
        )
    return {name: read_graph(graph, name) for name, graph in graphs.items()}


def read_graph(graph: Any, name: str) -> Graph:
    """Read a frame of pairs, a dict of neighbours, or a libpysal `Graph` or `W`, for column `name`.

    A pair in either direction makes two areas neighbours. A pair of an area with itself only
    lists it.
    """
    if isinstance(graph, Graph):
        return graph
    if isinstance(neighbors := getattr(graph, "neighbors", graph), Mapping):
        pairs = _list_pairs(neighbors, name)
    else:
        pairs = _read_pairs(graph, name)
    if not len(pairs) or pairs.isna().any():
        raise DataError(
            f"The graph for {name!r} is empty, or has a missing label. Give both labels of each "
            "pair; pair an area without neighbours with itself."
        )
    areas = convert_to_factor(read_column(pairs))
    edges = np.unique(np.sort(areas.codes.astype(np.int64).reshape(2, -1), axis=0), axis=1)
    return Graph(list(areas.categories), edges[:, edges[0] != edges[1]])


def _list_pairs(neighbors: Mapping[Any, Any], name: str) -> pd.Series:
    """The first label of every pair, followed by the second."""
    for area, others in neighbors.items():
        if isinstance(others, str) or not isinstance(others, Iterable):
            raise ArgumentError(
                f"In the graph for {name!r}, the neighbours of {area!r} must be a list of labels, "
                f"not {others!r}."
            )
    pairs = [(area, other) for area, others in neighbors.items() for other in (area, *others)]
    return pd.Series([label for labels in zip(*pairs, strict=True) for label in labels], name=name)


def _read_pairs(graph: Any, name: str) -> pd.Series:
    frame = (
        convert_to_frame(graph, f"The graph for {name!r}") if hasattr(graph, "columns") else None
    )
    if frame is None or frame.shape[1] != 2:
        actual = f"a {type(graph).__name__}" if frame is None else format_items(frame.columns)
        raise ArgumentError(
            f"The graph for {name!r} must be a data frame with two columns of neighbouring labels, "
            "a dict from a label to its neighbours, or a libpysal Graph or W. It received "
            f"{actual}."
        )
    return pd.concat([frame.iloc[:, 0], frame.iloc[:, 1]], ignore_index=True).rename(name)
