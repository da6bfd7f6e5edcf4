"""What the order of a model's rows can stand for."""

import itertools

import numpy as np
import pandas as pd
from scipy import special

from bayescount.arrays import Array
from bayescount.specification import Specification

_MIN_LOG_ORDERING_COUNT = np.log(1e4)  # with fewer orderings, sorted runs may be due to chance
_MIN_ASYMMETRY, _MIN_STEP_RATIO = (
    3.0,
    2.0,
)  # rises against falls: in standard errors, and as a ratio


def explain_unusable_order(model: Specification) -> str | None:
    """Say why row order is no evidence on autocorrelation, if it is not."""
    if model.nobs > len(model.y):
        return "rows with frequencies have no order"
    proportions = [] if model.rows.trials is None else [model.y / np.maximum(model.rows.trials, 1)]
    if any(_is_sorted(model, response) for response in (model.y, *proportions)):
        return "the rows are sorted by the response"
    if _is_expanded_table(model):
        return "identical rows are adjacent, as in an expanded frequency table"
    return None


def find_time_column(model: Specification) -> str | None:
    """Find a column of the data that counts the rows in steps of 1, or of increasing dates."""
    for name, column in model.data.items():
        if name in model.response.columns or column.dtype.kind not in "iufM" or column.hasnans:
            continue
        is_date = column.dtype.kind == "M"
        steps = column.diff().iloc[1:]
        if (steps > pd.Timedelta(0) if is_date else (steps == 1) & (column.iloc[0] % 1 == 0)).all():
            return str(name)
    return None


def find_sorting_columns(model: Specification) -> list[str]:
    """Find the model's predictors by which the rows are sorted."""
    columns = (model.data[name].iloc[model.row_indices] for name in model.predictor_columns)
    return [
        str(column.name)
        for column in columns
        if column.dtype.kind in "iufM"
        and (column.is_monotonic_increasing or column.is_monotonic_decreasing)
        and column.nunique() > 2
    ]


def _is_expanded_table(model: Specification) -> bool:
    """Whether most rows repeat another, and all the copies of each row are adjacent."""
    unique_indices, inverse_indices = model.rows.find_unique_rows()
    run_count = 1 + np.count_nonzero(np.diff(inverse_indices))
    return run_count == len(unique_indices) <= len(model.y) / 2


def _is_sorted(model: Specification, response: Array) -> bool:
    """Whether `response` is sorted overall, or within blocks of rows."""
    steps = np.sign(np.diff(response))
    fewer, more = sorted([np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)])
    if fewer == 0:
        return True
    # Blocks that no predictor marks still give far more rises than falls, or the reverse.
    if more >= _MIN_STEP_RATIO * fewer and more - fewer > _MIN_ASYMMETRY * np.sqrt(more + fewer):
        return True
    columns = (model.data[name].iloc[model.row_indices] for name in model.predictor_columns)
    boundaries = [np.diff(pd.factorize(column)[0]) != 0 for column in columns]
    # A sort by several columns starts a block where any of them changes.
    boundaries.sort(key=np.count_nonzero)
    joint_boundaries = itertools.accumulate(boundaries, np.logical_or)
    return any(_is_sorted_in_blocks(steps, x) for x in (*boundaries, *joint_boundaries))


def _is_sorted_in_blocks(steps: Array, is_boundary: Array) -> bool:
    inner_steps = steps[~is_boundary]
    if (inner_steps > 0).any() and (inner_steps < 0).any():
        return False
    block_sizes, run_sizes = (
        np.bincount(np.cumsum(np.r_[0, x])) for x in (is_boundary, is_boundary | (steps != 0))
    )
    log_count = special.gammaln(block_sizes + 1).sum() - special.gammaln(run_sizes + 1).sum()
    return bool(log_count > _MIN_LOG_ORDERING_COUNT)
