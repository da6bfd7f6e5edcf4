"""The check that successive times are independent, and the residual correlogram."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayescount.arrays import Array
from bayescount.checks import row_order
from bayescount.checks.correlation import Units, compute_neighbor_correlations
from bayescount.checks.result import Check
from bayescount.checks.score_residuals import (
    ScoreResiduals,
    compute_score_residuals,
    require_fitted_distribution,
)
from bayescount.checks.structure import (
    ScoreTest,
    StructureEvidence,
    describe_residuals,
    read_model_column,
)
from bayescount.checks.suggestions import Suggestion, list_calls, suggest_term
from bayescount.errors import ArgumentError, DataError, format_items, require_integer
from bayescount.formula.columns import convert_to_factor, convert_to_numbers
from bayescount.formula.expression import quote_column_name
from bayescount.results import Fit
from bayescount.specification import Specification

# A persistent effect under much noise shows little at any one lag, so a second test pools several.
_POOLED_LAG_WEIGHTS = 0.8 ** np.arange(8)
_MAX_GAP = 2**20  # in steps; a longer gap, or the start of a series, counts as this


class Timeline(NamedTuple):
    """The distinct pairs of a series and a time, in order."""

    indices: Array  # of each row's pair
    positions: Array  # of each pair, in steps, with the series far apart

    def build_adjacency(self, lags: Sequence[int], weights: Any = 1.0) -> sparse.csr_array:
        """Build the symmetric matrix with `weights` between the times that are `lags` apart."""
        targets, size = self.positions[:, None] + lags, len(self.positions)
        later = np.minimum(np.searchsorted(self.positions, targets), size - 1)
        is_pair = self.positions[later] == targets
        pointers = np.r_[0, np.cumsum(is_pair.sum(axis=1))]
        arrays = (is_pair * weights)[is_pair], later[is_pair], pointers
        upper = sparse.csr_array(arrays, (size, size))
        return upper + upper.T


def check_autocorrelation(
    fit: Fit,
    time: str | None = None,
    by: str | None = None,
    *,
    data: Any = None,
    random_seed: Any = None,
) -> Check:
    """Check whether the residuals of nearby times are correlated.

    It tests the correlation at lag 1, of either sign, and a weighted mean over lags 1 to 8, in the
    main part and in any zero part. It reports the first, unless only another test fails.

    Parameters
    ----------
    fit : Fit
        A mode or a posterior.
    time : str, optional
        A column of numbers or dates. Rows at one time are added up, and a step is the median
        interval between times. By default the rows are taken in their order.
    by : str, optional
        A column that labels separate series.
    data : DataFrame, optional
        The data of the fit, if the fit lacks those columns.
    random_seed : int or Generator, optional

    Returns
    -------
    Check

    Examples
    --------
    >>> data = pd.DataFrame({"t": range(60), "y": np.repeat([2, 9, 4, 12, 3, 7], 10)})
    >>> fit = bc.Model("y ~ 1", data, "poisson").fit("mle")
    >>> bc.checks.check_autocorrelation(fit, "t", random_seed=1).suggested_formula
    'y ~ ar1(t)'
    """
    model = require_fitted_distribution(fit)
    times, series = _read_times(model, time, by, data)
    if time is None and (reason := row_order.explain_unusable_order(model)):
        return StructureEvidence([], f"{reason}; give time= to test them").build_check()
    residuals = compute_score_residuals(fit, random_seed)
    if time is None:
        return assess_row_order(model, residuals, series, by).build_check()
    has_whole_steps = isinstance(times, pd.DatetimeIndex) or not np.any(times % 1)

    def suggest_for_part(part: str) -> Suggestion:
        return _suggest_time_term(model, part, time, by, "ar1" if has_whole_steps else "s")

    timeline = _build_timeline(convert_to_numbers(times), series)
    return _assess_timeline(residuals, timeline, f"over {time!r}", suggest_for_part).build_check()


def compute_correlogram(
    fit: Fit,
    time: str | None = None,
    by: str | None = None,
    *,
    max_lag: int = 24,
    data: Any = None,
    random_seed: Any = None,
) -> pd.DataFrame:
    """Compute the autocorrelation of the main part's residuals at lags 1 to `max_lag`.

    The other parameters are those of `check_autocorrelation`.

    Returns
    -------
    DataFrame
        Indexed by `lag`: the `observed` correlation, its `expected` value under the model, and the
        `lower` and `upper` limits of a pointwise 95% band. A lag without pairs is NaN.

    Examples
    --------
    >>> data = pd.DataFrame({"t": range(60), "y": np.tile([2, 9, 4], 20)})
    >>> fit = bc.Model("y ~ 1", data, "poisson").fit("mle")
    >>> bc.checks.compute_correlogram(fit, "t", max_lag=3)["observed"].round(1).tolist()
    [-0.5, -0.5, 1.0]
    """
    model = require_fitted_distribution(fit)
    require_integer("max_lag", max_lag, minimum=1)
    times, series = _read_times(model, time, by, data)
    if time is None and (reason := row_order.explain_unusable_order(model)):
        raise ArgumentError(f"A correlogram needs time= here, because {reason}.")
    timeline = _build_timeline(convert_to_numbers(times), series)
    lags = pd.RangeIndex(1, max_lag + 1, name="lag")
    table = pd.DataFrame(math.nan, lags, ["observed", "expected", "lower", "upper"])
    for residuals in (x for x in compute_score_residuals(fit, random_seed) if x.part == "main"):
        units = Units.from_indices(residuals, timeline.indices, len(timeline.positions))
        adjacencies = [timeline.build_adjacency([lag]) for lag in lags]
        for lag, x in enumerate(compute_neighbor_correlations(residuals, units, adjacencies), 1):
            if x:
                table.loc[lag] = x.observed, x.mean, *x.compute_limits()
    return table


def assess_row_order(
    model: Specification,
    part_residuals: Sequence[ScoreResiduals],
    series: Array | None = None,
    by: str | None = None,
) -> StructureEvidence:
    """Test for autocorrelation in the order of the rows, within each of any `series`."""
    time = row_order.find_time_column(model)
    curve_columns = row_order.find_sorting_columns(model)

    def suggest_for_part(part: str) -> Suggestion:
        if time:
            suggestion = _suggest_time_term(model, part, time, by, "ar1")
            opening = f"If {time!r} is a time, {suggestion.hint[0].lower()}{suggestion.hint[1:]}"
        else:
            suggestion = Suggestion("")
            opening = "If the rows are in order of time, give them a column t, and add ar1(t)."
        sentences = [opening, "If they are in groups g, run check_clustering, and add (1 | g)."]
        if curve_columns:
            sentences.append(
                f"They are sorted by {format_items(curve_columns)}, so a missing curve has the "
                "same effect."
            )
        return suggestion._replace(hint=" ".join(sentences))

    timeline = _build_timeline(model.row_indices, series)
    return _assess_timeline(part_residuals, timeline, "in row order", suggest_for_part)


def _assess_timeline(
    part_residuals: Sequence[ScoreResiduals],
    timeline: Timeline,
    order_text: str,
    suggest_for_part: Callable[[str], Suggestion],
) -> StructureEvidence:
    lag_count = len(_POOLED_LAG_WEIGHTS)
    adjacencies = [
        timeline.build_adjacency([1]),
        timeline.build_adjacency(range(1, lag_count + 1), _POOLED_LAG_WEIGHTS),
    ]
    tests = []
    for residuals in part_residuals:
        units = Units.from_indices(residuals, timeline.indices, len(timeline.positions))
        first, pooled = compute_neighbor_correlations(residuals, units, adjacencies)
        subject = f"correlation of the {describe_residuals(residuals.part)} {order_text}"
        failure = "Autocorrelation", suggest_for_part(residuals.part)
        if first:
            tests.append(ScoreTest(first, f"the lag-1 {subject}", *failure, is_two_sided=True))
        if pooled:
            tests.append(
                ScoreTest(pooled, f"the mean {subject}, at lags 1 to {lag_count},", *failure)
            )
    reason = "the model already fits each time, or no two nearby times have enough data"
    return StructureEvidence(tests, reason, prefers_first=True)


def _read_times(
    model: Specification, time: str | None, by: str | None, data: Any
) -> tuple[Array | pd.DatetimeIndex, Array | None]:
    """Return each row's time, and the index of its series if there are several."""
    times = model.row_indices if time is None else read_model_column(model, time, data, "time")
    if isinstance(times, pd.Categorical):
        raise DataError(
            f"The time {time!r} holds labels, such as {times[0]!r}. Convert it to numbers, or to "
            "dates with pd.to_datetime."
        )
    series = None if by is None else convert_to_factor(read_model_column(model, by, data, "by"))
    return times, None if series is None else series.codes


