"""Selecting the rows that a model uses: those with no missing value and a frequency above 0."""

import numpy as np
import pandas as pd

from bayescount.arrays import Array
from bayescount.data.validation import read_frequency
from bayescount.errors import DataError
from bayescount.formula.columns import get_missing_mask
from bayescount.formula.evaluation import Evaluator


def find_complete_rows(columns: pd.DataFrame, missing: str) -> tuple[Array, list[str]]:
    """Return the indices of the complete rows, and a note on the others."""
    if not len(columns):
        raise DataError("The data have no rows.")
    is_missing = get_missing_mask(columns)
    is_incomplete = is_missing.to_numpy().any(axis=1)
    if not is_incomplete.any():
        return np.arange(len(columns)), []
    counts = ", ".join(f"{count} in {name!r}" for name, count in is_missing.sum().items() if count)
    if is_incomplete.all():
        raise DataError(f"Every row has a missing value ({counts}). Leave out the empty columns.")
    if missing == "error":
        raise DataError(
            f"The data have missing values ({counts}), first in row "
            f"{columns.index[is_incomplete.argmax()]}. Fill them in, or pass missing='drop'."
        )
    note = f"Dropped {is_incomplete.sum()} of {len(columns)} rows with missing values: {counts}."
    return np.flatnonzero(~is_incomplete), [note]


def find_occurring_rows(
    columns: pd.DataFrame, indices: Array, name: str | None
) -> tuple[Array, Array]:
    """Return the `indices` of the rows whose frequency is above 0, and those frequencies."""
    if name is None:
        return indices, np.ones(len(indices), dtype=np.int64)
    frequency = read_frequency(name, Evaluator(columns.iloc[indices]))
    if not frequency.any():
        raise DataError(f"The frequency column {name!r} is 0 in every row, so there are no data.")
    return indices[frequency > 0], frequency[frequency > 0]
