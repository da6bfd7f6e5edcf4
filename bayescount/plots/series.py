"""A time series with its fitted mean and its forecast."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from bayescount.arrays import Array
from bayescount.effects.cells import Cells
from bayescount.effects.measures import Measure, build_measure
from bayescount.effects.predictors import get_specification, read_by
from bayescount.errors import ArgumentError, DataError, get_interval_probabilities
from bayescount.formula.columns import (
    convert_to_dates,
    convert_to_factor,
    convert_to_frame,
    convert_to_numbers,
    get_missing_mask,
    read_column,
    select_columns,
)
from bayescount.formula.evaluation import Evaluator
from bayescount.plots import drawing, observations
from bayescount.progress import show_progress
from bayescount.results import Fit
from bayescount.specification import Specification
from bayescount.specification.reading import NewRows
from bayescount.terms.temporal import TimeTerm

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class _Rows(NamedTuple):
    """The complete rows of the fit or of new data."""

    new: NewRows
    times: Array  # dates are in days
    series: pd.Categorical  # the label of each row's series; "" without `by`
    y: Array  # NaN where it is unknown
    frequency: Array

    def group_by_time(self, name: str, measure: Measure) -> tuple[Array, Cells, Array] | None:
        """Return the times of one series, their cells and their observed averages."""
        if not len(indices := np.flatnonzero(self.series == name)):
            return None
        times, cell_indices = np.unique(self.times[indices], return_inverse=True)
        new = self.new._replace(rows=self.new.rows.select_rows(indices))
        cells = Cells(new, cell_indices, self.frequency[indices], measure)
        return times, cells, cells.average_values(self.y[indices])


def plot_series(
    fit: Fit,
    time: str | None = None,
    by: Any = None,
    *,
    newdata: Any = None,
    rate: bool = True,
    ci_prob: float = 0.95,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the response over time, with its fitted mean and any forecast.

    Rows that share a time and a series are averaged.

    Parameters
    ----------
    fit : Fit
    time : str, optional
        A column of numbers or dates. By default, that of the model's `ar1` or `rw` term.
    by : str or dict, optional
        A column that labels separate series, or some of its labels: ``{"site": ["A", "B"]}``.
    newdata : DataFrame, optional
        Rows to predict: later times, a gap, or a counterfactual. They get an interval for the mean
        and one for new observations. Any responses among them are drawn too.
    rate : bool
        With an exposure or offset, divide the counts by it. Successes are always per trial.
    ci_prob : float
        The probability of the pointwise intervals.
    ax : Axes, optional

    Examples
    --------
    >>> data = bc.datasets.load("seatbelts")
    >>> fit = bc.Model("DriversKilled ~ law + ar1(t)", data[:180], "poisson").fit("mle")
    >>> bc.plots.plot_series(fit, newdata=data[180:]).get_xlabel()
    't'
    """
    model, estimate = get_specification(fit), fit._estimate
    get_interval_probabilities(ci_prob)
    time = _find_time_column(model) if time is None else time
    if not isinstance(time, str):
        raise ArgumentError(f"time takes the name of one column, not a {type(time).__name__}.")
    by_name, by_values = (None, None) if by is None else read_by(by)
    measure = build_measure(model, "mean", rate)
    fitted = _read_rows(model, None, time, by_name)
    future = None if newdata is None else _read_rows(model, newdata, time, by_name)
    names = _select_series([fitted, *filter(None, [future])], by_name, by_values)
    styles, percent = drawing.get_styles(len(names)), drawing.format_percent(ci_prob)
    ax = drawing.prepare_axes(ax, time, measure.name.removeprefix("mean "))
    entries: dict[str, Any] = {}
    with show_progress():
        for name, style in zip(names, styles, strict=True):
            style, fitted_times = style._replace(linestyle="-"), np.empty(0)
            point_color = style.color if by_name else drawing.BLACK
            if group := fitted.group_by_time(name, measure):
                fitted_times, cells, y = group
                points = drawing.draw_points(ax, fitted_times, y, point_color, style.marker)
                limits = cells.predict_means(estimate, ci_prob)
                handle = drawing.draw_band(ax, fitted_times, limits, style, line_width=1.2)
                if by_name:
                    entries[name] = (*handle, points)
                else:
                    entries |= {"observed": points, f"fitted, {percent} interval": handle}
            if future and (group := future.group_by_time(name, measure)):
                style = style._replace(color=style.color if by_name else drawing.RED)
                handles = _draw_prediction(ax, fit, *group, fitted_times, style, ci_prob)
                if by_name:
                    entries.setdefault(name, next(iter(handles.values())))
                else:
                    entries |= handles
    if by_name and future:
        entries["predicted for new data"] = ax.plot([], [], "--", color=drawing.GRAY)[0]
    if isinstance(_read_training_times(model, time), pd.DatetimeIndex):
        drawing.set_date_ticks(ax)
    else:
        drawing.set_integer_ticks(ax, fitted.times)
    drawing.add_legend(ax, [(handle, label) for label, handle in entries.items()], by_name or "")
    return ax


