"""Data preparation shared by the plots: axis positions, moments and binning."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayescount.arrays import Array
from bayescount.data.row_batch import RowBatch
from bayescount.data.row_source import RowSource
from bayescount.effects.predictors import get_specification
from bayescount.errors import ArgumentError, require_choice
from bayescount.families.links import LOG, LOGIT, Link
from bayescount.formula.columns import (
    convert_to_factor,
    convert_to_numbers,
    format_level,
    read_column,
)
from bayescount.results import Fit
from bayescount.specification import Specification

_MAX_DRAWS = 100  # sufficient at plot resolution


def to_fit_dict(fits: Fit | Mapping[str, Fit]) -> dict[str, Fit]:
    """Return `fits` as a dict. A single fit is keyed by its family name."""
    if not isinstance(fits, Mapping):
        return {get_specification(fits).family.name: fits}
    if not fits or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise ArgumentError("fits must be a Fit or a dict from names to fits: {'a': fit_a}.")
    return {str(name): fit for name, fit in fits.items()}


def expand_frequencies(fit: Fit) -> Fit:
    """Return an equivalent fit in which each row is repeated by its frequency."""
    model = get_specification(fit)
    if model.nobs == len(model.y):
        return fit
    rows = replace(
        model.rows.select_rows(model.observation_rows),
        frequency=np.ones(model.nobs, np.int64),
        weight=np.ones(model.nobs),
    )
    data = model.data.iloc[model.row_indices[model.observation_rows]]
    expanded = replace(model, data=data, row_indices=np.arange(model.nobs), rows=rows)
    return replace(fit, _estimate=replace(fit._estimate, model=expanded))


def compute_moments(fit: Fit) -> tuple[Array, Array]:
    """Return the mean and variance of each response, (rows,) each, averaged over the draws."""
    model, sample = fit._specification, fit._estimate.predictive_points

    points = sample[:: -(-len(sample) // _MAX_DRAWS)]

    def average_moments(rows: RowBatch) -> Array:
        eta = rows.compute_predictors(points)
        return np.mean([model.family.mean(eta), model.family.variance(eta)], axis=1)

    mean, variance = RowSource(model.rows).map_unique_rows(
        average_moments, len(points), "Predicting"
    )
    return mean, variance * fit.scale


def get_positions(
    column: pd.Series, levels: tuple[str, ...] = (), as_levels: bool = False
) -> tuple[Array, list[str]]:
    """Return each value's axis coordinate, and the level names if the column is categorical."""
    values = read_column(column)
    if not (as_levels or levels or isinstance(values, pd.Categorical) or values.dtype == bool):
        return convert_to_numbers(values), []
    categorical = convert_to_factor(values)
    names = list(levels or categorical.categories)
    level_indices = pd.Index(names).get_indexer(categorical.categories)
    return level_indices[categorical.codes].astype(float), names


def select_levels(name: str, levels: Collection[str], selection: Any) -> list[str]:
    """Validate a `selection` of one or more `levels` of the column `name`, and format it."""
    selected = list(map(format_level, selection if np.ndim(selection) else [selection]))
    for level in selected or [selection]:
        require_choice(f"level of {name!r}:", level, levels)
    return list(dict.fromkeys(selected))


def get_link(model: Specification, part: str) -> Link:
    """Return the link of one part."""
    return {"main": model.family.link, "zero": LOGIT, "dispersion": LOG}[part]


def is_date_column(column: pd.Series) -> bool:
    """Whether `column` contains dates, which `get_positions` converts to days."""
    return isinstance(read_column(column.dropna().iloc[:1]), pd.DatetimeIndex)


def assign_bins(x: Array, weights: Array, bin_count: int | None = None) -> Array:
    """Return each row's index among bins of about equal weight along `x`. Ties share a bin."""
    bin_count = bin_count or int(np.clip(np.sqrt(weights.sum()) / 2, 4, 20))
    values, inverse_indices = np.unique(x, return_inverse=True)
    if len(values) <= bin_count:
        return inverse_indices
    totals = np.bincount(inverse_indices, weights)
    midpoints = (np.cumsum(totals) - totals / 2) / totals.sum()
    return np.unique(np.floor(midpoints * bin_count), return_inverse=True)[1][inverse_indices]


def compute_bin_means(values: Array, bin_indices: Array, weights: Array) -> Array:
    """Return the weighted mean of `values` in each bin."""
    return np.bincount(bin_indices, weights * values) / np.bincount(bin_indices, weights)
