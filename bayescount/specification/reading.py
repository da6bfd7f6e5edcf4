"""Reading a frame as the rows of a model."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayescount.arrays import Array
from bayescount.data.row_batch import LatentDesign, RowBatch
from bayescount.data.validation import check_exposure, read_trials
from bayescount.errors import DataError, format_items
from bayescount.formula.columns import convert_to_frame, get_missing_mask, select_columns
from bayescount.formula.design_columns import Column
from bayescount.formula.evaluation import Evaluator
from bayescount.specification.definition import Definition
from bayescount.terms.latent import LatentTerm, NewLevels


class NewRows(NamedTuple):
    """Rows to predict for. `rows` holds the complete ones, which `is_complete` marks."""

    rows: RowBatch
    index: pd.Index
    is_complete: Array
    new_levels: dict[LatentTerm, NewLevels]  # their effects follow the model's coefficients


def read_new_rows(model: Definition, newdata: Any, level_policy: str, with_trials: bool) -> NewRows:
    """Read the complete rows of a user's frame."""
    frame = convert_to_frame(newdata, "newdata")
    if with_trials and model.trials and not set(model.trials.columns).issubset(frame.columns):
        raise DataError(
            f"The new data need the column(s) {format_items(model.trials.columns)}, which give the "
            "number of trials. For the probability of one success, use kind='mu'."
        )
    frame = select_columns(
        frame, model.list_required_columns(level_policy != "one", with_trials), "new data"
    )
    is_complete = ~get_missing_mask(frame).any(axis="columns").to_numpy(dtype=bool)
    if not is_complete.any():
        return NewRows(RowBatch(0, {}, {}, {}), frame.index, is_complete, {})
    data = Evaluator(frame[is_complete], model.states)
    rows, new_levels = read_rows(model, data, level_policy, with_trials)
    return NewRows(rows, frame.index, is_complete, new_levels)


def read_rows(
    model: Definition, data: Evaluator, level_policy: str = "known", with_trials: bool = True
) -> tuple[RowBatch, dict[LatentTerm, NewLevels]]:
    """Read complete rows, and describe the new levels of each term that has any.

    `level_policy` assigns the levels of group terms. "known" rejects an unseen one, "fitted" makes
    each unseen one a new level, "merged" makes them all one new level, "new" makes every level a
    new one, and "one" puts all rows in one new level. Every policy but "known" allows new times.
    """
    if model.roles.exposure:
        check_exposure(model.roles.exposure, data)
    layout, size, new_levels = model.layout, model.layout.size, {}
    latent: dict[str, Any] = dict.fromkeys(term.name for term in layout.latent_terms)
    # New groups come last, so that a caller can drop them without renumbering the others.
    for term in sorted(layout.latent_terms, key=lambda term: term.is_group):
        design, effects = term.build_design(data, level_policy), layout.effect_slices[term]
        first_level = effects.start + np.arange(term.column_count)[:, None]
        indices = first_level + term.column_count * design.levels[:, None].astype(np.int64)
        if design.new_levels:
            indices[indices >= effects.stop] += size - effects.stop
            new_levels[term] = design.new_levels
            size += term.column_count * len(design.new_levels.parents)
        latent[term.name] = LatentDesign(term.part, indices, design.values, design.is_dense)
    matrices: dict[tuple[Column, ...], Array] = {}  # parts with the same columns share one
    for fixed in model.designs.values():
        if fixed.columns not in matrices:
            matrices[fixed.columns] = fixed.build_matrix(data)
    offsets = {part: design.compute_offset(data) for part, design in model.designs.items()}
    rows = RowBatch(
        len(data.frame),
        {part: layout.part_slices[part] for part in model.family.parts},
        {part: matrices[design.columns] for part, design in model.designs.items()},
        {part: offset for part, offset in offsets.items() if offset is not None},
        read_trials(model.trials, data) if model.trials and with_trials else None,
        latent,
    )
    return rows, new_levels
