"""Predictions averaged over rows, within each draw, under interventions on the predictors."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayescount.arrays import Array
from bayescount.arrays.blocks import find_unique_rows
from bayescount.data.row_batch import RowBatch
from bayescount.data.row_source import RowSource
from bayescount.data.validation import read_frequency
from bayescount.effects.measures import Measure
from bayescount.effects.predictors import Intervention, get_label_columns, is_in_terms, is_labeled
from bayescount.errors import DataError
from bayescount.families.links import IDENTITY
from bayescount.formula.columns import convert_to_frame, get_missing_mask, select_columns
from bayescount.formula.evaluation import Evaluator
from bayescount.progress import iter_with_progress, show_progress
from bayescount.results import Fit
from bayescount.results.prediction import differentiate_by_effects
from bayescount.specification import Specification
from bayescount.specification.reading import read_new_rows
from bayescount.terms.latent import LatentTerm


def compute_averages(
    fit: Fit, measure: Measure, scenarios: Sequence[Sequence[Intervention]], newdata: Any
) -> Array:
    """Average `measure` over rows at each point in each scenario: shape (points, scenarios).

    A mode with group terms has further rows, for the uncertainty of the effects.
    """
    model, points, indices = fit._specification, fit._estimate.points, range(len(scenarios))
    # A predictor that also labels times or areas changes in its own terms alone.
    held_columns = {
        x.column
        for x in scenarios[0]
        if x.column in get_label_columns(model) and is_in_terms(model, x.column)
    }
    fixed_columns = {x.column for x in scenarios[0] if x.is_constant} - held_columns
    frame, frequency = _deduplicate_rows(
        *_read_population(model, newdata, fixed_columns), fixed_columns
    )

    @functools.lru_cache(maxsize=2)  # a contrast has two scenarios, and needs each more than once
    def build_rows(index: int) -> RowBatch:
        modified_frame = frame.copy(deep=False)
        for intervention in scenarios[index]:
            modified_frame[intervention.column] = intervention.transform(frame[intervention.column])
        if not held_columns:
            return model.read_new_rows(modified_frame).rows
        label_frame = modified_frame.assign(**{name: frame[name] for name in held_columns})
        return _read_rows_with_labels(model, modified_frame, label_frame)

    def compute_gradient(index: int) -> sparse.csr_array:
        """The derivative of a scenario's average by the effects."""
        eta = (rows := build_rows(index)).compute_predictors(fit._estimate.center)
        weights = (
            frequency
            * measure.get_numerator_weights(rows)
            / (frequency @ measure.get_denominators(rows))
        )
        return sparse.csr_array(weights[None]) @ differentiate_by_effects(
            lambda shifts: measure.link.inverse(measure.linked(eta.add_shifts(shifts))),
            rows,
            model.layout.size,
        )

    with show_progress():
        first_rows, averages = build_rows(0), np.zeros(1)
        shifts = _compute_constant_shifts(measure, first_rows, map(build_rows, indices[1:]), points)
        if shifts is not None:
            averages = _compute_average(measure, first_rows, frequency, points, np.exp(shifts))
        if not ((averages > 1e-100) & (averages < np.inf)).all():  # also on under- or overflow
            scenario_rows = map(build_rows, iter_with_progress("Averaging predictions", indices))
            averages = np.hstack(
                [_compute_average(measure, x, frequency, points) for x in scenario_rows]
            )
        return fit._estimate.append_effect_axes(averages, map(compute_gradient, indices))


def _read_rows_with_labels(
    model: Specification, frame: pd.DataFrame, label_frame: pd.DataFrame
) -> RowBatch:
    """Read the terms of times and areas from `label_frame`, and all the others from `frame`."""
    layout = model.layout
    terms = tuple(x for x in model.terms if not (isinstance(x, LatentTerm) and is_labeled(x)))
    unlabeled_model = replace(model.definition, terms=terms)
    rows = read_new_rows(unlabeled_model, frame, "known", with_trials=True).rows
    latent = dict(model.read_new_rows(label_frame).rows.latent)
    for term, effects in unlabeled_model.layout.effect_slices.items():
        design, shift = rows.latent[term.name], layout.effect_slices[term].start - effects.start
        latent[term.name] = design._replace(indices=design.indices + shift)
    return replace(rows, latent=latent)


