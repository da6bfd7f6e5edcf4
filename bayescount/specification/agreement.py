"""Whether two models, or a model and a frame, hold the same observations."""

from typing import Any

import numpy as np
import pandas as pd

from bayescount.errors import ArgumentError, DataError
from bayescount.formula.columns import convert_to_frame, select_columns
from bayescount.specification.specification import Specification


def require_same_observations(a: Specification, b: Specification, fits: str = "The fits") -> None:
    """Reject two models whose likelihoods are not of the same data on the same support."""
    # Where labels repeat they do not identify rows, so indices must agree too.
    is_aligned = a.index.is_unique or np.array_equal(a.row_indices, b.row_indices)
    if not (a.index.equals(b.index) and is_aligned and a.nobs == b.nobs):
        raise ArgumentError(
            f"{fits} use different rows ({a.nobs} and {b.nobs} observations), as happens when "
            "their predictors have different missing values. Fit both to the same rows, in the "
            "same order."
        )
    pairs: list[tuple[Any, ...]] = [(a.y, b.y), (a.frequency, b.frequency)]
    if a.family.has_trials and b.family.has_trials:
        pairs.append(tuple(1 if m.rows.trials is None else m.rows.trials for m in (a, b)))
    if not all(np.all(left == right) for left, right in pairs):
        raise ArgumentError(
            f"{fits} have different responses, trials or frequencies. Use the same in both."
        )
    if a.family.min_count != b.family.min_count:
        raise ArgumentError(
            f"{fits} differ in support: only one is truncated. On data without zeros it always "
            "scores better, so the comparison shows nothing. Truncate if, and only if, a zero "
            "could not have been recorded."
        )


def select_model_rows(model: Specification, data: Any) -> pd.DataFrame:
    """Return the model's rows, with the further columns of `data` if that is given."""
    model_rows = model.data.iloc[model.row_indices]
    if data is None:
        return model_rows
    frame = convert_to_frame(data)
    hint = "Pass the frame that the model was fitted to, with any further columns."
    if frame.index.equals(model.data.index):
        frame = frame.iloc[model.row_indices]
    elif frame.index.is_unique and model.index.isin(frame.index).all():
        frame = frame.loc[model.index]
    else:
        raise DataError(f"data= does not have the rows of the fit. {hint}")
    shared = [*model.response.columns, *model.predictor_columns, model.roles.frequency]
    for name in filter(None, shared):
        expected = model_rows[name].to_numpy()
        if name in frame and (select_columns(frame, [name])[name].to_numpy() != expected).any():
            raise DataError(f"Column {name!r} of data= differs from the fit's. {hint}")
        frame[name] = model_rows[name].array
    return frame