def _build_timeline(times: Array, series: Array | None) -> Timeline:
    series = np.zeros(len(times), dtype=np.int64) if series is None else series
    order = np.lexsort([times, series])
    intervals, is_new_series = np.diff(times[order]), np.diff(series[order]) != 0
    is_new_time = (intervals > 0) & ~is_new_series
    step = np.quantile(intervals[is_new_time], 0.5, method="lower") if is_new_time.any() else 1.0
    gaps = np.where(is_new_series, _MAX_GAP, np.clip(np.round(intervals / step), 1, _MAX_GAP))
    is_new = is_new_time | is_new_series
    indices = np.empty(len(times), dtype=np.int64)
    indices[order] = np.r_[0, np.cumsum(is_new)]
    return Timeline(indices, np.r_[0, np.cumsum(gaps[is_new].astype(np.int64))])


def _suggest_time_term(
    model: Specification, part: str, time: str, by: str | None, function: str
) -> Suggestion:
    option = f", by={quote_column_name(by)}" if by and function == "ar1" else ""
    if calls := [x for x in list_calls(model, part, time) if x.function in (function, "rw")]:
        return Suggestion(
            f"Look for a missing season, trend or series label, as the model has {calls[0].name} "
            "already."
        )
    return suggest_term(model, part, f"{function}({quote_column_name(time)}{option})")