def _draw_prediction(
    ax: "Axes",
    fit: Fit,
    times: Array,
    cells: Cells,
    y: Array,
    fitted_times: Array,
    style: drawing.Style,
    ci_prob: float,
) -> dict[str, Any]:
    """Draw one series of new rows, and return the legend's handles by label."""
    estimate, percent = fit._estimate, drawing.format_percent(ci_prob)
    limits, handles = cells.predict_means(estimate, ci_prob), dict[str, Any]()
    if not estimate.model.family.full_likelihood_family:
        limits = np.vstack([limits, cells.predict_observations(estimate, ci_prob)])
    # A band stops at a fitted time that is not among the new ones.
    is_interrupted = np.diff(np.searchsorted(np.setdiff1d(fitted_times, times), times)) > 0
    for run in np.split(np.arange(len(times)), np.flatnonzero(is_interrupted) + 1):
        x, run_limits = times[run], limits[:, run]
        handles[f"predicted, {percent} interval"] = drawing.draw_band(
            ax, x, run_limits[:3], style._replace(linestyle="--"), line_width=1.2
        )
        if len(limits) > 3:
            handles[f"{percent} of new responses"] = drawing.fill_interval(
                ax, x, run_limits[3], run_limits[4], style.color, alpha=0.1
            )
    if np.isfinite(y).any():
        (handles["observed, new data"],) = ax.plot(
            times, y, style.marker, color=style.color, mfc="white", ms=3.5, zorder=4
        )
    return handles


def _find_time_column(model: Specification) -> str:
    terms = (x for x in model.layout.latent_terms if isinstance(x, TimeTerm))
    names = {name for term in terms for name in term.syntax.arguments[0].columns}
    if len(names) != 1:
        raise ArgumentError(
            f"Name the column of times in time=, since {model.formula!r} has "
            f"{'several time columns' if names else 'no ar1() or rw() term'}."
        )
    return names.pop()


def _read_training_times(model: Specification, time: str) -> Any:
    return read_column(model.data[time].iloc[model.row_indices])


def _read_rows(model: Specification, newdata: Any, time: str, by: str | None) -> _Rows:
    new, names = model.read_new_rows(newdata, "fitted"), list(dict.fromkeys([time, by or time]))
    if newdata is None:
        source, frame = "data", model.data.iloc[model.row_indices]
        y, frequency = model.y, model.frequency
    else:
        source, frame = "new data", convert_to_frame(newdata, "newdata")[new.is_complete]
        if frame.empty:
            raise DataError("The new data have no row with a value in every column of the model.")
        y, frequency = _read_new_response(model, frame), np.ones(len(frame))
    frame = select_columns(frame, names, source)
    if (has_missing := get_missing_mask(frame).any()).any():
        raise DataError(
            f"Column {has_missing.idxmax()!r} has missing values in the {source}. Drop those rows."
        )
    times = read_column(frame[time])
    if isinstance(training_times := _read_training_times(model, time), pd.DatetimeIndex):
        try:
            times = convert_to_dates(times, training_times.tz)
        except ValueError:
            raise DataError(f"The time {time!r} must hold dates in the new data too.") from None
    elif not isinstance(times, np.ndarray):
        raise DataError(
            f"The time {time!r} must hold numbers, or dates in both the data and the new data. "
            "Convert text with pd.to_datetime."
        )
    series = convert_to_factor(read_column(frame[by]) if by else np.full(len(frame), "", object))
    return _Rows(new, convert_to_numbers(times), series, y, frequency)


def _read_new_response(model: Specification, frame: pd.DataFrame) -> Array:
    y, response = np.full(len(frame), np.nan), model.response
    if not set(response.columns).issubset(frame.columns):
        return y
    if (is_known := ~get_missing_mask(frame[response.columns]).any(axis=1).to_numpy()).any():
        data = Evaluator(frame[is_known], dict(model.states))
        if model.response_levels:
            y[is_known] = data.read_levels(response) == model.response_levels[1]
        else:
            y[is_known] = data.evaluate_numeric(response, "response")
    return y


def _select_series(row_sets: list[_Rows], by: str | None, values: Any) -> list[str]:
    names = list(dict.fromkeys(x for rows in row_sets for x in rows.series.categories))
    return names if values is None else observations.select_levels(str(by), names, values)
