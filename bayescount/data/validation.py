"""Reading and checking the response, exposure, trials and frequencies."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayescount.arrays import Array
from bayescount.errors import DataError, format_items
from bayescount.families import Family
from bayescount.formula.columns import format_first_rows
from bayescount.formula.evaluation import Evaluator
from bayescount.formula.expression import Expression

_MAX_EXACT_INTEGER = 2.0**53


class Response(NamedTuple):
    """The response as numbers. `levels` names 0 and 1 where it was True/False or text."""

    values: Array
    levels: tuple[str, str] | None = None


def read_response(
    expression: Expression, data: Evaluator, family: Family, trials: Array | None
) -> Response:
    """Read the response, which must be possible under the family."""
    values, name, index = data.evaluate_expression(expression), expression.name, data.frame.index
    levels = None
    if isinstance(values, pd.Categorical) and family.has_trials and trials is None:
        if len(values.categories) != 2:
            raise DataError(
                f"The response {name!r} must have two levels, but has {len(values.categories)}: "
                f"{format_items(values.categories)}. Recode it, or write I({name} == 'level')."
            )
        y, levels = values.codes.astype(float), tuple(values.categories)
    else:
        y = data.evaluate_numeric(expression, "response")
        if isinstance(values, np.ndarray) and values.dtype == bool:
            levels = ("False", "True")

    hint = (
        "For a proportion, give the count of successes and name the totals in trials=."
        if family.has_trials
        else "For a rate, give the count and name its denominator in exposure=."
    )
    _require_integers(y, f"The response {name!r}", index, hint)
    family.check_trials(trials)
    if (is_zero := y < family.min_count).any():
        raise DataError(
            f"The response {name!r} has zeros ({format_first_rows(y, is_zero, index)}), which a "
            f"{family.name} model rules out. If zeros can occur, use a hurdle or an untruncated "
            "family."
        )
    if family.has_trials and (is_above := y > (1 if trials is None else trials)).any():
        rows = format_first_rows(y, is_above, index)
        raise DataError(
            f"The response {name!r} must be 0 or 1, but holds {rows}. Recode it; for successes "
            "out of several trials, name the totals in trials=; for counts, use a count family."
            if trials is None
            else f"The response {name!r} has more successes than trials: {rows}. The column in "
            "trials= must hold successes plus failures, and failures in cbind() cannot be negative."
        )
    return Response(y, levels)


def read_trials(expression: Expression, data: Evaluator) -> Array:
    """Read the number of trials in each row."""
    trials = data.evaluate_numeric(expression, "trials column")
    subject, index = f"The trials column {expression.name!r}", data.frame.index
    _require_integers(trials, subject, index, "Give the total of successes and failures.")
    _require_positive(trials, subject, index, "Remove the rows that had no trials.")
    return trials


def read_frequency(column: str, data: Evaluator) -> Array:
    """Read the number of observations that each row stands for."""
    frequency = data.evaluate_numeric(Expression.from_column(column), "frequency column")
    _require_integers(
        frequency,
        f"The frequency column {column!r}",
        data.frame.index,
        "A frequency repeats a row. For time or area at risk use exposure=, and for the size of a "
        "group use trials=. Survey weights call for robust standard errors, not frequencies.",
    )
    return frequency.astype(np.int64)


def check_exposure(column: str, data: Evaluator) -> None:
    """Reject an exposure that has no logarithm."""
    _require_positive(
        data.evaluate_numeric(Expression.from_column(column), "exposure"),
        f"The exposure {column!r}",
        data.frame.index,
        "Remove the rows that were never at risk. If the column is already a logarithm, pass it "
        "as offset=.",
    )


def _require_integers(values: Array, subject: str, index: pd.Index, hint: str) -> None:
    for is_invalid, fault, fault_hint in (
        (values < 0, "negative values", "If they are codes for missing data, set them to missing."),
        (values != np.floor(values), "fractions", hint),
        (values > _MAX_EXACT_INTEGER, "values too large to count exactly", "Check its units."),
    ):
        if is_invalid.any():
            raise DataError(
                f"{subject} must hold whole numbers from 0 up, but has {fault} "
                f"({format_first_rows(values, is_invalid, index)}). {fault_hint}"
            )


def _require_positive(values: Array, subject: str, index: pd.Index, hint: str) -> None:
    if (is_invalid := values <= 0).any():
        raise DataError(
            f"{subject} must be above 0, but holds {format_first_rows(values, is_invalid, index)}. "
            f"{hint}"
        )