def _read_population(
    model: Specification, newdata: Any, fixed_columns: set[str]
) -> tuple[pd.DataFrame, Array]:
    """Return the rows to average over, and their frequencies."""
    if newdata is None:
        return model.data[model.predictor_columns].iloc[model.row_indices], model.frequency
    data = convert_to_frame(newdata, "newdata")
    data[list(fixed_columns)] = 0  # overwritten later, so the user need not supply them
    frequency_columns = [
        name for name in [model.roles.frequency] if name is not None and name in data
    ]
    frame = select_columns(
        data, list(dict.fromkeys([*model.predictor_columns, *frequency_columns])), "new data"
    )
    if (has_missing := get_missing_mask(frame).any()).any():
        raise DataError(
            f"The new data have missing values in {has_missing.idxmax()!r}, so their average is "
            "unknown. Drop those rows, or impute the values."
        )
    frequency = (
        read_frequency(frequency_columns[0], Evaluator(frame))
        if frequency_columns
        else np.ones(len(frame))
    )
    if not frequency.any():
        raise DataError("The new data have no rows to average over.")
    return frame.loc[frequency > 0, model.predictor_columns], frequency[frequency > 0]


def _deduplicate_rows(
    frame: pd.DataFrame, frequency: Array, ignored_columns: set[str]
) -> tuple[pd.DataFrame, Array]:
    """Merge rows that are equal outside `ignored_columns`, summing their frequencies."""
    unique_indices, inverse_indices = find_unique_rows(
        (frame[name] for name in frame if name not in ignored_columns), len(frame)
    )
    return frame.iloc[unique_indices], np.bincount(inverse_indices, frequency)


def _compute_constant_shifts(
    measure: Measure, first_rows: RowBatch, other_rows: Iterable[RowBatch], points: Array
) -> Array | None:
    """Compute eta[scenario] - eta[first scenario]: shape (points, scenarios).

    Return None unless the shift is constant over rows, and exp(shift) scales the mean or odds.
    """
    probe = first_rows.select_rows(slice(1)).compute_predictors(points[0])
    if measure.link.from_ratio is None or measure.linked(probe) is not probe.main:
        return None

    def get_other_inputs(rows: RowBatch) -> list[Any]:
        return [rows.trials, rows.offsets.get("main"), *itertools.chain(*rows.latent.values())]

    design_differences = [np.zeros(first_rows.matrices["main"].shape[1])]
    for rows in other_rows:
        difference = rows.matrices["main"] - first_rows.matrices["main"]
        is_constant = (np.abs(difference - difference[0]) <= 1e-12 * np.abs(difference[0])).all()
        if not (
            is_constant
            and all(map(np.array_equal, get_other_inputs(rows), get_other_inputs(first_rows)))
        ):
            return None
        design_differences.append(difference[0].copy())
    shifts = points[:, first_rows.part_slices["main"]] @ np.transpose(design_differences)
    return shifts if np.abs(shifts).max() < 200 else None


def _compute_average(
    measure: Measure, rows: RowBatch, frequency: Array, points: Array, ratios: Array | None = None
) -> Array:
    """Return averages (points, 1), or (points, scenarios) from one `exp` if given `ratios`."""
    weights, link = frequency * measure.get_numerator_weights(rows), measure.link
    denominator = frequency @ measure.get_denominators(rows)

    if link is IDENTITY and not rows.latent:  # a linear predictor's mean is that of the mean row
        rows, weights = _compute_mean_row(rows, weights), weights.sum(keepdims=True)

    def sum_batch(batch: RowBatch) -> Array:
        linked = measure.linked(batch.compute_predictors(points))
        if ratios is None or link.from_ratio is None:
            return link.inverse(linked) @ batch.weight[:, None]
        with np.errstate(all="ignore"):
            base_ratio = np.exp(linked)
            return np.column_stack(
                [link.from_ratio(base_ratio * x[:, None]) @ batch.weight for x in ratios.T]
            )

    source = RowSource(replace(rows, weight=weights))
    return sum(source.map_batches(sum_batch, len(points), "Averaging predictions")) / denominator


def _compute_mean_row(rows: RowBatch, weights: Array) -> RowBatch:
    matrices, offsets = (
        {part: (weights @ x / weights.sum())[None] for part, x in by_part.items()}
        for by_part in (rows.matrices, rows.offsets)
    )
    return RowBatch(1, rows.part_slices, matrices, offsets)
