"""Classification metrics for binary outcomes. Each trial counts as one outcome."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayescount.arrays import Array, numeric
from bayescount.data.row_batch import RowBatch
from bayescount.data.row_source import RowSource
from bayescount.data.validation import read_frequency, read_response
from bayescount.errors import (
    ArgumentError,
    DataError,
    DataWarning,
    emit_warning,
    format_items,
    get_interval_probabilities,
    require_integer,
)
from bayescount.families.links import BinaryLink
from bayescount.formula.columns import (
    convert_to_frame,
    format_first_rows,
    get_missing_mask,
    select_columns,
)
from bayescount.formula.evaluation import Evaluator
from bayescount.progress import show_progress
from bayescount.results import Fit
from bayescount.results.fit import require_fit
from bayescount.specification import Specification


class _Outcomes(NamedTuple):
    """Outcome counts and log probabilities, each of shape (2, rows): failures, then successes."""

    counts: Array
    log_probabilities: Array

    @property
    def success_probability(self) -> Array:
        return np.exp(self.log_probabilities[1])

    def compute_confusion_matrix(self, threshold: float) -> Array:
        if not isinstance(threshold, Real) or not 0 <= threshold <= 1:
            raise ArgumentError(f"threshold must be a probability, as in 0.5, not {threshold!r}.")
        is_predicted_success = self.success_probability > threshold
        return self.counts @ np.column_stack([~is_predicted_success, is_predicted_success])


def confusion(fit: Fit, newdata: Any = None, threshold: float = 0.5) -> pd.DataFrame:
    """Count the outcomes by what was observed (rows) and what was predicted (columns).

    Parameters
    ----------
    fit : Fit
        Of a binomial family. A posterior predicts by its mean probability.
    newdata : DataFrame, optional
        Rows with the response, and any trials or frequencies. By default, those of the fit.
    threshold : float
        A probability above it predicts a success.

    Examples
    --------
    >>> fit = bc.Model("low ~ ptl", bc.datasets.load("birthwt"), "binomial").fit("mle")
    >>> bc.classical.confusion(fit).to_numpy().tolist()
    [[118, 12], [41, 18]]
    """
    counts = _predict_outcomes(fit, newdata).compute_confusion_matrix(threshold).astype(np.int64)
    levels = list(fit._specification.response_levels or (0, 1))
    return pd.DataFrame(counts, *(pd.Index(levels, name=x) for x in ("observed", "predicted")))


def scores(fit: Fit, newdata: Any = None, threshold: float = 0.5) -> pd.Series:
    """Score the predictions. The arguments are those of `confusion`.

    Returns
    -------
    Series
        `accuracy`, `sensitivity` and `specificity` at the threshold; `log_loss`, the mean negative
        log probability of an outcome; and `brier`, the mean squared error of the probability.

    Examples
    --------
    >>> fit = bc.Model("low ~ ptl", bc.datasets.load("birthwt"), "binomial").fit("mle")
    >>> bc.classical.scores(fit).round(2)["accuracy"].item()
    0.72
    """
    outcomes = _predict_outcomes(fit, newdata)
    table, (counts, log_probabilities) = outcomes.compute_confusion_matrix(threshold), outcomes
    with np.errstate(invalid="ignore"):  # new data may hold one outcome only
        specificity, sensitivity = table.diagonal() / table.sum(axis=1)
    metrics = {
        "accuracy": table.trace() / counts.sum(),
        "sensitivity": sensitivity,
        "specificity": specificity,
        "log_loss": -np.average(log_probabilities, weights=counts),
        "brier": np.average(np.expm1(log_probabilities) ** 2, weights=counts),
    }
    return pd.Series(metrics, name="score")


def calibration(
    fit: Fit, newdata: Any = None, groups: int = 10, ci_prob: float = 0.95
) -> pd.DataFrame:
    """Compare predicted and observed success proportions within quantiles of the prediction.

    Tied predictions share a group, so there may be fewer than `groups` groups.

    Returns
    -------
    DataFrame
        By group: `n` outcomes, their mean `predicted` probability, the `observed` proportion, and
        its Wilson interval, `lower` to `upper`, which assumes independent outcomes.

    Examples
    --------
    >>> fit = bc.Model("low ~ lwt + age", bc.datasets.load("birthwt"), "binomial").fit("mle")
    >>> bc.classical.calibration(fit, groups=3)["n"].tolist()
    [63, 63, 63]
    """
    require_integer("groups", groups, minimum=1)
    z = special.ndtri(get_interval_probabilities(ci_prob)[1])
    outcomes = _predict_outcomes(fit, newdata)
    trial_counts = outcomes.counts.sum(axis=0)
    group_indices = _assign_quantile_groups(outcomes.success_probability, trial_counts, groups)
    n = np.bincount(group_indices, trial_counts)
    observed = np.bincount(group_indices, outcomes.counts[1]) / n
    half_width = z * np.sqrt(n * observed * (1 - observed) + z**2 / 4)
    columns = {
        "n": n.astype(np.int64),
        "predicted": np.bincount(group_indices, trial_counts * outcomes.success_probability) / n,
        "observed": observed,
        "lower": np.maximum((n * observed + z**2 / 2 - half_width) / (n + z**2), 0.0),
        "upper": np.minimum((n * observed + z**2 / 2 + half_width) / (n + z**2), 1.0),
    }
    return pd.DataFrame(columns, pd.RangeIndex(1, len(n) + 1, name="group"))


def _assign_quantile_groups(values: Array, trial_counts: Array, group_count: int) -> Array:
    """Return each value's group index, as R's `cut` at the quantiles of the repeated values."""
    order = np.argsort(values)
    cumulative_counts = np.cumsum(trial_counts[order])
    # No value lies between adjacent order statistics, so the lower one is an equivalent break.
    ranks = np.arange(1, group_count) * (cumulative_counts[-1] - 1) // group_count
    breaks = values[order][np.searchsorted(cumulative_counts, ranks, side="right")]
    return np.unique(np.searchsorted(breaks, values), return_inverse=True)[1]


def _predict_outcomes(fit: Fit, newdata: Any) -> _Outcomes:
    require_fit(fit, "A measure of yes/no predictions")
    model = fit._specification
    if not isinstance(link := model.family.link, BinaryLink):
        raise ArgumentError(
            f"This measure is for yes/no outcomes, but the family is {fit.family}. For counts, use "
            "checks.run and checks.compare."
        )
    rows, y, frequency = (
        (model.rows, model.y, model.frequency)
        if newdata is None
        else _read_new_data(model, newdata)
    )
    points = fit._estimate.predictive_points

    def compute_log_probabilities(batch: RowBatch) -> Array:
        by_draw = link.compute_log_probabilities(numeric, batch.compute_predictors(points).main)
        return special.logsumexp(by_draw, axis=1) - np.log(len(points))

    with show_progress():
        log_probabilities = RowSource(rows).map_unique_rows(
            compute_log_probabilities, len(points), "Predicting"
        )
    failures = (1 if rows.trials is None else rows.trials) - y
    return _Outcomes(np.array([failures, y]) * frequency, log_probabilities[::-1])


def _read_new_data(model: Specification, newdata: Any) -> tuple[RowBatch, Array, Array]:
    """Return the complete rows of `newdata`, with their responses and frequencies."""
    frame, frequency_column = convert_to_frame(newdata, "newdata"), model.roles.frequency
    column_names = [
        *model.response.columns,
        *model.predictor_columns,
        *filter(None, [frequency_column]),
    ]
    is_complete = ~get_missing_mask(
        select_columns(frame, list(dict.fromkeys(column_names)), "new data")
    ).to_numpy().any(axis=1)
    if not is_complete.all() and is_complete.any():
        emit_warning(
            f"Left out {(~is_complete).sum()} of {len(frame)} rows with missing values.",
            DataWarning,
        )
    frame = frame[is_complete]
    frequency = np.ones(len(frame))
    if frequency_column and len(frame):
        frequency = read_frequency(frequency_column, Evaluator(frame))
    if not frequency.any():
        raise DataError("The new data have no complete rows to score.")
    evaluator = Evaluator(frame[frequency > 0], model.states)
    rows = model.read_new_rows(evaluator.frame).rows
    values = evaluator.evaluate_expression(model.response)
    if not isinstance(values, pd.Categorical):
        y = read_response(model.response, evaluator, model.family, rows.trials).values
        return rows, y, frequency[frequency > 0]
    # The fit's levels define the success: `newdata` may have one level only, or another order.
    levels = model.response_levels or ()
    if (is_unknown := ~values.isin(levels)).any():
        examples = format_first_rows(values, is_unknown, evaluator.frame.index)
        raise DataError(
            f"The response {model.response.name!r} holds {examples}, but the model was fitted to "
            f"{format_items(levels) or 'numbers'}. Code it the same way."
        )
    return rows, 1.0 * values.isin(levels[1:]), frequency[frequency > 0]
